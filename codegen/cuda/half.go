package cuda

import (
	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// widen returns f computed in F32, so that half types appear only where codegen.IsHalf allows them.
// Each op that would have rounded its result still does.
func widen(f *ir.Func) *ir.Func {
	var b ir.Builder
	args := make([]*ir.Value, len(f.Params))
	for i, p := range f.Params {
		args[i] = b.Cast(copyParam(&b, p.Type, p.Const), wide(p.DType))
	}
	results := b.Inline(f, args, widenNode)
	for i, r := range results {
		if _, cast := r.Op().(ir.Cast); cast && r.Def.Args[0].DType == f.Results[i].DType && codegen.IsHalf(f.Results[i].DType) {
			r = r.Def.Args[0]
		}
		results[i] = b.Cast(r, f.Results[i].DType)
	}
	return b.Func(results...)
}

func copyParam(b *ir.Builder, t ir.Type, weight bool) *ir.Value {
	if weight {
		return b.WeightParam(t)
	}
	return b.Param(t)
}

func wide(d ir.DType) ir.DType {
	if codegen.IsHalf(d) {
		return ir.F32
	}
	return d
}

func widenNode(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
	d, op := n.Results[0].DType, ir.MapFuncs(n.Op, widenScore)
	switch old := op.(type) {
	case ir.Cast:
		op = ir.Cast{To: wide(d)}
	case ir.Literal:
		old.DType = wide(d)
		op = old
	}
	v := b.Apply(op, args...)
	if class := ir.ClassOf(op); codegen.IsHalf(d) && class != ir.ClassView && class != ir.ClassMove {
		v = b.Cast(b.Cast(v, d), ir.F32)
	}
	return []*ir.Value{v}
}

// widenScore also takes the composites out of an attention's score function.
func widenScore(f *ir.Func) *ir.Func {
	var b ir.Builder
	args := make([]*ir.Value, len(f.Params))
	for i, p := range f.Params {
		args[i] = b.Param(ir.Type{DType: wide(p.DType), Shape: p.Shape})
	}
	return b.Func(b.Inline(ir.Decompose(f, func(*ir.Node) bool { return false }), args, widenNode)...)
}
