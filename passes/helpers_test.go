package passes

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// fusing returns a backend that takes and fuses everything but the named ops.
func fusing(name string, without ...string) Backend {
	b := Backend{Name: name}
	b.Ops = append(ir.Primitives(), "sigmoid", "gelu", "softmax", "layer_norm", "linear", "attention")
	b.Ops = slices.DeleteFunc(b.Ops, func(op string) bool { return slices.Contains(without, op) })
	for d := ir.Bool; d <= ir.F64; d++ {
		b.DTypes = append(b.DTypes, d)
	}
	for class := ir.ClassSource; class < ir.ClassControl; class++ {
		b.Fuses = append(b.Fuses, class)
	}
	return b
}

func parse(t testing.TB, text string) *ir.Func {
	t.Helper()
	f, err := ir.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func module(f *ir.Func) *ir.Module { return &ir.Module{Entries: []*ir.Entry{{Name: "main", Func: f}}} }

// split runs the passes on f, by default for one backend that takes everything.
func split(t testing.TB, f *ir.Func, backends ...Backend) (*ir.Func, []Refusal) {
	t.Helper()
	if backends == nil {
		backends = []Backend{fusing("cpu")}
	}
	m, refusals, err := Run(module(f), Options{Backends: backends, Verify: true})
	if err != nil {
		t.Fatal(err)
	}
	checkPartitioned(t, m.Entries[0].Func, backends...)
	return m.Entries[0].Func, refusals
}

func launches(f *ir.Func) []ir.Launch {
	var all []ir.Launch
	eachNode(module(f), func(n *ir.Node) {
		if launch, ok := n.Op.(ir.Launch); ok {
			all = append(all, launch)
		}
	})
	return all
}

// texts returns f's partitions in order, as their compile keys see them.
func texts(f *ir.Func) []string {
	var all []string
	for _, launch := range launches(f) {
		all = append(all, launch.Func.String())
	}
	return all
}

// novel returns the distinct texts in after that are not in before: what a rebuild would compile.
func novel(before, after []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(after))), func(text string) bool { return slices.Contains(before, text) })
}

// checkPartitioned checks what Run promises of its result, and that each of backends got only what it takes.
func checkPartitioned(t testing.TB, f *ir.Func, backends ...Backend) {
	t.Helper()
	eachNode(module(f), func(n *ir.Node) {
		if needsBackend(n) && !is[ir.Reshape](n.Op) {
			t.Errorf("%s is in no partition", ir.Name(n.Op))
		}
	})
	for _, launch := range launches(f) {
		users := launch.Func.Users()
		for _, p := range launch.Func.Params {
			if n := len(users[p]); n == 0 || p.Const && n > 1 {
				t.Errorf("a parameter has %d uses in\n%v", n, launch.Func)
			}
		}
		work := slices.DeleteFunc(slices.Clone(launch.Func.Nodes), func(n *ir.Node) bool { return is[ir.Literal](n.Op) })
		anchors := 0
		for _, n := range work {
			if isAnchor(n) {
				anchors++
			}
			if !needsBackend(n) || anchors > 1 {
				t.Errorf("%s does not belong in\n%v", ir.Name(n.Op), launch.Func)
			}
			for _, b := range backends {
				fuses := len(work) == 1 || len(n.Args) == 0 || slices.Contains(b.Fuses, ir.ClassOf(n.Op))
				if b.Name == launch.Backend && (!b.Covers(n) || !fuses) {
					t.Errorf("%s does not take the %s in\n%v", b.Name, ir.Name(n.Op), launch.Func)
				}
			}
		}
	}
}

// tensor returns small seeded values, which are also valid indices into most axes. Every size is 3.
func tensor(rng *rand.Rand, t ir.Type) ir.Tensor {
	shape := t.Shape.Eval([]int64{3, 3})
	n, _ := ir.Fixed(shape...).Elements().Const()
	values := make([]float64, n)
	for i := range values {
		if values[i] = rng.NormFloat64() / 2; !t.DType.IsFloat() {
			values[i] = float64(rng.IntN(2))
		}
	}
	return eval.FromFloats(t.DType, shape, values)
}

// checkSameResults runs both functions on seeded inputs.
func checkSameResults(t testing.TB, before, after *ir.Func) {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 2))
	var args []ir.Tensor
	for _, p := range before.Params {
		args = append(args, tensor(rng, p.Type))
	}
	want, err := eval.Run(before, args)
	if err != nil {
		t.Fatal(err)
	}
	got, err := eval.Run(after, args)
	if err != nil {
		t.Fatal(err)
	}
	for i := range want {
		a, b := eval.Floats(got[i]), eval.Floats(want[i])
		if !got[i].Type().Equal(want[i].Type()) || !slices.EqualFunc(a, b, func(x, y float64) bool { return math.Abs(x-y) <= 1e-4*(1+math.Abs(y)) }) {
			t.Errorf("result %d is %v, not %v", i, a, b)
		}
	}
}
