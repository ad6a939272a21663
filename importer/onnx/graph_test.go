package onnx_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/ir"
)

var pair = list[any](2)

func TestOrderAndDeadNodes(t *testing.T) {
	m := simple(pair, op("Add", "n,w", "y"), op("Unheard", "x", "dead"), op("Neg", "x", "n"))
	m.Initializers = list(named{Name: "w", Tensor: floats(10, 20)}, named{Name: "unused", Tensor: floats(1), Location: "absent"})
	m.Inputs = append(m.Inputs, input("w", ir.F32, 2))
	module := mustImport(t, m, importer.Options{})
	if e := module.Entries[0]; e.Name != "main" || !slices.Equal(e.Inputs, list("x")) || !slices.Equal(e.Outputs, list("y")) {
		t.Errorf("the entry is %+v", e)
	}
	wantResult(t, module, list(floats(1, 2)), 9, 18)
}

func TestBadGraphs(t *testing.T) {
	old, future := simple(pair, op("Neg", "x", "y")), simple(pair, op("Neg", "x", "y"))
	old.Opset, future.Opset = onnx.MinOpset-1, onnx.MaxOpset+1
	recursive := simple(pair, op("local.F", "x", "y"))
	recursive.Functions = list(onnxtest.Function{Name: "F", Inputs: list("a"), Outputs: list("b"), Nodes: list(op("local.F", "a", "b"))})
	for want, m := range map[string]model{
		"the graph has a cycle":                                  simple(pair, op("Neg", "y", "a"), op("Add", "x,a", "y")),
		`"ghost" is used, but no node`:                           simple(pair, op("Neg", "ghost", "y")),
		`"y" is defined twice`:                                   simple(pair, op("Neg", "x", "y"), op("Abs", "x", "y")),
		"opset 6 is not supported":                               old,
		"opset 28 is not supported":                              future,
		"the function calls itself":                              recursive,
		"takes at most 1 inputs":                                 simple(pair, op("Neg", "x,x", "y")),
		"input 1 is missing":                                     simple(pair, op("MatMul", "x", "y")),
		`attribute "axis" has the wrong type`:                    simple(pair, op("Softmax", "x", "y", attrs{"axis": 0.5})),
		`attribute "broadcast" is not supported`:                 simple(pair, op("Add", "x,x", "y", attrs{"broadcast": 1})),
		`node "y" (Add): shapes [2] and [3] do not broadcast`:    simple(pair, constant("c", floats(1, 2, 3)), op("Add", "x,c", "y")),
		`node "p" (MaxPool): output 1 ("y") is not supported`:    simple(list[any](1, 1, 2), op("MaxPool", "x", "p,y", attrs{"kernel_shape": list(1)})),
		`node "y" (Gather): index 2 is outside axis 0 of f32[2]`: simple(pair, constant("i", scalar(ir.I64, 2)), op("Gather", "x,i", "y")),
		`node "y" (\x1b[2J): the op is not supported`:            simple(pair, op("\x1b[2J", "x", "y")),
	} {
		_, err := importBytes(m.Bytes(), importer.Options{})
		wantError(t, err, "m.onnx: ", want)
	}
}

func TestUnsupportedNodesAreListedTogether(t *testing.T) {
	branch := func(n node) graph { return graph{Nodes: list(n), Outputs: n.Outputs} }
	_, err := importBytes(simple(pair,
		op("NonZero", "x", "a"),
		op("com.microsoft.FastGelu", "a", "b"),
		op("Resize", "b,,b", "c", attrs{"antialias": 1}),
		op("If", "c", "y", attrs{"then_branch": branch(op("Det", "x", "d")), "else_branch": branch(op("Neg", "x", "e"))}),
		op("LSTM", "x", "dead"),
	).Bytes(), importer.Options{})
	wantError(t, err, "m.onnx: 4 nodes are not supported", `node "a" (NonZero): the op is not supported; express it`,
		`node "b" (com.microsoft.FastGelu): ops of this domain`, `node "c" (Resize): antialias=1 is not supported; use 0`, `node "d" (Det)`)
}

func TestLimits(t *testing.T) {
	nested := graph{Nodes: list(op("Neg", "x", "y")), Outputs: list("y")}
	for range onnx.MaxDepth {
		nested = graph{Nodes: list(op("If", "x", "y", attrs{"then_branch": nested})), Outputs: list("y")}
	}
	_, err := importBytes(model{Graph: nested}.Bytes(), importer.Options{})
	wantError(t, err, "nest deeper than the limit of 64")

	// Each function calls the one before it twice.
	doubling := simple(pair, op("local.F40", "x", "y"))
	for i := range 41 {
		inner := fmt.Sprint("local.F", i-1)
		if i == 0 {
			inner = "Identity"
		}
		doubling.Functions = append(doubling.Functions, onnxtest.Function{
			Name: fmt.Sprint("F", i), Inputs: list("a"), Outputs: list("c"), Nodes: list(op(inner, "a", "b"), op(inner, "b", "c")),
		})
	}
	_, err = importBytes(doubling.Bytes(), importer.Options{})
	wantError(t, err, "more than the limit of 1000000 nodes")
}

func TestScopeComesFromMetadata(t *testing.T) {
	n := op("Neg", "x", "y")
	n.Metadata = map[string]string{"pkg.torch.onnx.name_scopes": "['', 'encoder', 'encoder.layer.1', 'neg_3']", "other": "text"}
	got := *mustImport(t, simple(pair, n), importer.Options{}).Entries[0].Func.Nodes[0].Origin
	if want := (ir.Origin{Name: "y", Op: "Neg", Scope: "encoder.layer.1"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func convolutional() model {
	m := simple(list[any](1, 2, 4, 4),
		op("Conv", "x,w,b", "conv", attrs{"pads": list(1, 1, 1, 1), "strides": list(1, 1)}),
		op("BatchNormalization", "conv,b,b,b,b", "normal"),
		op("AveragePool", "normal", "pooled", attrs{"kernel_shape": list(3, 3), "strides": list(2, 2), "ceil_mode": 1}),
		op("Pow", "pooled,exponent", "raised"),
		op("Flatten", "raised", "flat"),
		op("Gemm", "flat,dense,b", "dense_out", attrs{"transB": 1}),
		op("LayerNormalization", "dense_out,b,b", "y"),
	)
	m.Initializers = list(named{Name: "w", Tensor: counting(2, 2, 3, 3)}, named{Name: "b", Tensor: floats(1, 2)},
		named{Name: "dense", Tensor: counting(2, 8)}, named{Name: "exponent", Tensor: scalar(ir.F32, 1.25)})
	return m
}

func TestCheckpointsHaveTheSameText(t *testing.T) {
	text := func(m model) string { return mustImport(t, m, importer.Options{}).Entries[0].Func.String() }
	other := convolutional()
	other.Initializers[1].Tensor, other.Initializers[3].Tensor = floats(0, 7), scalar(ir.F32, 1.5)
	for _, i := range list(0, 5, 6) { // an exporter has dropped the biases
		other.Nodes[i].Inputs = other.Nodes[i].Inputs[:2]
	}
	apart := convolutional()
	for _, i := range list(0, 5, 6) {
		name := fmt.Sprint("bias", i)
		apart.Nodes[i].Inputs[2], apart.Initializers = name, append(apart.Initializers, named{Name: name, Tensor: floats(3, 4)})
	}
	if a, b := text(apart), text(other); a != b {
		t.Errorf("the texts differ:\n%s\n%s", a, b)
	}
}

func TestFormsThatPassesRelyOn(t *testing.T) {
	for want, m := range map[string]model{
		"mul mul":       simple(pair, constant("k", scalar(ir.F32, 3)), op("Pow", "x,k", "y")),
		"weight pow":    simple(pair, constant("k", scalar(ir.F32, 2.5)), op("Pow", "x,k", "y")),
		"weight mul":    simple(pair, op("Constant", "", "k", attrs{"value_float": 2.0}), op("Mul", "x,k", "y")),
		"literal max":   simple(pair, op("Relu", "x", "y")),
		"slice reshape": simple(pair, constant("i", scalar(ir.I64, -1)), op("Gather", "x,i", "y")),
		// The axis can be empty, so the index must be checked.
		"weight gather":         simple(list[any]("n"), constant("i", scalar(ir.I64, 0)), op("Gather", "x,i", "y")),
		"weight reshape matmul": simple(list[any](3, 4, 2), constant("w", counting(2, 5)), op("MatMul", "x,w", "y")),
		"weight weight linear":  simple(list[any](4, 2), constant("w", counting(2, 5)), op("Gemm", "x,w", "y")),
	} {
		var names []string
		for _, n := range mustImport(t, m, importer.Options{}).Entries[0].Func.Nodes {
			names = append(names, ir.Name(n.Op))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOlderOpsets(t *testing.T) {
	square, row := list[any](1, 1, 2, 2), list[any](1, 4)
	for name, c := range map[string]struct {
		opset int
		model model
		want  []float64
	}{
		"Hardmax over trailing axes": {11, simple(square, op("Hardmax", "x", "y", attrs{"axis": 2})), list(0., 0, 0, 1)},
		"Hardmax over one axis":      {13, simple(square, op("Hardmax", "x", "y", attrs{"axis": 2})), list(0., 0, 1, 1)},
		"Clip":                       {9, simple(row, op("Clip", "x", "y", attrs{"max": 2.0})), list(0., 1, 2, 2)},
		"Slice":                      {9, simple(row, op("Slice", "x", "y", attrs{"starts": list(-3), "ends": list(3), "axes": list(1)})), list(1., 2)},
		"Pad":                        {9, simple(row, op("Pad", "x", "y", attrs{"pads": list(0, 1, 0, -2), "value": 9.0})), list(9., 0, 1)},
		"Split":                      {11, simple(row, op("Split", "x", "a,y", attrs{"split": list(1, 3), "axis": 1})), list(1., 2, 3)},
		"TopK":                       {9, simple(row, op("TopK", "x", "y,i", attrs{"k": 2})), list(3., 2)},
		"ReduceSum":                  {11, simple(square, op("ReduceSum", "x", "y", attrs{"axes": list(2)})), list(2., 4)},
		"Upsample":                   {7, simple(row, op("Upsample", "x", "y", attrs{"scales": list(1, 1.5)})), list(0., 0, 1, 2, 2, 3)},
		"Resize":                     {10, simple(row, constant("s", floats(1, 0.6)), op("Resize", "x,s", "y")), list(0., 2)},
	} {
		t.Run(name, func(t *testing.T) {
			c.model.Opset = c.opset
			m := mustImport(t, c.model, importer.Options{})
			wantResult(t, m, list(counting(m.Entries[0].Func.Params[0].Shape.Eval(nil)...)), c.want...)
		})
	}
}
