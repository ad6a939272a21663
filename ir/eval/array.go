package eval

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// An array is a strided view of memory: the element at index i is number offset + sum(i * strides) of data.
// Only the op that allocates the memory writes to it, so views share it freely.
type array struct {
	dtype   ir.DType
	shape   []int64
	strides []int64
	offset  int64
	data    []byte
}

func count(shape []int64) int64 {
	n := int64(1)
	for _, d := range shape {
		n *= d
	}
	return n
}

func denseStrides(shape []int64) []int64 {
	strides := make([]int64, len(shape))
	for i := range strides {
		strides[i] = count(shape[i+1:])
	}
	return strides
}

func arrayOf(t ir.Tensor) array {
	return array{dtype: t.DType, shape: t.Shape, strides: denseStrides(t.Shape), data: t.Data}
}

// zeros returns a new dense array.
func zeros(dtype ir.DType, shape []int64) array {
	return arrayOf(ir.Tensor{DType: dtype, Shape: shape, Data: make([]byte, count(shape)*dtype.Size())})
}

// generate returns the new dense array whose elements, in order, are element(0), element(1), ...
func generate(dtype ir.DType, shape []int64, element func(i int64) cell) array {
	a := zeros(dtype, shape)
	for i := range count(shape) {
		a.set(i, element(i))
	}
	return a
}

// isDense reports whether a's elements are consecutive in memory.
func (a array) isDense() bool {
	loops, _ := loopsOver(a)
	return len(loops) == 0 || len(loops) == 1 && (loops[0].step[0] == 1 || loops[0].n == 0)
}

func (a array) clone() array {
	fresh := zeros(a.dtype, a.shape)
	copyInto(fresh, a)
	return fresh
}

// tensor returns a's elements in order, copying them only if they are not.
func (a array) tensor() ir.Tensor {
	if !a.isDense() || count(a.shape) == 0 {
		a = a.clone()
	}
	start := a.offset * a.dtype.Size()
	end := start + count(a.shape)*a.dtype.Size()
	return ir.Tensor{DType: a.dtype, Shape: a.shape, Data: a.data[start:end:end]}
}

// cells returns a's elements in order.
func (a array) cells() []cell {
	dense := arrayOf(a.tensor())
	cells := make([]cell, count(a.shape))
	dense.load(cells, 0, 1)
	return cells
}

// scalar returns a's only element.
func (a array) scalar() cell { return a.get(a.offset) }

func (a array) transpose(perm []int) array {
	a.shape, a.strides = ir.Permute(a.shape, perm), ir.Permute(a.strides, perm)
	return a
}

// lastAxes returns the permutation of a's axes that moves the given ones to the end.
func (a array) lastAxes(axes ...int) []int {
	others := slices.DeleteFunc(ir.Axes(0, len(a.shape)), func(i int) bool { return slices.Contains(axes, i) })
	return append(others, axes...)
}

// broadcast repeats a, which may have a lower rank, to fill shape.
func (a array) broadcast(shape []int64) array {
	strides := make([]int64, len(shape))
	for i, n := range a.shape {
		if n != 1 {
			strides[len(shape)-len(a.shape)+i] = a.strides[i]
		}
	}
	a.shape, a.strides = shape, strides
	return a
}

func (a array) slice(start, step, shape []int64) array {
	for i, n := range shape {
		for _, end := range []int64{start[i], start[i] + (n-1)*step[i]} {
			if n > 0 && (end < 0 || end >= a.shape[i]) {
				ir.Failf("index %d is outside axis %d of %v", end, i, ir.Fixed(a.shape...))
			}
		}
	}
	a = a.crop(start, shape)
	a.strides = slices.Clone(a.strides)
	for i := range a.strides {
		a.strides[i] *= step[i]
	}
	return a
}

// crop returns the box of the given shape whose first element is at start.
func (a array) crop(start, shape []int64) array {
	for i, k := range start {
		a.offset += k * a.strides[i]
	}
	a.shape = shape
	return a
}

// narrow takes n consecutive elements of one axis.
func (a array) narrow(axis int, start, n int64) array {
	a.offset += start * a.strides[axis]
	a.shape = slices.Clone(a.shape)
	a.shape[axis] = n
	return a
}

// reshape is a view where strides can express it, and otherwise a copy.
func (a array) reshape(shape ...int64) array {
	if view, ok := a.restride(shape); ok {
		return view
	}
	t := a.tensor()
	t.Shape = shape
	return arrayOf(t)
}

// restride reshapes a without a copy, which works if each new axis lies within one run of evenly spaced elements.
func (a array) restride(shape []int64) (array, bool) {
	if count(shape) == 0 {
		return zeros(a.dtype, shape), true
	}
	loops, _ := loopsOver(a)
	a.shape, a.strides = shape, make([]int64, len(shape))
	run := loop{n: 1}
	for i, n := range slices.Backward(shape) {
		if run.n == 1 {
			loops, run = innermost(loops)
		}
		if run.n%n != 0 {
			return array{}, false
		}
		a.strides[i] = run.step[0]
		run.n, run.step[0] = run.n/n, run.step[0]*n
	}
	return a, true
}
