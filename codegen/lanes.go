package codegen

import (
	"fmt"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
)

// lanes is the state of code that handles several consecutive steps of a loop at once. An element whose index
// mentions the lane variable is a vector: vf for F32, or vi, with lanes of 0 or -1, for Bool. What has no vector
// form is printed as a loop in which the lane variable is an ordinary one.
type lanes struct {
	lane   ir.Dim
	count  string // how many lanes are in use; empty if all always are
	looped bool   // inside such a loop
}

func (w *Writer) declareVectors() {
	fmt.Fprintf(&w.out, "typedef f32 vf __attribute__((vector_size(%d), aligned(4), may_alias));\n", 4*w.Lanes)
	fmt.Fprintf(&w.out, "typedef i32 vi __attribute__((vector_size(%d)));\n", 4*w.Lanes)
	fmt.Fprintf(&w.out, "typedef u32 vu __attribute__((vector_size(%d)));\n", 4*w.Lanes)
	fmt.Fprintf(&w.out, "#define LANE ((vi){%s})\n", w.laneList(func(l int64) string { return fmt.Sprint(l) }))
}

func (w *Writer) laneList(item func(lane int64) string) string {
	items := make([]string, w.Lanes)
	for l := range w.Lanes {
		items[l] = item(l)
	}
	return strings.Join(items, ", ")
}

func vectorType(d ir.DType) string {
	if d == ir.Bool {
		return "vi"
	}
	return "vf"
}

// hasVector reports whether elements of type d can be held in a vector.
func hasVector(d ir.DType) bool { return d == ir.F32 || d == ir.Bool || IsHalf(d) }

// Vector prints body for the positions that vector number j covers on an axis of the given length.
// At least one of them must exist.
func (w *Writer) Vector(j, length ir.Dim, body func(position ir.Dim)) {
	if !w.SIMT || w.lane.Is(0) {
		w.lane = w.Var("l", ir.Int(w.Lanes))
	}
	w.lanes = &lanes{lane: w.lane}
	start := j.Times(w.Lanes)
	if !length.Mod(ir.Int(w.Lanes)).Is(0) {
		w.lanes.count = w.Dim(length.Sub(start).Min(ir.Int(w.Lanes)))
	}
	body(start.Add(w.lanes.lane))
	w.lanes = nil
}

// Keep returns e with fill in the lanes that are not in use.
func (w *Writer) Keep(e, fill Expr) Expr {
	if w.lanes.count == "" {
		return e
	}
	if w.SIMT {
		count := w.Temp("i32", "%s", w.lanes.count)
		return w.Lanewise(ir.F32, func(l int64) string { return fmt.Sprintf("%d < %s ? %s : %s", l, count, e.Lane(l), fill) })
	}
	return w.Apply(ir.Select, ir.F32, w.Temp("vi", "LANE < (i32)%s", w.lanes.count), e, fill)
}

func (w *Writer) varies(x ...ir.Dim) bool {
	if w.lanes == nil || w.lanes.looped {
		return false
	}
	lane, _ := w.lanes.lane.AsSym()
	return slices.ContainsFunc(x, func(d ir.Dim) bool { return slices.Contains(d.Sizes(), lane) })
}

func (w *Writer) consecutive(offset ir.Dim) bool { return !w.varies(offset.Sub(w.lanes.lane)) }

func (w *Writer) firstLane(d ir.Dim) ir.Dim {
	if !w.varies(d) {
		return d
	}
	return Replace(d, w.lanes.lane, ir.Int(0))
}

// vectorises reports whether n has a vector form at x.
func (w *Writer) vectorises(n *ir.Node, x Index) bool {
	d := n.Results[0].DType
	switch op := n.Op.(type) {
	case ir.Elementwise:
		operand := n.Args[len(n.Args)-1].DType
		return hasVectorForm(op, operand) || w.SIMT && operand == ir.F32
	case ir.Cast:
		return hasVector(n.Args[0].DType)
	case ir.Pad:
		return !w.varies(ir.Permute(x, padded(op))...)
	case ir.Gather:
		return !w.varies(x[op.Axis : op.Axis+n.Args[1].Rank()]...)
	case ir.Concat:
		whole := func(d ir.Dim) bool { return d.Mod(ir.Int(w.Lanes)).Is(0) }
		return !w.varies(x[op.Axis]) || w.consecutive(x[op.Axis]) && whole(w.firstLane(x[op.Axis])) &&
			!slices.ContainsFunc(n.Args, func(a *ir.Value) bool { return !whole(a.Shape[op.Axis]) })
	case ir.Pool, ir.Conv:
		return d == ir.F32 && !w.varies(x[1:len(x)-1]...)
	}
	return d == ir.F32 || ir.ClassOf(n.Op) == ir.ClassView
}

// eachLane prints body as scalar code in a loop over the lanes in use.
func (w *Writer) eachLane(body func()) {
	w.slow++
	count := w.lanes.count
	if count == "" {
		count = fmt.Sprint(w.Lanes)
	}
	header := fmt.Sprintf("for (i64 %s = 0; %[1]s < %s; %[1]s++)", w.Dim(w.lanes.lane), count)
	if w.SIMT { // a vector stays in registers only if its subscripts are constants
		w.Linef("#pragma unroll")
		header = fmt.Sprintf("for (i32 %s = 0; %[1]s < %d; %[1]s++) if (%[1]s < %[3]s)", w.Dim(w.lanes.lane), w.Lanes, count)
	}
	w.lanes.looped = true
	w.Block(header, body)
	w.lanes.looped = false
}

// byLane returns the vector whose lanes scalar gives.
func (w *Writer) byLane(d ir.DType, scalar func() Expr) Expr {
	e := w.Temp(vectorType(d), "{0}")
	w.eachLane(func() {
		format := "%s[%s] = %s;"
		if d == ir.Bool {
			format = "%s[%s] = -(i32)%s;"
		}
		w.Linef(format, e, w.Dim(w.lanes.lane), scalar())
	})
	return e
}

// ownLane returns e, or inside a loop over lanes the current lane of it.
func (w *Writer) ownLane(e Expr, d ir.DType) Expr {
	switch {
	case !e.Vector || !w.lanes.looped:
		return e
	case d == ir.Bool:
		return Expr{Text: fmt.Sprintf("(%s[%s] != 0)", e, w.Dim(w.lanes.lane))}
	}
	return Expr{Text: fmt.Sprintf("%s[%s]", e, w.Dim(w.lanes.lane))}
}

func (w *Writer) loadVector(b *Buffer, offset ir.Dim) Expr {
	d, first := b.Type.DType, w.firstLane(offset)
	stride, even := w.Stride(offset, w.lanes.lane)
	switch {
	case d == ir.F32 && w.consecutive(offset) && w.lanes.count == "":
		return w.Temp("vf", "*(const vf *)(%s + %s)", b.Name, w.Dim(first))
	case d == ir.F32 && w.consecutive(offset):
		load := w.Helper("vf", "load_some", "const f32 *p, i32 n", func() {
			masked := w.Helper("vf", "load_masked", "const f32 *p, i32 n", func() { w.Linef("vf x = {0}; while (n--) x[n] = p[n]; return x;") })
			w.Linef("return __builtin_expect(n == %d, 1) ? *(const vf *)p : %s(p, n);", w.Lanes, masked)
		})
		return w.Temp("vf", "%s(%s + %s, %s)", load, b.Name, w.Dim(first), w.lanes.count)
	case even && w.lanes.count == "":
		if !stride.Is(1) {
			w.slow++
		}
		p := w.Temp("const "+CType(d)+" *", "%s + %s", b.Name, w.Dim(first))
		items := w.laneList(func(l int64) string { return fmt.Sprintf("%s[%s]", p, w.Dim(stride.Times(l))) })
		if d == ir.Bool {
			return w.Temp("vi", "(vi){%s} != 0", items)
		}
		return w.Temp("vf", "{%s}", items)
	}
	return w.byLane(d, func() Expr { return w.load(b, offset) })
}

func (w *Writer) storeVector(b *Buffer, offset ir.Dim, e Expr) {
	pointer := b.Name + " + " + w.Dim(w.firstLane(offset))
	if e = w.Splat(e, ir.F32); w.lanes.count == "" {
		w.Linef("*(vf *)(%s) = %s;", pointer, e)
		return
	}
	store := w.Helper("void", "store_some", "f32 *p, i32 n, vf x", func() {
		masked := w.Helper("void", "store_masked", "f32 *p, i32 n, vf x", func() { w.Linef("while (n--) p[n] = x[n];") })
		w.Linef("if (__builtin_expect(n == %d, 1)) *(vf *)p = x; else %s(p, n, x);", w.Lanes, masked)
	})
	w.Linef("%s(%s, %s, %s);", store, pointer, w.lanes.count, e)
}
