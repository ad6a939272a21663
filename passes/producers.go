package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// Long runs of elementwise and move nodes are cut by their content. One node in markOdds is marked, by a hash of
// the markWindow nodes before it, and a mark that follows minRun unmarked nodes is a cut. An edit therefore
// moves no cut further away than those. Only a stretch without a cut, as when all nodes are alike, is cut by count.
const (
	minRun     = 16 // the activations and masks in real models are shorter, and so stay whole
	markOdds   = 16 // gives the most cuts for that minRun: one in 45 nodes
	markWindow = 4
	maxGroup   = 128
)

// maxChain bounds the views in a row that each of their users repeats. Grouped-query attention has five.
const maxChain = 8

// A frame is one way in which a partition steps through a value: its root's own, or that of one operand of a
// node that rearranges elements. A value used in one frame only is computed once if it is fused.
// The zero frame stands for any use that would not let it fuse.
type frame struct {
	group   *group
	through *ir.Node
	operand int
}

// A demand sums up what a node's users need of its result.
type demand struct {
	used     bool
	frame    frame      // the one that all share, or the zero frame
	backends backendSet // those that would have to repeat the node
	buffer   bool       // a user cannot fuse with it at all
}

func (c *cutter) need(v *ir.Value, d demand) {
	m := c.members[v.Def]
	if m == nil {
		return
	}
	if m.used && m.frame != d.frame {
		d.frame = frame{}
	}
	m.demand = demand{true, d.frame, m.backends | d.backends, m.buffer || d.buffer}
}

// joinUsers settles the nodes that no anchor took, each after all of its users.
func (c *cutter) joinUsers() {
	for _, v := range c.old.Results {
		c.need(v, demand{buffer: true})
	}
	for _, n := range slices.Backward(c.old.Nodes) {
		d := demand{buffer: true}
		if m := c.members[n]; m != nil {
			d = c.settle(m)
		}
		for i, a := range n.Args {
			c.need(a, demand{frame: d.frame.ofOperand(n, i), backends: d.backends, buffer: d.buffer})
		}
	}
}

// settle decides where m runs, and returns what that demands of its operands, with m's own frame.
func (c *cutter) settle(m *member) demand {
	f := m.frame
	switch {
	case m.group != nil:
		f = frame{}
		// A reduction reads each element once. Other anchors read them many times, so they take only views.
		if ir.ClassOf(m.Op) == ir.ClassReduction && !is[ir.Pool](m.Op) {
			f.group = m.group
		}
	case m.repeatable && !m.buffer && m.backends&^m.fusers == 0 && m.chain%maxChain != 0:
		return m.demand
	case is[ir.Reshape](m.Op):
		return demand{buffer: true}
	case !m.repeatable && !m.buffer && !m.cut && f.group != nil && f.group.size < maxGroup && m.fusesOn(f.group.backend):
		f.group.add(m)
	default:
		f = frame{group: c.found(m)}
	}
	if !m.fusesOn(m.group.backend) {
		return demand{buffer: true}
	}
	return demand{frame: f, backends: 1 << m.group.backend}
}

// markRuns finds the cuts in long runs.
func (c *cutter) markRuns() {
	for _, m := range c.order {
		if isAnchor(m.Node) {
			continue
		}
		for _, a := range m.Args {
			if operand := c.members[a.Def]; operand != nil {
				m.unmarked = max(m.unmarked, operand.unmarked)
			}
		}
		switch {
		case m.repeatable:
		case (surroundings(m.Results[0], markWindow)>>32)%markOdds == 0: // FNV mixes its low bits poorly
			m.cut, m.unmarked = m.unmarked >= minRun, 0
		default:
			m.unmarked++
		}
	}
}

// ofOperand returns the frame in which n, itself in f, steps through operand i:
// the zero frame if it may read an element more than once.
func (f frame) ofOperand(n *ir.Node, i int) frame {
	if f.group == nil {
		return frame{}
	}
	operand, result := n.Args[i], n.Results[0]
	once := i == 0
	switch {
	case ir.ClassOf(n.Op) == ir.ClassElementwise && sameCount(operand, result):
		return f
	case ir.ClassOf(n.Op) == ir.ClassElementwise || is[ir.Broadcast](n.Op):
		once = false
	case is[ir.Gather](n.Op):
		once = result.Shape.Elements().AtMost(operand.Shape.Elements())
	case is[ir.Concat](n.Op):
		once = true
	}
	if !once {
		return frame{}
	}
	return frame{f.group, n, i}
}
