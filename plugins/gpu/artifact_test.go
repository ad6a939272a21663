package gpu_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/plugins/gpu/gputest"
)

func TestSmallModels(t *testing.T) {
	t.Parallel()
	for precision, arch := range map[string]string{"f32": "90", "f16": "90", "bf16": "80"} {
		t.Run(precision, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t).with("STANDIN_ARCH=" + arch)
			flags := []string{"--precision", precision, "--target", "sm_" + arch, "--no-fallback"}
			b := m.build(encoder(1, "Gelu"), flags...)
			for _, shape := range [][]int64{{1, 1}, {2, 37}, {0, 5}, {3, 0}} {
				m.check(b, precision, map[string]ir.Tensor{"ids": tokens(shape...)})
			}
			b = m.build(classifier(), append(flags, "--dim", "batch=3")...)
			m.check(b, precision, map[string]ir.Tensor{"image": newDraft(2).floats(3, 3, 14, 14)})
		})
	}
}

func TestFallback(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	b := m.build(lookup(), "--backend", "partial")
	if b.Fallback != 1 || b.Backends["cpu"] != 1 {
		t.Errorf("the partitions are %v, of which %d fell back; want only the cumsum on the CPU", b.Backends, b.Fallback)
	}
	for _, batch := range []int64{0, 1, 100} {
		m.check(b, "f32", lookupInputs(batch))
	}
}

func TestWhichGPUs(t *testing.T) {
	t.Parallel()
	m, d := newMachine(t), newDraft(1, lookup().Inputs[0])
	model, inputs := d.model(d.op("Exp", nil, "x")), map[string]ir.Tensor{"x": d.floats(5, 8)}
	for target, archs := range map[string][]int{"": {80, 86, 90, 120}, "sm_86,sm_100": {89, 90, 103, 120}} {
		b := m.build(model, "--target", target)
		for _, arch := range archs {
			m.with(fmt.Sprint("STANDIN_ARCH=", arch)).check(b, "f32", inputs)
		}
	}
	run := m.runCommand(m.build(model), inputs)
	m.with("STANDIN_ARCH=86").refuses("no code for this GPU, which is sm_86: it needs sm_90 or later", run...)
	m.with("STANDIN_GPUS=0").refuses("needs an NVIDIA GPU, and none can be used: cuInit: CUDA_ERROR_NO_DEVICE", run...)
	broken := t.TempDir()
	succeeds(t, os.WriteFile(filepath.Join(broken, "libcuda.so.1"), nil, 0o600)) // hides the system's
	m.with("LD_LIBRARY_PATH="+broken).refuses("needs an NVIDIA GPU, and NVIDIA's driver is not installed", run...)
}

func TestTooLittleSharedMemory(t *testing.T) {
	t.Parallel()
	m, d := newMachine(t).with("STANDIN_ARCH=120"), newDraft(1, onnxtest.Input("x", ir.F32, 1, 70, 256))
	scores := d.op("MatMul", nil, "x", d.op("Transpose", attributes{"perm": []int{0, 2, 1}}, "x"))
	model, inputs := d.model(d.op("MatMul", nil, d.op("Softmax", nil, scores), "x")), map[string]ir.Tensor{"x": d.floats(1, 70, 256)}
	m.refuses("add sm_120 to the build's --target", m.runCommand(m.build(model), inputs)...)
	m.check(m.build(model, "--target", "sm_90,sm_120"), "f32", inputs)
}

// First only the input fits the driver's pinned memory, and then not even that.
func TestLargeCopies(t *testing.T) {
	t.Parallel()
	m, d := newMachine(t), newDraft(1, lookup().Inputs[0])
	b := m.build(d.model(d.op("Exp", nil, "x")))
	for _, batch := range []int64{40_000, 70_000} {
		m.check(b, "f32", map[string]ir.Tensor{"x": d.floats(batch, 8)})
	}
}

func TestIndexOutOfRange(t *testing.T) {
	t.Parallel()
	m, inputs := newMachine(t), lookupInputs(2)
	inputs["ids"] = eval.FromInts(ir.I64, []int64{2}, []int64{0, vocabulary})
	m.refuses("out of range", m.runCommand(m.build(lookup()), inputs)...)
}

// caller returns testdata/caller.c, linked with the static library of the lookup model.
func (m machine) caller(flags ...string) string {
	m.Helper()
	b := m.build(lookup(), flags...)
	program := filepath.Join(b.dir, "caller")
	m.run(slices.Concat(testenv.CC(m), gputest.Includes(m), []string{
		"-Wall", "-Wextra", "-Werror", "-I" + b.dir, "testdata/caller.c", filepath.Join(b.dir, "libmodel.a"),
		filepath.Join(gputest.StandIn(m), "libcuda.so.1"), "-lm", "-ldl", "-pthread", "-o", program,
	})...)
	return program
}

func TestReplay(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	program := m.caller()
	for scenario, copies := range map[string]map[string]int{
		"host":   {"cuMemcpyHtoDAsync_v2": 2, "cuMemcpyDtoHAsync_v2": 2},
		"device": {},
		"moving": {"cuMemcpyDtoDAsync_v2": 4},
	} {
		// The difference between two counts of runs is what one more costs.
		fewer, more := m.calls(program, scenario, "5"), m.calls(program, scenario, "6")
		for name := range more {
			want := copies[name]
			if name == "cuGraphLaunch" || name == "cuStreamSynchronize" {
				want = 1
			}
			if got := more[name] - fewer[name]; got != want && !strings.HasPrefix(name, "cuCtx") {
				t.Errorf("%s: a replayed run calls %s %d times, want %d", scenario, name, got, want)
			}
		}
		if more["cuGraphLaunch"] == 0 {
			t.Errorf("%s: no run was replayed", scenario)
		}
	}
}

func TestCallers(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	program := m.caller("--backend", "partial")
	for _, scenario := range []string{"device", "moving", "default-stream", "threads", "sizes", "bad-index"} {
		m.run(program, scenario, "6")
	}
}

// The stand-ins check in each run that nothing leaks.
func TestEveryCallFails(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	program, log := m.caller("--backend", "partial"), filepath.Join(t.TempDir(), "log")
	m.with("STANDIN_LOG="+log).run(program, "recover", "3")
	calls, err := os.ReadFile(log)
	succeeds(t, err)
	for i, name := range strings.Fields(string(calls)) {
		stdout, stderr, status := m.with(fmt.Sprint("STANDIN_FAIL=", i+1)).try(program, "recover", "3")
		named := strings.Contains(stdout, name) && strings.Contains(stdout, "_ERROR")
		// What frees something pushes and pops the context too, and has no way to report.
		if status != 0 || !named && (stdout != "" || !strings.HasPrefix(name, "cuCtx")) {
			t.Errorf("with call %d, %s, made to fail: status %d, message %q\n%s", i+1, name, status, stdout, stderr)
		}
	}
}

func TestPython(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.with("PYTHONPATH="+m.build(lookup()).dir).run(testenv.Python(t), "-B", "-W", "error", "testdata/caller.py")
}

func TestRebuilds(t *testing.T) {
	t.Parallel()
	tools := filepath.Join(t.TempDir(), "tools")
	succeeds(t, os.CopyFS(tools, os.DirFS(gputest.StandIn(t))))
	m := newMachine(t).with("MODELC_CACHE_DIR="+t.TempDir(), "MODELC_NVRTC="+tools)
	inputs := map[string]ir.Tensor{"ids": tokens(2, 5)}
	first := m.build(encoder(1, "Gelu", "Gelu", "Gelu"))
	if first.Compiled != first.Unique || 2*first.Unique > first.Partitions {
		t.Errorf("a cold build of three equal layers: %+v", first.Summary)
	}
	for name, seed := range map[string]uint64{"the same model": 1, "new weights": 2} {
		b := m.build(encoder(seed, "Gelu", "Gelu", "Gelu"))
		if b.Compiled != 0 || !bytes.Equal(b.library(t), first.library(t)) {
			t.Errorf("%s compiled %d partitions, or changed the library", name, b.Compiled)
		}
		m.check(b, "f32", inputs)
	}
	edited := m.build(encoder(1, "Gelu", "Tanh", "Gelu"))
	if edited.Compiled != 1 {
		t.Errorf("an edit of one layer compiled %d partitions", edited.Compiled)
	}
	m.check(edited, "f32", inputs)

	small := lookup()
	m.build(small)
	for _, tool := range []string{"libnvrtc.so.12", "libnvrtc-builtins.so.12.0"} {
		data, err := os.ReadFile(filepath.Join(tools, tool))
		succeeds(t, err)
		succeeds(t, os.WriteFile(filepath.Join(tools, tool), append(data, 0), 0o600))
		if b := m.build(small); b.Cached != 0 {
			t.Errorf("%d partitions were still cached after %s changed", b.Cached, tool)
		}
	}
}
