package cpu

import (
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// elementWork is how many elements make a task long enough to hide its dispatch.
const elementWork = 8 << 10

// grain returns how many items of the given size make a task.
func grain(size ir.Dim) ir.Dim { return ir.Int(elementWork).CeilDiv(size.Max(ir.Int(1))) }

// eachOf prints a parallel loop over shape, whose items each take about size elements' work.
func (g *generator) eachOf(s *codegen.Stage, shape ir.Shape, size ir.Dim, body func(codegen.Index)) {
	items := shape.Elements()
	g.parallel(s, ir.Shape{items.CeilDiv(grain(size))}, func(task codegen.Index) {
		g.span(task[0], grain(size), items, func(i ir.Dim) { body(g.Digits(i, shape)) })
	})
}

// elements prints the nest for a stage whose elements are independent.
func (g *generator) elements(s *codegen.Stage) {
	outer, inner, vector := g.chooseLanes(s)
	length, steps := inner.Elements(), inner.Elements()
	step := func(x codegen.Index, j ir.Dim) { g.Finish(slices.Concat(x, g.Unflatten(j, inner))) }
	perStep := reads(g.Anchor(s))
	if scalar := step; vector {
		steps, perStep = length.CeilDiv(ir.Int(g.Lanes)), perStep.Times(g.Lanes)
		step = func(x codegen.Index, j ir.Dim) { g.Vector(j, length, func(i ir.Dim) { scalar(x, i) }) }
	}
	work := steps.Mul(perStep)
	if !work.AtMost(ir.Int(elementWork)) { // a line is worth several tasks
		perTask := grain(perStep)
		size := steps.Min(perTask).Mul(perStep)
		g.eachOf(s, slices.Concat(outer, ir.Shape{steps.CeilDiv(perTask)}), size, func(x codegen.Index) {
			g.span(x[len(outer)], perTask, steps, func(j ir.Dim) { step(x[:len(outer)], j) })
		})
		return
	}
	// Short lines get plain loops around them, which need no divisions.
	cut := len(outer)
	for ; cut > 0 && work.Mul(outer[cut-1]).AtMost(ir.Int(elementWork)); cut-- {
		work = work.Mul(outer[cut-1])
	}
	g.eachOf(s, outer[:cut], work, func(x codegen.Index) {
		g.Nest(outer[cut:], func(rest codegen.Index) {
			g.For(steps, func(j ir.Dim) { step(slices.Concat(x, rest), j) })
		})
	})
}

// chooseLanes splits the stage's axes into those that get loops and those that are walked as one line,
// which is the longest that whole vectors can cover.
func (g *generator) chooseLanes(s *codegen.Stage) (outer, inner ir.Shape, vector bool) {
	shape := s.Shape()
	last := len(shape) - 1
	for last > 0 && shape[last].Is(1) {
		last--
	}
	for cut := 0; cut <= last; cut++ {
		outer, inner = shape[:cut], shape[cut:]
		length := inner.Elements()
		if !length.Is(1) && g.Vectorises(s, func() {
			g.Vector(g.Var("j", length.CeilDiv(ir.Int(g.Lanes))), length, func(i ir.Dim) {
				g.Finish(slices.Concat(g.Vars(outer), g.Unflatten(i, inner)))
			})
		}) {
			return outer, inner, true
		}
	}
	return outer, inner, s.Root.DType == ir.F32 && codegen.Estimate(inner.Elements()) >= g.Lanes
}

// reads returns how many elements go into one of n's.
func reads(n *ir.Node) ir.Dim {
	if n == nil {
		return ir.Int(1)
	}
	switch op := n.Op.(type) {
	case ir.Reduce:
		return ir.Permute(n.Args[0].Shape, op.Axes).Elements()
	case ir.Pool:
		return ir.Fixed(op.Size...).Elements()
	case ir.MatMul, ir.Conv:
		return codegen.ProductOf(n).Depth.Elements()
	}
	return ir.Int(1)
}

// rows prints the nest for a stage that reduces rows.
func (g *generator) rows(s *codegen.Stage) {
	length := s.Row.Inner.Elements()
	vectors := length.CeilDiv(ir.Int(g.Lanes))
	g.eachOf(s, s.Row.Outer, length, func(row codegen.Index) {
		at := func(i ir.Dim) codegen.Index { return slices.Concat(row, g.Unflatten(i, s.Row.Inner)) }
		more := g.FinishRow(row, func(n *ir.Node) codegen.Expr {
			x, combine := n.Args[0], n.Op.(ir.Reduce).Combine
			if x.DType != ir.F32 {
				return g.Fold(combine, x.DType, false, length, func(i ir.Dim) codegen.Expr { return g.Value(x, at(i)) })
			}
			return g.Across(combine, g.Fold(combine, ir.F32, true, vectors, func(j ir.Dim) (e codegen.Expr) {
				g.Vector(j, length, func(i ir.Dim) { e = g.Keep(g.Value(x, at(i)), g.Literal(combine.Identity(ir.F32))) })
				return e
			}))
		})
		if more {
			g.For(vectors, func(j ir.Dim) { g.Vector(j, length, func(i ir.Dim) { g.Finish(at(i)) }) })
		}
	})
}

// lines prints the nest for a stage whose elements depend on each other along one axis.
func (g *generator) lines(s *codegen.Stage) {
	axis := codegen.SerialAxis(s.Root.Def)
	g.eachOf(s, s.Shape().With(axis, ir.Int(1)), s.Shape()[axis], g.Serial)
}
