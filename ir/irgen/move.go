package irgen

import (
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// view applies a random view to x.
func (g *generator) view(x value) value {
	room := maxElements / most(x.Shape...)
	switch kind := g.choose(7); {
	case kind < 2:
		return g.moved(ir.Transpose{Perm: g.permutation(x.Rank())}, x)
	case kind < 4 && x.Rank() > 0:
		return g.slice(x)
	case kind == 4 && x.Rank() < 5:
		axis := g.choose(x.Rank() + 1)
		x = g.moved(ir.Reshape{Shape: slices.Concat(x.Shape[:axis], ir.Fixed(1), x.Shape[axis:])}, x)
		return g.moved(ir.Broadcast{Shape: x.Shape.With(axis, g.dim(min(room, MaxSize)))}, x)
	}
	return g.moved(ir.Reshape{Shape: g.regrouped(x.Shape)}, x)
}

// regrouped returns shape with neighbouring axes merged, an axis split, or both.
func (g *generator) regrouped(shape ir.Shape) ir.Shape {
	if len(shape) == 0 {
		return ir.Fixed(1)
	}
	if len(shape) > 1 && (len(shape) > 4 || !g.sometimes(3)) {
		i := g.choose(len(shape) - 1)
		if shape = slices.Concat(shape[:i], ir.Shape{shape[i : i+2].Elements()}, shape[i+2:]); g.sometimes(2) {
			return shape
		}
	}
	i := g.choose(len(shape))
	factor := oneOf(g, divisors(shape[i])...)
	halves := ir.Permute(ir.Shape{shape[i].Div(factor), factor}, g.permutation(2))
	return slices.Concat(shape[:i], halves, shape[i+1:])
}

// divisors returns the evident divisors of d that are small, or 1 if there are none.
func divisors(d ir.Dim) []ir.Dim {
	var found []ir.Dim
	for k := int64(2); k <= 16; k++ {
		if d.Mod(ir.Int(k)).Is(0) {
			found = append(found, ir.Int(k))
		}
	}
	if len(found) == 0 {
		return ir.Fixed(1)
	}
	return found
}

func (g *generator) slice(x value) value {
	op := ir.Slice{Start: make([]ir.Dim, x.Rank()), Step: slices.Repeat([]int64{1}, x.Rank()), Shape: slices.Clone(x.Shape)}
	for _, axis := range g.permutation(x.Rank())[:1+g.choose(min(x.Rank(), 2))] {
		n := x.Shape[axis]
		skipped := ir.Int(int64(g.choose(3))).Min(n.Div(ir.Int(2)))
		step := oneOf[int64](g, 1, 1, 1, 2, 3)
		op.Start[axis], op.Step[axis], op.Shape[axis] = skipped, step, n.Sub(skipped).CeilDiv(ir.Int(step))
		switch g.choose(4) {
		case 2:
			op.Start[axis] = ir.Int(0)
		case 3:
			op.Start[axis], op.Step[axis] = n.Sub(skipped).Plus(-1), -step
		}
	}
	return g.moved(op, x)
}

// arranged returns a value of the given shape from source, often through views or an elementwise op.
func (g *generator) arranged(dtype ir.DType, shape ir.Shape, source func(ir.DType, ir.Shape) value) value {
	switch kind := g.choose(10); {
	case kind < 5 || len(shape) == 0:
		return source(dtype, shape)
	case kind < 7:
		perm := g.permutation(len(shape))
		return g.moved(ir.Transpose{Perm: perm}, g.arranged(dtype, ir.Permute(shape, ir.Inverse(perm)), source))
	case kind == 7 && fixed(shape...):
		return g.moved(ir.Reshape{Shape: shape}, source(dtype, g.regrouped(shape)))
	case kind == 8:
		axis := g.choose(len(shape))
		whole := source(dtype, shape.With(axis, shape[axis].Plus(2)))
		whole.Value = g.b.Slice(whole.Value, axis, ir.Int(int64(g.choose(3))), shape[axis])
		return whole
	}
	return g.limit(g.elementwise(source(dtype, shape)), tame)
}

func (g *generator) pad(dtype ir.DType) value {
	x := g.start(dtype, 1)
	op := ir.Pad{Low: make([]ir.Dim, x.Rank()), High: make([]ir.Dim, x.Rank())}
	for _, axis := range g.permutation(x.Rank())[:1+g.choose(min(x.Rank(), 2))] {
		op.Low[axis], op.High[axis] = ir.Int(int64(g.choose(3))), ir.Int(int64(g.choose(3)))
	}
	if g.sometimes(2) {
		return g.moved(op, x, g.operand(dtype, nil))
	}
	return g.moved(op, x, g.number(x, 0))
}

func (g *generator) concat(dtype ir.DType) value {
	x := g.start(dtype, 1)
	axis := g.choose(x.Rank())
	room := maxElements / 3 / most(x.Shape.With(axis, ir.Int(1))...)
	parts := []value{x}
	for range 1 + g.choose(3) {
		if g.sometimes(3) {
			parts = append(parts, g.elementwise(x))
		} else {
			parts = append(parts, g.arranged(dtype, x.Shape.With(axis, g.dim(room)), g.operand))
		}
	}
	return g.moved(ir.Concat{Axis: axis}, ir.Permute(parts, g.permutation(len(parts)))...)
}

// indexable returns a value whose given axis cannot be empty.
func (g *generator) indexable(x value, axis int) value {
	if least(x.Shape[axis]) < 1 {
		x.Value = g.b.PadEnd(x.Value, axis, x.Shape[axis].Plus(1))
	}
	return x
}

// indices returns valid indices, some negative, into an axis of length n.
func (g *generator) indices(shape ir.Shape, n ir.Dim) value {
	var indices value
	if fixed(shape...) && g.sometimes(3) {
		random, values := g.random(), make([]int64, shape.Elements().Eval(nil))
		for i := range values {
			values[i] = random.Int64N(2*max(least(n), 1)) - max(least(n), 1)
		}
		indices = g.moved(eval.Weight(eval.FromInts(ir.I64, shape.Eval(nil), values)))
	} else {
		indices = g.moved(ir.Rem, g.operand(ir.I64, shape), value{Value: g.b.Scalar(ir.I64, n), exact: true})
	}
	if g.sometimes(3) {
		return g.moved(ir.CheckIndex{Len: n}, indices)
	}
	return indices
}

func (g *generator) gather(dtype ir.DType) value {
	x := g.start(dtype, 1)
	axis := g.choose(x.Rank())
	x = g.indexable(x, axis)
	shape := g.shape(g.choose(3), maxElements/most(x.Shape.With(axis, ir.Int(1))...))
	return g.moved(ir.Gather{Axis: axis}, x, g.indices(shape, x.Shape[axis]))
}

func (g *generator) scatter(dtype ir.DType) value {
	x := g.indexable(g.start(dtype, 1), 0)
	n := g.dim(min(maxElements/most(x.Shape[1:]...), 33))
	indices, updates := g.indices(ir.Shape{n}, x.Shape[0]), g.operand(dtype, x.Shape.With(0, n))
	var op ir.Scatter
	if g.sometimes(2) {
		op.Combine = g.combiner(dtype)
	}
	switch {
	case op.Combine == ir.Add:
		return g.computed(op, x.magnitude+float64(most(n))*updates.magnitude, x, indices, updates)
	case op.Combine == ir.Mul && dtype.IsFloat():
		return g.computed(op, x.magnitude, x, indices, g.clamp(updates, 1))
	}
	return g.moved(op, x, indices, updates)
}
