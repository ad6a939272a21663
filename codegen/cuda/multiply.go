package cuda

import (
	"fmt"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// A multiplication prints a block's loop over the depth. Pieces of both operands go through a ring of stages in
// shared memory, and copies run some steps ahead of the arithmetic.
type multiplication struct {
	*generator
	tile
	thread      ir.Dim
	row, column ir.Dim // the tile's first
}

// copies returns how the pieces of n's operands are copied that start at the given depth.
func (m multiplication) copies(n *ir.Node, p codegen.Product, batch codegen.Index, start ir.Dim) (left, right tileCopy) {
	left, right = m.layouts(m.tile)
	left.operand, right.operand = n.Args[0], n.Args[1]
	left.source = func(line, position ir.Dim) (codegen.Index, string) {
		row, hasRow := m.locate(m.row.Add(line), p.Rows)
		depth, hasDepth := m.locate(start.Add(position), p.Depth)
		x, inside := p.Left(batch, row, depth), ""
		if _, ok := n.Op.(ir.Conv); ok {
			inside = m.Within(x[1:len(x)-1], left.operand.Shape[1:])
		}
		return x, codegen.All(hasRow, hasDepth, inside)
	}
	right.source = func(line, position ir.Dim) (codegen.Index, string) {
		if !m.tensorCores() {
			line, position = position, line
		}
		column := m.column.Add(line)
		depth, hasDepth := m.locate(start.Add(position), p.Depth)
		x, last := p.Right(batch, depth, column), len(depth)-1
		if channels := right.operand.Shape[len(x)-2]; channels != p.Depth[last] {
			hasDepth = codegen.All(hasDepth, m.Within(depth[last:], ir.Shape{channels}))
		}
		return x, codegen.All(hasDepth, m.Within(codegen.Index{column}, ir.Shape{p.Columns}))
	}
	return left, right
}

// run prints the loop for one part of a split, and returns the thread's sums.
func (m multiplication) run(n *ir.Node, p codegen.Product, batch codegen.Index, split ir.Dim) patch {
	steps := p.Depth.Elements().CeilDiv(ir.Int(m.depth() * m.split))
	arrive, fetch := m.startCopies(n, p, batch, split, steps)
	declare, multiply := m.floats, m.multiplyFloatTiles
	if m.tensorCores() {
		declare, multiply = m.fragments, m.multiplyHalves
	}
	sums := declare()
	left, _ := m.layouts(m.tile)
	m.Linef("i32 now = 0;")
	m.Linef("#pragma unroll 1")
	m.Block(fmt.Sprintf("for (%s step = 0; step < %s; step++)", m.IndexType(steps), m.Dim(steps)), func() {
		m.Linef("char *left = %s, *right = left + %d;", m.stageAt("now"), left.bytes())
		arrive()
		multiply(fetch)
		m.Linef("now = now == %d ? 0 : now + 1;", m.stages-1)
	})
	if m.tensorCores() {
		m.Linef(hopper)
		m.Linef("group_wait<0>();")
		m.unrolled("group_settle(sums[i][j]);", upTo("i", m.slabs()), upTo("j", m.columns/2))
		m.Linef("#endif")
	}
	return sums
}

// stageAt returns the address of a stage.
func (m multiplication) stageAt(slot string) string {
	return fmt.Sprintf("shared_memory() + %s * %d", slot, m.stageBytes(m.tile))
}

// startCopies prints the copies for the first steps. It returns what prints, inside the loop, the wait for a step's
// operands and the start of the next copy.
func (m multiplication) startCopies(n *ir.Node, p codegen.Product, batch codegen.Index, split, steps ir.Dim) (arrive, fetch func()) {
	left, _ := m.layouts(m.tile)
	for i, name := range []string{"left", "right"} {
		m.Block(fmt.Sprintf("auto fetch_%s = [&](i64 step, char *to)", name), func() {
			a, b := m.copies(n, p, batch, split.Mul(steps).Add(m.Let("step", steps)).Times(m.depth()))
			m.copyTile([]tileCopy{a, b}[i], fmt.Sprintf("to + %d", int64(i)*left.bytes()), m.thread, m.threads())
		})
		m.Linef(";")
	}
	count, ahead := m.Dim(steps), m.stages-1-m.lag(m.tile)
	once := steps.AtMost(ir.Int(m.stages)) // no stage is used twice
	if once {
		ahead = m.stages
	}
	// Weights do not depend on the kernel before, so their first pieces are on the way while that still runs.
	first := fmt.Sprintf("if (s < %s) fetch_%%s(s, %s);", count, m.stageAt("s"))
	late := fmt.Sprintf(first, "right")
	if base, _ := codegen.Underlying(n.Args[1]); base.Def == nil && base.Const {
		m.unrolled(late, upTo("s", ahead))
		late = ""
	}
	m.await()
	m.unrolled(fmt.Sprintf("{ %s %s copy_commit(); }", fmt.Sprintf(first, "left"), late), upTo("s", ahead))
	m.Linef("i32 next = %d;", ahead%m.stages)
	arrive = func() {
		m.Linef("copy_wait<%d>();", ahead-1)
		if m.tensorCores() {
			m.Linef(hopper)
			m.Linef("group_publish();")
			m.Linef("#endif")
		}
		m.Linef("__syncthreads();")
	}
	return arrive, func() {
		if !once {
			m.Linef("if (step + %d < %s) fetch_left(step + %[1]d, %[3]s), fetch_right(step + %[1]d, %[3]s);", ahead, count, m.stageAt("next"))
			m.Linef("next = next == %d ? 0 : next + 1;", m.stages-1)
		}
		m.Linef("copy_commit();")
	}
}

// floats declares the sums of a thread that multiplies by itself. Its rows are 4 apart and its vectors 8.
func (m multiplication) floats() patch {
	x := m.Digits(m.thread, ir.Fixed(m.down, m.across, warp))
	row, vector := m.lanePlace(x[2])
	height, width := m.rows/m.down/4, m.columns/m.across/warp
	row, vector = x[0].Times(4*height).Add(row), x[1].Times(8*width).Add(vector)
	left, _ := m.layouts(m.tile)
	m.Linef("vf sums[%d][%d] = {};", height, width)
	m.Linef("const i32 my_left = %s, my_right = %s;", m.Dim(row.Times(left.stride)), m.Dim(vector.Times(16)))
	return patch{
		spaced(m.row.Add(row), 4, height), spaced(m.column.Div(ir.Int(4)).Add(vector), 8, width),
		func(i, j int64) codegen.Expr { return m.Temp("vf", "sums[%d][%d]", i, j) },
	}
}

func (m multiplication) multiplyFloatTiles(fetch func()) {
	left, right := m.layouts(m.tile)
	fetch()
	m.multiplyFloats("sums", m.rows/m.down/4, m.columns/m.across/warp, m.depth(), "left + my_left", left.stride, "right + my_right", right.stride)
}

// fragments declares a thread's sums for tensor cores. A group of four warps takes slabs of 64 rows, each warp
// 16 of them, and all of the columns.
func (m multiplication) fragments() patch {
	x := m.Digits(m.thread, ir.Fixed(m.down/4, 4, warp))
	row, vector := m.lanePlace(x[2])
	groupRow := x[0].Times(64 * m.slabs())
	m.Linef("f32 sums[%d][%d] = {};", m.slabs(), m.columns/2)
	m.Linef("const i32 group_row = %s, warp_row = group_row + %s, lane = %s;", m.Dim(groupRow), m.Dim(x[1].Times(16)), m.Dim(x[2]))
	m.Linef(hopper) // the shuffle shows that the value is the same in all lanes
	m.Linef("const i32 group_offset = __shfl_sync(0xffffffff, group_row * 8, 0);")
	m.Linef("#endif")
	var rows []ir.Dim
	for _, slab := range spaced(m.row.Add(groupRow).Add(x[1].Times(16)).Add(row), 64, m.slabs()) {
		rows = append(rows, slab, slab.Plus(8))
	}
	return patch{
		rows, spaced(m.column.Div(ir.Int(8)).Add(vector), 4, m.columns/warp),
		func(i, j int64) codegen.Expr { return m.fragment(fmt.Sprintf("sums[%d]", i/2), i%2, j) },
	}
}

// multiplyHalves prints one step on tensor cores, in Hopper's instructions and in those of other devices.
// They read the same layout and leave the same sums in the same threads.
func (m multiplication) multiplyHalves(fetch func()) {
	m.Linef(hopper)
	m.Linef("group_begin();")
	m.unrolled(m.groupProduct(m.columns)+"(sums[i], group_matrix(left, group_offset + i * 512 + k * 2), group_matrix(right, k * 2));",
		upTo("k", m.depth()/16), upTo("i", m.slabs()))
	m.Linef("group_commit();")
	fetch()
	m.Linef("group_wait<%d>();", m.lag(m.tile))
	m.Linef("#else")
	fetch()
	m.repeat("k", m.depth()/16, func() {
		m.Linef("u32 a[%d][4], b[4];", m.slabs())
		m.unrolled("load_matrices(a[i], left + (warp_row + i * 64 + lane % 16) * 128 + ((k * 2 + lane / 16) ^ lane % 8) * 16);", upTo("i", m.slabs()))
		m.repeat("j", m.columns/16, func() {
			m.Linef("load_matrices(b, right + (j * 16 + lane / 16 * 8 + lane %% 8) * 128 + ((k * 2 + lane / 8 %% 2) ^ lane %% 8) * 16);")
			m.unrolled(m.mmaPair("sums[i]", "a[i]"), upTo("i", m.slabs()))
		})
	})
	m.Linef("#endif")
}

// mmaPair returns the statement that adds the product of a 16x16 fragment and the one in b to sixteen columns, number j.
func (g *generator) mmaPair(sums, left string) string {
	return fmt.Sprintf("mma_%s(%s + j * 8, %s, b[0], b[1]), mma_%[1]s(%[2]s + j * 8 + 4, %[3]s, b[2], b[3]);", g.operand, sums, left)
}
