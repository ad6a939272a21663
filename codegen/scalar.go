package codegen

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"modelc.dev/modelc/ir"
)

// Formats for the ops, in which %[1]s, %[2]s and %[3]s are the operands.
var (
	operators = map[ir.Elementwise]string{
		ir.Add: "%[1]s + %[2]s", ir.Sub: "%[1]s - %[2]s", ir.Mul: "%[1]s * %[2]s", ir.Div: "%[1]s / %[2]s", ir.Neg: "-%[1]s",
		ir.And: "%[1]s & %[2]s", ir.Or: "%[1]s | %[2]s", ir.Xor: "%[1]s ^ %[2]s", ir.Not: "~%[1]s",
		ir.Eq: "%[1]s == %[2]s", ir.Ne: "%[1]s != %[2]s", ir.Lt: "%[1]s < %[2]s", ir.Le: "%[1]s <= %[2]s",
	}
	conditionals = map[ir.Elementwise]string{
		ir.Min:    "%[1]s < %[2]s || %[1]s != %[1]s ? %[1]s : %[2]s",
		ir.Max:    "%[1]s > %[2]s || %[1]s != %[1]s ? %[1]s : %[2]s",
		ir.Sign:   "%[1]s > 0 ? 1 : %[1]s < 0 ? -1 : %[1]s",
		ir.Select: "%[1]s ? %[2]s : %[3]s",
	}
	mathFunctions = map[ir.Elementwise]string{
		ir.Abs: "fabs", ir.Floor: "floor", ir.Ceil: "ceil", ir.Round: "rint", ir.Sqrt: "sqrt",
		ir.Exp: "exp", ir.Expm1: "expm1", ir.Log: "log", ir.Log1p: "log1p", ir.Sin: "sin", ir.Cos: "cos",
		ir.Tanh: "tanh", ir.Erf: "erf", ir.Rem: "fmod", ir.Pow: "pow", ir.Atan2: "atan2",
	}
)

// Apply prints op on operands of type d, of which some may be vectors.
func (w *Writer) Apply(op ir.Elementwise, d ir.DType, args ...Expr) Expr {
	if slices.ContainsFunc(args, func(e Expr) bool { return e.Vector }) {
		return w.applyVector(op, d, args)
	}
	result := d
	if op.Compares() {
		result = ir.Bool
	}
	return w.Temp(CType(result), w.scalarFormat(op, d), operands(args)...)
}

func operands(args []Expr) []any {
	out := make([]any, len(args))
	for i, a := range args {
		out[i] = a
	}
	return out
}

func (w *Writer) scalarFormat(op ir.Elementwise, d ir.DType) string {
	if name := mathFunctions[op]; name != "" && d.IsFloat() {
		if d == ir.F32 {
			name += "f"
		}
		return w.MathPrefix + name + [...]string{1: "(%s)", 2: "(%s, %s)"}[op.Arity()]
	}
	if format := w.integerFormat(op, d); format != "" && d.IsInt() {
		return format
	}
	if op == ir.Not && d == ir.Bool {
		return "!%s"
	}
	return operators[op] + conditionals[op]
}

// integerFormat covers the ops where C's behaviour would be undefined for some operands.
func (w *Writer) integerFormat(op ir.Elementwise, d ir.DType) string {
	bits := strconv.FormatInt(8*d.Size(), 10)
	switch {
	case op == ir.Add || op == ir.Sub || op == ir.Mul:
		return "(u64)" + operators[op]
	case op == ir.Neg:
		return "-(u64)%s"
	case op == ir.Abs:
		return "%[1]s < 0 ? -(u64)%[1]s : (u64)%[1]s"
	case op == ir.Div && d.IsSigned():
		return "%[2]s == 0 ? 0 : %[2]s == -1 ? -(u64)%[1]s : (u64)(%[1]s / %[2]s)"
	case op == ir.Div:
		return "%[2]s == 0 ? 0 : %[1]s / %[2]s"
	case op == ir.Rem && d.IsSigned():
		return "%[2]s == 0 || %[2]s == -1 ? 0 : %[1]s %% %[2]s"
	case op == ir.Rem:
		return "%[2]s == 0 ? 0 : %[1]s %% %[2]s"
	case op == ir.Shl:
		return "(u64)%[2]s < " + bits + " ? (u64)%[1]s << %[2]s : 0"
	case op == ir.Shr:
		return "(u64)%[2]s < " + bits + " ? %[1]s >> %[2]s : %[1]s < 0 ? -1 : 0"
	case op == ir.Pow && d.IsInt():
		return w.Helper(CType(d), "pow_"+CType(d), CType(d)+" a, "+CType(d)+" b", func() {
			w.Linef("if (b < 0 && a != 1 && a != -1) return 0;")
			w.Linef("u64 r = 1, x = a;")
			w.Linef("for (u64 n = b; n; n >>= 1, x *= x) r *= n & 1 ? x : 1;")
			w.Linef("return r;")
		}) + "(%s, %s)"
	}
	return ""
}

func (w *Writer) cast(e Expr, from, to ir.DType) Expr {
	switch {
	case IsHalf(from):
		return e
	case IsHalf(to):
		return w.round(e, to)
	case e.Vector && to == ir.Bool:
		return w.Apply(ir.Ne, from, e, w.Literal(ir.Number(from, 0)))
	case e.Vector:
		return w.Apply(ir.Select, to, e, w.Literal(ir.Number(to, 1)), w.Literal(ir.Number(to, 0)))
	case to == ir.Bool:
		return w.Temp("u8", "%s != 0", e)
	case from.IsFloat() && to.IsInt():
		// The upper limit may round up to a power of two as a float, and all below that converts.
		return w.Temp(CType(to), "%[1]s != %[1]s ? 0 : %[1]s <= (%[2]s)%[3]s ? %[3]s : %[1]s >= (%[2]s)%[4]s ? %[4]s : (%[5]s)%[1]s",
			e, CType(from), w.Literal(ir.Max.Identity(to)), w.Literal(ir.Min.Identity(to)), CType(to))
	}
	return w.Temp(CType(to), "(%s)%s", CType(to), e)
}

// Literal returns l as an expression.
func (w *Writer) Literal(l ir.Literal) Expr {
	x, bits, suffix := l.Float, 64, ""
	if l.DType == ir.F32 {
		x, bits, suffix = float64(float32(x)), 32, "f"
	}
	var text string
	switch {
	case l.DType == ir.Bool:
		text = strconv.Itoa(int(min(uint64(l.Int), 1)))
	case l.DType.IsInt() && l.Int == int64(int32(l.Int)):
		text = fmt.Sprintf("(%s)%d", CType(l.DType), l.Int)
	case l.DType.IsInt():
		text = fmt.Sprintf("(%s)%#xull", CType(l.DType), uint64(l.Int))
	case math.IsNaN(x):
		text = w.NaN
	case math.IsInf(x, 1):
		text = w.Inf
	case math.IsInf(x, -1):
		text = "-" + w.Inf
	default:
		text = strconv.FormatFloat(x, 'e', -1, bits) + suffix
	}
	if text[0] == '-' {
		text = "(" + text + ")"
	}
	return Expr{Text: text}
}

// Float returns the F32 literal x.
func (w *Writer) Float(x float64) Expr { return w.Literal(ir.Number(ir.F32, x)) }
