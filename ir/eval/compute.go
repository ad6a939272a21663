package eval

import (
	"cmp"
	"math"
	"slices"

	"modelc.dev/modelc/ir"
)

// reduce combines x along axes, and gives what remains the given shape.
func reduce(op ir.Elementwise, x array, axes []int, shape []int64) array {
	combine, identity := arithmetic(op, x.dtype), literal(op.Identity(x.dtype)).scalar()
	cells, n := x.transpose(x.lastAxes(axes...)).cells(), count(ir.Permute(x.shape, axes))
	return generate(x.dtype, shape, func(i int64) cell {
		total := identity
		for _, c := range cells[i*n:][:n] {
			total = combine(total, c, 0)
		}
		return total
	})
}

// windows pads x with fill and returns the view [batch, position..., window..., channels] of it,
// for an op whose result has the given shape.
func (m *machine) windows(x, fill array, w ir.Window, size, result []int64) array {
	spatial := func(amounts []ir.Dim) []int64 { return slices.Concat([]int64{0}, m.shape(amounts), []int64{0}) }
	x = pad(x, fill, spatial(w.Low), spatial(w.High))
	last := len(x.shape) - 1
	between, within := slices.Clone(w.Strides), slices.Clone(w.Dilations)
	for i := range size {
		between[i] *= x.strides[i+1]
		within[i] *= x.strides[i+1]
	}
	x.shape = slices.Concat(result[:last], size, x.shape[last:])
	x.strides = slices.Concat(x.strides[:1], between, within, x.strides[last:])
	return x
}

// conv multiplies, for each group, the matrix whose rows are the windows by the group's filters.
func conv(windows, w, bias array, groups int64, shape []int64) array {
	last := len(shape) - 1
	rows, taps, in, out := count(shape[:last]), count(w.shape[:last-1]), w.shape[last-1], w.shape[last]/groups
	byGroup := windows.reshape(rows, taps, groups, in).transpose([]int{2, 0, 1, 3}).reshape(groups, rows, taps*in)
	filters := w.reshape(taps*in, groups, out).transpose([]int{1, 0, 2})
	product := matMul(byGroup, filters, bias.reshape(groups, 1, out), []int64{groups, rows, out})
	return product.transpose([]int{1, 0, 2}).reshape(shape...)
}

// matMul returns addend + a b, which has the given shape.
func matMul(a, b, addend array, shape []int64) array {
	n := len(shape) - 2
	batch, rows, depth, columns := shape[:n], shape[n], b.shape[n], shape[n+1]
	left := a.broadcast(slices.Concat(batch, a.shape[n:])).cells()
	right := b.broadcast(slices.Concat(batch, b.shape[n:])).cells()
	sums := addend.broadcast(shape).cells()
	for i := range count(batch) * rows {
		row := sums[i*columns:][:columns]
		for k, x := range left[i*depth:][:depth] {
			addProducts(row, x, right[(i/rows*depth+int64(k))*columns:][:columns], a.dtype)
		}
	}
	return generate(a.dtype, shape, func(i int64) cell { return sums[i] })
}

func addProducts(sums []cell, x cell, ys []cell, d ir.DType) {
	if d.IsFloat() {
		for j, y := range ys {
			// The conversion keeps Go from fusing the two operations on some processors only.
			sums[j] = floatCell(sums[j].float() + float64(x.float()*y.float()))
		}
		return
	}
	for j, y := range ys {
		sums[j] += x * y
	}
}

func cumSum(x array, axis int) array {
	perm, add := x.lastAxes(axis), arithmetic(ir.Add, x.dtype)
	rows := x.transpose(perm)
	cells := rows.cells()
	return generate(x.dtype, rows.shape, func(i int64) cell {
		if i%x.shape[axis] > 0 {
			cells[i] = add(cells[i-1], cells[i], 0)
		}
		return cells[i]
	}).transpose(ir.Inverse(perm))
}

// order returns the positions that sort each row of x.
func order(x array, descending bool) array {
	cells, n := x.cells(), x.shape[len(x.shape)-1]
	positions := make([]int64, len(cells))
	for start := int64(0); start < int64(len(cells)); start += n {
		row := positions[start:][:n]
		for i := range row {
			row[i] = int64(i)
		}
		slices.SortStableFunc(row, func(i, j int64) int {
			if descending {
				i, j = j, i
			}
			return compare(cells[start+i], cells[start+j], x.dtype)
		})
	}
	return arrayOf(FromInts(ir.I64, x.shape, positions))
}

func compare(x, y cell, d ir.DType) int {
	switch {
	case d.IsSigned():
		return cmp.Compare(int64(x), int64(y))
	case !d.IsFloat():
		return cmp.Compare(x, y)
	case math.IsNaN(x.float()) || math.IsNaN(y.float()):
		return cmp.Compare(y.float(), x.float()) // for cmp, NaN is the least value
	}
	return cmp.Compare(x.float(), y.float())
}
