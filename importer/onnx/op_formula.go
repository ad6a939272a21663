package onnx

import (
	"math"

	"modelc.dev/modelc/ir"
)

// formulaOps are the functions of one operand that have no primitive. Each formula is arranged so that it
// neither overflows nor cancels where the function's own value is representable.
func formulaOps() table {
	t := table{
		"Tan":  unary("", func(c *call, x *ir.Value) *ir.Value { return c.div(c.Apply(ir.Sin, x), c.Apply(ir.Cos, x)) }),
		"Asin": unary("", func(c *call, x *ir.Value) *ir.Value { return c.Apply(ir.Atan2, x, otherLeg(c, x)) }),
		"Acos": unary("", func(c *call, x *ir.Value) *ir.Value { return c.Apply(ir.Atan2, otherLeg(c, x), x) }),
		"Atan": unary("", func(c *call, x *ir.Value) *ir.Value { return c.with(ir.Atan2, x, 1) }),

		"Sinh":  unary("", sinh),
		"Cosh":  unary("", cosh),
		"Asinh": unary("", asinh),
		"Acosh": unary("", acosh),
		"Atanh": unary("", func(c *call, x *ir.Value) *ir.Value {
			return c.scaled(c.sub(c.Apply(ir.Log1p, x), c.Apply(ir.Log1p, c.Apply(ir.Neg, x))), 0.5)
		}),

		"LeakyRelu": unary("alpha", func(c *call, x *ir.Value) *ir.Value { return c.belowZero(x, c.scaled(x, c.float("alpha", 0.01))) }),
		"ThresholdedRelu": unary("alpha", func(c *call, x *ir.Value) *ir.Value {
			return c.where(c.Apply(ir.Lt, c.Like(x, c.float("alpha", 1)), x), x, c.Like(x, 0))
		}),
		"Elu": unary("alpha", func(c *call, x *ir.Value) *ir.Value { return elu(c, x, c.float("alpha", 1)) }),
		"Selu": unary("alpha gamma", func(c *call, x *ir.Value) *ir.Value {
			return c.scaled(elu(c, x, c.float("alpha", 1.6732632)), c.float("gamma", 1.050701))
		}),
		"Celu": unary("alpha", func(c *call, x *ir.Value) *ir.Value {
			alpha := c.float("alpha", 1)
			return c.belowZero(x, c.scaled(c.Apply(ir.Expm1, c.scaled(x, 1/alpha)), alpha))
		}),
		"HardSigmoid": unary("alpha beta", func(c *call, x *ir.Value) *ir.Value {
			return hardSigmoid(c, x, c.float("alpha", 0.2), c.float("beta", 0.5))
		}),
		"HardSwish": unary("", func(c *call, x *ir.Value) *ir.Value { return c.mul(x, hardSigmoid(c, x, 1.0/6, 0.5)) }),
		"Swish":     unary("alpha", func(c *call, x *ir.Value) *ir.Value { return c.mul(x, c.sigmoid(c.scaled(x, c.float("alpha", 1)))) }),
		"Softplus":  unary("", softplus),
		"Softsign":  unary("", func(c *call, x *ir.Value) *ir.Value { return c.div(x, c.with(ir.Add, c.Apply(ir.Abs, x), 1)) }),
		"Mish":      unary("", func(c *call, x *ir.Value) *ir.Value { return c.mul(x, c.Apply(ir.Tanh, softplus(c, x))) }),
		"Shrink":    unary("bias lambd", shrink),
	}
	for name, op := range t {
		op.lower = widened(op.lower)
		t[name] = op
	}
	return t
}

// otherLeg is sqrt(1 - x*x).
func otherLeg(c *call, x *ir.Value) *ir.Value {
	return c.Apply(ir.Sqrt, c.mul(c.sub(c.Like(x, 1), x), c.with(ir.Add, x, 1)))
}

// halfExp is exp(x) / 2, which is finite a little beyond where exp(x) is.
func halfExp(c *call, x *ir.Value) *ir.Value {
	root := c.Apply(ir.Exp, c.scaled(x, 0.5))
	return c.mul(c.scaled(root, 0.5), root)
}

func sinh(c *call, x *ir.Value) *ir.Value { return c.mul(c.Apply(ir.Tanh, x), cosh(c, x)) }

func cosh(c *call, x *ir.Value) *ir.Value {
	return c.add(halfExp(c, x), halfExp(c, c.Apply(ir.Neg, x)))
}

// beyondSquares returns near, or log(2x) where x is so large that x*x + 1 is x*x even in f64.
func beyondSquares(c *call, x, near *ir.Value) *ir.Value {
	return c.where(c.Apply(ir.Lt, c.Like(x, 1<<28), x), c.with(ir.Add, c.Apply(ir.Log, x), math.Ln2), near)
}

func asinh(c *call, x *ir.Value) *ir.Value {
	a, square := c.Apply(ir.Abs, x), c.mul(x, x)
	excess := c.div(square, c.with(ir.Add, c.Apply(ir.Sqrt, c.with(ir.Add, square, 1)), 1)) // sqrt(x*x + 1) - 1
	return c.mul(c.Apply(ir.Sign, x), beyondSquares(c, a, c.Apply(ir.Log1p, c.add(a, excess))))
}

func acosh(c *call, x *ir.Value) *ir.Value {
	less := c.with(ir.Sub, x, 1)
	root := c.mul(c.Apply(ir.Sqrt, less), c.Apply(ir.Sqrt, c.with(ir.Add, x, 1)))
	return beyondSquares(c, x, c.Apply(ir.Log1p, c.add(less, root)))
}

func elu(c *call, x *ir.Value, alpha float64) *ir.Value {
	return c.belowZero(x, c.scaled(c.Apply(ir.Expm1, x), alpha))
}

func hardSigmoid(c *call, x *ir.Value, alpha, beta float64) *ir.Value {
	return c.with(ir.Min, c.with(ir.Max, c.with(ir.Add, c.scaled(x, alpha), beta), 0), 1)
}

func softplus(c *call, x *ir.Value) *ir.Value {
	return c.add(c.with(ir.Max, x, 0), c.Apply(ir.Log1p, c.Apply(ir.Exp, c.Apply(ir.Neg, c.Apply(ir.Abs, x)))))
}

func shrink(c *call, x *ir.Value) *ir.Value {
	if !x.DType.IsFloat() {
		return c.Cast(shrink(c, c.Cast(x, ir.F64)), x.DType)
	}
	bias, limit := c.float("bias", 0), c.float("lambd", 0.5)
	high := c.where(c.Apply(ir.Lt, c.Like(x, limit), x), c.with(ir.Sub, x, bias), c.Like(x, 0))
	return c.where(c.with(ir.Lt, x, -limit), c.with(ir.Add, x, bias), high)
}
