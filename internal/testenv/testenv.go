// Package testenv gives tests the tools, binaries and models that they need.
//
// A test whose tool cannot be had is skipped with the reason. With CI=true it fails instead,
// so that a green run never hides a test that did not run.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"modelc.dev/modelc/runtime/cc"
)

// Missing ends a test that lacks something it needs: it skips, or fails when CI=true.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s (with CI=true, no test is skipped)", fmt.Sprintf(format, args...))
	}
	t.Skipf(format, args...)
}

// root is found before any test can change the working folder.
var root = func() string {
	dir, err := os.Getwd()
	if err != nil {
		panic(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return ""
}()

// Root returns the absolute path of the repository.
func Root() string {
	if root == "" {
		panic("testenv: the test was not started inside the repository")
	}
	return root
}

// Tool returns the path of the program name, which it looks for on PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not on PATH: see docs/development.md", name)
	}
	return path
}

// CC returns the system's C compiler.
func CC(t testing.TB) cc.Compiler {
	t.Helper()
	return cc.Compiler{Tool(t, "cc")}
}

// Python returns the path of an interpreter that has the packages of requirements.txt.
func Python(t testing.TB) string {
	t.Helper()
	path := filepath.Join(Root(), ".tools", "venv", "bin", "python")
	if _, err := os.Stat(path); err != nil {
		Missing(t, "the Python environment is not installed: run `make tools`")
	}
	return path
}

// Bin returns a folder that holds the binaries of cmd/, built from the working tree.
// All tests share the folder, so none may write to it.
func Bin(t testing.TB) string {
	t.Helper()
	dir, err := buildBinaries()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

var buildBinaries = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(Root(), ".tools", "testbin")
	return dir, produce(dir, "go", "build", "-buildvcs=false", "-o", dir+"/", "./cmd/...")
})

// Model returns the ONNX file of a real model of bench/models.py, which it downloads or exports
// if it is not there yet. A variant is "published", or an exporter and a data placement such as
// "dynamo-inline" or "script-external".
func Model(t testing.TB, name, variant string) string {
	t.Helper()
	dir := filepath.Join(Root(), ".models", name+"-"+variant)
	path := filepath.Join(dir, "model.onnx")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	if err := produce(dir, Python(t), "-m", "bench.models", "--models", name, "--variants", variant); err != nil {
		Missing(t, "cannot get the model %s-%s: %v", name, variant, err)
	}
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("bench/models.py has no variant %q of %s", variant, name)
	}
	return path
}

// produce runs a command that makes dir. It holds a lock, since packages are tested in parallel.
func produce(dir string, command ...string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
	}
	return nil
}
