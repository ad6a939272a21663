package onnx

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// shapeOps rearrange elements in ways that are known at build time.
func shapeOps() table {
	return table{
		"Reshape":      {2, "allowzero", single(reshape)},
		"Flatten":      unary("axis", flatten),
		"Squeeze":      {2, "axes", single(squeeze)},
		"Unsqueeze":    {2, "axes", single(unsqueeze)},
		"Transpose":    unary("perm", transpose),
		"Expand":       {2, "", single(expand)},
		"Tile":         {2, "", single(tile)},
		"Concat":       {variadic, "axis", single(concat)},
		"Split":        {2, "axis split num_outputs", split},
		"Slice":        {5, "starts ends axes", single(slice)},
		"DepthToSpace": unary("blocksize mode=DCR|CRD", depthToSpace),
		"SpaceToDepth": unary("blocksize", spaceToDepth),
	}
}

func reshape(c *call) *ir.Value {
	x, shape := c.in(0), ir.Shape(slices.Clone(c.dims(1)))
	require(len(shape) <= ir.MaxRank, "rank %d is over the limit of %d", len(shape), ir.MaxRank)
	open := slices.Index(shape, ir.Int(-1))
	for i, d := range shape {
		if d.Is(0) && !c.flag("allowzero") {
			require(i < x.Rank(), "the shape copies axis %d, which %v lacks", i, x.Type)
			shape[i] = x.Shape[i]
		} else if i != open {
			c.extent(d)
		}
	}
	if open >= 0 {
		shape[open] = x.Shape.Elements().Div(without(shape, open).Elements())
	}
	return c.reshaped(x, shape)
}

// reshaped is Reshape for a shape that comes from the model.
func (c *call) reshaped(x *ir.Value, shape ir.Shape) *ir.Value {
	c.agree(x.Shape.Elements(), shape.Elements(), "cannot reshape %v to %v", x.Shape, shape)
	return c.Reshape(x, shape...)
}

func flatten(c *call, x *ir.Value) *ir.Value {
	axis := x.Rank()
	if c.int("axis", 1) != int64(axis) {
		axis = c.axis(1)
	}
	return c.matrix(x, axis)
}

// matrix merges the axes before axis, and those from it on.
func (c *call) matrix(x *ir.Value, axis int) *ir.Value {
	return c.Reshape(x, x.Shape[:axis].Elements(), x.Shape[axis:].Elements())
}

func squeeze(c *call) *ir.Value {
	x := c.in(0)
	axes := axesOf(c.givenAxes(1), x.Rank())
	if len(axes) == 0 {
		for axis, d := range x.Shape {
			if d.Is(1) {
				axes = append(axes, axis)
			} else if !d.Is(0) && !c.sizes.atMost(ir.Int(2), d) {
				ir.Failf("the result's rank depends on whether %v is 1%s", d, c.sizes.legend(d))
			}
		}
	}
	for _, axis := range axes {
		c.agree(x.Shape[axis], ir.Int(1), "axis %d of %v is not 1", axis, x.Type)
	}
	return c.Reshape(x, without(x.Shape, axes...)...)
}

func unsqueeze(c *call) *ir.Value {
	x, axes := c.in(0), c.givenAxes(1)
	require(len(axes) <= ir.MaxRank, "%d axes are over the limit of %d", len(axes), ir.MaxRank)
	shape := slices.Clone(x.Shape)
	for _, axis := range slices.Sorted(slices.Values(axesOf(axes, x.Rank()+len(axes)))) {
		shape = slices.Insert(shape, axis, ir.Int(1))
	}
	return c.Reshape(x, shape...)
}

func transpose(c *call, x *ir.Value) *ir.Value {
	perm := ir.Axes(0, x.Rank())
	if slices.Reverse(perm); c.has("perm") {
		perm = axesOf(c.ints("perm", nil), x.Rank())
	}
	return c.Transpose(x, perm...)
}

func expand(c *call) *ir.Value {
	return c.Broadcast(c.in(0), c.join(c.in(0).Shape, c.extents(1))...)
}

func tile(c *call) *ir.Value {
	x, repeats := c.in(0), c.extents(1)
	require(len(repeats) == x.Rank(), "has %d repeats for %v", len(repeats), x.Type)
	var apart, repeated, merged ir.Shape
	for i, d := range x.Shape {
		if !repeats[i].Is(1) {
			apart, repeated = append(apart, ir.Int(1)), append(repeated, repeats[i])
		}
		apart, repeated, merged = append(apart, d), append(repeated, d), append(merged, d.Mul(repeats[i]))
	}
	return c.Reshape(c.Broadcast(c.Reshape(x, apart...), repeated...), merged...)
}

func concat(c *call) *ir.Value {
	return c.concat(axisOf(c.requiredInt("axis"), c.in(0).Rank()), c.all()...)
}

func (c *call) concat(axis int, parts ...*ir.Value) *ir.Value {
	first := parts[0].Shape
	for _, p := range parts[1:] {
		require(p.Rank() == len(first), "shapes %v and %v have different ranks", first, p.Shape)
		for i, d := range p.Shape {
			if i != axis {
				c.agree(first[i], d, "shapes %v and %v differ outside axis %d", first, p.Shape, axis)
			}
		}
	}
	return c.Apply(ir.Concat{Axis: axis}, parts...)
}

func split(c *call) []*ir.Value {
	x, axis, n := c.in(0), c.axis(0), int64(len(c.outputs))
	whole, lengths := x.Shape[axis], c.dimList("split", 1)
	require(n > 0 && c.int("num_outputs", n) == n, "num_outputs is not the number of outputs, %d", n)
	if len(lengths) == 0 {
		each := whole.CeilDiv(ir.Int(n))
		lengths = append(slices.Repeat([]ir.Dim{each}, int(n-1)), whole.Sub(each.Times(n-1)))
	}
	require(len(lengths) == len(c.outputs), "has %d lengths for %d outputs", len(lengths), n)
	starts := make([]ir.Dim, n+1)
	for i, length := range lengths {
		starts[i+1] = starts[i].Add(c.extent(length))
	}
	c.agree(starts[n], whole, "the lengths add up to %v, not %v", starts[n], whole)
	parts := make([]*ir.Value, n)
	for i, length := range lengths {
		parts[i] = c.Slice(x, axis, starts[i], length)
	}
	return parts
}

// listedAxes returns the axes that a node gives as an attribute or as input i, or else the first n.
func (c *call) listedAxes(i, n int) []int {
	rank := c.in(0).Rank()
	if axes := c.givenAxes(i); axes != nil {
		return axesOf(axes, rank)
	}
	require(n <= rank, "has values for %d axes, but the input has %d", n, rank)
	return ir.Axes(0, n)
}

func slice(c *call) *ir.Value {
	x, starts, ends := c.in(0), c.dimList("starts", 1), c.dimList("ends", 2)
	axes, steps := c.listedAxes(3, len(starts)), slices.Repeat([]int64{1}, len(starts))
	if c.optional(4) != nil {
		steps = c.constants(4)
	}
	require(len(ends) == len(starts) && len(axes) == len(starts) && len(steps) == len(starts), "starts, ends, axes and steps differ in length")
	op := wholeSlice(x)
	for i, axis := range axes {
		n, zero := x.Shape[axis], ir.Int(0)
		step := min(max(steps[i], -ir.MaxElements), ir.MaxElements)
		start, end := c.sliceBound(starts[i], n, zero, n), c.sliceBound(ends[i], n, zero, n)
		if step < 0 {
			start, end = c.sliceBound(starts[i], n, zero, n.Plus(-1)), c.sliceBound(ends[i], n, ir.Int(-1), n.Plus(-1))
		}
		op.Start[axis], op.Step[axis], op.Shape[axis] = start, step, c.count(start, end, step)
	}
	return c.Apply(op, x)
}

func wholeSlice(x *ir.Value) ir.Slice {
	return ir.Slice{Start: make([]ir.Dim, x.Rank()), Step: slices.Repeat([]int64{1}, x.Rank()), Shape: slices.Clone(x.Shape)}
}

// sliceBound counts a negative bound from the end of an axis of n elements, and clamps it to low..high.
func (c *call) sliceBound(bound, n, low, high ir.Dim) ir.Dim {
	s := c.sizes
	switch k, fixed := bound.Const(); {
	case fixed && k >= openEnd && (k >= ir.MaxElements || len(n.Sizes()) > 0):
		return high
	case fixed && k <= -openEnd && (k <= -ir.MaxElements || len(n.Sizes()) > 0):
		return s.min(low, high)
	case s.atMost(bound, ir.Int(-1)):
		bound = bound.Add(n)
	case !s.atMost(ir.Int(0), bound):
		negative := s.min(s.max(bound.Times(-1), ir.Int(0)), ir.Int(1))
		bound = bound.Add(negative.Mul(n))
	}
	return s.min(s.max(bound, low), high)
}

// openEnd is the least bound that means "to the end" on an axis of unknown size. Exporters write the
// extremes of int64 for it, or of int32.
const openEnd = 1<<31 - 1

func (c *call) reverse(x *ir.Value, axes ...int) *ir.Value {
	op := wholeSlice(x)
	for _, axis := range axes {
		op.Start[axis], op.Step[axis] = x.Shape[axis].Plus(-1), -1
	}
	return c.Apply(op, x)
}

// blocks returns the dimensions of an image and the block size.
func (c *call) blocks(x *ir.Value) (n, channels, h, w, block ir.Dim) {
	k := c.requiredInt("blocksize")
	require(x.Rank() == 4 && k >= 1 && k <= 1<<20, "cannot move blocks of %d in %v", k, x.Type)
	return x.Shape[0], x.Shape[1], x.Shape[2], x.Shape[3], ir.Int(k)
}

func depthToSpace(c *call, x *ir.Value) *ir.Value {
	n, channels, h, w, block := c.blocks(x)
	channels = channels.Div(block.Mul(block))
	if c.text("mode", "DCR") == "DCR" {
		x = c.Transpose(c.reshaped(x, ir.Shape{n, block, block, channels, h, w}), 0, 3, 4, 1, 5, 2)
	} else {
		x = c.Transpose(c.reshaped(x, ir.Shape{n, channels, block, block, h, w}), 0, 1, 4, 2, 5, 3)
	}
	return c.Reshape(x, n, channels, h.Mul(block), w.Mul(block))
}

func spaceToDepth(c *call, x *ir.Value) *ir.Value {
	n, channels, h, w, block := c.blocks(x)
	h, w = h.Div(block), w.Div(block)
	x = c.Transpose(c.reshaped(x, ir.Shape{n, channels, h, block, w, block}), 0, 3, 5, 1, 2, 4)
	return c.Reshape(x, n, channels.Mul(block).Mul(block), h, w)
}
