package passes

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/ir"
)

// layout lists f's partitions as "backend: ops".
func layout(f *ir.Func) []string {
	var lines []string
	for _, launch := range launches(f) {
		line := launch.Backend + ":"
		for _, n := range launch.Func.Nodes {
			line += " " + ir.Name(n.Op)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestPlacement(t *testing.T) {
	unfused := fusing("npu")
	unfused.Fuses = nil
	const views = `func @0(%x: f32[2,3]) {
		%t = transpose %x {perm=[1,0]}
		%a = sin %t
		%b = cos %t
		return %a, %b
	}`
	const softmax = `func @0(%x: f32[3]) {
		%y = softmax %x
		return %y
	}`
	for _, c := range []struct {
		name, text string
		first      Backend
		want       []string
		refusals   []Refusal
	}{{
		name: "a diamond whose merge would make a cycle",
		text: `func @0(%x: f32[3,3]) {
			%m = matmul %x, %x
			%a = abs %m
			%b = sin %a
			%c = add %a, %b
			return %c
		}`,
		first:    fusing("npu", "sin"),
		want:     []string{"npu: matmul abs", "cpu: sin", "npu: add"},
		refusals: []Refusal{{Op: "sin", Backend: "npu", Reason: "sin is not implemented"}},
	}, {
		name: "a view follows each user", text: views, first: fusing("npu", "cos"),
		want:     []string{"npu: transpose sin", "cpu: transpose cos"},
		refusals: []Refusal{{Op: "cos", Backend: "npu", Reason: "cos is not implemented"}},
	}, {
		name: "a view that its user's backend lacks", text: views, first: fusing("npu", "transpose"),
		want:     []string{"cpu: transpose", "npu: sin", "npu: cos"},
		refusals: []Refusal{{Op: "transpose", Backend: "npu", Reason: "transpose is not implemented"}},
	}, {
		name: "a backend that fuses nothing", text: views, first: unfused,
		want: []string{"npu: transpose", "npu: sin", "npu: cos"},
	}, {
		name: "a composite in pieces", text: softmax, first: fusing("npu", "softmax", "literal"),
		want: []string{"npu: reduce", "npu: sub exp", "npu: reduce div", "npu: mul"},
	}, {
		name: "a composite stays whole if a piece is missing", text: softmax, first: fusing("npu", "softmax", "exp"),
		want:     []string{"cpu: softmax"},
		refusals: []Refusal{{Op: "softmax", Backend: "npu", Reason: "it is not implemented whole, and for the exp in it: exp is not implemented"}},
	}} {
		t.Run(c.name, func(t *testing.T) {
			f := parse(t, c.text)
			out, refusals := split(t, f, c.first, fusing("cpu"))
			checkSameResults(t, f, out)
			if diff := cmp.Diff(c.want, layout(out)) + cmp.Diff(c.refusals, refusals); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAcceptIsAskedOnceAboutDistinctNodes(t *testing.T) {
	var batches [][]string
	picky := fusing("npu", "gelu")
	picky.Selective, picky.Accept = true, func(nodes []*ir.Func) ([]string, error) {
		batch, reasons := make([]string, len(nodes)), make([]string, len(nodes))
		for i, f := range nodes {
			if batch[i] = f.String(); strings.Contains(batch[i], "erf") {
				reasons[i] = "no tables left"
			}
		}
		batches = append(batches, batch)
		return reasons, nil
	}
	_, refusals := split(t, encoder{layers: 4}.build(), picky, fusing("cpu"))
	if len(batches) != 1 || len(novel(nil, batches[0])) != len(batches[0]) {
		t.Errorf("asked %q", batches)
	}
	var got []string
	for _, r := range refusals {
		if r.Op == "gelu" && r.Backend == "npu" && strings.HasSuffix(r.Reason, "no tables left") {
			got = append(got, r.Origin.Name)
		}
	}
	if !slices.Equal(got, []string{"1", "2", "3", "4"}) || len(refusals) != 4 {
		t.Errorf("refusals are %v", refusals)
	}
}

func TestErrors(t *testing.T) {
	var b ir.Builder
	x := b.Param(ir.Type{DType: ir.F32, Shape: ir.Fixed(3)})
	b.Origin = &ir.Origin{Name: "wave", Op: "Sin"}
	x = b.Apply(ir.Sin, x)
	b.Origin = &ir.Origin{Name: "widen", Op: "Cast"}
	m := module(b.Func(b.Cast(x, ir.F64)))

	narrow := fusing("npu", "sin")
	narrow.DTypes = []ir.DType{ir.F32}
	answering := func(accept func([]*ir.Func) ([]string, error)) []Backend {
		b := fusing("npu")
		b.Selective, b.Accept = true, accept
		return []Backend{b}
	}
	for want, backends := range map[string][]Backend{
		"no backend takes these nodes:\n" +
			"  sin in node \"wave\" (Sin)\n    npu: sin is not implemented\n" +
			"  cast in node \"widen\" (Cast)\n    npu: type f64 is not supported": {narrow},
		"needs from 1 to 64 backends, not 0":        nil,
		"backend npu: unplugged":                    answering(func([]*ir.Func) ([]string, error) { return nil, errors.New("unplugged") }),
		"backend npu: gave 0 answers about 2 nodes": answering(func([]*ir.Func) ([]string, error) { return nil, nil }),
		`internal error in pass "place": oops`:      answering(func([]*ir.Func) ([]string, error) { panic("oops") }),
	} {
		if _, _, err := Run(m, Options{Backends: backends}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestRefusedHalfTypeGivesAdvice(t *testing.T) {
	var b ir.Builder
	m := module(b.Func(b.Cast(b.Param(ir.Type{DType: ir.F16, Shape: ir.Fixed(4)}), ir.F32)))
	single := fusing("npu")
	single.DTypes = []ir.DType{ir.F32}
	const want = "npu: type f16 is not supported; export the model in float32"
	if _, _, err := Run(m, Options{Backends: []Backend{single}}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}
