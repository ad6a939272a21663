package tests

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/cache/disk"
	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime/loader"
)

// usersFiles are in the output folder and the cache before a build, and must be there after.
var usersFiles = map[string][]byte{
	"notes.txt": []byte("1"), "libmodel.old.so": []byte("2"), "model.weights/.tmp-notes": []byte("3"), "v1/blobs/notes": []byte("4"),
}

// outputs runs the artifact in dir in each way that a caller reaches it: through the manifest, and as libmodel.so
// with and without the path of its weights.
func outputs(t *testing.T, dir string, x ir.Tensor) []string {
	t.Helper()
	got, err := runOnce(dir, runner.Options{Threads: 1}, map[string]ir.Tensor{"x": x})
	must(t, err)
	all := []string{string(got[0].Data)}
	for _, weights := range []string{"", filepath.Join(dir, "model.weights")} {
		model, err := loader.Open(filepath.Join(dir, "libmodel.so"), artifact.Symbol("model"), loader.Options{Weights: weights, Threads: 1})
		must(t, err)
		got, err := model.Run(0, []loader.Tensor{{DType: uint8(x.DType), Shape: x.Shape, Data: x.Data}})
		must(t, err)
		all = append(all, string(got[0].Data))
		must(t, model.Close())
	}
	return all
}

// The edit changes the library and the weights but not their layout, so that a mixture of the two builds would
// load, and give an output of its own. The cache has the libraries, so that trials are quick.
func TestEveryFileOperationFails(t *testing.T) {
	cacheDir, before, after := ownCache(t), t.TempDir(), t.TempDir()
	rebuild(t, newNetwork(1, "Abs").save(t, t.TempDir()), before)
	rebuild(t, newNetwork(2, "Neg").save(t, t.TempDir()), before)
	cached, old := readTree(t, cacheDir), readTree(t, before)
	model := newNetwork(3, "Abs").save(t, t.TempDir())
	rebuild(t, model, after)
	answer(t, model, after)
	x, want := randomTensor(1, 1, 8), readTree(t, after)
	oldOutput, newOutput := outputs(t, before, x)[0], outputs(t, after, x)[0]
	for _, files := range []map[string][]byte{cached, old, want} {
		maps.Copy(files, usersFiles)
	}

	// trial reports whether the build got as far as the fault.
	trial := func(t *testing.T, fails func(op, path string) bool) (reached bool) {
		dir, cacheDir := writeTree(t, t.TempDir(), old), writeTree(t, t.TempDir(), cached)
		t.Setenv("MODELC_CACHE_DIR", cacheDir)
		var mu sync.Mutex
		var outputFailed bool
		restore := disk.Intercept(disk.Hooks{Before: func(op, path string) error {
			mu.Lock()
			defer mu.Unlock()
			if !fails(op, path) {
				return nil
			}
			if !reached {
				t.Logf("failing %s %s", op, path)
			}
			reached, outputFailed = true, outputFailed || strings.HasPrefix(path, dir)
			return syscall.EIO
		}})
		r := attempt(t, host.Options{Model: model, Output: dir, Jobs: 1})
		restore()
		if !r.OK && (!outputFailed || !strings.Contains(r.Error, syscall.EIO.Error())) {
			t.Errorf("the build failed with %s", r.Error)
		}
		for way, got := range outputs(t, dir, x) {
			if got != newOutput && (got != oldOutput || r.OK) {
				t.Errorf("way %d into the artifact gives a wrong output; the build's error is %q", way, r.Error)
			}
		}
		rebuild(t, model, dir)
		wantFiles(t, dir, want)
		wantHit(t, model, dir)
		for path, data := range usersFiles {
			if got, _ := disk.ReadFile(filepath.Join(cacheDir, path)); !bytes.Equal(got, data) {
				t.Errorf("the cache lost the user's %s", path)
			}
		}
		return reached
	}

	for name, killed := range map[string]bool{"once": false, "killed": true} {
		t.Run(name, func(t *testing.T) {
			for n, reached := 0, true; reached && !t.Failed(); n++ {
				reached = false
				t.Run(fmt.Sprint(n), func(t *testing.T) { reached = trial(t, fault(n, killed)) })
			}
		})
	}
}

// fault fails operation n. A process that is killed does nothing after that either, and it leaves the same files
// whether it dies before or after an operation that changes none, so those are not counted.
func fault(n int, killed bool) func(op, path string) bool {
	return func(op, _ string) bool {
		if !killed || !slices.Contains([]string{"read", "list", "stat", "close", "chtimes"}, op) {
			if n--; !killed {
				return n == -1
			}
		}
		return killed && n < 0
	}
}
