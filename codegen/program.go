// Package codegen turns a partition into C-family source. It holds what all devices share: the cut into
// stages, index arithmetic, and the code for one element of any value. Sub-packages put loop nests around that.
//
// Most values are never stored. Code for an element is pulled through elementwise ops, views and moves until
// it reaches a buffer or something that the enclosing nest has computed. Indices are ir.Dim expressions over
// loop variables, so the arithmetic of a view and its inverse cancels before anything is printed.
package codegen

import "modelc.dev/modelc/ir"

// A Program is a function cut into stages, which run in order.
type Program struct {
	Func    *ir.Func
	Sizes   int // how many sizes Func has
	Stages  []*Stage
	Buffers []*Buffer
	Scratch ir.Dim // bytes

	homes map[*ir.Value]*Buffer // where later stages read a value
}

// A Buffer is memory that holds one value, dense and row-major.
type Buffer struct {
	Name    string
	Type    ir.Type
	Operand int    // its place among the parameters and results, or -1 for scratch
	Offset  ir.Dim // in scratch, a multiple of 64
}

// A Stage is one loop nest. It computes Root, then the nodes that are fused after it.
type Stage struct {
	Root   *ir.Value
	Fused  []*ir.Node // in order
	Stores map[*ir.Value]*Buffer

	// Row is set when Root reduces the trailing axes of a tensor. The nest then goes row by row, and Fused may
	// reduce the same rows again and spread the results back over them, as softmax and layer norm do.
	Row *Row

	members map[*ir.Value]*member
}

// Row describes the tensor whose rows a stage reduces.
type Row struct {
	Outer, Inner ir.Shape
}

// Shape returns the index space that the stage's nest covers.
func (s *Stage) Shape() ir.Shape {
	if s.Row != nil {
		return s.Root.Def.Args[0].Shape
	}
	return s.Root.Shape
}

// Anchor returns the node that the stage has to compute itself, or nil if it only copies a buffer.
func (p *Program) Anchor(s *Stage) *ir.Node {
	if s.members[s.Root] == nil {
		return nil
	}
	return s.Root.Def
}

// Home returns the buffer that holds v, or nil.
func (p *Program) Home(v *ir.Value) *Buffer { return p.homes[v] }

// isFree reports whether n's result is as cheap to read as its operand: n is a view, or widens a half type.
func isFree(n *ir.Node) bool {
	return ir.ClassOf(n.Op) == ir.ClassView || len(n.Args) == 1 && IsHalf(n.Args[0].DType)
}

// Underlying returns the value that v is a view of, or v, and the number of views between them.
// A cast from a half type counts as a view.
func Underlying(v *ir.Value) (base *ir.Value, views int) {
	for ; v.Def != nil && isFree(v.Def); views++ {
		v = v.Def.Args[0]
	}
	return v, views
}

// CountSizes returns one more than the highest size number in f.
func CountSizes(f *ir.Func) int {
	count := 0
	note := func(sizes []int) {
		for _, size := range sizes {
			count = max(count, size+1)
		}
	}
	for _, p := range f.Params {
		for _, d := range p.Shape {
			note(d.Sizes())
		}
	}
	for _, n := range f.Nodes {
		note(n.Sizes())
	}
	return count
}
