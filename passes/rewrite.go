package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// A rule returns the value that replaces the result of n, whose operands are now args, or nil to pass.
// The node is as the pass found it; it is neither Const nor of ClassControl.
type rule func(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value

// rules returns the pass that replaces each node by the first rule that does not pass on it.
func rules(list ...rule) func(*compilation, *ir.Module) (*ir.Module, error) {
	return func(_ *compilation, m *ir.Module) (*ir.Module, error) {
		return eachFunc(m, func(r *rewriter) *ir.Func { return r.rewrite(list...) }), nil
	}
}

// A rewriter builds one function's successor. Unlike ir.Rewrite it shares the nodes that stay as they are,
// so a pass with little to do allocates little.
type rewriter struct {
	ir.Builder
	old *ir.Func
	// enter applies the current pass to the functions of a control op.
	enter func(ir.Op) ir.Op

	replaced map[*ir.Value]*ir.Value
	uses     map[*ir.Value][]*ir.Node // made on first need
}

// eachFunc returns m with change applied once to each entry's function and to each function entered from there.
func eachFunc(m *ir.Module, change func(*rewriter) *ir.Func) *ir.Module {
	done := map[*ir.Func]*ir.Func{}
	var visit func(*ir.Func) *ir.Func
	enter := func(op ir.Op) ir.Op {
		if _, finished := op.(ir.Launch); finished {
			return op
		}
		return ir.MapFuncs(op, visit)
	}
	visit = func(f *ir.Func) *ir.Func {
		if done[f] == nil {
			done[f] = change(&rewriter{old: f, enter: enter, replaced: map[*ir.Value]*ir.Value{}})
		}
		return done[f]
	}
	out := &ir.Module{Sizes: m.Sizes}
	for _, e := range m.Entries {
		entry := *e
		entry.Func = visit(e.Func)
		out.Entries = append(out.Entries, &entry)
	}
	return out
}

// eachNode calls visit for every node of m's functions and of those that their control ops run.
func eachNode(m *ir.Module, visit func(*ir.Node)) {
	eachFunc(m, func(r *rewriter) *ir.Func {
		for _, n := range r.old.Nodes {
			if visit(n); isControl(n) {
				r.enter(n.Op)
			}
		}
		return r.old
	})
}

func (r *rewriter) rewrite(list ...rule) *ir.Func {
	for _, n := range r.old.Nodes {
		r.Origin = n.Origin
		switch {
		case isControl(n): // always made anew, which is also how the builder learns of each Measure
			for i, v := range r.Node(r.enter(n.Op), r.nowAll(n.Args)...) {
				r.replaced[n.Results[i]] = v
			}
		case !n.Results[0].Const:
			if v := r.replacement(n, list); v != n.Results[0] {
				r.replaced[n.Results[0]] = v
			}
		}
	}
	if len(r.replaced) == 0 {
		return r.old
	}
	f := r.Func(r.nowAll(r.old.Results)...)
	f.Params = r.old.Params
	return f
}

func (r *rewriter) replacement(n *ir.Node, list []rule) *ir.Value {
	args := r.nowAll(n.Args)
	for _, rule := range list {
		if v := rule(r, n, args); v != nil {
			return v
		}
	}
	if slices.Equal(args, n.Args) {
		return n.Results[0]
	}
	return r.Apply(n.Op, args...)
}

// now returns what stands for a value of the old function that precedes the current node.
func (r *rewriter) now(v *ir.Value) *ir.Value {
	if fresh := r.replaced[v]; fresh != nil {
		return fresh
	}
	return v
}

func (r *rewriter) nowAll(values []*ir.Value) []*ir.Value { return mapValues(values, r.now) }

// users returns the nodes of the old function that take v, as ir.Func.Users does.
func (r *rewriter) users(v *ir.Value) []*ir.Node {
	if r.uses == nil {
		r.uses = r.old.Users()
	}
	return r.uses[v]
}

// usedOnce reports whether a value of the old function has exactly one use.
func (r *rewriter) usedOnce(v *ir.Value) bool { return len(r.users(v)) == 1 }

func mapValues(values []*ir.Value, change func(*ir.Value) *ir.Value) []*ir.Value {
	out := make([]*ir.Value, len(values))
	for i, v := range values {
		out[i] = change(v)
	}
	return out
}
