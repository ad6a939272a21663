package onnx

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"modelc.dev/modelc/ir"
)

// sizes are the run-time sizes of a model and the types of its inputs.
//
// Files leave out what their sizes must satisfy: that a mask is as long as the tokens, or that there are
// no more tokens than rows in the position table. Lowering learns such facts where a node needs two dimensions to
// be equal. It records them here, where they become checks on the inputs, and starts again.
type sizes struct {
	list   []ir.Size
	inputs []ir.Type
}

var errSizesChanged = errors.New("the sizes have changed")

// atMost reports whether a <= b is evident for all sizes in their ranges.
func (s *sizes) atMost(a, b ir.Dim) bool {
	if a.AtMost(b) {
		return true
	}
	if b.Plus(1).AtMost(a) || len(a.Sizes())+len(b.Sizes()) == 0 {
		return false
	}
	ranges := func(i int) (float64, float64) { return float64(s.list[i].Min), float64(s.list[i].Max) }
	if least, _ := b.Sub(a).Bounds(ranges); least >= 0 {
		return true
	}
	e := enclose(b.Sub(a))
	least, _ := e.low.Bounds(ranges)
	return least > -float64(e.scale) // an integer above -1 is not negative
}

// apply returns a op b, deciding minima and maxima by the sizes' ranges where it can.
func (s *sizes) apply(op ir.DimOp, a, b ir.Dim) ir.Dim {
	if op != ir.DimMin && op != ir.DimMax {
		return op.Apply(a, b)
	}
	if s.atMost(b, a) {
		a, b = b, a
	}
	switch {
	case !s.atMost(a, b):
		return op.Apply(a, b)
	case op == ir.DimMin:
		return a
	}
	return b
}

func (s *sizes) min(a, b ir.Dim) ir.Dim { return s.apply(ir.DimMin, a, b) }
func (s *sizes) max(a, b ir.Dim) ir.Dim { return s.apply(ir.DimMax, a, b) }

// learn tries to make the difference of two dimensions 0, and reports whether it changed s.
func (s *sizes) learn(difference ir.Dim) bool {
	return s.narrow(difference, func(_, _ ir.Size) bool { return true }) || s.eliminate(difference)
}

// learnOne tries to make d 1 by ruling out small sizes, as for the length of x[:1], and reports whether it changed s.
func (s *sizes) learnOne(d ir.Dim) bool {
	return s.narrow(d.Plus(-1), func(old, narrowed ir.Size) bool { return narrowed.Max == old.Max })
}

// narrow looks for a bound on one size that decides the minima and maxima in d so that d is 0, and takes the one that
// admits the most values. x[1:] is as long as x[:-1] both up to one element and from there on.
func (s *sizes) narrow(d ir.Dim, admit func(old, narrowed ir.Size) bool) bool {
	var gaps []ir.Dim // between the operands of each minimum and maximum
	ir.FoldDim(d, ir.Int, ir.Sym, func(op ir.DimOp, a, b ir.Dim) ir.Dim {
		if gap := a.Sub(b); (op == ir.DimMin || op == ir.DimMax) && len(gap.Sizes()) == 1 && !slices.Contains(gaps, gap) {
			gaps = append(gaps, gap)
		}
		return op.Apply(a, b)
	})
	best, at := ir.Size{}, -1
	for _, gap := range gaps {
		i := gap.Sizes()[0]
		old := s.list[i]
		for _, r := range sides(gap, old) {
			s.list[i] = r
			if r != old && r.Max-r.Min > best.Max-best.Min && admit(old, r) && ir.FoldDim(d, ir.Int, ir.Sym, s.apply).Is(0) {
				best, at = r, i
			}
		}
		s.list[i] = old
	}
	if at >= 0 {
		s.list[at] = best
	}
	return at >= 0
}

// sides returns the parts of a size's range in which d, if it only rises or only falls with that size, keeps its sign.
func sides(d ir.Dim, size ir.Size) []ir.Size {
	at := func(k int64) float64 {
		value, _ := d.Bounds(func(int) (float64, float64) { return float64(k), float64(k) })
		return value
	}
	direction := at(size.Max) - at(size.Min)
	first := func(holds func(rising float64) bool) int64 {
		return size.Min + int64(sort.Search(int(size.Max-size.Min+1), func(k int) bool { return holds(direction * at(size.Min+int64(k))) }))
	}
	below, above := size, size
	below.Max = first(func(x float64) bool { return x > 0 }) - 1
	above.Min = first(func(x float64) bool { return x >= 0 })
	return []ir.Size{below, above}
}

// eliminate replaces one of d's sizes with the expression in the others that makes d 0.
func (s *sizes) eliminate(d ir.Dim) bool {
	for _, gone := range slices.Backward(d.Sizes()) {
		value, solved := solve(d, gone)
		size := s.list[gone]
		if !solved || !ir.Int(0).AtMost(value) || s.atMost(value, ir.Int(size.Min-1)) || s.atMost(ir.Int(size.Max+1), value) {
			continue
		}
		if same, ok := value.AsSym(); ok {
			s.list[same].Min, s.list[same].Max = max(s.list[same].Min, size.Min), min(s.list[same].Max, size.Max)
		}
		s.list = slices.Delete(s.list, gone, gone+1)
		var renumber func(i int) ir.Dim
		renumber = func(i int) ir.Dim {
			switch {
			case i == gone:
				return value.Subst(renumber)
			case i > gone:
				return ir.Sym(i - 1)
			}
			return ir.Sym(i)
		}
		for i, t := range s.inputs {
			s.inputs[i].Shape = t.Shape.Map(func(d ir.Dim) ir.Dim { return d.Subst(renumber) })
		}
		return true
	}
	return false
}

// solve returns the value of the given size that makes d 0, if d is linear in it with a constant slope.
func solve(d ir.Dim, size int) (ir.Dim, bool) {
	slope, rest := d.Split(ir.Sym(size))
	if k, fixed := slope.Const(); !fixed || k == 0 || slices.Contains(rest.Sizes(), size) {
		return ir.Dim{}, false
	}
	value, remainder := rest.Times(-1).Split(slope)
	return value, remainder.Is(0)
}

// legend explains the sizes that dims mention, for the end of a message. It is empty if there are none.
func (s *sizes) legend(dims ...ir.Dim) string {
	var items []string
	for _, i := range (&ir.Node{Op: ir.Sizes{Values: dims}}).Sizes() {
		items = append(items, fmt.Sprintf("%v is %q", ir.Sym(i), s.list[i].Name))
	}
	if items == nil {
		return ""
	}
	return " (" + strings.Join(items, ", ") + "); pin or limit the sizes with --dim"
}
