package codegen

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// Finish prints the rest of the current stage's work at one step of its nest: the fused nodes and the stores.
// A nest that computes the root itself must Bind it first. In a Row stage, FinishRow must have come before.
func (w *Writer) Finish(step Index) {
	w.members(step, func(v *ir.Value, x Index, m *member) {
		if m == nil || !m.perRow {
			w.finish(v, x)
		}
	})
}

// FinishRow prints the work of a Row stage that is done once for each row, with reduce giving the result of
// each Reduce node. It reports whether anything is left for Finish to do along the row.
func (w *Writer) FinishRow(row Index, reduce func(*ir.Node) Expr) (more bool) {
	step := slices.Concat(row, make(Index, len(w.stage.Row.Inner)))
	w.members(step, func(v *ir.Value, x Index, m *member) {
		if !m.perRow {
			more = more || w.stage.Stores[v] != nil
			return
		}
		if _, ok := v.Op().(ir.Reduce); ok {
			w.Bind(v, x, reduce(v.Def))
		}
		w.finish(v, x)
	})
	return more
}

// members visits the current stage's values in order, with the element of each that belongs to step.
func (w *Writer) members(step Index, visit func(v *ir.Value, x Index, m *member)) {
	root := w.stage.Root
	at := map[*ir.Value]Index{root: Project(step, root.Shape)}
	visit(root, at[root], w.stage.members[root])
	for _, n := range w.stage.Fused {
		v := n.Results[0]
		m := w.stage.members[v]
		at[v] = m.index(w.Space, n, step, at)
		if ir.ClassOf(n.Op) == ir.ClassView {
			// Going back through the view would give the same element, but not evidently so.
			w.sources[element{v, at[v].Offset(v.Shape)}] = at[m.carrier]
		}
		visit(v, at[v], m)
	}
}

func (w *Writer) finish(v *ir.Value, x Index) {
	if !w.varies(x...) || hasVector(v.DType) {
		w.Value(v, x)
	}
	if b := w.stage.Stores[v]; b != nil {
		w.Store(b, v, x)
	}
}
