package cpu

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// panels is the layout of a product's right operand: [batch..., panel, depth, width], where a panel holds width
// columns and the last is filled up with zeros. A tile then reads it front to back.
type panels struct {
	// groups is 0 for a matrix [batch..., depth, columns]. Otherwise the operand is a filter
	// [depth..., groups * columns], and the groups are its batch.
	groups int64
	width  int64
}

// matrices returns shape as [batch..., depth, columns].
func (p panels) matrices(shape ir.Shape) ir.Shape {
	if p.groups == 0 {
		return shape
	}
	last := len(shape) - 1
	return ir.Shape{ir.Int(p.groups), shape[:last].Elements(), shape[last].Div(ir.Int(p.groups))}
}

// swapDepth exchanges the depth with the axis after it.
func swapDepth(rank int) ir.Transpose {
	return ir.Transpose{Perm: append(ir.Axes(0, rank-3), rank-2, rank-3, rank-1)}
}

func (p panels) pack(b *ir.Builder, x *ir.Value) *ir.Value {
	shape := p.matrices(x.Shape)
	if p.groups > 0 {
		x = b.Apply(swapDepth(3), b.Reshape(x, shape[1], shape[0], shape[2]))
	}
	last := len(shape) - 1
	count := shape[last].CeilDiv(ir.Int(p.width))
	x = b.Reshape(b.PadEnd(x, last, count.Times(p.width)), slices.Concat(shape[:last], ir.Shape{count, ir.Int(p.width)})...)
	return b.Apply(swapDepth(x.Rank()), x)
}

// unpack is the inverse of pack. It adds its nodes as they are, or the builder would cancel the two.
func (p panels) unpack(b *ir.Builder, x *ir.Value, original ir.Shape) *ir.Value {
	shape := p.matrices(original)
	last := len(shape) - 1
	views := []ir.Op{
		swapDepth(x.Rank()),
		ir.Reshape{Shape: shape.With(last, shape[last].RoundUp(p.width))},
		ir.Slice{Start: make([]ir.Dim, last+1), Step: slices.Repeat([]int64{1}, last+1), Shape: shape},
	}
	if p.groups > 0 {
		views = append(views, swapDepth(3), ir.Reshape{Shape: original})
	}
	for _, view := range views {
		x = b.Node(view, x)[0]
	}
	return x
}
