package tests

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
)

func needAMD64(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the targets under test are for x86-64")
	}
}

// refusesCPU checks that a program ended with a message that names a feature, and not with a signal.
func refusesCPU(t *testing.T, r result) {
	t.Helper()
	if r.status != 1 || !strings.Contains(r.stderr, "CPU") || !strings.Contains(r.stderr, "avx") {
		t.Errorf("got status %d and %q, not a message about the CPU", r.status, r.stderr)
	}
}

func TestTargets(t *testing.T) {
	t.Parallel()
	needAMD64(t)
	m := layers(ir.Int(9))
	args := arguments(m)
	for _, compiler := range []string{"gcc", "clang"} {
		for target, level := range map[string]int{"native": 1, "x86-64-v3": 3, "x86-64-v4": 4} {
			t.Run(compiler+"/"+target, func(t *testing.T) {
				dir := build(t, host.Options{Module: m, CC: testenv.Tool(t, compiler), Targets: map[string]string{"": target}})
				if got := manifest(t, dir).Targets["cpu"]; target != "native" && got != target {
					t.Errorf("the manifest gives the target %q", got)
				}
				program := compile(t, dir, "cc", "testdata/serve.c", static(t, dir)...)
				if cpuid.CPU.X64Level() < level {
					t.Log("this CPU lacks the target, so only the refusal is checked")
					refusesCPU(t, execute(t, encode(args), program))
					return
				}
				check(t, m, args, decode(t, succeed(t, encode(args), program)))
			})
		}
	}
}

func TestOlderCPU(t *testing.T) {
	t.Parallel()
	needAMD64(t)
	qemu := testenv.Tool(t, "qemu-x86_64")
	m := dense(1)
	args := arguments(m)
	for _, target := range []string{"x86-64", "x86-64-v3", "x86-64-v4"} {
		dir := build(t, host.Options{Module: m, Targets: map[string]string{"": target}})
		command := []string{qemu, "-cpu", "Nehalem", compile(t, dir, "cc", "testdata/serve.c", shared(t, dir)...)}
		if target == "x86-64" {
			check(t, m, args, decode(t, succeed(t, encode(args), command...)))
		} else {
			refusesCPU(t, execute(t, encode(args), command...))
		}
	}
}

// sanitized builds a model and a program with one of GCC's sanitizers, and returns the command that runs it.
func sanitized(t *testing.T, sanitizer string, m *ir.Module, source string) []string {
	flag := "-fsanitize=" + sanitizer
	dir := build(t, host.Options{Module: m, CC: testenv.Tool(t, "gcc") + " " + flag})
	// Older sanitizers cannot start under the address randomisation of newer kernels.
	return []string{testenv.Tool(t, "setarch"), "-R", compile(t, dir, "gcc", source, append(static(t, dir), flag)...)}
}

func TestAddressSanitizer(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		tokens ir.Dim
		sizes  []int64
	}{"pinned": {ir.Int(9), []int64{9}}, "symbolic": {ir.Sym(0), []int64{0, 1, 7, 17}}} {
		t.Run(name, func(t *testing.T) {
			m := layers(c.tokens)
			command := sanitized(t, "address", m, "testdata/serve.c")
			for _, size := range c.sizes {
				args := arguments(m, size)
				check(t, m, args, decode(t, succeed(t, encode(args), command...)))
			}
		})
	}
}

// checkEach checks that there are n results of a model with one output, and that each is right.
func checkEach(t *testing.T, m *ir.Module, args, got []ir.Tensor, n int) {
	t.Helper()
	if len(got) != n {
		t.Fatalf("got %d results, not %d", len(got), n)
	}
	for one := range slices.Chunk(got, 1) {
		check(t, m, args, one)
	}
}

func TestThreadSanitizer(t *testing.T) {
	t.Parallel()
	m := dense(1)
	args := arguments(m)
	checkEach(t, m, args, decode(t, succeed(t, encode(args), sanitized(t, "thread", m, "testdata/threads.c")...)), 8)
}

func TestCallAfterFork(t *testing.T) {
	t.Parallel()
	m := dense(1)
	dir, args := build(t, host.Options{Module: m}), arguments(m)
	checkEach(t, m, args, decode(t, succeed(t, encode(args), compile(t, dir, "cc", "testdata/fork.c", shared(t, dir)...))), 2)
}
