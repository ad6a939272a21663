package ir

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// A Dim is an integer expression over sizes: a polynomial whose factors are sizes, floor divisions,
// minima and maxima. It is kept in normal form, so == compares expressions. The zero Dim is 0.
//
// Sizes are numbered, not named, which keeps names out of cache keys. Each lies in [0, MaxElements].
type Dim struct {
	k int64 // the constant term
	e *expr // the other terms, interned; nil in a constant
}

type expr struct{ terms []term } // in descending monomial order

type term struct {
	coef  int64
	atoms []atom // sorted by text; empty only in the constant term
}

// An atom is a size (op is 0) or an operation that polynomials cannot express.
type atom struct {
	text string
	op   DimOp
	size int
	a, b Dim
}

// DimOp is an operation on two Dims.
type DimOp uint8

// The operations that FoldDim reports. DimDiv rounds down, and gives 0 for a divisor of 0.
const (
	DimAdd DimOp = iota + 1
	DimMul
	DimDiv
	DimMin
	DimMax
)

var interned sync.Map // text -> *expr

// Int returns the constant k.
func Int(k int64) Dim { return Dim{k: k} }

// Sym returns size number i.
func Sym(i int) Dim { return atom{size: i}.dim() }

// Const returns d's value if it mentions no size.
func (d Dim) Const() (int64, bool) { return d.k, d.e == nil }

// Is reports whether d is the constant k.
func (d Dim) Is(k int64) bool { return d == Int(k) }

// AsSym returns i if d is exactly Sym(i).
func (d Dim) AsSym() (int, bool) {
	a, ok := d.soleAtom()
	return a.size, ok && a.op == 0 && d.k == 0
}

// Add returns d + o.
func (d Dim) Add(o Dim) Dim {
	if d.e == nil || o.e == nil {
		return Dim{d.k + o.k, cmp.Or(d.e, o.e)}
	}
	return sum(append(d.terms(), o.terms()...))
}

// Sub returns d - o.
func (d Dim) Sub(o Dim) Dim { return d.Add(o.Times(-1)) }

// Plus returns d + k.
func (d Dim) Plus(k int64) Dim { return d.Add(Int(k)) }

// Times returns d * k.
func (d Dim) Times(k int64) Dim { return d.Mul(Int(k)) }

// Mul returns d * o.
func (d Dim) Mul(o Dim) Dim {
	switch {
	case d.e == nil && o.e == nil:
		return Int(d.k * o.k)
	case o.Is(1):
		return d
	}
	var terms []term
	for _, a := range d.terms() {
		for _, b := range o.terms() {
			atoms := slices.Concat(a.atoms, b.atoms)
			slices.SortFunc(atoms, compareAtoms)
			terms = append(terms, term{a.coef * b.coef, atoms})
		}
	}
	return sum(terms)
}

// Div returns d / o, rounded down. Evident factors cancel, as a reshape needs, so its value is unspecified
// for sizes that make o zero.
func (d Dim) Div(o Dim) Dim {
	if o.Is(0) {
		return Int(0)
	}
	q, r := d.Split(o)
	if r.Is(0) || r.e == nil && o.e == nil {
		return q
	}
	// (x/c + k) / o is (x + k*c) / (c*o) for positive c and o.
	if inner, ok := r.soleAtom(); ok && inner.op == DimDiv && Int(0).AtMost(inner.b) && Int(0).AtMost(o) {
		if _, fixed := inner.b.Const(); fixed || r.k == 0 {
			return q.Add(inner.a.Add(inner.b.Times(r.k)).Div(inner.b.Mul(o)))
		}
	}
	return q.Add(atom{op: DimDiv, a: r, b: o}.dim())
}

// Split returns q and r such that d = q*o + r, with the multiples of o that are evident in d moved to q.
// The divisor o must not be the constant 0.
func (d Dim) Split(o Dim) (q, r Dim) {
	if o.e == nil {
		q = Int(floorDiv(d.k, o.k))
		if d.e == nil {
			return q, Int(d.k - q.k*o.k)
		}
	}
	r = d.Sub(q.Mul(o))
	lead := o.terms()[0]
	for progress := true; progress; {
		progress = false
		for _, t := range r.terms() {
			if part, ok := t.over(lead); ok {
				if rest := r.Sub(part.Mul(o)); len(rest.terms()) < len(r.terms()) {
					q, r, progress = q.Add(part), rest, true
					break
				}
			}
		}
	}
	return q, r
}

// CeilDiv returns d / o, rounded up, for a positive o.
func (d Dim) CeilDiv(o Dim) Dim { return d.Add(o).Plus(-1).Div(o) }

// RoundUp returns the least multiple of the positive k that is at least d.
func (d Dim) RoundUp(k int64) Dim { return d.CeilDiv(Int(k)).Times(k) }

// Mod returns the remainder of Div.
func (d Dim) Mod(o Dim) Dim { return d.Sub(d.Div(o).Mul(o)) }

// Min returns the lesser of d and o.
func (d Dim) Min(o Dim) Dim { return extreme(DimMin, d, o) }

// Max returns the greater of d and o.
func (d Dim) Max(o Dim) Dim { return extreme(DimMax, d, o) }

// AtMost reports whether d <= o is evident for all sizes. False means unknown unless both are constants.
func (d Dim) AtMost(o Dim) bool {
	if d.e == nil && o.e == nil {
		return d.k <= o.k
	}
	if math.Abs(float64(d.k)-float64(o.k)) > 1<<62 { // open slice ends; their difference would overflow
		return d.k < o.k
	}
	lo, _ := o.Sub(d).Bounds(func(int) (float64, float64) { return 0, MaxElements })
	return lo >= 0
}

func extreme(op DimOp, a, b Dim) Dim {
	if b.AtMost(a) {
		a, b = b, a
	}
	switch {
	case a.AtMost(b) && op == DimMin:
		return a
	case a.AtMost(b):
		return b
	case a.String() > b.String():
		a, b = b, a
	}
	return atom{op: op, a: a, b: b}.dim()
}

func floorDiv(a, b int64) int64 {
	q := a / b
	if a%b != 0 && (a < 0) != (b < 0) {
		q--
	}
	return q
}

// terms returns a fresh list of all of d's terms, the constant last.
func (d Dim) terms() []term {
	var terms []term
	if d.e != nil {
		terms = slices.Clone(d.e.terms)
	}
	if d.k != 0 {
		terms = append(terms, term{coef: d.k})
	}
	return terms
}

// soleAtom returns a if d is a plus a constant.
func (d Dim) soleAtom() (atom, bool) {
	if d.e == nil || len(d.e.terms) != 1 || d.e.terms[0].coef != 1 || len(d.e.terms[0].atoms) != 1 {
		return atom{}, false
	}
	return d.e.terms[0].atoms[0], true
}

// over returns t / o if o divides t.
func (t term) over(o term) (Dim, bool) {
	if t.coef%o.coef != 0 {
		return Dim{}, false
	}
	atoms := slices.Clone(t.atoms)
	for _, a := range o.atoms {
		i := slices.Index(atoms, a)
		if i < 0 {
			return Dim{}, false
		}
		atoms = slices.Delete(atoms, i, i+1)
	}
	return sum([]term{{t.coef / o.coef, atoms}}), true
}

func (a atom) dim() Dim {
	a.text = a.format()
	return sum([]term{{1, []atom{a}}})
}

func compareAtoms(a, b atom) int { return cmp.Compare(a.text, b.text) }

func compareMonomials(a, b term) int {
	return cmp.Or(cmp.Compare(len(b.atoms), len(a.atoms)), slices.CompareFunc(a.atoms, b.atoms, compareAtoms))
}

// sum brings terms, which it may reorder, to normal form.
func sum(terms []term) Dim {
	slices.SortFunc(terms, compareMonomials)
	var d Dim
	var merged []term
	for _, t := range terms {
		switch last := len(merged) - 1; {
		case len(t.atoms) == 0:
			d.k += t.coef
		case last >= 0 && compareMonomials(merged[last], t) == 0:
			merged[last].coef += t.coef
		default:
			merged = append(merged, t)
		}
	}
	if merged = slices.DeleteFunc(merged, func(t term) bool { return t.coef == 0 }); len(merged) > 0 {
		e, _ := interned.LoadOrStore(formatTerms(merged), &expr{merged})
		d.e = e.(*expr)
	}
	return d
}
