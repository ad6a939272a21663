package tests

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	examples, dir := filepath.Join(testenv.Root(), "examples"), t.TempDir()
	succeed(t, nil, modelc(t, "build", filepath.Join(examples, "digits", "retrained.onnx"), "--name", "digits", "-o", dir, "--json")...)

	image := make([]float64, 12*12)
	for y := 1; y < 11; y++ {
		image[y*12+6] = 1
	}
	outputs, err := runOnce(dir, runner.Options{}, map[string]ir.Tensor{"image": eval.FromFloats(ir.F32, []int64{1, 1, 12, 12}, image)})
	must(t, err)
	want := fmt.Sprintf("1 with probability %.3f\n", eval.Floats(outputs[0])[1])

	stroke := filepath.Join(examples, "calling", "stroke")
	for name, command := range map[string]func(*testing.T) []string{
		"C static": func(t *testing.T) []string { return []string{compile(t, dir, "cc", stroke+".c", static(t, dir)...)} },
		"C shared": func(t *testing.T) []string {
			return []string{compile(t, t.TempDir(), "cc", stroke+".c", shared(t, dir)...)}
		},
		"C++ shared": func(t *testing.T) []string {
			return []string{compile(t, t.TempDir(), "c++", stroke+".cpp", shared(t, dir)...)}
		},
		"Python": func(t *testing.T) []string { return python(t, dir, stroke+".py") },
	} {
		t.Run(name, func(t *testing.T) {
			if got := succeed(t, nil, command(t)...); got != want {
				t.Errorf("printed %q, not %q", got, want)
			}
		})
	}
}

func TestCXXClass(t *testing.T) {
	t.Parallel()
	dir := build(t, host.Options{Module: lookup(2)})
	for compiler, flags := range map[string][]string{"g++": {"-std=c++11", "-fsanitize=address"}, "clang++": {"-std=c++20"}} {
		t.Run(compiler, func(t *testing.T) {
			succeed(t, nil, compile(t, dir, compiler, "testdata/lookup.cpp", append(flags, static(t, dir)...)...))
		})
	}
}

func TestPythonLoader(t *testing.T) {
	t.Parallel()
	dir, other := build(t, host.Options{Module: lookup(2)}), build(t, host.Options{Module: lookup(5)})
	succeed(t, nil, python(t, dir, "testdata/lookup.py", filepath.Join(other, "model.weights"))...)
}

// A loaded model keeps its build while others replace it, and loading again gives the newest.
func TestRebuildWhileLoaded(t *testing.T) {
	t.Parallel()
	first := dense(1)
	dir := build(t, host.Options{Module: first})
	loaded, err := runner.Open(dir, runner.Options{})
	must(t, err)
	defer loaded.Close()
	for _, m := range []*ir.Module{dense(2), layers(ir.Int(9)), dense(3)} {
		build(t, host.Options{Module: m, Output: dir})
		got, err := runOnce(dir, runner.Options{}, named(m, arguments(m)))
		must(t, err)
		check(t, m, arguments(m), got)
	}
	got, err := loaded.Run(named(first, arguments(first)))
	must(t, err)
	check(t, first, arguments(first), got)
}

func TestSeveralEntries(t *testing.T) {
	t.Parallel()
	var negate, constant ir.Builder
	m := &ir.Module{Entries: []*ir.Entry{
		{Name: "negate", Inputs: []string{"x"}, Outputs: []string{"y"}, Func: negate.Func(negate.Apply(ir.Neg, negate.Param(ir.Type{DType: ir.I32})))},
		{Name: "no inputs", Outputs: []string{"y"}, Func: constant.Func(constant.Apply(eval.Weight(eval.FromInts(ir.I32, nil, []int64{7}))))},
	}}
	dir := build(t, host.Options{Module: m})

	if got := succeed(t, nil, modelc(t, "run", dir, "--signature", "no inputs")...); got != "\"y\" i32[]: 7\n" {
		t.Errorf("run printed %q", got)
	}
	if r := execute(t, nil, modelc(t, "run", dir)...); r.status != 1 || !strings.Contains(r.stderr, "--signature") {
		t.Errorf("without a signature: %+v", r)
	}
	succeed(t, nil, compile(t, dir, "c++", saveSource(t, `#include "model.h"
static_assert(model_ENTRY_no_inputs == 1 && model_ENTRY_negate_INPUTS == 1, "");
int main() { modelc::model::Model m; return m.run_negate(m.run_no_inputs().y).y.data.at(0) != -7; }
`), static(t, dir)...))
	succeed(t, nil, python(t, dir, "-c", `import model; m = model.Model(); assert m.run({"x": m.run({}, "no inputs")["y"]}, "negate") == {"y": -7}`)...)
}

func TestNames(t *testing.T) {
	t.Parallel()
	names := []string{
		"a.b", "a_b", "A_B", "0", "x:0", "class", "*/", "/*", "</script>", "größe", "模型", `"""`, `'`, `back\`, "??/",
		"two\nlines", "self", "outputs", "EOF", "errno", "std", "{{.Name}}", "%s",
	}
	// Output i is input i plus i, and has the name of the input at the other end.
	var b ir.Builder
	var results []*ir.Value
	var values, sums []string
	for i := range names {
		x := b.Param(ir.Type{DType: ir.F32, Shape: ir.Shape{ir.Sym(0)}})
		results = append(results, b.Apply(ir.Add, x, b.Apply(eval.Weight(eval.FromFloats(ir.F32, nil, []float64{float64(i)})))))
		values, sums = append(values, fmt.Sprintf("std::vector<float>{%d}", 100*i)), append(sums, fmt.Sprint("r", i))
	}
	m := irtest.Module(b.Func(results...))
	m.Sizes[0].Name, m.Entries[0].Inputs, m.Entries[0].Outputs = "*/\n\"", names, slices.Clone(names)
	slices.Reverse(m.Entries[0].Outputs)
	dir, args := build(t, host.Options{Module: m}), arguments(m, 3)
	in := saveArrays(t, named(m, args))

	for i, input := range manifest(t, dir).Entries[0].Inputs {
		if input.Name != names[i] {
			t.Errorf("the manifest has %q for %q", input.Name, names[i])
		}
	}
	t.Run("run", func(t *testing.T) {
		out := filepath.Join(t.TempDir(), "out.npz")
		succeed(t, nil, modelc(t, "run", dir, "--inputs", in, "--output", out)...)
		check(t, m, args, loadOutputs(t, m, out))
		if printed := succeed(t, nil, modelc(t, "run", dir, "--inputs", in)...); strings.Count(printed, "\n") != len(names) {
			t.Errorf("the outputs are not one to a line:\n%s", printed)
		}
	})
	t.Run("Python", func(t *testing.T) {
		out := filepath.Join(t.TempDir(), "out.npz")
		succeed(t, nil, python(t, dir, "testdata/names.py", in, out)...)
		check(t, m, args, loadOutputs(t, m, out))
	})
	t.Run("C", func(t *testing.T) {
		program := compile(t, dir, "cc", "testdata/serve.c", append(static(t, dir), "-std=c99")...)
		check(t, m, args, decode(t, succeed(t, encode(args), program)))
	})
	t.Run("C++", func(t *testing.T) {
		source := saveSource(t, fmt.Sprintf(`#include <cerrno>
#include <cstdio>
#include "model.h"
static_assert(model_IN_a_b == 1 && model_IN_x_0 == 4 && model_INPUTS == %d, "");
int main() {
  const auto [%s] = modelc::model::Model().run(%s);
  int want = 0;
  for (const auto &sum : {%[2]s}) if (sum.data.at(0) != 101 * want++) return 1;
}
`, len(names), strings.Join(sums, ", "), strings.Join(values, ", ")))
		succeed(t, nil, compile(t, dir, "c++", source, append(static(t, dir), "-std=c++17")...))
	})
}
