package ir_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

func f32(shape ...int64) ir.Type { return ir.Type{DType: ir.F32, Shape: ir.Fixed(shape...)} }

func run(t irtest.T, f *ir.Func, args []ir.Tensor) []ir.Tensor {
	t.Helper()
	results, err := eval.Run(f, args)
	if err != nil {
		t.Fatalf("%v in\n%v", err, f)
	}
	return results
}

func opNames(f *ir.Func) string {
	var names []string
	for _, n := range f.Nodes {
		names = append(names, ir.Name(n.Op))
	}
	return strings.Join(names, " ")
}

func TestApplySimplifies(t *testing.T) {
	var b ir.Builder
	x := b.Param(f32(2, 2, 1))
	flat := b.Reshape(x, ir.Int(4))
	reversed := ir.Slice{Start: ir.Fixed(1, 0, 0), Step: []int64{-1, 1, 1}, Shape: x.Shape}
	for name, c := range map[string]struct {
		value *ir.Value
		ops   string
	}{
		"same shape":          {b.Reshape(x, x.Shape...), ""},
		"reshape and back":    {b.Reshape(flat, x.Shape...), ""},
		"two reshapes":        {b.Reshape(flat, ir.Int(1), ir.Int(4)), "reshape"},
		"same order":          {b.Transpose(x, 0, 1, 2), ""},
		"square transpose":    {b.Transpose(x, 1, 0, 2), "transpose"},
		"transpose and back":  {b.Transpose(b.Transpose(x, 1, 2, 0), 2, 0, 1), ""},
		"two transposes":      {b.Transpose(b.Transpose(x, 1, 2, 0), 1, 2, 0), "transpose"},
		"whole slice":         {b.Slice(x, 0, ir.Int(0), ir.Int(2)), ""},
		"reversal":            {b.Apply(reversed, x), "slice"},
		"no padding":          {b.PadEnd(x, 1, ir.Int(2)), ""},
		"one part":            {b.Apply(ir.Concat{}, x), ""},
		"same type":           {b.Cast(x, ir.F32), ""},
		"narrowing and back":  {b.Cast(b.Cast(x, ir.F16), ir.F32), "cast cast"},
		"no repeats":          {b.Broadcast(x, x.Shape...), ""},
		"one term":            {b.Reduce(ir.Add, x, 2), ""},
		"lower rank":          {b.Apply(ir.Add, x, b.Param(f32(3))), "reshape add"},
		"scalar":              {b.Apply(ir.Add, x, b.Param(f32())), "add"},
		"a node as it stands": {b.Node(ir.Reshape{Shape: x.Shape}, x)[0], "reshape"},
	} {
		if got := opNames(b.Func(c.value)); got != c.ops {
			t.Errorf("%s: got %q, want %q", name, got, c.ops)
		}
	}
}

func TestWhatIsConst(t *testing.T) {
	var b ir.Builder
	w, large := b.Zeros(f32(1)), b.Zeros(f32(4*ir.MaxFolded))
	for name, c := range map[string]struct {
		value *ir.Value
		want  bool
	}{
		"weights and literals": {b.Apply(ir.Add, w, b.Like(w, 1)), true},
		"a large weight":       {b.Apply(ir.Neg, large), true},
		"a weight parameter":   {b.Apply(ir.Neg, b.WeightParam(w.Type)), true},
		"a small expansion":    {b.Broadcast(w, ir.Int(ir.MaxFolded)), true},
		"a large expansion":    {b.Broadcast(w, ir.Int(2*ir.MaxFolded)), false},
		"a parameter":          {b.Apply(ir.Add, w, b.Param(w.Type)), false},
		"a symbolic shape":     {b.Broadcast(w, ir.Sym(0)), false},
		"a size":               {b.Scalar(ir.F32, ir.Sym(0)), false},
		"a call":               {b.Node(ir.Call{Func: ir.Extract(w)})[0], false},
	} {
		if c.value.Const != c.want {
			t.Errorf("%s: Const is %v", name, c.value.Const)
		}
	}
}

func TestMeasureComesBeforeItsSize(t *testing.T) {
	var b ir.Builder
	n := b.Param(ir.Type{DType: ir.I64})
	b.Node(ir.Measure{Size: ir.Sym(0)}, b.Apply(ir.Abs, n))
	b.Node(ir.Measure{Size: ir.Sym(1)}, n)
	f := b.Func(b.Apply(ir.Iota{Len: ir.Sym(0)}))
	for _, f := range []*ir.Func{f, ir.Rewrite(f, nil)} {
		if got := opNames(f); got != "abs measure iota" {
			t.Errorf("got %s", got)
		}
	}
}

func TestDecomposeKeepsMeaningAndOrigins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, irtest.Options{Symbolic: true})
		origin := &ir.Origin{Name: "source"}
		for _, n := range f.Nodes {
			n.Origin = origin
		}
		simple := ir.Decompose(f, func(*ir.Node) bool { return false })
		for _, n := range simple.Nodes {
			if name := ir.Name(n.Op); n.Origin != origin || name != "weight" && !slices.Contains(ir.Primitives(), name) {
				t.Fatalf("%s from %v is left", name, n.Origin)
			}
		}
		args := irtest.Inputs(t, f)
		irtest.Check(t, f, args, run(t, simple, args))
	})
}

func TestPinningSizesKeepsMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, irtest.Options{Symbolic: true})
		sizes := irtest.Sizes(t, f)
		pinned := ir.MapSizes(f, func(d ir.Dim) ir.Dim { return ir.Int(d.Eval(sizes)) })
		args := irtest.InputsAt(t, f, sizes)
		irtest.Check(t, f, args, run(t, pinned, args))
	})
}

func TestMapSizesStopsAtLaunch(t *testing.T) {
	const text = `func @0(%0: f32[s0]) {
  return %0
}
func @1(%0: f32[SIZE]) {
  %1 = neg %0 : f32[SIZE]
  return %1
}
func @2(%0: f32[SIZE]) {
  %1 = launch %0 {func=@0 sizes=[SIZE]} : f32[SIZE]
  %2 = call %1 {func=@1} : f32[SIZE]
  return %2
}
`
	f := parse(t, strings.ReplaceAll(text, "SIZE", "s0"))
	got := ir.MapSizes(f, func(d ir.Dim) ir.Dim { return d.Subst(func(int) ir.Dim { return ir.Int(3) }) })
	if got.String() != strings.ReplaceAll(text, "SIZE", "3") || f.String() != strings.ReplaceAll(text, "SIZE", "s0") {
		t.Errorf("got\n%vfrom\n%v", got, f)
	}
}

func TestTryPassesOtherPanicsOn(t *testing.T) {
	defer func() {
		if r := recover(); r != "bug" {
			t.Errorf("recovered %v", r)
		}
	}()
	t.Errorf("returned %v", ir.Try(func() { panic("bug") }))
}
