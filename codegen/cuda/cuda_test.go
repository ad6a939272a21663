package cuda_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/codegen/cuda"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/plugins/gpu/gputest"
	"modelc.dev/modelc/plugins/sdk"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", "25"); err != nil { // each is a run of a C++ compiler
		panic(err)
	}
	irtest.Main(m)
}

// configs take each way of multiplying: plain cores, warpgroups, and the tensor cores of single warps.
var configs = []sdk.Config{{Target: "sm_90", Precision: "f32"}, {Target: "sm_90", Precision: "f16"}, {Target: "sm_86", Precision: "bf16"}}

func TestRandomFunctions(t *testing.T) {
	t.Parallel()
	h := gputest.NewHarness(t)
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, irtest.Options{Symbolic: rapid.Bool().Draw(t, "symbolic"), Steps: 4})
		sizes := irtest.Sizes(t, f)
		args := irtest.InputsAt(t, f, sizes)
		f, weights := irtest.LiftWeights(t, f)
		h.Check(t, configs[0], f, sizes, append(args, weights...))
	})
}

func parse(t *testing.T, params, body string) *ir.Func {
	t.Helper()
	const score = "func @s(%s: f32[2,s0,s1], %m: f32[1,s0,s1]) {\n%r = add %s, %m\nreturn %r\n}\n"
	f, err := ir.Parse(score + fmt.Sprintf("func @f(%s) {\n%s\nreturn %%y\n}", params, strings.ReplaceAll(body, "; ", "\n")))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func inputs(f *ir.Func, sizes []int64) (args []ir.Tensor) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range f.Params {
		args = append(args, irtest.Tensor(random, p.DType, p.Shape.Eval(sizes)...))
	}
	return args
}

// Random functions are too small to be cut into tiles or shared by teams. These are not, and no tile divides them.
func TestKernels(t *testing.T) {
	const same = "dilations=[1,1] low=[1,1] high=[1,1]"
	cases := map[string][2]string{
		"split depth":     {"%x: f32[35,2001], %w: weight f32[2001,45], %b: weight f32[45]", "%l = linear %x, %w, %b; %y = add %l, %l"},
		"many rows":       {"%x: f32[9001,20], %w: weight f32[20,136], %b: weight f32[136]", "%y = linear %x, %w, %b"},
		"few of any rows": {"%x: f32[s0,904], %w: weight f32[904,70], %b: weight f32[70]", "%y = linear %x, %w, %b"},
		"many of any":     {"%x: f32[9,s1,200], %w: weight f32[200,70], %b: weight f32[70]", "%y = linear %x, %w, %b"},
		"symbolic matmul": {"%a: f32[2,s1,s0], %b: f32[1,s1,s0]", "%t = transpose %a {perm=[0,2,1]}; %y = matmul %t, %b"},
		"half operands":   {"%a: f16[70,72], %w: weight f16[72,40]", "%y = matmul %a, %w"},
		"groups":          {"%x: f32[2,9,11,42], %w: weight f32[3,3,21,74], %b: weight f32[74]", "%y = conv %x, %w, %b {groups=2 strides=[1,1] " + same + "}"},
		"few channels":    {"%x: f32[2,9,s0,3], %w: weight f32[3,6,3,40], %b: weight f32[40]", "%y = conv %x, %w, %b {groups=1 strides=[2,2] " + same + "}"},
		"depthwise":       {"%x: f32[1,5,s0,24], %w: weight f32[3,3,1,24], %b: weight f32[24]", "%y = conv %x, %w, %b {groups=24 strides=[1,2] " + same + "}"},
		"attention":       {"%q: f32[2,s0,21], %k: f32[2,s1,21], %v: f32[2,s1,43], %m: f32[1,s0,s1]", "%y = attention %q, %k, %v, %m {score=@s}"},
		"held rows":       {"%x: bf16[37,776], %w: weight f32[776], %e: weight f32[]", "%c = cast %x {to=f32}; %n = layer_norm %c, %w, %w, %e {axis=1}; %y = cast %n {to=bf16}"},
		"long rows":       {"%x: f32[3,20011]", "%s = softmax %x {axis=1}; %y = log %s"},
		"long columns":    {"%x: f32[2503,24]", "%y = reduce %x {combine=add axes=[0]}"},
		"integer columns": {"%x: i8[s1,3]", "%y = reduce %x {combine=max axes=[0]}"},
		"many scalars":    {"%x: f32[3,200003], %z: f32[3,1]", "%y = mul %x, %z"},
	}
	t.Parallel()
	h := gputest.NewHarness(t)
	for name, c := range cases {
		for _, config := range configs {
			t.Run(name+"/"+config.Precision, func(t *testing.T) {
				t.Parallel()
				f, sizes := parse(t, c[0], c[1]), []int64{67, 141}
				h.Check(t, config, f, sizes, inputs(f, sizes))
			})
		}
	}
}

// It changes the generator's tables, so it runs alone. A depth that is known only at run time is not split,
// and this one goes round the longest ring of stages.
func TestEveryTile(t *testing.T) {
	h, sizes := gputest.NewHarness(t), []int64{700}
	f := parse(t, "%a: f32[131,s0], %b: f32[s0,264]", "%y = matmul %a, %b")
	cuda.EachTile(func(half bool) {
		config := configs[0]
		if half {
			config = configs[1]
		}
		h.Check(t, config, f, sizes, inputs(f, sizes))
	})
}

func TestFullyMaskedRows(t *testing.T) {
	t.Parallel()
	h, sizes := gputest.NewHarness(t), []int64{4, 100}
	mask := make([]float64, 400)
	for key := range 100 { // the last query sees nothing in the first piece of keys
		mask[100+key], mask[300+key*70/100] = math.Inf(-1), math.Inf(-1)
	}
	mask[280] = math.NaN()
	for _, config := range configs[:2] {
		for _, attrs := range []string{"", "zeronan=true"} {
			f := parse(t, "%q: f32[2,s0,8], %k: f32[2,s1,8], %m: f32[1,s0,s1]", "%y = attention %q, %k, %k, %m {score=@s "+attrs+"}")
			h.Check(t, config, f, sizes, append(inputs(f, sizes)[:2], eval.FromFloats(ir.F32, []int64{1, 4, 100}, mask)))
		}
	}
}

func TestAnInfinitePixelStaysInItsWindows(t *testing.T) {
	t.Parallel()
	f := parse(t, "%x: f32[1,32,3], %w: weight f32[7,3,8], %b: weight f32[8]", "%y = conv %x, %w, %b {groups=1 strides=[2] dilations=[1] low=[3] high=[3]}")
	pixels := make([]float64, 96)
	pixels[3*16] = math.Inf(1)
	args := inputs(f, nil)
	args[0] = eval.FromFloats(ir.F32, args[0].Shape, pixels)
	gputest.NewHarness(t).Check(t, configs[1], f, nil, args)
}

func TestIndexOutOfRange(t *testing.T) {
	t.Parallel()
	h, f := gputest.NewHarness(t), parse(t, "%x: f32[4,16], %i: i64[2]", "%y = gather %x, %i")
	for _, index := range []int64{4, -5, 1 << 32, math.MinInt64} {
		args := []ir.Tensor{inputs(f, nil)[0], eval.FromInts(ir.I64, []int64{2}, []int64{-4, index})}
		if _, err := h.Run(configs[0], f, nil, args); !errors.Is(err, eval.ErrIndex) {
			t.Errorf("index %d: got %v, want the error for a bad index", index, err)
		}
	}
}
