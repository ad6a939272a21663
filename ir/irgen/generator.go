package irgen

import (
	"math"
	"math/rand/v2"
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

const (
	maxElements = 12000 // about the most in one value; it keeps a function's evaluation to milliseconds
	maxTerms    = 1024  // in one floating-point sum; a longer one in float32 may drift past the tolerance
	tame        = 4     // the greatest magnitude of an operand
)

// A value is an ir.Value with what keeping it tame needs. Integers are always exact, and their magnitude is unused.
type value struct {
	*ir.Value
	exact     bool    // every implementation gives the same number
	magnitude float64 // an estimate of the greatest
}

// A generator builds one function.
type generator struct {
	Options
	choices Choices
	b       ir.Builder
	inner   bool     // the function's parameters are settled
	sizes   []ir.Dim // those that parameters show
	count   int      // of all sizes
	values  []value  // that later steps may use
	ends    []value  // the result of each step
}

// choose draws from 0 to n-1, for n up to 256. It is uniform, and shrinks to 0.
func (g *generator) choose(n int) int {
	k := 0
	for range 8 {
		if k *= 2; g.choices.Bool() {
			k++
		}
	}
	return k * n / 256
}

// sometimes is true one time in n, and shrinks to false.
func (g *generator) sometimes(n int) bool { return g.choose(n) == n-1 }

func oneOf[E any](g *generator, items ...E) E { return items[g.choose(len(items))] }

func (g *generator) permutation(n int) []int { return g.choices.Perm(n) }

func (g *generator) random() *rand.Rand {
	return rand.New(rand.NewPCG(g.choices.Uint64(), uint64(len(g.values))))
}

// dtype draws an allowed type that fits, or returns 0 if there is none.
func (g *generator) dtype(fits func(ir.DType) bool) ir.DType {
	allowed := slices.DeleteFunc(slices.Clone(g.DTypes), func(d ir.DType) bool { return !fits(d) })
	if len(allowed) == 0 {
		return 0
	}
	return oneOf(g, allowed...)
}

func bounds(d ir.Dim) (least, most int64) {
	lo, hi := d.Bounds(func(int) (float64, float64) { return 0, MaxSize })
	return int64(lo), int64(hi)
}

func least(d ir.Dim) int64 { lo, _ := bounds(d); return lo }

// most bounds the product of the dimensions from above. It counts 0 as 1, so that it can divide.
func most(shape ...ir.Dim) int64 {
	n := int64(1)
	for _, d := range shape {
		_, hi := bounds(d)
		n *= max(hi, 1)
	}
	return n
}

func fixed(shape ...ir.Dim) bool { _, ok := ir.Shape(shape).Const(); return ok }

// awkward are lengths on and around the widths of vectors and tiles, and primes.
var awkward = []int64{1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 67, 129}

// positive draws a length from 1 to room.
func (g *generator) positive(room int64) int64 {
	n, _ := slices.BinarySearch(awkward, max(room, 1)+1)
	return oneOf(g, awkward[:n]...)
}

// length draws a fixed length up to room, which is rarely 0.
func (g *generator) length(room int64) ir.Dim {
	if g.sometimes(64) {
		return ir.Int(0)
	}
	return ir.Int(g.positive(room))
}

// dim is length, or a size.
func (g *generator) dim(room int64) ir.Dim {
	switch {
	case !g.Symbolic || room < MaxSize || !g.sometimes(3):
		return g.length(room)
	case len(g.sizes) > 0 && (len(g.sizes) == 3 || !g.sometimes(3)):
		return oneOf(g, g.sizes...)
	}
	size := ir.Sym(g.count)
	g.count++
	g.sizes = append(g.sizes, size)
	g.param(g.DTypes[0], ir.Shape{size}) // whatever becomes of this use, a parameter shows the size
	return size
}

// shape draws a shape of at most room elements.
func (g *generator) shape(rank int, room int64) ir.Shape {
	shape := make(ir.Shape, rank)
	for _, axis := range g.permutation(rank) {
		shape[axis] = g.dim(room)
		room /= most(shape[axis])
	}
	return shape
}

func (g *generator) remember(x value) value {
	g.values = append(g.values, x)
	return x
}

// existing draws a value that fits, usually the latest.
func (g *generator) existing(fits func(value) bool) (value, bool) {
	var found []value
	for _, x := range slices.Backward(g.values) {
		if len(found) < 16 && most(x.Shape...) <= maxElements && fits(x) {
			found = append(found, x)
		}
	}
	switch {
	case len(found) == 0:
		return value{}, false
	case g.sometimes(2):
		return g.limit(oneOf(g, found...), tame), true
	}
	return g.limit(found[0], tame), true
}

// limit scales x by a power of two into the tame range if its magnitude is over the given one.
func (g *generator) limit(x value, magnitude float64) value {
	if !x.DType.IsFloat() || x.magnitude <= magnitude {
		return x
	}
	scale := math.Exp2(-math.Ceil(math.Log2(x.magnitude / tame)))
	return value{g.b.Apply(ir.Mul, x.Value, g.b.Like(x.Value, scale)), false, x.magnitude * scale}
}

func (g *generator) number(like value, k float64) value {
	return value{g.b.Like(like.Value, k), true, math.Abs(k)}
}

// moved applies an op that only moves or chooses its operands' elements.
func (g *generator) moved(op ir.Op, args ...value) value {
	result := g.computed(op, 0, args...)
	result.exact = true
	for _, a := range args {
		result.exact = result.exact && a.exact
		if a.DType.IsFloat() {
			result.magnitude = max(result.magnitude, a.magnitude)
		}
	}
	return result
}

// computed applies an op that rounds.
func (g *generator) computed(op ir.Op, magnitude float64, args ...value) value {
	v := g.b.Apply(op, plain(args)...)
	// A long sum that cancels is accurate only relative to its terms, so it is scaled even as a result.
	return g.limit(value{v, !v.DType.IsFloat(), magnitude}, 16*tame)
}

func plain(values []value) []*ir.Value {
	plain := make([]*ir.Value, len(values))
	for i, x := range values {
		plain[i] = x.Value
	}
	return plain
}

func (g *generator) param(dtype ir.DType, shape ir.Shape) value {
	return g.remember(value{g.b.Param(ir.Type{DType: dtype, Shape: shape}), true, 2})
}

// weight returns a random weight, whose floats are scaled. It is broadcast along symbolic dimensions.
func (g *generator) weight(dtype ir.DType, shape ir.Shape, scale float64) value {
	stored := shape.Map(func(d ir.Dim) ir.Dim {
		if fixed(d) {
			return d
		}
		return ir.Int(1)
	})
	t := Tensor(g.random(), dtype, stored.Eval(nil)...)
	if dtype.IsFloat() {
		values := eval.Floats(t)
		for i := range values {
			values[i] *= scale
		}
		t = eval.FromFloats(dtype, t.Shape, values)
	}
	w := eval.Weight(t)
	if g.sometimes(32) {
		w.Data = nil
	}
	return value{g.b.Broadcast(g.b.Apply(w), shape...), true, 2 * scale}
}

// input returns new data: a parameter where one can have the shape, and otherwise a weight.
func (g *generator) input(dtype ir.DType, shape ir.Shape) value {
	if g.inner {
		return g.weight(dtype, shape, 1)
	}
	shown := shape.Map(func(d ir.Dim) ir.Dim {
		if fixed(d) || slices.Contains(g.sizes, d) {
			return d
		}
		return ir.Int(1)
	})
	return g.moved(ir.Broadcast{Shape: shape}, g.param(dtype, shown))
}

// operand returns an earlier value of the given type, which makes a diamond, or a new one.
func (g *generator) operand(dtype ir.DType, shape ir.Shape) value {
	if g.sometimes(2) {
		if x, ok := g.existing(func(x value) bool { return x.Equal(ir.Type{DType: dtype, Shape: shape}) }); ok {
			return x
		}
	}
	if g.sometimes(2) {
		return g.weight(dtype, shape, 1)
	}
	return g.input(dtype, shape)
}

// beside returns an operand that broadcasts to shape.
func (g *generator) beside(dtype ir.DType, shape ir.Shape) value {
	switch g.choose(6) {
	case 0:
		return g.operand(dtype, nil)
	case 1:
		return g.operand(dtype, shape[max(len(shape)-1, 0):])
	case 2:
		return g.operand(dtype, g.thinned(shape))
	}
	return g.operand(dtype, shape)
}

// thinned returns shape with some dimensions set to 1.
func (g *generator) thinned(shape ir.Shape) ir.Shape {
	return shape.Map(func(d ir.Dim) ir.Dim { return oneOf(g, d, ir.Int(1)) })
}

// finish returns the function whose results are the steps' that nothing uses, and a few other values.
func (g *generator) finish() *ir.Func {
	users := g.b.Func(plain(g.ends)...).Users()
	var results []value
	for _, x := range g.ends {
		if !slices.ContainsFunc(users[x.Value], func(n *ir.Node) bool { return n != nil }) {
			results = append(results, x)
		}
	}
	for len(results) < 6 && g.sometimes(4) {
		results = append(results, g.values[len(g.values)-1-g.choose(min(len(g.values), 16))])
	}
	return g.b.Func(plain(results)...)
}
