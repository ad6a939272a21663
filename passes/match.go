package passes

import (
	"math"
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// is reports whether op is a T. A parameter's op, which is nil, is none.
func is[T ir.Op](op ir.Op) bool {
	_, ok := op.(T)
	return ok
}

// hasClass reports whether a node that runs in the artifact defines v, with an op of the given class.
func hasClass(v *ir.Value, class ir.Class) bool {
	return v.Def != nil && !v.Const && ir.ClassOf(v.Def.Op) == class
}

func isControl(n *ir.Node) bool { return ir.ClassOf(n.Op) == ir.ClassControl }

func commutes(op ir.Op) bool {
	e, _ := op.(ir.Elementwise)
	return slices.Contains([]ir.Elementwise{ir.Add, ir.Mul, ir.Min, ir.Max, ir.And, ir.Or, ir.Xor, ir.Eq, ir.Ne}, e)
}

// operands returns the operands of v if op defines it, and otherwise nil.
func operands(v *ir.Value, op ir.Elementwise) []*ir.Value {
	if e, _ := v.Op().(ir.Elementwise); e == op {
		return v.Def.Args
	}
	return nil
}

// orders returns each way to read v as "a op b": none, one, or two if op commutes.
func orders(v *ir.Value, op ir.Elementwise) [][2]*ir.Value {
	args := operands(v, op)
	switch {
	case args == nil:
		return nil
	case commutes(op):
		return [][2]*ir.Value{{args[0], args[1]}, {args[1], args[0]}}
	}
	return [][2]*ir.Value{{args[0], args[1]}}
}

func allOnes(s ir.Shape) bool {
	return !slices.ContainsFunc(s, func(d ir.Dim) bool { return !d.Is(1) })
}

func sameCount(a, b *ir.Value) bool { return a.Shape.Elements() == b.Shape.Elements() }

// number returns the value of a Const with one element. It is the only place where this package reads one.
// A value that cannot be read counts as unknown; packing will report why.
func number(v *ir.Value) (float64, bool) {
	if !v.Const || v.Def == nil || !allOnes(v.Shape) {
		return 0, false
	}
	t, err := eval.Constant(v)
	if err != nil {
		return 0, false
	}
	return eval.Floats(t)[0], true
}

// isNumber reports whether v is a Const that is exactly want.
func isNumber(v *ir.Value, want float64) bool {
	x, ok := number(v)
	return ok && x == want
}

// near reports whether got is want as a model of type d would spell it: to within a few roundings.
func near(got, want float64, d ir.DType) bool {
	var epsilon float64
	switch d {
	case ir.BF16:
		epsilon = 0x1p-8
	case ir.F16:
		epsilon = 0x1p-11
	case ir.F32:
		epsilon = 0x1p-22 // two bits of slack, for constants that were typed with seven digits
	default:
		epsilon = 0x1p-53
	}
	return math.Abs(got-want) <= 4*epsilon*math.Abs(want)
}
