package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// The rules here give a Linear or LayerNorm a neutral bias and scale. foldAffine then puts the model's own in
// their place, so the graph is the same whether or not the exporter dropped them.

// matchLinear recognises a product with a constant matrix.
func matchLinear(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	if !is[ir.MatMul](n.Op) {
		return nil
	}
	x, w := args[0], args[1]
	batch := w.Rank() - 2
	if !w.Const || !w.DType.IsFloat() || !allOnes(w.Shape[:batch]) {
		return nil
	}
	bias := r.Zeros(ir.Type{DType: w.DType, Shape: w.Shape[batch+1:]})
	return r.Apply(ir.Linear{}, x, r.Reshape(w, w.Shape[batch:]...), bias)
}

// matchSoftmax recognises e / sum(e), where e is exp(x - max(x)).
func matchSoftmax(r *rewriter, n *ir.Node, _ []*ir.Value) *ir.Value {
	e, total := quotient(n.Results[0], func(d *ir.Value) bool { return is[ir.Reduce](d.Op()) })
	if e == nil {
		return nil
	}
	summed, axes := reduced(total, ir.Add)
	exp := operands(e, ir.Exp)
	if summed != e || len(axes) != 1 || exp == nil {
		return nil
	}
	shifted := operands(exp[0], ir.Sub)
	if shifted == nil {
		return nil
	}
	if x, along := reduced(shifted[1], ir.Max); x == shifted[0] && slices.Equal(along, axes) {
		return r.Apply(ir.Softmax{Axis: axes[0]}, r.now(x))
	}
	return nil
}

// matchLayerNorm recognises c / sqrt(mean(c*c) + epsilon), where c is x - mean(x), over the last axes.
func matchLayerNorm(r *rewriter, n *ir.Node, _ []*ir.Value) *ir.Value {
	c, deviation := quotient(n.Results[0], func(d *ir.Value) bool { return operands(d, ir.Sqrt) != nil })
	if c == nil {
		return nil
	}
	x, axes := centred(c)
	if len(axes) == 0 || !slices.Equal(axes, ir.Axes(axes[0], x.Rank())) {
		return nil
	}
	differs := func(v *ir.Value) bool { // from c, which exporters may compute twice
		y, along := centred(v)
		return y != x || !slices.Equal(along, axes)
	}
	for _, sum := range orders(deviation.Def.Args[0], ir.Add) {
		squares, along := averaged(sum[0])
		if epsilon := sum[1]; epsilon.Rank() == 0 && slices.Equal(along, axes) {
			if factors := operands(squares, ir.Mul); factors != nil && !slices.ContainsFunc(factors, differs) {
				row := ir.Type{DType: x.DType, Shape: x.Shape[axes[0]:]}
				ones := r.Broadcast(r.Like(x, 1), row.Shape...)
				return r.Apply(ir.LayerNorm{Axis: axes[0]}, r.now(x), ones, r.Zeros(row), r.now(epsilon))
			}
		}
	}
	return nil
}

// quotient reads v as a / d or a * (1/d), for a divisor d that fits. It returns nil if v is neither.
func quotient(v *ir.Value, fits func(d *ir.Value) bool) (a, d *ir.Value) {
	if args := operands(v, ir.Div); args != nil && fits(args[1]) {
		return args[0], args[1]
	}
	for _, product := range orders(v, ir.Mul) {
		if inverse := operands(product[1], ir.Div); inverse != nil && fits(inverse[1]) && isNumber(inverse[0], 1) {
			return product[0], inverse[1]
		}
	}
	return nil, nil
}

// reduced returns what v combines and along which axes, or nil if v is no such Reduce.
func reduced(v *ir.Value, combine ir.Elementwise) (*ir.Value, []int) {
	if op, ok := v.Op().(ir.Reduce); ok && op.Combine == combine {
		return v.Def.Args[0], op.Axes
	}
	return nil, nil
}

// averaged returns what v is the mean of and along which axes, whose sizes are fixed, or nil.
func averaged(v *ir.Value) (*ir.Value, []int) {
	for _, op := range []ir.Elementwise{ir.Div, ir.Mul} {
		for _, args := range orders(v, op) {
			x, axes := reduced(args[0], ir.Add)
			if x == nil {
				continue
			}
			count, fixed := ir.Permute(x.Shape, axes).Elements().Const()
			k, known := number(args[1])
			if op == ir.Mul {
				k = 1 / k
			}
			if fixed && known && near(k, float64(count), x.DType) {
				return x, axes
			}
		}
	}
	return nil, nil
}

// centred returns x and the axes if v is x - mean(x), or nil.
func centred(v *ir.Value) (*ir.Value, []int) {
	if args := operands(v, ir.Sub); args != nil {
		if x, axes := averaged(args[1]); x == args[0] {
			return x, axes
		}
	}
	return nil, nil
}
