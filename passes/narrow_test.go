package passes

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irgen"
	"modelc.dev/modelc/ir/irtest"
)

func narrowing(to ir.DType, without ...string) Backend {
	b := fusing("gpu", without...)
	b.Narrow = to
	return b
}

func narrowed(f *ir.Func) (count int) {
	for _, launch := range launches(f) {
		if d := launch.Func.Results[0].DType; d == ir.F16 || d == ir.BF16 {
			count++
		}
	}
	return count
}

func TestNarrowingOnlyRounds(t *testing.T) {
	total := 0
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, irtest.Options{Symbolic: true, ControlFlow: true, Steps: 10})
		out, _ := split(t, f, narrowing(ir.F16, "pool"), fusing("cpu"))
		total += narrowed(out)
		args := irtest.Inputs(t, f)
		want, err := eval.Run(f, args)
		if err != nil {
			t.Fatal(err)
		}
		got, err := eval.Run(out, args)
		if err == nil {
			err = irgen.CompareWithin(got, want, func(ir.DType) float64 { return irgen.Tolerance(ir.F16) })
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, launch := range launches(out) {
			if launch.Backend == "cpu" && strings.Contains(launch.Func.String(), "f16") {
				t.Fatalf("the other backend got\n%v", launch.Func)
			}
		}
	})
	if total == 0 {
		t.Error("nothing was narrowed")
	}
}

func TestNarrowedLayersStayEqual(t *testing.T) {
	short, _ := split(t, encoder{layers: 2}.build(), narrowing(ir.BF16))
	long, _ := split(t, encoder{layers: 6, untrained: true, mirrored: true}.build(), narrowing(ir.BF16))
	if more := novel(texts(short), texts(long)); len(more) > 0 {
		t.Errorf("more layers need more partitions:\n%s", strings.Join(more, "\n"))
	}
	if got, want := narrowed(long), len(launches(long))-1; got != want {
		t.Errorf("%d partitions give a narrow value, want all %d but the last", got, want)
	}
}

func TestNarrowingNeedsTheBackendToTakeCasts(t *testing.T) {
	unlisted, selective := narrowing(ir.F16), narrowing(ir.F16)
	unlisted.DTypes = slices.DeleteFunc(unlisted.DTypes, func(d ir.DType) bool { return d == ir.F16 })
	selective.Selective, selective.Accept = true, func(nodes []*ir.Func) ([]string, error) { return make([]string, len(nodes)), nil }
	for i, b := range []Backend{unlisted, selective, narrowing(ir.F16, "cast"), narrowing(ir.F32)} {
		if out, _ := split(t, encoder{layers: 1}.build(), b); narrowed(out) > 0 {
			t.Errorf("backend %d got narrow values", i)
		}
	}
}
