package onnx

import (
	"math"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// sourceOps make tensors from attributes and shapes.
func sourceOps() table {
	return table{
		"Constant":        {0, "value value_float value_floats value_int value_ints", single(constantNode)},
		"ConstantOfShape": {1, "value", single(constantOfShape)},
		"Shape":           unary("start end", shapeOf),
		"Size":            unary("", func(c *call, x *ir.Value) *ir.Value { return c.index(x.Shape.Elements()) }),
		"Range":           {3, "stash_type=1", widened(single(rangeOf))},
		"EyeLike":         unary("dtype k", eyeLike),
	}
}

func constantNode(c *call) *ir.Value {
	require(len(c.attributes) == 1, "needs exactly one value attribute")
	var t ir.Tensor
	switch a := c.attributes[0]; a.name {
	case "value_float":
		t = eval.FromFloats(ir.F32, nil, []float64{c.float(a.name, 0)})
	case "value_floats":
		t = eval.FromFloats(ir.F32, []int64{int64(len(a.floats))}, c.attribute(a.name, kindFloats).floats)
	case "value_int":
		t = eval.FromInts(ir.I64, nil, []int64{c.requiredInt(a.name)})
	case "value_ints":
		t = eval.FromInts(ir.I64, []int64{int64(len(a.ints))}, c.ints(a.name, nil))
	default:
		return c.tensorAttribute(a.name)
	}
	return c.Apply(eval.Weight(t))
}

func (c *call) tensorAttribute(name string) *ir.Value {
	return c.Apply(c.scope.im.weight(c.attribute(name, kindTensor).tensor))
}

func constantOfShape(c *call) *ir.Value {
	fill := ir.Number(ir.F32, 0)
	if c.has("value") {
		t, _ := constant(c.Reshape(c.tensorAttribute("value")))
		if fill.DType = t.DType; t.DType.IsFloat() {
			fill.Float = eval.Floats(t)[0]
		} else {
			fill.Int = eval.Ints(t)[0]
		}
	}
	return c.Broadcast(c.Apply(fill), c.extents(0)...)
}

// extents is dims for an input whose elements become dimensions.
func (c *call) extents(i int) ir.Shape {
	return ir.Shape(c.dims(i)).Map(c.extent)
}

// extent returns d, which the model uses as a dimension. It fails unless d is one for all sizes.
func (c *call) extent(d ir.Dim) ir.Dim {
	if k, fixed := d.Const(); fixed {
		require(k >= 0 && k <= ir.MaxElements, "%d is out of range for a dimension", k)
	}
	c.agree(c.sizes.max(d, ir.Int(0)), d, "the dimension %v can be negative", d)
	return d
}

func shapeOf(c *call, x *ir.Value) *ir.Value {
	rank := int64(x.Rank())
	clamp := func(axis int64) int64 {
		if axis < 0 {
			axis += rank
		}
		return min(max(axis, 0), rank)
	}
	start, end := clamp(c.int("start", 0)), clamp(c.int("end", rank))
	return c.Apply(ir.Sizes{Values: x.Shape[start:max(start, end)]})
}

func rangeOf(c *call) *ir.Value {
	dtype := c.in(0).DType
	if dtype.IsFloat() && c.in(0).Const && c.in(1).Const {
		start, limit, delta := only(0, c.floats(0)), only(1, c.floats(1)), only(2, c.floats(2))
		n := max(math.Ceil((limit-start)/delta), 0)
		require(delta != 0 && n <= ir.MaxElements, "cannot count from %v to %v by %v", start, limit, delta)
		steps := c.Cast(c.Apply(ir.Iota{Len: ir.Int(int64(n))}), dtype)
		return c.with(ir.Add, c.scaled(steps, delta), start)
	}
	if dtype.IsFloat() {
		c.args = []*ir.Value{c.whole(0), c.whole(1), c.whole(2)}
	}
	start, limit, delta := c.dim(0), c.dim(1), only(2, c.constants(2))
	steps := c.Apply(ir.Iota{Len: c.count(start, limit, delta)})
	if delta != 1 {
		steps = c.mul(steps, c.index(ir.Int(delta)))
	}
	if !start.Is(0) {
		steps = c.add(steps, c.index(start))
	}
	return c.Cast(steps, dtype)
}

// whole returns the integer that the float input i holds: a constant, or a size that the model has cast.
func (c *call) whole(i int) *ir.Value {
	v := c.in(i)
	for !v.Const && v.DType.IsFloat() {
		switch v.Op().(type) {
		case ir.Cast, ir.Reshape:
			v = v.Def.Args[0]
		default:
			c.unresolved(i)
		}
	}
	if !v.DType.IsFloat() {
		return v
	}
	x := only(i, c.floats(i))
	require(x == math.Floor(x) && math.Abs(x) <= ir.MaxElements, "input %d is %v, but must be whole where a size gives the range; pin it with --dim", i, x)
	return c.index(ir.Int(int64(x)))
}

// count returns how many of start, start+step, ... come before end.
func (c *call) count(start, end ir.Dim, step int64) ir.Dim {
	require(step != 0 && step != math.MinInt64, "cannot step by %d", step)
	if step < 0 {
		start, end, step = end, start, -step
	}
	return c.sizes.max(end.Sub(start), ir.Int(0)).Plus(-1).Div(ir.Int(step)).Plus(1)
}

// diagonals returns column minus row, for the last two axes of shape.
func (c *call) diagonals(shape ir.Shape) *ir.Value {
	return c.sub(c.positions(shape, len(shape)-1), c.positions(shape, len(shape)-2))
}

func eyeLike(c *call, x *ir.Value) *ir.Value {
	require(x.Rank() == 2, "the input is %v, not a matrix", x.Type)
	dtype := x.DType
	if c.has("dtype") {
		dtype = dtypeOf(c.requiredInt("dtype"))
	}
	return c.Cast(c.Apply(ir.Eq, c.diagonals(x.Shape), c.index(ir.Int(c.int("k", 0)))), dtype)
}
