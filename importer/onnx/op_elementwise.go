package onnx

import (
	"math"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

func elementwiseOps() table {
	t := table{
		"Greater":        {2, "", swapped(ir.Lt)},
		"GreaterOrEqual": {2, "", swapped(ir.Le)},
		"Sum":            {variadic, "", folded(ir.Add)},
		"Min":            {variadic, "", folded(ir.Min)},
		"Max":            {variadic, "", folded(ir.Max)},
		"Mean":           {variadic, "", single(mean)},
		"Mod":            {2, "fmod", single(mod)},
		"Pow":            {2, "", single(pow)},
		"BitShift":       {2, "direction=LEFT|RIGHT", single(bitShift)},
		"Clip":           {3, "min max", single(clip)},
		"PRelu":          {2, "", single(func(c *call) *ir.Value { return c.belowZero(c.in(0), c.mul(c.in(0), c.in(1))) })},
		"Dropout":        {3, "ratio seed", dropout},
		// The other attributes of the casts concern only 8-bit floats.
		"Cast":     {1, "to saturate round_mode", single(func(c *call) *ir.Value { return c.Cast(c.in(0), dtypeOf(c.requiredInt("to"))) })},
		"CastLike": {2, "saturate round_mode", single(func(c *call) *ir.Value { return c.Cast(c.in(0), c.in(1).DType) })},

		"Identity":   unary("", func(_ *call, x *ir.Value) *ir.Value { return x }),
		"Reciprocal": unary("", (*call).reciprocal),
		"Relu":       unary("", func(c *call, x *ir.Value) *ir.Value { return c.with(ir.Max, x, 0) }),
		"Sigmoid":    unary("", (*call).sigmoid),
		"IsNaN":      unary("", func(c *call, x *ir.Value) *ir.Value { return c.Apply(ir.Ne, x, x) }),
		"IsInf":      unary("detect_negative detect_positive", isInf),
		"Gelu": unary("approximate=none|tanh", func(c *call, x *ir.Value) *ir.Value {
			return c.Apply(ir.Gelu{Tanh: c.text("approximate", "none") == "tanh"}, x)
		}),
	}
	for name, op := range map[string]ir.Elementwise{
		"Neg": ir.Neg, "Abs": ir.Abs, "Sign": ir.Sign, "Floor": ir.Floor, "Ceil": ir.Ceil, "Round": ir.Round,
		"Sqrt": ir.Sqrt, "Exp": ir.Exp, "Log": ir.Log, "Sin": ir.Sin, "Cos": ir.Cos, "Tanh": ir.Tanh, "Erf": ir.Erf,
		"Add": ir.Add, "Sub": ir.Sub, "Mul": ir.Mul, "Div": ir.Div,
		"Not": ir.Not, "And": ir.And, "Or": ir.Or, "Xor": ir.Xor,
		"BitwiseNot": ir.Not, "BitwiseAnd": ir.And, "BitwiseOr": ir.Or, "BitwiseXor": ir.Xor,
		"Equal": ir.Eq, "Less": ir.Lt, "LessOrEqual": ir.Le, "Where": ir.Select,
	} {
		t[name] = operator{op.Arity(), "", single(func(c *call) *ir.Value { return c.broadcasting(op, c.all()...) })}
	}
	return t
}

func unary(attributes string, f func(c *call, x *ir.Value) *ir.Value) operator {
	return operator{1, attributes, single(func(c *call) *ir.Value { return f(c, c.in(0)) })}
}

func swapped(op ir.Elementwise) lowering {
	return single(func(c *call) *ir.Value { return c.broadcasting(op, c.in(1), c.in(0)) })
}

func folded(op ir.Elementwise) lowering {
	return single(func(c *call) *ir.Value { return c.fold(op, c.all()) })
}

// fold combines one or more values from the left.
func (c *call) fold(op ir.Elementwise, values []*ir.Value) *ir.Value {
	total := values[0]
	for _, x := range values[1:] {
		total = c.broadcasting(op, total, x)
	}
	return total
}

func mean(c *call) *ir.Value { return c.with(ir.Div, c.fold(ir.Add, c.all()), float64(len(c.args))) }

func (c *call) sigmoid(x *ir.Value) *ir.Value { return c.Apply(ir.Sigmoid{}, x) }

// belowZero is x with y in place of its negative elements.
func (c *call) belowZero(x, y *ir.Value) *ir.Value { return c.where(c.with(ir.Lt, x, 0), y, x) }

func mod(c *call) *ir.Value {
	if c.flag("fmod") {
		return c.broadcasting(ir.Rem, c.in(0), c.in(1))
	}
	return c.floorMod(c.in(0), c.in(1))
}

// floorMod is the remainder that has the divisor's sign.
func (c *call) floorMod(x, y *ir.Value) *ir.Value {
	r := c.broadcasting(ir.Rem, x, y)
	opposed := c.Apply(ir.Xor, c.with(ir.Lt, r, 0), c.with(ir.Lt, y, 0))
	return c.where(c.Apply(ir.And, opposed, c.with(ir.Ne, r, 0)), c.add(r, y), r)
}

func pow(c *call) *ir.Value {
	x, y := c.in(0), c.in(1)
	if power := c.constantPower(x, y); power != nil {
		return power
	}
	if !x.DType.IsFloat() && y.DType.IsFloat() {
		return c.Cast(c.broadcasting(ir.Pow, c.Cast(x, ir.F64), c.Cast(y, ir.F64)), x.DType)
	}
	return c.broadcasting(ir.Pow, x, c.Cast(y, x.DType))
}

// constantPower compiles in only the exponents that belong to formulas. Any other may be learned, so it must
// stay a weight, and the result is nil.
func (c *call) constantPower(x, y *ir.Value) *ir.Value {
	if !y.Shape.Elements().Is(1) {
		return nil
	}
	exponent, known := constant(y)
	if !known {
		return nil
	}
	return c.fixedPower(c.Raise(x, y.Rank()), eval.Floats(exponent)[0])
}

// fixedPower returns x to the power k if that needs no Pow, or nil.
func (c *call) fixedPower(x *ir.Value, k float64) *ir.Value {
	switch {
	case k == 2:
		return c.mul(x, x)
	case k == 3:
		return c.mul(c.mul(x, x), x)
	case !x.DType.IsFloat():
	case k == 0.5:
		return c.Apply(ir.Sqrt, x)
	case k == -0.5:
		return c.reciprocal(c.Apply(ir.Sqrt, x))
	case k == -1:
		return c.reciprocal(x)
	}
	return nil
}

// power returns x to a power that an attribute gives.
func (c *call) power(x *ir.Value, k float64) *ir.Value {
	if k == 1 {
		return x
	}
	if power := c.fixedPower(x, k); power != nil {
		return power
	}
	return c.with(ir.Pow, x, k)
}

func bitShift(c *call) *ir.Value {
	if c.attribute("direction", kindString).text == "LEFT" {
		return c.broadcasting(ir.Shl, c.all()...)
	}
	return c.broadcasting(ir.Shr, c.all()...)
}

func clip(c *call) *ir.Value {
	x := c.in(0)
	if c.scope.opset < 11 {
		return c.with(ir.Min, c.with(ir.Max, x, c.float("min", -math.MaxFloat32)), c.float("max", math.MaxFloat32))
	}
	require(len(c.attributes) == 0, "from opset 11 on, min and max are inputs, not attributes")
	for i, op := range []ir.Elementwise{ir.Max, ir.Min} {
		if bound := c.optional(i + 1); bound != nil {
			x = c.Apply(op, x, c.Reshape(bound))
		}
	}
	return x
}

func isInf(c *call, x *ir.Value) *ir.Value {
	negative, positive := c.int("detect_negative", 1) != 0, c.int("detect_positive", 1) != 0
	switch {
	case negative && positive:
		return c.with(ir.Eq, c.Apply(ir.Abs, x), math.Inf(1))
	case negative:
		return c.with(ir.Eq, x, math.Inf(-1))
	case positive:
		return c.with(ir.Eq, x, math.Inf(1))
	}
	return c.Broadcast(c.Apply(ir.Number(ir.Bool, 0)), x.Shape...)
}

func dropout(c *call) []*ir.Value {
	if c.optional(2) != nil && !c.dim(2).Is(0) {
		require(c.optional(1) != nil && only(1, c.floats(1)) == 0, "training_mode is not supported; export the model in evaluation mode")
	}
	x, mask := c.in(0), ir.Bool
	if c.scope.opset < 10 {
		mask = x.DType
	}
	return []*ir.Value{x, c.Broadcast(c.Apply(ir.Number(mask, 1)), x.Shape...)}
}
