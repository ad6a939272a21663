package ir_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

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

func TestTextRoundTrip(t *testing.T) {
	const text = `func @0(%0: f32[s0,4,4], %1: f32[]) {
  %2 = mul %0, %1 : f32[s0,4,4]
  return %2
}
func @1(%0: f32[s0,4,8], %1: weight f32[], %2: f32[1,s1,3], %3: weight f32[3,3,5], %4: weight f32[5]) {
  %5 = attention %0, %0, %0, %1 {score=@0 zeronan=true} : f32[s0,4,8]
  %6 = literal {dtype=f32 float=-Inf} : f32[]
  %7 = max %5, %6 : f32[s0,4,8]
  %8 = conv %2, %3, %4 {groups=1 strides=[2] dilations=[1] low=[0] high=[0]} : f32[1,div(s1+1,2)-1,5]
  %9 = literal {dtype=f32 float=-0} : f32[]
  return %7, %8, %9
}
`
	f := parse(t, text)
	if err := ir.Verify(f); err != nil {
		t.Fatal(err)
	}
	if got := ir.MapSizes(f, func(d ir.Dim) ir.Dim { return d }).String(); got != text {
		t.Errorf("printed as\n%s", got)
	}
}

func TestRandomTextRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := irtest.Func(t, irtest.Options{Symbolic: true, ControlFlow: true}).String()
		if again := parse(t, text).String(); again != text {
			t.Fatalf("printed again as\n%s", again)
		}
	})
}

// The text is all that a backend gets, so it must hold all of a function's meaning.
func TestTextKeepsMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, irtest.Options{Symbolic: true})
		args := irtest.Inputs(t, f)
		lifted, weights := irtest.LiftWeights(t, f)
		irtest.Check(t, f, args, run(t, parse(t, lifted.String()), append(args, weights...)))
	})
}

func TestTextHoldsOnlyStructure(t *testing.T) {
	build := func(name string, value float64, sineFirst bool) string {
		b := ir.Builder{Origin: &ir.Origin{Name: name}}
		w := b.Apply(eval.Weight(eval.FromFloats(ir.F32, nil, []float64{value})))
		var sine, cosine *ir.Value
		if sineFirst {
			sine, cosine = b.Apply(ir.Sin, w), b.Apply(ir.Cos, w)
		} else {
			cosine, _, sine = b.Apply(ir.Cos, w), b.Apply(ir.Exp, w), b.Apply(ir.Sin, w)
		}
		return b.Func(b.Apply(ir.Sub, sine, cosine)).String()
	}
	if first, second := build("a", 1, true), build("b", 2, false); first != second {
		t.Errorf("names, values, order or unused nodes show:\n%s%s", first, second)
	}
}

func TestParseErrors(t *testing.T) {
	for body, want := range map[string]string{
		"%y = frob %x":                    `line 2: "frob" is not an op`,
		"%y = neg %z":                     "line 2: %z is not defined",
		"%y = neg %x {axis=1}":            "line 2: neg has no attributes",
		"%y = softmax %x {axes=1}":        `line 2: softmax has no attribute "axes"`,
		"%y = softmax %x {axis=one}":      `parsing "one": invalid syntax`,
		"%y = reduce %x {combine=matmul}": "line 2: expected an elementwise op",
		"%y = call %x {func=@9}":          "line 2: @9 is not defined",
		"%y, %z = neg %x":                 "line 2: neg has 1 results, not 2",
		"%y = neg %x : f32[3]":            "line 2: the results are [f32[2]], not [f32[3]]",
		"%y = neg %x : float[2]":          `line 2: "float" is not an element type`,
		"%y = iota {len=n}":               `line 2: "n" is not a size`,
		"%y = iota {len=div(s0)}":         "line 2: div takes two operands",
	} {
		if _, err := ir.Parse("func @0(%x: f32[2]) {\n" + body + "\nreturn %y }"); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

func TestTruncatedTextIsNoPanic(t *testing.T) {
	const text = `func @0(%0: f32[s0,4], %1: weight f32[]) {
  %2 = pad %0, %1 {low=[0,div(s0+1,2)] high=[1,0]} : f32[s0+1,div(s0+1,2)+4]
  return %2
}`
	parse(t, text)
	for end := range len(text) {
		if _, err := ir.Parse(text[:end]); err == nil {
			t.Errorf("%q was accepted", text[:end])
		}
	}
}
