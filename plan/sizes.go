package plan

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// maxBytes bounds a buffer: MaxElements of the widest type, with room to spare for padded scratch.
const maxBytes = ir.MaxElements << 6

// arithmetic is the state of turning one entry's Dims into steps. What follows from the inputs' shapes is computed
// once, before the body. What follows from a Measure is computed in the body, just before it is needed.
type arithmetic struct {
	derive, checks []step
	given          map[int]bool   // the sizes that are dimensions of inputs
	measured       map[int]bool   // those that a step so far measures
	results        map[step]int64 // the value that holds each operation's result
	always         map[step]bool  // the steps in derive and checks
	current        map[step]bool  // those in the body that are sure to have run since a size last changed
}

func newArithmetic(inputs []*ir.Value) arithmetic {
	a := arithmetic{
		given: map[int]bool{}, measured: map[int]bool{},
		results: map[step]int64{}, always: map[step]bool{}, current: map[step]bool{},
	}
	for _, v := range inputs {
		for _, d := range v.Shape {
			if size, ok := d.AsSym(); ok {
				a.given[size] = true
			}
		}
	}
	return a
}

// forget makes the body compute again whatever it needs. It is for a point where paths join or a size changes.
func (a *arithmetic) forget() { a.current = map[step]bool{} }

func (p *planner) constant(k int64) int64 {
	if _, ok := p.constants[k]; !ok {
		p.constants[k] = p.values.add(k)
	}
	return p.constants[k]
}

// pin replaces the sizes that can have only one value.
func (p *planner) pin(d ir.Dim) ir.Dim {
	pinned := func(size int) bool {
		if size >= len(p.module.Sizes) {
			ir.Failf("the module has no size s%d", size)
		}
		return p.module.Sizes[size].Min == p.module.Sizes[size].Max
	}
	if !slices.ContainsFunc(d.Sizes(), pinned) {
		return d
	}
	return d.Subst(func(size int) ir.Dim {
		if pinned(size) {
			return ir.Int(p.module.Sizes[size].Min)
		}
		return ir.Sym(size)
	})
}

func (e *entryPlanner) dependsOnData(dims ...ir.Dim) bool {
	return slices.ContainsFunc(dims, func(d ir.Dim) bool {
		return slices.ContainsFunc(e.pin(d).Sizes(), func(size int) bool { return !e.given[size] })
	})
}

// value returns the value that holds d when the next step runs.
func (e *entryPlanner) value(d ir.Dim) int64 {
	type operand struct {
		value int64
		early bool // it follows from the inputs' shapes
	}
	return ir.FoldDim(e.pin(d),
		func(k int64) operand { return operand{e.constant(k), true} },
		func(size int) operand {
			if !e.given[size] && !e.measured[size] {
				ir.Failf("size %q is no input's dimension, and is used before it is measured", e.module.Sizes[size].Name)
			}
			return operand{int64(size), e.given[size]}
		},
		func(op ir.DimOp, a, b operand) operand {
			key := step{op: int64(op), b: a.value, c: b.value}
			if _, ok := e.results[key]; !ok {
				e.results[key] = e.values.add(0)
			}
			r := operand{e.results[key], a.early && b.early}
			e.once(step{key.op, r.value, key.b, key.c}, r.early, &e.derive)
			return r
		}).value
}

// once adds s, to the list for early steps or else to the body, unless it is sure to have run.
func (e *entryPlanner) once(s step, early bool, list *[]step) {
	switch {
	case e.always[s] || e.current[s]:
	case early:
		e.always[s], *list = true, append(*list, s)
	default:
		e.current[s] = true
		e.emit(s)
	}
}

// check makes a run that gets to the next step fail unless d is from 0 to limit.
func (e *entryPlanner) check(d ir.Dim, limit int64) {
	if k, ok := d.Const(); ok && k >= 0 && k <= limit {
		return
	}
	early := len(e.scopes) == 1 && !e.dependsOnData(d)
	e.once(step{op: stepCheck, a: e.value(d), b: limit}, early, &e.checks)
}

func (e *entryPlanner) checkShape(s ir.Shape) {
	for _, d := range s {
		e.check(d, ir.MaxElements)
	}
	e.check(s.Elements(), ir.MaxElements)
}

// outside returns d, which is over a partition's sizes, over the module's.
func outside(op ir.Launch, d ir.Dim) ir.Dim {
	return d.Subst(func(size int) ir.Dim {
		if size >= len(op.Sizes) {
			ir.Failf("backend %s uses size s%d of a partition that has %d", op.Backend, size, len(op.Sizes))
		}
		return op.Sizes[size]
	})
}

// checkPartition checks every tensor in a partition, since a kernel trusts the shapes that it never stores too.
func (e *entryPlanner) checkPartition(op ir.Launch) {
	if len(op.Sizes) == 0 {
		return
	}
	if _, ok := e.innerDims[op.Func]; !ok {
		e.innerDims[op.Func] = distinctDims(op.Func)
	}
	for _, d := range op.Sizes {
		e.check(d, ir.MaxElements)
	}
	for _, d := range e.innerDims[op.Func] {
		e.check(outside(op, d), ir.MaxElements)
	}
}

// distinctDims returns the dimensions and element counts of the results of f's nodes.
func distinctDims(f *ir.Func) []ir.Dim {
	var dims []ir.Dim
	seen := map[ir.Dim]bool{}
	for _, n := range f.Nodes {
		for _, v := range n.Results {
			for _, d := range append(slices.Clone(v.Shape), v.Shape.Elements()) {
				if !seen[d] {
					seen[d], dims = true, append(dims, d)
				}
			}
		}
	}
	return dims
}
