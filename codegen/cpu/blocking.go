package cpu

import (
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// The sizes of blocks. They assume caches of at least 32 KB and 512 KB, and were chosen by timing the benchmark
// models' layers on such a core.
const (
	// maxChunk is the most depth that a tile covers in one go.
	maxChunk = 384
	// leftBlock is how many floats of the left operand a task keeps in the second-level cache.
	leftBlock = 52 << 10
	// smallRight is the size in floats up to which the whole right operand stays in that cache instead.
	smallRight = 40 << 10
	// chunkedColumns is how many columns share one pass over the left operand when the depth is cut into chunks.
	chunkedColumns = 96
	// taskWork is the multiply-adds that make a task long enough to hide its dispatch: about 5 microseconds.
	taskWork = 256 << 10
)

// A tile is the block of results that is summed in registers.
type tile struct{ height, width int64 }

// maxHeight leaves each row of a tile a general register for its pointer.
const maxHeight = 8

// chooseTile returns the tile that takes the fewest cycles for p.
func (m Machine) chooseTile(p codegen.Product) tile {
	return slices.MinFunc(m.tiles(p), func(a, b tile) int { return int(m.cycles(p, a) - m.cycles(p, b)) })
}

// tiles returns the tallest tile of each width. Beside the sums, registers hold a row of the panel and one
// element of the left operand.
func (m Machine) tiles(p codegen.Product) []tile {
	var tiles []tile
	for vectors := int64(1); 2*vectors+1 <= m.Registers && vectors <= 8; vectors++ {
		height := min((m.Registers-1-vectors)/vectors, maxHeight, codegen.Estimate(p.Rows.Elements()))
		tiles = append(tiles, tile{height, vectors * m.Lanes})
	}
	return tiles
}

// cycles estimates, in sixteenths of a cycle, what one step of the depth takes for all of p. A core starts two
// multiply-adds and two loads in a cycle, and a sum is ready for the next after four. Loads from the right
// operand also count a little by themselves, since they tend to come from further away.
func (m Machine) cycles(p codegen.Product, t tile) int64 {
	rows, vectors := tileRows(ir.Int(codegen.Estimate(p.Rows.Elements())), t.height), t.width/m.Lanes
	cost := func(height int64) int64 {
		return 8*max(height*vectors, height+vectors, 8) + 2*vectors
	}
	tiles := codegen.Estimate(rows.tiles)
	return (rows.tall*cost(rows.height) + (tiles-rows.tall)*cost(rows.short())) * codegen.CeilDiv(codegen.Estimate(p.Columns), t.width)
}

// A rowTiling cuts rows into tiles. Either the first tall tiles have height rows and the others one less, or,
// if tall is 0, all have that height and the last may reach past the end.
type rowTiling struct {
	rows, tiles  ir.Dim
	height, tall int64
	sure         int64 // how many rows every tile has
}

func tileRows(rows ir.Dim, height int64) rowTiling {
	tiles := rows.CeilDiv(ir.Int(height))
	n, fixed := rows.Const()
	if !fixed {
		return rowTiling{rows, tiles, height, 0, 1}
	}
	count := codegen.CeilDiv(n, height)
	height = codegen.CeilDiv(n, count)
	spare := count*height - n
	if 200*spare <= n { // a second tile function would gain under half a percent
		return rowTiling{rows, tiles, height, 0, height - spare}
	}
	return rowTiling{rows, tiles, height, count - spare, height - 1}
}

// short is the height of the tiles that are not tall.
func (t rowTiling) short() int64 { return t.height - min(t.tall, 1) }

func (t rowTiling) start(i ir.Dim) ir.Dim {
	if t.tall == 0 {
		return i.Times(t.height)
	}
	return i.Times(t.short()).Add(i.Min(ir.Int(t.tall)))
}

// count returns how many rows tile i really has.
func (t rowTiling) count(i ir.Dim) ir.Dim {
	if t.sure == t.height {
		return ir.Int(t.height)
	}
	return t.start(i.Plus(1)).Min(t.rows).Sub(t.start(i))
}

// A loop is one level of a product's depth.
type loop struct{ count, stride ir.Dim } // the stride is the left operand's; the right one is read in order

// A blocking is the schedule of one product.
type blocking struct {
	rows                        rowTiling
	panels                      ir.Dim
	tilesPerTask, panelsPerTask int64
	// splitColumns gives neighbouring tasks the same panels, so that threads share out the right operand, not the left.
	splitColumns bool
	// prefetch is how many bytes of the right operand to fetch ahead at each step of the depth. It is 0 if that operand
	// stays in cache, in which case a task goes row by row and so writes its results in order.
	prefetch int64

	// The depth is cut into chunks. A tile runs the inner loops, and the outer ones count chunks.
	outer, inner       []loop
	chunks, chunkDepth ir.Dim
	// whole is the count of the innermost loop if that has been cut in two. With ragged, its last piece is shorter.
	whole  ir.Dim
	ragged bool
}

func chooseBlocking(p codegen.Product, t tile, loops []loop) *blocking {
	b := &blocking{rows: tileRows(p.Rows.Elements(), t.height), panels: p.Columns.CeilDiv(ir.Int(t.width))}
	rows, depth, panels, tiles := codegen.Estimate(p.Rows.Elements()), codegen.Estimate(p.Depth.Elements()), codegen.Estimate(b.panels), codegen.Estimate(b.rows.tiles)
	b.splitColumns = panels*t.width > rows
	// evenly returns the size nearest below limit that cuts n into equal blocks.
	evenly := func(n, limit int64) int64 { return codegen.CeilDiv(n, codegen.CeilDiv(n, max(limit, 1))) }

	if depth*panels*t.width <= smallRight && p.Depth.Elements().Is(depth) {
		b.cutDepth(loops, depth)
		b.panelsPerTask = evenly(panels, codegen.CeilDiv(taskWork, t.height*t.width*depth))
		b.tilesPerTask = evenly(tiles, taskWork/(t.height*t.width*depth*b.panelsPerTask))
		b.splitColumns = false
		return b
	}
	limit := int64(maxChunk)
	if rows*depth <= leftBlock { // all of the left operand stays in cache anyway
		limit = max(depth, limit)
	}
	b.cutDepth(loops, limit)
	chunk := codegen.Estimate(b.chunkDepth)
	b.tilesPerTask = evenly(tiles, leftBlock/(chunk*b.rows.height))
	b.panelsPerTask = evenly(panels, codegen.CeilDiv(taskWork, b.tilesPerTask*t.height*t.width*depth))
	if !b.chunks.Is(1) {
		b.panelsPerTask = evenly(panels, max(b.panelsPerTask, chunkedColumns/t.width))
	}
	b.prefetch = codegen.CeilDiv(4*t.width, b.tilesPerTask)
	return b
}

// cutDepth makes the chunks as deep as limit allows.
func (b *blocking) cutDepth(loops []loop, limit int64) {
	cut := len(loops)
	for b.chunkDepth = ir.Int(1); cut > 0 && b.chunkDepth.Mul(loops[cut-1].count).AtMost(ir.Int(limit)); cut-- {
		b.chunkDepth = b.chunkDepth.Mul(loops[cut-1].count)
	}
	b.outer, b.inner = loops[:cut], loops[cut:]
	if cut == len(loops) {
		last, size := loops[cut-1], ir.Int(limit)
		if n, fixed := last.count.Const(); fixed {
			size = ir.Int(codegen.CeilDiv(n, codegen.CeilDiv(n, limit))).RoundUp(unroll)
		}
		pieces := last.count.CeilDiv(size).Max(ir.Int(1))
		b.outer, b.inner = slices.Concat(loops[:cut-1], []loop{{pieces, last.stride.Mul(size)}}), []loop{{size, last.stride}}
		b.chunkDepth, b.whole, b.ragged = size, last.count, pieces.Mul(size) != last.count
	}
	b.chunks = counts(b.outer).Elements()
}

func counts(loops []loop) ir.Shape {
	shape := make(ir.Shape, len(loops))
	for i, l := range loops {
		shape[i] = l.count
	}
	return shape
}

// offset returns how far the loops have moved in the left operand at x.
func offset(loops []loop, x codegen.Index) ir.Dim {
	var d ir.Dim
	for i, l := range loops {
		d = d.Add(x[i].Mul(l.stride))
	}
	return d
}

// chunk returns where chunk i starts in the left operand and along the depth, and its innermost loop's count.
func (b *blocking) chunk(space *codegen.Space, i ir.Dim) (skip, depth, count ir.Dim) {
	x := space.Unflatten(i, counts(b.outer))
	if !b.ragged {
		return offset(b.outer, x), i.Mul(b.chunkDepth), b.inner[len(b.inner)-1].count
	}
	last := len(x) - 1
	start := x[last].Mul(b.chunkDepth)
	return offset(b.outer, x), x.Offset(counts(b.outer[:last])).Mul(b.whole).Add(start), b.whole.Sub(start).Min(b.chunkDepth)
}
