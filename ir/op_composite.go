package ir

import (
	"math"
	"slices"
)

// A Composite is an op that is defined by its decomposition. A backend takes it whole or decomposed.
type Composite interface {
	Op
	// Decompose builds the result from simpler ops, which may be composites too.
	Decompose(b *Builder, args []*Value) *Value
}

func floats(args []Type, n int) {
	arity(args, n)
	require(sameDType(args...).IsFloat(), "is not defined on %v", args[0].DType)
}

// Sigmoid is 1 / (1 + exp(-x)).
type Sigmoid struct{}

func (Sigmoid) infer(args []Type) []Type {
	floats(args, 1)
	return args
}

// Decompose implements Composite.
func (Sigmoid) Decompose(b *Builder, args []*Value) *Value {
	unit := b.Like(args[0], 1)
	return b.Apply(Div, unit, b.Apply(Add, unit, b.Apply(Exp, b.Apply(Neg, args[0]))))
}

// Gelu is x times the standard normal distribution function of x, or its approximation through tanh.
type Gelu struct{ Tanh bool }

// GeluCubic is the coefficient of x^3 in the tanh approximation.
const GeluCubic = 0.044715

func (Gelu) infer(args []Type) []Type {
	floats(args, 1)
	return args
}

// Decompose implements Composite.
func (op Gelu) Decompose(b *Builder, args []*Value) *Value {
	x := args[0]
	if op.Tanh { // (1 + tanh(y)) / 2 is sigmoid(2y)
		scale := 2 * math.Sqrt(2/math.Pi)
		slope := b.Apply(Add, b.Apply(Mul, b.Apply(Mul, x, x), b.Like(x, scale*GeluCubic)), b.Like(x, scale))
		return b.Apply(Mul, x, b.Apply(Sigmoid{}, b.Apply(Mul, x, slope)))
	}
	half := b.Like(x, 0.5)
	erf := b.Apply(Erf, b.Apply(Mul, x, b.Like(x, 1/math.Sqrt2)))
	return b.Apply(Mul, x, b.Apply(Add, b.Apply(Mul, erf, half), half))
}

// Softmax normalises exponentials along Axis.
type Softmax struct{ Axis int }

func (op Softmax) infer(args []Type) []Type {
	floats(args, 1)
	checkAxis(op.Axis, args[0])
	return args
}

// Decompose implements Composite.
func (op Softmax) Decompose(b *Builder, args []*Value) *Value {
	x := args[0]
	e := b.Apply(Exp, b.Apply(Sub, x, b.Reduce(Max, x, op.Axis)))
	return b.Apply(Mul, e, b.Apply(Div, b.Like(x, 1), b.Reduce(Add, e, op.Axis)))
}

// LayerNorm takes (x, scale, bias, epsilon) and gives the axes from Axis on a mean of 0 and a variance of 1, then scales
// and shifts. Scale and bias have the shape of those axes; epsilon is a scalar that is added to the variance.
type LayerNorm struct{ Axis int }

func (op LayerNorm) infer(args []Type) []Type {
	floats(args, 4)
	checkAxis(op.Axis, args[0])
	row := Type{args[0].DType, args[0].Shape[op.Axis:]}
	requireTypes("scale, bias and epsilon", args[1:], []Type{row, row, {DType: row.DType}})
	return args[:1]
}

// Decompose implements Composite.
func (op LayerNorm) Decompose(b *Builder, args []*Value) *Value {
	x, scale, bias, epsilon := args[0], args[1], args[2], args[3]
	axes := Axes(op.Axis, x.Rank())
	centred := b.Apply(Sub, x, b.Mean(x, axes...))
	variance := b.Mean(b.Apply(Mul, centred, centred), axes...)
	gain := b.Apply(Div, b.Like(x, 1), b.Apply(Sqrt, b.Apply(Add, variance, epsilon)))
	return b.Apply(Add, b.Apply(Mul, b.Apply(Mul, centred, gain), scale), bias)
}

// Linear takes (x, w, bias) and multiplies x [..., K] by w [K, N] and adds bias [N].
type Linear struct{}

func (Linear) infer(args []Type) []Type {
	floats(args, 3)
	x, w, bias := args[0], args[1], args[2]
	last := x.Rank() - 1
	require(last >= 0 && w.Rank() == 2 && x.Shape[last] == w.Shape[0], "cannot multiply %v by %v", x.Shape, w.Shape)
	require(bias.Shape.Equal(w.Shape[1:]), "bias %v does not fit %v", bias, w)
	return one(x.DType, x.Shape.With(last, w.Shape[1]))
}

// Decompose implements Composite.
func (Linear) Decompose(b *Builder, args []*Value) *Value {
	x, w := args[0], args[1]
	last := x.Rank() - 1
	rows := b.Reshape(x, x.Shape[:last].Elements(), x.Shape[last])
	return b.Reshape(b.Apply(Add, b.Apply(MatMul{}, rows, w), args[2]), x.Shape.With(last, w.Shape[1])...)
}

// Attention takes (q, k, v, extras...) and is softmax(Score(q k', extras...)) v, for q [batch..., Q, D], k [batch..., K, D]
// and v [batch..., K, E], with equal batch dimensions.
//
// Score holds whatever the model does to the logits, such as scaling and masking. It has only elementwise ops
// and literals, and keeps the type of its first parameter. With ZeroNaN, probabilities that are NaN, as in
// a row whose scores are all -inf, count as 0.
type Attention struct {
	Score   *Func
	ZeroNaN bool
}

func (op Attention) infer(args []Type) []Type {
	require(len(args) >= 3, "needs a query, a key and a value")
	floats(args[:3], 3)
	q, k, v := args[0], args[1], args[2]
	n := q.Rank() - 2
	require(n >= 0 && k.Rank() == q.Rank() && v.Rank() == q.Rank() &&
		k.Shape.Equal(q.Shape.With(n, k.Shape[n])) && v.Shape[:n+1].Equal(k.Shape[:n+1]),
		"query %v, key %v and value %v do not fit", q.Shape, k.Shape, v.Shape)
	logits := one(q.DType, q.Shape.With(n+1, k.Shape[n]))
	requireTypes("the scores", op.Score.call(slices.Concat(logits, args[3:])), logits)
	for _, node := range op.Score.Nodes {
		_, literal := node.Op.(Literal)
		require(literal || ClassOf(node.Op) == ClassElementwise, "scores use %s, which is not elementwise", Name(node.Op))
	}
	return one(q.DType, q.Shape.With(n+1, v.Shape[n+1]))
}

// Decompose implements Composite.
func (op Attention) Decompose(b *Builder, args []*Value) *Value {
	q, k, v := args[0], args[1], args[2]
	logits := b.Apply(MatMul{}, q, b.SwapLast(k))
	scores := b.Inline(op.Score, append([]*Value{logits}, args[3:]...), nil)[0]
	p := b.Apply(Softmax{q.Rank() - 1}, scores)
	if op.ZeroNaN {
		p = b.Apply(Select, b.Apply(Ne, p, p), b.Like(p, 0), p)
	}
	return b.Apply(MatMul{}, p, v)
}
