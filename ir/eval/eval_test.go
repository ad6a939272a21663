package eval_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

func TestMain(m *testing.M) { irtest.Main(m) }

func parse(t irtest.T, text string) *ir.Func {
	t.Helper()
	f, err := ir.Parse(text)
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return f
}

func run(t irtest.T, f *ir.Func, args ...ir.Tensor) []ir.Tensor {
	t.Helper()
	results, err := eval.Run(f, args)
	if err != nil {
		t.Fatalf("%v in\n%v", err, f)
	}
	return results
}

// tensors reads a list such as "f32[2] 1 NaN; i8 -3 4". A type without a shape is a vector's.
func tensors(t *testing.T, text string) []ir.Tensor {
	t.Helper()
	var list []ir.Tensor
	for item := range strings.SplitSeq(text, ";") {
		fields := strings.Fields(item)
		if len(fields) == 0 {
			continue
		}
		if !strings.Contains(fields[0], "[") {
			fields[0] += fmt.Sprintf("[%d]", len(fields)-1)
		}
		typ := parse(t, "func @0(%0: "+fields[0]+") { return }").Params[0].Type
		floats, ints := make([]float64, len(fields)-1), make([]int64, len(fields)-1)
		for i, field := range fields[1:] {
			var err error
			if typ.DType.IsFloat() {
				floats[i], err = strconv.ParseFloat(field, 64)
			} else {
				ints[i], err = strconv.ParseInt(field, 0, 64)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if typ.DType.IsFloat() {
			list = append(list, eval.FromFloats(typ.DType, typ.Shape.Eval(nil), floats))
		} else {
			list = append(list, eval.FromInts(typ.DType, typ.Shape.Eval(nil), ints))
		}
	}
	return list
}

func show(list ...ir.Tensor) (text string) {
	for _, t := range list {
		if t.DType.IsFloat() {
			text += fmt.Sprintln(t.Type(), eval.Floats(t))
		} else {
			text += fmt.Sprintln(t.Type(), eval.Ints(t))
		}
	}
	return text
}

// single returns the function that applies op, such as "gather {axis=1}", to parameters of args' types.
func single(t *testing.T, op string, args []ir.Tensor) *ir.Func {
	t.Helper()
	var params, names []string
	for i, a := range args {
		names = append(names, fmt.Sprint("%", i))
		params = append(params, names[i]+": "+a.Type().String())
	}
	name, attributes, _ := strings.Cut(op, " ")
	return parse(t, fmt.Sprintf("func @0(%s) { %%r = %s %s %s \n return %%r }",
		strings.Join(params, ","), name, strings.Join(names, ","), attributes))
}

func TestExactResults(t *testing.T) {
	const least, most = "-9223372036854775808", "9223372036854775807"
	const window = "strides=[2] dilations=[1] low=[1] high=[1]"
	for _, c := range [][3]string{
		{"literal {dtype=f32 float=0.1}", "", "f32[] 0.10000000149011612"},
		{"literal {dtype=i8 int=200}", "", "i8[] -56"},
		{"weight {type=i16[2]}", "", "i16 0 0"},
		{"iota {len=3}", "", "i64 0 1 2"},
		{"sizes {values=[4,0]}", "", "i64 4 0"},

		{"neg", "i8 -128 5", "i8 -128 -5"},
		{"neg", "f32 0", "f32 -0"},
		{"abs", "i16 -32768 -3", "i16 -32768 3"},
		{"abs", "u64 -1", "u64 -1"},
		{"sign", "f32 -3 0 Inf NaN", "f32 -1 0 1 NaN"},
		{"sign", "i32 -3 0 9", "i32 -1 0 1"},
		{"sign", "u64 -1 0", "u64 1 0"},
		{"round", "f32 0.5 1.5 2.5 -0.5 -2.6", "f32 0 2 2 -0 -3"},
		{"floor", "f16 -0.5 1.5", "f16 -1 1"},
		{"ceil", "bf16 -1.5 1.5", "bf16 -1 2"},
		{"sqrt", "f64 9 -1", "f64 3 NaN"},
		{"exp", "f32 0 89 -Inf", "f32 1 Inf 0"},
		{"log", "f32 1 0 -1", "f32 0 -Inf NaN"},
		{"expm1", "f64 1e-30", "f64 1e-30"},
		{"log1p", "f64 1e-30", "f64 1e-30"},
		{"not", "bool 0 1", "bool 1 0"},
		{"not", "u8 0 15", "u8 255 240"},
		{"add", "u8 200; u8 100", "u8 44"},
		{"add", "f32[2,1] 10 20; f32[1,2] 1 2", "f32[2,2] 11 12 21 22"},
		{"sub", "i64[] " + least + "; i64 1 0", "i64 " + most + " " + least},
		{"mul", "i32 65536 -3; i32 65536 4", "i32 0 -12"},
		{"div", "i32 7 -7 7 -2147483648; i32 2 2 0 -1", "i32 3 -3 0 -2147483648"},
		{"div", "u64 -1; u64 2", "u64 " + most},
		{"div", "f32 1 0; f32 -0 0", "f32 -Inf NaN"},
		{"rem", "i64 -7 7 7 " + least + "; i64 2 -2 0 -1", "i64 -1 1 0 0"},
		{"rem", "f32 -7.5 1; f32 2 0", "f32 -1.5 NaN"},
		{"pow", "i8 2 2 1 -1 -1 0 0 3; i8 3 -1 -5 -3 -128 0 -1 5", "i8 8 0 1 -1 1 1 0 -13"},
		{"pow", "u8 255; u8 255", "u8 255"},
		{"pow", "f32 -2 -2 NaN; f32 3 0.5 0", "f32 -8 NaN 1"},
		{"atan2", "f64 0 -0; f64 -1 1", "f64 3.141592653589793 -0"},
		{"min", "f32 NaN -Inf 1; f32 -Inf NaN 2", "f32 NaN NaN 1"},
		{"max", "f32 NaN Inf 1; f32 Inf NaN 2", "f32 NaN NaN 2"},
		{"max", "u64 -1; u64 1", "u64 -1"},
		{"and", "i8 -1 12; i8 5 10", "i8 5 8"},
		{"or", "bool 0 0 1; bool 0 1 1", "bool 0 1 1"},
		{"xor", "u16 12; u16 10", "u16 6"},
		{"shl", "i8 1 1 1; i8 7 8 -1", "i8 -128 0 0"},
		{"shr", "i8 -128 -128 -128 64; i8 1 8 -1 -1", "i8 -64 -1 -1 0"},
		{"shr", "u64 -1 -1; u64 63 64", "u64 1 0"},
		{"eq", "f32 NaN 0; f32 NaN -0", "bool 0 1"},
		{"ne", "f32 NaN 0; f32 NaN -0", "bool 1 0"},
		{"lt", "u32 4294967295 1; u32 1 2", "bool 0 1"},
		{"le", "i32 -1 2 3; i32 1 2 2", "bool 1 1 0"},
		{"select", "bool 1 0; f32[] NaN; f32 1 2", "f32 NaN 2"},
		{"check_index {len=3}", "i64 -3 -1 2", "i64 0 2 2"},

		{"cast {to=i8}", "f32 -1.9 1.9 300 -Inf NaN", "i8 -1 1 127 -128 0"},
		{"cast {to=i64}", "f64 9223372036854775808 -1e300", "i64 " + most + " " + least},
		{"cast {to=u64}", "f64 -1 9223372036854775808 1e30", "u64 0 " + least + " -1"},
		{"cast {to=u8}", "i32 257 -1", "u8 1 255"},
		{"cast {to=bool}", "f32 -0 NaN 0.1", "bool 0 1 1"},
		{"cast {to=bool}", "i32 256 0", "bool 1 0"},
		{"cast {to=f64}", "u64 -1", "f64 0x1p64"},
		// Each of these is just past a tie, which rounding twice would turn into one.
		{"cast {to=f32}", "i64 0x1000001000000001 -0x1000001000000001", "f32 0x1.000002p60 -0x1.000002p60"},
		{"cast {to=f16}", "f64 0x1.0020000001p0 0x1.002p0 65520 0x1.00000001p-25 1e300", "f16 0x1.004p0 1 Inf 0x1p-24 Inf"},
		{"cast {to=bf16}", "f64 0x1.0100000001p0 0x1.01p0 0x1.03p0 NaN", "bf16 0x1.02p0 1 0x1.04p0 NaN"},

		{"gather {axis=1}", "i8[2,3] 1 2 3 4 5 6; i64[2,1] -1 0", "i8[2,2,1] 3 1 6 4"},
		{"gather", "i8[2,2] 1 2 3 4; i64[] 1", "i8 3 4"},
		{"scatter", "i8[2,2] 1 2 3 4; i64 1 -1; i8[2,2] 5 6 7 8", "i8[2,2] 1 2 7 8"},
		{"scatter {combine=add}", "f32 1 2; i64 0 0; f32 10 20", "f32 31 2"},

		{"reduce {combine=add axes=[0]}", "f32 1e8 1 -1e8", "f32 1"},
		{"reduce {combine=mul axes=[0,2]}", "i32[2,2,2] 1 2 3 4 5 6 7 8", "i32[1,2,1] 60 672"},
		{"reduce {combine=max axes=[1]}", "f32[2,0]", "f32[2,1] -Inf -Inf"},
		{"reduce {combine=min axes=[0]}", "u16[0]", "u16 65535"},
		{"reduce {combine=min axes=[0]}", "bool[0]", "bool 1"},
		{"reduce {combine=max axes=[0]}", "f32 1 NaN 3", "f32 NaN"},
		{"pool {combine=max size=[2] " + window + "}", "i8[1,4,1] -1 -3 -2 -4", "i8[1,3,1] -1 -2 -4"},
		{"pool {combine=add size=[2,2] strides=[1,1] dilations=[1,2] low=[0,0] high=[0,1]}",
			"i32[1,2,3,1] 1 2 4 8 16 32", "i32[1,1,2,1] 45 18"},
		{"conv {groups=1 " + window + "}", "i32[1,3,2] 1 2 3 4 5 6; i32[2,2,1] 1 10 100 1000; i32 7", "i32[1,2,1] 2107 6550"},
		{"conv {groups=2 strides=[1] dilations=[2] low=[0] high=[0]}",
			"f32[1,3,2] 1 2 0 0 3 4; f32[2,1,4] 1 2 3 4 10 20 30 40; f32 0 0 0 0.5", "f32[1,1,4] 31 62 126 168.5"},
		{"matmul", "f32[2,1,2] 1 2 3 4; f32[1,2,2] 1 10 100 1000", "f32[2,1,2] 201 2010 403 4030"},
		{"matmul", "f32[1,3] 1e8 1 -1e8; f32[3,1] 1 1 1", "f32[1,1] 1"},
		{"matmul", "i8[1,2] 100 100; i8[2,1] 2 1", "i8[1,1] 44"},
		{"matmul", "f32[1,0]; f32[0,2]", "f32[1,2] 0 0"},
		{"cumsum", "f32[3,2] 1e8 1 1 2 -1e8 3", "f32[3,2] 1e8 1 1e8 3 1 6"},
		{"sort", "f32 NaN 0 -0 Inf -1 NaN", "i64 4 1 2 3 0 5"},
		{"sort {descending=true}", "f32 1 NaN 2 1", "i64 1 2 0 3"},
		{"sort", "u64[2,2] -1 1 2 3", "i64[2,2] 1 0 0 1"},
	} {
		args := tensors(t, c[1])
		if got, want := show(run(t, single(t, c[0], args), args...)...), show(tensors(t, c[2])...); got != want {
			t.Errorf("%s of %s\n got %swant %s", c[0], c[1], got, want)
		}
	}
}

func TestRoundedResults(t *testing.T) {
	for _, c := range [][3]string{
		{"sin", "f32 1", "f32 0.841471"},
		{"cos", "f32 1", "f32 0.540302"},
		{"tanh", "f32 1", "f32 0.761594"},
		{"erf", "f32 1", "f32 0.842701"},
		{"sigmoid", "f32 1 -200 200", "f32 0.731059 0 1"},
		{"gelu", "f32 -3", "f32 -0.004050"},
		{"gelu {tanh=true}", "f32 -3", "f32 -0.003637"},
		{"softmax", "f32[2,2] 1000 0 1001 -Inf", "f32[2,2] 0.268941 1 0.731059 0"},
		{"layer_norm", "f32 1 5; f32 3 6; f32 10 20; f32[] 5", "f32 8 24"},
		{"linear", "f32 1 2; f32[2,2] 1 10 100 1000; f32 3 4", "f32 204 2014"},
	} {
		args := tensors(t, c[1])
		if err := irtest.Compare(run(t, single(t, c[0], args), args...), tensors(t, c[2])); err != nil {
			t.Errorf("%s: %v", c[0], err)
		}
	}
}

func TestFunctions(t *testing.T) {
	const branches = `func @neg(%x: i32[s0]) { %y = neg %x
		return %y }
	func @same(%x: i32[s0]) { return %x }
	func @main(%c: bool[], %x: i32[s0]) {
		%y = if %c, %x {then=@neg else=@same}
		%z = call %y {func=@neg}
		return %y, %z }`
	const fibonacci = `func @more(%a: i64[], %b: i64[], %n: i64[]) { %c = lt %b, %n
		return %c }
	func @next(%a: i64[], %b: i64[], %n: i64[]) { %c = add %a, %b
		return %b, %c, %n }
	func @main(%a: i64[], %n: i64[]) {
		%x, %y, %m = while %a, %a, %n {cond=@more body=@next}
		return %x, %y }`
	for _, c := range [][3]string{
		{branches, "bool[] 1; i32 1 2", "i32 -1 -2; i32 1 2"},
		{branches, "bool[] 0; i32 3", "i32 3; i32 -3"},
		{fibonacci, "i64[] 1; i64[] 50", "i64[] 34; i64[] 55"},
		{fibonacci, "i64[] 1; i64[] 0", "i64[] 1; i64[] 1"},
		{`func @main(%n: i64[]) {
			%m = measure %n {size=s0}
			%y = iota {len=2*s0}
			return %y }`, "i64[] 2", "i64 0 1 2 3"},
		{`func @kernel(%x: i8[s0+s1]) { %y = sizes {values=[s0,s1]}
			return %y }
		func @main(%a: i8[s0], %b: i8[s1]) {
			%y = launch %b {backend="cpu" func=@kernel sizes=[s1-1,1]}
			%z = sizes {values=[s0,s1]}
			return %y, %z }`, "i8 0; i8 0 0 0", "i64 2 1; i64 1 3"},
		{`func @masked(%s: f32[2,2], %m: f32[2,2]) { %y = add %s, %m
			return %y }
		func @main(%q: f32[2,1], %v: f32[2,1], %m: f32[2,2]) {
			%y = attention %q, %q, %v, %m {score=@masked zeronan=true}
			%z = attention %q, %q, %v, %m {score=@masked}
			return %y, %z }`, "f32[2,1] 1 1; f32[2,1] 2 4; f32[2,2] 0 0 -Inf -Inf", "f32[2,1] 3 0; f32[2,1] 3 NaN"},
	} {
		if got, want := show(run(t, parse(t, c[0]), tensors(t, c[1])...)...), show(tensors(t, c[2])...); got != want {
			t.Errorf("%s\nof %s\n got %swant %s", c[0], c[1], got, want)
		}
	}
}

func TestBadIndexIsAnError(t *testing.T) {
	for _, c := range [][2]string{
		{"check_index {len=3}", "i64 0 3"},
		{"check_index {len=3}", "i64 -4"},
		{"gather", "f32[2,0]; i64 2"},
		{"gather", "f32[0]; i64[] 0"},
		{"scatter", "f32 1; i64 -9223372036854775808; f32 1"},
	} {
		args := tensors(t, c[1])
		if _, err := eval.Run(single(t, c[0], args), args); !errors.Is(err, eval.ErrIndex) {
			t.Errorf("%s of %s: got %v", c[0], c[1], err)
		}
	}
}

func TestMisfitsAreErrors(t *testing.T) {
	const square = "func @0(%x: f32[s0,s0]) { return %x }"
	for _, c := range [][3]string{
		{square, "", "the function takes 1 arguments, not 0"},
		{square, "i8[1,1] 0", "argument 0 is i8[1,1], not f32[s0,s0]"},
		{square, "f32[1,2] 0 0", "argument 0 is f32[1,2], but [s0,s0] is [1,1] here"},
		{"func @0(%x: f32[2*s0]) { return %x }", "f32 0 0", "size s0 has no value"},
		{"func @0(%x: f32[s0]) { %y = iota {len=s0-2} \n return %y }", "f32 0", "iota: the length s0-2 is -1"},
		{"func @0(%x: f32[s0]) { %y = slice %x {start=[0] step=[1] shape=[2]} \n return %y }", "f32 0", "slice: index 1 is outside axis 0 of [1]"},
		{"func @0(%x: i64[]) { %y = measure %x {size=s0} \n return %y }", "i64[] -1", "measure: -1 is out of range for a size"},
	} {
		if _, err := eval.Run(parse(t, c[0]), tensors(t, c[1])); err == nil || err.Error() != c[2] {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
}

func TestRunSized(t *testing.T) {
	f := parse(t, "func @0(%x: i8[2*s0]) { %y = iota {len=s0} \n return %y }")
	if got, err := eval.RunSized(f, []int64{2}, tensors(t, "i8 0 0 0 0")); err != nil || show(got...) != "i64[2] [0 1]\n" {
		t.Errorf("got %s, %v", show(got...), err)
	}
}

// heapProbe is a scalar weight's data that notes the live heap when it is read.
type heapProbe struct{ live uint64 }

func (p *heapProbe) ReadAt(data []byte, _ int64) (int, error) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	p.live = stats.HeapAlloc
	return len(data), nil
}

func TestValuesAreFreed(t *testing.T) {
	var b ir.Builder
	var first, last heapProbe
	probe := func(p *heapProbe) *ir.Value {
		return b.Apply(ir.Weight{Type: ir.Type{DType: ir.F32}, Data: io.NewSectionReader(p, 0, 4)})
	}
	x := b.Broadcast(probe(&first), ir.Int(1<<18))
	for range 40 {
		x = b.Apply(ir.Neg, x)
	}
	run(t, b.Func(b.Apply(ir.Add, x, probe(&last))))
	if last.live > first.live+4<<20 {
		t.Errorf("a chain of 1 MiB values grew the heap from %d to %d bytes", first.live, last.live)
	}
}

func TestConstant(t *testing.T) {
	var b ir.Builder
	x := b.Apply(eval.Weight(tensors(t, "f64 1 -2")[0]))
	for range 1000 { // 2^1000 paths
		x = b.Apply(ir.Add, x, x)
	}
	if got, err := eval.Constant(x); err != nil || eval.Floats(got)[1] != -math.Exp2(1001) {
		t.Errorf("got %s, %v", show(got), err)
	}

	unreadable := func(shape ...int64) *ir.Value {
		typ := ir.Type{DType: ir.F32, Shape: ir.Fixed(shape...)}
		return b.Apply(ir.Weight{Type: typ, Data: io.NewSectionReader(strings.NewReader(""), 0, typ.Bytes().Eval(nil))})
	}
	square := unreadable(1024, 1024)
	for name, v := range map[string]*ir.Value{
		"value":   unreadable(eval.MaxConstant + 1),
		"operand": b.Reduce(ir.Add, unreadable(1<<30), 0),
		"work":    b.Apply(ir.MatMul{}, square, square),
		"padding": b.Apply(ir.Pool{Combine: ir.Max, Size: []int64{1}, Window: ir.Window{
			Strides: []int64{1 << 30}, Dilations: []int64{1}, Low: ir.Fixed(1 << 35), High: ir.Fixed(0),
		}}, unreadable(1, 1, 1)),
	} {
		if _, err := eval.Constant(v); !errors.Is(err, eval.ErrTooLarge) {
			t.Errorf("a large %s gave %v", name, err)
		}
	}
	for message, v := range map[string]*ir.Value{
		"not known until the model runs": b.Param(x.Type),
		"follows from a weight param":    b.Apply(ir.Neg, b.WeightParam(x.Type)),
		"reading f32[3]: EOF":            unreadable(3),
	} {
		if _, err := eval.Constant(v); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}
