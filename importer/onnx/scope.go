package onnx

import (
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// A scope lowers one graph: the main one, a subgraph, or one expansion of a local function.
type scope struct {
	im      *importing
	b       *ir.Builder
	graph   *graph
	values  map[string]*ir.Value // nil for an omitted input of a function
	opset   int64
	depth   int
	caller  []*attribute // what references to attributes resolve to, inside a function
	guarded bool         // whether a run may skip the graph
}

func (im *importing) lowerMain(inputs []string) *ir.Func {
	im.statics, im.lowered = newStatics(im.sizes), 0
	s := &scope{im: im, b: new(ir.Builder), graph: im.graph, values: map[string]*ir.Value{}, opset: im.opset, depth: 1}
	for i, name := range inputs {
		s.values[name] = s.b.Param(im.sizes.inputs[i])
	}
	for name, t := range im.options.Consts {
		s.b.Origin = &ir.Origin{Name: name, Op: "input"}
		s.values[name] = s.b.Apply(eval.Weight(t))
	}
	return s.b.Func(s.lower()...)
}

// child returns the scope of a graph inside s, with no values yet.
func (s *scope) child(g *graph) *scope {
	inner := *s
	inner.graph, inner.values = g, map[string]*ir.Value{}
	inner.depth++
	checkDepth(inner.depth)
	return &inner
}

// lower lowers the graph, whose inputs and captured values are bound, and returns its outputs.
func (s *scope) lower() []*ir.Value {
	outer := s.b.Origin
	for _, n := range s.graph.order {
		within(n.origin.String, func() { s.lowerNode(n) })
	}
	s.b.Origin = outer
	results := make([]*ir.Value, len(s.graph.outputs))
	for i, out := range s.graph.outputs {
		results[i] = s.value(out.name)
		require(results[i] != nil, "output %q has no value", out.name)
	}
	return results
}

// value returns the named value. An initializer is checked, and its file opened, only when it is first used.
func (s *scope) value(name string) *ir.Value {
	v, bound := s.values[name]
	if t := s.graph.initializers[name]; !bound && t != nil {
		user := s.b.Origin
		s.b.Origin = &ir.Origin{Name: name, Op: "initializer"}
		v = s.b.Apply(s.im.weight(t))
		s.values[name], s.b.Origin = v, user
	}
	return v
}

func (s *scope) lowerNode(n *node) {
	s.im.lowered++
	checkNodes(s.im.lowered)
	origin := n.origin // a copy, so that the module does not keep the file's structure alive
	s.b.Origin = &origin
	c := &call{Builder: s.b, node: s.resolve(n), scope: s, sizes: s.im.sizes, args: make([]*ir.Value, len(n.inputs))}
	for i, name := range n.inputs {
		if name != "" {
			c.args[i] = s.value(name)
		}
	}
	var results []*ir.Value
	if fn := s.im.functions[n.op]; fn != nil {
		results = c.expand(fn)
	} else {
		if c.node != n { // the survey did not know the attributes' values
			reason := s.im.refusal(c.node, s.opset)
			require(reason == "", "%s", reason)
		}
		results = s.im.operators[n.op.name].lower(c)
	}
	for i, name := range n.outputs {
		if c.wants(i) {
			require(i < len(results) && results[i] != nil, "output %d (%q) is not supported; export without it", i, name)
			s.values[name] = results[i]
		}
	}
}

// resolve returns n with the caller's attributes in place of references to them.
func (s *scope) resolve(n *node) *node {
	if !slices.ContainsFunc(n.attributes, func(a *attribute) bool { return a.ref != "" }) {
		return n
	}
	resolved := *n
	resolved.attributes = nil
	for _, a := range n.attributes {
		if a.ref == "" {
			resolved.attributes = append(resolved.attributes, a)
		} else if given := findAttribute(s.caller, a.ref); given != nil {
			require(given.graph == nil, "passing a graph to a function as attribute %q is not supported", a.ref)
			renamed := *given
			renamed.name = a.name
			resolved.attributes = append(resolved.attributes, &renamed)
		}
	}
	return &resolved
}

// expand lowers a call of a local function in place.
func (c *call) expand(fn *function) []*ir.Value {
	require(len(c.args) <= len(fn.inputs), "the function takes at most %d inputs, not %d", len(fn.inputs), len(c.args))
	body := c.scope.child(&fn.graph)
	body.opset, body.caller = fn.opset, slices.Concat(c.attributes, fn.defaults)
	for i, in := range fn.inputs {
		body.values[in.name] = c.optional(i)
	}
	return body.lower()
}
