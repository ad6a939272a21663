package plugintest

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irgen"
	"modelc.dev/modelc/runtime/loader"
)

// maxSize bounds every symbolic size of every case.
const maxSize = 4096

// A testCase is a function and its inputs, yet to be drawn.
type testCase struct {
	name      string
	build     func(*draft) *ir.Func
	tolerance tolerance
	twice     bool // compile it a second time, and compare the bytes
}

// A tolerance gives the error that a result of some type may have at a backend's precision, as irgen.CompareWithin
// takes it.
type tolerance func(result, precision ir.DType) float64

// byType is for ops that a lower precision may not touch.
func byType(result, _ ir.DType) float64 { return irgen.Tolerance(result) }

// loose is for functions that may magnify a rounding error several times over.
func loose(result, precision ir.DType) float64 {
	return max(irgen.Tolerance(result), irgen.Tolerance(precision))
}

// tight is for well-scaled float32 layers. A narrow type gets four units in its last place at the greatest
// magnitude. Float32 gets room for sums of thousands of terms, and too little for TF32 to pass.
func tight(_, precision ir.DType) float64 {
	switch precision {
	case ir.F32:
		return 2e-5
	case ir.F16:
		return 4 * 0x1p-10
	default:
		return 4 * 0x1p-7
	}
}

// A draft is a case under construction.
type draft struct {
	ir.Builder
	random *rand.Rand
	// sizes has the values of the symbolic sizes for each run. By default there is one run.
	sizes [][]int64
	// data overrides irgen.Tensor for some parameters.
	data map[*ir.Value]func(run int, shape []int64) ir.Tensor
}

func (d *draft) input(dtype ir.DType, shape ...ir.Dim) *ir.Value {
	return d.Param(ir.Type{DType: dtype, Shape: shape})
}

// given returns a parameter whose element i in a run is value(run, i).
func (d *draft) given(dtype ir.DType, shape ir.Shape, value func(run, i int) float64) *ir.Value {
	v := d.input(dtype, shape...)
	d.data[v] = func(run int, shape []int64) ir.Tensor {
		values := make([]float64, ir.Fixed(shape...).Elements().Eval(nil))
		for i := range values {
			values[i] = value(run, i)
		}
		return eval.FromFloats(dtype, shape, values)
	}
	return v
}

// weight returns a random weight. Floats are scaled so that summing over all axes but the last keeps magnitudes.
func (d *draft) weight(dtype ir.DType, shape ...int64) *ir.Value {
	t := irgen.Tensor(d.random, dtype, shape...)
	if dtype.IsFloat() && len(shape) > 1 {
		values, scale := eval.Floats(t), 1/math.Sqrt(float64(ir.Fixed(shape[:len(shape)-1]...).Elements().Eval(nil)))
		for i := range values {
			values[i] *= scale
		}
		t = eval.FromFloats(dtype, shape, values)
	}
	return d.Apply(eval.Weight(t))
}

// A trial is a case as drawn from one seed.
type trial struct {
	testCase
	f     *ir.Func
	sizes int // how many f has
	runs  []run
}

type run struct {
	args, want []ir.Tensor
	badIndex   bool // the run must fail
}

func (c testCase) instantiate(seed uint64) *trial {
	name := fnv.New64a()
	name.Write([]byte(c.name))
	d := &draft{random: rand.New(rand.NewPCG(seed, name.Sum64())), sizes: [][]int64{nil}, data: map[*ir.Value]func(int, []int64) ir.Tensor{}}
	t := &trial{testCase: c, f: c.build(d)}
	t.sizes = irgen.CountSizes(t.f)
	for i, sizes := range d.sizes {
		args := make([]ir.Tensor, len(t.f.Params))
		for j, p := range t.f.Params {
			if data := d.data[p]; data != nil {
				args[j] = data(i, p.Shape.Eval(sizes))
			} else {
				args[j] = irgen.Tensor(d.random, p.DType, p.Shape.Eval(sizes)...)
			}
		}
		t.runs = append(t.runs, run{args: args})
	}
	return t
}

// evaluate finds what each run should give.
func (t *trial) evaluate() error {
	for i := range t.runs {
		r := &t.runs[i]
		var err error
		r.want, err = eval.Run(t.f, r.args)
		if r.badIndex = errors.Is(err, eval.ErrIndex); err != nil && !r.badIndex {
			return fmt.Errorf("internal error in the reference evaluator: %w", err)
		}
	}
	return nil
}

// check makes each run through call, and says how the first that is wrong differs.
func (t *trial) check(precision ir.DType, call func([]ir.Tensor) (answer, error)) error {
	for _, r := range t.runs {
		a, err := call(r.args)
		if err == nil {
			err = r.judge(a, func(result ir.DType) float64 { return t.tolerance(result, precision) })
		}
		if err != nil {
			var types []ir.Type
			for _, arg := range r.args {
				types = append(types, arg.Type())
			}
			return fmt.Errorf("on inputs %v: %w", types, err)
		}
	}
	return nil
}

func (r run) judge(a answer, tolerance func(ir.DType) float64) error {
	switch {
	case r.badIndex && a.Status == loader.BadInput:
		return nil
	case a.Failure != "":
		return errors.New(a.Failure)
	case r.badIndex:
		return errors.New("an index is out of range, but the run succeeded")
	}
	for i, got := range a.Outputs {
		if err := irgen.CompareWithin(got, r.want, tolerance); err != nil {
			return fmt.Errorf("call %d of %d: %w", i+1, len(a.Outputs), err)
		}
	}
	return nil
}

func (t *trial) result(err error) Result {
	if errors.Is(err, actions.ErrUnplaced) {
		return Result{Name: t.name, Func: t.f, Declined: true}
	}
	return Result{Name: t.name, Func: t.f, Err: err}
}
