package ir

import "slices"

// Reshape gives the same elements, in the same order, another shape.
type Reshape struct{ Shape Shape }

func (op Reshape) infer(args []Type) []Type {
	arity(args, 1)
	require(op.Shape.Elements() == args[0].Shape.Elements(), "cannot reshape %v to %v", args[0].Shape, op.Shape)
	return one(args[0].DType, op.Shape)
}

// Transpose reorders axes: the result's axis i is the operand's axis Perm[i].
type Transpose struct{ Perm []int }

func (op Transpose) infer(args []Type) []Type {
	arity(args, 1)
	require(slices.Equal(slices.Sorted(slices.Values(op.Perm)), Axes(0, args[0].Rank())),
		"%v is not a permutation of the axes of %v", op.Perm, args[0])
	return one(args[0].DType, Permute(args[0].Shape, op.Perm))
}

// Axes returns from, from+1, ..., to-1.
func Axes(from, to int) []int {
	var axes []int
	for i := from; i < to; i++ {
		axes = append(axes, i)
	}
	return axes
}

// Permute returns the list whose item i is items[perm[i]].
func Permute[S ~[]T, T any](items S, perm []int) S {
	out := make(S, len(perm))
	for i, p := range perm {
		out[i] = items[p]
	}
	return out
}

// Inverse returns the permutation that undoes perm.
func Inverse(perm []int) []int {
	inverse := make([]int, len(perm))
	for i, p := range perm {
		inverse[p] = i
	}
	return inverse
}

// Broadcast repeats dimensions of 1 to reach Shape, which has the operand's rank.
type Broadcast struct{ Shape Shape }

func (op Broadcast) infer(args []Type) []Type {
	arity(args, 1)
	require(joinShapes(args[0].Shape, op.Shape).Equal(op.Shape), "cannot broadcast %v to %v", args[0].Shape, op.Shape)
	return one(args[0].DType, op.Shape)
}

// Slice takes, on each axis, Shape[i] elements from Start[i] on, Step[i] apart. A step may be negative.
// Whoever builds it must keep it inside the operand for all sizes.
type Slice struct {
	Start []Dim
	Step  []int64
	Shape Shape
}

func (op Slice) infer(args []Type) []Type {
	arity(args, 1)
	x := args[0]
	require(len(op.Start) == x.Rank() && len(op.Step) == x.Rank() && len(op.Shape) == x.Rank(), "needs a range for each axis of %v", x)
	for i, n := range op.Shape {
		require(op.Step[i] != 0, "has a step of 0")
		for _, end := range []Dim{op.Start[i], op.Start[i].Add(n.Plus(-1).Times(op.Step[i]))} {
			outside := end.AtMost(Int(-1)) || x.Shape[i].AtMost(end)
			require(!outside || !Int(1).AtMost(n), "index %v is outside axis %d of %v", end, i, x)
		}
	}
	return one(x.DType, op.Shape)
}

// Pad takes (x, fill) and puts Low[i] and High[i] copies of the scalar fill around each axis. Neither may be negative.
type Pad struct{ Low, High []Dim }

func (op Pad) infer(args []Type) []Type {
	arity(args, 2)
	x := args[0]
	require(args[1].Rank() == 0, "the fill is %v, not a scalar", args[1])
	require(len(op.Low) == x.Rank() && len(op.High) == x.Rank(), "needs amounts for each axis of %v", x)
	shape := make(Shape, x.Rank())
	for i, d := range x.Shape {
		require(!op.Low[i].AtMost(Int(-1)) && !op.High[i].AtMost(Int(-1)), "has a negative amount")
		shape[i] = d.Add(op.Low[i]).Add(op.High[i])
	}
	return one(sameDType(args...), shape)
}

// Concat joins its operands along Axis.
type Concat struct{ Axis int }

func (op Concat) infer(args []Type) []Type {
	require(len(args) > 0, "needs an operand")
	var total Dim
	for _, a := range args {
		checkAxis(op.Axis, a)
		require(a.Shape.With(op.Axis, total).Equal(args[0].Shape.With(op.Axis, total)),
			"shapes %v and %v differ outside axis %d", args[0].Shape, a.Shape, op.Axis)
		total = total.Add(a.Shape[op.Axis])
	}
	return one(sameDType(args...), args[0].Shape.With(op.Axis, total))
}

// Gather takes (x, indices) and replaces x's Axis with the shape of the I64 indices, taking the slices that they name.
// Indices are treated as by CheckIndex.
type Gather struct{ Axis int }

func (op Gather) infer(args []Type) []Type {
	arity(args, 2)
	x, indices := args[0], args[1]
	checkAxis(op.Axis, x)
	require(indices.DType == I64, "indices are %v, not i64", indices.DType)
	return one(x.DType, slices.Concat(x.Shape[:op.Axis], indices.Shape, x.Shape[op.Axis+1:]))
}

// Scatter takes (x, indices, updates) and is x with, for each i in order, x[indices[i]] replaced by updates[i], or
// combined with it if Combine is set. The indices are an I64 vector, treated as by CheckIndex.
type Scatter struct{ Combine Elementwise }

func (op Scatter) infer(args []Type) []Type {
	arity(args, 3)
	x, indices, updates := args[0], args[1], args[2]
	checkAxis(0, x)
	require(indices.DType == I64 && indices.Rank() == 1, "indices are %v, not an i64 vector", indices)
	require(updates.Shape.Equal(x.Shape.With(0, indices.Shape[0])), "updates %v do not fit %v at indices %v", updates, x, indices)
	if op.Combine != 0 {
		checkCombine(op.Combine, x.DType)
	}
	return one(sameDType(x, updates), x.Shape)
}
