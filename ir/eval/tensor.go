package eval

import (
	"bytes"
	"fmt"
	"io"

	"modelc.dev/modelc/ir"
)

// Floats returns t's elements, cast to F64.
func Floats(t ir.Tensor) []float64 { return export(t, ir.F64, cell.float) }

// Ints returns t's elements, cast to I64. So a U64 comes by its bits.
func Ints(t ir.Tensor) []int64 { return export(t, ir.I64, func(c cell) int64 { return int64(c) }) }

// FromFloats returns the tensor of values, cast to dtype. There must be one value for each element of shape.
func FromFloats(dtype ir.DType, shape []int64, values []float64) ir.Tensor {
	return build(dtype, shape, ir.F64, values, floatCell)
}

// FromInts is FromFloats for integers.
func FromInts(dtype ir.DType, shape []int64, values []int64) ir.Tensor {
	return build(dtype, shape, ir.I64, values, func(k int64) cell { return cell(k) })
}

// Weight returns the op that gives t. It shares t's memory.
func Weight(t ir.Tensor) ir.Weight {
	return ir.Weight{Type: t.Type(), Data: io.NewSectionReader(bytes.NewReader(t.Data), 0, int64(len(t.Data)))}
}

func export[T any](t ir.Tensor, as ir.DType, unwrap func(cell) T) []T {
	a, convert := arrayOf(t), conversion(t.DType, as)
	values := make([]T, count(t.Shape))
	for i := range values {
		values[i] = unwrap(convert(a.get(int64(i)), 0, 0))
	}
	return values
}

func build[T any](dtype ir.DType, shape []int64, from ir.DType, values []T, wrap func(T) cell) ir.Tensor {
	if int64(len(values)) != count(shape) {
		panic(fmt.Sprintf("eval: %d values for the shape %v", len(values), shape))
	}
	convert := conversion(from, dtype)
	return generate(dtype, shape, func(i int64) cell { return convert(wrap(values[i]), 0, 0) }).tensor()
}

func readWeight(w ir.Weight, shape []int64) array {
	if w.Data == nil {
		return zeros(w.Type.DType, nil).broadcast(shape)
	}
	a := zeros(w.Type.DType, shape)
	if _, err := io.ReadFull(io.NewSectionReader(w.Data, 0, w.Data.Size()), a.data); err != nil {
		ir.Failf("reading %v: %w", w.Type, err)
	}
	return a
}

func literal(op ir.Literal) array {
	if op.DType.IsFloat() {
		return arrayOf(FromFloats(op.DType, nil, []float64{op.Float}))
	}
	return arrayOf(FromInts(op.DType, nil, []int64{op.Int}))
}
