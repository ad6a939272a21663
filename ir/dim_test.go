package ir_test

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
)

// A sample is an expression and its value, by plain integer arithmetic, at the sizes of one test.
type sample struct {
	ir.Dim
	value int64
}

func (s sample) GoString() string { return s.String() }

func floorDiv(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	return int64(math.Floor(float64(a) / float64(b)))
}

type dimOp struct {
	dim     func(a, b ir.Dim) ir.Dim
	int     func(a, b int64) int64
	divides bool
}

// takes excludes a divisor that only the sizes make zero, for which Div promises nothing.
func (op dimOp) takes(b sample) bool { return !op.divides || b.value != 0 || b.Is(0) }

var dimOps = []dimOp{
	{ir.Dim.Add, func(a, b int64) int64 { return a + b }, false},
	{ir.Dim.Div, floorDiv, true},
	{ir.Dim.Mul, func(a, b int64) int64 { return a * b }, false},
	{ir.Dim.Sub, func(a, b int64) int64 { return a - b }, false},
	{ir.Dim.Mod, func(a, b int64) int64 { return a - floorDiv(a, b)*b }, true},
	{ir.Dim.Min, func(a, b int64) int64 { return min(a, b) }, false},
	{ir.Dim.Max, func(a, b int64) int64 { return max(a, b) }, false},
}

// samples draws sizes and two expressions over them. Parts repeat, so that simplifications have work to do.
func samples(t *rapid.T) (sizes []int64, a, b sample) {
	sizes = rapid.SliceOfN(rapid.Int64Range(0, 20), 3, 3).Draw(t, "sizes")
	var parts []sample
	for i, n := range sizes {
		k := rapid.Int64Range(-4, 8).Draw(t, "constant")
		parts = append(parts, sample{ir.Sym(i), n}, sample{ir.Int(k), k})
	}
	for range rapid.IntRange(1, 10).Draw(t, "operations") {
		x, y := rapid.SampledFrom(parts).Draw(t, "x"), rapid.SampledFrom(parts).Draw(t, "y")
		op := dimOps[rapid.IntRange(0, len(dimOps)-1).Draw(t, "op")]
		s := sample{op.dim(x.Dim, y.Dim), op.int(x.value, y.value)}
		if op.takes(y) && len(s.String()) < 150 && max(s.value, -s.value) < 1<<20 {
			parts = slices.Insert(parts, 0, s)
		}
	}
	return sizes, parts[0], rapid.SampledFrom(parts).Draw(t, "other")
}

// checkOften tries several cases in each of rapid's, because they are cheap and few reach any one rule.
func checkOften(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			property(t)
		}
	})
}

func TestDimAgreesWithIntegers(t *testing.T) {
	checkOften(t, func(t *rapid.T) {
		sizes, a, b := samples(t)
		for i, op := range dimOps {
			if d, want := op.dim(a.Dim, b.Dim), op.int(a.value, b.value); op.takes(b) && d.Eval(sizes) != want {
				t.Fatalf("op %d of %v and %v gives %v, which is %d, not %d", i, a, b, d, d.Eval(sizes), want)
			}
		}
		if b.value > 0 {
			if got, want := a.CeilDiv(b.Dim).Eval(sizes), -floorDiv(-a.value, b.value); got != want {
				t.Fatalf("%v over %v, rounded up, is %d, not %d", a, b, got, want)
			}
			if got, want := a.RoundUp(b.value).Eval(sizes), -floorDiv(-a.value, b.value)*b.value; got != want {
				t.Fatalf("%v rounded up to %d is %d, not %d", a, b.value, got, want)
			}
		}
		if !b.Is(0) {
			if q, r := a.Split(b.Dim); q.Mul(b.Dim).Add(r) != a.Dim {
				t.Fatalf("%v is not (%v)*(%v) + %v", a, q, b, r)
			}
		}
	})
}

func TestDimSubstitutesInStages(t *testing.T) {
	checkOften(t, func(t *rapid.T) {
		sizes, a, _ := samples(t)
		pinned := a.Subst(func(i int) ir.Dim { return []ir.Dim{ir.Int(sizes[0]), ir.Sym(2), ir.Sym(1)}[i] })
		if got := pinned.Eval([]int64{-1, sizes[2], sizes[1]}); got != a.value || slices.Contains(pinned.Sizes(), 0) {
			t.Fatalf("%v became %v, which is %d, not %d", a, pinned, got, a.value)
		}
	})
}

func TestDimBoundsHold(t *testing.T) {
	checkOften(t, func(t *rapid.T) {
		sizes, a, b := samples(t)
		if a.AtMost(b.Dim) && a.value > b.value {
			t.Fatalf("%v is said to be at most %v, but they are %d and %d", a, b, a.value, b.value)
		}
		below, above := rapid.Int64Range(0, 5).Draw(t, "below"), rapid.Int64Range(0, 5).Draw(t, "above")
		lo, hi := a.Bounds(func(i int) (float64, float64) { return float64(max(sizes[i]-below, 0)), float64(sizes[i] + above) })
		if !(lo <= float64(a.value) && float64(a.value) <= hi) {
			t.Fatalf("%v is %d, outside [%v, %v]", a, a.value, lo, hi)
		}
	})
}

func TestDimTextRoundTrip(t *testing.T) {
	checkOften(t, func(t *rapid.T) {
		_, a, _ := samples(t)
		if parsed, err := ir.ParseDim(a.String()); err != nil || parsed != a.Dim {
			t.Fatalf("%v was read as %v, %v", a, parsed, err)
		}
	})
}

func dim(t *testing.T, text string) ir.Dim {
	t.Helper()
	d, err := ir.ParseDim(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestDimNormalForm(t *testing.T) {
	for text, want := range map[string]string{
		"1+s1*s0+s0*s1-1":                "2*s0*s1",
		"s0-1*s0":                        "0",
		"div(768*s0*s1,64*s1)":           "12*s0",
		"div(6*s0+7,3)":                  "2*s0+2",
		"div(-7,2)":                      "-4",
		"div(s0,0)":                      "0",
		"div(s0-1,2)":                    "div(s0+1,2)-1",
		"div(div(s0+1,2)+1,2)":           "div(s0+3,4)",
		"min(s0,s0+1)":                   "s0",
		"max(s1,s0)":                     "max(s0,s1)",
		"max(s0*s1,0)":                   "s0*s1",
		"min(s0,9223372036854775807)":    "s0",
		"max(s0-3,-9223372036854775808)": "s0-3",
	} {
		if got := dim(t, text).String(); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestAtMostIsEvident(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"s0", "s0+s1", true},
		{"0", "div(s0,s1)", true},
		{"min(s0,512)", "512", true},
		{"s0", "s1", false},
		{"1", "s0", false},
		{"-9223372036854775808", "9223372036854775807", true},
	} {
		if got := dim(t, c.a).AtMost(dim(t, c.b)); got != c.want {
			t.Errorf("%s at most %s: got %v", c.a, c.b, got)
		}
	}
}
