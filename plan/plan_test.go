package plan

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"modelc.dev/modelc/ir"
)

const partition = `func @scale(%x: f32[s0], %w: weight f32[]) {
  %y = mul %x, %w
  return %y
}
`

func parse(t testing.TB, text string) *ir.Func {
	t.Helper()
	f, err := ir.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// chain returns a module that scales a vector n times by one weight, with a reshape after each.
func chain(t testing.TB, n int, size ir.Dim) *ir.Module {
	var b ir.Builder
	f := parse(t, partition)
	v, w := b.Param(ir.Type{DType: ir.F32, Shape: ir.Shape{size}}), b.Node(ir.Weight{Type: ir.Type{DType: ir.F32}})[0]
	for range n {
		v = b.Node(ir.Reshape{Shape: v.Shape}, b.Node(ir.Launch{Backend: "cpu", Func: f, Sizes: v.Shape}, v, w)...)[0]
	}
	return module(b.Func(v))
}

func module(f *ir.Func) *ir.Module {
	return &ir.Module{
		Sizes:   []ir.Size{{Name: "n", Max: 1000}, {Name: "m", Max: 1000}},
		Entries: []*ir.Entry{{Name: "main", Inputs: []string{"x"}, Outputs: []string{"y"}, Func: f}},
	}
}

func running(k Kernel) Options { return Options{Kernel: func(ir.Launch) Kernel { return k }} }

func planned(t testing.TB, m *ir.Module, symbol string, recipe *ir.Func) *Plan {
	t.Helper()
	p, err := Build(m, running(Kernel{Symbol: symbol, Recipes: []*ir.Func{recipe}}))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAChainTakesTwoSlots(t *testing.T) {
	for n, want := range map[int]int64{1: 0, 2: 448, 3: 896, 100: 896} {
		p := planned(t, chain(t, n, ir.Int(100)), "k", nil)
		if p.ArenaBytes != want || len(p.Launches) != n || len(p.Weights) != n || len(p.Kernels) != 1 {
			t.Errorf("%d launches need %d bytes, %d launches, %d weights and %d kernels; want %d bytes",
				n, p.ArenaBytes, len(p.Launches), len(p.Weights), len(p.Kernels), want)
		}
	}
	if p := planned(t, chain(t, 3, ir.Sym(0)), "k", nil); p.ArenaBytes != -1 {
		t.Errorf("with a run-time size the arena has %d bytes", p.ArenaBytes)
	}
}

func TestWhatBytesAndLayoutDependOn(t *testing.T) {
	base := planned(t, chain(t, 3, ir.Int(8)), "k", nil)
	renamed := chain(t, 3, ir.Int(8))
	for _, n := range renamed.Entries[0].Func.Nodes {
		n.Origin = &ir.Origin{Name: "layer"}
	}
	if !bytes.Equal(base.Bytes, planned(t, renamed, "other", nil).Bytes) {
		t.Error("the plan depends on the names of nodes or kernels")
	}
	if base.Layout != planned(t, chain(t, 3, ir.Int(9)), "k", nil).Layout {
		t.Error("the layout depends on more than the weights")
	}
	recipe := parse(t, "func @0(%w: f32[]) {\n%y = neg %w\nreturn %y\n}")
	if base.Layout == planned(t, chain(t, 3, ir.Int(8)), "k", recipe).Layout {
		t.Error("the layout does not depend on recipes")
	}
	if base.Layout == planned(t, chain(t, 4, ir.Int(8)), "k", nil).Layout {
		t.Error("the layout does not depend on the number of weights")
	}
}

func TestRefusals(t *testing.T) {
	one := []*ir.Func{nil}
	withNUL := chain(t, 1, ir.Int(1))
	withNUL.Entries[0].Inputs[0] = "a\x00b"
	for _, c := range []struct {
		module  *ir.Module
		options Options
		want    string
	}{
		{module(parse(t, "func @0(%x: f32[]) {\n%y = neg %x\nreturn %y\n}")), Options{}, "neg, from a generated node, is in no partition"},
		{chain(t, 1, ir.Sym(0).Times(2)), Options{}, `input "x" is f32[n*2], and no input has each of those sizes`},
		{chain(t, 1, ir.Sym(2)), Options{}, "no size s2"},
		{module(parse(t, "func @0() {\n%y = iota {len=s0}\nreturn %y\n}\nfunc @1(%x: f32[]) {\n%y = launch {func=@0 sizes=[s1]}\nreturn %y\n}")),
			running(Kernel{}), `size "m" is no input's dimension`},
		{chain(t, 1, ir.Int(1)), running(Kernel{}), "fewer recipes"},
		{chain(t, 1, ir.Int(1)), running(Kernel{Recipes: one, Scratch: ir.Sym(1)}), "uses size s1"},
		{chain(t, 1, ir.Int(1)), running(Kernel{Recipes: one, Device: "gpu", ThreadScratch: ir.Int(8)}), "scratch for each thread"},
		{chain(t, 1, ir.Int(1)), Options{CPUFeatures: []string{"warp"}}, `feature "warp"`},
		{withNUL, running(Kernel{Recipes: one}), "NUL"},
	} {
		if _, err := Build(c.module, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, err := new(Plan).Assembly(Linkage{Symbol: "a\n.byte 0"}); err == nil {
		t.Error("assembly took a symbol that is no identifier")
	}
	for _, x := range []Index{
		{Shards: []Shard{{Name: "../a"}}}, {Places: []Place{{}}}, {Shards: []Shard{{Name: "a"}}, Places: []Place{{Offset: 8}}},
	} {
		if _, err := x.Encode(); err == nil {
			t.Errorf("encoded %+v", x)
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	for _, n := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			m := chain(b, n, ir.Sym(0))
			for b.Loop() {
				planned(b, m, "k", nil)
			}
		})
	}
}
