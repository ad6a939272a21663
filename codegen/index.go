package codegen

import (
	"fmt"
	"slices"

	"modelc.dev/modelc/ir"
)

// An Index names one element of a tensor, with an expression for each axis.
type Index []ir.Dim

// Offset returns the element's position in a dense tensor of the given shape.
func (x Index) Offset(shape ir.Shape) ir.Dim {
	var offset ir.Dim
	for i, d := range shape {
		if !d.Is(1) {
			offset = offset.Mul(d).Add(x[i])
		}
	}
	return offset
}

// With returns a copy of x with i on one axis.
func (x Index) With(axis int, i ir.Dim) Index { return Index(ir.Shape(x).With(axis, i)) }

// Project returns the element of a broadcast operand of the given shape that goes with element x of the result.
func Project(x Index, shape ir.Shape) Index {
	out := make(Index, len(shape))
	for i, d := range shape {
		if !d.Is(1) {
			out[i] = x[i]
		}
	}
	return out
}

// A Space knows the variables that indices are made of. They are numbered after the function's own sizes.
type Space struct {
	sizes int
	vars  []variable
}

// A variable lies in [0, extent). The extent mentions sizes only.
type variable struct {
	name   string
	extent ir.Dim
}

// NewSpace returns a space without variables, for a function with the given number of sizes.
func NewSpace(sizes int) *Space { return &Space{sizes: sizes} }

// Var returns a new variable that lies in [0, extent). Its name in the code starts with prefix.
func (s *Space) Var(prefix string, extent ir.Dim) ir.Dim {
	s.vars = append(s.vars, variable{fmt.Sprintf("%s_%d", prefix, len(s.vars)), extent})
	return ir.Sym(s.sizes + len(s.vars) - 1)
}

// Vars returns an index of new variables that covers shape.
func (s *Space) Vars(shape ir.Shape) Index {
	return Project(Index(shape.Map(func(d ir.Dim) ir.Dim { return s.Var("i", d) })), shape)
}

func (s *Space) bounds(size int) (lo, hi float64) {
	if size < s.sizes {
		return 0, ir.MaxElements
	}
	_, hi = s.vars[size-s.sizes].extent.Bounds(s.bounds)
	return 0, max(hi-1, 0)
}

// NonNegative reports whether d >= 0 is evident.
func (s *Space) NonNegative(d ir.Dim) bool {
	lo, _ := d.Bounds(s.bounds)
	return lo >= 0
}

// Below reports whether d < limit is evident. The limit mentions sizes only.
func (s *Space) Below(d, limit ir.Dim) bool {
	if s.NonNegative(limit.Sub(d).Plus(-1)) {
		return true
	}
	// A polynomial without negative coefficients is greatest where its variables are.
	rises := ir.FoldDim(d, func(k int64) bool { return k >= 0 }, func(int) bool { return true },
		func(op ir.DimOp, a, b bool) bool { return a && b && op != ir.DimDiv })
	return rises && d.Subst(func(size int) ir.Dim {
		if size < s.sizes {
			return ir.Sym(size)
		}
		return s.vars[size-s.sizes].extent.Plus(-1)
	}).AtMost(limit.Plus(-1))
}

// Div returns a / b rounded down, simplified with what is known of the variables' ranges.
func (s *Space) Div(a, b ir.Dim) ir.Dim {
	if b.Is(0) {
		return b
	}
	q, r := a.Split(b)
	if s.NonNegative(r) && s.Below(r, b) {
		return q
	}
	// (g*x + y) / (g*c) is x / c if y is in [0, g). This is what keeps a vector's lane out of a quotient.
	divisor, _ := b.Const()
	for _, size := range r.Sizes() {
		if size < s.sizes || !b.Is(divisor) {
			continue
		}
		if g, fixed := s.vars[size-s.sizes].extent.Const(); fixed && g > 1 && divisor%g == 0 {
			if x, y := r.Split(ir.Int(g)); s.NonNegative(y) && s.Below(y, ir.Int(g)) {
				return q.Add(s.Div(x, ir.Int(divisor/g)))
			}
		}
	}
	return a.Div(b)
}

// Unflatten returns the index whose Offset in shape is offset.
func (s *Space) Unflatten(offset ir.Dim, shape ir.Shape) Index {
	x := make(Index, len(shape))
	outermost := slices.IndexFunc(shape, func(d ir.Dim) bool { return !d.Is(1) })
	if outermost < 0 {
		return x
	}
	for i := len(shape) - 1; i > outermost; i-- {
		rest := s.Div(offset, shape[i])
		x[i], offset = offset.Sub(rest.Mul(shape[i])), rest
	}
	x[outermost] = offset
	return x
}

// Reshape returns the element of shape to that is at the same offset as element x of shape from.
// Runs of axes with equal products are mapped on their own, which needs fewer divisions.
func (s *Space) Reshape(x Index, from, to ir.Shape) Index {
	ends := map[ir.Dim]int{}
	for j := range to {
		ends[to[:j+1].Elements()] = j + 1
	}
	out := make(Index, 0, len(to))
	start := 0
	for i := range from {
		if end := ends[from[:i+1].Elements()]; end > len(out) {
			out = append(out, s.Unflatten(x[start:].Offset(from[start:i+1]), to[len(out):end])...)
			start = i + 1
		}
	}
	return append(out, make(Index, len(to)-len(out))...)
}

// Through returns the element of a view's operand that is element x of its result.
func (s *Space) Through(view *ir.Node, x Index) Index {
	from := view.Args[0].Shape
	switch op := view.Op.(type) {
	case ir.Reshape:
		return s.Reshape(x, op.Shape, from)
	case ir.Transpose:
		return ir.Permute(x, ir.Inverse(op.Perm))
	case ir.Slice:
		out := make(Index, len(x))
		for i := range x {
			out[i] = op.Start[i].Add(x[i].Times(op.Step[i]))
		}
		return out
	}
	return Project(x, from)
}

// Locate follows element x of v through views until stop holds, and returns that value and the offset in it.
func (s *Space) Locate(v *ir.Value, x Index, stop func(*ir.Value) bool) (*ir.Value, ir.Dim) {
	for ; !stop(v); v = v.Def.Args[0] {
		x = s.Through(v.Def, x)
	}
	return v, x.Offset(v.Shape)
}

// Stride returns how much d grows when the variable v does by 1, if that depends on no variable.
func (s *Space) Stride(d, v ir.Dim) (ir.Dim, bool) {
	stride := Replace(d, v, v.Plus(1)).Sub(d)
	return stride, !slices.ContainsFunc(stride.Sizes(), func(size int) bool { return size >= s.sizes })
}

// Replace returns d with the variable v set to value.
func Replace(d, v, value ir.Dim) ir.Dim {
	target, isVariable := v.AsSym()
	return d.Subst(func(size int) ir.Dim {
		if isVariable && size == target {
			return value
		}
		return ir.Sym(size)
	})
}
