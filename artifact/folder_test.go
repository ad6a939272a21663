package artifact

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
	"modelc.dev/modelc/ir"
)

func identityModule() *ir.Module {
	var b ir.Builder
	x := b.Param(ir.Type{DType: ir.F32, Shape: ir.Shape{ir.Sym(0), ir.Int(3)}})
	return &ir.Module{
		Sizes:   []ir.Size{{Name: "batch", Max: 8}},
		Entries: []*ir.Entry{{Name: "main", Inputs: []string{"x"}, Outputs: []string{"y"}, Func: b.Func(b.Reshape(x, x.Shape.Elements()))}},
	}
}

func shardOf(version string) string { return digest.Of([]byte(version)).String() + ".shard" }

// publish commits a stand-in for a build. Its libraries, index and shard all hold version, which is its layout too.
func publish(t *testing.T, dir, name, version string) error {
	f, err := Open(t.Context(), dir, name)
	if err != nil {
		return err
	}
	defer f.Close()
	data := []byte(version)
	if shard := filepath.Join(f.Weights(), shardOf(version)); !holds(shard, version) {
		if err := os.WriteFile(shard, data, 0o600); err != nil {
			return err
		}
	}
	_, err = f.Commit(Contents{
		Module: identityModule(), Shared: data, Static: data,
		Index: data, IndexName: version + ".index", Shards: []string{shardOf(version)},
	})
	return err
}

func mustPublish(t *testing.T, dir, name string, versions ...string) {
	t.Helper()
	for _, version := range versions {
		if err := publish(t, dir, name, version); err != nil {
			t.Fatal(err)
		}
	}
}

func holds(path, text string) bool {
	data, err := os.ReadFile(path)
	return err == nil && string(data) == text
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// working checks that both ways into the artifact, its manifest and libNAME.so, find their own weights.
// It returns the version that the manifest gives.
func working(t *testing.T, dir string) string {
	t.Helper()
	m, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	reach := func(library string, index func(version string) string) string {
		data, err := os.ReadFile(filepath.Join(dir, library))
		version := string(data)
		if err != nil || !holds(filepath.Join(dir, index(version)), version) || !holds(filepath.Join(dir, m.Name+".weights", shardOf(version)), version) {
			t.Fatalf("%s (%q, %v) has lost its weights", library, version, err)
		}
		return version
	}
	reach("lib"+m.Name+".so", func(version string) string { return filepath.Join(m.Name+".weights", version+".index") })
	return reach(m.Library, func(string) string { return m.Weights })
}

func stamps(t *testing.T, dir string) map[string]digest.Stamp {
	t.Helper()
	all := map[string]digest.Stamp{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		f, err := os.Open(filepath.Join(dir, path))
		if err != nil {
			return err
		}
		defer f.Close()
		all[path], err = digest.StampOf(f)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// tidy checks that dir holds exactly the manifest, the files that it lists and the user's.
func tidy(t *testing.T, dir string, users ...string) *Manifest {
	t.Helper()
	m, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	l, err := readLedger(dir)
	if err != nil {
		t.Fatal(err)
	}
	if len(l.previous) > 0 {
		users = append(slices.Clone(users), previousFile)
	}
	want := slices.Sorted(slices.Values(slices.Concat([]string{ManifestFile}, m.Files, l.previous, users)))
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(stamps(t, dir)))); diff != "" {
		t.Errorf("files (-listed +present):\n%s", diff)
	}
	return m
}

func TestOneOlderGenerationStays(t *testing.T) {
	dir := t.TempDir()
	users := []string{"notes.txt", "libm1.backup.so", "m1.weights/notes.shard", "m1.weights/mine.index", "m1.weights/.tmp-notes"}
	for _, file := range users {
		write(t, filepath.Join(dir, file), "mine")
	}
	mustPublish(t, dir, "m1", "one", "two", "three", "three")
	m := tidy(t, dir, users...)
	for version, kept := range map[string]bool{"one": false, "two": true, "three": true} {
		if holds(filepath.Join(dir, "m1.weights", shardOf(version)), version) != kept {
			t.Errorf("the shard of %s: kept is not %v", version, kept)
		}
	}
	want := []Entry{{"main", []Tensor{{"x", "f32", []any{"batch", 3.0}}}, []Tensor{{"y", "f32", []any{"3*batch"}}}}}
	if diff := cmp.Diff(want, m.Entries); diff != "" {
		t.Error(diff)
	}
}

func TestAnotherNameReplacesTheArtifact(t *testing.T) {
	dir := t.TempDir()
	mustPublish(t, dir, "first", "one")
	mustPublish(t, dir, "second", "two", "three")
	tidy(t, dir)
	if left, _ := filepath.Glob(filepath.Join(dir, "*first*")); len(left) > 0 {
		t.Errorf("%v stayed", left)
	}
}

func TestAReplacedArtifactsNamesAreTheUsers(t *testing.T) {
	dir := t.TempDir()
	mustPublish(t, dir, "first", "one")
	mustPublish(t, dir, "second", "two")
	write(t, filepath.Join(dir, "first.py"), "mine")
	mustPublish(t, dir, "second", "three", "four")
	if !holds(filepath.Join(dir, "first.py"), "mine") {
		t.Error("the user's file is gone")
	}
}

func TestUnchangedFilesAreNotRewritten(t *testing.T) {
	dir := t.TempDir()
	mustPublish(t, dir, "model", "one", "two")
	before := stamps(t, dir)
	mustPublish(t, dir, "model", "two")
	if diff := cmp.Diff(before, stamps(t, dir)); diff != "" {
		t.Error(diff)
	}
	mustPublish(t, dir, "model", "three")
	if after := stamps(t, dir); after["model.h"] != before["model.h"] || after["model.py"] != before["model.py"] {
		t.Error("the bindings were rewritten")
	}
}

func TestDamageIsMended(t *testing.T) {
	dir := t.TempDir()
	mustPublish(t, dir, "model", "one")
	write(t, filepath.Join(dir, "libmodel.so"), "on")
	mustPublish(t, dir, "model", "one")
	working(t, dir)
}

func TestUsersFilesAreNeverReplaced(t *testing.T) {
	for _, file := range []string{"model.py", "model.h", "libmodel.so", ".tmp-model.h", ManifestFile} {
		dir := t.TempDir()
		const mine = `{"name": "mine"}`
		write(t, filepath.Join(dir, file), mine)
		if err := publish(t, dir, "model", "one"); err == nil || !strings.Contains(err.Error(), file) || !strings.Contains(err.Error(), "modelc did not write") {
			t.Errorf("%s: got %v", file, err)
		}
		if !holds(filepath.Join(dir, file), mine) {
			t.Errorf("%s was replaced", file)
		}
	}
}

func TestPruningStaysInTheFolder(t *testing.T) {
	parent := t.TempDir()
	dir, outside := filepath.Join(parent, "out"), filepath.Join(parent, "outside")
	write(t, outside, "mine")
	write(t, filepath.Join(dir, ManifestFile), `{"modelc_format": 1, "files": ["../outside", "."]}`)
	write(t, filepath.Join(dir, previousFile), `["../outside"]`)
	mustPublish(t, dir, "model", "one", "two")
	if !holds(outside, "mine") {
		t.Error("a file outside the folder was removed")
	}
}

// stopped publishes as a process does that is killed before its operation number n, and reports whether it was.
func stopped(t *testing.T, dir, name, version string, n int) bool {
	defer disk.Intercept(disk.Hooks{Before: func(string, string) error {
		if n--; n < 0 {
			return errors.New("killed")
		}
		return nil
	}})()
	_ = publish(t, dir, name, version)
	return n < 0
}

func TestStoppedAtEveryStep(t *testing.T) {
	for n, more := 0, true; more; n++ {
		fresh, used := t.TempDir(), t.TempDir()
		mustPublish(t, used, "model", "one", "two")
		for _, version := range []string{"three", "four"} {
			stopped(t, fresh, "model", version, n)
			old := working(t, used)
			more = stopped(t, used, "model", version, n)
			if got := working(t, used); got != version && (got != old || !more) {
				t.Fatalf("after %d steps from %s to %s, the manifest gives %s", n, old, version, got)
			}
		}
		for _, dir := range []string{fresh, used} {
			mustPublish(t, dir, "model", "five")
			working(t, dir)
			tidy(t, dir)
		}
	}
}

// A killed build may have set out to write a file that the user then makes.
func TestAKilledBuildClaimsOnlyWhatItWrote(t *testing.T) {
	for n, more := 0, true; more; n++ {
		dir := t.TempDir()
		mine := filepath.Join(dir, "first.py")
		if more = stopped(t, dir, "first", "one", n); holds(filepath.Join(dir, "first.weights", "current.index"), "one") {
			return
		}
		write(t, mine, "mine")
		if err := publish(t, dir, "first", "one"); err == nil {
			t.Errorf("after %d steps, a build did not refuse", n)
		}
		mustPublish(t, dir, "second", "two")
		if !holds(mine, "mine") {
			t.Fatalf("after %d steps, the user's file was lost", n)
		}
	}
}

func TestBuildsAtOnce(t *testing.T) {
	dir := t.TempDir()
	var builds errgroup.Group
	for i := range 8 {
		builds.Go(func() error { return publish(t, dir, "model", fmt.Sprint("version", i)) })
	}
	if err := builds.Wait(); err != nil {
		t.Fatal(err)
	}
	if version := working(t, dir); !holds(filepath.Join(dir, "libmodel.a"), version) {
		t.Errorf("the static library is not that of %s", version)
	}
	tidy(t, dir)
}

func TestReadNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "has no manifest.json",
		"{":                                    "is not a manifest of modelc",
		`{"name": "site"}`:                     "is not a manifest of modelc",
		`{"modelc_format": 99, "entries": 12}`: "has format 99",
	} {
		dir := t.TempDir()
		if text != "" {
			write(t, filepath.Join(dir, ManifestFile), text)
		}
		if _, err := Read(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
