// Package tests builds small models with the real backend and tools, and calls the artifacts as users do.
package tests

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/npy"
)

// TestMain gives all tests one cache, so that the runtime is compiled once for each compiler.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "modelc-tests-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	os.Setenv("MODELC_CACHE_DIR", dir)
	m.Run()
}

// must fails the test on an error.
func must(t irtest.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

var pluginPath sync.Once

// useBackends makes builds find the backends of the working tree.
func useBackends(t *testing.T) {
	bin := testenv.Bin(t)
	pluginPath.Do(func() { os.Setenv("MODELC_PLUGIN_PATH", bin) }) //nolint:usetesting // it outlives the test
}

// build builds a model, by default under the name "model" and into a new folder, and returns the folder.
func build(t *testing.T, o host.Options) string {
	t.Helper()
	useBackends(t)
	if o.Name == "" {
		o.Name = "model"
	}
	if o.Output == "" {
		o.Output = t.TempDir()
	}
	must(t, host.Build(t.Context(), o, nil))
	return o.Output
}

// named returns a module's arguments by name.
func named(m *ir.Module, args []ir.Tensor) map[string]ir.Tensor {
	inputs := map[string]ir.Tensor{}
	for i, name := range m.Entries[0].Inputs {
		inputs[name] = args[i]
	}
	return inputs
}

// runOnce loads the artifact in dir into this process and runs it.
func runOnce(dir string, o runner.Options, inputs map[string]ir.Tensor) ([]ir.Tensor, error) {
	r, err := runner.Open(dir, o)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return r.Run(inputs)
}

// A result is how a program ended.
type result struct {
	status         int // -1 after a signal
	stdout, stderr string
}

// execute runs a program. One that hangs is killed.
func execute(t *testing.T, stdin []byte, command ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(stdin), &stdout, &stderr, time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// succeed runs a program that must end well and warn of nothing, and returns its standard output.
func succeed(t *testing.T, stdin []byte, command ...string) string {
	t.Helper()
	r := execute(t, stdin, command...)
	if r.status != 0 || r.stderr != "" {
		t.Fatalf("%q ended with status %d:\n%s", command, r.status, r.stderr)
	}
	return r.stdout
}

func modelc(t *testing.T, args ...string) []string {
	return append([]string{filepath.Join(testenv.Bin(t), "modelc")}, args...)
}

// python returns the command that runs Python with dir on its module path.
func python(t *testing.T, dir string, args ...string) []string {
	return append([]string{"env", "PYTHONPATH=" + dir, testenv.Python(t), "-B", "-W", "error"}, args...)
}

// saveSource writes a C++ file and returns its path.
func saveSource(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "main.cpp")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// static and shared return what compiling and linking with the artifact in dir adds to a command.
func static(t *testing.T, dir string) []string {
	return []string{"-I" + dir, filepath.Join(dir, "lib"+manifest(t, dir).Name+".a"), "-lm", "-pthread"}
}

func shared(t *testing.T, dir string) []string {
	return []string{"-I" + dir, "-L" + dir, "-l" + manifest(t, dir).Name, "-Wl,-rpath," + dir}
}

func manifest(t *testing.T, dir string) *artifact.Manifest {
	t.Helper()
	m, err := artifact.Read(dir)
	must(t, err)
	return m
}

// compile makes a program in dir, with every common warning an error, and returns its path.
func compile(t *testing.T, dir, compiler, source string, args ...string) string {
	t.Helper()
	program := filepath.Join(dir, "program")
	strict := []string{testenv.Tool(t, compiler), "-Wall", "-Wextra", "-Wshadow", "-Werror", "-pedantic", source, "-o", program}
	succeed(t, nil, slices.Concat(strict, args)...)
	return program
}

// encode and decode give and take the stream of tensors that testdata/tensors.h describes.
func encode(tensors []ir.Tensor) []byte {
	var out []byte
	for _, t := range tensors {
		header := slices.Concat([]int64{int64(t.DType), int64(len(t.Shape)), int64(len(t.Data))}, t.Shape)
		out, _ = binary.Append(out, binary.LittleEndian, header)
		out = append(out, t.Data...)
	}
	return out
}

func decode(t *testing.T, stream string) []ir.Tensor {
	t.Helper()
	var tensors []ir.Tensor
	for r := bytes.NewReader([]byte(stream)); r.Len() > 0; {
		var header struct{ DType, Rank, Bytes int64 }
		must(t, binary.Read(r, binary.LittleEndian, &header))
		tensor := ir.Tensor{DType: ir.DType(header.DType), Shape: make([]int64, header.Rank), Data: make([]byte, header.Bytes)}
		must(t, binary.Read(r, binary.LittleEndian, tensor.Shape))
		_, err := io.ReadFull(r, tensor.Data)
		must(t, err)
		tensors = append(tensors, tensor)
	}
	return tensors
}

// saveArrays writes an .npz file and returns its path.
func saveArrays(t *testing.T, arrays map[string]ir.Tensor) string {
	t.Helper()
	var data bytes.Buffer
	must(t, npy.WriteArchive(&data, arrays))
	path := filepath.Join(t.TempDir(), "arrays.npz")
	must(t, os.WriteFile(path, data.Bytes(), 0o600))
	return path
}

// loadOutputs reads an .npz file that must hold exactly m's outputs, and returns them in order.
func loadOutputs(t *testing.T, m *ir.Module, path string) []ir.Tensor {
	t.Helper()
	arrays, err := runner.ReadInputs(path, nil)
	must(t, err)
	var outputs []ir.Tensor
	for _, name := range m.Entries[0].Outputs {
		outputs = append(outputs, arrays[name])
	}
	if len(arrays) != len(outputs) {
		t.Fatalf("%s holds %d arrays, not %d", path, len(arrays), len(outputs))
	}
	return outputs
}
