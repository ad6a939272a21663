package runner

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/runtime/loader"
)

// arrange puts inputs in the model's order and element types. The artifact checks their shapes.
func arrange(want []loader.TensorInfo, inputs map[string]ir.Tensor) ([]loader.Tensor, error) {
	missing := slices.ContainsFunc(want, func(info loader.TensorInfo) bool {
		_, given := inputs[info.Name]
		return !given
	})
	if missing || len(inputs) != len(want) {
		described := make([]string, len(want))
		for i, info := range want {
			described[i] = fmt.Sprintf("%q %s", info.Name, info.Type)
		}
		return nil, fmt.Errorf("got the inputs %q; the model takes %s",
			slices.Sorted(maps.Keys(inputs)), cmp.Or(strings.Join(described, ", "), "none"))
	}
	args := make([]loader.Tensor, len(want))
	for i, info := range want {
		given, dtype := inputs[info.Name], ir.DType(info.DType)
		t, ok := convert(given, dtype)
		if !ok {
			return nil, fmt.Errorf("input %q must be %s, not %v, whose values do not all fit %v", info.Name, info.Type, given.Type(), dtype)
		}
		args[i] = loader.Tensor{DType: info.DType, Shape: t.Shape, Data: t.Data}
	}
	return args, nil
}

// convert gives t another element type. It reports whether every number stayed the same, apart from rounding
// one float to another.
func convert(t ir.Tensor, to ir.DType) (ir.Tensor, bool) {
	if t.DType == to {
		return t, true
	}
	values := eval.Floats(t)
	if t.DType.IsFloat() {
		cast := eval.FromFloats(to, t.Shape, values)
		return cast, slices.EqualFunc(values, eval.Floats(cast), func(before, after float64) bool {
			return before == after || to.IsFloat() && !math.IsInf(after, 0)
		})
	}
	// A float64 shows a change of sign, and an int64 shows a change in the last digits.
	exact := eval.Ints(t)
	cast := eval.FromInts(to, t.Shape, exact)
	return cast, slices.Equal(values, eval.Floats(cast)) && slices.Equal(exact, eval.Ints(cast))
}
