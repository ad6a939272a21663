package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// maxScoreOps bounds the elementwise ops between the logits and the softmax. Scaling, two masks, a position
// bias and soft capping come to eight.
const maxScoreOps = 16

// matchAttention recognises softmax(score(q k')) v, where nothing else needs the scores or probabilities.
func matchAttention(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	if !is[ir.MatMul](n.Op) {
		return nil
	}
	p, zeroNaN := r.withoutNaNGuard(n.Args[0])
	softmax, ok := p.Op().(ir.Softmax)
	batch := p.Shape[:p.Rank()-2]
	if !ok || p.Const || softmax.Axis != p.Rank()-1 || !r.usedOnce(n.Args[0]) || !n.Results[0].Shape[:len(batch)].Equal(batch) {
		return nil
	}
	logits, between := r.findLogits(p.Def)
	if logits == nil {
		return nil
	}
	between = r.withMasks(between)
	q, scale := r.unscaled(logits.Def.Args[0], nil)
	k, scale := r.unscaled(logits.Def.Args[1], scale)

	o := outliner{inside: func(v *ir.Value) bool { return slices.Contains(between, v) }}
	scaled := o.param(logits)
	if scale != nil {
		scaled = o.b.Apply(ir.Mul, scaled, o.param(scale))
	}
	o.bind(logits, scaled)
	score := o.b.Func(o.value(p.Def.Args[0]))

	qkv := mapValues([]*ir.Value{q, r.SwapLast(k), args[1]}, func(v *ir.Value) *ir.Value {
		return r.Broadcast(v, slices.Concat(batch, v.Shape[len(batch):])...)
	})
	r.Origin = p.Def.Origin
	return r.Apply(ir.Attention{Score: score, ZeroNaN: zeroNaN}, append(qkv, r.nowAll(o.operands[1:])...)...)
}

// scoresInPlace drops the two Reshapes around the masking of a product's logits, where a model keeps its heads in
// the batch axis and unfolds them only for that. The masks are folded instead, and matchAttention sees a plain score.
func scoresInPlace(r *rewriter, n *ir.Node, _ []*ir.Value) *ir.Value {
	if !is[ir.Reshape](n.Op) {
		return nil
	}
	folded, unfolded := n.Results[0].Shape, n.Args[0].Shape
	rows, outer := len(folded)-2, len(unfolded)-2
	if rows < 0 || outer < 0 || !folded[rows:].Equal(unfolded[outer:]) {
		return nil
	}
	var steps []*ir.Node
	v := n.Args[0]
	for hasClass(v, ir.ClassElementwise) && r.usedOnce(v) && len(steps) < maxScoreOps {
		i := slices.IndexFunc(v.Def.Args, func(a *ir.Value) bool { return !a.Const && a.Equal(v.Type) })
		if i < 0 {
			return nil
		}
		if j := slices.IndexFunc(v.Def.Args, func(a *ir.Value) bool { return isLogits(a, folded) }); j >= 0 {
			i = j
		}
		steps, v = append(steps, v.Def), v.Def.Args[i]
	}
	if len(steps) == 0 || !isLogits(v, folded) || !v.Shape.Equal(unfolded) {
		return nil
	}
	scores := r.now(v.Def.Args[0])
	for _, step := range slices.Backward(steps) {
		r.Origin = step.Origin
		scores, v = r.Apply(step.Op, mapValues(step.Args, func(a *ir.Value) *ir.Value {
			switch {
			case a == v:
				return scores
			case a.Rank() == 0:
				return r.now(a)
			case allOnes(a.Shape[:outer]):
				return r.Reshape(r.now(a), a.Shape[outer:]...)
			}
			whole := r.Broadcast(r.now(a), slices.Concat(unfolded[:outer], a.Shape[outer:])...)
			return r.Reshape(whole, slices.Concat(folded[:rows], a.Shape[outer:])...)
		})...), step.Results[0]
	}
	return scores
}

// isLogits reports whether v is a Reshape of a product of two activations that has the given shape.
func isLogits(v *ir.Value, shape ir.Shape) bool {
	if !is[ir.Reshape](v.Op()) {
		return false
	}
	product := v.Def.Args[0]
	return is[ir.MatMul](product.Op()) && product.Shape.Equal(shape) && !product.Def.Args[0].Const && !product.Def.Args[1].Const
}

// withoutNaNGuard returns p and true if v is select(p != p, 0, p) and p has no other use, and otherwise v.
func (r *rewriter) withoutNaNGuard(v *ir.Value) (*ir.Value, bool) {
	if args := operands(v, ir.Select); args != nil {
		isNaN, fill, p := args[0], args[1], args[2]
		if slices.Equal(operands(isNaN, ir.Ne), []*ir.Value{p, p}) && r.usedOnce(isNaN) && len(r.users(p)) == 3 && isNumber(fill, 0) {
			return p, true
		}
	}
	return v, false
}

// findLogits returns the nearest matrix product that reaches softmax through elementwise ops alone and is used
// nowhere else, and the values on the way. It returns nil if there is none.
func (r *rewriter) findLogits(softmax *ir.Node) (logits *ir.Value, between []*ir.Value) {
	scores := softmax.Args[0]
	queue := []*ir.Value{scores}
	for i := 0; i < len(queue) && i <= 2*maxScoreOps; i++ {
		switch v := queue[i]; {
		case hasClass(v, ir.ClassElementwise):
			for _, a := range v.Def.Args {
				if !a.Const && a.Shape.Equal(scores.Shape) && !slices.Contains(queue, a) {
					queue = append(queue, a)
				}
			}
		case is[ir.MatMul](v.Op()) && v.Equal(scores.Type):
			if between, ok := r.flowsOnlyInto(v, softmax); ok {
				return v, between
			}
		}
	}
	return nil, nil
}

// flowsOnlyInto reports whether every path from v leads through a few elementwise ops into end,
// and returns their results.
func (r *rewriter) flowsOnlyInto(v *ir.Value, end *ir.Node) ([]*ir.Value, bool) {
	reached := []*ir.Value{v}
	for i := 0; i < len(reached); i++ {
		for _, user := range r.users(reached[i]) {
			switch {
			case user == end:
			case user == nil || ir.ClassOf(user.Op) != ir.ClassElementwise || len(reached) > maxScoreOps:
				return nil, false
			case !slices.Contains(reached, user.Results[0]):
				reached = append(reached, user.Results[0])
			}
		}
	}
	return reached[1:], true
}

// cheapOps take about as long as loading their result would.
var cheapOps = []ir.Elementwise{ir.Select, ir.Not, ir.And, ir.Or, ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Neg, ir.Add, ir.Sub, ir.Mul}

// withMasks adds to the values of a score the cheap ones that only it needs and that follow from one tensor,
// such as a bias that each layer selects from a shared mask. They would otherwise be a launch of their own.
func (r *rewriter) withMasks(score []*ir.Value) []*ir.Value {
	for i := 0; i < len(score); i++ {
		for _, a := range score[i].Def.Args {
			op, _ := a.Op().(ir.Elementwise)
			if a.Const || !slices.Contains(cheapOps, op) || !r.usedOnce(a) || slices.Contains(score, a) {
				continue
			}
			varying := slices.DeleteFunc(slices.Clone(a.Def.Args), func(v *ir.Value) bool { return v.Const })
			if len(varying) == 1 && len(score) < maxScoreOps {
				score = append(score, a)
			}
		}
	}
	return score
}

// unscaled returns what stands for the old value v without the scalar that last multiplied or divided it, and
// scale times that factor. A nil scale is 1.
func (r *rewriter) unscaled(v, scale *ir.Value) (*ir.Value, *ir.Value) {
	product, perm := untransposed(v)
	if v.Const || !r.usedOnce(v) || !r.usedOnce(product) {
		return r.now(v), scale
	}
	for _, op := range []ir.Elementwise{ir.Mul, ir.Div} {
		for _, args := range orders(product, op) {
			if !allOnes(args[1].Shape) || !args[0].Equal(product.Type) {
				continue
			}
			switch factor := r.Reshape(r.now(args[1])); {
			case scale != nil:
				scale = r.Apply(op, scale, factor)
			case op == ir.Div:
				scale = r.Apply(op, r.Like(factor, 1), factor)
			default:
				scale = factor
			}
			return r.Transpose(r.now(args[0]), perm...), scale
		}
	}
	return r.now(v), scale
}
