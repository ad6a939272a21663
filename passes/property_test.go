package passes

import (
	"flag"
	"hash/crc32"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/irtest"
)

// The seed is fixed unless the command line gives another; -rapid.seed=0 picks one at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// drawBackend draws a backend that lacks some ops, fuses some classes and may refuse nodes one by one.
func drawBackend(t *rapid.T, name string) Backend {
	all := fusing(name)
	b := fusing(name, rapid.SliceOfN(rapid.SampledFrom(all.Ops), 0, 30).Draw(t, "missing")...)
	unfused := rapid.SliceOfN(rapid.SampledFrom(all.Fuses), 0, 8).Draw(t, "unfused")
	b.Fuses = slices.DeleteFunc(b.Fuses, func(class ir.Class) bool { return slices.Contains(unfused, class) })
	b.Selective = rapid.Bool().Draw(t, "selective")
	b.Accept = func(nodes []*ir.Func) ([]string, error) {
		reasons := make([]string, len(nodes))
		for i, f := range nodes {
			if crc32.ChecksumIEEE([]byte(f.String()))%4 == 0 {
				reasons[i] = "unlucky"
			}
		}
		return reasons, nil
	}
	return b
}

func TestPassesPreserveResults(t *testing.T) {
	primitives := fusing("cpu")
	primitives.Ops = ir.Primitives()
	for name, backends := range map[string]func(*rapid.T) []Backend{
		"one backend":     func(*rapid.T) []Backend { return []Backend{fusing("cpu")} },
		"only primitives": func(*rapid.T) []Backend { return []Backend{primitives} },
		"three backends":  func(t *rapid.T) []Backend { return []Backend{drawBackend(t, "a"), drawBackend(t, "b"), fusing("cpu")} },
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			f := irtest.Func(t, irtest.Options{Symbolic: true, ControlFlow: true, Steps: 10})
			text := f.String()
			out, _ := split(t, f, backends(t)...)
			checkResults(t, f, out, irtest.Inputs(t, f))
			if f.String() != text {
				t.Fatalf("the input changed")
			}
		}))
	}
}

// Exporters spell composites out. Whatever the passes then recognise must mean the same.
func TestPassesPreserveDecomposedResults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := ir.Decompose(irtest.Func(t, irtest.Options{Symbolic: true}), func(*ir.Node) bool { return false })
		out, _ := split(t, f)
		checkResults(t, f, out, irtest.Inputs(t, f))
	})
}
