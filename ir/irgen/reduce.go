package irgen

import (
	"math"
	"slices"

	"modelc.dev/modelc/ir"
)

func (g *generator) combiner(dtype ir.DType) ir.Elementwise {
	if dtype == ir.Bool {
		return oneOf(g, ir.Max, ir.Min)
	}
	return oneOf(g, ir.Add, ir.Add, ir.Add, ir.Max, ir.Max, ir.Min, ir.Mul)
}

// combined applies op, which combines up to terms of x's elements at a time, and perhaps none.
func (g *generator) combined(op ir.Op, combine ir.Elementwise, x value, terms int64, perhapsNone bool) value {
	switch {
	case !x.DType.IsFloat():
		return g.moved(op, x)
	case combine == ir.Add:
		return g.computed(op, x.magnitude*float64(terms), x)
	case combine == ir.Mul: // of factors so near 1 that the product is below e
		near := g.computed(ir.Mul, 1, g.clamp(x, 1), g.number(x, 1/float64(terms)))
		return g.computed(op, math.E, g.computed(ir.Add, 2, near, g.number(x, 1)))
	case perhapsNone: // which gives an infinity
		return g.clamp(g.moved(op, x), tame)
	}
	return g.moved(op, x)
}

// summable returns x, or a part of it, in which no axis is too long to add up.
func (g *generator) summable(x value) value {
	for axis, n := range x.Shape {
		if most(n) > maxTerms {
			x.Value = g.b.Slice(x.Value, axis, ir.Int(0), n.Min(ir.Int(maxTerms-1)))
		}
	}
	return x
}

func (g *generator) reduce(dtype ir.DType) value {
	x := g.summable(g.start(dtype, 1))
	axes := g.permutation(x.Rank())[:1+g.choose(x.Rank())]
	if g.sometimes(3) {
		axes = []int{x.Rank() - 1}
	}
	for most(ir.Permute(x.Shape, axes)...) > maxTerms {
		axes = axes[1:]
	}
	slices.Sort(axes)
	terms, combine := ir.Permute(x.Shape, axes), g.combiner(dtype)
	total := g.combined(ir.Reduce{Combine: combine, Axes: axes}, combine, x, most(terms...), least(terms.Elements()) < 1)
	if dtype != ir.Bool && g.sometimes(3) { // as in a normalisation
		total = g.remember(g.limit(total, tame))
		return g.computed(ir.Sub, x.magnitude+total.magnitude, x, total)
	}
	return total
}

// image returns a channels-last value with fixed channels.
func (g *generator) image(dtype ir.DType) value {
	return g.continuing(dtype, func(x value) bool {
		if x.Rank() < 3 || x.Rank() > 5 {
			return false
		}
		channels := x.Shape[x.Rank()-1]
		return fixed(channels) && least(channels) >= 1 && least(channels) <= 129
	}, func() ir.Shape {
		batch, channels := oneOf(g, ir.Int(1), ir.Int(1), ir.Int(2), ir.Int(3)), g.positive(67)*oneOf[int64](g, 1, 1, 2)
		if g.sometimes(4) {
			batch = g.dim(MaxSize)
		}
		spatial := g.shape(oneOf(g, 2, 2, 2, 1, 3), min(maxElements/channels/most(batch), 400))
		return slices.Concat(ir.Shape{batch}, spatial, ir.Fixed(channels))
	})
}

// window draws a window over x, with enough padding that no count of positions is negative.
func (g *generator) window(x value) (w ir.Window, size []int64) {
	pointwise := g.sometimes(4)
	for _, n := range x.Shape[1 : x.Rank()-1] {
		k, stride, dilation := oneOf[int64](g, 1, 2, 3, 3, 3, 5), oneOf[int64](g, 1, 1, 1, 2, 2, 3), oneOf[int64](g, 1, 1, 1, 2)
		switch {
		case pointwise:
			k, stride = 1, oneOf[int64](g, 1, 1, 1, 2)
		case x.Rank() == 5:
			k = min(k, 3)
		}
		reach := (k - 1) * dilation
		low := oneOf(g, 0, reach/2, reach/2, min(reach, 1))
		high := max(oneOf(g, low, low, 0, reach-low), reach-low-max(least(n)-1, 0))
		size = append(size, k)
		w.Strides, w.Dilations = append(w.Strides, stride), append(w.Dilations, dilation)
		w.Low, w.High = append(w.Low, ir.Int(low)), append(w.High, ir.Int(high))
	}
	return w, size
}

func (g *generator) pool(dtype ir.DType) value {
	x, combine := g.image(dtype), g.combiner(dtype)
	w, size := g.window(x)
	// A dilated window may straddle all the data.
	return g.combined(ir.Pool{Combine: combine, Size: size, Window: w}, combine, x, most(ir.Fixed(size...)...), slices.Max(w.Dilations) > 1)
}

func (g *generator) cumSum(dtype ir.DType) value {
	x := g.summable(g.start(dtype, 1))
	axis := g.choose(x.Rank())
	return g.combined(ir.CumSum{Axis: axis}, ir.Add, x, most(x.Shape[axis]), false)
}

func (g *generator) sort(dtype ir.DType) value {
	return g.moved(ir.Sort{Descending: g.sometimes(2)}, g.exactly(g.start(dtype, 1)))
}

func (g *generator) softmax(x value) value {
	axis := x.Rank() - 1
	if g.sometimes(3) {
		axis = g.choose(x.Rank())
	}
	return g.computed(ir.Softmax{Axis: axis}, 1, x)
}

func (g *generator) layerNorm(dtype ir.DType) value {
	x := g.summable(g.start(dtype, 1))
	axis := x.Rank() - 1
	for axis > 0 && most(x.Shape[axis-1:]...) <= maxTerms && g.sometimes(4) {
		axis--
	}
	row := x.Shape[axis:]
	// A usual epsilon would magnify the rounding errors of a row that is nearly constant.
	epsilon := g.number(x, oneOf(g, 0.25, 0.1))
	return g.computed(ir.LayerNorm{Axis: axis}, 2*tame, x, g.weight(dtype, row, 1), g.weight(dtype, row, 0.5), epsilon)
}
