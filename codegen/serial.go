package codegen

import (
	"fmt"
	"slices"

	"modelc.dev/modelc/ir"
)

// SerialAxis returns the axis of a ClassSerial node's result along which elements depend on each other.
// Lines along it are independent.
func SerialAxis(n *ir.Node) int {
	switch op := n.Op.(type) {
	case ir.CumSum:
		return op.Axis
	case ir.Sort:
		return n.Args[0].Rank() - 1
	}
	return 0
}

// Serial prints the current stage, whose root is of ClassSerial, for the line through element x.
func (w *Writer) Serial(x Index) {
	root := w.stage.Root
	n, axis, d := root.Def, SerialAxis(root.Def), root.DType
	length, data := root.Shape[axis], n.Args[0]
	out := func(i ir.Dim) Expr {
		return Expr{Text: fmt.Sprintf("%s[%s]", w.stage.Stores[root].Name, w.Dim(x.With(axis, i).Offset(root.Shape)))}
	}
	switch op := n.Op.(type) {
	case ir.CumSum:
		wide := d
		if d.IsFloat() {
			wide = ir.F64
		}
		total := w.Temp(CType(wide), "0")
		w.For(length, func(i ir.Dim) {
			w.Linef("%s = %s = %s;", out(i), total, w.Apply(ir.Add, wide, total, w.Value(data, x.With(axis, i))))
		})
	case ir.Scatter:
		indices, updates := n.Args[1], n.Args[2]
		w.For(length, func(i ir.Dim) { w.Assign(out(i), w.Value(data, x.With(0, i)), d) })
		w.For(indices.Shape[0], func(u ir.Dim) {
			w.checked(w.Value(indices, Index{u}), length, func(i ir.Dim) {
				e := w.Value(updates, x.With(0, u))
				if op.Combine != 0 {
					e = w.Apply(op.Combine, d, out(i), e)
				}
				w.Assign(out(i), e, d)
			})
		})
	case ir.Sort:
		w.For(length, func(i ir.Dim) { w.Linef("%s = %s;", out(i), w.Dim(i)) })
		w.heapSort(w.Temp("i64 *", "&%s", out(ir.Int(0))), length, func(p, q string) Expr {
			a, b := w.Value(data, x.With(axis, w.Let(p, length))), w.Value(data, x.With(axis, w.Let(q, length)))
			pair := []any{a, b}
			if op.Descending {
				slices.Reverse(pair)
			}
			return w.Temp("u8", "%[1]s == %[2]s || (%[1]s != %[1]s && %[2]s != %[2]s) ? %[3]s < %[4]s : %[1]s < %[2]s || %[2]s != %[2]s", append(pair, p, q)...)
		})
	}
}

// heapSort sorts an array of positions in place by the total order that before gives.
func (w *Writer) heapSort(array Expr, length ir.Dim, before func(p, q string) Expr) {
	at := func(i string) string { return array.Text + "[" + i + "]" }
	w.Block(fmt.Sprintf("for (i64 end = %s, start = end / 2; end > 1;)", w.Dim(length)), func() {
		w.Linef("i64 moved, hole;")
		w.Linef("if (start > 0) moved = %s; else moved = %s, %s = %s;", at("--start"), at("--end"), at("end"), at("0"))
		w.Block("for (hole = start; 2 * hole + 1 < end;)", func() {
			w.Linef("i64 child = 2 * hole + 1;")
			w.Block("if (child + 1 < end)", func() { w.Linef("child += %s;", before(at("child"), at("child + 1"))) })
			w.Linef("if (!%s) break;", before("moved", at("child")))
			w.Linef("%s = %s, hole = child;", at("hole"), at("child"))
		})
		w.Linef("%s = moved;", at("hole"))
	})
}
