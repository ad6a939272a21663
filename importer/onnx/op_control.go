package onnx

import (
	"slices"

	"modelc.dev/modelc/ir"
)

func controlOps() table {
	return table{
		"If":   {1, "then_branch else_branch", lowerIf},
		"Loop": {variadic, "body", lowerLoop},
	}
}

// A closure holds the values that a node's subgraphs use from outside. Functions in the IR are closed, so these
// become operands, except for Const ones, which each function computes for itself so that they stay weights.
type closure struct {
	*call
	names    []string
	operands []*ir.Value
}

func (c *call) closure(graphs ...*graph) closure {
	cl := closure{call: c}
	seen := map[string]bool{}
	for _, g := range graphs {
		for _, name := range g.free {
			if v := c.scope.value(name); v != nil && !v.Const && !seen[name] {
				cl.names, cl.operands, seen[name] = append(cl.names, name), append(cl.operands, v), true
			}
		}
	}
	return cl
}

// enter returns a scope for g with a builder of its own, whose parameters are the closure's operands.
func (cl closure) enter(g *graph) (*scope, []*ir.Value) {
	s := cl.scope.child(g)
	s.b, s.guarded = &ir.Builder{Origin: cl.Origin}, true
	inner := map[string]*ir.Value{}
	params := declareLike(s.b, cl.operands)
	for i, p := range params {
		inner[cl.names[i]], s.im.statics.captured[p] = p, cl.operands[i]
	}
	for _, name := range g.free {
		s.values[name] = inner[name]
		if v := cl.scope.value(name); v != nil && v.Const {
			s.values[name] = s.b.Inline(ir.Extract(v), nil, nil)[0]
		}
	}
	return s, params
}

func declareLike(b *ir.Builder, values []*ir.Value) []*ir.Value {
	params := make([]*ir.Value, len(values))
	for i, v := range values {
		params[i] = b.Param(v.Type)
	}
	return params
}

// subgraph returns a graph attribute, which must have the given numbers of inputs and outputs.
func (c *call) subgraph(name string, inputs, outputs int) *graph {
	g := c.attribute(name, kindGraph).graph
	require(len(g.inputs) == inputs && len(g.outputs) == outputs,
		"%s has %d inputs and %d outputs, not %d and %d", name, len(g.inputs), len(g.outputs), inputs, outputs)
	return g
}

// lowerIf lowers only the branch that is taken if the condition follows from constants and sizes. Exporters write
// such tests around squeezing, where the branches differ in rank.
func lowerIf(c *call) []*ir.Value {
	condition := c.Reshape(c.in(0))
	yes, no := c.subgraph("then_branch", 0, len(c.outputs)), c.subgraph("else_branch", 0, len(c.outputs))
	if known, ok := c.scope.im.statics.of(condition); ok {
		taken := c.scope.child(yes)
		if known[0].Is(0) {
			taken = c.scope.child(no)
		}
		for _, name := range taken.graph.free {
			taken.values[name] = c.scope.value(name)
		}
		return taken.lower()
	}
	cl := c.closure(yes, no)
	branch := func(g *graph) *ir.Func {
		s, _ := cl.enter(g)
		return s.b.Func(s.lower()...)
	}
	op := ir.If{Then: branch(yes), Else: branch(no)}
	a, b := ir.Types(op.Then.Results), ir.Types(op.Else.Results)
	require(slices.EqualFunc(a, b, ir.Type.Equal),
		"branches with different result types, %v and %v, are not supported; decide the condition with --dim or --const", a, b)
	return c.Node(op, append([]*ir.Value{condition}, cl.operands...)...)
}

// lowerLoop makes a While whose state is the captured values, then the trip limit, the trip count, the condition
// and the carried values.
func lowerLoop(c *call) []*ir.Value {
	require(c.optional(0) != nil || c.optional(1) != nil, "has neither a trip count nor a condition, so it never ends")
	var carried []*ir.Value
	for i := 2; i < len(c.args); i++ {
		carried = append(carried, c.in(i))
	}
	require(len(c.outputs) >= len(carried), "has %d outputs for %d carried values", len(c.outputs), len(carried))
	g := c.subgraph("body", 2+len(carried), 1+len(c.outputs))
	for i := len(carried); i < len(c.outputs); i++ {
		require(!c.wants(i), "scan output %q is not supported; carry a tensor of fixed shape and scatter into it", c.outputs[i])
	}
	scalar := func(i int, absent ir.Literal) *ir.Value {
		if c.optional(i) == nil {
			return c.Apply(absent)
		}
		return c.Reshape(c.in(i))
	}
	const limit, count, condition = 0, 1, 2
	start := append([]*ir.Value{scalar(0, ir.Min.Identity(ir.I64)), c.index(ir.Int(0)), scalar(1, ir.Number(ir.Bool, 1))}, carried...)
	cl := c.closure(g)

	test := &ir.Builder{Origin: c.Origin}
	state := declareLike(test, slices.Concat(cl.operands, start))[len(cl.operands):]
	proceed := test.Apply(ir.Lt, state[count], state[limit])
	if c.optional(1) != nil { // otherwise the body's condition is ignored
		proceed = test.Apply(ir.And, proceed, state[condition])
	}

	s, captured := cl.enter(g)
	state = declareLike(s.b, start)
	for i, in := range g.inputs {
		v := state[count+i]
		if count+i <= condition {
			v = s.b.Raise(v, len(in.dims)) // some exporters declare these as vectors of one
		}
		s.values[in.name] = v
	}
	results := s.lower()
	next := results[1 : 1+len(carried)]
	require(slices.EqualFunc(ir.Types(next), ir.Types(carried), ir.Type.Equal),
		"carried values that change type, from %v to %v, are not supported; give them a fixed shape", ir.Types(carried), ir.Types(next))
	counters := []*ir.Value{state[limit], s.b.Apply(ir.Add, state[count], s.b.Like(state[count], 1)), s.b.Reshape(results[0])}

	op := ir.While{Cond: test.Func(proceed), Body: s.b.Func(slices.Concat(captured, counters, next)...)}
	return c.Node(op, slices.Concat(cl.operands, start)...)[len(captured)+len(counters):]
}
