package onnx_test

import (
	"bytes"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

type (
	attrs = onnxtest.Attributes
	graph = onnxtest.Graph
	model = onnxtest.Model
	node  = onnxtest.Node
	named = onnxtest.Tensor
)

var (
	op    = onnxtest.Op
	input = onnxtest.Input
)

func list[T any](items ...T) []T { return items }

func floats(values ...float64) ir.Tensor {
	return eval.FromFloats(ir.F32, list(int64(len(values))), values)
}

func ints(values ...int64) ir.Tensor { return eval.FromInts(ir.I64, list(int64(len(values))), values) }

func scalar(dtype ir.DType, x float64) ir.Tensor { return eval.FromFloats(dtype, nil, list(x)) }

// counting returns 0, 1, 2, ... in the given shape.
func counting(shape ...int64) ir.Tensor {
	values := make([]float64, ir.Fixed(shape...).Elements().Eval(nil))
	for i := range values {
		values[i] = float64(i)
	}
	return eval.FromFloats(ir.F32, shape, values)
}

func constant(name string, t ir.Tensor) node { return op("Constant", "", name, attrs{"value": t}) }

// simple returns the model from the input "x" to the output "y".
func simple(dims []any, nodes ...node) model {
	return model{Graph: graph{Inputs: list(input("x", ir.F32, dims...)), Nodes: nodes, Outputs: list("y")}}
}

func importBytes(file []byte, o importer.Options) (*ir.Module, error) {
	o.Open = func(path string) (importer.File, error) {
		if path != "m.onnx" {
			return nil, fs.ErrNotExist
		}
		return bytes.NewReader(file), nil
	}
	return onnx.Import("m.onnx", o)
}

func mustImport(t *testing.T, m model, o importer.Options) *ir.Module {
	t.Helper()
	module, err := importBytes(m.Bytes(), o)
	if err != nil {
		t.Fatal(err)
	}
	if err := ir.Verify(module.Entries[0].Func); err != nil {
		t.Fatal(err)
	}
	return module
}

// wantResult runs the module and compares its first result.
func wantResult(t *testing.T, m *ir.Module, args []ir.Tensor, want ...float64) {
	t.Helper()
	results, err := eval.Run(m.Entries[0].Func, args)
	if err != nil {
		t.Fatal(err)
	}
	if got := eval.Floats(results[0]); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q:\n%v", part, err)
		}
	}
}
