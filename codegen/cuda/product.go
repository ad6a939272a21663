package cuda

import (
	"fmt"
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// A product whose rows are known only at run time gets two schedules, for one short text and for a batch of them.
// The rows at which it changes from one to the other are near the geometric mean.
const fewRows, maxFewRows, manyRows = 128, 768, 4096

// product prints the kernels for a matrix product or convolution.
func (g *generator) product(s *codegen.Stage) {
	p := codegen.ProductOf(s.Root.Def)
	last := len(p.Depth) - 1
	p.Depth = p.Depth.With(last, p.Depth[last].RoundUp(g.chunk))
	size := problem{
		batch: codegen.Estimate(p.Batch.Elements()), rows: codegen.Estimate(p.Rows.Elements()),
		columns: codegen.Estimate(p.Columns), depth: codegen.Estimate(p.Depth.Elements()),
	}
	rows, always := p.Rows.Elements(), ir.Int(1)
	_, size.fixedDepth = p.Depth.Const()
	_, fixedRest := slices.Concat(p.Batch, ir.Shape{p.Columns}, p.Depth).Const()
	if _, fixed := rows.Const(); fixed || !fixedRest {
		size.exact, size.splits = fixedRest, fixedRest
		g.tiled(s, p, size, always, rows)
		return
	}
	few, many := size, size
	few.rows, few.splits, many.rows = fewRows, true, max(size.rows, manyRows)
	isFew := ir.Int(maxFewRows + 1).Sub(rows).Max(ir.Int(0)).Min(always)
	g.tiled(s, p, few, isFew, rows.Min(ir.Int(maxFewRows)))
	g.tiled(s, p, many, always.Sub(isFew), rows)
}

// tiled prints a kernel in which a block computes one tile of the result, for the sizes at which enabled is 1.
// If the depth is split, blocks leave partial sums for at most maxRows rows, and a second kernel adds them in order.
func (g *generator) tiled(s *codegen.Stage, p codegen.Product, size problem, enabled, maxRows ir.Dim) {
	t := g.chooseTile(size)
	rows, vectors := p.Rows.Elements(), p.Columns.CeilDiv(ir.Int(g.Lanes))
	parts := slices.Concat(ir.Fixed(t.split), p.Batch, ir.Shape{maxRows, vectors})
	partsOffset := g.Scratch
	part := func(split ir.Dim, batch codegen.Index, row, vector ir.Dim) string {
		x := slices.Concat(codegen.Index{split}, batch, codegen.Index{row, vector})
		return fmt.Sprintf("((vf *)(scratch + %s))[%s]", g.Dim(partsOffset), g.Dim(x.Offset(parts)))
	}
	// Blocks that run together should cover the smaller operand, which then stays in the cache.
	tiles, order := ir.Shape{rows.CeilDiv(ir.Int(t.rows)), p.Columns.CeilDiv(ir.Int(t.columns))}, []int{0, 1}
	if codegen.Estimate(rows) < codegen.Estimate(p.Columns) {
		order = []int{1, 0}
	}
	r := grid{slices.Concat(ir.Fixed(t.split), p.Batch, ir.Permute(tiles, order)), t.threads(), g.sharedBytes(size, t), g.resident(t), &enabled}
	g.launch(s, "product", r, func(block codegen.Index, thread ir.Dim) {
		split, batch, corner := block[0], block[1:len(block)-2], ir.Permute(block[len(block)-2:], order)
		m := multiplication{generator: g, tile: t, thread: thread, row: corner[0].Times(t.rows), column: corner[1].Times(t.columns)}
		mine := m.run(s.Root.Def, p, batch, split)
		if t.split == 1 {
			g.finishPatch(s.Root, p, batch, mine)
			return
		}
		for i, row := range mine.rows {
			for j, vector := range mine.vectors {
				g.If(g.Within(codegen.Index{row, vector}, ir.Shape{rows, vectors}), func() {
					g.Linef("%s = %s;", part(split, batch, row, vector), mine.sum(int64(i), int64(j)))
				})
			}
		}
	})
	if t.split == 1 {
		return
	}
	g.Scratch = g.Scratch.Add(parts.Elements().Times(4 * g.Lanes).RoundUp(64))
	g.teams(s, "join", slices.Concat(p.Batch, ir.Shape{rows, vectors}), 1, &enabled, func(me team, x codegen.Index) {
		batch, row, vector := x[:len(p.Batch)], x[len(x)-2], x[len(x)-1]
		sum := g.Temp("vf", "%s", part(ir.Int(0), batch, row, vector))
		for i := int64(1); i < t.split; i++ {
			sum = g.Apply(ir.Add, ir.F32, sum, g.Temp("vf", "%s", part(ir.Int(i), batch, row, vector)))
		}
		g.Guarded(func() { g.finishVector(s.Root, p, batch, row, vector, sum) }, me.exists)
	})
}
