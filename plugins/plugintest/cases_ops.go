package plugintest

import (
	"fmt"
	"math"
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/irgen"
)

// randomCases covers fused patterns, views, control flow, and awkward, empty and symbolic sizes.
func randomCases(n int, listed []ir.DType) []testCase {
	// Chains of half-width arithmetic drift too far to compare, so only opCases has those types.
	dtypes := slices.DeleteFunc(slices.Clone(listed), func(d ir.DType) bool { return d == ir.F16 || d == ir.BF16 })
	if slices.Contains(dtypes, ir.F32) {
		dtypes = append(slices.Repeat([]ir.DType{ir.F32}, 2*len(dtypes)), dtypes...)
	}
	cases := make([]testCase, n)
	for i := range cases {
		cases[i] = testCase{name: fmt.Sprint("random/", i), tolerance: loose, twice: i%10 == 0, build: func(d *draft) *ir.Func {
			f := irgen.Func(irgen.Random{Rand: d.random}, irgen.Options{Symbolic: i%2 == 1, ControlFlow: i%8 == 7, DTypes: dtypes, Steps: 4})
			if count := irgen.CountSizes(f); count > 0 {
				d.sizes = make([][]int64, 4)
				for run := range d.sizes {
					for range count {
						d.sizes[run] = append(d.sizes[run], irgen.SizeValues[d.random.IntN(len(irgen.SizeValues))])
					}
				}
			}
			return f
		}}
	}
	return cases
}

// opCases has each op alone, on each type that it is defined on.
func opCases() []testCase {
	var cases []testCase
	for dtype := ir.Bool; dtype <= ir.F64; dtype++ {
		add := func(name string, t tolerance, build func(*draft, ir.DType) *ir.Value) {
			cases = append(cases, testCase{
				name: fmt.Sprintf("op/%s/%v", name, dtype), tolerance: t,
				build: func(d *draft) *ir.Func { return d.Func(build(d, dtype)) },
			})
		}
		for op := ir.Neg; op <= ir.Select; op++ {
			if op.Takes(dtype) {
				add(op.String(), byType, func(d *draft, dtype ir.DType) *ir.Value { return elementwise(d, op, dtype) })
			}
		}
		for to := ir.Bool; to <= ir.F64; to++ {
			if to != dtype {
				add("cast_"+to.String(), byType, func(d *draft, dtype ir.DType) *ir.Value { return d.Cast(d.edgy(dtype, 0), to) })
			}
		}
		for _, op := range otherOps {
			if op.takes(dtype) {
				add(op.name, op.tolerance, op.build)
			}
		}
	}
	return cases
}

func elementwise(d *draft, op ir.Elementwise, dtype ir.DType) *ir.Value {
	if op == ir.Select {
		return d.Apply(op, d.edgy(ir.Bool, 0), d.edgy(dtype, 0), d.edgy(dtype, 1))
	}
	args := make([]*ir.Value, op.Arity())
	for i := range args {
		args[i] = d.edgy(dtype, i)
	}
	return d.Apply(op, args...)
}

// edges are exact in every floating-point type. None is so great that it would hide errors in the others' results.
var edges = []float64{0, 1, -1, 0.5, -0.5, 1.5, -1.5, 2, -2, 2.5, -2.5, 3, 0.75, -0.25, math.Inf(1), math.Inf(-1), math.NaN()}

// edgy returns a square input. For floats, those along axis 0 and axis 1 together give every pair of edges.
func (d *draft) edgy(dtype ir.DType, axis int) *ir.Value {
	n := len(edges)
	shape := ir.Fixed(int64(n), int64(n))
	if !dtype.IsFloat() {
		return d.input(dtype, shape...)
	}
	return d.given(dtype, shape, func(_, i int) float64 { return edges[[]int{i / n, i % n}[axis]] })
}

func (d *draft) block(dtype ir.DType) *ir.Value { return d.input(dtype, ir.Fixed(3, 5, 37)...) }

// indices returns n valid indices, some negative and some repeated, into an axis of the given length.
func (d *draft) indices(n int64, length int) *ir.Value {
	return d.given(ir.I64, ir.Fixed(n), func(int, int) float64 { return float64(d.random.IntN(2*length) - length) })
}

// window is square, with equal padding all round.
func window(stride, padding int64) ir.Window {
	return ir.Window{Strides: []int64{stride, stride}, Dilations: []int64{1, 1}, Low: ir.Fixed(padding, padding), High: ir.Fixed(padding, padding)}
}

func anyType(ir.DType) bool   { return true }
func numeric(d ir.DType) bool { return d != ir.Bool }

func onBlock(op ir.Op) func(*draft, ir.DType) *ir.Value {
	return func(d *draft, t ir.DType) *ir.Value { return d.Apply(op, d.block(t)) }
}

var otherOps = []struct {
	name      string
	takes     func(ir.DType) bool
	tolerance tolerance
	build     func(*draft, ir.DType) *ir.Value
}{
	{"sigmoid", ir.DType.IsFloat, byType, onBlock(ir.Sigmoid{})},
	{"gelu", ir.DType.IsFloat, byType, onBlock(ir.Gelu{})},
	{"gelu_tanh", ir.DType.IsFloat, byType, onBlock(ir.Gelu{Tanh: true})},
	{"transpose", anyType, byType, onBlock(ir.Transpose{Perm: []int{2, 0, 1}})},
	{"reduce_add", numeric, byType, onBlock(ir.Reduce{Combine: ir.Add, Axes: []int{2}})},
	{"reduce_mul", numeric, byType, onBlock(ir.Reduce{Combine: ir.Mul, Axes: []int{0}})},
	{"reduce_min", anyType, byType, onBlock(ir.Reduce{Combine: ir.Min, Axes: []int{1}})},
	{"cumsum", numeric, byType, onBlock(ir.CumSum{Axis: 1})},
	{"softmax", ir.DType.IsFloat, byType, onBlock(ir.Softmax{Axis: 2})},
	{"reduce_max", anyType, byType, func(d *draft, t ir.DType) *ir.Value { return d.Reduce(ir.Max, d.edgy(t, 0), 1) }},
	{"sort", anyType, byType, func(d *draft, t ir.DType) *ir.Value { return d.Apply(ir.Sort{}, d.edgy(t, 1)) }},
	{"slice", anyType, byType, func(d *draft, t ir.DType) *ir.Value {
		return d.Apply(ir.Slice{Start: ir.Fixed(1, 4, 2), Step: []int64{1, -2, 3}, Shape: ir.Fixed(2, 3, 11)}, d.block(t))
	}},
	{"broadcast", anyType, byType, func(d *draft, t ir.DType) *ir.Value {
		return d.Broadcast(d.Reshape(d.block(t), ir.Fixed(15, 1, 37)...), ir.Fixed(15, 2, 37)...)
	}},
	{"pad", anyType, byType, func(d *draft, t ir.DType) *ir.Value {
		return d.Apply(ir.Pad{Low: ir.Fixed(0, 1, 2), High: ir.Fixed(1, 0, 3)}, d.block(t), d.input(t))
	}},
	{"concat", anyType, byType, func(d *draft, t ir.DType) *ir.Value { return d.Apply(ir.Concat{Axis: 2}, d.block(t), d.block(t)) }},
	{"gather", anyType, byType, func(d *draft, t ir.DType) *ir.Value { return d.Apply(ir.Gather{Axis: 1}, d.block(t), d.indices(7, 5)) }},
	{"scatter", anyType, byType, func(d *draft, t ir.DType) *ir.Value {
		return d.Apply(ir.Scatter{}, d.input(t, ir.Fixed(2, 5, 37)...), d.indices(3, 2), d.block(t))
	}},
	{"iota", numeric, byType, func(d *draft, t ir.DType) *ir.Value {
		d.sizes = [][]int64{{37}, {0}, {1}}
		n := ir.Sym(0)
		return d.Apply(ir.Add, d.Apply(ir.Add, d.input(t, n), d.Cast(d.Apply(ir.Iota{Len: n}), t)), d.Scalar(t, n))
	}},
	{"pool", anyType, byType, func(d *draft, t ir.DType) *ir.Value {
		return d.Apply(ir.Pool{Combine: ir.Max, Size: []int64{3, 3}, Window: window(2, 1)}, d.input(t, ir.Fixed(2, 7, 6, 5)...))
	}},
	{"layer_norm", ir.DType.IsFloat, byType, func(d *draft, t ir.DType) *ir.Value { return d.norm(d.block(t)) }},
	{"matmul", numeric, loose, func(d *draft, t ir.DType) *ir.Value {
		return d.Apply(ir.MatMul{}, d.block(t), d.input(t, ir.Fixed(3, 37, 9)...))
	}},
	{"linear", ir.DType.IsFloat, loose, func(d *draft, t ir.DType) *ir.Value { return d.dense(d.block(t), 9) }},
	{"conv", numeric, loose, func(d *draft, t ir.DType) *ir.Value { return d.conv(d.input(t, ir.Fixed(2, 7, 6, 5)...), 3, 1, 1, 9) }},
	{"attention", ir.DType.IsFloat, loose, func(d *draft, t ir.DType) *ir.Value {
		return d.attend(d.block(t), d.block(t), d.block(t), nil, nil)
	}},
}

// indexCases each run with good indices, with one just past either end, with one that is good in its low 32 bits,
// and with good ones again.
func indexCases() []testCase {
	const length, count = 50, 9
	bad := []float64{1, length, -length - 1, 1 << 32, 2}
	with := func(name string, use func(d *draft, indices *ir.Value) *ir.Value) testCase {
		return testCase{name: "index/" + name, tolerance: tight, build: func(d *draft) *ir.Func {
			d.sizes = make([][]int64, len(bad))
			return d.Func(use(d, d.given(ir.I64, ir.Fixed(count), func(run, i int) float64 {
				if i == count-2 {
					return bad[run]
				}
				return float64(-5 * i)
			})))
		}}
	}
	return []testCase{
		with("check_index", func(d *draft, i *ir.Value) *ir.Value { return d.Apply(ir.CheckIndex{Len: ir.Int(length)}, i) }),
		with("gather", func(d *draft, i *ir.Value) *ir.Value { return d.Apply(ir.Gather{}, d.input(ir.F32, ir.Int(length)), i) }),
		with("embedding", func(d *draft, i *ir.Value) *ir.Value {
			return d.norm(d.Apply(ir.Gather{}, d.weight(ir.F32, length, 64), i))
		}),
		with("scatter", func(d *draft, i *ir.Value) *ir.Value {
			return d.Apply(ir.Scatter{Combine: ir.Add}, d.input(ir.F32, ir.Fixed(length, 8)...), i, d.input(ir.F32, ir.Fixed(count, 8)...))
		}),
	}
}
