package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// The rules here compute with weights only lazily: they build Const expressions, which packing evaluates.

// hoistReshape moves a Reshape that keeps the last axis from after a Linear to before it. There it cancels the
// one that an exporter needed because its matrix product takes only two axes.
func hoistReshape(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	op, ok := n.Op.(ir.Reshape)
	if !ok || !is[ir.Linear](args[0].Op()) || !r.usedOnce(n.Args[0]) {
		return nil
	}
	linear, last := args[0].Def, len(op.Shape)-1
	x, w, bias := linear.Args[0], linear.Args[1], linear.Args[2]
	if last < 0 || op.Shape[last] != w.Shape[1] || op.Shape[:last].Elements() != x.Shape[:x.Rank()-1].Elements() {
		return nil
	}
	r.Origin = linear.Origin
	return r.Apply(linear.Op, r.Reshape(x, op.Shape.With(last, w.Shape[0])...), w, bias)
}

// foldAffine folds a constant scale or shift for each channel into the Linear, Conv or LayerNorm before it.
// Each of these takes (x, weight, bias, ...), with the channels on the last axes of its result, weight and bias.
func foldAffine(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	op, _ := n.Op.(ir.Elementwise)
	if op != ir.Add && op != ir.Sub && op != ir.Mul && op != ir.Div {
		return nil
	}
	at := 0
	if args[0].Const && commutes(op) {
		at = 1
	}
	y, c := args[at], args[1-at]
	affine := is[ir.Linear](y.Op()) || is[ir.Conv](y.Op()) || is[ir.LayerNorm](y.Op())
	if !affine || !c.Const || !y.DType.IsFloat() || !y.Equal(n.Results[0].Type) || !r.usedOnce(n.Args[at]) {
		return nil
	}
	folded := slices.Clone(y.Def.Args)
	weight, bias := folded[1], folded[2]
	outer := max(c.Rank()-bias.Rank(), 0)
	if !weight.Const || !bias.Const || !allOnes(c.Shape[:outer]) {
		return nil
	}
	r.Origin = y.Def.Origin
	c = r.Reshape(c, c.Shape[outer:]...)
	if op == ir.Mul || op == ir.Div {
		folded[1] = r.Apply(op, weight, c)
	}
	if missing, ok := bias.Op().(ir.Weight); !ok || missing.Data != nil || op == ir.Sub {
		folded[2] = r.Apply(op, bias, c)
	} else if op == ir.Add {
		folded[2] = r.Broadcast(c, bias.Shape...)
	}
	return r.Apply(y.Op(), folded...)
}

// A projection is an operand of a contraction that is a view of a Linear which nothing else uses.
type projection struct {
	operand int
	linear  *ir.Node
	views   []ir.Op // the last applied first
}

// mergeProjections replaces the Linears of one input that feed one contraction, such as attention's query, key
// and value, with slices of a single wider one, in the order of the operands. Linears that feed different
// contractions stay apart: merged, the layers that attend to one encoder would each read at an offset of their
// own, and so compile separately.
func mergeProjections(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	if !is[ir.Attention](n.Op) && !is[ir.MatMul](n.Op) {
		return nil
	}
	var all []projection
	for i, v := range n.Args {
		var views []ir.Op
		for hasClass(v, ir.ClassView) && r.usedOnce(v) {
			views, v = append(views, v.Op()), v.Def.Args[0]
		}
		if is[ir.Linear](v.Op()) && !v.Const && r.usedOnce(v) && v.Def.Args[1].Const && v.Def.Args[2].Const {
			all = append(all, projection{i, v.Def, views})
		}
	}
	for _, p := range all {
		siblings := slices.DeleteFunc(slices.Clone(all), func(q projection) bool { return !sameInput(p.linear, q.linear) })
		if len(siblings) > 1 {
			args = slices.Clone(args)
			r.merge(siblings, args)
			r.Origin = n.Origin
			return r.Apply(n.Op, args...)
		}
	}
	return nil
}

func sameInput(a, b *ir.Node) bool {
	x, y := a.Args[0], b.Args[0]
	if x.Const { // whether two weights are one tensor is up to the exporter
		return false
	}
	return x == y || is[ir.Reshape](x.Op()) && is[ir.Reshape](y.Op()) && x.Def.Args[0] == y.Def.Args[0] && x.Equal(y.Type)
}

// merge makes the Linear that stands for all of siblings, and puts their views of it in args.
func (r *rewriter) merge(siblings []projection, args []*ir.Value) {
	var weights, biases []*ir.Value
	for _, p := range siblings {
		weights, biases = append(weights, p.linear.Args[1]), append(biases, p.linear.Args[2])
	}
	first := siblings[0].linear
	r.Origin = first.Origin
	wide := r.Apply(ir.Linear{}, r.now(first.Args[0]), r.Apply(ir.Concat{Axis: 1}, weights...), r.Apply(ir.Concat{}, biases...))
	var start ir.Dim
	for i, p := range siblings {
		r.Origin = p.linear.Origin
		v := r.Slice(wide, wide.Rank()-1, start, biases[i].Shape[0])
		for _, view := range slices.Backward(p.views) {
			v = r.Apply(view, v)
		}
		args[p.operand], start = v, start.Add(biases[i].Shape[0])
	}
}
