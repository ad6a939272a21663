package tests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
	"modelc.dev/modelc/host"
	"modelc.dev/modelc/internal/testenv"
)

// reads reports whether any process read the file at path during work.
func reads(t *testing.T, path string, work func()) bool {
	t.Helper()
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer unix.Close(events)
	_, err = unix.InotifyAddWatch(events, path, unix.IN_ACCESS)
	must(t, err)
	work()
	n, _ := unix.Read(events, make([]byte, 4096))
	return n > 0
}

// A usage is what this process has done so far, with its children that have ended.
type usage struct {
	read, written int64
	childFaults   int64 // every process has page faults
}

func usageOf(t *testing.T, work func()) usage {
	t.Helper()
	now := func() (u usage) {
		text, err := os.ReadFile("/proc/self/io")
		must(t, err)
		_, err = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d", &u.read, &u.written)
		must(t, err)
		var children unix.Rusage
		must(t, unix.Getrusage(unix.RUSAGE_CHILDREN, &children))
		return usage{u.read, u.written, children.Minflt}
	}
	before := now()
	work()
	after := now()
	return usage{after.read - before.read, after.written - before.written, after.childFaults - before.childFaults}
}

// wideWidth gives matrices of 2.25 MiB, beside which the rest of a build is small.
const wideWidth = 768

// wide returns a network of that width.
func wide(checkpoint uint64, layers int) network {
	n := newNetwork(checkpoint, slices.Repeat([]string{"Tanh"}, layers)...)
	n.width = wideWidth
	return n
}

func TestUnchangedBuildReadsNoModelAndStartsNothing(t *testing.T) {
	ownCache(t)
	useBackends(t)
	home, dir := t.TempDir(), t.TempDir()
	for checkpoint := range uint64(2) {
		model := wide(checkpoint, 2).save(t, home)
		first, again := rebuild(t, model, dir), report{}
		restore := disk.Intercept(disk.Hooks{Before: func(op, path string) error {
			if op != "read" && op != "stat" && op != "chtimes" { // the last marks a cache entry as used
				t.Errorf("it did %s %s", op, path)
			}
			return nil
		}})
		used := usageOf(t, func() {
			if reads(t, model, func() { again = attempt(t, host.Options{Model: model, Output: dir, Jobs: 7, MaxCompiles: new(0)}) }) {
				t.Error("it read the model")
			}
		})
		if restore(); used.childFaults > 0 {
			t.Error("it started a process")
		}
		first.Compiled, first.Cached, first.PackedBytes = 0, first.Unique, 0
		if diff := cmp.Diff(first.Summary, again.Summary, cmpopts.IgnoreFields(host.Summary{}, "Seconds", "Phases", "PeakHeapBytes")); diff != "" {
			t.Error(diff)
		}
	}
}

func TestEveryOutputIsMended(t *testing.T) {
	useBackends(t)
	model, dir := wide(1, 1).save(t, t.TempDir()), t.TempDir()
	rebuild(t, model, dir)
	want := readTree(t, dir)
	for _, file := range slices.Sorted(maps.Keys(want)) {
		path, edited := filepath.Join(dir, file), slices.Clone(want[file])
		edited[len(edited)-1] = ^edited[len(edited)-1]
		if filepath.Ext(file) == ".json" {
			edited[len(edited)-1] = ' ' // a build refuses to replace a manifest that it cannot read
		}
		for _, damage := range []func(){
			func() { must(t, os.Remove(path)) },
			func() { must(t, os.WriteFile(path, edited, 0o600)) },
		} {
			damage()
			rebuild(t, model, dir)
			wantFiles(t, dir, want)
		}
	}
}

// This is how numpy.memmap edits a checkpoint in place.
func TestWritesThroughAMappingAreSeen(t *testing.T) {
	useBackends(t)
	n, home, dir := newNetwork(1, "Neg"), t.TempDir(), t.TempDir()
	var system unix.Statfs_t
	if must(t, unix.Statfs(home, &system)); system.Type == unix.OVERLAYFS_SUPER_MAGIC {
		t.Skip("overlayfs hides a mapping whose file has been closed")
	}
	n.external = true
	model := n.save(t, home)
	file, err := os.OpenFile(filepath.Join(home, "model.data"), os.O_RDWR, 0)
	must(t, err)
	weights, err := unix.Mmap(int(file.Fd()), 0, 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	must(t, file.Close())
	defer func() { must(t, unix.Munmap(weights)) }()
	for edit := range 3 {
		weights[0]++
		if rebuild(t, model, dir).PackedBytes == 0 {
			t.Errorf("edit %d went unnoticed", edit)
		}
	}
}

func TestUnchangedModelWithOtherOptions(t *testing.T) {
	useBackends(t)
	model, dir := newNetwork(1, "Relu").save(t, t.TempDir()), t.TempDir()
	for _, name := range []string{"one", "two", "one"} {
		if build(t, host.Options{Model: model, Output: dir, Name: name}); manifest(t, dir).Name != name {
			t.Errorf("the artifact is not called %s", name)
		}
	}
	if !reads(t, model, func() { build(t, host.Options{Model: model, Output: dir, Name: "one", Verify: true}) }) {
		t.Error("a build that was to verify its kernels did nothing")
	}
}

func TestReplacingAnotherModelWarns(t *testing.T) {
	useBackends(t)
	model, dir := newNetwork(1, "Relu").save(t, t.TempDir()), t.TempDir()
	for i, name := range []string{"encoder", "decoder", "decoder"} {
		r := execute(t, nil, modelc(t, "build", model, "-o", dir, "--name", name, "--verify")...)
		if r.status != 0 || strings.Contains(r.stderr, "has replaced") != (i == 1) {
			t.Errorf("build %d: %+v", i, r)
		}
	}
}

func TestUnchangedModelWithOtherTools(t *testing.T) {
	tools, model, dir := t.TempDir(), newNetwork(1, "Relu").save(t, t.TempDir()), t.TempDir()
	program, err := os.ReadFile(modelc(t)[0])
	must(t, err)
	files := map[string]string{
		"modelc":             string(program),
		"modelc-backend-cpu": fmt.Sprintf("#!/bin/sh\nexec %q\n", filepath.Join(testenv.Bin(t), "modelc-backend-cpu")),
		"cc":                 fmt.Sprintf("#!/bin/sh\nexec %s -isystem %q \"$@\"\n", strings.Join(testenv.CC(t), " "), tools),
		"string.h":           "#include_next <string.h>\n",
	}
	install := func(name, text string) {
		path := rewrite(t, filepath.Join(tools, name), []byte(text))
		digest.TakeSnapshot(path)[path].Settle()
	}
	for name, text := range files {
		install(name, text)
	}
	var summary string
	run := func() {
		summary = succeed(t, nil, "env", "MODELC_PLUGIN_PATH="+tools, "CC="+filepath.Join(tools, "cc"),
			filepath.Join(tools, "modelc"), "build", model, "-o", dir, "--json")
	}
	run()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if reads(t, model, run) {
			t.Fatal("with nothing changed, the model was read")
		}
		if install(name, files[name]+"\n"); !reads(t, model, run) {
			t.Errorf("a change to %s went unnoticed", name)
		}
		if kept := strings.Contains(summary, `"packed_bytes":0,`); kept == (name == "modelc") {
			t.Errorf("only another modelc must pack the weights again, and after a change to %s: %s", name, summary)
		}
	}
}

func TestEditsReadOnceAndWriteWhatChanged(t *testing.T) {
	ownCache(t)
	useBackends(t)
	const layers, matrix, rest = 12, 4 * wideWidth * wideWidth, 2 << 20 // rest is for the library, the cache and the graph
	n, home, dir := wide(1, layers), t.TempDir(), t.TempDir()
	rebuild(t, n.save(t, home), dir)
	for _, c := range []struct {
		name           string
		edit           func()
		read, packed   int64 // matrices
		startsCompiler bool
	}{
		{"one tensor", func() { n.layers[9].matrix += 1000 }, layers + 1, 1, false},
		{"one layer", func() { n.layers[9].activation = "Sigmoid" }, layers + 8, 0, true}, // the linker reads libc
		{"checkpoint", func() { n = wide(2, layers) }, layers + 3, layers, false},
	} {
		c.edit()
		model := n.save(t, home)
		var r report
		used := usageOf(t, func() { r = rebuild(t, model, dir) })
		t.Logf("%s: %+v, and %d bytes packed", c.name, used, r.PackedBytes)
		if used.read > c.read*matrix+rest || r.PackedBytes/matrix != c.packed || used.written > r.PackedBytes+rest {
			t.Errorf("%s: too much was read or written", c.name)
		}
		if (used.childFaults > 0) != c.startsCompiler {
			t.Errorf("%s: processes were started, or were not", c.name)
		}
	}
}

func TestGraphEditReadsNoExternalWeights(t *testing.T) {
	useBackends(t)
	n, home, dir := wide(1, 3), t.TempDir(), t.TempDir()
	n.external = true
	rebuild(t, n.save(t, home), dir)
	n.layers[1].activation = "Sigmoid"
	model := n.save(t, home)
	var r report
	if read := reads(t, filepath.Join(home, "model.data"), func() { r = rebuild(t, model, dir) }); read || r.PackedBytes > 0 {
		t.Errorf("it read the weights (%t), or packed %d bytes", read, r.PackedBytes)
	}
	answer(t, model, dir)
}
