// Package irtest draws package irgen's functions and inputs for property tests, so that failures shrink, and
// compares results with the reference evaluator's:
//
//	rapid.Check(t, func(t *rapid.T) {
//		f := irtest.Func(t, irtest.Options{Symbolic: true})
//		args := irtest.Inputs(t, f)
//		irtest.Check(t, f, args, compileAndRun(f, args))
//	})
package irtest

import (
	"fmt"
	"math/rand/v2"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irgen"
)

// MaxSize is irgen's.
const MaxSize = irgen.MaxSize

// Options are irgen's.
type Options = irgen.Options

// Tensor and Compare are irgen's.
var (
	Tensor  = irgen.Tensor
	Compare = irgen.Compare
)

// T is what this package needs of a *testing.T or a *rapid.T.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Check fails the test unless got is what the reference evaluator gives for f and args.
func Check(t T, f *ir.Func, args, got []ir.Tensor) {
	t.Helper()
	want, err := eval.Run(f, args)
	if err != nil {
		t.Fatalf("the reference evaluator: %v", err)
	}
	if err := Compare(got, want); err != nil {
		t.Fatalf("%v", err)
	}
}

// Func draws a function with at least one parameter and one result.
func Func(t *rapid.T, o Options) *ir.Func {
	return rapid.Custom(func(t *rapid.T) printed { return printed{irgen.Func(&choices{t}, o)} }).Draw(t, "function").Func
}

// choices implements irgen.Choices.
type choices struct{ t *rapid.T }

func (c *choices) Bool() bool       { return rapid.Bool().Draw(c.t, "") }
func (c *choices) Uint64() uint64   { return rapid.Uint64().Draw(c.t, "") }
func (c *choices) Perm(n int) []int { return rapid.Permutation(ir.Axes(0, n)).Draw(c.t, "") }

// Repeat makes the steps the items of a list, so that shrinking can delete any of them.
func (c *choices) Repeat(most int, step func()) {
	outer := c.t
	rapid.SliceOfN(rapid.Custom(func(t *rapid.T) bool {
		c.t = t
		step()
		return true
	}), 1, most).Draw(outer, "steps")
	c.t = outer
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
	for i := range irgen.CountSizes(f) {
		m.Sizes = append(m.Sizes, ir.Size{Name: fmt.Sprint("n", i), Max: MaxSize})
	}
	return m
}

// Inputs draws a value for each of f's sizes, and arguments of the shapes that follow.
func Inputs(t *rapid.T, f *ir.Func) []ir.Tensor { return InputsAt(t, f, Sizes(t, f)) }

// Sizes draws a value for each of f's sizes.
func Sizes(t *rapid.T, f *ir.Func) []int64 {
	sizes := make([]int64, irgen.CountSizes(f))
	for i := range sizes {
		sizes[i] = rapid.SampledFrom(irgen.SizeValues).Draw(t, ir.Sym(i).String())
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
