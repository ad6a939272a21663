package tests

import (
	"math"
	"math/rand/v2"
	"testing"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

// A maker builds a model with random weights.
type maker struct {
	ir.Builder
	random *rand.Rand
}

func newMaker(seed uint64) *maker { return &maker{random: rand.New(rand.NewPCG(seed, 0))} }

func (b *maker) input(dtype ir.DType, shape ...ir.Dim) *ir.Value {
	return b.Param(ir.Type{DType: dtype, Shape: shape})
}

// weight is scaled so that a sum over all axes but the last stays near 1.
func (b *maker) weight(shape ...int64) *ir.Value {
	values := eval.Floats(irtest.Tensor(b.random, ir.F32, shape...))
	scale := math.Sqrt(float64(shape[len(shape)-1]) / float64(len(values)))
	for i := range values {
		values[i] *= scale
	}
	return b.Apply(eval.Weight(eval.FromFloats(ir.F32, shape, values)))
}

func (b *maker) linear(x *ir.Value, out int64) *ir.Value {
	in, _ := x.Shape[x.Rank()-1].Const()
	return b.Apply(ir.Linear{}, x, b.weight(in, out), b.weight(out))
}

func (b *maker) conv(x *ir.Value, window, stride, groups, out int64) *ir.Value {
	in, _ := x.Shape[3].Const()
	padding := ir.Fixed(window/2, window/2)
	op := ir.Conv{Groups: groups, Window: ir.Window{Strides: []int64{stride, stride}, Dilations: []int64{1, 1}, Low: padding, High: padding}}
	y := b.Apply(op, x, b.weight(window, window, in/groups, out), b.weight(out))
	return b.Apply(ir.Max, y, b.Like(y, 0))
}

// layers returns a model of matrix products, dense, depthwise and grouped convolutions, and masked attention,
// in sizes that no vector or tile divides. Tokens is the length of its sequence.
func layers(tokens ir.Dim) *ir.Module {
	b := newMaker(1)
	image := b.input(ir.F32, ir.Fixed(1, 13, 11, 3)...)
	text := b.input(ir.F32, tokens, ir.Int(19))
	mask := b.input(ir.F32, ir.Int(1), ir.Int(1), tokens)

	features := b.conv(b.conv(b.conv(b.conv(image, 3, 1, 1, 21), 3, 2, 21, 21), 3, 1, 3, 15), 1, 1, 1, 37)

	heads := func() *ir.Value {
		return b.Transpose(b.Reshape(b.linear(text, 21), tokens, ir.Int(3), ir.Int(7)), 1, 0, 2)
	}
	var score ir.Builder
	logits := score.Param(ir.Type{DType: ir.F32, Shape: ir.Shape{ir.Int(3), tokens, tokens}})
	masked := score.Apply(ir.Add, score.Apply(ir.Mul, logits, score.Like(logits, 0.25)), score.Param(mask.Type))
	mixed := b.Apply(ir.Attention{Score: score.Func(masked)}, heads(), heads(), heads(), mask)
	mixed = b.Reshape(b.Transpose(mixed, 1, 0, 2), tokens, ir.Int(21))
	hidden := b.Apply(ir.Add, text, b.linear(b.Apply(ir.Gelu{}, b.linear(mixed, 67)), 19))
	normal := b.Apply(ir.LayerNorm{Axis: 1}, hidden, b.weight(19), b.weight(19), b.Like(hidden, 1e-5))

	return irtest.Module(b.Func(features, b.Apply(ir.Softmax{Axis: 1}, normal), b.Apply(ir.MatMul{}, normal, b.SwapLast(text))))
}

// dense returns a model of one layer, with enough work to share among threads.
func dense(seed uint64) *ir.Module {
	b := newMaker(seed)
	return irtest.Module(b.Func(b.Apply(ir.Tanh, b.linear(b.input(ir.F32, ir.Fixed(67, 131)...), 259))))
}

// lookup returns a model for the bindings' tests: y = x * factor, the rows of a table of three for ids,
// and a range that is as long as the value of count.
func lookup(factor float64) *ir.Module {
	b := newMaker(0)
	x, ids, count := b.input(ir.F32, ir.Sym(0), ir.Int(2)), b.input(ir.I64, ir.Sym(0)), b.input(ir.I64)
	scale := b.Apply(eval.Weight(eval.FromFloats(ir.F32, []int64{2}, []float64{factor, factor})))
	table := b.Apply(eval.Weight(eval.FromFloats(ir.F32, []int64{3}, []float64{10, 20, 30})))
	b.Apply(ir.Measure{Size: ir.Sym(1)}, count)
	return &ir.Module{
		Sizes: []ir.Size{{Name: "batch", Max: 64}, {Name: "length", Max: 64}},
		Entries: []*ir.Entry{{
			Name: "main", Inputs: []string{"x", "ids", "count"}, Outputs: []string{"y", "rows", "range"},
			Func: b.Func(b.Apply(ir.Mul, x, scale), b.Apply(ir.Gather{}, table, ids), b.Apply(ir.Iota{Len: ir.Sym(1)})),
		}},
	}
}

// arguments returns random arguments for a model whose inputs are floats.
func arguments(m *ir.Module, sizes ...int64) []ir.Tensor {
	random := rand.New(rand.NewPCG(1, 2))
	var args []ir.Tensor
	for _, p := range m.Entries[0].Func.Params {
		args = append(args, irtest.Tensor(random, p.DType, p.Shape.Eval(sizes)...))
	}
	return args
}

// check compares got with what the reference evaluator gives.
func check(t *testing.T, m *ir.Module, args, got []ir.Tensor) {
	t.Helper()
	irtest.Check(t, m.Entries[0].Func, args, got)
}
