package runtime_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/runtime/loader"
)

// on parses a function whose launches, written without a backend, are all for the given one.
// Each weight holds k, k+1 and so on.
func on(backend string, k int64, text string) *ir.Func {
	f := parse(strings.ReplaceAll(text, "{func=", `{backend="`+backend+`" func=`))
	return ir.Rewrite(f, func(b *ir.Builder, n *ir.Node, _ []*ir.Value) []*ir.Value {
		w, ok := n.Op.(ir.Weight)
		if !ok {
			return nil
		}
		values := make([]int64, w.Type.Shape.Elements().Eval(nil))
		for i := range values {
			values[i] = k + int64(i)
		}
		return b.Node(eval.Weight(vector(values...)))
	})
}

const chain = `func @f(%x: i64[s0]) {
  %w = weight {type=i64[1]}
  %a = launch %x, %x {func=@add sizes=[s0]}
  %b = launch %a, %w {func=@scale sizes=[s0]}
  %y = launch %b, %x {func=@add sizes=[s0]}
  %total = launch %y {func=@sum sizes=[s0]}
  return %y, %total
}`

const measured = `func @f(%x: i64[1]) {
  %n = reshape %x
  %m = measure %n {size=s2}
  %i = launch {func=@iota sizes=[s2]}
  %y = launch %i, %i {func=@add sizes=[s2]}
  return %y
}`

func wantError(t *testing.T, err error, status loader.Status, words string) {
	t.Helper()
	if e, ok := errors.AsType[*loader.Error](err); !ok || e.Status != status || !strings.Contains(e.Message, words) {
		t.Errorf("got %#v, want status %d and %q", err, status, words)
	}
}

func TestResultsThatNoKernelWrites(t *testing.T) {
	m := module(on("cpu", 5, `func @f(%x: i64[s0], %unused: i64[1]) {
  %w = weight {type=i64[4]}
  %a = launch %x, %x {func=@add sizes=[s0]}
  %row = reshape %a {shape=[1,s0]}
  return %x, %w, %row, %a, %a
}`))
	agree(t, load(t, m), m, 0, vector(1, 2, 3), vector(0))
}

func TestControlFlow(t *testing.T) {
	const branch = `
func @long(%x: i64[s0], %w: weight i64[1]) {
  %t = launch %x {func=@tail sizes=[s0]}
  %minus = neg %w
  %u = launch %t, %minus {func=@scale sizes=[s0-3]}
  %v = launch %u {func=@sum sizes=[s0-3]}
  %low = launch %v {func=@low}
  %n = reshape %low
  %m = measure %n {size=s2}
  %y = launch {func=@iota sizes=[s2]}
  return %y
}
func @short(%x: i64[s0], %w: i64[1]) {
  %n = reshape %w
  %m = measure %n {size=s2}
  %y = launch {func=@iota sizes=[s2]}
  return %y
}
func @f(%c: bool[], %x: i64[s0]) {
  %w = weight {type=i64[1]}
  %y = if %c, %x, %w {then=@long else=@short}
  %z = launch %y, %x {func=@join sizes=[s2,s0]}
  return %y, %z
}`
	const fibonacci = `
func @more(%n: i64[1], %step: i64[1], %a: i64[s0], %b: i64[s0]) {
  %p = launch %n {func=@positive}
  %c = reshape %p
  return %c
}
func @next(%n: i64[1], %step: i64[1], %a: i64[s0], %b: i64[s0]) {
  %m = launch %n, %step {func=@add sizes=[1]}
  %c = launch %a, %b {func=@add sizes=[s0]}
  return %m, %step, %c, %a
}
func @f(%n: i64[1], %step: i64[1], %x: i64[s0]) {
  %m, %s, %a, %b = while %n, %step, %x, %x {cond=@more body=@next}
  return %a, %b
}`
	truth := func(b int64) ir.Tensor { return eval.FromInts(ir.Bool, nil, []int64{b}) }
	for _, backend := range backends[:2] {
		m := module(on(backend, 3, branch), on(backend, 0, fibonacci))
		model := load(t, m)
		agree(t, model, m, 0, truth(1), vector(1, 2, 3, 4, 5))
		agree(t, model, m, 0, truth(0), vector(1)) // too short only for the branch that is not taken
		_, err := model.Run(0, convert(truth(1), vector(1)))
		wantError(t, err, loader.BadInput, `a size would be -2; input "x0" is [], input "x1" is [1]`)
		for _, n := range []int64{0, 1, 30} {
			agree(t, model, m, 1, vector(n), vector(-1), vector(1, 2))
		}
	}
}

// Each iteration reads %k before it makes values of the same size, and nothing reads it after the loop.
func TestALoopKeepsWhatItOnlyReads(t *testing.T) {
	const text = `
func @more(%n: i64[1], %step: i64[1], %k: i64[s0], %x: i64[s0]) {
  %p = launch %n {func=@positive}
  %c = reshape %p
  return %c
}
func @next(%n: i64[1], %step: i64[1], %k: i64[s0], %x: i64[s0]) {
  %m = launch %n, %step {func=@add sizes=[1]}
  %a = launch %k, %x {func=@add sizes=[s0]}
  %b = launch %a, %a {func=@add sizes=[s0]}
  %c = launch %a, %b {func=@add sizes=[s0]}
  return %m, %step, %k, %c
}
func @inner(%n: i64[1], %step: i64[1], %k: i64[s0], %x: i64[s0]) {
  %m = launch %n, %step {func=@add sizes=[1]}
  %0, %1, %2, %a = while %n, %step, %k, %x {cond=@more body=@next}
  %b = launch %a, %a {func=@add sizes=[s0]}
  %c = launch %a, %b {func=@add sizes=[s0]}
  return %m, %step, %k, %c
}
func @f(%n: i64[1], %step: i64[1], %x: i64[s0]) {
  %k = launch %x, %x {func=@add sizes=[s0]}
  %0, %1, %2, %y = while %n, %step, %k, %x {cond=@more body=BODY}
  return %y
}`
	m := module(on("cpu", 0, strings.Replace(text, "BODY", "@next", 1)), on("cpu", 0, strings.Replace(text, "BODY", "@inner", 1)))
	model := load(t, m)
	for entry := range m.Entries {
		agree(t, model, m, entry, vector(3), vector(-1), vector(1, 2))
	}
}

func TestATransferInABranchServesOnlyThatBranch(t *testing.T) {
	m := module(parse(`
func @there(%x: i64[s0]) {
  %y = launch %x, %x {backend="fake" func=@add sizes=[s0]}
  return %y
}
func @same(%x: i64[s0]) {
  return %x
}
func @f(%c: bool[], %x: i64[s0]) {
  %a = launch %x, %x {backend="cpu" func=@add sizes=[s0]}
  %b = if %c, %a {then=@there else=@same}
  %y = launch %a, %b {backend="fake" func=@add sizes=[s0]}
  return %y
}`))
	model := load(t, m)
	for c := range int64(2) {
		agree(t, model, m, 0, eval.FromInts(ir.Bool, nil, []int64{c}), vector(1, 2))
	}
}

func TestIntrospection(t *testing.T) {
	m := module(on("cpu", 0, "func @f(%a: i64[s0], %b: u8[s1,2*s0-1,s3]) {\nreturn %a\n}"), on("cpu", 0, measured))
	m.Entries[0].Inputs[1] = `é"%s*/`
	m.Sizes[3].Min, m.Sizes[3].Max = 7, 7
	vector := func(name, size string, dim int64, byData bool) loader.TensorInfo {
		return loader.TensorInfo{Name: name, Type: "i64[" + size + "]", DType: uint8(ir.I64), Shape: []int64{dim}, SizedByData: byData}
	}
	want := []loader.Entry{
		{Name: "e0", Outputs: []loader.TensorInfo{vector("y0", "n", -1, false)}, Inputs: []loader.TensorInfo{
			vector("x0", "n", -1, false), {Name: `é"%s*/`, Type: "u8[m,n*2-1,7]", DType: uint8(ir.U8), Shape: []int64{-1, -1, 7}},
		}},
		{Name: "e1", Inputs: []loader.TensorInfo{vector("x0", "1", 1, false)}, Outputs: []loader.TensorInfo{vector("y0", "k", -1, true)}},
	}
	if diff := cmp.Diff(want, load(t, m).Entries); diff != "" {
		t.Error(diff)
	}
}

func TestBadInputs(t *testing.T) {
	const lookup = `func @f(%ids: i64[s0]) {
  %w = weight {type=i64[4]}
  %y = launch %w, %ids {func=@lookup sizes=[s0]}
  return %y
}`
	m := module(
		on("cpu", 0, "func @f(%a: i64[s0], %b: i64[s0], %c: i64[s0+1], %d: i64[2]) {\nreturn %a\n}"),
		on("cpu", 0, measured), on("cpu", 0, lookup), on("fake", 0, lookup),
		on("cpu", 0, "func @f(%x: i64[s0]) {\n%y = launch %x {func=@tail sizes=[s0]}\nreturn %y\n}"),
		on("cpu", 0, "func @f(%x: i64[0,s1]) {\n%y = launch {func=@iota sizes=[s1*s1]}\nreturn %y\n}"),
	)
	m.Sizes[0].Min, m.Sizes[0].Max, m.Sizes[2].Max = 1, 4, 100
	model := load(t, m)
	zeros := func(n int) ir.Tensor { return vector(make([]int64, n)...) }
	shaped := func(shape ...int64) ir.Tensor { return ir.Tensor{DType: ir.I64, Shape: shape} }
	for _, c := range []struct {
		entry int
		args  []ir.Tensor
		want  string
	}{
		{0, []ir.Tensor{zeros(2), zeros(3), zeros(3), zeros(2)}, `input "x1" is i64[3], but must be i64[n], and input "x0" has made n 2`},
		{0, []ir.Tensor{zeros(2), zeros(2), zeros(2), zeros(2)}, `input "x2" is i64[2], but must be i64[n+1], so that axis 0 is 3`},
		{0, []ir.Tensor{zeros(2), zeros(2), zeros(3), zeros(1)}, `input "x3" is i64[1], but must be i64[2]`},
		{2, []ir.Tensor{zeros(5)}, `input "x0" is i64[5], but must be i64[n] with n in 1..4`},
		{2, []ir.Tensor{zeros(0)}, `with n in 1..4`},
		{2, []ir.Tensor{shaped(-1)}, `is i64[-1]`},
		{2, []ir.Tensor{shaped(1, 1)}, `is i64[1,1], but must be i64[n]`},
		{2, []ir.Tensor{{DType: ir.F32, Shape: []int64{1}}}, `is f32[1], but must be i64[n]`},
		{2, []ir.Tensor{shaped(make([]int64, 40)...)}, `of rank 40`},
		{1, []ir.Tensor{vector(101)}, `size "k" 101, which is outside 0..100`},
		{1, []ir.Tensor{vector(-1)}, `size "k" -1`},
		{2, []ir.Tensor{vector(0, 1, 2, 4)}, "out of range (in launch 2)"},
		{3, []ir.Tensor{vector(0, 1, 2, 4)}, "out of range"},
		{4, []ir.Tensor{zeros(2)}, `too small for the model, in which a size would be -1; input "x0" is [2]`},
		{5, []ir.Tensor{shaped(0, 1<<21)}, "too large"},
		{5, []ir.Tensor{shaped(0, 1<<32)}, "too large"}, // its square wraps to 0
	} {
		_, err := model.Run(c.entry, convert(c.args...))
		wantError(t, err, loader.BadInput, c.want)
	}
	_, err := model.Run(2, convert(shaped(3)))
	wantError(t, err, loader.BadArgument, `input "x0" needs 24 bytes, and has 0`)
	if _, err := model.Run(2, nil); err == nil || !strings.Contains(err.Error(), "takes 1 inputs, not 0") {
		t.Errorf("with no inputs: %v", err)
	}
	agree(t, model, m, 3, vector(3, 0))
}

func TestSizeArithmetic(t *testing.T) {
	var funcs []*ir.Func
	for _, size := range []string{"div(s0-7,2)+4", "div(s0-7,s1)+9", "min(s0,s1)*max(s0,3)", "div(s0,s1-4)+9"} {
		funcs = append(funcs, on("cpu", 0, "func @f(%a: i64[s0], %b: i64[s1]) {\n%y = launch {func=@iota sizes=["+size+"]}\nreturn %y\n}"))
	}
	m := module(funcs...)
	model := load(t, m)
	for entry := range funcs {
		for i := range 48 {
			agree(t, model, m, entry, vector(make([]int64, i%8)...), vector(make([]int64, 1+i/8)...))
		}
	}
}

func TestProfileCountsEachLaunch(t *testing.T) {
	call := must(load(t, module(on("cpu", 0, measured), on("cpu", 3, chain))).Prepare(1, convert(vector(1, 2))))
	defer call.Close()
	times := must(call.Profile(3))
	check(call.Run())
	var calls []int64
	for _, time := range times {
		calls = append(calls, time.Calls)
	}
	if want := []int64{0, 0, 3, 3, 3, 3}; !slices.Equal(calls, want) {
		t.Errorf("calls are %v, want %v", calls, want)
	}
}

// BenchmarkLaunch measures the runtime's cost for a launch that has one parallel loop of next to no work.
func BenchmarkLaunch(b *testing.B) {
	const launches = 200
	g := new(ir.Builder)
	v := g.Param(vector(make([]int64, 16)...).Type())
	for range launches {
		v = g.Node(ir.Launch{Backend: "cpu", Func: partitions()["add"], Sizes: v.Shape}, v, v)[0]
	}
	library := link(b, planOf(module(g.Func(v))))
	for _, threads := range []int{1, 2} {
		b.Run(fmt.Sprint("threads=", threads), func(b *testing.B) {
			call := must(open(b, library, loader.Options{Threads: threads}).Prepare(0, convert(vector(make([]int64, 16)...))))
			defer call.Close()
			for b.Loop() {
				check(call.Run())
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*launches), "ns/launch")
		})
	}
}
