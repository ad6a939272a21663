package gputest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/plugins/gpu"
	"modelc.dev/modelc/plugins/sdk"
	"modelc.dev/modelc/runtime"
)

// A Harness compiles single partitions with the backend, and runs each through its driver in a process of its own.
// It is safe for concurrent use.
type Harness struct {
	standIn, program string
}

// NewHarness returns a harness that lasts as long as t.
func NewHarness(t testing.TB) *Harness {
	t.Helper()
	dir := t.TempDir()
	h := &Harness{StandIn(t), filepath.Join(dir, "harness")}
	for name, text := range map[string]string{"driver.c": gpu.DriverSource(), "driver.h": runtime.DriverHeader} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	args := []string{"-I.", "-D" + runtime.DriverMacro + "=driver", "driver.c", filepath.Join(h.standIn, "harness.c"), "-ldl", "-o", h.program}
	if _, err := testenv.CC(t).Run(t.Context(), dir, args...); err != nil {
		t.Fatal(err)
	}
	return h
}

// Run returns f's results on a GPU of the architecture config.Target, which names one. Args holds the weights too.
// The error for an index out of range is eval.ErrIndex.
func (h *Harness) Run(config sdk.Config, f *ir.Func, sizes []int64, args []ir.Tensor) ([]ir.Tensor, error) {
	ctx := context.Background()
	tools := map[string]string{gpu.NVRTCTool: filepath.Join(h.standIn, "libnvrtc.so.12")}
	k, err := gpu.Backend{}.Compile(ctx, &sdk.Job{Config: config, Func: f, Tools: tools})
	if err != nil {
		return nil, err
	}
	input, err := request(k, f, sizes, args)
	if err != nil {
		return nil, err
	}
	var messages bytes.Buffer
	cmd := exec.CommandContext(ctx, h.program)
	cmd.Env = []string{"LD_LIBRARY_PATH=" + h.standIn, "STANDIN_ARCH=" + strings.TrimPrefix(config.Target, "sm_")}
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &messages
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil, eval.ErrIndex
	} else if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &messages)
	}
	results := make([]ir.Tensor, len(f.Results))
	for i, r := range f.Results {
		n := r.Bytes().Eval(sizes)
		results[i], out = ir.Tensor{DType: r.DType, Shape: r.Shape.Eval(sizes), Data: out[:n]}, out[n:]
	}
	return results, nil
}

// request returns what standin/harness.c reads.
func request(k *sdk.Kernel, f *ir.Func, sizes []int64, args []ir.Tensor) ([]byte, error) {
	counts := []int64{int64(len(k.Code)), int64(len(sizes)), int64(len(args)), int64(len(args) + len(f.Results)), k.Scratch.Eval(sizes)}
	numbers, data, recipes := slices.Concat(counts, sizes), slices.Clone(k.Code), k.Recipes
	for i, arg := range args {
		if f.Params[i].Const {
			if recipes[0] != nil {
				packed, err := eval.Run(recipes[0], []ir.Tensor{arg})
				if err != nil {
					return nil, err
				}
				arg = packed[0]
			}
			recipes = recipes[1:]
		}
		numbers, data = append(numbers, int64(len(arg.Data))), append(data, arg.Data...)
	}
	for _, r := range f.Results {
		numbers = append(numbers, r.Bytes().Eval(sizes))
	}
	header, err := binary.Append(nil, binary.LittleEndian, numbers)
	return append(header, data...), err
}

// Check fails the test unless Run agrees with the reference evaluator, to within what config.Precision allows.
func (h *Harness) Check(t irtest.T, config sdk.Config, f *ir.Func, sizes []int64, args []ir.Tensor) {
	t.Helper()
	want, err := eval.RunSized(f, sizes, args)
	if err != nil {
		t.Fatalf("the reference evaluator: %v", err)
	}
	got, err := h.Run(config, f, sizes, args)
	if err == nil {
		err = Compare(config.Precision, got, want)
	}
	if err != nil {
		t.Fatalf("%+v, sizes %v: %v\n%v", config, sizes, err, f)
	}
}

// Compare is irtest.Compare, but holds F32 results to the tolerance of the type that precision names, if any.
func Compare(precision string, got, want []ir.Tensor) error {
	narrow := func(tensors []ir.Tensor) []ir.Tensor {
		tensors = slices.Clone(tensors)
		for i, t := range tensors {
			if d, ok := ir.ParseDType(precision); ok && t.DType == ir.F32 {
				tensors[i] = eval.FromFloats(d, t.Shape, eval.Floats(t))
			}
		}
		return tensors
	}
	return irtest.Compare(narrow(got), narrow(want))
}
