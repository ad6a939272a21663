package cuda

import (
	"fmt"
	"math/bits"
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

const (
	// fullDevice is how many threads keep the memory system busy.
	fullDevice = processors * 1024
	// heldSteps is how many vectors or scalars a thread loads before it uses one, and keeps between passes over a row.
	heldSteps = 4
)

// blockSize returns the size of blocks that spread the given number of threads over the processors.
func blockSize(threads int64) int64 { return min(max(powerOfTwo(threads/(2*processors)), warp), 256) }

// powerOfTwo returns the least one that is at least n.
func powerOfTwo(n int64) int64 { return 1 << bits.Len64(uint64(max(n, 1)-1)) }

// A walk takes the elements of a shape in steps, which are whole vectors of its trailing axes, or scalars.
type walk struct {
	steps, trailing ir.Shape
}

// walkOf returns a walk in vectors if they are allowed and cover the shape.
func (g *generator) walkOf(shape ir.Shape, vectors bool) walk {
	for cut := len(shape) - 1; vectors && cut >= 0; cut-- {
		if length := shape[cut:].Elements(); length.Mod(ir.Int(g.Lanes)).Is(0) {
			return walk{append(shape[:cut:cut], length.Div(ir.Int(g.Lanes))), shape[cut:]}
		}
	}
	return walk{steps: shape}
}

func (w walk) vector() bool { return w.trailing != nil }

// visit prints body for the elements of one step.
func (g *generator) visit(w walk, step codegen.Index, body func(codegen.Index)) {
	if !w.vector() {
		body(step)
		return
	}
	last := len(step) - 1
	g.Vector(step[last], w.trailing.Elements(), func(i ir.Dim) { body(slices.Concat(step[:last], g.Unflatten(i, w.trailing))) })
}

// elements prints the kernel for a stage whose elements are independent.
func (g *generator) elements(s *codegen.Stage) {
	w := g.walkOf(s.Shape(), wide(s.Root.DType) == ir.F32)
	steps, each := w.steps.Elements(), int64(1)
	if !w.vector() && codegen.Estimate(steps) >= heldSteps*fullDevice {
		each = heldSteps
	}
	threads := blockSize(codegen.Estimate(steps))
	g.launch(s, "elements", grid{blocks: ir.Shape{steps.CeilDiv(ir.Int(threads * each))}, threads: threads}, func(block codegen.Index, thread ir.Dim) {
		g.await()
		g.Together(func() {
			for i := range each {
				p := g.clamp(block[0].Times(each).Plus(i).Times(threads).Add(thread), steps)
				g.Guarded(func() { g.visit(w, g.Digits(g.name(p.at, steps), w.steps), g.Finish) }, p.exists)
			}
		})
	})
}

// lines prints the kernel for a stage whose elements depend on each other along one axis. A thread takes a line.
func (g *generator) lines(s *codegen.Stage) {
	shape := s.Shape().With(codegen.SerialAxis(s.Root.Def), ir.Int(1))
	g.teams(s, "lines", shape, 1, nil, func(t team, line codegen.Index) { g.If(t.exists, func() { g.Serial(line) }) })
}

// A team is the threads that work on one item: a power of two of them within a warp, or a whole block.
type team struct {
	size   int64
	member ir.Dim
	exists string // the condition that the item is not a repeat of the last
	leads  string // the condition that this thread is the one to store the item
}

// teams prints a kernel with a team of the given size for each index of shape.
func (g *generator) teams(s *codegen.Stage, kind string, shape ir.Shape, size int64, enabled *ir.Dim, body func(team, codegen.Index)) {
	items := shape.Elements()
	r := grid{threads: blockSize(codegen.Estimate(items) * size), enabled: enabled}
	if size > warp {
		r.threads, r.shared = size, size/warp*8*g.Lanes
	}
	r.blocks = ir.Shape{items.CeilDiv(ir.Int(r.threads / size))}
	g.launch(s, kind, r, func(block codegen.Index, thread ir.Dim) {
		x := g.Digits(thread, ir.Fixed(r.threads/size, size))
		item := g.clamp(block[0].Times(r.threads/size).Add(x[0]), items)
		g.await()
		body(team{size, x[1], item.exists, codegen.All(item.exists, g.Dim(x[1])+" == 0")}, g.Digits(g.name(item.at, items), shape))
	})
}

// A share is one member's part of a number of steps: every size-th, so that neighbours touch neighbouring memory.
type share struct {
	team
	steps ir.Dim
	held  []place // the steps, if they are few enough to be unrolled
}

func (g *generator) share(t team, steps ir.Dim) share {
	s := share{team: t, steps: steps}
	if n, fixed := steps.Const(); fixed && n <= 2*heldSteps*t.size {
		for i := range codegen.CeilDiv(n, t.size) {
			s.held = append(s.held, g.step(s, ir.Int(i)))
		}
	}
	return s
}

func (g *generator) step(s share, i ir.Dim) place {
	return g.clamp(i.Times(s.size).Add(s.member), s.steps)
}

func (s share) count() ir.Dim { return s.steps.CeilDiv(ir.Int(s.size)) }

// reduce combines term, of type d, over a member's steps.
func (g *generator) reduce(s share, combine ir.Elementwise, d ir.DType, vector bool, term func(step ir.Dim) codegen.Expr) codegen.Expr {
	identity := g.Literal(combine.Identity(d))
	masked := func(p place) codegen.Expr {
		if p.exists == "" {
			return term(p.at)
		}
		return g.Apply(ir.Select, d, codegen.Expr{Text: p.exists}, term(p.at), identity)
	}
	if s.held == nil {
		return g.Fold(combine, d, vector, s.count(), func(i ir.Dim) codegen.Expr { return masked(g.step(s, i)) })
	}
	total := masked(s.held[0])
	for _, p := range s.held[1:] {
		total = g.Apply(combine, d, total, masked(p))
	}
	return total
}

// acrossTeam returns to all of a team the combination of each member's e, lane by lane.
func (g *generator) acrossTeam(t team, combine ir.Elementwise, d ir.DType, e codegen.Expr) codegen.Expr {
	carrier := codegen.CType(d)
	if d.Size() < 4 {
		carrier = "i32"
	}
	for distance := min(t.size, warp) / 2; distance > 0; distance /= 2 {
		shuffle := func(l int64) string {
			return fmt.Sprintf("__shfl_xor_sync(0xffffffff, (%s)%s, %d)", carrier, e.Lane(l), distance)
		}
		if e.Vector {
			e = g.Apply(combine, d, e, g.Lanewise(d, shuffle))
		} else {
			e = g.Apply(combine, d, e, g.Temp(codegen.CType(d), "%s", shuffle(0)))
		}
	}
	if t.size <= warp {
		return e
	}
	if carrier = codegen.CType(d); e.Vector {
		carrier = "vf"
	}
	parts := g.Temp(carrier+" *", "(%s *)shared_memory()", carrier)
	g.Linef("if (threadIdx.x %% %d == 0) %s[threadIdx.x / %[1]d] = %[3]s;", warp, parts, e)
	g.Linef("__syncthreads();")
	e = g.Fold(combine, d, e.Vector, ir.Int(t.size/warp), func(i ir.Dim) codegen.Expr { return g.Temp(carrier, "%s[%s]", parts, g.Dim(i)) })
	g.Linef("__syncthreads();")
	return e
}

// acrossLanes combines the lanes of e.
func (g *generator) acrossLanes(combine ir.Elementwise, e codegen.Expr) codegen.Expr {
	if !e.Vector {
		return e
	}
	total := e.Lane(0)
	for l := int64(1); l < g.Lanes; l++ {
		total = g.Apply(combine, ir.F32, total, e.Lane(l))
	}
	return total
}

// teamSize returns how many threads should share the given steps. A warp needs no barrier, so it takes all it can hold.
func teamSize(steps int64) int64 {
	if steps <= 2*heldSteps*warp {
		return min(powerOfTwo(steps), warp)
	}
	return min(powerOfTwo(steps/heldSteps), 512)
}

// eachRow prints the kernel for a stage that reduces rows. A team takes a row.
func (g *generator) eachRow(s *codegen.Stage) {
	w := g.walkOf(s.Row.Inner, !slices.ContainsFunc(append([]*ir.Node{s.Root.Def}, s.Fused...), func(n *ir.Node) bool {
		return ir.ClassOf(n.Op) == ir.ClassReduction && n.Results[0].DType != ir.F32
	}))
	steps := w.steps.Elements()
	g.teams(s, "rows", s.Row.Outer, teamSize(codegen.Estimate(steps)), nil, func(t team, row codegen.Index) {
		mine := g.share(t, steps)
		along := func(step ir.Dim, body func(codegen.Index)) {
			g.visit(w, g.Unflatten(step, w.steps), func(x codegen.Index) { body(slices.Concat(row, x)) })
		}
		var more bool
		g.Guarded(func() {
			more = g.FinishRow(row, func(n *ir.Node) codegen.Expr {
				x, combine := n.Args[0], n.Op.(ir.Reduce).Combine
				total := g.reduce(mine, combine, x.DType, false, func(step ir.Dim) (e codegen.Expr) {
					along(step, func(at codegen.Index) { e = g.Value(x, at) })
					if w.vector() {
						e = g.acrossLanes(combine, g.Splat(e, ir.F32))
					}
					return e
				})
				return g.acrossTeam(t, combine, x.DType, total)
			})
		}, t.leads)
		finish := func(p place) { g.Guarded(func() { along(p.at, g.Finish) }, t.exists, p.exists) }
		switch {
		case !more:
		case mine.held == nil:
			g.For(mine.count(), func(i ir.Dim) { finish(g.step(mine, i)) })
		default:
			g.Together(func() {
				for _, p := range mine.held {
					finish(p)
				}
			})
		}
	})
}

// reduction prints the kernel for a stage that reduces other axes than the last. Threads share an element of the
// result only as far as there are too few elements to fill the device.
func (g *generator) reduction(s *codegen.Stage) {
	op, x := s.Root.Op().(ir.Reduce), s.Root.Def.Args[0]
	w, reduced := g.walkOf(s.Shape(), x.DType == ir.F32), ir.Permute(x.Shape, op.Axes)
	size := min(teamSize(codegen.Estimate(reduced.Elements())), powerOfTwo(fullDevice/codegen.Estimate(w.steps.Elements())))
	g.teams(s, "reduction", w.steps, size, nil, func(t team, step codegen.Index) {
		mine := g.share(t, reduced.Elements())
		g.visit(w, step, func(at codegen.Index) {
			total := g.reduce(mine, op.Combine, x.DType, w.vector(), func(i ir.Dim) codegen.Expr {
				source := slices.Clone(at)
				for j, position := range g.Unflatten(i, reduced) {
					source[op.Axes[j]] = position
				}
				return g.Value(x, source)
			})
			g.Bind(s.Root, at, g.acrossTeam(t, op.Combine, x.DType, total))
			g.Guarded(func() { g.Finish(at) }, t.leads)
		})
	})
}
