package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// sinkConstants moves the Const operands of an If, and those that a While never changes, into its functions.
// There they are weights again, which fold and which a backend can lay out.
func sinkConstants(_ *compilation, m *ir.Module) (*ir.Module, error) {
	return eachFunc(m, func(r *rewriter) *ir.Func {
		if !slices.ContainsFunc(r.old.Nodes, isControl) {
			return r.old
		}
		return ir.Rewrite(r.old, func(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
			switch op := n.Op.(type) {
			case ir.If:
				s := sinkingOf(args[1:], func(int) bool { return true })
				op = ir.If{Then: s.into(op.Then, false), Else: s.into(op.Else, false)}
				return b.Node(r.enter(op), slices.Concat(args[:1], s.rest(args[1:]))...)
			case ir.While:
				s := sinkingOf(args, func(i int) bool { return op.Body.Results[i] == op.Body.Params[i] })
				if len(s.rest(args)) == 0 { // it runs for ever or not at all, and a node needs a result to be kept
					s = make(sinking, len(args))
				}
				carried := b.Node(r.enter(ir.While{Cond: s.into(op.Cond, false), Body: s.into(op.Body, true)}), s.rest(args)...)
				results := slices.Clone(args)
				for i := range results {
					if s[i] == nil {
						results[i], carried = carried[0], carried[1:]
					}
				}
				return results
			}
			if isControl(n) {
				return b.Node(r.enter(n.Op), args...)
			}
			return nil
		})
	}), nil
}

// A sinking has, for each operand, the function that computes it if it moves inside, and otherwise nil.
type sinking []*ir.Func

func sinkingOf(args []*ir.Value, invariant func(int) bool) sinking {
	isParam := func(v *ir.Value) bool { return v.Def == nil }
	s := make(sinking, len(args))
	for i, a := range args {
		if !a.Const || isParam(a) || !invariant(i) {
			continue
		}
		if f := ir.Extract(a); !slices.ContainsFunc(f.Nodes, func(n *ir.Node) bool { return slices.ContainsFunc(n.Args, isParam) }) {
			s[i] = f
		}
	}
	return s
}

// rest returns the values at the places of the operands that stay.
func (s sinking) rest(values []*ir.Value) (rest []*ir.Value) {
	for i, v := range values {
		if s[i] == nil {
			rest = append(rest, v)
		}
	}
	return rest
}

// into returns f without the parameters that move. A loop's body loses those results too.
func (s sinking) into(f *ir.Func, body bool) *ir.Func {
	if len(s.rest(f.Params)) == len(s) {
		return f
	}
	var b ir.Builder
	args := make([]*ir.Value, len(s))
	for i, p := range f.Params {
		if s[i] == nil {
			args[i] = b.Param(p.Type)
		} else {
			args[i] = b.Inline(s[i], nil, nil)[0]
		}
	}
	results := b.Inline(f, args, nil)
	if body {
		results = s.rest(results)
	}
	return b.Func(results...)
}
