package eval

import (
	"slices"
	"unsafe"
)

// offsets holds a place in memory, or a distance, for a result and up to three operands.
type offsets [4]int64

func (o offsets) plus(step offsets, times int64) offsets {
	for i := range o {
		o[i] += step[i] * times
	}
	return o
}

// A loop takes n steps through several arrays at once.
type loop struct {
	n    int64
	step offsets
}

// loopsOver returns the fewest loops, outermost first, that visit arrays of one shape in row-major order,
// and where they start.
func loopsOver(arrays ...array) (loops []loop, start offsets) {
	if count(arrays[0].shape) == 0 {
		return []loop{{}}, start
	}
	for i, a := range arrays {
		start[i] = a.offset
	}
	for axis, n := range arrays[0].shape {
		next := loop{n: n}
		for i, a := range arrays {
			next.step[i] = a.strides[axis]
		}
		switch last := len(loops) - 1; {
		case n == 1:
		case last >= 0 && loops[last].step == offsets{}.plus(next.step, n):
			loops[last] = loop{loops[last].n * n, next.step}
		default:
			loops = append(loops, next)
		}
	}
	return loops, start
}

// innermost splits off the last loop. If there is none, it makes one of a single step.
func innermost(loops []loop) ([]loop, loop) {
	if len(loops) == 0 {
		return nil, loop{n: 1}
	}
	return loops[:len(loops)-1], loops[len(loops)-1]
}

func nest(loops []loop, at offsets, visit func(at offsets)) {
	if len(loops) == 0 {
		visit(at)
		return
	}
	for i := range loops[0].n {
		nest(loops[1:], at.plus(loops[0].step, i), visit)
	}
}

// elementsOf views data as elements of T, which are byte arrays and so need no alignment.
func elementsOf[T [1]byte | [2]byte | [4]byte | [8]byte](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/len(element))
}

// copyInto copies src to dst, which has its shape and type.
func copyInto(dst, src array) {
	switch dst.dtype.Size() {
	case 1:
		copyElements[[1]byte](dst, src)
	case 2:
		copyElements[[2]byte](dst, src)
	case 4:
		copyElements[[4]byte](dst, src)
	default:
		copyElements[[8]byte](dst, src)
	}
}

// copyElements goes tile by tile over the loop that is shortest in dst and the one that is shortest in src,
// so that each cache line on either side is fetched once.
func copyElements[T [1]byte | [2]byte | [4]byte | [8]byte](dst, src array) {
	const (
		tileWidth  = 16 // four-byte elements in a cache line; more rows of src at once would evict each other
		tileHeight = 256
	)
	to, from := elementsOf[T](dst.data), elementsOf[T](src.data)
	loops, start := loopsOver(dst, src)
	run := int64(1) // elements that are consecutive on both sides
	if outer, last := innermost(loops); last.step == (offsets{1, 1}) {
		loops, run = outer, last.n
	}
	loops, across := innermost(loops)
	loops, down := shortestInSource(loops)
	nest(loops, start, func(at offsets) {
		for top := int64(0); top < down.n; top += tileHeight {
			for left := int64(0); left < across.n; left += tileWidth {
				copyTile(to, from, at.plus(down.step, top).plus(across.step, left),
					loop{min(tileHeight, down.n-top), down.step}, loop{min(tileWidth, across.n-left), across.step}, run)
			}
		}
	})
}

// shortestInSource splits off the loop that takes the shortest steps through the second array.
func shortestInSource(loops []loop) ([]loop, loop) {
	if len(loops) == 0 {
		return innermost(loops)
	}
	length := func(l loop) int64 { return max(l.step[1], -l.step[1]) }
	best := 0
	for i, l := range loops {
		if length(l) <= length(loops[best]) {
			best = i
		}
	}
	return slices.Concat(loops[:best], loops[best+1:]), loops[best]
}

func copyTile[T any](to, from []T, at offsets, down, across loop, run int64) {
	dStep, sStep := across.step[0], across.step[1]
	for i := range down.n {
		d, s := at[0]+i*down.step[0], at[1]+i*down.step[1]
		if run == 1 {
			for range across.n {
				to[d] = from[s]
				d, s = d+dStep, s+sStep
			}
			continue
		}
		for range across.n {
			copy(to[d:d+run], from[s:s+run])
			d, s = d+dStep, s+sStep
		}
	}
}
