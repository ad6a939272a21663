package runner

import (
	"math"
	"slices"
	"testing"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

func TestConvert(t *testing.T) {
	floats := func(values ...float64) ir.Tensor { return eval.FromFloats(ir.F64, []int64{int64(len(values))}, values) }
	ints := func(d ir.DType, values ...int64) ir.Tensor {
		return eval.FromInts(d, []int64{int64(len(values))}, values)
	}
	for _, c := range []struct {
		from ir.Tensor
		to   ir.DType
		want []float64 // nil if it is refused
	}{
		{floats(0.1, math.Inf(-1)), ir.F32, []float64{float64(float32(0.1)), math.Inf(-1)}},
		{floats(1e300), ir.F32, nil},
		{floats(1, 0), ir.I64, []float64{1, 0}},
		{floats(1, 0), ir.Bool, []float64{1, 0}},
		{floats(0.5), ir.I64, nil},
		{floats(math.NaN()), ir.I32, nil},
		{ints(ir.I32, -7), ir.I64, []float64{-7}},
		{ints(ir.I64, 3), ir.F32, []float64{3}},
		{ints(ir.Bool, 1), ir.I64, []float64{1}},
		{ints(ir.I64, 1<<31), ir.I32, nil},
		{ints(ir.I64, -1), ir.U64, nil},
		{ints(ir.I64, 1<<53+1), ir.F64, nil},
		{ints(ir.I64, 2), ir.Bool, nil},
	} {
		got, ok := convert(c.from, c.to)
		if ok != (c.want != nil) || ok && (got.DType != c.to || !slices.Equal(eval.Floats(got), c.want)) {
			t.Errorf("%v %v to %v: got %v, %v", c.from.DType, eval.Floats(c.from), c.to, eval.Floats(got), ok)
		}
	}
	if _, ok := convert(floats(math.NaN()), ir.F32); !ok {
		t.Error("NaN did not pass from one float to another")
	}
}
