package ir

import (
	"math"
	"slices"
)

// Reduce combines the elements along Axes, which ascend, with Add, Mul, Min or Max, in any order.
// The axes stay, with size 1.
type Reduce struct {
	Combine Elementwise
	Axes    []int
}

func (op Reduce) infer(args []Type) []Type {
	arity(args, 1)
	checkCombine(op.Combine, args[0].DType)
	shape := slices.Clone(args[0].Shape)
	for i, axis := range op.Axes {
		checkAxis(axis, args[0])
		require(i == 0 || axis > op.Axes[i-1], "axes %v repeat or do not ascend", op.Axes)
		shape[axis] = Int(1)
	}
	return one(args[0].DType, shape)
}

func checkCombine(op Elementwise, d DType) {
	require(op == Add || op == Mul || op == Min || op == Max, "combines only with add, mul, min or max")
	require(op.Takes(d), "cannot combine %v with %v", d, op)
}

// Identity returns what combining no elements of type d with Add, Mul, Min or Max gives.
func (op Elementwise) Identity(d DType) Literal {
	switch unused := 64 - 8*d.Size(); {
	case op == Add || op == Max && !d.IsFloat() && !d.IsSigned():
		return Number(d, 0)
	case op == Mul || d == Bool:
		return Number(d, 1)
	case d.IsFloat() && op == Min:
		return Number(d, math.Inf(1))
	case d.IsFloat():
		return Number(d, math.Inf(-1))
	case op == Max:
		return Literal{DType: d, Int: math.MinInt64 >> unused}
	case d.IsSigned():
		return Literal{DType: d, Int: math.MaxInt64 >> unused}
	default:
		return Literal{DType: d, Int: int64(uint64(math.MaxUint64) >> unused)}
	}
}

// A Window slides over the spatial axes of a channels-last tensor [batch, spatial..., channels].
// Each list has one item for each spatial axis.
type Window struct {
	Strides   []int64
	Dilations []int64
	Low, High []Dim // padding, not negative
}

// positions returns how many places a window of the given size takes on each spatial axis of x.
func (w Window) positions(x Type, size []int64) Shape {
	n := x.Rank() - 2
	require(n >= 1 && len(size) == n && len(w.Strides) == n && len(w.Dilations) == n && len(w.Low) == n && len(w.High) == n,
		"needs a size, stride, dilation and padding for each spatial axis of %v", x)
	out := make(Shape, n)
	for i := range out {
		for _, k := range []int64{size[i], w.Strides[i], w.Dilations[i]} {
			require(k >= 1 && k <= math.MaxInt32, "a window size, stride or dilation of %d is out of range", k)
		}
		require(!w.Low[i].AtMost(Int(-1)) && !w.High[i].AtMost(Int(-1)), "has negative padding")
		span := (size[i]-1)*w.Dilations[i] + 1
		out[i] = x.Shape[i+1].Add(w.Low[i]).Add(w.High[i]).Plus(-span).Div(Int(w.Strides[i])).Plus(1)
	}
	return out
}

// Pool combines the elements in each window of a channels-last tensor, as Reduce does. Padding takes no part.
type Pool struct {
	Combine Elementwise
	Size    []int64
	Window
}

func (op Pool) infer(args []Type) []Type {
	arity(args, 1)
	x := args[0]
	checkCombine(op.Combine, x.DType)
	spatial := op.positions(x, op.Size)
	return one(x.DType, slices.Concat(x.Shape[:1], spatial, x.Shape[x.Rank()-1:]))
}

// Conv takes (x, w, bias) and correlates x [batch, spatial..., C], padded with zeros, with w [window..., C/Groups, M]
// and adds bias [M]. Output channel m reads the input channels of group m / (M/Groups).
type Conv struct {
	Groups int64
	Window
}

func (op Conv) infer(args []Type) []Type {
	arity(args, 3)
	x, w, bias := args[0], args[1], args[2]
	dims, fixed := w.Shape.Const()
	require(fixed && w.Rank() == x.Rank() && x.Rank() >= 3, "filter %v does not fit input %v", w, x)
	last := x.Rank() - 1
	require(op.Groups >= 1 && op.Groups <= math.MaxInt32 && dims[last]%op.Groups == 0 && x.Shape[last].Is(dims[last-1]*op.Groups),
		"a filter of %d x %d channels in %d groups does not fit an input of %v channels", dims[last-1], dims[last], op.Groups, x.Shape[last])
	require(bias.Shape.Equal(w.Shape[last:]), "bias %v does not fit %d output channels", bias, dims[last])
	require(numbers(x.DType), "is not defined on %v", x.DType)
	return one(sameDType(args...), slices.Concat(x.Shape[:1], op.positions(x, dims[:last-1]), w.Shape[last:]))
}

// MatMul multiplies [batch..., M, K] by [batch..., K, N]. The ranks are equal and batch dimensions of 1 repeat.
type MatMul struct{}

func (MatMul) infer(args []Type) []Type {
	arity(args, 2)
	a, b := args[0], args[1]
	n := a.Rank() - 2
	require(n >= 0 && b.Rank() == a.Rank() && a.Shape[n+1] == b.Shape[n], "cannot multiply %v by %v", a.Shape, b.Shape)
	require(numbers(a.DType), "is not defined on %v", a.DType)
	return one(sameDType(args...), append(joinShapes(a.Shape[:n], b.Shape[:n]), a.Shape[n], b.Shape[n+1]))
}

// CumSum gives the running sums along Axis, each including its own element.
type CumSum struct{ Axis int }

func (op CumSum) infer(args []Type) []Type {
	arity(args, 1)
	checkAxis(op.Axis, args[0])
	require(numbers(args[0].DType), "is not defined on %v", args[0].DType)
	return args
}

// Sort gives the I64 positions that put the last axis in order. It is stable, and NaN is the greatest value.
type Sort struct{ Descending bool }

func (Sort) infer(args []Type) []Type {
	arity(args, 1)
	checkAxis(0, args[0])
	return one(I64, args[0].Shape)
}
