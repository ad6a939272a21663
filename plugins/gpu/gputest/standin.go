// Package gputest runs GPU code on a machine without a GPU, for tests.
//
// It builds stand-ins for NVRTC and libcuda, which the backend and its driver find as they would the real
// ones. They compile the generated source for the CPU and run it thread by thread, with barriers, shuffles, shared
// memory and matrix instructions. They show wrong results and wrong calls, and say nothing of speed.
// standin/standin.h lists the variables that configure them.
package gputest

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/runtime/cc"
)

//go:embed standin
var sources embed.FS

// installed returns the path of a file among the Python packages that `make tools` installs.
func installed(t testing.TB, path string) string {
	t.Helper()
	packages := os.DirFS(filepath.Dir(filepath.Dir(testenv.Python(t))))
	found, _ := fs.Glob(packages, "lib/python3*/site-packages/"+path) // the pattern is valid
	if len(found) == 0 {
		testenv.Missing(t, "the Python environment has no %s", path)
	}
	return filepath.Join(filepath.Dir(filepath.Dir(testenv.Python(t))), found[0])
}

// NVRTC returns the path of NVIDIA's own NVRTC.
func NVRTC(t testing.TB) string {
	t.Helper()
	return installed(t, "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
}

// Includes returns the options with which a C compiler finds NVIDIA's own headers.
func Includes(t testing.TB) []string {
	t.Helper()
	return []string{"-isystem", installed(t, "nvidia/cuda_runtime/include"), "-isystem", installed(t, "nvidia/cuda_nvrtc/include")}
}

var building sync.Mutex

// StandIn returns the folder of the stand-in libraries, for LD_LIBRARY_PATH. All tests share it, so none may write
// to it.
func StandIn(t testing.TB) string {
	t.Helper()
	compiler, includes := testenv.CC(t), Includes(t)
	testenv.Tool(t, "g++")
	files, _ := fs.Sub(sources, "standin")
	entries, _ := fs.ReadDir(files, ".") // embedded files cannot fail to be read
	hash := sha256.New()
	for _, e := range entries {
		text, _ := fs.ReadFile(files, e.Name())
		fmt.Fprintf(hash, "%q %q\n", e.Name(), text)
	}
	dir := filepath.Join(testenv.Root(), ".tools", "standin", fmt.Sprintf("%.8x", hash.Sum(nil)))
	building.Lock()
	defer building.Unlock()
	if _, err := os.Stat(dir); err != nil {
		if err := build(t.Context(), compiler, includes, files, dir); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func build(ctx context.Context, compiler cc.Compiler, includes []string, files fs.FS, dir string) error {
	work := fmt.Sprintf("%s.%d", dir, os.Getpid())
	defer os.RemoveAll(work)
	if err := os.CopyFS(work, files); err != nil {
		return err
	}
	for _, library := range [][2]string{
		{"libnvrtc.so.12", "nvrtc.c"},
		{"libnvrtc-builtins.so.12.0", "-xc /dev/null"},
		{"libcuda.so.1", "context.c memory.c streams.c modules.c threads.c"},
	} {
		flags := []string{"-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,-Bsymbolic,-soname," + library[0], "-o", library[0]}
		if _, err := compiler.Run(ctx, work, slices.Concat(flags, includes, strings.Fields(library[1]), []string{"-lm"})...); err != nil {
			return err
		}
	}
	if err := os.Rename(work, dir); !errors.Is(err, fs.ErrExist) { // which means that another process was first
		return err
	}
	return nil
}
