package eval

import (
	"io"
	"slices"

	"modelc.dev/modelc/ir"
)

// chunkElements is the size of the pieces that Stream computes: 512 KiB of F32, so that a piece and what it is
// made from stay in the second-level cache.
const chunkElements = 1 << 17

// Stream evaluates f, which has one result, and writes the result's bytes to w. The views, padding, concatenation
// and arithmetic that f ends in are done a piece at a time, so the result is never in memory at once.
func Stream(w io.Writer, f *ir.Func, args []ir.Tensor) error {
	return stream(w, f, args, chunkElements)
}

func stream(w io.Writer, f *ir.Func, args []ir.Tensor, chunk int64) error {
	return ir.Try(func() {
		if len(f.Results) != 1 {
			ir.Failf("cannot stream %d results", len(f.Results))
		}
		s := &streamer{newMachine(nil), chunk, map[*ir.Value]array{}}
		early := withoutTail(f)
		for i, a := range s.call(early, s.bind(f, args)) {
			s.whole[early.Results[i]] = a
		}
		result := f.Results[0]
		shape := s.shape(result.Shape)
		buffer := make([]byte, min(chunk, count(shape))*result.DType.Size())
		eachChunk(shape, chunk, func(b box) {
			piece := ir.Tensor{DType: result.DType, Shape: b.shape, Data: buffer[:count(b.shape)*result.DType.Size()]}
			copyInto(arrayOf(piece), s.part(result, b))
			if _, err := w.Write(piece.Data); err != nil {
				ir.Failf("%w", err)
			}
		})
	})
}

// withoutTail returns f up to its tail: the tree of nodes, rooted at the result, that can be computed in parts.
// The results are the tree's leaves. A value with several uses is a leaf, so that it is computed only once.
func withoutTail(f *ir.Func) *ir.Func {
	uses, tail := useCounts(f), map[*ir.Node]bool{}
	early := &ir.Func{Params: f.Params}
	var visit func(v *ir.Value)
	visit = func(v *ir.Value) {
		if uses[v] > 1 || !divisible(v.Def) {
			early.Results = append(early.Results, v)
			return
		}
		tail[v.Def] = true
		for _, a := range v.Def.Args {
			visit(a)
		}
	}
	visit(f.Results[0])
	early.Nodes = slices.DeleteFunc(slices.Clone(f.Nodes), func(n *ir.Node) bool { return tail[n] })
	return early
}

// divisible reports whether part has a rule for n. The rules rely on the builder's checks, which need fixed shapes.
func divisible(n *ir.Node) bool {
	symbolic := func(v *ir.Value) bool { _, fixed := v.Shape.Const(); return !fixed }
	if n == nil || len(n.Sizes()) > 0 || slices.ContainsFunc(n.Args, symbolic) {
		return false
	}
	switch n.Op.(type) {
	case ir.Elementwise, ir.Cast, ir.Reshape, ir.Transpose, ir.Broadcast, ir.Slice, ir.Pad, ir.Concat:
		return true
	}
	return false
}

// A box is the part of a value that has the given shape and whose first element is at start.
type box struct{ start, shape []int64 }

func boxOf(shape []int64) box { return box{make([]int64, len(shape)), slices.Clone(shape)} }

// within returns the part of b that lies in an operand of the given shape placed at origin,
// in the operand's coordinates.
func (b box) within(origin, shape []int64) box {
	part := boxOf(shape)
	for i := range shape {
		part.start[i] = max(b.start[i]-origin[i], 0)
		part.shape[i] = max(min(b.start[i]+b.shape[i]-origin[i], shape[i])-part.start[i], 0)
	}
	return part
}

// eachChunk divides shape, in row-major order, into boxes of at most chunk elements.
func eachChunk(shape []int64, chunk int64, visit func(box)) {
	b := boxOf(shape)
	var divide func(axis int)
	divide = func(axis int) {
		if count(shape[axis:]) <= chunk {
			visit(b)
			return
		}
		rows := chunk / count(shape[axis+1:])
		for b.start[axis] = 0; b.start[axis] < shape[axis]; b.start[axis] += b.shape[axis] {
			b.shape[axis] = min(max(rows, 1), shape[axis]-b.start[axis])
			divide(axis + 1)
		}
	}
	divide(0)
}

type streamer struct {
	*machine
	chunk int64
	whole map[*ir.Value]array // the values that have been computed in full
}

// part returns one box of v, computing little more of v's operands than that needs.
func (s *streamer) part(v *ir.Value, b box) array {
	if count(b.shape) == 0 {
		return zeros(v.DType, b.shape)
	}
	if a, ok := s.whole[v]; ok {
		return a.crop(b.start, b.shape)
	}
	args := v.Def.Args
	switch op := v.Op().(type) {
	case ir.Reshape:
		return s.reshaped(v, b)
	case ir.Transpose:
		inverse := ir.Inverse(op.Perm)
		return s.part(args[0], box{ir.Permute(b.start, inverse), ir.Permute(b.shape, inverse)}).transpose(op.Perm)
	case ir.Slice:
		return s.sliced(op, args[0], b)
	case ir.Pad:
		return s.assembled(args[:1], [][]int64{s.dims(op.Low)}, s.part(args[1], box{}), b)
	case ir.Concat:
		origins, end := make([][]int64, len(args)), int64(0)
		for i, a := range args {
			origins[i] = make([]int64, a.Rank())
			origins[i][op.Axis], end = end, end+s.dim(a.Shape[op.Axis])
		}
		return s.assembled(args, origins, zeros(v.DType, nil), b)
	}
	parts := make([]array, len(args)) // the other ops repeat their operands' dimensions of 1
	for i, a := range args {
		needed := boxOf(s.shape(a.Shape))
		for axis, n := range needed.shape {
			if n != 1 {
				needed.start[axis], needed.shape[axis] = b.start[axis], b.shape[axis]
			}
		}
		parts[i] = s.part(a, needed)
	}
	return s.primitive(v.Op(), parts, v.DType, b.shape)
}

func (s *streamer) sliced(op ir.Slice, x *ir.Value, b box) array {
	span, first := boxOf(b.shape), make([]int64, len(b.shape))
	for i, step := range op.Step {
		from := s.dim(op.Start[i]) + b.start[i]*step
		to := from + (b.shape[i]-1)*step
		span.start[i], span.shape[i] = min(from, to), max(to-from, from-to)+1
		first[i] = from - span.start[i]
	}
	return s.part(x, span).slice(first, op.Step, b.shape)
}

// assembled returns one box of the value that has each operand at its origin, and fill elsewhere.
func (s *streamer) assembled(operands []*ir.Value, origins [][]int64, fill array, b box) array {
	parts := make([]box, len(operands))
	for i, x := range operands {
		if parts[i] = b.within(origins[i], s.shape(x.Shape)); slices.Equal(parts[i].shape, b.shape) {
			return s.part(x, parts[i])
		}
	}
	out := fill.broadcast(b.shape).clone()
	for i, x := range operands {
		at := slices.Clone(parts[i].start)
		for axis := range at {
			at[axis] += origins[i][axis] - b.start[axis]
		}
		copyInto(out.crop(at, parts[i].shape), s.part(x, parts[i]))
	}
	return out
}

// reshaped treats a reshape as merging groups of the operand's axes and splitting each group anew. In each group,
// the box covers a range of merged positions, and the operand's box is the least one that holds those.
func (s *streamer) reshaped(v *ir.Value, b box) array {
	x := v.Def.Args[0]
	from, to := s.shape(x.Shape), s.shape(v.Shape)
	needed, groups := boxOf(from), axisGroups(from, to)
	merged, skipped := make([]int64, len(groups)), make([]int64, len(groups))
	for g, group := range groups {
		var first, last int64
		for _, axis := range group.to {
			first, last = first*to[axis]+b.start[axis], last*to[axis]+b.start[axis]+b.shape[axis]-1
		}
		inner := count(ir.Permute(from, group.from))
		for _, axis := range group.from {
			inner /= from[axis]
			needed.start[axis], needed.shape[axis] = first/inner, last/inner-first/inner+1
			if first, last = first%inner, last%inner; needed.shape[axis] > 1 {
				break
			}
		}
		merged[g], skipped[g] = count(ir.Permute(needed.shape, group.from)), first
	}
	if count(needed.shape) > 4*max(count(b.shape), s.chunk) { // every chunk would compute much of the operand again
		s.whole[v] = s.part(x, boxOf(from)).reshape(to...)
		return s.part(v, b)
	}
	a := s.part(x, needed).reshape(merged...).crop(skipped, b.shape)
	strides := make([]int64, len(to))
	for g, group := range groups {
		for i, stride := range denseStrides(ir.Permute(to, group.to)) {
			strides[group.to[i]] = stride * a.strides[g]
		}
	}
	a.strides = strides
	return a
}

type axisGroup struct{ from, to []int }

// axisGroups pairs the shortest runs of axes that have equal products, for shapes with equally many elements
// and no empty axis. It leaves out the axes of length 1 at their ends.
func axisGroups(from, to []int64) []axisGroup {
	var groups []axisGroup
	for i, j := 0, 0; i < len(from) && j < len(to); {
		m, n := i+1, j+1
		for count(from[i:m]) != count(to[j:n]) {
			if count(from[i:m]) < count(to[j:n]) {
				m++
			} else {
				n++
			}
		}
		groups = append(groups, axisGroup{ir.Axes(i, m), ir.Axes(j, n)})
		i, j = m, n
	}
	return groups
}
