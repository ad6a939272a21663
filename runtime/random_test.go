package runtime_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/runtime/loader"
)

var partitions = sync.OnceValue(func() map[string]*ir.Func {
	funcs := map[string]*ir.Func{}
	for name, call := range map[string]string{
		"add": "%x, %x", "scale": "%x, %w", "sum": "%x", "low": "%x", "positive": "%x", "iota": "", "join": "%x, %x",
	} {
		f := parse("func @f(%x: i64[1], %w: i64[1]) {\n%y = launch " + call + " {func=@" + name + " sizes=[1,1]}\nreturn %y\n}")
		funcs[name] = f.Results[0].Op().(ir.Launch).Func
	}
	return funcs
})

// A generator makes one random function of launches, aliases, constants and control flow over vectors.
type generator struct {
	ir.Builder
	*rand.Rand
	backends []string
	nextSize *int
	values   []*ir.Value
}

func (g *generator) launch(name string, sizes []ir.Dim, args ...*ir.Value) *ir.Value {
	return g.Node(ir.Launch{Backend: g.backends[g.IntN(len(g.backends))], Func: partitions()[name], Sizes: sizes}, args...)[0]
}

// variable returns v in a form that a partition's ordinary parameter takes.
func (g *generator) variable(v *ir.Value) *ir.Value {
	var identity ir.Builder
	return g.Node(ir.Call{Func: identity.Func(identity.Param(v.Type))}, v)[0]
}

func (g *generator) constant(k int64) *ir.Value { return g.Node(eval.Weight(vector(k)))[0] }

// pick favours recent values, so that graphs are deep.
func (g *generator) pick(values []*ir.Value) *ir.Value {
	return values[max(g.IntN(len(values)), g.IntN(len(values)))]
}

func (g *generator) like(v *ir.Value) *ir.Value {
	return g.pick(slices.DeleteFunc(slices.Clone(g.values), func(o *ir.Value) bool { return !o.Equal(v.Type) }))
}

// small returns a number from 0 to 7 that depends on data.
func (g *generator) small() *ir.Value {
	x := g.pick(g.values)
	return g.launch("low", nil, g.launch("sum", x.Shape, x))
}

func (g *generator) positive(v *ir.Value) *ir.Value {
	return g.Node(ir.Reshape{}, g.launch("positive", nil, v))[0]
}

func (g *generator) minus(v *ir.Value, k int64) *ir.Value {
	return g.launch("add", v.Shape, v, g.variable(g.constant(-k)))
}

func (g *generator) inner(params []*ir.Value) *generator {
	in := &generator{Rand: g.Rand, backends: g.backends, nextSize: g.nextSize}
	for _, p := range params {
		in.values = append(in.values, in.Param(p.Type))
	}
	return in
}

// body returns a function whose results have the types of its parameters. If it counts, it decrements the first.
func (g *generator) body(params []*ir.Value, depth int, counts bool) *ir.Func {
	in := g.inner(params)
	in.grow(g.IntN(6), depth)
	var results []*ir.Value
	for _, p := range params {
		results = append(results, in.like(p))
	}
	if counts {
		results[0] = in.minus(in.values[0], 2)
	}
	return in.Func(results...)
}

func (g *generator) grow(steps, depth int) {
	for range steps {
		x := g.pick(g.values)
		args := []*ir.Value{x, g.like(x), g.pick(g.values)}
		var made []*ir.Value
		switch kind := g.IntN(7 + 3*min(depth, 1)); kind {
		case 0, 1:
			made = append(made, g.launch("add", x.Shape, x, args[1]))
		case 2:
			made = append(made, g.launch("scale", x.Shape, x, g.constant(g.Int64N(9)-4)))
		case 3:
			made = append(made, g.launch("join", []ir.Dim{x.Shape[0], g.values[0].Shape[0]}, x, g.values[0]))
		case 4:
			made = g.Node(ir.Reshape{Shape: x.Shape}, g.Node(ir.Reshape{Shape: ir.Shape{ir.Int(1), x.Shape[0]}}, x)...)
		case 5:
			made = append(made, g.launch("sum", x.Shape, x), g.variable(g.constant(g.Int64N(9))))
		case 6:
			size := ir.Sym(*g.nextSize)
			*g.nextSize++
			g.Node(ir.Measure{Size: size}, g.Node(ir.Reshape{}, g.small())...)
			made = append(made, g.launch("iota", []ir.Dim{size}))
		case 7:
			made = g.Node(ir.Call{Func: g.body(args, depth-1, false)}, args...)
		case 8:
			op := ir.If{Then: g.body(args, depth-1, false), Else: g.body(args, depth-1, false)}
			made = g.Node(op, append([]*ir.Value{g.positive(g.minus(g.small(), 3))}, args...)...)
		default:
			args = append([]*ir.Value{g.small()}, args...)
			cond := g.inner(args)
			made = g.Node(ir.While{Cond: cond.Func(cond.positive(cond.values[0])), Body: g.body(args, depth-1, true)}, args...)
		}
		g.values = append(g.values, made...)
	}
}

// randomModule has entries that take i64[n], i64[n] and i64[5].
func randomModule(entries int) *ir.Module {
	var funcs []*ir.Func
	for i := range entries {
		nextSize := 1
		g := &generator{Rand: rand.New(rand.NewPCG(1, uint64(i))), backends: backends[:1+i%3], nextSize: &nextSize}
		for _, d := range []ir.Dim{ir.Sym(0), ir.Sym(0), ir.Int(5)} {
			g.values = append(g.values, g.Param(ir.Type{DType: ir.I64, Shape: ir.Shape{d}}))
		}
		g.grow(2+g.IntN(16), 2)
		funcs = append(funcs, g.Func(g.pick(g.values), g.pick(g.values), g.pick(g.values), g.pick(g.values)))
	}
	return module(funcs...)
}

// agree checks runs of an entry against the reference evaluator. The third is one that a device replays.
func agree(t *testing.T, model *loader.Model, m *ir.Module, entry int, args ...ir.Tensor) {
	t.Helper()
	f := m.Entries[entry].Func
	want := convert(must(eval.Run(f, args))...)
	call := must(model.Prepare(entry, convert(args...)))
	defer call.Close()
	for run := range 3 {
		if err := call.Run(); err != nil {
			t.Fatalf("entry %d, run %d: %v\n%v", entry, run, err, f)
		}
		if diff := cmp.Diff(want, call.Outputs(), cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("entry %d, run %d:\n%s\n%v", entry, run, diff, f)
		}
	}
}

func TestRandomGraphsMatchTheEvaluator(t *testing.T) {
	m := randomModule(150)
	model := load(t, m)
	r := rand.New(rand.NewPCG(2, 2))
	random := func(n int) ir.Tensor {
		values := make([]int64, n)
		for i := range values {
			values[i] = r.Int64N(1000)
		}
		return vector(values...)
	}
	for i, e := range m.Entries {
		check(ir.Verify(e.Func))
		for _, n := range []int{0, 5, 21} {
			agree(t, model, m, i, random(n), random(n), random(5))
		}
	}
}
