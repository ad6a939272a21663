package codegen

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// A member is a value that a stage computes. Each step of the stage's nest yields one element of each.
type member struct {
	// carrier is the operand whose index gives this value's. If it is nil, the index is the nest's own.
	carrier *ir.Value
	// view is the last view on the way from the root, if any. Members that agree on it are in step.
	view     *ir.Node
	reshapes int
	perRow   bool // has one element for each row of a Row stage
}

// fuse adds to stage the later nodes that can be computed in step with its root.
func (s *scheduler) fuse(stage *Stage, position int) {
	stage.members = map[*ir.Value]*member{stage.Root: {perRow: stage.Row != nil}}
	if ir.ClassOf(stage.Root.Def.Op) == ir.ClassSerial {
		return
	}
	notReady := func(a *ir.Value) bool { return stage.members[a] == nil && s.needs[a] > position }
	for _, n := range s.Func.Nodes[position+1:] {
		if m := s.join(stage, n); m != nil && !s.done[n.Results[0]] && !slices.ContainsFunc(n.Args, notReady) {
			stage.members[n.Results[0]] = m
			stage.Fused = append(stage.Fused, n)
		}
	}
	s.dropTrailingViews(stage)
}

// join returns how n would be a member of stage, or nil if it cannot be in step with it.
func (s *scheduler) join(stage *Stage, n *ir.Node) *member {
	first := slices.IndexFunc(n.Args, func(a *ir.Value) bool { return stage.members[a] != nil })
	if first < 0 {
		return nil
	}
	x, v := n.Args[first], n.Results[0]
	m := *stage.members[x]
	switch n.Op.(type) {
	case ir.Reshape, ir.Transpose:
		if _, ok := n.Op.(ir.Reshape); ok {
			m.reshapes++
		}
		if m.carrier, m.view = x, n; len(s.users[x]) > 1 || m.reshapes >= maxReshapes {
			return nil
		}
		return &m
	case ir.Reduce:
		if stage.Row == nil || m.view != nil || !x.Shape.Equal(stage.Shape()) || !v.Shape.Equal(stage.Root.Shape) {
			return nil
		}
		return &member{perRow: true}
	}
	if m.carrier = nil; ir.ClassOf(n.Op) != ir.ClassElementwise {
		return nil
	}
	for _, a := range n.Args {
		operand := stage.members[a]
		if operand != nil && operand.view != m.view {
			return nil
		}
		if operand != nil && a.Shape.Equal(v.Shape) {
			m.carrier, m.perRow = a, operand.perRow
		}
	}
	if m.carrier == nil { // it may spread a row's result back over the row
		if m.perRow = false; stage.Row == nil || m.view != nil || !v.Shape.Equal(stage.Shape()) {
			return nil
		}
	}
	return &m
}

// index returns the element of n's result that the nest yields at step, given that of each earlier member.
func (m *member) index(space *Space, n *ir.Node, step Index, at map[*ir.Value]Index) Index {
	if m.carrier == nil {
		return Project(step, n.Results[0].Shape)
	}
	switch op := n.Op.(type) {
	case ir.Reshape:
		return space.Reshape(at[m.carrier], m.carrier.Shape, op.Shape)
	case ir.Transpose:
		return ir.Permute(at[m.carrier], op.Perm)
	}
	return at[m.carrier]
}

// dropTrailingViews leaves views that only other stages use to those stages, which read through them for free.
func (s *scheduler) dropTrailingViews(stage *Stage) {
	for _, n := range slices.Backward(stage.Fused) {
		v := n.Results[0]
		needed := s.stored[v] || slices.ContainsFunc(s.users[v], func(user *ir.Node) bool { return stage.members[user.Results[0]] != nil })
		if !needed && isFree(n) {
			delete(stage.members, v)
		}
	}
	stage.Fused = slices.DeleteFunc(stage.Fused, func(n *ir.Node) bool { return stage.members[n.Results[0]] == nil })
}
