package irtest_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

func TestMain(m *testing.M) { irtest.Main(m) }

var everything = irtest.Options{Symbolic: true, ControlFlow: true}

func eachNode(f *ir.Func, visit func(*ir.Node)) {
	for _, n := range f.Nodes {
		visit(n)
		for _, inner := range ir.Funcs(n.Op) {
			eachNode(inner, visit)
		}
	}
}

// examples returns the same functions in every run.
func examples(n int, o irtest.Options) []*ir.Func {
	funcs := make([]*ir.Func, n)
	for seed := range funcs {
		funcs[seed] = rapid.Custom(func(t *rapid.T) *ir.Func { return irtest.Func(t, o) }).Example(seed)
	}
	return funcs
}

func TestEveryOpOccurs(t *testing.T) {
	seen := map[string]int{}
	for _, f := range examples(1000, everything) {
		eachNode(f, func(n *ir.Node) {
			seen[ir.Name(n.Op)]++
			if conv, ok := n.Op.(ir.Conv); ok && conv.Groups > 1 {
				depthwise := n.Args[1].Shape[n.Args[1].Rank()-2].Is(1)
				seen[map[bool]string{true: "depthwise", false: "grouped"}[depthwise]]++
			}
		})
	}
	for _, name := range append(ir.Primitives(), "weight", "sigmoid", "gelu", "softmax", "layer_norm", "linear",
		"attention", "call", "if", "while", "measure", "depthwise", "grouped") {
		if seen[name] == 0 {
			t.Errorf("no %s in %v", name, seen)
		}
	}
}

func TestOptionsLimitFunctions(t *testing.T) {
	for _, dtype := range []ir.DType{ir.F32, ir.BF16, ir.U8, ir.Bool} {
		for _, f := range examples(100, irtest.Options{DTypes: []ir.DType{dtype}}) {
			eachNode(f, func(n *ir.Node) {
				allowed := slices.Contains([]ir.DType{dtype, ir.Bool, ir.I64}, n.Results[0].DType)
				if !allowed || len(n.Sizes()) > 0 || ir.ClassOf(n.Op) == ir.ClassControl {
					t.Fatalf("a function of fixed %v has %s giving %v", dtype, ir.Name(n.Op), n.Results[0].Type)
				}
			})
		}
	}
}

// sloppy returns f with errors such as another implementation may make: each float that is rounded is off by
// a few units in float32's last place, and a sum also by as much of 1, since its terms may have cancelled.
func sloppy(f *ir.Func, random *rand.Rand) *ir.Func {
	return ir.Rewrite(ir.Decompose(f, func(*ir.Node) bool { return false }), func(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
		results := b.Copy(ir.MapFuncs(n.Op, func(inner *ir.Func) *ir.Func { return sloppy(inner, random) }), args)
		x := results[0]
		noise := func(centre float64) *ir.Value { return b.Like(x, centre+(random.Float64()-0.5)*1e-6) }
		name := ir.Name(n.Op)
		if op, ok := n.Op.(ir.Reduce); ok {
			name = op.Combine.String()
		}
		switch {
		case !x.DType.IsFloat() || name == "mul" && len(args) == 2 && args[1].Op() == ir.Op(ir.Number(x.DType, 256)):
		case slices.Contains(strings.Fields("matmul conv cumsum"), name):
			results[0] = b.Apply(ir.Add, b.Apply(ir.Mul, x, noise(1)), noise(0))
		case slices.Contains(strings.Fields("add sub mul div sqrt exp expm1 log log1p sin cos tanh erf pow atan2"), name):
			results[0] = b.Apply(ir.Mul, x, noise(1))
		}
		return results
	})
}

func TestFunctionsAreTame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, everything)
		if err := ir.Verify(f); err != nil {
			t.Fatal(err)
		}
		args := irtest.Inputs(t, f)
		got, err := eval.Run(sloppy(f, rand.New(rand.NewPCG(1, 2))), args)
		if err != nil {
			t.Fatal(err)
		}
		irtest.Check(t, f, args, got)
		for i, result := range got {
			if result.DType.IsFloat() && slices.ContainsFunc(eval.Floats(result), func(x float64) bool { return !(math.Abs(x) < 1e5) }) {
				t.Fatalf("result %d is huge or NaN", i)
			}
		}
	})
}

func TestLiftWeights(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, irtest.Options{Symbolic: true})
		args := irtest.Inputs(t, f)
		lifted, weights := irtest.LiftWeights(t, f)
		if strings.Contains(lifted.String(), "= weight") {
			t.Fatalf("a weight is left in\n%v", lifted)
		}
		for i, p := range lifted.Params {
			if p.Const != (i >= len(args)) {
				t.Fatalf("parameter %d is marked wrongly in\n%v", i, lifted)
			}
		}
		got, err := eval.Run(lifted, append(args, weights...))
		if err != nil {
			t.Fatal(err)
		}
		irtest.Check(t, f, args, got)
	})
}

func TestCompare(t *testing.T) {
	floats := func(values ...float64) ir.Tensor { return eval.FromFloats(ir.F32, []int64{2, 2}, values) }
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		got, want ir.Tensor
		message   string
	}{
		{floats(1.00001, nan, inf, 0), floats(1, nan, inf, 1e-6), ""},
		{floats(1, 2, 3.5, inf), floats(1, 2, 3, inf), "result 0: 1 of the 4 elements of f32[2,2] differ:\n  at [1 0]: got 3.5, want 3"},
		{floats(nan, 0, 0, 0), floats(0, 0, 0, 0), "got NaN, want 0"},
		{floats(0, 0, 0, 0), floats(0, 0, 0, nan), "got 0, want NaN"},
		{floats(0, 0, 0, -inf), floats(0, 0, 0, inf), "got -Inf, want +Inf"},
		{eval.FromInts(ir.I64, nil, []int64{1 << 60}), eval.FromInts(ir.I64, nil, []int64{1<<60 + 1}), "differ"},
		{ir.Tensor{DType: ir.Bool, Data: []byte{255}}, ir.Tensor{DType: ir.Bool, Data: []byte{1}}, "got 255, want 1"},
		{eval.FromInts(ir.F32, []int64{4}, make([]int64, 4)), floats(0, 0, 0, 0), "got f32[4], want f32[2,2]"},
	} {
		err := irtest.Compare([]ir.Tensor{c.got}, []ir.Tensor{c.want})
		if (err == nil) != (c.message == "") || err != nil && !strings.Contains(err.Error(), c.message) {
			t.Errorf("got %v, want %q", err, c.message)
		}
	}
}
