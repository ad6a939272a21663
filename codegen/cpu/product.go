package cpu

import (
	"fmt"
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// loops returns the loops over p's depth, outermost first, with neighbours merged where the left operand allows.
func (g *generator) loops(p codegen.Product, left *ir.Value) []loop {
	space := codegen.NewSpace(g.Sizes)
	depth := space.Vars(p.Depth)
	_, offset := space.Locate(left, p.Left(space.Vars(p.Batch), space.Vars(p.Rows), depth), func(v *ir.Value) bool { return g.Home(v) != nil })
	loops := []loop{{count: ir.Int(1)}}
	for i, count := range p.Depth {
		stride, _ := space.Stride(offset, depth[i])
		switch outer := &loops[len(loops)-1]; {
		case count.Is(1):
		case outer.count.Is(1) || outer.stride == stride.Mul(count):
			*outer = loop{outer.count.Mul(count), stride}
		default:
			loops = append(loops, loop{count, stride})
		}
	}
	return loops
}

// rowPointers returns where the rows of tile number i start in the left operand, plus an offset.
func (g *generator) rowPointers(p codegen.Product, left *ir.Value, batch codegen.Index, rows rowTiling, i, skip ir.Dim) []string {
	pointers := make([]string, rows.height)
	for r := range pointers {
		row := rows.start(i).Plus(int64(r))
		if int64(r) >= rows.sure { // a row past the end repeats the last, and its results are dropped
			row = row.Min(rows.rows.Plus(-1))
		}
		buffer, offset := g.Address(left, p.Left(batch, g.Unflatten(g.Let(g.Dim(row), rows.rows), p.Rows), make(codegen.Index, len(p.Depth))))
		pointers[r] = g.Temp("const f32 *", "%s + %s", buffer.Name, g.Dim(offset.Add(skip))).Text
	}
	return pointers
}

// panelPointer returns where a row of a panel is in a packed operand.
func (g *generator) panelPointer(right *ir.Value, batch codegen.Index, panel, depth ir.Dim) string {
	stored := g.lowering.packs[right].stored
	at := slices.Concat(batch, codegen.Index{panel, depth, {}})
	return fmt.Sprintf("%s + %s", g.Home(stored).Name, g.Dim(at.Offset(stored.Shape)))
}

// maxUnrolledEpilogue is the most vector operations that are printed for one row of a tile without a loop.
// It admits a bias, a residual and a clamp, where the loop would cost as much as the work.
const maxUnrolledEpilogue = 12

// finishTile prints the rest of the stage for row tile i of one panel, whose sums are at the pointer.
// Adjust gives the root's element from a sum and its row within the tile.
func (g *generator) finishTile(s *codegen.Stage, p codegen.Product, t tile, batch codegen.Index, rows rowTiling, i, panel ir.Dim, sums codegen.Expr,
	adjust func(sum codegen.Expr, r ir.Dim, x codegen.Index) codegen.Expr,
) {
	vectors := p.Columns.CeilDiv(ir.Int(g.Lanes))
	across := func(body func(j ir.Dim)) { g.span(panel, ir.Int(t.width/g.Lanes), vectors, body) }
	if p.Columns.Mod(ir.Int(t.width)).Is(0) && int64(len(s.Fused)+1)*t.width/g.Lanes <= maxUnrolledEpilogue {
		across = func(body func(j ir.Dim)) {
			for v := range t.width / g.Lanes {
				body(panel.Times(t.width / g.Lanes).Plus(v))
			}
		}
	}
	g.Range(ir.Int(0), rows.count(i), ir.Int(rows.height), func(r ir.Dim) {
		row := g.Unflatten(g.Let(g.Dim(rows.start(i).Add(r)), rows.rows), p.Rows)
		across(func(j ir.Dim) {
			sum := g.Temp("vf", "*(vf *)(%s + %s)", sums, g.Dim(r.Sub(panel).Times(t.width).Add(j.Times(g.Lanes))))
			g.Vector(j, p.Columns, func(column ir.Dim) {
				x := p.Result(batch, row, column)
				g.Bind(s.Root, x, adjust(sum, r, x))
				g.Finish(x)
			})
		})
	})
}

// product prints the nest for a matrix product or convolution. A task is a block of row tiles by a block of panels.
func (g *generator) product(s *codegen.Stage) {
	n := s.Root.Def
	left, right := n.Args[0], n.Args[1]
	p := codegen.ProductOf(n)
	t := g.lowering.machine.chooseTile(p)
	b := chooseBlocking(p, t, g.loops(p, left))
	multiply := g.tileFunctions(b.rows, tileSpec{
		tile: t, loops: b.inner, partial: !b.chunks.Is(1), ragged: b.ragged, stride: ir.Int(t.width), prefetch: b.prefetch,
	})
	addBias := func(sum codegen.Expr, _ ir.Dim, x codegen.Index) codegen.Expr {
		if len(n.Args) < 3 {
			return sum
		}
		return g.Apply(ir.Add, ir.F32, sum, g.Value(n.Args[2], x[len(x)-1:]))
	}

	blocks := ir.Shape{b.rows.tiles.CeilDiv(ir.Int(b.tilesPerTask)), b.panels.CeilDiv(ir.Int(b.panelsPerTask))}
	order := []int{0, 1}
	if b.splitColumns {
		order = []int{1, 0}
	}
	g.parallel(s, slices.Concat(p.Batch, ir.Permute(blocks, order)), func(task codegen.Index) {
		batch, block := task[:len(p.Batch)], ir.Permute(task[len(p.Batch):], order)
		firstTile, firstPanel := block[0].Times(b.tilesPerTask), block[1].Times(b.panelsPerTask)
		tileSize, kept := b.rows.height*t.width, int64(1)
		if !b.chunks.Is(1) {
			kept = b.tilesPerTask * b.panelsPerTask
		}
		workspace := g.workspace(ir.Int(kept * tileSize))
		eachTile := func(body func(ir.Dim)) { g.span(block[0], ir.Int(b.tilesPerTask), b.rows.tiles, body) }
		eachPanel := func(body func(ir.Dim)) { g.span(block[1], ir.Int(b.panelsPerTask), b.panels, body) }

		g.For(b.chunks, func(chunk ir.Dim) {
			skip, depth, count := b.chunk(g.Space, chunk)
			step := func(i, panel ir.Dim, rows []string, ahead string) {
				call := tileCall{rows: rows, right: g.panelPointer(right, batch, panel, depth), sums: workspace, count: count, ahead: ahead}
				last := ""
				if !b.chunks.Is(1) {
					slot := panel.Sub(firstPanel).Times(b.tilesPerTask).Add(i.Sub(firstTile))
					call.sums, call.resume = g.Temp("f32 *", "%s + %s", workspace, g.Dim(slot.Times(tileSize))), chunk
					last = g.Dim(chunk) + " == " + g.Dim(b.chunks.Plus(-1))
				}
				multiply(i, call)
				g.If(last, func() { g.finishTile(s, p, t, batch, b.rows, i, panel, call.sums, addBias) })
			}
			if b.prefetch == 0 {
				eachTile(func(i ir.Dim) {
					rows := g.rowPointers(p, left, batch, b.rows, i, skip)
					eachPanel(func(panel ir.Dim) { step(i, panel, rows, "") })
				})
				return
			}
			eachPanel(func(panel ir.Dim) {
				// While the tiles go through one piece of the right operand, each fetches its share of the next.
				next := g.panelPointer(right, batch, panel.Plus(1), depth)
				if !b.chunks.Is(1) {
					_, below, _ := b.chunk(g.Space, chunk.Plus(1))
					next = fmt.Sprintf("%s < %s ? %s : %s < %s ? %s : %s",
						g.Dim(panel.Plus(1)), g.Dim(firstPanel.Plus(b.panelsPerTask).Min(b.panels)), next,
						g.Dim(chunk.Plus(1)), g.Dim(b.chunks), g.panelPointer(right, batch, firstPanel, below),
						g.panelPointer(right, batch, panel.Plus(1), ir.Int(0)))
				}
				ahead := g.Temp("const f32 *", "%s", next)
				eachTile(func(i ir.Dim) {
					share := g.Dim(i.Sub(firstTile).Mul(b.chunkDepth).Times(b.prefetch))
					step(i, panel, g.rowPointers(p, left, batch, b.rows, i, skip), fmt.Sprintf("(const char *)%s + %s", ahead, share))
				})
			})
		})
	})
}
