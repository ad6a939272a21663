package cpu

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/cpuid/v2"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/plugins/sdk"
	"modelc.dev/modelc/runtime"
	"modelc.dev/modelc/runtime/cc"
)

// A harness compiles functions with the backend and runs each in a process of its own.
type harness struct {
	cc      cc.Compiler
	dir     string
	targets []string
}

func newHarness(t *testing.T, compiler cc.Compiler) *harness {
	t.Helper()
	if compiler == nil {
		compiler = testenv.CC(t)
	}
	source, err := os.ReadFile("testdata/harness.c")
	must(t, err)
	object, err := compiler.Object(t.Context(), map[string][]byte{"harness.c": source, "kernel.h": []byte(runtime.KernelHeader)}, "harness.c")
	must(t, err)
	h := &harness{cc: compiler, dir: t.TempDir(), targets: []string{"aarch64"}}
	must(t, os.WriteFile(filepath.Join(h.dir, "harness.o"), object, 0o600))
	if level := cpuid.CPU.X64Level(); level > 0 {
		h.targets = []string{"x86-64-v4", "x86-64-v3", "x86-64"}[min(4-level, 2):]
	}
	if !slices.Contains(h.targets, "x86-64-v4") {
		h.targets = append(h.targets, wide)
	}
	return h
}

// wide has the AVX-512 target's vectors and tiles on any processor: the compiler splits them.
const wide = "wide"

func TestMain(m *testing.M) {
	t := target{name: wide, machine: targets[0].machine}
	t.machine.Intrinsics = nil
	targets = append(targets, t)
	irtest.Main(m)
}

func must(t irtest.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// run returns f's results, or the error with which its process ended.
func (h *harness) run(t irtest.T, target string, f *ir.Func, sizes []int64, args []ir.Tensor) ([]ir.Tensor, error) {
	t.Helper()
	ctx := context.Background()
	k, err := Backend{}.Compile(ctx, &sdk.Job{Config: sdk.Config{Target: target}, Func: f, Symbol: "kernel", CC: h.cc})
	if err != nil {
		t.Fatalf("%v\n%v", err, f)
	}
	must(t, os.WriteFile(filepath.Join(h.dir, "kernel.o"), k.Code, 0o600))
	_, err = h.cc.Run(ctx, h.dir, "harness.o", "kernel.o", "-lm", "-o", "run")
	must(t, err)

	numbers := []int64{int64(len(sizes)), int64(len(args)), int64(len(args) + len(f.Results)), k.Scratch.Eval(sizes), k.ThreadScratch.RoundUp(64).Eval(sizes)}
	numbers = append(numbers, sizes...)
	var data []byte
	for i, arg := range args {
		if f.Params[i].Const {
			if recipe := k.Recipes[0]; recipe != nil {
				packed, err := eval.Run(recipe, []ir.Tensor{arg})
				must(t, err)
				arg = packed[0]
			}
			k.Recipes = k.Recipes[1:]
		}
		numbers, data = append(numbers, int64(len(arg.Data))), append(data, arg.Data...)
	}
	for _, r := range f.Results {
		numbers = append(numbers, r.Bytes().Eval(sizes))
	}
	header, err := binary.Append(nil, binary.LittleEndian, numbers)
	must(t, err)
	cmd := exec.CommandContext(ctx, filepath.Join(h.dir, "run"))
	cmd.Stdin = bytes.NewReader(append(header, data...))
	out, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	results := make([]ir.Tensor, len(f.Results))
	for i, r := range f.Results {
		n := r.Bytes().Eval(sizes)
		results[i], out = ir.Tensor{DType: r.DType, Shape: r.Shape.Eval(sizes), Data: out[:n]}, out[n:]
	}
	return results, nil
}

// check compares f's results with the reference evaluator's.
func (h *harness) check(t irtest.T, target string, f *ir.Func, sizes []int64, args []ir.Tensor) {
	t.Helper()
	got, err := h.run(t, target, f, sizes, args)
	if err == nil {
		var want []ir.Tensor
		want, err = eval.RunSized(f, sizes, args)
		must(t, err)
		err = irtest.Compare(got, want)
	}
	if err != nil {
		t.Fatalf("target %s, sizes %v: %v\n%v", target, sizes, err, f)
	}
}
