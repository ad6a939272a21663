package passes

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

// An encoder is a small transformer, spelled out in primitives, with the liberties that exporters take.
type encoder struct {
	layers    int
	tokens    ir.Dim
	untrained bool   // neutral biases and scales are dropped, and equal tensors merged
	mirrored  bool   // commutative operands are swapped
	prefix    string // of every name
	relu      int    // the layer, from 1, whose activation is not GELU

	b      ir.Builder
	rng    *rand.Rand
	merged map[string]*ir.Value
}

const heads, width = 2, 8

func (e encoder) build() *ir.Func {
	e.rng, e.merged = rand.New(rand.NewPCG(3, 4)), map[string]*ir.Value{}
	if e.tokens.Is(0) {
		e.tokens = ir.Int(5)
	}
	b := &e.b
	ids, mask := b.Param(ir.Type{DType: ir.I64, Shape: ir.Shape{ir.Int(1), e.tokens}}), b.Param(ir.Type{DType: ir.F32, Shape: ir.Shape{e.tokens}})
	x := e.norm(b.Apply(ir.Gather{}, e.weight(7, width), ids))
	for layer := 1; layer <= e.layers; layer++ {
		b.Origin = &ir.Origin{Name: fmt.Sprint(e.prefix, layer)}
		head := func(perm ...int) *ir.Value {
			return b.Transpose(b.Reshape(e.dense(x, width), ir.Int(1), e.tokens, ir.Int(heads), ir.Int(width/heads)), perm...)
		}
		q, k, v := head(0, 2, 1, 3), head(0, 2, 3, 1), head(0, 2, 1, 3)
		logits := b.Apply(ir.MatMul{}, e.apply(ir.Mul, q, e.number(0.7)), e.apply(ir.Mul, k, e.number(0.7)))
		mixed := b.Apply(ir.MatMul{}, ir.Softmax{Axis: 3}.Decompose(b, []*ir.Value{e.apply(ir.Add, logits, mask)}), v)
		x = e.norm(e.apply(ir.Add, e.dense(b.Reshape(b.Transpose(mixed, 0, 2, 1, 3), x.Shape...), width), x))
		h := e.dense(x, 2*width)
		if layer == e.relu {
			h = e.apply(ir.Max, h, b.Like(h, 0))
		} else {
			erf := b.Apply(ir.Erf, b.Apply(ir.Div, h, e.number(math.Sqrt2)))
			h = e.apply(ir.Mul, e.apply(ir.Mul, h, e.apply(ir.Add, erf, e.number(1))), e.number(0.5))
		}
		x = e.norm(e.apply(ir.Add, e.dense(h, width), x))
	}
	return b.Func(x)
}

func (e *encoder) apply(op ir.Elementwise, x, y *ir.Value) *ir.Value {
	if e.mirrored {
		x, y = y, x
	}
	return e.b.Apply(op, x, y)
}

func (e *encoder) constant(key any, t ir.Tensor) *ir.Value {
	if !e.untrained || e.merged[fmt.Sprint(key)] == nil {
		e.merged[fmt.Sprint(key)] = e.b.Apply(eval.Weight(t))
	}
	return e.merged[fmt.Sprint(key)]
}

func (e *encoder) weight(shape ...int64) *ir.Value {
	return e.constant(shape, irtest.Tensor(e.rng, ir.F32, shape...))
}

func (e *encoder) number(x float64) *ir.Value {
	return e.constant(x, eval.FromFloats(ir.F32, nil, []float64{x}))
}

// learned applies a bias or scale that starts out neutral.
func (e *encoder) learned(op ir.Elementwise, x *ir.Value) *ir.Value {
	if e.untrained {
		return x
	}
	n, _ := x.Shape[2].Const()
	return e.apply(op, x, e.weight(n))
}

func (e *encoder) dense(x *ir.Value, n int64) *ir.Value {
	k, _ := x.Shape[2].Const()
	return e.learned(ir.Add, e.b.Apply(ir.MatMul{}, x, e.b.Raise(e.weight(k, n), 3)))
}

func (e *encoder) norm(x *ir.Value) *ir.Value {
	b := &e.b
	c := b.Apply(ir.Sub, x, b.Mean(x, 2))
	deviation := b.Apply(ir.Sqrt, e.apply(ir.Add, b.Mean(b.Apply(ir.Mul, c, c), 2), e.number(1e-5)))
	return e.learned(ir.Add, e.learned(ir.Mul, b.Apply(ir.Div, c, deviation)))
}

func (e encoder) partitions(t *testing.T) []string {
	t.Helper()
	f := e.build()
	out, _ := split(t, f)
	checkSameResults(t, f, out)
	return texts(out)
}

func TestEqualLayersShareTheirPartitions(t *testing.T) {
	for _, tokens := range []ir.Dim{ir.Int(5), ir.Sym(0)} {
		out, _ := split(t, encoder{layers: 3, tokens: tokens}.build())
		var got []string
		for _, launch := range launches(out) {
			var ops []string
			for _, n := range launch.Func.Nodes {
				if ir.ClassOf(n.Op) != ir.ClassView {
					ops = append(ops, ir.Name(n.Op))
				}
			}
			got = append(got, strings.Join(ops, " "))
		}
		layer := []string{"linear", "attention", "linear add", "layer_norm", "linear gelu", "linear add", "layer_norm"}
		if diff := cmp.Diff(append([]string{"gather layer_norm"}, slices.Repeat(layer, 3)...), got); diff != "" {
			t.Errorf("with %v tokens (-want +got):\n%s", tokens, diff)
		}
		if unique := novel(nil, texts(out)); len(unique) != 7 {
			t.Errorf("with %v tokens, there are %d unique partitions, not 7:\n%s", tokens, len(unique), strings.Join(unique, ""))
		}
	}
}

func TestPartitionsIgnoreTheExportersLiberties(t *testing.T) {
	want := encoder{layers: 2}.partitions(t)
	for name, e := range map[string]encoder{
		"dropped and merged weights": {layers: 2, untrained: true},
		"operand order":              {layers: 2, mirrored: true},
		"names":                      {layers: 2, prefix: "other"},
	} {
		if diff := cmp.Diff(want, e.partitions(t)); diff != "" {
			t.Errorf("%s changed the partitions (-want +got):\n%s", name, diff)
		}
	}
}

func TestOneActivationChangesOnePartition(t *testing.T) {
	if changed := novel(encoder{layers: 3}.partitions(t), encoder{layers: 3, relu: 2}.partitions(t)); len(changed) != 1 {
		t.Errorf("%d partitions changed:\n%s", len(changed), strings.Join(changed, ""))
	}
}

func TestResidualGoesToTheSameAnchorInEitherOrder(t *testing.T) {
	var got [2][]string
	for i, sum := range []string{"%a, %b", "%b, %a"} {
		out, _ := split(t, parse(t, `func @0(%x: f32[2,3], %y: f32[2,4], %v: weight f32[3,5], %w: weight f32[4,5]) {
			%a = matmul %x, %v
			%b = matmul %y, %w
			%z = add `+sum+`
			return %z
		}`))
		got[i] = texts(out)
	}
	if diff := cmp.Diff(got[0], got[1]); diff != "" || len(got[0]) != 2 {
		t.Errorf("%d partitions, which differ by:\n%s", len(got[0]), diff)
	}
}

func chain(ops []ir.Op) *ir.Func {
	var b ir.Builder
	x := b.Param(ir.Type{DType: ir.F32, Shape: ir.Fixed(4)})
	for _, op := range ops {
		x = b.Apply(op, x)
	}
	return b.Func(x)
}

func randomOps(n int) []ir.Op {
	rng := rand.New(rand.NewPCG(5, 6))
	ops := make([]ir.Op, n)
	for i := range ops {
		ops[i] = []ir.Op{ir.Neg, ir.Abs, ir.Sin, ir.Cos, ir.Tanh}[rng.IntN(5)]
	}
	return ops
}

func TestCutsInALongChainAreLocal(t *testing.T) {
	for name, ops := range map[string][]ir.Op{"varied": randomOps(2000), "uniform": slices.Repeat([]ir.Op{ir.Sin}, 2000)} {
		out, _ := split(t, chain(ops))
		before := texts(out)
		for _, launch := range launches(out) {
			if n := len(launch.Func.Nodes); n > maxGroup {
				t.Errorf("a partition of the %s chain has %d nodes", name, n)
			}
		}
		for at := 0; at <= len(ops); at += 125 {
			out, _ := split(t, chain(slices.Insert(slices.Clone(ops), at, ir.Op(ir.Exp))))
			if changed := novel(before, texts(out)); len(changed) > 3 {
				t.Errorf("a node at %d of the %s chain changed %d of %d partitions", at, name, len(changed), len(before))
			}
		}
	}
}

// Bytes allocated stand in for work: unlike time, they do not depend on what else the machine is doing.
func TestWorkGrowsLinearly(t *testing.T) {
	// grown applies step n times. It gets all the values so far, and they are all results if keep is set.
	grown := func(n int, keep bool, step func(b *ir.Builder, all []*ir.Value, last *ir.Value) *ir.Value) *ir.Func {
		var b ir.Builder
		all := []*ir.Value{b.Param(ir.Type{DType: ir.F32, Shape: ir.Fixed(1 << 20)})}
		for range n {
			all = append(all, step(&b, all, all[len(all)-1]))
		}
		if keep {
			return b.Func(all...)
		}
		return b.Func(all[n])
	}
	for name, graph := range map[string]func(n int) *ir.Func{
		"chain":   func(n int) *ir.Func { return chain(randomOps(n)) },
		"encoder": func(n int) *ir.Func { return encoder{layers: n / 100}.build() },
		"diamonds": func(n int) *ir.Func {
			return grown(n/2, false, func(b *ir.Builder, _ []*ir.Value, x *ir.Value) *ir.Value {
				return b.Apply(ir.Mul, x, b.Apply(ir.Tanh, x))
			})
		},
		"views of views, each used": func(n int) *ir.Func {
			return grown(n, true, func(b *ir.Builder, _ []*ir.Value, x *ir.Value) *ir.Value {
				return b.Slice(x, 0, ir.Int(1), x.Shape[0].Plus(-1))
			})
		},
		"dense concats with n edges": func(n int) *ir.Func {
			return grown(int(math.Sqrt(float64(2*n))), false, func(b *ir.Builder, all []*ir.Value, _ *ir.Value) *ir.Value {
				return b.Reduce(ir.Add, b.Apply(ir.Concat{}, all...), 0)
			})
		},
	} {
		work := func(n int) float64 {
			m := module(graph(n))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if _, _, err := Run(m, Options{Backends: []Backend{fusing("cpu")}}); err != nil {
				t.Fatal(err)
			}
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		if ratio := work(10000) / work(1000); ratio > 15 {
			t.Errorf("%s: ten times the graph takes %.1f times the work", name, ratio)
		}
	}
}

func TestNestedCallsDoNotExplode(t *testing.T) {
	f := chain([]ir.Op{ir.Sin})
	for range 40 {
		var b ir.Builder
		call := ir.Call{Func: f}
		f = b.Func(b.Node(call, b.Node(call, b.Param(f.Params[0].Type))...)...)
	}
	out, _ := split(t, f)
	nodes := 0
	eachNode(module(out), func(*ir.Node) { nodes++ })
	if nodes > 10*maxInlined {
		t.Errorf("40 functions became %d nodes", nodes)
	}
}
