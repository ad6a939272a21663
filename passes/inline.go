package passes

import "modelc.dev/modelc/ir"

// maxInlined is the most nodes that a function with several callers may have and still be inlined. It admits
// a transformer block several times over, and keeps nested calls from multiplying the graph without bound.
const maxInlined = 1024

// inlineCalls replaces calls by their bodies, so that nodes fuse across them and weights passed as operands
// stay weights. Repeated bodies cost no compiles, as their partitions are equal.
func inlineCalls(_ *compilation, m *ir.Module) (*ir.Module, error) {
	in := inliner{callers: map[*ir.Func]int{}, sizes: map[*ir.Func]int{}}
	eachNode(m, func(n *ir.Node) {
		if call, ok := n.Op.(ir.Call); ok {
			in.callers[call.Func]++
		}
	})
	if len(in.callers) == 0 {
		return m, nil
	}
	return eachFunc(m, func(r *rewriter) *ir.Func {
		var expand ir.Rule
		expand = func(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
			if call, ok := n.Op.(ir.Call); ok && in.wants(call.Func) {
				return append([]*ir.Value{}, b.Inline(call.Func, args, expand)...) // not nil, even for no results
			}
			if isControl(n) {
				return b.Node(r.enter(n.Op), args...)
			}
			return nil
		}
		return ir.Rewrite(r.old, expand)
	}), nil
}

type inliner struct{ callers, sizes map[*ir.Func]int }

func (in inliner) wants(f *ir.Func) bool { return in.callers[f] == 1 || in.size(f) <= maxInlined }

// size returns how many nodes f has once its own calls are inlined.
func (in inliner) size(f *ir.Func) int {
	total, known := in.sizes[f]
	if known {
		return total
	}
	for _, n := range f.Nodes {
		switch call, ok := n.Op.(ir.Call); {
		case ok && in.wants(call.Func):
			total += in.size(call.Func)
		case is[ir.Measure](n.Op): // two copies in one function would give one size two values
			total += maxInlined + 1
		default:
			total++
		}
	}
	in.sizes[f] = total
	return total
}
