package eval

import (
	"slices"

	"modelc.dev/modelc/ir"
)

func pad(x, fill array, low, high []int64) array {
	shape := slices.Clone(x.shape)
	for i := range shape {
		shape[i] += low[i] + high[i]
	}
	if slices.Equal(shape, x.shape) {
		return x
	}
	out := fill.broadcast(shape).clone()
	copyInto(out.crop(low, x.shape), x)
	return out
}

func concat(parts []array, axis int, shape []int64) array {
	out := zeros(parts[0].dtype, shape)
	var start int64
	for _, part := range parts {
		copyInto(out.narrow(axis, start, part.shape[axis]), part)
		start += part.shape[axis]
	}
	return out
}

func checkIndex(index cell, n int64) int64 {
	i := int64(index)
	if i < -n || i >= n {
		ir.Failf("%w: %d on an axis of %d", ErrIndex, i, n)
	}
	if i < 0 {
		return i + n
	}
	return i
}

func gather(x, indices array, axis int, shape []int64) array {
	out := zeros(x.dtype, slices.Concat(x.shape[:axis], []int64{count(indices.shape)}, x.shape[axis+1:]))
	for i, index := range indices.cells() {
		copyInto(out.narrow(axis, int64(i), 1), x.narrow(axis, checkIndex(index, x.shape[axis]), 1))
	}
	return out.reshape(shape...)
}

func scatter(combine ir.Elementwise, x, indices, updates array) array {
	out := x.clone()
	for i, index := range indices.cells() {
		row, update := out.narrow(0, checkIndex(index, x.shape[0]), 1), updates.narrow(0, int64(i), 1)
		if combine != 0 {
			update = apply(arithmetic(combine, x.dtype), x.dtype, row.shape, row, update)
		}
		copyInto(row, update)
	}
	return out
}
