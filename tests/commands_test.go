package tests

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/npy"
)

// lookupInputs are in the types that NumPy users tend to have, which are not the model's.
func lookupInputs() map[string]ir.Tensor {
	return map[string]ir.Tensor{
		"x":     eval.FromFloats(ir.F64, []int64{2, 2}, []float64{1, 2, 3, 0.25}),
		"ids":   eval.FromInts(ir.I32, []int64{2}, []int64{2, 0}),
		"count": eval.FromInts(ir.I64, nil, []int64{12}),
	}
}

func saveArray(t *testing.T, array ir.Tensor) string {
	var data bytes.Buffer
	must(t, npy.Write(&data, array))
	path := filepath.Join(t.TempDir(), "array.npy")
	must(t, os.WriteFile(path, data.Bytes(), 0o600))
	return path
}

func TestRun(t *testing.T) {
	t.Parallel()
	dir, other := build(t, host.Options{Module: lookup(2)}), build(t, host.Options{Module: lookup(4)})
	run := modelc(t, "run", dir, "--inputs", saveArrays(t, lookupInputs()))
	ints := func(values ...int64) string {
		return saveArray(t, eval.FromInts(ir.I64, []int64{int64(len(values))}, values))
	}
	floats := func(shape []int64, values ...float64) string {
		return saveArray(t, eval.FromFloats(ir.F32, shape, values))
	}

	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{nil, 0, "\"y\" f32[2,2]: 2 4 6 0.5\n\"rows\" f32[2]: 30 10\n\"range\" i64[12]: 0 1 2 3 4 5 6 7 8 9 ...\n"},
		{[]string{"--input", "ids=" + ints(1, 1), "--threads", "3", "--signature", "main"}, 0, "f32[2]: 20 20\n"},
		{[]string{"--weights", filepath.Join(other, "model.weights")}, 0, "4 8 12 1\n"},
		{[]string{"--inputs", ""}, 1, `the model takes "x" f32[batch,2], "ids" i64[batch], "count" i64[]`},
		{[]string{"--input", "typo=" + ints(1)}, 1, `"typo"`},
		{[]string{"--input", "x=" + floats([]int64{1, 3}, 1, 2, 3)}, 1, "f32[batch,2]"},
		{[]string{"--input", "ids=" + floats([]int64{2}, 0.5, 1)}, 1, `"ids" must be i64[batch], not f32[2]`},
		{[]string{"--input", "ids=" + ints(0, 3)}, 1, "): gather "},
		{[]string{"--inputs", ints(1)}, 1, "array.npy"},
		{[]string{"--signature", "other"}, 1, `it has ["main"]`},
		{[]string{"--weights", t.TempDir()}, 1, "weights"},
		{[]string{"--threads", "-1"}, 2, "threads"},
		{[]string{"--input", "ids"}, 2, "NAME=VALUE"},
	} {
		r := execute(t, nil, append(run, c.args...)...)
		if r.status != c.status || !strings.Contains(r.stdout+r.stderr, c.want) {
			t.Errorf("%q: got %+v, want status %d and %q", c.args, r, c.status, c.want)
		}
	}
	if r := execute(t, nil, modelc(t, "run", t.TempDir())...); r.status != 1 || !strings.Contains(r.stderr, "has no manifest.json") {
		t.Errorf("with an empty folder: %+v", r)
	}
}

func TestBench(t *testing.T) {
	t.Parallel()
	m := layers(ir.Int(9))
	dir := build(t, host.Options{Module: m})
	bench := modelc(t, "bench", dir, "--inputs", saveArrays(t, named(m, arguments(m))), "--threads", "2", "--warmup", "0", "--profile")

	var timing runner.Timing
	must(t, json.Unmarshal([]byte(succeed(t, nil, append(bench, "--runs", "7", "--json")...)), &timing))
	if timing.Runs != 7 || timing.Threads != 2 || timing.Min <= 0 || timing.Min > timing.Median || timing.Median > timing.P90 {
		t.Errorf("got %+v", timing)
	}
	var calls float64
	for _, p := range timing.Partitions {
		calls += p.Calls
	}
	if launches := len(manifest(t, dir).Launches); calls != float64(launches) {
		t.Errorf("the profile has %v calls for %d launches", calls, launches)
	}
	if text := succeed(t, nil, append(bench, "--duration", "1ms")...); !strings.Contains(text, "attention") || !strings.Contains(text, "f32[1,13,11,3]") {
		t.Errorf("the profile lacks ops or shapes:\n%s", text)
	}
	if r := execute(t, nil, append(bench, "--runs", "0")...); r.status != 2 {
		t.Errorf("with no runs: %+v", r)
	}
}
