package irgen

import (
	"math"
	"slices"

	"modelc.dev/modelc/ir"
)

// filter returns a weight whose products with terms elements add up to about the magnitude of one.
func (g *generator) filter(dtype ir.DType, shape ir.Shape, terms int64) value {
	scale := 1 / math.Sqrt(float64(terms))
	if g.sometimes(3) {
		perm := g.permutation(len(shape))
		return g.moved(ir.Transpose{Perm: perm}, g.weight(dtype, ir.Permute(shape, ir.Inverse(perm)), scale))
	}
	return g.weight(dtype, shape, scale)
}

// rows returns a value [..., K] of at least the given rank, whose K is short enough to add up.
func (g *generator) rows(dtype ir.DType, rank int, fixedDepth bool) value {
	return g.continuing(dtype, func(x value) bool {
		return x.Rank() >= rank && most(x.Shape[x.Rank()-1]) <= 256 && (!fixedDepth || fixed(x.Shape[x.Rank()-1]))
	}, func() ir.Shape {
		depth := g.length(129)
		if !fixedDepth && g.sometimes(2) {
			depth = g.dim(67)
		}
		return append(g.shape(max(rank, oneOf(g, 2, 2, 3, 3, 4, 1))-1, min(maxElements/most(depth), 160)), depth)
	})
}

// columns draws the width of a product with x, which is often that of x so that a residual can follow.
func (g *generator) columns(x value, draw func(room int64) ir.Dim) ir.Dim {
	last := x.Rank() - 1
	if g.sometimes(4) {
		return x.Shape[last]
	}
	return draw(maxElements / most(x.Shape[:last]...))
}

// residual sometimes adds x to y, if they have one type.
func (g *generator) residual(x, y value) value {
	if !x.Equal(y.Type) || g.sometimes(3) {
		return y
	}
	return g.computed(ir.Add, x.magnitude+y.magnitude, g.ordered(g.remember(y), x)...)
}

func (g *generator) matMul(dtype ir.DType) value {
	x := g.rows(dtype, 2, false)
	n := x.Rank() - 2
	depth, batch := x.Shape[n+1], x.Shape[:n]
	columns := g.columns(x, g.dim)
	if g.sometimes(2) || most(batch...)*most(depth, columns) > 4*maxElements {
		batch = slices.Repeat(ir.Fixed(1), n)
	} else if g.sometimes(2) {
		batch = g.thinned(batch)
	}
	shape := slices.Concat(batch, ir.Shape{depth, columns})
	var y value
	magnitude := x.magnitude
	if fixed(shape...) && g.sometimes(2) {
		y = g.filter(dtype, shape, most(depth))
	} else {
		y = g.arranged(dtype, shape, g.operand)
		magnitude *= y.magnitude * float64(most(depth)+1) / 2
	}
	if g.sometimes(6) { // which puts the weight or the repeated batch on the left
		x.Value, y.Value = g.b.SwapLast(x.Value), g.b.SwapLast(y.Value)
		return g.computed(ir.MatMul{}, magnitude, y, x)
	}
	return g.residual(x, g.computed(ir.MatMul{}, magnitude, x, y))
}

func (g *generator) linear(dtype ir.DType) value {
	x := g.rows(dtype, 1, true)
	return g.residual(x, g.project(x, g.columns(x, g.length)))
}

func (g *generator) project(x value, columns ir.Dim) value {
	depth := x.Shape[x.Rank()-1]
	w := g.filter(x.DType, ir.Shape{depth, columns}, most(depth))
	return g.computed(ir.Linear{}, x.magnitude+1, x, w, g.weight(x.DType, ir.Shape{columns}, 0.5))
}

func (g *generator) conv(dtype ir.DType) value {
	x := g.image(dtype)
	w, size := g.window(x)
	last := x.Rank() - 1
	channels := least(x.Shape[last])
	groups := oneOf(g, 1, 1, 1, channels, channels, least(oneOf(g, divisors(x.Shape[last])...)))
	out := channels
	if !g.sometimes(3) {
		out = groups * g.positive(min(maxElements/most(x.Shape[:last]...), 129)/groups)
	}
	shape := ir.Fixed(append(size, channels/groups, out)...)
	filter, bias := g.filter(dtype, shape, most(shape[:last]...)), g.weight(dtype, shape[last:], 0.5)
	return g.residual(x, g.computed(ir.Conv{Groups: groups, Window: w}, x.magnitude+1, x, filter, bias))
}

func (g *generator) attention(dtype ir.DType) value {
	if g.sometimes(2) {
		return g.selfAttention(dtype)
	}
	q := g.rows(dtype, 2, false)
	n := q.Rank() - 2
	keys := g.dim(min(2*maxElements/max(most(q.Shape[:n+1]...), most(q.Shape.With(n, ir.Int(1))...)), 129))
	k := g.arranged(dtype, q.Shape.With(n, keys), g.operand)
	width := g.columns(q, func(room int64) ir.Dim { return g.length(min(room, maxElements/most(k.Shape[:n+1]...))) })
	return g.attend(q, k, g.arranged(dtype, k.Shape.With(n+1, width), g.operand))
}

// selfAttention splits projections of one sequence into heads, and merges the heads again, as transformers do.
func (g *generator) selfAttention(dtype ir.DType) value {
	batch, tokens, heads := ir.Int(g.positive(2)), g.dim(65), ir.Int(g.positive(3))
	width := ir.Int(g.positive(min(maxElements/most(batch, tokens, heads), 65)))
	x := g.input(dtype, ir.Shape{batch, tokens, heads.Mul(width)})
	byHead := ir.Transpose{Perm: []int{0, 2, 1, 3}}
	split := func() value {
		y := x
		if g.sometimes(2) {
			y = g.project(x, x.Shape[2])
		}
		return g.moved(byHead, g.moved(ir.Reshape{Shape: ir.Shape{batch, tokens, heads, width}}, y))
	}
	return g.moved(ir.Reshape{Shape: x.Shape}, g.moved(byHead, g.attend(split(), split(), split())))
}

// attend draws a score function: a scale, then perhaps a bias or a mask.
func (g *generator) attend(q, k, v value) value {
	n := q.Rank() - 2
	logits := ir.Type{DType: q.DType, Shape: q.Shape.With(n+1, k.Shape[n])}
	var b ir.Builder
	var op ir.Attention
	args := []value{q, k, v}
	extra := func(x value) *ir.Value {
		args = append(args, x)
		return b.Param(x.Type)
	}
	score := b.Param(logits)
	// Where queries equal keys, a logit grows with their width and not with its root.
	scale := min(1, 2*tame/(float64(most(q.Shape[n+1]))*q.magnitude*k.magnitude/4))
	if g.sometimes(3) {
		score = b.Apply(ir.Div, score, b.Like(score, 1/scale))
	} else if scale < 1 {
		score = b.Apply(ir.Mul, score, b.Like(score, scale))
	}
	switch g.choose(4) {
	case 1:
		score = b.Apply(ir.Add, score, extra(g.operand(q.DType, g.thinned(logits.Shape))))
	case 2:
		score = b.Apply(ir.Select, extra(g.operand(ir.Bool, g.thinned(logits.Shape))), score, b.Like(score, -1e4))
	case 3:
		op.ZeroNaN = true
		mask := b.Apply(ir.Select, extra(g.operand(ir.Bool, g.thinned(logits.Shape))), b.Like(score, 0), b.Like(score, math.Inf(-1)))
		score = b.Apply(ir.Add, score, mask)
	}
	op.Score = b.Func(score)
	return g.computed(op, v.magnitude, args...)
}
