package ir

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// FoldDim interprets d from its leaves up, left operands first.
func FoldDim[T any](d Dim, constant func(int64) T, size func(int) T, apply func(op DimOp, a, b T) T) T {
	if d.e == nil {
		return constant(d.k)
	}
	factor := func(a atom) T {
		if a.op == 0 {
			return size(a.size)
		}
		return apply(a.op, FoldDim(a.a, constant, size, apply), FoldDim(a.b, constant, size, apply))
	}
	product := func(t term) T {
		p := factor(t.atoms[0])
		for _, a := range t.atoms[1:] {
			p = apply(DimMul, p, factor(a))
		}
		if t.coef != 1 {
			p = apply(DimMul, p, constant(t.coef))
		}
		return p
	}
	total := product(d.e.terms[0])
	for _, t := range d.e.terms[1:] {
		total = apply(DimAdd, total, product(t))
	}
	if d.k != 0 {
		total = apply(DimAdd, total, constant(d.k))
	}
	return total
}

// Apply returns a op b.
func (op DimOp) Apply(a, b Dim) Dim {
	return [...]func(Dim, Dim) Dim{DimAdd: Dim.Add, DimMul: Dim.Mul, DimDiv: Dim.Div, DimMin: Dim.Min, DimMax: Dim.Max}[op](a, b)
}

func (op DimOp) String() string {
	return [...]string{DimAdd: "add", DimMul: "mul", DimDiv: "div", DimMin: "min", DimMax: "max"}[op]
}

// Subst replaces each size in d with what value gives for its number.
func (d Dim) Subst(value func(size int) Dim) Dim { return FoldDim(d, Int, value, DimOp.Apply) }

// Eval returns d's value when size i is sizes[i].
func (d Dim) Eval(sizes []int64) int64 {
	return d.Subst(func(i int) Dim { return Int(sizes[i]) }).k
}

// Sizes returns the numbers of the sizes that d mentions, in ascending order.
func (d Dim) Sizes() []int {
	all := FoldDim(d,
		func(int64) []int { return nil },
		func(i int) []int { return []int{i} },
		func(_ DimOp, a, b []int) []int { return append(a, b...) })
	slices.Sort(all)
	return slices.Compact(all)
}

// Bounds returns an interval that holds d when each size lies in the interval that of gives for it.
// The ends are floats so that they cannot overflow.
func (d Dim) Bounds(of func(size int) (lo, hi float64)) (lo, hi float64) {
	type interval struct{ lo, hi float64 }
	r := FoldDim(d,
		func(k int64) interval { return interval{float64(k), float64(k)} },
		func(i int) interval { lo, hi := of(i); return interval{lo, hi} },
		func(op DimOp, a, b interval) interval {
			switch op {
			case DimAdd:
				return interval{a.lo + b.lo, a.hi + b.hi}
			case DimMul:
				return interval{min(a.lo*b.lo, a.lo*b.hi, a.hi*b.lo, a.hi*b.hi), max(a.lo*b.lo, a.lo*b.hi, a.hi*b.lo, a.hi*b.hi)}
			case DimMin:
				return interval{min(a.lo, b.lo), min(a.hi, b.hi)}
			case DimMax:
				return interval{max(a.lo, b.lo), max(a.hi, b.hi)}
			}
			switch {
			case b.lo >= 1:
				return interval{math.Floor(min(a.lo/b.lo, a.lo/b.hi)), math.Floor(max(a.hi/b.lo, a.hi/b.hi))}
			case b.lo >= 0:
				return interval{min(a.lo, 0), max(a.hi, 0)}
			}
			return interval{min(a.lo, -a.hi), max(a.hi, -a.lo)}
		})
	return r.lo, r.hi
}

// String returns d as the text form writes it, for example "2*s0*s1+div(s1+1,2)-3".
func (d Dim) String() string {
	if d.e == nil {
		return strconv.FormatInt(d.k, 10)
	}
	return formatTerms(d.terms())
}

func formatTerms(terms []term) string {
	var b strings.Builder
	for i, t := range terms {
		if i > 0 && t.coef > 0 {
			b.WriteByte('+')
		}
		scaled := t.coef != 1 || len(t.atoms) == 0
		if scaled {
			b.WriteString(strconv.FormatInt(t.coef, 10))
		}
		for j, a := range t.atoms {
			if scaled || j > 0 {
				b.WriteByte('*')
			}
			b.WriteString(a.text)
		}
	}
	return b.String()
}

func (a atom) format() string {
	if a.op == 0 {
		return "s" + strconv.Itoa(a.size)
	}
	return fmt.Sprintf("%v(%v,%v)", a.op, a.a, a.b)
}
