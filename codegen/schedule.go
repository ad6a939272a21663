package codegen

import (
	"fmt"
	"maps"
	"slices"

	"modelc.dev/modelc/ir"
)

// maxReshapes bounds the reshapes that one index passes through. Each can multiply the index expression's size.
const maxReshapes = 4

// Schedule cuts f into stages. The values in stored get a buffer; so do others where that saves work.
// Of the composites, f may hold only those that the caller has a nest for.
func Schedule(f *ir.Func, stored map[*ir.Value]bool) *Program {
	s := &scheduler{
		Program: &Program{Func: f, Sizes: CountSizes(f), homes: map[*ir.Value]*Buffer{}},
		users:   f.Users(), stored: map[*ir.Value]bool{}, needs: map[*ir.Value]int{}, done: map[*ir.Value]bool{},
	}
	maps.Copy(s.stored, stored)
	copies := s.placeOperands()
	s.findRoots()
	for i, n := range f.Nodes {
		if v := n.Results[0]; (s.stored[v] || isAnchor(n)) && !s.done[v] {
			s.addStage(i)
		}
	}
	s.Stages = slices.DeleteFunc(append(s.Stages, copies...), func(stage *Stage) bool { return stage.Root.Shape.Elements().Is(0) })
	return s.Program
}

type scheduler struct {
	*Program
	users  map[*ir.Value][]*ir.Node
	stored map[*ir.Value]bool
	needs  map[*ir.Value]int  // one more than the position of the last root that a value depends on
	done   map[*ir.Value]bool // computed by a stage already
}

func isAnchor(n *ir.Node) bool {
	class := ir.ClassOf(n.Op)
	return class == ir.ClassReduction || class == ir.ClassContraction || class == ir.ClassSerial
}

func (s *scheduler) newBuffer(t ir.Type, operand int) *Buffer {
	b := &Buffer{Name: fmt.Sprintf("b%d", len(s.Buffers)), Type: t, Operand: operand}
	if operand < 0 {
		b.Offset, s.Scratch = s.Scratch, s.Scratch.Add(t.Bytes().RoundUp(64))
	}
	s.Buffers = append(s.Buffers, b)
	return b
}

// placeOperands gives the parameters and results their buffers.
// It returns the stages that fill results which repeat a parameter or another result.
func (s *scheduler) placeOperands() (copies []*Stage) {
	for i, v := range slices.Concat(s.Func.Params, s.Func.Results) {
		b := s.newBuffer(v.Type, i)
		if s.homes[v] != nil {
			copies = append(copies, &Stage{Root: v, Stores: map[*ir.Value]*Buffer{v: b}})
			continue
		}
		s.homes[v], s.stored[v] = b, true
	}
	return copies
}

// findRoots marks the values that are cheaper to store than to compute at each use.
func (s *scheduler) findRoots() {
	reshapes := map[*ir.Value]int{}
	for i, n := range s.Func.Nodes {
		v := n.Results[0]
		for _, a := range n.Args {
			s.needs[v] = max(s.needs[v], s.needs[a])
			reshapes[v] = max(reshapes[v], reshapes[a])
		}
		if _, ok := n.Op.(ir.Reshape); ok {
			reshapes[v]++
		}
		if reshapes[v] >= maxReshapes || s.costly(v) && s.rereads(v) {
			s.stored[v] = true
		}
		if s.stored[v] || isAnchor(n) {
			s.needs[v], reshapes[v] = i+1, 0
		}
	}
}

// costly reports whether getting an element of v takes more than a load.
func (s *scheduler) costly(v *ir.Value) bool {
	for !s.stored[v] && isFree(v.Def) {
		v = v.Def.Args[0]
	}
	return !s.stored[v] && !isAnchor(v.Def) && ir.ClassOf(v.Def.Op) != ir.ClassSource
}

// rereads reports whether v's users may ask for an element at several places in their nests.
// Elementwise users share one place, and so does a reduction with the users that it is fused with.
func (s *scheduler) rereads(v *ir.Value) bool {
	return slices.ContainsFunc(s.users[v], func(user *ir.Node) bool {
		if user == nil {
			return false
		}
		if _, ok := user.Op.(ir.Reduce); ok || ir.ClassOf(user.Op) == ir.ClassElementwise {
			return false
		}
		return len(s.users[v]) > 1 || isAnchor(user)
	})
}

// addStage adds the stage whose root is the node at the given position.
func (s *scheduler) addStage(position int) {
	root := s.Func.Nodes[position].Results[0]
	stage := &Stage{Root: root, Row: rowOf(root.Def), Stores: map[*ir.Value]*Buffer{}}
	s.fuse(stage, position)
	for _, n := range append([]*ir.Node{root.Def}, stage.Fused...) {
		v := n.Results[0]
		s.done[v] = true
		escapes := slices.ContainsFunc(s.users[v], func(user *ir.Node) bool { return user == nil || stage.members[user.Results[0]] == nil })
		if escapes || s.stored[v] {
			if s.homes[v] == nil {
				s.homes[v] = s.newBuffer(v.Type, -1)
			}
			stage.Stores[v] = s.homes[v]
		}
	}
	s.Stages = append(s.Stages, stage)
}

// rowOf returns the rows that n reduces, or nil if it is not a reduction of trailing axes.
func rowOf(n *ir.Node) *Row {
	op, ok := n.Op.(ir.Reduce)
	if !ok || len(op.Axes) == 0 || !n.Results[0].Shape[op.Axes[0]:].Elements().Is(1) {
		return nil
	}
	shape := n.Args[0].Shape
	return &Row{shape[:op.Axes[0]], shape[op.Axes[0]:]}
}
