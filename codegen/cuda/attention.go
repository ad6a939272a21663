package cuda

import (
	"fmt"
	"math"
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// maxHead is the widest head whose sums fit in registers.
const maxHead = 256

// An attentionTile is the schedule of an attention. A block takes some queries through all keys, a piece at a time.
type attentionTile struct {
	warps, height int64    // height is a thread's number of queries
	q, k, v       tileCopy // the layouts in shared memory
	stages        int64    // how many pieces of keys and values it holds
	spare         int64    // the bytes for each query through which its probabilities or results change threads
}

func (a attentionTile) sharedBytes() int64 {
	return a.q.bytes() + a.stages*(a.k.bytes()+a.v.bytes()) + a.q.lines*a.spare
}

// attentionTile returns the schedule for n, if there is one.
func (d target) attentionTile(n *ir.Node) (attentionTile, bool) {
	logits, values := codegen.AttentionProducts(n)
	heads, fixed := ir.Shape{logits.Depth[0], values.Columns}.Const()
	if !fixed || slices.Max(heads) > maxHead {
		return attentionTile{}, false
	}
	// On an H200, four warps and 64 keys were within 5% of the best at batch 1 and 32, and the height mattered twofold.
	queries := codegen.Estimate(logits.Rows[0])
	a, lanes := attentionTile{warps: 4, height: 4}, int64(4)
	few := codegen.Estimate(logits.Batch.Elements())*codegen.CeilDiv(queries, 64) < processors
	switch {
	case d.tensorCores():
		a.height, lanes = 2, 8
	case few || queries < 32 || heads[1] > 128:
		a.height = 1
	}
	layout := func(lines, width int64) tileCopy {
		return tileCopy{lines: lines, chunks: width / d.chunk, stride: width*d.operand.Size() + 16}
	}
	depth, width := roundUp(heads[0], 2*d.chunk), roundUp(heads[1], warp)
	for keys := int64(2 * warp); keys >= warp; keys /= 2 {
		a.q, a.k, a.v = layout(a.warps*lanes*a.height, depth), layout(keys, depth), layout(keys, width)
		a.k.interleaved, a.stages, a.spare = true, 2, 4*keys+16
		if d.tensorCores() {
			a.v.interleaved, a.spare = true, 4*width+16
		}
		if logits.Columns.AtMost(ir.Int(keys)) {
			a.stages = 1
		}
		if a.sharedBytes() <= d.shared {
			return a, true
		}
	}
	return a, false
}

// attending prints the kernel of an attention. Each query keeps the greatest score so far, and its total and sums
// relative to that, so that the scores never reach memory.
type attending struct {
	*generator
	attentionTile
	node           *ir.Node
	batch          codegen.Index
	rows           []ir.Dim // the thread's queries within the block
	column         ir.Dim   // its place among the threads that share them
	lanes          int64    // how many those are
	keys, features int64    // a thread's vectors in a piece of scores, and in the result
}

func (g *generator) attention(s *codegen.Stage) {
	n := s.Root.Def
	logits, values := codegen.AttentionProducts(n)
	t, _ := g.attentionTile(n)
	queries, length := logits.Rows[0], logits.Columns
	r := grid{blocks: slices.Concat(logits.Batch, ir.Shape{queries.CeilDiv(ir.Int(t.q.lines))}), threads: t.warps * warp, shared: t.sharedBytes()}
	g.launch(s, "attention", r, func(block codegen.Index, thread ir.Dim) {
		batch, first := block[:len(block)-1], block[len(block)-1].Times(t.q.lines)
		fetch := func(c tileCopy, operand int, start ir.Dim, to string) {
			c.operand = n.Args[operand]
			c.source = func(line, position ir.Dim) (codegen.Index, string) {
				x := codegen.Index{start.Add(line), position}
				return slices.Concat(batch, x), g.Within(x, c.operand.Shape[len(batch):])
			}
			g.copyTile(c, to, thread, r.threads)
		}
		pieces := length.CeilDiv(ir.Int(t.k.lines))
		stage := func(piece string) string {
			return fmt.Sprintf("shared_memory() + %d + (i32)(%s %% %d) * %d", t.q.bytes(), piece, t.stages, t.k.bytes()+t.v.bytes())
		}
		g.Block("auto fetch = [&](i64 piece)", func() {
			start := g.Let("piece", pieces).Times(t.k.lines)
			fetch(t.k, 1, start, stage("piece"))
			fetch(t.v, 2, start, fmt.Sprintf("%s + %d", stage("piece"), t.k.bytes()))
		})
		g.Linef(";")
		g.await()
		fetch(t.q, 0, first, "shared_memory()")
		g.Linef("if (0 < %s) fetch(0);", g.Dim(pieces))
		g.Linef("copy_commit();")

		a := g.startAttending(n, t, batch, thread)
		var mine patch
		var clamped []ir.Dim
		for _, row := range a.rows {
			mine.rows, clamped = append(mine.rows, first.Add(row)), append(clamped, g.clamp(first.Add(row), queries).at)
		}
		if t.stages > 1 {
			g.Linef("#pragma unroll 1")
		}
		g.For(pieces, func(piece ir.Dim) {
			keys := a.prepare(clamped, piece, length)
			g.Linef("copy_wait<0>(); __syncthreads();")
			g.Linef("if (%s + 1 < %s) fetch(%[1]s + 1);", g.Dim(piece), g.Dim(pieces))
			g.Linef("copy_commit();")
			g.Linef("const char *keys = %s, *values = keys + %d;", stage(g.Dim(piece)), t.k.bytes())
			a.score(clamped, keys, length, a.logits())
			a.exponentiate()
			a.weigh()
		})
		g.Linef("copy_wait<0>();")
		mine.vectors, mine.sum = spaced(a.column, a.lanes, a.features), a.results(length)
		g.finishPatch(s.Root, values, batch, mine)
	})
}

// startAttending declares a thread's state.
func (g *generator) startAttending(n *ir.Node, t attentionTile, batch codegen.Index, thread ir.Dim) attending {
	x := g.Digits(thread, ir.Fixed(t.warps, warp))
	a := attending{generator: g, attentionTile: t, node: n, batch: batch, lanes: warp / g.Lanes}
	a.keys, a.features = t.k.lines/warp, t.v.chunks*g.chunk/warp
	warpRow := x[0].Times(t.q.lines / t.warps)
	row, column := g.lanePlace(x[1])
	a.rows, a.column = spaced(warpRow.Add(row), warp/a.lanes, t.height), column
	g.Linef("const i32 lane = %s, warp_row = %s, my_row = %s, my_column = %s;", g.Dim(x[1]), g.Dim(warpRow), g.Dim(a.rows[0]), g.Dim(column))
	g.Linef("char *spare = shared_memory() + %d + my_row * %d;", t.sharedBytes()-t.q.lines*t.spare, t.spare)
	g.Linef("f32 peak[%d], total[%[1]d] = {};", t.height)
	g.unrolled(fmt.Sprintf("peak[i] = %s;", g.Float(math.Inf(-1))), upTo("i", t.height))
	if g.tensorCores() {
		g.Linef("f32 sums[%d] = {};", 16*a.features)
	} else {
		g.Linef("vf sums[%d][%d] = {};", t.height, a.features)
	}
	return a
}

// prepare returns the thread's vectors of keys in a piece. It loads what their scores need, ahead of the products.
func (a attending) prepare(rows []ir.Dim, piece, length ir.Dim) (keys []place) {
	for _, j := range spaced(piece.Times(a.k.lines/a.Lanes).Add(a.column), a.lanes, a.keys) {
		keys = append(keys, a.clamp(j, length.CeilDiv(ir.Int(a.Lanes))))
	}
	a.eachScore(rows, keys, length, func(_, _ int64, x codegen.Index) {
		for _, extra := range a.node.Args[3:] {
			if extra.DType == ir.F32 || extra.DType == ir.Bool {
				a.Value(extra, x)
			}
		}
	})
	return keys
}

func (a attending) eachScore(rows []ir.Dim, keys []place, length ir.Dim, body func(i, j int64, x codegen.Index)) {
	for i, row := range rows {
		for j, vector := range keys {
			a.Vector(vector.at, length, func(key ir.Dim) { body(int64(i), int64(j), slices.Concat(a.batch, codegen.Index{row, key})) })
		}
	}
}

// logits multiplies the queries by a piece of the keys.
func (a attending) logits() func(i, j int64) codegen.Expr {
	if a.tensorCores() {
		a.Linef("f32 logits[%d] = {};", 16*a.keys)
		a.repeat("k", a.k.chunks/2, func() {
			a.Linef("u32 a[4], b[4];")
			a.Linef("load_matrices(a, shared_memory() + (warp_row + lane %% 16) * %d + (k * 2 + lane / 16) * 16);", a.q.stride)
			a.repeat("j", 2*a.keys, func() {
				a.Linef("load_matrices(b, keys + (j * 16 + lane / 16 * 8 + lane %% 8) * %d + (k * 2 + lane / 8 %% 2) * 16);", a.k.stride)
				a.Linef("%s", a.mmaPair("logits", "a"))
			})
		})
		return func(i, j int64) codegen.Expr { return a.fragment("logits", i, j) }
	}
	a.Linef("vf logits[%d][%d] = {};", a.height, a.keys)
	a.partly("k", a.k.chunks, 16*a.height*a.keys, func() {
		a.Linef("vf a[%d];", a.height)
		a.unrolled(fmt.Sprintf("a[i] = *(const vf *)(shared_memory() + (my_row + i * 4) * %d + k * 16);", a.q.stride), upTo("i", a.height))
		a.repeat("j", 4*a.keys, func() {
			a.Linef("vf b = *(const vf *)(keys + (j * 8 + my_column) * %d + k * 16);", a.k.stride)
			a.unrolled("logits[i][j / 4][j % 4] += a[i][d] * b[d];", upTo("d", 4), upTo("i", a.height))
		})
	})
	return func(i, j int64) codegen.Expr { return a.Temp("vf", "logits[%d][%d]", i, j) }
}

// score declares p, the scores, which are -inf for keys past the end.
func (a attending) score(rows []ir.Dim, keys []place, length ir.Dim, logit func(i, j int64) codegen.Expr) {
	a.Linef("vf p[%d][%d];", a.height, a.keys)
	none := a.Float(math.Inf(-1))
	a.eachScore(rows, keys, length, func(i, j int64, x codegen.Index) {
		e := a.Keep(a.Inner(a.node.Op.(ir.Attention).Score, x, logit(i, j), a.node.Args[3:]), none)
		if exists := keys[j].exists; exists != "" {
			e = a.Apply(ir.Select, ir.F32, codegen.Expr{Text: exists}, e, none)
		}
		a.Linef("p[%d][%d] = %s;", i, j, a.Splat(e, ir.F32))
	})
}

// acrossRow combines a variable over the threads that share a query. See lanePlace.
func (a attending) acrossRow(variable, format string) {
	distances := []int{1, 4, 8}
	if a.tensorCores() {
		distances = []int{1, 2}
	}
	for _, distance := range distances {
		a.Linef("%s = %s;", variable, fmt.Sprintf(format, variable, fmt.Sprintf("__shfl_xor_sync(0xffffffff, %s, %d)", variable, distance)))
	}
}

// exponentiate turns p into probabilities relative to the new peak, and rescales what came before.
// A NaN does not count for the peak, but makes the total NaN.
func (a attending) exponentiate() {
	each, log2e := []string{upTo("j", a.keys), upTo("l", a.Lanes)}, a.Float(math.Log2E)
	a.repeat("i", a.height, func() {
		a.Linef("f32 before = peak[i];")
		a.unrolled("peak[i] = fmaxf(peak[i], p[i][j][l]);", each...)
		a.acrossRow("peak[i]", "fmaxf(%s, %s)")
		a.Linef("f32 base = peak[i] == %s ? 0 : peak[i], shrink = exp2f((before - base) * %s);", a.Float(math.Inf(-1)), log2e)
		a.Linef("total[i] *= shrink;")
		a.unrolled(fmt.Sprintf("total[i] += p[i][j][l] = exp2f((p[i][j][l] - base) * %s);", log2e), each...)
		if a.tensorCores() {
			a.unrolled("sums[j * 4 + i * 2 + l] *= shrink;", upTo("j", 4*a.features), upTo("l", 2))
		} else {
			a.unrolled("sums[i][j][l] *= shrink;", upTo("j", a.features), upTo("l", 4))
		}
	})
}

// weigh adds the product of p and a piece of the values to the sums.
func (a attending) weigh() {
	if !a.tensorCores() {
		a.unrolled(fmt.Sprintf("*(vf *)(spare + i * %d + (j * 8 + my_column) * 16) = p[i][j];", 4*a.spare), upTo("i", a.height), upTo("j", a.keys))
		a.Linef("__syncwarp();")
		a.multiplyFloats("sums", a.height, a.features, a.v.lines, "spare", a.spare, "values + my_column * 16", a.v.stride)
		return
	}
	a.repeat("k", 2*a.keys, func() { // a thread's sums of one product are its part of the next one's left operand
		a.Linef("u32 a[4], b[4];")
		a.unrolled(fmt.Sprintf("a[l * 2 + i] = pack_%s(p[i][k / 2][k %% 2 * 4 + l * 2], p[i][k / 2][k %% 2 * 4 + l * 2 + 1]);", a.operand), upTo("i", 2), upTo("l", 2))
		a.repeat("j", 2*a.features, func() {
			a.Linef("load_matrices_transposed(b, values + (k * 16 + lane %% 16) * %d + (j * 2 + lane / 16) * 16);", a.v.stride)
			a.Linef("%s", a.mmaPair("sums", "a"))
		})
	})
}

// results divides the sums by their totals.
func (a attending) results(length ir.Dim) func(i, j int64) codegen.Expr {
	a.repeat("i", a.height, func() { a.acrossRow("total[i]", "%s + %s") })
	a.Linef("f32 gain[%d];", a.height)
	a.unrolled("gain[i] = 1 / total[i];", upTo("i", a.height))
	if a.tensorCores() { // pairs of columns become vectors
		a.unrolled(fmt.Sprintf("((f32 *)(spare + i * %d))[j * 8 + my_column * 2 + l] = sums[j * 4 + i * 2 + l];", 8*a.spare),
			upTo("i", 2), upTo("j", 4*a.features), upTo("l", 2))
		a.Linef("__syncwarp();")
	}
	return func(i, j int64) codegen.Expr {
		source := fmt.Sprintf("sums[%d][%d]", i, j)
		if a.tensorCores() {
			source = fmt.Sprintf("((vf *)(spare + %d))[%d + my_column]", 8*i*a.spare, 4*j)
		}
		counts := a.Dim(length) + " > 0"
		if a.node.Op.(ir.Attention).ZeroNaN {
			counts = fmt.Sprintf("total[%d] > 0", i)
		}
		sum := a.Temp("vf", "%s", source)
		return a.Lanewise(ir.F32, func(l int64) string { return fmt.Sprintf("%s ? %s * gain[%d] : 0", counts, sum.Lane(l), i) })
	}
}
