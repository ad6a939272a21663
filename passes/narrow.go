package passes

import (
	"math"
	"slices"

	"modelc.dev/modelc/ir"
)

// narrow stores the hidden values that pass between partitions of one backend in its Narrow type: the producer
// ends in a Cast to it, and each consumer starts with a Cast back. Whatever else needs the value, be it the
// caller, a control op or another backend, keeps it in float32 for all.
func narrow(c *compilation, m *ir.Module) (*ir.Module, error) {
	backends := map[string]*Backend{}
	for i, b := range c.Backends {
		if b.narrows() {
			backends[b.Name] = &c.Backends[i]
		}
	}
	if len(backends) == 0 {
		return m, nil
	}
	return eachFunc(m, func(r *rewriter) *ir.Func {
		kinds := kinds{}
		kinds.learn(r.old)
		owners := soleUsers(r.old, backends)
		return ir.Rewrite(r.old, func(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
			if !isControl(n) {
				return nil
			}
			launch, ok := n.Op.(ir.Launch)
			if !ok {
				return b.Node(r.enter(n.Op), args...)
			}
			result := n.Results[0]
			stored := result.DType
			if owner := owners[result]; owner != nil && owner == castsOn(n, backends) && stored == ir.F32 && kinds[result] == hidden {
				stored = owner.Narrow
			}
			launch.Func = withCasts(launch.Func, args, stored)
			return b.Node(launch, args...)
		})
	}), nil
}

// narrows reports whether the backend wants narrow activations, and is sure to take the casts.
func (b *Backend) narrows() bool {
	return (b.Narrow == ir.F16 || b.Narrow == ir.BF16) && slices.Contains(b.DTypes, b.Narrow) && !b.Selective &&
		slices.Contains(b.Ops, ir.Name(ir.Cast{})) && slices.Contains(b.Fuses, ir.ClassElementwise)
}

// castsOn returns n's backend if n launches a partition that can take in a Cast, and otherwise nil.
func castsOn(n *ir.Node, backends map[string]*Backend) *Backend {
	launch, _ := n.Op.(ir.Launch)
	b := backends[launch.Backend]
	if b == nil || slices.ContainsFunc(launch.Func.Nodes, func(inner *ir.Node) bool {
		return len(inner.Args) > 0 && !slices.Contains(b.Fuses, ir.ClassOf(inner.Op))
	}) {
		return nil
	}
	return b
}

// soleUsers returns, for each value, the backend whose partitions alone use it and its aliases, or nil.
func soleUsers(f *ir.Func, backends map[string]*Backend) map[*ir.Value]*Backend {
	owners := map[*ir.Value]*Backend{}
	for _, v := range f.Results {
		owners[v] = nil
	}
	for _, n := range slices.Backward(f.Nodes) {
		user := castsOn(n, backends)
		if is[ir.Reshape](n.Op) {
			user = owners[n.Results[0]]
		}
		for _, a := range n.Args {
			if other, used := owners[a]; used && other != user {
				owners[a] = nil
			} else {
				owners[a] = user
			}
		}
	}
	return owners
}

// withCasts returns the partition f with the element types of args for its parameters, and stored for its result.
func withCasts(f *ir.Func, args []*ir.Value, stored ir.DType) *ir.Func {
	var b ir.Builder
	params := make([]*ir.Value, len(args))
	for i, p := range f.Params {
		if p.Const {
			params[i] = b.WeightParam(p.Type)
		} else {
			params[i] = b.Cast(b.Param(ir.Type{DType: args[i].DType, Shape: p.Shape}), p.DType)
		}
	}
	asItIs := func(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value { return b.Node(n.Op, args...) }
	return b.Func(b.Cast(b.Inline(f, params, asItIs)[0], stored))
}

// A kind is what the ops that lead to a value say of its range.
type kind uint8

const (
	unbounded kind = iota // as a mask, a position, an exponential or a variance may be
	hidden                // a layer's result, or one that went on only through ops that keep its scale
	total                 // a sum of hidden values, which is hidden again once it is divided
	fraction              // a probability or a gate, which rounding to 0 or 1 would rob of its logarithm
)

// maxModest is the greatest literal that leaves a value hidden. Activations use up to 6; masks start at 10,000.
const maxModest = 16

type kinds map[*ir.Value]kind

// learn finds the kinds of the values in f and in its partitions, given those of its parameters.
func (k kinds) learn(f *ir.Func) {
	for _, n := range f.Nodes {
		if launch, ok := n.Op.(ir.Launch); ok {
			for i, p := range launch.Func.Params {
				k[p] = k[n.Args[i]]
			}
			k.learn(launch.Func)
			k[n.Results[0]] = k[launch.Func.Results[0]]
		} else if needsBackend(n) && n.Results[0].DType.IsFloat() {
			k[n.Results[0]] = k.of(n)
		}
	}
}

func (k kinds) of(n *ir.Node) kind {
	switch op := n.Op.(type) {
	case ir.Linear, ir.Conv, ir.Attention, ir.LayerNorm:
		return hidden
	case ir.Softmax, ir.Sigmoid:
		return fraction
	case ir.MatMul:
		return k.keeps(n.Args, nil)
	case ir.Reduce:
		return k.combined(op.Combine, n.Args)
	case ir.Pool:
		return k.combined(op.Combine, n.Args)
	case ir.Reshape, ir.Transpose, ir.Broadcast, ir.Slice, ir.Gather, ir.Gelu:
		return k[n.Args[0]]
	case ir.Pad, ir.Concat:
		return k.keeps(n.Args, nil)
	case ir.Elementwise:
		if normalised(n.Results[0]) {
			return hidden
		}
		return k.elementwise(op, n.Args)
	}
	return unbounded
}

// normalised reports whether v is x / sqrt(mean(x*x) + epsilon), which is at most the root of a row's length.
func normalised(v *ir.Value) bool {
	x, root := quotient(v, func(d *ir.Value) bool { return operands(d, ir.Sqrt) != nil })
	return x != nil && slices.ContainsFunc(orders(root.Def.Args[0], ir.Add), func(sum [2]*ir.Value) bool {
		squares, _ := averaged(sum[0])
		return squares != nil && slices.Equal(operands(squares, ir.Mul), []*ir.Value{x, x})
	})
}

func (k kinds) combined(combine ir.Elementwise, args []*ir.Value) kind {
	switch {
	case k[args[0]] != hidden || combine == ir.Mul:
		return unbounded
	case combine == ir.Add:
		return total
	}
	return hidden
}

// elementwise trusts a weight as a scale, a limit or a single shift. One that is added or selected may be a mask.
func (k kinds) elementwise(op ir.Elementwise, args []*ir.Value) kind {
	weight := func(v *ir.Value) bool { return v.Const }
	switch {
	case op == ir.Neg || op == ir.Abs || op == ir.Tanh || op == ir.Erf:
		return k[args[0]]
	case op == ir.Add || op == ir.Sub:
		return k.keeps(args, func(v *ir.Value) bool { return v.Const && allOnes(v.Shape) })
	case op == ir.Min || op == ir.Max || op == ir.Mul && args[0] != args[1]:
		return k.keeps(args, weight)
	case op == ir.Div && (k[args[0]] == total || k[args[0]] == hidden && args[1].Const):
		return hidden
	case op == ir.Select:
		return k.keeps(args[1:], nil)
	}
	return unbounded
}

// keeps returns hidden if one of args is, or else fraction if one is, provided that each of the others is one of
// those, a modest literal or, if it is set, harmless.
func (k kinds) keeps(args []*ir.Value, harmless func(*ir.Value) bool) kind {
	result := unbounded
	for _, a := range args {
		switch literal, isLiteral := a.Op().(ir.Literal); {
		case k[a] == hidden:
			result = hidden
		case k[a] == fraction:
			if result != hidden {
				result = fraction
			}
		case isLiteral && math.Abs(literal.Float) <= maxModest:
		case isLiteral || harmless == nil || !harmless(a):
			return unbounded
		}
	}
	return result
}
