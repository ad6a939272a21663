package passes

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
)

// ErrUnplaced is wrapped by the error that lists the nodes which every backend refused.
var ErrUnplaced = errors.New("no backend takes these nodes")

// A backendSet has a bit for each index in Options.Backends.
type backendSet uint64

const maxBackends = 64

func (s backendSet) first() int { return bits.TrailingZeros64(uint64(s)) }

// A home says where a node can run.
type home struct {
	// takers is one backend, or for a node that follows its users, all that take it.
	// A Reshape may have none, since it can rename a buffer instead.
	takers backendSet
	// refusals are those of the backends before the first taker.
	refusals []Refusal
}

// followsUsers reports whether n costs nothing to repeat, so that it can run wherever its result is needed.
func followsUsers(n *ir.Node) bool {
	class := ir.ClassOf(n.Op)
	return class == ir.ClassView || class == ir.ClassSource
}

func needsBackend(n *ir.Node) bool { return !isControl(n) && !n.Results[0].Const }

// A decomposition is a composite in the simpler ops that one backend lists.
type decomposition struct {
	*ir.Func
	operands []*ir.Value
}

// place gives each node a home, and decomposes the composites whose backend takes only their pieces.
func place(c *compilation, m *ir.Module) (*ir.Module, error) {
	if len(c.Backends) == 0 || len(c.Backends) > maxBackends {
		return nil, fmt.Errorf("needs from 1 to %d backends, not %d", maxBackends, len(c.Backends))
	}
	var nodes []*ir.Node
	eachNode(m, func(n *ir.Node) {
		if needsBackend(n) {
			nodes = append(nodes, n)
		}
	})
	c.homes = make(map[*ir.Node]home, len(nodes))
	decomposed := map[*ir.Node]decomposition{}
	for i := range c.Backends {
		open := slices.DeleteFunc(slices.Clone(nodes), func(n *ir.Node) bool { return c.homes[n].takers != 0 && !followsUsers(n) })
		if err := c.offer(i, open, decomposed); err != nil {
			return nil, err
		}
	}
	if err := c.homeless(nodes); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if !followsUsers(n) { // partition reports the others, if they turn out to run on their own
			c.refusals = append(c.refusals, c.homes[n].refusals...)
		}
	}
	// Nodes are copied without simplifying, which could make one that no backend was asked about.
	rehome := func(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
		results := b.Node(n.Op, args...)
		c.homes[results[0].Def] = c.homes[n]
		return results
	}
	return rules(func(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
		if d, ok := decomposed[n]; ok {
			return r.Inline(d.Func, r.nowAll(d.operands), rehome)[0]
		}
		if slices.Equal(args, n.Args) {
			return nil
		}
		return rehome(&r.Builder, n, args)[0]
	})(c, m)
}

// offer records which of nodes backend i takes, whole or decomposed, and why it takes no others.
func (c *compilation) offer(i int, nodes []*ir.Node, decomposed map[*ir.Node]decomposition) error {
	backend := &c.Backends[i]
	pieces := map[*ir.Node]decomposition{}
	var asked []*ir.Node
	for _, n := range nodes {
		if is[ir.Composite](n.Op) && !backend.lists(n) {
			pieces[n] = backend.decompose(n)
			asked = append(asked, pieces[n].Nodes...)
		} else {
			asked = append(asked, n)
		}
	}
	reasons, err := backend.ask(slices.DeleteFunc(asked, func(n *ir.Node) bool { return !needsBackend(n) }))
	if err != nil {
		return fmt.Errorf("backend %s: %w", backend.Name, err)
	}
	for _, n := range nodes {
		reason := reasons[n]
		if d, ok := pieces[n]; ok {
			if reason = c.placePieces(i, d, reasons); reason == "" {
				decomposed[n] = d
			}
		}
		h := c.homes[n]
		if reason == "" {
			h.takers |= 1 << i
		} else if h.takers == 0 {
			h.refusals = append(h.refusals, Refusal{n.Origin, ir.Name(n.Op), backend.Name, reason})
		}
		c.homes[n] = h
	}
	return nil
}

// placePieces puts the nodes of d on backend i, or returns why it cannot take them all.
func (c *compilation) placePieces(i int, d decomposition, reasons map[*ir.Node]string) string {
	for _, piece := range d.Nodes {
		if reasons[piece] == "" {
			c.homes[piece] = home{takers: 1 << i}
		} else if !is[ir.Reshape](piece.Op) {
			return fmt.Sprintf("it is not implemented whole, and for the %s in it: %s", ir.Name(piece.Op), reasons[piece])
		}
	}
	return ""
}

// homeless returns an error that lists the nodes that no backend takes, if there are any.
func (c *compilation) homeless(nodes []*ir.Node) error {
	var list strings.Builder
	for _, n := range nodes {
		if h := c.homes[n]; h.takers == 0 && !is[ir.Reshape](n.Op) {
			fmt.Fprintf(&list, "\n  %s in %v", ir.Name(n.Op), n.Origin)
			for _, refusal := range h.refusals {
				fmt.Fprintf(&list, "\n    %s: %s", refusal.Backend, refusal.Reason)
			}
		}
	}
	if list.Len() > 0 {
		return fmt.Errorf("%w:%s", ErrUnplaced, &list)
	}
	return nil
}

// lists reports whether the backend names n's op and, for attention, covers its scores.
func (b *Backend) lists(n *ir.Node) bool {
	if op, ok := n.Op.(ir.Attention); ok && slices.ContainsFunc(op.Score.Nodes, func(n *ir.Node) bool { return !b.Covers(n) }) {
		return false
	}
	return slices.Contains(b.Ops, ir.Name(n.Op))
}

func (b *Backend) decompose(n *ir.Node) decomposition {
	o := outliner{backend: b}
	f := ir.Decompose(o.function(n), b.lists)
	return decomposition{f, o.operands}
}

// ask returns the reason for each of nodes that the backend refuses.
func (b *Backend) ask(nodes []*ir.Node) (map[*ir.Node]string, error) {
	reasons := map[*ir.Node]string{}
	var questions []*ir.Func
	askers := map[string][]*ir.Node{}
	var texts []string
	for _, n := range nodes {
		if !b.Covers(n) {
			reasons[n] = b.whyNotCovered(n)
		} else if b.Selective {
			f := (&outliner{backend: b, closed: true}).function(n)
			text := f.String()
			if askers[text] == nil {
				questions, texts = append(questions, f), append(texts, text)
			}
			askers[text] = append(askers[text], n)
		}
	}
	if len(questions) == 0 {
		return reasons, nil
	}
	answers, err := b.Accept(questions)
	if err != nil {
		return nil, err
	}
	if len(answers) != len(questions) {
		return nil, fmt.Errorf("gave %d answers about %d nodes, which is a bug in the backend", len(answers), len(questions))
	}
	for i, text := range texts {
		for _, n := range askers[text] {
			reasons[n] = answers[i]
		}
	}
	return reasons, nil
}

func (b *Backend) whyNotCovered(n *ir.Node) string {
	if b.lists(n) {
		for _, v := range slices.Concat(n.Args, n.Results) {
			if slices.Contains(b.DTypes, v.DType) {
				continue
			}
			reason := fmt.Sprintf("type %v is not supported", v.DType)
			if (v.DType == ir.F16 || v.DType == ir.BF16) && slices.Contains(b.DTypes, ir.F32) {
				reason += "; export the model in float32, or choose a --backend that has the type"
			}
			return reason
		}
	}
	return ir.Name(n.Op) + " is not implemented"
}
