package cpu

import (
	"fmt"
	"math"
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// attentionTiles returns the best tiles of one height for the two products.
func (m Machine) attentionTiles(logits, values codegen.Product) (first, second tile) {
	best := int64(math.MaxInt64)
	for _, a := range m.tiles(logits) {
		for _, b := range m.tiles(values) {
			height := min(a.height, b.height)
			a, b := tile{height, a.width}, tile{height, b.width}
			if cost := m.cycles(logits, a)*codegen.Estimate(logits.Depth[0]) + m.cycles(values, b)*codegen.Estimate(values.Depth[0]); cost < best {
				first, second, best = a, b, cost
			}
		}
	}
	return first, second
}

// attention prints a nest that takes one tile of queries through both products and the softmax between them,
// so the scores never leave the first-level cache.
func (g *generator) attention(s *codegen.Stage) {
	n := s.Root.Def
	queries, keys, values := n.Args[0], n.Args[1].Def.Args[0], n.Args[2]
	logits, weighted := codegen.AttentionProducts(n)
	first, second := g.lowering.machine.attentionTiles(logits, weighted)
	rows := tileRows(logits.Rows[0], first.height)
	length, stride := logits.Columns, logits.Columns.RoundUp(first.width)
	score := g.tileFunctions(rows, tileSpec{tile: first, loops: g.loops(logits, queries), stride: stride})
	weigh := g.tileFunctions(rows, tileSpec{tile: second, loops: []loop{{length, ir.Int(1)}}, stride: ir.Int(second.width)})

	perTask := ir.Int(codegen.CeilDiv(taskWork, rows.height*codegen.Estimate(length.Mul(logits.Depth[0].Add(weighted.Columns)))))
	g.parallel(s, slices.Concat(logits.Batch, ir.Shape{rows.tiles.CeilDiv(perTask)}), func(task codegen.Index) {
		batch := task[:len(task)-1]
		sums := g.workspace(stride.Plus(second.width).Times(rows.height))
		scores := make([]string, rows.height)
		for r := range scores {
			scores[r] = g.Temp("f32 *const", "%s + %s", sums, g.Dim(stride.Times(int64(r)).Plus(rows.height*second.width))).Text
		}
		g.Linef("f32 notes[%d];", rows.height) // each row's greatest score, and then its factor
		note := func(r ir.Dim) codegen.Expr { return codegen.Expr{Text: "notes[" + g.Dim(r) + "]"} }
		g.span(task[len(batch)], perTask, rows.tiles, func(i ir.Dim) {
			pointers := g.rowPointers(logits, queries, batch, rows, i, ir.Int(0))
			g.For(length.CeilDiv(ir.Int(first.width)), func(panel ir.Dim) {
				to := codegen.Expr{Text: fmt.Sprintf("%s + %s", scores[0], g.Dim(panel.Times(first.width)))}
				score(i, tileCall{rows: pointers, right: g.panelPointer(keys, batch, panel, ir.Int(0)), sums: to})
			})
			// Each pass ends in a long chain of dependent steps, which the next row's work can hide.
			eachRow := func(pass func(r ir.Dim, row codegen.Expr) codegen.Expr) {
				g.Range(ir.Int(0), rows.count(i), ir.Int(rows.height), func(r ir.Dim) {
					g.Assign(note(r), pass(r, g.Temp("vf *", "(vf *)(%s + %s)", scores[0], g.Dim(r.Mul(stride)))), ir.F32)
				})
			}
			eachRow(func(r ir.Dim, row codegen.Expr) codegen.Expr {
				return g.score(n, slices.Concat(batch, codegen.Index{g.Let(g.Dim(rows.start(i).Add(r)), rows.rows)}), row, length)
			})
			eachRow(func(r ir.Dim, row codegen.Expr) codegen.Expr { return g.exponentiate(n, row, note(r), length) })
			g.For(weighted.Columns.CeilDiv(ir.Int(second.width)), func(panel ir.Dim) {
				weigh(i, tileCall{rows: scores, right: g.panelPointer(values, batch, panel, ir.Int(0)), sums: sums})
				g.finishTile(s, weighted, second, batch, rows, i, panel, sums, func(sum codegen.Expr, r ir.Dim, _ codegen.Index) codegen.Expr {
					return g.Apply(ir.Mul, ir.F32, sum, note(r))
				})
			})
		})
	})
}

func (g *generator) item(vectors codegen.Expr, j ir.Dim) codegen.Expr {
	return codegen.Expr{Text: fmt.Sprintf("%s[%s]", vectors, g.Dim(j)), Vector: true}
}

// score turns one query's row of logits into scores, in place, and returns the greatest. That may miss a NaN,
// which then shows in the sum of the exponentials.
func (g *generator) score(n *ir.Node, query codegen.Index, row codegen.Expr, length ir.Dim) codegen.Expr {
	never := g.Float(math.Inf(-1))
	peak := g.Temp("vf", "%s", g.Splat(never, ir.F32))
	g.For(length.CeilDiv(ir.Int(g.Lanes)), func(j ir.Dim) {
		g.Vector(j, length, func(key ir.Dim) {
			e := g.Inner(n.Op.(ir.Attention).Score, slices.Concat(query, codegen.Index{key}), g.Temp("vf", "%s", g.item(row, j)), n.Args[3:])
			g.Assign(g.item(row, j), g.Keep(e, never), ir.F32)
		})
		g.Linef("%s = %s(%s, %[1]s);", peak, g.Pick(ir.Max), g.item(row, j))
	})
	return g.Across(ir.Max, peak)
}

// exponentiate turns a row of scores, in place, into probabilities that lack only the factor it returns.
func (g *generator) exponentiate(n *ir.Node, row, peak codegen.Expr, length ir.Dim) codegen.Expr {
	vectors := length.CeilDiv(ir.Int(g.Lanes))
	peak = g.Temp("f32", "%s", peak)
	total := g.Across(ir.Add, g.Fold(ir.Add, ir.F32, true, vectors, func(j ir.Dim) codegen.Expr {
		e := g.Apply(ir.Exp, ir.F32, g.Apply(ir.Sub, ir.F32, g.item(row, j), peak))
		g.Assign(g.item(row, j), e, ir.F32)
		return e
	}))
	if n.Op.(ir.Attention).ZeroNaN { // one NaN makes the total, and so every probability, NaN
		g.If(fmt.Sprintf("%s != %[1]s", total), func() {
			g.For(vectors, func(j ir.Dim) { g.Assign(g.item(row, j), g.Float(0), ir.F32) })
			g.Assign(total, g.Float(0), ir.F32)
		})
	}
	return g.Temp("f32", "%s == 0 ? 0 : 1 / %[1]s", total)
}
