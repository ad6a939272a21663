package gpu_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

type attributes = onnxtest.Attributes

// A draft is a model being written. Its methods return the names of values.
type draft struct {
	onnxtest.Graph
	random *rand.Rand
}

func newDraft(seed uint64, inputs ...onnxtest.Value) *draft {
	return &draft{onnxtest.Graph{Inputs: inputs}, rand.New(rand.NewPCG(seed, 0))}
}

func (d *draft) model(outputs ...string) onnxtest.Model {
	for i, name := range outputs {
		d.Outputs = append(d.Outputs, fmt.Sprint("y", i))
		d.Nodes = append(d.Nodes, onnxtest.Op("Identity", name, d.Outputs[i]))
	}
	return onnxtest.Model{Graph: d.Graph}
}

func (d *draft) constant(t ir.Tensor) string {
	name := fmt.Sprint("w", len(d.Initializers))
	d.Initializers = append(d.Initializers, onnxtest.Tensor{Name: name, Tensor: t})
	return name
}

func (d *draft) floats(shape ...int64) ir.Tensor {
	values := make([]float64, ir.Fixed(shape...).Elements().Eval(nil))
	for i := range values {
		values[i] = d.random.NormFloat64() / 4
	}
	return eval.FromFloats(ir.F32, shape, values)
}

func (d *draft) weight(shape ...int64) string { return d.constant(d.floats(shape...)) }

func (d *draft) op(op string, a attributes, args ...string) string {
	name := fmt.Sprint("v", len(d.Nodes))
	d.Nodes = append(d.Nodes, onnxtest.Op(op, strings.Join(args, ","), name, a))
	return name
}

func (d *draft) dense(x string, in, out int64) string {
	return d.op("Add", nil, d.op("MatMul", nil, x, d.weight(in, out)), d.weight(out))
}

const vocabulary = 11

func tokens(shape ...int64) ir.Tensor {
	ids := make([]int64, ir.Fixed(shape...).Elements().Eval(nil))
	for i := range ids {
		ids[i] = int64(i * 7 % vocabulary)
	}
	return eval.FromInts(ir.I64, shape, ids)
}

// encoder is a transformer over ids[batch,length], with a layer for each of the activations.
func encoder(seed uint64, activations ...string) onnxtest.Model {
	const width, heads = 32, 2
	d := newDraft(seed, onnxtest.Input("ids", ir.I64, "batch", "length"))
	reshape := func(x string, shape ...int64) string {
		return d.op("Reshape", nil, x, d.constant(eval.FromInts(ir.I64, []int64{int64(len(shape))}, shape)))
	}
	norm := func(x, y string) string {
		return d.op("LayerNormalization", nil, d.op("Add", nil, x, y), d.weight(width), d.weight(width))
	}
	x := d.op("Gather", nil, d.weight(vocabulary, width), "ids")
	for _, activation := range activations {
		split := func(perm ...int) string {
			return d.op("Transpose", attributes{"perm": perm}, reshape(d.dense(x, width, width), 0, 0, heads, width/heads))
		}
		scores := d.op("Softmax", nil, d.op("MatMul", nil, split(0, 2, 1, 3), split(0, 2, 3, 1)))
		mixed := d.op("Transpose", attributes{"perm": []int{0, 2, 1, 3}}, d.op("MatMul", nil, scores, split(0, 2, 1, 3)))
		x = norm(x, d.dense(reshape(mixed, 0, 0, width), width, width))
		x = norm(x, d.dense(d.op(activation, nil, d.dense(x, width, 2*width)), 2*width, width))
	}
	return d.model(x)
}

// classifier is a residual network over image[batch,3,14,14].
func classifier() onnxtest.Model {
	const width = 16
	d := newDraft(1, onnxtest.Input("image", ir.F32, "batch", 3, 14, 14))
	conv := func(x string, in int64) string {
		return d.op("Conv", attributes{"pads": []int{1, 1, 1, 1}}, x, d.weight(width, in, 3, 3), d.weight(width))
	}
	x := d.op("MaxPool", attributes{"kernel_shape": []int{2, 2}, "strides": []int{2, 2}}, d.op("Relu", nil, conv("image", 3)))
	x = d.op("Relu", nil, d.op("Add", nil, x, conv(x, width)))
	return d.model(d.dense(d.op("Flatten", nil, d.op("GlobalAveragePool", nil, x)), width, 10))
}

// lookup takes x[batch,8] and ids[batch], and gives two [batch,8]. A cumsum stands between its two halves.
func lookup() onnxtest.Model {
	d := newDraft(1, onnxtest.Input("x", ir.F32, "batch", 8), onnxtest.Input("ids", ir.I64, "batch"))
	x := d.op("Add", nil, d.dense("x", 8, 24), d.op("Gather", nil, d.weight(vocabulary, 24), "ids"))
	x = d.dense(d.op("CumSum", nil, x, d.constant(eval.FromInts(ir.I64, nil, []int64{1}))), 24, 8)
	return d.model(x, d.op("Softmax", nil, x))
}

func lookupInputs(batch int64) map[string]ir.Tensor {
	return map[string]ir.Tensor{"x": newDraft(2).floats(batch, 8), "ids": tokens(batch)}
}
