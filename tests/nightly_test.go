package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime/loader"
)

func TestLinkedProgramTakesNightlyWeights(t *testing.T) {
	t.Parallel()
	first := dense(1)
	release, args := build(t, host.Options{Module: first}), arguments(first)
	programs := []string{
		compile(t, t.TempDir(), "cc", "testdata/nightly.c", shared(t, release)...),
		compile(t, release, "cc", "testdata/nightly.c", static(t, release)...),
	}
	runs := func(m *ir.Module, weights ...string) {
		t.Helper()
		for _, program := range programs {
			check(t, m, args, decode(t, succeed(t, encode(args), append([]string{program}, weights...)...)))
		}
	}
	refuses := func(weights ...string) {
		t.Helper()
		for _, program := range programs {
			if r := execute(t, encode(args), append([]string{program}, weights...)...); r.status != int(loader.BadWeights) || !strings.Contains(r.stderr, "layout") {
				t.Errorf("got status %d and %q", r.status, r.stderr)
			}
		}
	}
	// Each night's build goes into the same folder, which therefore also holds the weights of the night before.
	nightly := t.TempDir()
	ship := func(m *ir.Module, to string) string {
		build(t, host.Options{Module: m, Output: nightly})
		must(t, os.RemoveAll(to))
		must(t, os.CopyFS(to, os.DirFS(filepath.Join(nightly, "model.weights"))))
		return to
	}
	elsewhere, own := filepath.Join(t.TempDir(), "tonight"), filepath.Join(release, "model.weights")

	runs(dense(2), ship(dense(2), elsewhere))
	runs(first)
	runs(dense(3), ship(dense(3), own))
	runs(dense(3))

	refuses(ship(lookup(2), elsewhere))
	refuses(ship(lookup(3), own))
	refuses()
}
