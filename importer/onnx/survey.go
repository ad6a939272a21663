package onnx

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelc.dev/modelc/ir"
)

// A surveyor orders the nodes that a model's outputs need, and collects those that cannot be lowered.
type surveyor struct {
	*importing
	refused []string
	active  map[*function]bool // being surveyed
}

// survey fills in the order, needed and free fields of every graph that the outputs need.
func (im *importing) survey() {
	s := surveyor{importing: im, active: map[*function]bool{}}
	s.closedGraph(im.graph, im.opset, 1)
	switch len(s.refused) {
	case 0:
	case 1:
		ir.Failf("%s", s.refused[0])
	default:
		ir.Failf("%d nodes are not supported:\n  %s", len(s.refused), strings.Join(s.refused, "\n  "))
	}
}

func (s *surveyor) closedGraph(g *graph, opset int64, depth int) {
	require(opset == 0 || opset >= MinOpset && opset <= MaxOpset,
		"opset %d is not supported, only %d to %d; export for one of those, or use onnx.version_converter", opset, MinOpset, MaxOpset)
	if s.walk(g, opset, depth); len(g.free) > 0 {
		ir.Failf("%q is used, but no node, input or initializer defines it", g.free[0])
	}
}

func (s *surveyor) walk(g *graph, opset int64, depth int) {
	checkDepth(depth)
	producers := g.producers()
	g.needed = make(map[string]bool, len(producers))
	done := make(map[*node]bool, len(g.nodes)) // false while its operands are being visited
	var need func(name string)
	need = func(name string) {
		n, defined := producers[name]
		if !defined && !g.needed[name] {
			g.free = append(g.free, name)
		}
		g.needed[name] = true
		finished, seen := done[n]
		if n == nil || finished {
			return
		}
		if seen {
			ir.Failf("%v depends on its own output %q: the graph has a cycle", &n.origin, name)
		}
		done[n] = false
		for _, in := range slices.Concat(n.inputs, s.subgraphs(n, opset, depth)) {
			if in != "" {
				need(in)
			}
		}
		s.check(n, opset, depth)
		done[n] = true
		g.order = append(g.order, n)
	}
	for _, out := range g.outputs {
		need(out.name)
	}
}

// producers maps each name that g defines to its node, or to nil for an input or initializer.
func (g *graph) producers() map[string]*node {
	producers := make(map[string]*node, len(g.nodes)+len(g.initializers))
	define := func(name string, n *node) {
		if _, taken := producers[name]; taken {
			ir.Failf("%q is defined twice", name)
		}
		producers[name] = n
	}
	for _, in := range g.inputs {
		define(in.name, nil)
	}
	for name := range g.initializers {
		producers[name] = nil
	}
	for _, n := range g.nodes {
		for _, out := range n.outputs {
			if out != "" {
				define(out, n)
			}
		}
	}
	return producers
}

// subgraphs surveys the graphs among n's attributes, and returns the names that they capture.
func (s *surveyor) subgraphs(n *node, opset int64, depth int) []string {
	var captured []string
	for _, a := range n.attributes {
		if a.graph != nil {
			s.walk(a.graph, opset, depth+1)
			captured = append(captured, a.graph.free...)
		}
	}
	return captured
}

func (s *surveyor) check(n *node, opset int64, depth int) {
	fn := s.functions[n.op]
	if fn == nil {
		if reason := s.refusal(n, opset); reason != "" {
			s.refused = append(s.refused, fmt.Sprintf("%v: %s", &n.origin, reason))
		}
		return
	}
	require(!s.active[fn], "%v: the function calls itself", &n.origin)
	if fn.needed == nil {
		s.active[fn] = true
		s.closedGraph(&fn.graph, fn.opset, depth+1)
		s.active[fn] = false
	}
}

// refusal says why n, which calls no local function, cannot be lowered whatever its operands are. It is empty if
// there is no such reason.
func (im *importing) refusal(n *node, opset int64) string {
	op, known := im.operators[n.op.name]
	switch {
	case n.op.domain != "":
		return "ops of this domain are not supported; export with standard ONNX ops, without a runtime's optimiser"
	case !known:
		return "the op is not supported; express it with the ops that docs/onnx.md lists"
	case opset == 0:
		return "the model imports no opset of the default domain; export it again"
	case len(n.inputs) > op.inputs:
		return fmt.Sprintf("the op takes at most %d inputs, not %d", op.inputs, len(n.inputs))
	}
	for _, a := range n.attributes {
		values, known := op.attribute(a.name)
		if !known {
			return fmt.Sprintf("attribute %q is not supported; export without it", a.name)
		}
		value := a.text
		if len(a.ints) > 0 {
			value = strconv.FormatInt(a.ints[0], 10)
		}
		if values != nil && a.ref == "" && !slices.Contains(values, value) {
			return fmt.Sprintf("%s=%s is not supported; use %s", a.name, printable(value), strings.Join(values, " or "))
		}
	}
	return ""
}
