// Package irtest draws random functions and inputs for property tests, and compares results with the reference
// evaluator's:
//
//	rapid.Check(t, func(t *rapid.T) {
//		f := irtest.Func(t, irtest.Options{Symbolic: true})
//		args := irtest.Inputs(t, f)
//		irtest.Check(t, f, args, compileAndRun(f, args))
//	})
//
// The functions are tame, so any correct implementation passes, whatever the order of its sums and wherever it
// fuses a multiply and an add: magnitudes stay near 1, slopes are gentle, indices are in range, and
// a discontinuous op sees only values that every implementation computes to the same bits.
package irtest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"pgregory.net/rapid"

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

// Func draws a function with at least one parameter and one result.
func Func(t *rapid.T, o Options) *ir.Func {
	if len(o.DTypes) == 0 {
		o.DTypes = append(slices.Repeat([]ir.DType{ir.F32}, 24), ir.I64, ir.I64, ir.I32, ir.Bool, ir.F64,
			ir.I8, ir.U8, ir.I16, ir.U16, ir.U32, ir.U64)
	}
	return rapid.Custom(func(t *rapid.T) printed {
		g := &generator{Options: o}
		// Steps are the items of a list so that shrinking can delete any of them.
		rapid.SliceOfN(rapid.Custom(func(t *rapid.T) bool {
			g.t = t
			g.step()
			return true
		}), 1, cmp.Or(o.Steps, 6)).Draw(t, "steps")
		g.t = t
		return printed{g.finish()}
	}).Draw(t, "function").Func
}

// printed makes rapid log a function in the text form.
type printed struct{ *ir.Func }

func (p printed) GoString() string { return "\n" + p.String() }

// Module wraps a function from Func as the entry "main", with inputs x0, x1, ... and outputs y0, y1, ...
func Module(f *ir.Func) *ir.Module {
	entry := &ir.Entry{Name: "main", Func: f}
	for i := range f.Params {
		entry.Inputs = append(entry.Inputs, fmt.Sprint("x", i))
	}
	for i := range f.Results {
		entry.Outputs = append(entry.Outputs, fmt.Sprint("y", i))
	}
	m := &ir.Module{Entries: []*ir.Entry{entry}}
	for i := range countSizes(f) {
		m.Sizes = append(m.Sizes, ir.Size{Name: fmt.Sprint("n", i), Max: MaxSize})
	}
	return m
}

func countSizes(f *ir.Func) int {
	n := 0
	ir.MapSizes(f, func(d ir.Dim) ir.Dim {
		for _, size := range d.Sizes() {
			n = max(n, size+1)
		}
		return d
	})
	return n
}

// Inputs draws a value for each of f's sizes, and arguments of the shapes that follow.
func Inputs(t *rapid.T, f *ir.Func) []ir.Tensor { return InputsAt(t, f, Sizes(t, f)) }

// Sizes draws a value for each of f's sizes.
func Sizes(t *rapid.T, f *ir.Func) []int64 {
	sizes := make([]int64, countSizes(f))
	for i := range sizes {
		sizes[i] = rapid.SampledFrom([]int64{2, 3, 1, MaxSize, 7, 0, 9, 16, 5, 8, 15}).Draw(t, ir.Sym(i).String())
	}
	return sizes
}

// InputsAt draws arguments for the given sizes.
func InputsAt(t *rapid.T, f *ir.Func, sizes []int64) []ir.Tensor {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	args := make([]ir.Tensor, len(f.Params))
	for i, p := range f.Params {
		args[i] = Tensor(random, p.DType, p.Shape.Eval(sizes)...)
	}
	return args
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

// LiftWeights returns f as a backend would get it: each Weight node becomes a weight parameter, after f's own
// parameters. It also returns the arguments for those parameters. It does not enter the nodes' functions.
func LiftWeights(t T, f *ir.Func) (*ir.Func, []ir.Tensor) {
	t.Helper()
	var weights []ir.Tensor
	return ir.Rewrite(f, func(b *ir.Builder, n *ir.Node, _ []*ir.Value) []*ir.Value {
		w, ok := n.Op.(ir.Weight)
		if !ok {
			return nil
		}
		results, err := eval.Run(ir.Extract(n.Results[0]), nil)
		if err != nil {
			t.Fatalf("%v", err)
		}
		weights = append(weights, results...)
		return []*ir.Value{b.WeightParam(w.Type)}
	}), weights
}
