package irgen

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// Compare says how got differs from want. Types, integers, infinities and the places of NaNs must be equal.
// Other floats may differ by a small fraction of 1 plus the tensor's greatest magnitude.
func Compare(got, want []ir.Tensor) error { return CompareWithin(got, want, Tolerance) }

// CompareWithin is Compare with that fraction given for each type.
func CompareWithin(got, want []ir.Tensor, tolerance func(ir.DType) float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d results, want %d", len(got), len(want))
	}
	for i, w := range want {
		if err := compareTensors(got[i], w, tolerance(w.DType)); err != nil {
			return fmt.Errorf("result %d: %w", i, err)
		}
	}
	return nil
}

// Tolerance is some hundreds of units in the last place for F32, which F64 shares because it may have been
// computed from F32. The half-width types have too few digits for so much room.
func Tolerance(d ir.DType) float64 {
	switch d {
	case ir.F16:
		return 2e-2
	case ir.BF16:
		return 1.5e-1
	default:
		return 1e-4
	}
}

func compareTensors(got, want ir.Tensor, tolerance float64) error {
	if !got.Type().Equal(want.Type()) {
		return fmt.Errorf("got %v, want %v", got.Type(), want.Type())
	}
	if len(got.Data) != len(want.Data) {
		return fmt.Errorf("got %d bytes for %v, want %d", len(got.Data), want.Type(), len(want.Data))
	}
	if want.DType == ir.Bool { // a true that is not 1 is wrong
		got.DType = ir.U8
	}
	if !want.DType.IsFloat() {
		return differences(want.Type(), eval.Ints(got), eval.Ints(want), func(g, w int64) bool { return g == w })
	}
	wanted, scale := eval.Floats(want), 0.0
	for _, w := range wanted {
		if math.Abs(w) < math.Inf(1) {
			scale = max(scale, math.Abs(w))
		}
	}
	allowed := tolerance * (1 + scale)
	return differences(want.Type(), eval.Floats(got), wanted, func(g, w float64) bool {
		return g == w || math.Abs(g-w) <= allowed || math.IsNaN(g) && math.IsNaN(w)
	})
}

// differences reports the first few and the last, whose places tend to show which tile or remainder is wrong.
func differences[E any](t ir.Type, got, want []E, agree func(g, w E) bool) error {
	const shown = 4
	var wrong []int
	for i := range want {
		if !agree(got[i], want[i]) {
			wrong = append(wrong, i)
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	summary := fmt.Sprintf("%d of the %d elements of %v differ", len(wrong), len(want), t)
	if len(wrong) > shown+1 {
		wrong = slices.Delete(wrong, shown, len(wrong)-1)
	}
	var lines strings.Builder
	for _, i := range wrong {
		fmt.Fprintf(&lines, "\n  at %v: got %v, want %v", place(t.Shape.Eval(nil), int64(i)), got[i], want[i])
	}
	return fmt.Errorf("%s:%s", summary, &lines)
}

func place(shape []int64, i int64) []int64 {
	index := make([]int64, len(shape))
	for axis, n := range slices.Backward(shape) {
		index[axis], i = i%n, i/n
	}
	return index
}
