package gpu_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/npy"
	"modelc.dev/modelc/plugins/gpu"
	"modelc.dev/modelc/plugins/gpu/gputest"
	"modelc.dev/modelc/plugins/sdk"
)

// sharedDir holds the cache of the builds that need no cold one, and the plugin of the backend named partial.
var sharedDir string

const partialPlugin = "modelc-backend-partial"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == partialPlugin {
		sdk.Serve(partial{})
		return
	}
	self, err := os.Executable()
	if err == nil {
		sharedDir, err = os.MkdirTemp("", "modelc-gpu-")
		defer os.RemoveAll(sharedDir)
	}
	if err == nil {
		err = os.Symlink(self, filepath.Join(sharedDir, partialPlugin))
	}
	if err != nil {
		panic(err)
	}
	irtest.Main(m)
}

// partial is the GPU backend without cumsum, which it so leaves to the CPU. The real one takes every op.
type partial struct{ gpu.Backend }

func (b partial) Describe(ctx context.Context, config sdk.Config, machine sdk.Machine) (*sdk.Description, error) {
	d, err := b.Backend.Describe(ctx, config, machine)
	if err == nil {
		d.Ops = slices.DeleteFunc(d.Ops, func(op string) bool { return op == "cumsum" })
	}
	return d, err
}

func succeeds(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A machine runs programs with the stand-ins as its CUDA libraries.
type machine struct {
	*testing.T
	env []string
}

func newMachine(t *testing.T) machine {
	t.Helper()
	return machine{t, []string{
		"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + gputest.StandIn(t),
		"MODELC_CACHE_DIR=" + filepath.Join(sharedDir, "cache"), "MODELC_PLUGIN_PATH=" + sharedDir,
	}}
}

func (m machine) with(variables ...string) machine {
	return machine{m.T, slices.Concat(m.env, variables)}
}

// try returns a program's standard output and standard error, and its exit status.
func (m machine) try(command ...string) (stdout, stderr string, status int) {
	m.Helper()
	if command[0] == "modelc" {
		command = append([]string{filepath.Join(testenv.Bin(m), "modelc")}, command[1:]...)
	}
	ctx, cancel := context.WithTimeout(m.Context(), 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	var output, messages bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = m.env, &output, &messages
	if err := cmd.Run(); cmd.ProcessState == nil {
		m.Fatal(err)
	}
	return output.String(), messages.String(), cmd.ProcessState.ExitCode()
}

func (m machine) run(command ...string) string {
	m.Helper()
	stdout, stderr, status := m.try(command...)
	if status != 0 {
		m.Fatalf("%q ended with status %d:\n%s", command, status, stderr)
	}
	return stdout
}

// refuses runs a program that must fail with the given words in its message.
func (m machine) refuses(words string, command ...string) {
	m.Helper()
	if _, stderr, status := m.try(command...); status != 1 || !strings.Contains(stderr, words) {
		m.Errorf("%q ended with status %d, and should have failed with %q:\n%s", command, status, words, stderr)
	}
}

// calls runs a program, and returns how often it called each function of the stand-ins.
func (m machine) calls(command ...string) map[string]int {
	m.Helper()
	path := filepath.Join(m.TempDir(), "log")
	m.with("STANDIN_LOG=" + path).run(command...)
	log, err := os.ReadFile(path)
	succeeds(m, err)
	counts := map[string]int{}
	for name := range strings.FieldsSeq(string(log)) {
		counts[name]++
	}
	return counts
}

// A built is an artifact named model, with its source.
type built struct {
	host.Summary
	file, dir string
}

// buildFile builds for the GPU backend and sm_90 unless flags say otherwise.
func (m machine) buildFile(file string, flags ...string) built {
	m.Helper()
	for _, preset := range [][]string{{"--backend", "gpu"}, {"--target", "sm_90"}} {
		if !slices.Contains(flags, preset[0]) {
			flags = append(preset, flags...)
		}
	}
	b := built{file: file, dir: m.TempDir()}
	line := m.run(append([]string{"modelc", "build", file, "-o", b.dir, "--name", "model", "--json"}, flags...)...)
	succeeds(m, json.Unmarshal([]byte(line), &b.Summary))
	return b
}

func (m machine) build(model onnxtest.Model, flags ...string) built {
	m.Helper()
	return m.buildFile(model.Write(m, filepath.Join(m.TempDir(), "model.onnx")), flags...)
}

func (b built) library(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile(b.Library)
	succeeds(t, err)
	return data
}

// runCommand returns the command that runs b. Its last word is the file of outputs.
func (m machine) runCommand(b built, inputs map[string]ir.Tensor) []string {
	m.Helper()
	var data bytes.Buffer
	succeeds(m, npy.WriteArchive(&data, inputs))
	dir := m.TempDir()
	succeeds(m, os.WriteFile(filepath.Join(dir, "in.npz"), data.Bytes(), 0o600))
	return []string{"modelc", "run", b.dir, "--inputs", filepath.Join(dir, "in.npz"), "--output", filepath.Join(dir, "out.npz")}
}

// check runs b, and compares its outputs with the reference evaluator's.
func (m machine) check(b built, precision string, inputs map[string]ir.Tensor) {
	m.Helper()
	command := m.runCommand(b, inputs)
	m.run(command...)
	outputs, err := runner.ReadInputs(command[len(command)-1], nil)
	succeeds(m, err)
	module, err := onnx.Import(b.file, importer.Options{Open: func(path string) (importer.File, error) {
		f, err := importer.OpenFile(path)
		if err == nil {
			m.Cleanup(func() { _ = f.Close() })
		}
		return f, err
	}})
	succeeds(m, err)
	entry := module.Entries[0]
	inOrder := func(names []string, arrays map[string]ir.Tensor) (tensors []ir.Tensor) {
		for _, name := range names {
			tensors = append(tensors, arrays[name])
		}
		return tensors
	}
	want, err := eval.Run(entry.Func, inOrder(entry.Inputs, inputs))
	succeeds(m, err)
	succeeds(m, gputest.Compare(precision, inOrder(entry.Outputs, outputs), want))
}
