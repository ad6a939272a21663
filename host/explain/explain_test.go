package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
)

func texts(causes []Cause) string {
	var all []string
	for _, c := range causes {
		all = append(all, fmt.Sprintf("%s: %s", c.Kind, c.Text))
	}
	return strings.Join(all, "\n")
}

func TestFunctionsDifferInPlainWords(t *testing.T) {
	const base = `func @0(%0: f32[s0,4,4], %1: weight f32[4,4], %2: weight f32[4]) {
  %3 = linear %0, %1, %2 : f32[s0,4,4]
  %4 = softmax %3 {axis=1} : f32[s0,4,4]
  %5 = sub %4, %0 : f32[s0,4,4]
  return %5
}
`
	for _, test := range []struct {
		edits []string
		want  string
	}{
		{[]string{"sub", "add"}, "op: the op was sub, now add"},
		{[]string{"return %5", "%6 = tanh %5 : f32[s0,4,4]\n  return %6"}, "op: the op tanh is new"},
		{[]string{"  %5 = sub %4, %0 : f32[s0,4,4]\n", "", "return %5", "return %4"}, "op: the op sub is gone"},
		{[]string{"axis=1", "axis=2"}, "attribute: softmax's attribute axis was 1, now 2"},
		{[]string{" {axis=1}", ""}, "attribute: softmax's attribute axis was 1, now unset"},
		{[]string{"s0,4,4", "s0,7,4"}, "shape: an input's shape was [batch,4,4], now [batch,7,4]"},
		{[]string{"f32", "f64"}, "type: an input's type was f32, now f64"},
		{[]string{"sub %4, %0", "sub %4, %3"}, "op: the same ops take other operands, or take them in another order"},
	} {
		// Through the IR's own parser and printer, so that a change of the text form shows here.
		f, err := ir.Parse(strings.NewReplacer(test.edits...).Replace(base))
		if err != nil {
			t.Fatal(err)
		}
		sizes := []string{"batch"}
		if got := texts(compareFuncs(Unit{IR: base, Sizes: sizes}, Unit{IR: f.String(), Sizes: sizes})); got != test.want {
			t.Errorf("after %q:\n got %s\nwant %s", test.edits, got, test.want)
		}
	}
}

func TestKeysDifferInPlainWords(t *testing.T) {
	key := func(option, nvrtc, cc1 string, flags ...string) string {
		return cache.Key{}.With("option", "a b", option).WithDigest("tool", digest.Of([]byte(nvrtc)), "nvrtc").
			With("cc-flags", flags...).WithDigest("cc", digest.Of([]byte(cc1)), "cc1").String()
	}
	base := key("1", "old", "old", "-O2", "-c")
	for now, want := range map[string]string{
		base: "",
		key("\x1b[2J", "old", "old", "-O2", "-c"): `flag: --backend-option gpu.a b was 1, now "\x1b[2J"`,
		key("1", "new", "old", "-O2", "-c"):       "tool: the tool nvrtc of backend gpu changed",
		key("1", "old", "new", "-O3", "-c"):       "compiler: the C compiler changed, in its cc1",
		key("1", "old", "old", "-O3", "-c"):       "compiler: the C compiler's flags changed: now with -O3; now without -O2",
	} {
		if got := texts(compareKeys(base, now, "gpu")); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

// chain returns a build with a partition for each op, named by its number as some exporters do.
func chain(width int, ops []string) *Build {
	b, units := &Build{Setups: map[string]string{"cpu": ""}}, map[string]int{}
	for i, op := range ops {
		if _, seen := units[op]; !seen {
			units[op] = len(b.Units)
			text := fmt.Sprintf("func @0(%%0: f32[%d]) {\n  %%1 = %s %%0 : f32[%[1]d]\n  return %%1\n}\n", width, op)
			b.Units = append(b.Units, Unit{Backend: "cpu", Key: text, IR: text, Ops: op})
		}
		b.Partitions = append(b.Partitions, Partition{units[op], fmt.Sprint("node_", i)})
	}
	return b
}

// No partition keeps its key or its name, so nothing but the alignment can pair them.
func TestLongModelsAreMatchedAfterAShift(t *testing.T) {
	var ops []string
	for i := range 10000 {
		ops = append(ops, []string{"abs", "neg", "exp", "log", "sqrt"}[i%5])
	}
	last := chain(4, ops)
	ops[7002] = "tanh"
	now := chain(8, append([]string{"sin"}, ops...))
	var misses []Miss
	for i := range now.Units {
		misses = append(misses, Miss{Unit: i})
	}
	const shape = "shape: an input's shape was [4], now [8]"
	want := []string{"new: the partition is new", shape, shape, shape, shape, shape, shape + "\nop: the op was exp, now tanh"}
	var got []string
	for _, m := range Compare(last, now, misses).Misses {
		got = append(got, texts(m.Causes))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSourcesGoByModule(t *testing.T) {
	got := sourceLines([]Source{{"n1", "MatMul", "layer.0.dense"}, {"n2", "Add", "layer.0.dense"}, {"n3", "Gelu", "a\nb"}, {"n4", "Neg", ""}})
	if diff := cmp.Diff([]string{"layer.0.dense (MatMul, Add)", `"a\nb" (Gelu)`, `node "n4" (Neg)`}, got); diff != "" {
		t.Error(diff)
	}
}
