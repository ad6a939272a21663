package codegen

import (
	"fmt"
	"math"

	"modelc.dev/modelc/ir"
)

func hasVectorForm(op ir.Elementwise, d ir.DType) bool {
	switch op {
	case ir.And, ir.Or, ir.Xor, ir.Not:
		return d == ir.Bool
	case ir.Min, ir.Max, ir.Abs, ir.Select, ir.Exp, ir.Erf, ir.Tanh:
		return d == ir.F32
	}
	return d == ir.F32 && operators[op] != ""
}

// Splat returns e, of type d, as a vector.
func (w *Writer) Splat(e Expr, d ir.DType) Expr {
	switch {
	case e.Vector:
		return e
	case w.SIMT:
		return w.Lanewise(d, func(int64) string { return e.Text })
	case d == ir.Bool:
		return Expr{fmt.Sprintf("((vi){0} - (i32)%s)", e), true}
	}
	return Expr{fmt.Sprintf("(%s - (vf){0})", e), true} // adding zero would lose the sign of -0
}

func (w *Writer) applyVector(op ir.Elementwise, d ir.DType, args []Expr) Expr {
	if w.SIMT {
		return w.applyLanewise(op, d, args)
	}
	if (op == ir.Min || op == ir.Max) && !args[1].Vector {
		args = []Expr{args[1], args[0]} // the test for NaN then folds or leaves the loop
	}
	vectors := make([]Expr, len(args))
	for i, a := range args {
		if op == ir.Select && i == 0 {
			vectors[i] = w.Splat(a, ir.Bool)
		} else {
			vectors[i] = w.Splat(a, d)
		}
	}
	format, result := operators[op], vectorType(d)
	switch op {
	case ir.Select:
		format = w.blend() + "(%s, %s, %s)"
	case ir.Min, ir.Max: // a lane of all ones is a NaN
		format = "(vf)((vi)" + w.Pick(op) + "(%[1]s, %[2]s) | (%[1]s != %[1]s))"
	case ir.Abs:
		format = "(vf)((vi)%s & 0x7fffffff)"
	case ir.Exp:
		format = w.vectorExp() + "(%s)"
	case ir.Erf, ir.Tanh:
		format = w.vectorRational(op) + "(%s)"
	}
	if op.Compares() {
		result = "vi"
	}
	return w.Temp(result, format, operands(vectors)...)
}

// Pick returns the name of a helper for the Min or Max of two vectors that gives the second if either is NaN.
func (w *Writer) Pick(op ir.Elementwise) string {
	return w.Helper("vf", "pick_"+op.String(), "vf a, vf b", func() {
		w.Linef("return %s(a %s b, a, b);", w.blend(), map[ir.Elementwise]string{ir.Min: "<", ir.Max: ">"}[op])
	})
}

func (w *Writer) blend() string {
	return w.Helper("vf", "blend", "vi mask, vf a, vf b", func() { w.Linef("return (vf)((mask & (vi)a) | (~mask & (vi)b));") })
}

// Across combines the lanes of the F32 vector e.
func (w *Writer) Across(combine ir.Elementwise, e Expr) Expr {
	return w.Temp("f32", "%s(%s)", w.Helper("f32", "across_"+combine.String(), "vf x", func() {
		x := Expr{"x", true}
		for distance := w.Lanes / 2; distance > 0; distance /= 2 {
			swapped := w.Temp("vf", "{%s}", w.laneList(func(l int64) string { return fmt.Sprintf("%s[%d]", x, l^distance) }))
			x = w.Apply(combine, ir.F32, x, swapped)
		}
		w.Linef("return %s[0];", x)
	}), e)
}

// horner returns the polynomial in x with the given coefficients, lowest power first, times scale.
func (w *Writer) horner(x string, coefficients []float64, scale float64) string {
	text := w.Float(scale * coefficients[0]).Text
	if len(coefficients) == 1 {
		return text
	}
	return fmt.Sprintf("(%s + %s * %s)", text, x, w.horner(x, coefficients[1:], scale))
}

// expPolynomial is a minimax fit of exp on [-ln(2)/2, ln(2)/2], with a relative error under 1e-7.
var expPolynomial = []float64{1, 0.9999997, 0.4999915, 0.16667636, 0.04189793, 0.008290315}

// vectorExp writes x as n*ln(2) + r and returns 2*exp(r) * 2^(n-1), so that the scale is a normal float up to
// the point where the result overflows. Results under 2.5e-38 become 0, since subnormal ones are slow.
func (w *Writer) vectorExp() string {
	const (
		ln2High = 355.0 / 512       // few enough bits that n times it is exact
		shifter = 1.5*(1<<23) + 126 // adding it leaves n + 126 in the low bits
	)
	return w.Helper("vf", "vector_exp", "vf x", func() {
		x := w.Apply(ir.Min, ir.F32, Expr{"x", true}, w.Float(89))
		w.Linef("vf shifted = %s * %s + %s, n = shifted - %[3]s;", x, w.Float(math.Log2E), w.Float(shifter))
		w.Linef("vf r = %s - n * %s - n * %s;", x, w.Float(ln2High), w.Float(math.Ln2-ln2High))
		w.Linef("vf y = %s * (vf)((vu)shifted << 23);", w.horner("r", expPolynomial, 2))
		w.Linef("return (vf)((vi)y & ~(x < %s));", w.Float(-86.6))
	})
}

// rationals holds minimax fits x * P(x^2) / Q(x^2) of functions that round to ±1 from limit on.
// Evaluated in float32, their relative error is under 5e-7.
var rationals = map[ir.Elementwise]struct {
	limit float64
	p, q  []float64
}{
	ir.Erf: {
		3.92,
		[]float64{1.1283791, 0.19040705, 0.052748807, 0.0037656436, 0.00028488354, 2.0500856e-06},
		[]float64{1, 0.5020766, 0.11410936, 0.01496927, 0.0011625424, 3.809174e-05},
	},
	ir.Tanh: {
		9.01,
		[]float64{1, 0.13380373, 0.0034948126, 2.0596299e-05, 1.3336879e-08},
		[]float64{1, 0.4671369, 0.025874034, 0.00032843658, 7.7692965e-07},
	},
}

func (w *Writer) vectorRational(op ir.Elementwise) string {
	return w.Helper("vf", "vector_"+op.String(), "vf x", func() {
		fit := rationals[op]
		w.Linef("vf z = x * x, y = x * %s / %s;", w.horner("z", fit.p, 1), w.horner("z", fit.q, 1))
		w.Linef("vf unit = (vf)(((vu)x & 0x80000000) | 0x3f800000);")
		// Near the limit, rounding can carry y past 1.
		w.Linef("return %s((z >= %s) | (y * y > 1.0f), unit, y);", w.blend(), w.Float(fit.limit*fit.limit))
	})
}
