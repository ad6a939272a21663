package cpu

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/plugins/sdk"
	"modelc.dev/modelc/runtime/cc"
)

func TestRandomFunctions(t *testing.T) {
	harnesses := []*harness{newHarness(t, nil), newHarness(t, cc.Compiler{testenv.Tool(t, "clang")})}
	rapid.Check(t, func(t *rapid.T) {
		h := rapid.SampledFrom(harnesses).Draw(t, "compiler")
		f := irtest.Func(t, irtest.Options{Symbolic: rapid.Bool().Draw(t, "symbolic"), Steps: 4})
		sizes := irtest.Sizes(t, f)
		args := irtest.InputsAt(t, f, sizes)
		f, weights := irtest.LiftWeights(t, f)
		h.check(t, rapid.SampledFrom(h.targets).Draw(t, "target"), f, sizes, append(args, weights...))
	})
}

func parse(t *testing.T, params, body string) *ir.Func {
	t.Helper()
	f, err := ir.Parse(fmt.Sprintf("func @f(%s) {\n%s\nreturn %%y\n}", params, strings.ReplaceAll(body, "; ", "\n")))
	must(t, err)
	return f
}

// Random functions are too small to be cut into blocks. These are not, and no block size divides them.
func TestBlockedNests(t *testing.T) {
	const same = "strides=[1,1] dilations=[1,1] low=[1,1] high=[1,1]"
	cases := map[string][2]string{
		"chunks":          {"%x: f32[131,1001], %w: weight f32[1001,213], %b: weight f32[213]", "%l = linear %x, %w, %b; %y = add %l, %l"},
		"one row":         {"%x: f32[1,777], %w: weight f32[777,333], %b: weight f32[333]", "%y = linear %x, %w, %b"},
		"many rows":       {"%x: f32[2503,19], %w: weight f32[19,37], %b: weight f32[37]", "%y = linear %x, %w, %b"},
		"symbolic rows":   {"%x: f32[2,s0,900], %w: weight f32[900,70], %b: weight f32[70]", "%y = linear %x, %w, %b"},
		"symbolic matmul": {"%a: f32[2,s1,s0], %b: f32[1,s1,s0]", "%t = transpose %a {perm=[0,2,1]}; %y = matmul %t, %b"},
		"deep window":     {"%x: f32[1,9,11,151], %w: weight f32[3,3,151,45], %b: weight f32[45]", "%y = conv %x, %w, %b {groups=1 " + same + "}"},
		"groups":          {"%x: f32[2,9,11,210], %w: weight f32[3,3,105,122], %b: weight f32[122]", "%y = conv %x, %w, %b {groups=2 " + same + "}"},
		"depthwise":       {"%x: f32[1,5,s0,203], %w: weight f32[3,3,1,203], %b: weight f32[203]", "%y = conv %x, %w, %b {groups=203 " + same + "}"},
		"wide depthwise":  {"%x: f32[2,50,21], %w: weight f32[9,1,21], %b: weight f32[21]", "%y = conv %x, %w, %b {groups=21 strides=[2] dilations=[2] low=[4] high=[3]}"},
		"long sums":       {"%x: f32[3,20011]", "%y = reduce %x {combine=add axes=[1]}"},
		"long columns":    {"%x: f32[2503,21]", "%y = reduce %x {combine=add axes=[0]}"},
		"long lines":      {"%x: f32[3,20011], %z: f32[3,1]", "%y = mul %x, %z"},
	}
	h := newHarness(t, nil)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f, sizes, random := parse(t, c[0], c[1]), []int64{67, 805}, rand.New(rand.NewPCG(1, 2))
			var args []ir.Tensor
			for _, p := range f.Params {
				args = append(args, irtest.Tensor(random, p.DType, p.Shape.Eval(sizes)...))
			}
			for _, target := range h.targets {
				h.check(t, target, f, sizes, args)
			}
		})
	}
}

func TestVectorMath(t *testing.T) {
	xs := []float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), 88.72, 88.73, 1e30, -1e30, 1e-30, -200}
	for x := -86.0; x < 88; x += 0.00137 {
		xs = append(xs, x, x/1000)
	}
	input := eval.FromFloats(ir.F32, []int64{int64(len(xs))}, xs)
	h := newHarness(t, nil)
	for op, exact := range map[string]func(float64) float64{"exp": math.Exp, "erf": math.Erf, "tanh": math.Tanh} {
		out, err := h.run(t, h.targets[0], parse(t, "%x: "+input.Type().String(), "%y = "+op+" %x"), nil, []ir.Tensor{input})
		must(t, err)
		got := eval.Floats(out[0])
		for i, x := range eval.Floats(input) {
			want := float64(float32(exact(x)))
			same := math.Float64bits(got[i]) == math.Float64bits(want) || math.IsNaN(want) && math.IsNaN(got[i])
			if near := math.Abs(got[i]/want-1) <= 5e-7; !same && !near || op != "exp" && math.Abs(got[i]) > 1 {
				t.Fatalf("%s(%g) = %g, want %g", op, x, got[i], want)
			}
		}
	}
}

func TestFullyMaskedRows(t *testing.T) {
	h, random := newHarness(t, nil), rand.New(rand.NewPCG(3, 4))
	mask := eval.FromFloats(ir.F32, []int64{3, 1}, []float64{0, math.Inf(-1), math.NaN()})
	for _, attrs := range []string{"", "zeronan=true"} {
		f, err := ir.Parse(`func @s(%s: f32[3,11], %m: f32[3,1]) {
			%r = add %s, %m
			return %r
		}
		func @f(%q: f32[3,5], %k: f32[11,5], %m: f32[3,1]) {
			%y = attention %q, %k, %k, %m {score=@s ` + attrs + `}
			return %y
		}`)
		must(t, err)
		h.check(t, h.targets[0], f, nil, []ir.Tensor{irtest.Tensor(random, ir.F32, 3, 5), irtest.Tensor(random, ir.F32, 11, 5), mask})
	}
}

func TestIndexOutOfRange(t *testing.T) {
	h, f := newHarness(t, nil), parse(t, "%x: f32[4,16], %i: i64[2]", "%y = gather %x, %i")
	for _, index := range []int64{4, -5, math.MinInt64, math.MaxInt64} {
		args := []ir.Tensor{eval.FromFloats(ir.F32, []int64{4, 16}, make([]float64, 64)), eval.FromInts(ir.I64, []int64{2}, []int64{-4, index})}
		_, err := h.run(t, h.targets[0], f, nil, args)
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
			t.Errorf("index %d: got %v, want the status for a bad index", index, err)
		}
	}
}

func TestDescribe(t *testing.T) {
	avx2 := sdk.Machine{Arch: "amd64", CPUFeatures: []string{"avx", "avx2", "fma3", "bmi1", "bmi2", "avx512f"}}
	for _, c := range []struct {
		config  sdk.Config
		machine sdk.Machine
		want    string
	}{
		{sdk.Config{}, avx2, "x86-64-v3"},
		{sdk.Config{Target: "native"}, sdk.Machine{Arch: "amd64"}, "x86-64"},
		{sdk.Config{Target: "x86-64-v4"}, avx2, "x86-64-v4"},
		{sdk.Config{Target: "zen"}, avx2, `unknown target "zen"; the targets are native, x86-64-v4`},
		{sdk.Config{Target: "aarch64"}, avx2, "target aarch64 needs an arm64 build machine"},
		{sdk.Config{Precision: "int8"}, avx2, "precision int8 is not supported"},
		{sdk.Config{Options: map[string]string{"fast": "1"}}, avx2, `unknown option "fast"`},
	} {
		d, err := Backend{}.Describe(t.Context(), c.config, c.machine)
		if err == nil && d.Target != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%+v: got %+v, %v; want %s", c.config, d, err, c.want)
		}
	}
}
