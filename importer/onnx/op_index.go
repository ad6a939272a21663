package onnx

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// indexOps choose elements by indices, which are checked at run time.
func indexOps() table {
	const reduction = "reduction=none|add|mul|min|max"
	return table{
		"Gather":          {2, "axis", single(gather)},
		"GatherElements":  {2, "axis", single(func(c *call) *ir.Value { return c.gatherElements(c.in(0), c.indices(1), c.axis(0)) })},
		"GatherND":        {2, "batch_dims", single(gatherND)},
		"Scatter":         {3, "axis", single(scatterElements)},
		"ScatterElements": {3, "axis " + reduction, single(scatterElements)},
		"ScatterND":       {3, reduction, single(scatterND)},
		"OneHot":          {3, "axis", single(oneHot)},
		"Trilu":           {2, "upper", single(trilu)},
	}
}

func (c *call) indices(i int) *ir.Value {
	v := c.in(i)
	require(v.DType.IsInt(), "input %d is %v, not indices", i, v.Type)
	return c.Cast(v, ir.I64)
}

// gather compiles in a constant position in data, as in x[:, 0], which makes it a view.
func gather(c *call) *ir.Value {
	x, indices, axis := c.in(0), c.indices(1), c.axis(0)
	if !x.Const && indices.Const && indices.Rank() == 0 {
		at, n := c.dim(1), x.Shape[axis]
		if at.AtMost(ir.Int(-1)) {
			at = at.Add(n)
		}
		if c.sizes.atMost(ir.Int(0), at) && c.sizes.atMost(at, n.Plus(-1)) {
			return c.Reshape(c.Slice(x, axis, at, ir.Int(1)), without(x.Shape, axis)...)
		}
		require(len(n.Sizes()) > 0, "index %v is outside axis %d of %v", c.dim(1), axis, x.Type)
	}
	return c.Apply(ir.Gather{Axis: axis}, x, indices)
}

// offsets returns the row-major positions in shape of the given coordinates, one for each axis.
func (c *call) offsets(shape ir.Shape, coordinate func(axis int) *ir.Value) *ir.Value {
	offset := coordinate(0)
	for axis := 1; axis < len(shape); axis++ {
		offset = c.add(c.mul(offset, c.index(shape[axis])), coordinate(axis))
	}
	return offset
}

// elementOffsets returns where in x lie the elements that indices name along one axis.
func (c *call) elementOffsets(x, indices *ir.Value, along int) *ir.Value {
	require(indices.Rank() == x.Rank(), "indices %v do not fit %v", indices.Shape, x.Shape)
	return c.offsets(x.Shape, func(axis int) *ir.Value {
		if axis == along {
			return c.Apply(ir.CheckIndex{Len: x.Shape[axis]}, indices)
		}
		n := indices.Shape[axis]
		c.agree(c.sizes.min(n, x.Shape[axis]), n, "indices %v do not fit %v", indices.Shape, x.Shape)
		return c.positions(indices.Shape, axis)
	})
}

func (c *call) flat(x *ir.Value) *ir.Value { return c.Reshape(x, x.Shape.Elements()) }

func (c *call) gatherElements(x, indices *ir.Value, axis int) *ir.Value {
	return c.Apply(ir.Gather{}, c.flat(x), c.elementOffsets(x, indices, axis))
}

// rows merges the leading axes of x that the tuples in the last axis of indices address, after the batch axes
// that both share. It also returns the row that each tuple names.
func (c *call) rows(x, indices *ir.Value, batch int64) (merged, row *ir.Value) {
	last := indices.Rank() - 1
	require(batch >= 0 && batch <= int64(last), "indices %v do not fit %v with %d batch dimensions", indices.Shape, x.Shape, batch)
	depth, fixed := indices.Shape[last].Const()
	require(fixed && depth >= 1 && batch+depth <= int64(x.Rank()), "indices %v do not fit %v%s", indices.Shape, x.Shape, c.sizes.legend(indices.Shape[last]))
	lead, tuples := x.Shape[:batch+depth], indices.Shape[:last]
	row = c.offsets(lead, func(axis int) *ir.Value {
		if int64(axis) < batch {
			c.agree(lead[axis], tuples[axis], "indices %v do not fit %v", indices.Shape, x.Shape)
			return c.positions(tuples, axis)
		}
		column := c.Slice(indices, last, ir.Int(int64(axis)-batch), ir.Int(1))
		return c.Apply(ir.CheckIndex{Len: lead[axis]}, c.Reshape(column, tuples...))
	})
	return c.Reshape(x, slices.Concat(ir.Shape{lead.Elements()}, x.Shape[len(lead):])...), row
}

func gatherND(c *call) *ir.Value {
	merged, row := c.rows(c.in(0), c.indices(1), c.int("batch_dims", 0))
	return c.Apply(ir.Gather{}, merged, row)
}

// scatter writes the node's updates to the given rows of merged, which is its first input in another shape.
func (c *call) scatter(merged, row *ir.Value) *ir.Value {
	combine := map[string]ir.Elementwise{"add": ir.Add, "mul": ir.Mul, "min": ir.Min, "max": ir.Max}[c.text("reduction", "none")]
	updates := c.reshaped(c.in(2), merged.Shape.With(0, row.Shape.Elements()))
	return c.Reshape(c.Apply(ir.Scatter{Combine: combine}, merged, c.flat(row), updates), c.in(0).Shape...)
}

func scatterElements(c *call) *ir.Value {
	return c.scatter(c.flat(c.in(0)), c.elementOffsets(c.in(0), c.indices(1), c.axis(0)))
}

func scatterND(c *call) *ir.Value { return c.scatter(c.rows(c.in(0), c.indices(1), 0)) }

func oneHot(c *call) *ir.Value {
	c.args = []*ir.Value{c.Cast(c.in(0), ir.I64), c.Cast(c.in(1), ir.I64), c.reshaped(c.in(2), ir.Fixed(2))}
	indices, depth := c.in(0), c.extent(c.dim(1))
	axis := axisOf(c.int("axis", -1), indices.Rank()+1)
	indices = c.Reshape(indices, slices.Insert(slices.Clone(indices.Shape), axis, ir.Int(1))...)
	if c.scope.opset >= 11 {
		indices = c.belowZero(indices, c.add(indices, c.index(depth)))
	}
	value := func(i int64) *ir.Value { return c.Reshape(c.Slice(c.in(2), 0, ir.Int(i), ir.Int(1))) }
	return c.where(c.Apply(ir.Eq, indices, c.positions(indices.Shape.With(axis, depth), axis)), value(1), value(0))
}

func trilu(c *call) *ir.Value {
	x, k := c.ranked(0, 2), c.index(ir.Int(0))
	if c.optional(1) != nil {
		k = c.Reshape(c.indices(1))
	}
	low, high := c.diagonals(x.Shape), k
	if c.int("upper", 1) != 0 {
		low, high = high, low
	}
	return c.where(c.Apply(ir.Le, low, high), x, c.Like(x, 0))
}
