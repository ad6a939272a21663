// Package irgen generates random functions and data, and compares results. It links no test library, so that the
// conformance kit can use it; tests do through package irtest.
//
// The functions are tame, so any correct implementation passes, whatever the order of its sums and wherever it
// fuses a multiply and an add: magnitudes stay near 1, slopes are gentle, indices are in range, and
// a discontinuous op sees only values that every implementation computes to the same bits.
package irgen

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// MaxSize is the greatest value of a symbolic size. The least is 0.
const MaxSize = 17

// Options choose what a function may hold.
type Options struct {
	// Symbolic allows sizes that are known only at run time. Each is a whole dimension of some parameter.
	Symbolic bool
	// ControlFlow allows Call, If and While, and with Symbolic also Measure, whose size no result mentions.
	ControlFlow bool
	// DTypes are the types of data; conditions are Bool and indices I64 regardless.
	// The default is every type but F16 and BF16, and mostly F32.
	DTypes []ir.DType
	// Steps is the most patterns in a function, such as a convolution with its epilogue. The default is 6.
	Steps int
}

// SizeValues are values worth trying for a symbolic size, the plainest first.
var SizeValues = []int64{2, 3, 1, MaxSize, 7, 0, 9, 16, 5, 8, 15}

// Choices decide a function. False, and fewer steps, make a simpler one.
type Choices interface {
	Bool() bool
	Uint64() uint64
	Perm(n int) []int
	// Repeat calls step from once to most times.
	Repeat(most int, step func())
}

// Random makes its Choices at random.
type Random struct{ *rand.Rand }

// Bool implements Choices.
func (r Random) Bool() bool { return r.IntN(2) == 1 }

// Repeat implements Choices.
func (r Random) Repeat(most int, step func()) {
	for range 1 + r.IntN(most) {
		step()
	}
}

// Func returns a function with at least one parameter and one result.
func Func(c Choices, o Options) *ir.Func {
	if len(o.DTypes) == 0 {
		o.DTypes = append(slices.Repeat([]ir.DType{ir.F32}, 24), ir.I64, ir.I64, ir.I32, ir.Bool, ir.F64,
			ir.I8, ir.U8, ir.I16, ir.U16, ir.U32, ir.U64)
	}
	g := &generator{Options: o, choices: c}
	c.Repeat(cmp.Or(o.Steps, 6), g.step)
	return g.finish()
}

// CountSizes returns one more than the greatest number of a size in f.
func CountSizes(f *ir.Func) int {
	n := 0
	ir.MapSizes(f, func(d ir.Dim) ir.Dim {
		for _, size := range d.Sizes() {
			n = max(n, size+1)
		}
		return d
	})
	return n
}

// Tensor returns random data. Floats lie in [-2, 2], and some are zeros, halves or equal to each other.
// Integers are mostly small, and now and then anywhere in their range or at its ends.
func Tensor(random *rand.Rand, dtype ir.DType, shape ...int64) ir.Tensor {
	n, _ := ir.Fixed(shape...).Elements().Const()
	if dtype.IsFloat() {
		values := make([]float64, n)
		for i := range values {
			if values[i] = 4*random.Float64() - 2; random.IntN(8) == 0 {
				values[i] = float64(random.IntN(9)-4) / 2
			}
		}
		return eval.FromFloats(dtype, shape, values)
	}
	values := make([]int64, n)
	for i := range values {
		switch kind := random.IntN(32); {
		case dtype == ir.Bool:
			values[i] = random.Int64N(2)
		case kind == 0:
			values[i] = ir.Min.Identity(dtype).Int
		case kind == 1:
			values[i] = ir.Max.Identity(dtype).Int
		case kind < 6:
			values[i] = int64(random.Uint64())
		case dtype.IsSigned():
			values[i] = random.Int64N(19) - 9
		default:
			values[i] = random.Int64N(10)
		}
	}
	return eval.FromInts(dtype, shape, values)
}
