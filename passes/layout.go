package passes

import (
	"cmp"
	"slices"

	"modelc.dev/modelc/ir"
)

// sinkTranspose moves a Transpose from before a node to after it. Applied to each node in turn, it carries the
// one that follows a convolution down to the one that precedes the next, where the builder cancels the two.
func sinkTranspose(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	if is[ir.Concat](n.Op) || ir.ClassOf(n.Op) == ir.ClassElementwise {
		return r.sinkJointly(n, args)
	}
	if len(args) == 0 || !isTransposed(args[0]) {
		return nil
	}
	x, perm := untransposed(args[0])
	if op, ok := n.Op.(ir.Reshape); ok {
		return r.sinkThroughReshape(x, perm, op.Shape)
	}
	op := beforeTranspose(n.Op, perm)
	if op == nil || is[ir.Gather](op) && args[1].Rank() != 1 || !leavesChannelsLast(perm) && !r.usedOnce(n.Args[0]) {
		return nil
	}
	return r.Transpose(r.Apply(op, append([]*ir.Value{x}, args[1:]...)...), perm...)
}

func isTransposed(v *ir.Value) bool { return !v.Const && is[ir.Transpose](v.Op()) }

// leavesChannelsLast reports whether perm turns channels-last into channels-first. Such a Transpose sinks even
// where that makes two of it, because the convolutions that follow will cancel them.
func leavesChannelsLast(perm []int) bool {
	last := len(perm) - 1
	return last >= 2 && slices.Equal(perm, append([]int{0, last}, ir.Axes(1, last)...))
}

// untransposed returns x and perm such that v is x transposed by perm, which may be the identity.
func untransposed(v *ir.Value) (*ir.Value, []int) {
	if op, ok := v.Op().(ir.Transpose); ok {
		return v.Def.Args[0], op.Perm
	}
	return v, ir.Axes(0, v.Rank())
}

// beforeTranspose returns the op that does to x what op does to x transposed by perm,
// or nil if there is none or it would be slower.
func beforeTranspose(op ir.Op, perm []int) ir.Op {
	back := ir.Inverse(perm)
	switch op := op.(type) {
	case ir.Broadcast:
		return ir.Broadcast{Shape: ir.Permute(op.Shape, back)}
	case ir.Slice:
		return ir.Slice{Start: ir.Permute(op.Start, back), Step: ir.Permute(op.Step, back), Shape: ir.Permute(op.Shape, back)}
	case ir.Pad:
		return ir.Pad{Low: ir.Permute(op.Low, back), High: ir.Permute(op.High, back)}
	case ir.Concat:
		return ir.Concat{Axis: perm[op.Axis]}
	case ir.Gather:
		return ir.Gather{Axis: perm[op.Axis]}
	case ir.Reduce:
		return ir.Reduce{Combine: op.Combine, Axes: slices.Sorted(slices.Values(ir.Permute(perm, op.Axes)))}
	case ir.Softmax:
		if perm[op.Axis] == len(perm)-1 {
			return ir.Softmax{Axis: len(perm) - 1}
		}
	}
	if ir.ClassOf(op) == ir.ClassElementwise {
		return op
	}
	return nil
}

// sinkJointly handles the ops whose operands must all change their layout together.
func (r *rewriter) sinkJointly(n *ir.Node, args []*ir.Value) *ir.Value {
	large := func(a *ir.Value) bool { return is[ir.Concat](n.Op) || a.Shape.Equal(n.Results[0].Shape) }
	lead := slices.IndexFunc(args, func(a *ir.Value) bool { return isTransposed(a) && large(a) })
	if lead < 0 {
		return nil
	}
	_, perm := untransposed(args[lead])
	back := ir.Inverse(perm)
	costly := func(a *ir.Value) bool {
		if a.Const || a.Rank() == 0 || !large(a) || keepsOrder(a.Shape, back) {
			return false
		}
		_, own := untransposed(a)
		return !slices.Equal(own, perm)
	}
	if !leavesChannelsLast(perm) && (!r.usedOnce(n.Args[lead]) || slices.ContainsFunc(args, costly)) {
		return nil
	}
	args = mapValues(args, func(a *ir.Value) *ir.Value {
		if a.Rank() == 0 {
			return a
		}
		return r.Transpose(a, back...)
	})
	return r.Transpose(r.Apply(beforeTranspose(n.Op, perm), args...), perm...)
}

// sinkThroughReshape returns x, transposed by perm and reshaped, as a Transpose of a Reshape. That exists if the
// Reshape merges only axes that are neighbours in x too; otherwise it returns nil.
func (r *rewriter) sinkThroughReshape(x *ir.Value, perm []int, shape ir.Shape) *ir.Value {
	if x.Shape.Elements().Is(0) {
		return nil
	}
	// A run is a range of x's axes, which becomes a range of the result's. Axes of size 1 are in none.
	type run struct {
		first int   // of x's axes
		axes  []int // the result's
	}
	ends := map[ir.Dim]int{} // by the number of elements up to and including that axis
	var wide []int
	count := ir.Int(1)
	for axis, d := range shape {
		if !d.Is(1) {
			count, wide = count.Mul(d), append(wide, axis)
			ends[count] = len(wide)
		}
	}
	var runs []run
	first, previous, taken := -1, -1, 0
	count = ir.Int(1)
	for _, axis := range perm {
		switch {
		case x.Shape[axis].Is(1):
			continue
		case first < 0:
			first = axis
		case axis < previous || !allOnes(x.Shape[previous+1:axis]):
			return nil
		}
		previous, count = axis, count.Mul(x.Shape[axis])
		if end, ok := ends[count]; ok {
			runs = append(runs, run{first, wide[taken:end]})
			first, taken = -1, end
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.first, b.first) })
	var order []int // the result's axes as they lie in x
	for _, run := range runs {
		order = append(order, run.axes...)
	}
	for axis, d := range shape {
		if d.Is(1) {
			order = slices.Insert(order, axis, axis)
		}
	}
	return r.Transpose(r.Reshape(x, ir.Permute(shape, order)...), ir.Inverse(order)...)
}
