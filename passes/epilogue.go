package passes

import (
	"cmp"
	"slices"

	"modelc.dev/modelc/ir"
)

// maxEpilogue bounds the nodes that follow an anchor into its partition, where they are compiled into its
// innermost loop. A bias, a decomposed GELU, a residual and the views between them come to about twenty.
const maxEpilogue = 32

// growEpilogues gives each anchor a group, with the nodes that can work on its elements as it produces them.
func (c *cutter) growEpilogues() {
	type claim struct {
		*member
		hash uint64
	}
	var claims []claim
	for _, m := range c.order {
		if isAnchor(m.Node) {
			claims = append(claims, claim{m, surroundings(m.Results[0], 2)})
		}
	}
	// The earlier claim gets a node that two anchors could take, such as a residual Add. Their own surroundings
	// decide which that is; only between lookalikes does the order of that node's operands.
	late := func(m *member) int {
		if ir.ClassOf(m.Op) == ir.ClassContraction {
			return 0
		}
		return 1
	}
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(late(a.member)-late(b.member), cmp.Compare(a.hash, b.hash), a.index-b.index)
	})
	for _, anchor := range claims {
		g := c.found(anchor.member)
		if g.anchor = anchor.Node; anchor.fusesOn(g.backend) {
			c.growEpilogue(g)
		}
	}
}

// growEpilogue follows the uses of g's anchor in the function's order. Whenever they have all led into one
// node, that node can be the root, so the nodes up to it join: a chain one by one, a diamond at once.
func (c *cutter) growEpilogue(g *group) {
	var open, trial []*member // uses not yet followed; nodes since the root
	for last := g.anchor; g.size+len(trial) <= maxEpilogue; {
		users := c.users(last.Results[0])
		if len(users) > maxEpilogue {
			return
		}
		for _, user := range users {
			if c.members[user] == nil { // a result of the function, or a control op
				return
			}
			open = append(open, c.members[user])
		}
		if len(open) == 0 {
			return
		}
		m := slices.MinFunc(open, func(a, b *member) int { return a.index - b.index })
		open = slices.DeleteFunc(open, func(use *member) bool { return use == m })
		// A Transpose on one side of a diamond would need two of the anchor's elements at once.
		inPlace := ir.ClassOf(m.Op) == ir.ClassElementwise || is[ir.Reshape](m.Op) || is[ir.Transpose](m.Op) && len(open) == 0
		fits := inPlace && sameCount(m.Results[0], g.anchor.Results[0]) || revisitsRows(m.Node, g.anchor)
		if !fits || m.group != nil || !m.fusesOn(g.backend) {
			return
		}
		last, trial = m.Node, append(trial, m)
		if len(open) == 0 && g.canEndAt(m) {
			for _, m := range trial {
				g.add(m)
			}
			g.root, trial = m.Node, nil
		}
	}
}

// revisitsRows reports whether n goes over the rows that anchor reduced once more, as a normalisation does.
// Each is then still in the cache.
func revisitsRows(n, anchor *ir.Node) bool {
	reduce, ok := anchor.Op.(ir.Reduce)
	if !ok || ir.ClassOf(n.Op) != ir.ClassElementwise {
		return false
	}
	rows := anchor.Args[0]
	return rows.Rank() > 1 && slices.Equal(reduce.Axes, []int{rows.Rank() - 1}) && n.Results[0].Shape.Equal(rows.Shape)
}

// canEndAt reports whether m makes a good root. A Reshape is free outside. A Transpose on the way to another
// anchor is better left to that one, which gathers its operands anyway; but attention writes whole rows of a
// head, and can put them anywhere.
func (g *group) canEndAt(m *member) bool {
	if is[ir.Transpose](m.Op) {
		return !m.feedsAnchor || is[ir.Attention](g.anchor.Op)
	}
	return !is[ir.Reshape](m.Op)
}

// surroundings hashes the nodes that lead to v, as far back as depth. Of a Const, only the type counts.
func surroundings(v *ir.Value, depth int) uint64 {
	// A node with many operands ends the search, which keeps its cost constant.
	if depth == 0 || v.Const || v.Def == nil || isControl(v.Def) || len(v.Def.Args) > 4 {
		return fingerprint("", v.Type, 0)
	}
	return structure(v.Def, func(a *ir.Value) uint64 { return surroundings(a, depth-1) })
}
