package passes

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// A group is the nodes of one partition, less the views that it repeats. Only its root's result is used outside
// it. So a path that leaves a group never comes back, and no choice of groups can make a cycle.
type group struct {
	backend int
	anchor  *ir.Node // its contraction, reduction or serial op, if it has one
	root    *ir.Node
	size    int
}

// A member is what the partitioner knows of a node that needs a backend.
type member struct {
	*ir.Node
	index  int        // in the function
	fusers backendSet // those of its takers that fuse its class
	group  *group     // nil for a node that each partition which needs it repeats

	repeatable  bool // it is a view, a source, or a Cast of what follows from sizes alone
	generated   bool // it follows from sizes alone, through repeatable nodes
	chain       int  // how many repeatable nodes in a row end here
	feedsAnchor bool // its result goes into an anchor, directly or through views
	unmarked    int  // the longest run of unmarked nodes that ends here
	cut         bool // it ends a long run, and joins no user
	stored      bool // its result is in a buffer

	demand // of its users
}

// A cutter partitions one function.
type cutter struct {
	*compilation
	*rewriter
	order   []*member
	members map[*ir.Node]*member
}

// partition replaces all the nodes that need a backend with Launches, but for Reshapes of what is in a buffer.
// Anchors first take the nodes that follow them; what is left then joins its users, from the results backwards.
func partition(c *compilation, m *ir.Module) (*ir.Module, error) {
	return eachFunc(m, func(r *rewriter) *ir.Func {
		cut := cutter{compilation: c, rewriter: r, members: make(map[*ir.Node]*member, len(r.old.Nodes))}
		cut.survey()
		cut.growEpilogues()
		cut.markRuns()
		cut.joinUsers()
		return r.rewrite(cut.emit)
	}), nil
}

func (c *cutter) survey() {
	for i, n := range c.old.Nodes {
		if !needsBackend(n) {
			continue
		}
		m := &member{Node: n, index: i, repeatable: followsUsers(n), generated: len(n.Args) == 0}
		if len(n.Args) == 1 && c.members[n.Args[0].Def] != nil {
			operand := c.members[n.Args[0].Def]
			m.generated = operand.generated && (m.repeatable || is[ir.Cast](n.Op))
			m.repeatable = m.repeatable || m.generated
			m.chain = operand.chain
		}
		if m.chain++; !m.repeatable {
			m.chain = 0
		}
		class := ir.ClassOf(n.Op)
		if class == ir.ClassSource { // computed from each element's position
			class = ir.ClassElementwise
		}
		for b, backend := range c.Backends {
			if slices.Contains(backend.Fuses, class) {
				m.fusers |= c.homes[n].takers & (1 << b)
			}
		}
		c.order, c.members[n] = append(c.order, m), m
	}
	for _, m := range slices.Backward(c.order) {
		if isAnchor(m.Node) || m.feedsAnchor && ir.ClassOf(m.Op) == ir.ClassView {
			for _, a := range m.Args {
				if operand := c.members[a.Def]; operand != nil {
					operand.feedsAnchor = true
				}
			}
		}
	}
}

func isAnchor(n *ir.Node) bool {
	class := ir.ClassOf(n.Op)
	return class == ir.ClassContraction || class == ir.ClassReduction || class == ir.ClassSerial
}

// found makes m the first node of a new group.
func (c *cutter) found(m *member) *group {
	h := c.homes[m.Node]
	if followsUsers(m.Node) {
		c.refusals = append(c.refusals, h.refusals...)
	}
	g := &group{backend: h.takers.first(), root: m.Node}
	g.add(m)
	return g
}

func (g *group) add(m *member) {
	m.group = g
	g.size++
}

func (m *member) fusesOn(backend int) bool { return m.fusers&(1<<backend) != 0 }

// emit is the rule that replaces each group's root with a Launch.
func (c *cutter) emit(r *rewriter, n *ir.Node, args []*ir.Value) *ir.Value {
	inside := func(v *ir.Value) bool { return c.members[v.Def] != nil && !c.members[v.Def].stored }
	m := c.members[n]
	g := m.group
	switch {
	case g == nil && is[ir.Reshape](n.Op) && !inside(n.Args[0]):
		// Outside it is free, and partitions are equal whatever shape their neighbours give the buffer.
		m.stored = true
		return r.Apply(n.Op, args...)
	case g == nil || g.root != n:
		return n.Results[0] // only outliners will look at it
	}
	m.stored = true
	backend := &c.Backends[g.backend]
	o := outliner{inside: inside, backend: backend, closed: true}
	f := o.function(n)
	if g.anchor != nil {
		r.Origin = g.anchor.Origin
	}
	return r.Node(ir.Launch{Backend: backend.Name, Func: f, Sizes: o.sizes}, r.nowAll(o.operands)...)[0]
}
