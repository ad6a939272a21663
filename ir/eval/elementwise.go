package eval

import (
	"math"

	"modelc.dev/modelc/ir"
)

// A formula gives an element from those of up to three operands. Storing its result rounds or wraps it.
type formula func(x, y, z cell) cell

// apply returns the array of f's results over args, which are broadcast to shape.
func apply(f formula, dtype ir.DType, shape []int64, args ...array) array {
	const block = 256 // elements at a time; three operands' cells stay in the first-level cache
	out := zeros(dtype, shape)
	arrays := []array{out}
	for _, a := range args {
		arrays = append(arrays, a.broadcast(shape))
	}
	loops, start := loopsOver(arrays...)
	loops, row := innermost(loops)
	var cells [3][block]cell
	nest(loops, start, func(at offsets) {
		for done := int64(0); done < row.n; done += block {
			x := cells[0][:min(block, row.n-done)]
			for i := range args {
				args[i].load(cells[i][:len(x)], at[i+1]+done*row.step[i+1], row.step[i+1])
			}
			for i := range x {
				x[i] = f(x[i], cells[1][i], cells[2][i])
			}
			out.store(x, at[0]+done)
		}
	})
	return out
}

// arithmetic returns op's formula for operands of type d.
func arithmetic(op ir.Elementwise, d ir.DType) formula {
	switch {
	case op == ir.Select:
		return func(condition, x, y cell) cell {
			if condition != 0 {
				return x
			}
			return y
		}
	case d.IsFloat():
		return floatFormulas[op]
	case d == ir.Bool && op == ir.Not:
		return func(x, _, _ cell) cell { return x ^ 1 }
	case d.IsSigned():
		return signedFormulas[op]
	}
	return unsignedFormulas[op]
}

func unary(f func(float64) float64) formula {
	return func(x, _, _ cell) cell { return floatCell(f(x.float())) }
}

func dyadic(f func(x, y float64) float64) formula {
	return func(x, y, _ cell) cell { return floatCell(f(x.float(), y.float())) }
}

var floatFormulas = map[ir.Elementwise]formula{
	ir.Neg: unary(func(x float64) float64 { return -x }),
	ir.Abs: unary(math.Abs),
	ir.Sign: unary(func(x float64) float64 {
		if x == 0 || math.IsNaN(x) {
			return x
		}
		return math.Copysign(1, x)
	}),
	ir.Floor: unary(math.Floor),
	ir.Ceil:  unary(math.Ceil),
	ir.Round: unary(math.RoundToEven),
	ir.Sqrt:  unary(math.Sqrt),
	ir.Exp:   unary(math.Exp),
	ir.Expm1: unary(math.Expm1),
	ir.Log:   unary(math.Log),
	ir.Log1p: unary(math.Log1p),
	ir.Sin:   unary(math.Sin),
	ir.Cos:   unary(math.Cos),
	ir.Tanh:  unary(math.Tanh),
	ir.Erf:   unary(math.Erf),
	ir.Add:   func(x, y, _ cell) cell { return floatCell(x.float() + y.float()) },
	ir.Sub:   func(x, y, _ cell) cell { return floatCell(x.float() - y.float()) },
	ir.Mul:   func(x, y, _ cell) cell { return floatCell(x.float() * y.float()) },
	ir.Div:   func(x, y, _ cell) cell { return floatCell(x.float() / y.float()) },
	ir.Rem:   dyadic(math.Mod),
	ir.Pow:   dyadic(math.Pow),
	ir.Atan2: dyadic(math.Atan2),
	ir.Min:   func(x, y, _ cell) cell { return floatCell(min(x.float(), y.float())) },
	ir.Max:   func(x, y, _ cell) cell { return floatCell(max(x.float(), y.float())) },
	ir.Eq:    func(x, y, _ cell) cell { return boolCell(x.float() == y.float()) },
	ir.Ne:    func(x, y, _ cell) cell { return boolCell(x.float() != y.float()) },
	ir.Lt:    func(x, y, _ cell) cell { return boolCell(x.float() < y.float()) },
	ir.Le:    func(x, y, _ cell) cell { return boolCell(x.float() <= y.float()) },
}

var signedFormulas, unsignedFormulas = integerFormulas[int64](), integerFormulas[uint64]()

// integerFormulas computes in 64 bits, which wraps to the same result as computing in fewer.
func integerFormulas[T int64 | uint64]() map[ir.Elementwise]formula {
	dividing := func(f func(x, y T) T) formula {
		return func(x, y, _ cell) cell {
			if y == 0 {
				return 0
			}
			return cell(f(T(x), T(y)))
		}
	}
	return map[ir.Elementwise]formula{
		ir.Neg: func(x, _, _ cell) cell { return -x },
		ir.Abs: func(x, _, _ cell) cell {
			if T(x) < 0 {
				return -x
			}
			return x
		},
		ir.Sign: func(x, _, _ cell) cell { return boolCell(T(x) > 0) - boolCell(T(x) < 0) },
		ir.Not:  func(x, _, _ cell) cell { return ^x },
		ir.Add:  func(x, y, _ cell) cell { return x + y },
		ir.Sub:  func(x, y, _ cell) cell { return x - y },
		ir.Mul:  func(x, y, _ cell) cell { return x * y },
		ir.Div:  dividing(func(x, y T) T { return x / y }),
		ir.Rem:  dividing(func(x, y T) T { return x % y }),
		ir.Pow:  power[T],
		ir.Min:  func(x, y, _ cell) cell { return cell(min(T(x), T(y))) },
		ir.Max:  func(x, y, _ cell) cell { return cell(max(T(x), T(y))) },
		ir.And:  func(x, y, _ cell) cell { return x & y },
		ir.Or:   func(x, y, _ cell) cell { return x | y },
		ir.Xor:  func(x, y, _ cell) cell { return x ^ y },
		ir.Shl:  func(x, y, _ cell) cell { return x << y }, // a negative count is a huge cell
		ir.Shr:  func(x, y, _ cell) cell { return cell(T(x) >> y) },
		ir.Eq:   func(x, y, _ cell) cell { return boolCell(x == y) },
		ir.Ne:   func(x, y, _ cell) cell { return boolCell(x != y) },
		ir.Lt:   func(x, y, _ cell) cell { return boolCell(T(x) < T(y)) },
		ir.Le:   func(x, y, _ cell) cell { return boolCell(T(x) <= T(y)) },
	}
}

func power[T int64 | uint64](base, exponent, _ cell) cell {
	if T(exponent) < 0 {
		if base != 1 && -base != 1 {
			return 0
		}
		exponent &= 1
	}
	result := cell(1)
	for ; exponent != 0; exponent >>= 1 {
		if exponent&1 != 0 {
			result *= base
		}
		base *= base
	}
	return result
}
