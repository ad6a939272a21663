package passes

import (
	"math"
	"slices"

	"modelc.dev/modelc/ir"
)

// geluDepth is how many arithmetic ops may lie between GELU's result and its erf or tanh, and between that and
// its input. The longest spelling, tanh(c * (x + k * (x*x) * x)), needs five.
const geluDepth = 5

// matchGelu recognises x/2 * (1 + erf(x/sqrt 2)) and its approximation through tanh. Models factor and
// associate these in many ways, so it compares polynomials, not trees.
func matchGelu(r *rewriter, n *ir.Node, _ []*ir.Value) *ir.Value {
	y := n.Results[0]
	if !isArithmetic(y) || !y.DType.IsFloat() {
		return nil
	}
	var found *ir.Value
	searchArithmetic(y, geluDepth, func(curve *ir.Value) bool {
		tanh := operands(curve, ir.Tanh) != nil
		if !tanh && operands(curve, ir.Erf) == nil {
			return false
		}
		inner := polynomial{1: {1 / math.Sqrt2}}
		if scale := math.Sqrt(2 / math.Pi); tanh {
			inner = polynomial{1: {scale}, 3: {scale * ir.GeluCubic}}
		}
		return searchArithmetic(curve.Def.Args[0], geluDepth, func(x *ir.Value) bool {
			// y is tried first: for most candidates it fails on structure, before any constant is read.
			if e := (expansion{x, curve}); x.Equal(y.Type) && e.equals(y, polynomial{1: {0.5, 0.5}}) && e.equals(curve.Def.Args[0], inner) {
				found = r.Apply(ir.Gelu{Tanh: tanh}, r.now(x))
			}
			return found != nil
		})
	})
	return found
}

func isArithmetic(v *ir.Value) bool {
	op, _ := v.Op().(ir.Elementwise)
	return op == ir.Add || op == ir.Mul || op == ir.Div
}

// searchArithmetic reports whether found holds for v or for a value that is at most depth arithmetic ops
// before it. Constants are passed over.
func searchArithmetic(v *ir.Value, depth int, found func(*ir.Value) bool) bool {
	return !v.Const && (found(v) || depth > 0 && isArithmetic(v) &&
		slices.ContainsFunc(v.Def.Args, func(a *ir.Value) bool { return searchArithmetic(a, depth-1, found) }))
}

// A polynomial p is the sum of p[i][j] * x^i * y^j.
type polynomial [4][2]float64

// An expansion writes values as polynomials in x and y.
type expansion struct{ x, y *ir.Value }

// equals reports whether v expands to want.
func (e expansion) equals(v *ir.Value, want polynomial) bool {
	if !e.closed(v, geluDepth) {
		return false
	}
	got := e.expand(v)
	for i, row := range want {
		for j, coefficient := range row {
			if !near(got[i][j], coefficient, v.DType) {
				return false
			}
		}
	}
	return true
}

// closed reports whether v follows from x, y and constant scalars by at most depth arithmetic ops.
func (e expansion) closed(v *ir.Value, depth int) bool {
	if v == e.x || v == e.y || v.Const && v.Rank() == 0 {
		return true
	}
	return depth > 0 && isArithmetic(v) && e.closed(v.Def.Args[0], depth-1) && e.closed(v.Def.Args[1], depth-1)
}

// expand returns the polynomial of a closed value. If there is none, a coefficient is NaN.
func (e expansion) expand(v *ir.Value) polynomial {
	none := polynomial{{math.NaN()}}
	switch {
	case v == e.x:
		return polynomial{1: {1}}
	case v == e.y:
		return polynomial{{0, 1}}
	case v.Const:
		if k, ok := number(v); ok {
			return polynomial{{k}}
		}
		return none
	}
	a, b := e.expand(v.Def.Args[0]), e.expand(v.Def.Args[1])
	switch v.Op() {
	case ir.Add:
		return a.plus(b, 1, 0, 0)
	case ir.Div:
		if b != (polynomial{{b[0][0]}}) {
			return none
		}
		b[0][0] = 1 / b[0][0]
	}
	var product polynomial
	for i, row := range b {
		for j, k := range row {
			if k != 0 {
				product = product.plus(a, k, i, j)
			}
		}
	}
	return product
}

// plus returns p + q * k * x^dx * y^dy, with a NaN coefficient if its degree is too high.
func (p polynomial) plus(q polynomial, k float64, dx, dy int) polynomial {
	for i, row := range q {
		for j, coefficient := range row {
			switch {
			case coefficient == 0:
			case i+dx < len(p) && j+dy < len(row):
				p[i+dx][j+dy] += coefficient * k
			default:
				p[0][0] = math.NaN()
			}
		}
	}
	return p
}
