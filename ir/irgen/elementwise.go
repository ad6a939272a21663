package irgen

import (
	"math"

	"modelc.dev/modelc/ir"
)

// elementwise returns a value of x's type that follows from x element by element.
func (g *generator) elementwise(x value) value {
	x = g.limit(x, tame)
	switch {
	case g.sometimes(10):
		return g.moved(ir.Select, g.condition(x), x, g.beside(x.DType, x.Shape))
	case !x.DType.IsFloat():
		return g.integral(x)
	case x.exact && g.sometimes(4):
		return g.discontinuous(x)
	case g.sometimes(3):
		return g.transcendental(x)
	}
	switch op := oneOf[ir.Op](g, ir.Add, ir.Add, ir.Add, ir.Sub, ir.Mul, ir.Mul, ir.Div, ir.Max, ir.Min, nil, nil,
		ir.Neg, ir.Abs, ir.Sigmoid{}, ir.Gelu{}, ir.Gelu{Tanh: true}); op {
	case nil: // ReLU
		return g.moved(ir.Max, x, g.number(x, 0))
	case ir.Neg, ir.Abs:
		return g.moved(op, x)
	case ir.Min, ir.Max:
		return g.moved(op, g.ordered(x, g.beside(x.DType, x.Shape))...)
	case ir.Add, ir.Sub:
		y := g.beside(x.DType, x.Shape)
		return g.computed(op, x.magnitude+y.magnitude, g.ordered(x, y)...)
	case ir.Mul:
		y := g.beside(x.DType, x.Shape)
		return g.computed(op, x.magnitude*y.magnitude, g.ordered(x, y)...)
	case ir.Div:
		return g.computed(op, 2*x.magnitude, x, g.awayFromZero(g.beside(x.DType, x.Shape)))
	default:
		return g.computed(op, max(x.magnitude, 1), x)
	}
}

func (g *generator) ordered(x, y value) []value {
	if g.sometimes(3) {
		return []value{y, x}
	}
	return []value{x, y}
}

// awayFromZero returns a value of at least 1/2.
func (g *generator) awayFromZero(x value) value {
	return g.moved(ir.Max, g.moved(ir.Abs, x), g.number(x, 0.5))
}

func (g *generator) clamp(x value, limit float64) value {
	x = g.moved(ir.Min, g.moved(ir.Max, x, g.number(x, -limit)), g.number(x, limit))
	x.magnitude = min(x.magnitude, limit)
	return x
}

// transcendental applies a smooth function, on a part of its domain where it is not steep.
func (g *generator) transcendental(x value) value {
	switch op := oneOf(g, ir.Tanh, ir.Erf, ir.Sin, ir.Cos, ir.Exp, ir.Expm1, ir.Sqrt, ir.Log, ir.Log1p, ir.Pow, ir.Atan2); op {
	case ir.Exp, ir.Expm1:
		return g.computed(op, tame, g.clamp(x, 1.375))
	case ir.Sqrt, ir.Log, ir.Log1p:
		return g.computed(op, 2, g.awayFromZero(x))
	case ir.Atan2:
		return g.computed(op, math.Pi, g.ordered(x, g.awayFromZero(g.beside(x.DType, x.Shape)))...)
	case ir.Pow:
		if g.sometimes(2) {
			return g.computed(op, tame, g.awayFromZero(x), g.clamp(g.beside(x.DType, x.Shape), 1))
		}
		exponent := oneOf(g, 2.0, 3)
		return g.computed(op, math.Pow(x.magnitude, exponent), x, g.number(x, exponent))
	default:
		return g.computed(op, 1, x)
	}
}

// discontinuous takes an exact float and gives one.
func (g *generator) discontinuous(x value) value {
	op := oneOf(g, ir.Floor, ir.Ceil, ir.Round, ir.Sign, ir.Rem)
	if op == ir.Rem {
		return g.moved(op, x, g.awayFromZero(g.exactBeside(x)))
	}
	x.magnitude = math.Ceil(max(x.magnitude, 1))
	return g.moved(op, x)
}

// integral applies any op that keeps an integer or Bool type.
func (g *generator) integral(x value) value {
	var ops []ir.Elementwise
	for op := ir.Neg; op < ir.Eq; op++ {
		if op.Takes(x.DType) {
			ops = append(ops, op)
		}
	}
	op := oneOf(g, ops...)
	if op.Arity() == 1 {
		return g.moved(op, x)
	}
	return g.moved(op, g.ordered(x, g.beside(x.DType, x.Shape))...)
}

// exactly returns x if it is exact, and otherwise new data of its type.
func (g *generator) exactly(x value) value {
	if x.exact {
		return x
	}
	return g.input(x.DType, x.Shape)
}

func (g *generator) exactBeside(x value) value { return g.exactly(g.beside(x.DType, x.Shape)) }

// condition returns Bools that broadcast to x's shape.
func (g *generator) condition(x value) value {
	if g.sometimes(3) {
		return g.beside(ir.Bool, x.Shape)
	}
	return g.moved(oneOf(g, ir.Lt, ir.Le, ir.Eq, ir.Ne), g.exactly(x), g.exactBeside(x))
}

func (g *generator) cast(dtype ir.DType) value {
	x := g.start(dtype, 0)
	if g.sometimes(4) {
		x = g.condition(x)
	}
	return g.convert(x, g.dtype(func(d ir.DType) bool { return d != x.DType || len(g.DTypes) == 1 || d == g.DTypes[0] }))
}

func (g *generator) convert(x value, to ir.DType) value {
	wide := func(d ir.DType) bool { return d == ir.F32 || d == ir.F64 }
	switch {
	case x.DType.IsInt() && to.IsFloat():
		x = g.moved(ir.Rem, x, g.number(x, tame+1))
	case x.DType.IsFloat() && to.IsInt() && g.sometimes(2): // far enough to saturate the narrow types
		x = g.moved(ir.Mul, g.exactly(x), g.number(x, 256))
	case x.DType.IsFloat() && (!wide(x.DType) || !wide(to)):
		x = g.exactly(x)
	}
	result := g.moved(ir.Cast{To: to}, x)
	if !x.DType.IsFloat() {
		result.magnitude = tame
	}
	return result
}

// positions combines a value with the positions along one of its axes, or with that axis's length.
func (g *generator) positions(dtype ir.DType) value {
	x := g.start(dtype, 1)
	axis := g.choose(x.Rank())
	n, shape := x.Shape[axis], x.Shape.Map(func(ir.Dim) ir.Dim { return ir.Int(1) })
	source := g.moved(ir.Sizes{Values: []ir.Dim{n}})
	if !g.sometimes(3) {
		source, shape = g.moved(ir.Iota{Len: n}), shape.With(axis, n)
	}
	return g.moved(oneOf(g, ir.Max, ir.Min), x, g.convert(g.moved(ir.Reshape{Shape: shape}, source), dtype))
}
