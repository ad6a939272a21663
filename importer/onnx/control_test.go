package onnx_test

import (
	"testing"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/ir"
)

// branching gives x + w if the sum of x is positive, and -x otherwise. The branches capture data, a weight and a shape.
func branching() model {
	return simple(list[any]("n"),
		constant("w", floats(10)), constant("zero", floats(0)), op("Shape", "x", "shape"),
		op("ReduceSum", "x", "sum"), op("Greater", "sum,zero", "positive"),
		op("If", "positive", "y", attrs{
			"then_branch": graph{Nodes: list(op("Expand", "w,shape", "wide"), op("Add", "x,wide", "a")), Outputs: list("a")},
			"else_branch": graph{Nodes: list(op("Neg", "x", "b")), Outputs: list("b")},
		}))
}

func TestIf(t *testing.T) {
	m := mustImport(t, branching(), importer.Options{})
	wantResult(t, m, list(floats(1, 2)), 11, 12)
	wantResult(t, m, list(floats(1, -2, 0)), -1, 2, 0)
}

func TestIfOnSizes(t *testing.T) {
	m := simple(list[any]("n"), op("Shape", "x", "shape"), constant("one", ints(1)), op("Equal", "shape,one", "single"),
		op("If", "single", "y", attrs{
			"then_branch": graph{Nodes: list(op("Squeeze", "x", "a")), Outputs: list("a")},
			"else_branch": graph{Outputs: list("x")},
		}))
	for r, want := range map[importer.Range]string{{Min: 1, Max: 1}: "f32[]", {Min: 2, Max: 9}: "f32[s0]"} {
		module := mustImport(t, m, importer.Options{Dims: map[string]importer.Range{"n": r}})
		if got := module.Entries[0].Func.Results[0].String(); got != want {
			t.Errorf("with n in %v the result is %s, want %s", r, got, want)
		}
	}
	_, err := importBytes(m.Bytes(), importer.Options{})
	wantError(t, err, `node "y" (If): node "a" (Squeeze)`, "--dim")
}

// looping starts from x, and adds x and the trip's number for as long as the total is under 100, at most n times.
func looping() model {
	body := graph{
		Inputs: list(input("i", ir.I64), input("go", ir.Bool), input("total", ir.F32, 1)),
		Nodes: list(op("Cast", "i", "f", attrs{"to": onnxtest.ElemType(ir.F32)}),
			op("Sum", "total,x,f", "next"), op("Less", "next,limit", "more")),
		Outputs: list("more", "next"),
	}
	m := simple(list[any](1), constant("limit", floats(100)), constant("yes", scalar(ir.Bool, 1)), op("Loop", "n,yes,x", "y", attrs{"body": body}))
	m.Inputs = append(m.Inputs, input("n", ir.I64))
	return m
}

func TestLoop(t *testing.T) {
	for _, c := range []struct {
		inputs      []string
		trips, want float64
	}{
		{list("n", "yes", "x"), 0, 30},
		{list("n", "yes", "x"), 2, 91},
		{list("n", "yes", "x"), 9, 123},
		{list("", "yes", "x"), 0, 123},
		{list("n", "", "x"), 4, 156},
	} {
		m := looping()
		m.Nodes[2].Inputs = c.inputs
		wantResult(t, mustImport(t, m, importer.Options{}), list(floats(30), scalar(ir.I64, c.trips)), c.want)
	}
}

func TestLoopRefusals(t *testing.T) {
	inputs := list(input("i", ir.I64), input("go", ir.Bool), input("v", ir.F32, 2))
	for want, n := range map[string]node{
		`scan output "y" is not supported`: op("Loop", "n,,x", "last,y", attrs{"body": graph{Inputs: inputs, Outputs: list("go", "v", "v")}}),
		"from [f32[2]] to [f32[4]]": op("Loop", "n,,x", "y", attrs{"body": graph{
			Inputs: inputs, Nodes: list(op("Concat", "v,v", "w", attrs{"axis": 0})), Outputs: list("go", "w"),
		}}),
	} {
		_, err := importBytes(simple(pair, constant("n", scalar(ir.I64, 3)), n).Bytes(), importer.Options{})
		wantError(t, err, want)
	}
}

// calling applies a local function with the caller's slope, then with its default one and a bound.
func calling() model {
	m := simple(pair, op("local.Leak", "x", "a", attrs{"slope": 0.5}), constant("low", scalar(ir.F32, -3)), op("local.Leak", "a,low", "y"))
	m.Functions = list(onnxtest.Function{
		Name: "Leak", Inputs: list("in", "bound"), Outputs: list("out"), Defaults: attrs{"slope": 0.25},
		Nodes: list(op("LeakyRelu", "in", "a", attrs{"alpha": onnxtest.Ref("slope")}), op("Clip", "a,bound", "out")),
	})
	return m
}

func TestLocalFunctions(t *testing.T) {
	wantResult(t, mustImport(t, calling(), importer.Options{}), list(floats(-16, -64)), -2, -3)

	m := simple(pair, op("local.G", "x", "y", attrs{"how": "roughly"}))
	m.Functions = list(onnxtest.Function{
		Name: "G", Inputs: list("a"), Outputs: list("b"), Nodes: list(op("Gelu", "a", "b", attrs{"approximate": onnxtest.Ref("how")})),
	})
	_, err := importBytes(m.Bytes(), importer.Options{})
	wantError(t, err, `node "y" (local.G): node "b" (Gelu): approximate=roughly is not supported`)
}
