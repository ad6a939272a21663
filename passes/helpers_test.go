package passes

import (
	"math/rand/v2"
	"slices"
	"testing"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

// fusing returns a backend that takes and fuses everything but the named ops.
func fusing(name string, without ...string) Backend {
	b := Backend{Name: name}
	b.Ops = append(ir.Primitives(), "sigmoid", "gelu", "softmax", "layer_norm", "linear", "attention")
	b.Ops = slices.DeleteFunc(b.Ops, func(op string) bool { return slices.Contains(without, op) })
	for d := ir.Bool; d <= ir.F64; d++ {
		b.DTypes = append(b.DTypes, d)
	}
	for class := range ir.ClassControl {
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
func split(t irtest.T, f *ir.Func, backends ...Backend) (*ir.Func, []Refusal) {
	t.Helper()
	if backends == nil {
		backends = []Backend{fusing("cpu")}
	}
	m, refusals, err := Run(module(f), Options{Backends: backends, Verify: true})
	if err != nil {
		t.Fatalf("%v", err)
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
func checkPartitioned(t irtest.T, f *ir.Func, backends ...Backend) {
	t.Helper()
	eachNode(module(f), func(n *ir.Node) {
		if needsBackend(n) && !is[ir.Reshape](n.Op) {
			t.Fatalf("%s is in no partition", ir.Name(n.Op))
		}
	})
	for _, launch := range launches(f) {
		users := launch.Func.Users()
		for _, p := range launch.Func.Params {
			if n := len(users[p]); n == 0 || p.Const && n > 1 {
				t.Fatalf("a parameter has %d uses in\n%v", n, launch.Func)
			}
		}
		work := slices.DeleteFunc(slices.Clone(launch.Func.Nodes), func(n *ir.Node) bool { return is[ir.Literal](n.Op) })
		anchors := 0
		for _, n := range work {
			if isAnchor(n) {
				anchors++
			}
			if !needsBackend(n) || anchors > 1 {
				t.Fatalf("%s does not belong in\n%v", ir.Name(n.Op), launch.Func)
			}
			for _, b := range backends {
				fuses := len(work) == 1 || len(n.Args) == 0 || slices.Contains(b.Fuses, ir.ClassOf(n.Op))
				if b.Name == launch.Backend && (!b.Covers(n) || !fuses) {
					t.Fatalf("%s does not take the %s in\n%v", b.Name, ir.Name(n.Op), launch.Func)
				}
			}
		}
	}
}

// checkSameResults runs both functions on seeded inputs. Every size is 3, and every integer is 0 or 1.
func checkSameResults(t testing.TB, before, after *ir.Func) {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 2))
	var args []ir.Tensor
	for _, p := range before.Params {
		arg := irtest.Tensor(rng, p.DType, p.Shape.Eval([]int64{3, 3})...)
		if p.DType.IsInt() {
			values := eval.Ints(arg)
			for i := range values {
				values[i] &= 1
			}
			arg = eval.FromInts(p.DType, arg.Shape, values)
		}
		args = append(args, arg)
	}
	checkResults(t, before, after, args)
}

func checkResults(t irtest.T, before, after *ir.Func, args []ir.Tensor) {
	t.Helper()
	got, err := eval.Run(after, args)
	if err != nil {
		t.Fatalf("%v, running\n%v", err, after)
	}
	irtest.Check(t, before, args, got)
}
