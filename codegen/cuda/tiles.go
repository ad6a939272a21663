package cuda

import (
	"fmt"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// A tileCopy moves lines of 16-byte chunks from an operand to shared memory. What the operand lacks becomes zeros.
type tileCopy struct {
	operand       *ir.Value
	lines, chunks int64
	// source returns the operand's element at a position along a line, and the condition that both exist.
	source func(line, position ir.Dim) (codegen.Index, string)
	// stride is the bytes from line to line. If it is swizzled, chunk c of line r is at c ^ r%8.
	stride      int64
	swizzled    bool
	interleaved bool // see sourceLine
}

func (c tileCopy) bytes() int64 { return c.lines * c.stride }

// sourceLine returns which of the operand's lines goes to the given one in shared memory. Of 32 lines that become
// columns of a product, a thread gets the sums of every fourth pair from tensor cores, or else of every eighth line.
// The order makes those neighbours in the result, so that they are a vector.
func (g *generator) sourceLine(c tileCopy, line ir.Dim) ir.Dim {
	if !c.interleaved {
		return line
	}
	run := g.Lanes / 4
	x := g.Unflatten(line, ir.Fixed(c.lines/warp, 4, 8/run, run))
	return g.name(codegen.Index{x[0], x[2], x[1], x[3]}.Offset(ir.Fixed(c.lines/warp, 8/run, 4, run)), ir.Int(c.lines))
}

// copyTile starts the calling thread's part of a copy to the given address.
func (g *generator) copyTile(c tileCopy, to string, thread ir.Dim, threads int64) {
	total := c.lines * c.chunks
	if threads%c.chunks == 0 { // the thread keeps its place in the line, whose range is then evident
		pass := ir.Fixed(threads/c.chunks, c.chunks)
		thread = g.Digits(thread, pass).Offset(pass)
	}
	for i := range codegen.CeilDiv(total, threads) {
		item := thread.Plus(i * threads)
		g.If(g.Within(codegen.Index{item}, ir.Fixed(total)), func() {
			at := g.Unflatten(item, ir.Fixed(c.lines, c.chunks))
			x, exists := c.source(g.sourceLine(c, at[0]), at[1].Times(g.chunk))
			x = codegen.Project(x, c.operand.Shape)
			buffer, offset := g.Address(c.operand, x)
			chunk := g.Dim(at[1])
			if c.swizzled {
				chunk = fmt.Sprintf("(%s ^ %s)", chunk, g.Dim(at[0].Mod(ir.Int(8))))
			}
			if exists == "" {
				exists = "true"
			}
			g.Linef("copy_async(%s + %s + 16 * %s, %s + %s, %s);", to, g.Dim(at[0].Times(c.stride)), chunk, buffer.Name, g.Dim(offset), exists)
		})
	}
}

// locate returns the index in shape for a flat position, which may lie past the end, and the condition that it does not.
func (g *generator) locate(position ir.Dim, shape ir.Shape) (codegen.Index, string) {
	p := g.clamp(position, shape.Elements())
	if len(shape) == 1 {
		return codegen.Index{p.at}, p.exists
	}
	return g.Unflatten(g.name(p.at, shape.Elements()), shape), p.exists
}

// A patch is the elements of a tile that one thread holds: some rows, and in each the same vectors of columns.
type patch struct {
	rows, vectors []ir.Dim
	sum           func(row, vector int64) codegen.Expr
}

// finishPatch prints the rest of the stage for a thread's part of a product.
func (g *generator) finishPatch(root *ir.Value, p codegen.Product, batch codegen.Index, mine patch) {
	rows := make([]place, len(mine.rows))
	for i, row := range mine.rows {
		rows[i] = g.clamp(row, p.Rows.Elements())
		rows[i].at = g.name(rows[i].at, p.Rows.Elements())
	}
	// Loads are in flight together for this many vectors, which is what the registers beside the sums can hold.
	const together = 8
	for first, count := 0, len(rows)*len(mine.vectors); first < count; first += together {
		g.Together(func() {
			var column place
			for k := first; k < min(first+together, count); k++ {
				i, j := k%len(rows), k/len(rows)
				if i == 0 || k == first {
					column = g.clamp(mine.vectors[j], p.Columns.CeilDiv(ir.Int(g.Lanes)))
				}
				g.Guarded(func() {
					g.finishVector(root, p, batch, rows[i].at, column.at, mine.sum(int64(i), int64(j)))
				}, rows[i].exists, column.exists)
			}
		})
	}
}

// finishVector prints the rest of the stage for one vector of a product's sums.
func (g *generator) finishVector(root *ir.Value, p codegen.Product, batch codegen.Index, row, vector ir.Dim, sum codegen.Expr) {
	g.Vector(vector, p.Columns, func(column ir.Dim) {
		x := p.Result(batch, g.Unflatten(row, p.Rows), column)
		switch root.Op().(type) {
		case ir.Linear, ir.Conv:
			sum = g.Apply(ir.Add, ir.F32, sum, g.Value(root.Def.Args[2], x[len(x)-1:]))
		}
		g.Bind(root, x, sum)
		g.Finish(x)
	})
}

// fragment returns the vector that a thread holds in one of its two rows of the sums from tensor cores, where each
// four sums are two columns in each row. The right operand must have been interleaved.
func (g *generator) fragment(sums string, row, vector int64) codegen.Expr {
	return g.Lanewise(ir.F32, func(l int64) string { return fmt.Sprintf("%s[%d]", sums, 16*vector+l/2*4+2*row+l%2) })
}

// lanePlace returns a lane's row and column among the threads of its warp, which are 8 by 4 for tensor cores.
// Otherwise they are 4 by 8, in squares of four lanes: shared memory serves half a warp's 16-byte loads
// in one cycle only if neighbouring lanes share their addresses.
func (g *generator) lanePlace(lane ir.Dim) (row, column ir.Dim) {
	if g.tensorCores() {
		x := g.Digits(lane, ir.Fixed(8, 4))
		return x[0], x[1]
	}
	x := g.Unflatten(lane, ir.Fixed(2, 4, 2, 2))
	return g.name(x[0].Times(2).Add(x[2]), ir.Int(4)), g.name(x[1].Times(2).Add(x[3]), ir.Int(8))
}

// spaced returns first, first + distance, and so on.
func spaced(first ir.Dim, distance, count int64) []ir.Dim {
	positions := make([]ir.Dim, count)
	for i := range count {
		positions[i] = first.Plus(i * distance)
	}
	return positions
}

// multiplyFloats adds to sums, vectors in an array [rows][vectors], the product of two matrices in shared memory.
// The addresses are those of the thread's first row and first vector, and strides are in bytes.
func (g *generator) multiplyFloats(sums string, rows, vectors, depth int64, left string, leftStride int64, right string, rightStride int64) {
	g.partly("k", depth/4, 16*rows*vectors, func() {
		g.Linef("vf a[%d];", rows)
		g.unrolled(fmt.Sprintf("a[i] = *(const vf *)(%s + i * %d + k * 16);", left, 4*leftStride), upTo("i", rows))
		g.repeat("d", 4, func() {
			g.Linef("vf b[%d];", vectors)
			g.unrolled(fmt.Sprintf("b[j] = *(const vf *)(%s + (k * 4 + d) * %d + j * 128);", right, rightStride), upTo("j", vectors))
			g.unrolled(sums+"[i][j][l] += a[i][d] * b[j][l];", upTo("i", rows), upTo("j", vectors), upTo("l", 4))
		})
	})
}
