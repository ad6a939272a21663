package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// shrinkOperands moves Broadcasts from before an elementwise op to after it, where most vanish, and makes
// its one-element constants scalars, which exporters spell with any rank.
func shrinkOperands(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	// CheckIndex is left alone: a Broadcast to an empty shape hides its operand from the check.
	if ir.ClassOf(n.Op) != ir.ClassElementwise || is[ir.CheckIndex](n.Op) {
		return nil
	}
	small := mapValues(args, func(a *ir.Value) *ir.Value {
		for is[ir.Broadcast](a.Op()) {
			a = a.Def.Args[0]
		}
		if a.Const && a.Rank() > 0 && allOnes(a.Shape) {
			return r.Reshape(a)
		}
		return a
	})
	if slices.Equal(small, args) {
		return nil
	}
	return r.Broadcast(r.Apply(n.Op, small...), n.Results[0].Shape...)
}

// absorbPadding adds the zeros that a Pad puts around a convolution's input to the convolution's own padding.
func absorbPadding(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	conv, ok := n.Op.(ir.Conv)
	if !ok {
		return nil
	}
	padded, perm := untransposed(args[0])
	pad, ok := padded.Op().(ir.Pad)
	if !ok {
		return nil
	}
	low, high, last := ir.Permute(pad.Low, perm), ir.Permute(pad.High, perm), len(perm)-1
	spatial := low[0].Is(0) && high[0].Is(0) && low[last].Is(0) && high[last].Is(0)
	if !spatial || !isNumber(padded.Def.Args[1], 0) {
		return nil
	}
	for i := range conv.Low {
		low[i+1], high[i+1] = low[i+1].Add(conv.Low[i]), high[i+1].Add(conv.High[i])
	}
	conv.Low, conv.High = low[1:last], high[1:last]
	return r.Apply(conv, r.Transpose(padded.Def.Args[0], perm...), args[1], args[2])
}

// outerProduct replaces a MatMul that sums nothing. Rotary embeddings spell positions times frequencies so, and
// their angles would not survive the rounding that a backend may apply to a contraction's operands.
func outerProduct(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	if !is[ir.MatMul](n.Op) || !args[0].Shape[args[0].Rank()-1].Is(1) {
		return nil
	}
	return r.Apply(ir.Mul, args...)
}

// reshapeForTranspose replaces a Transpose that leaves the elements in their order.
func reshapeForTranspose(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	if op, ok := n.Op.(ir.Transpose); ok && keepsOrder(args[0].Shape, op.Perm) {
		return r.Reshape(args[0], n.Results[0].Shape...)
	}
	return nil
}

// keepsOrder reports whether perm moves only axes of size 1 past others.
func keepsOrder(shape ir.Shape, perm []int) bool {
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(perm), func(axis int) bool { return shape[axis].Is(1) }))
}
