package tests

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// chain returns a graph of n nodes, each of which next makes from the names of all the values so far.
func chain(n int, next func(i int, values []string, out string) []onnxtest.Node) onnxtest.Graph {
	g, values := onnxtest.Graph{Inputs: []onnxtest.Value{onnxtest.Input("x", ir.F32, 1, 8)}}, []string{"x"}
	for i := range n {
		out := fmt.Sprint("v", i)
		g.Nodes, values = append(g.Nodes, next(i, values, out)...), append(values, out)
	}
	g.Outputs = values[n:]
	return g
}

// Allocation stands for time in the host, and the count of compiles and the library's size for that in its tools.
func TestWorkOfABuildGrowsLinearly(t *testing.T) {
	for name, c := range map[string]struct {
		sizes []int
		graph func(size int) onnxtest.Graph
	}{
		"layers": {[]int{100, 1000, 10000}, func(nodes int) onnxtest.Graph {
			return newNetwork(1, slices.Repeat([]string{"Tanh"}, nodes/3)...).graph()
		}},
		"elementwise": {[]int{100, 1000, 10000}, func(nodes int) onnxtest.Graph {
			return chain(nodes, func(i int, values []string, out string) []onnxtest.Node {
				return []onnxtest.Node{onnxtest.Op([]string{"Neg", "Abs", "Sqrt"}[i%3], values[i], out)}
			})
		}},
		"dense concats": {[]int{30, 300}, func(edges int) onnxtest.Graph {
			return chain(int(math.Sqrt(float64(2*edges))), func(_ int, values []string, out string) []onnxtest.Node {
				return []onnxtest.Node{
					onnxtest.Op("Concat", strings.Join(values, ","), out+".all", onnxtest.Attributes{"axis": 0}),
					onnxtest.Op("ReduceMax", out+".all", out, onnxtest.Attributes{"axes": []int{0}}),
				}
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var last map[string]int
			for _, size := range c.sizes {
				ownCache(t)
				dir := t.TempDir()
				model := onnxtest.Model{Opset: 17, Graph: c.graph(size)}.Write(t, filepath.Join(t.TempDir(), "model.onnx"))
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				r := rebuild(t, model, dir)
				runtime.ReadMemStats(&after)
				work := map[string]int{
					"allocations": int(after.Mallocs - before.Mallocs), "allocated bytes": int(after.TotalAlloc - before.TotalAlloc),
					"compiles": r.Compiled, "library bytes": len(readTree(t, dir)["libmodel.a"]),
				}
				t.Log(size, work, r.Seconds)
				for what, n := range last {
					if work[what] > 13*n {
						t.Errorf("at %d, ten times the graph takes %d %s instead of %d", size, work[what], what, n)
					}
				}
				last = work
				answer(t, model, dir)
			}
		})
	}
}

// The model has 3 GiB of weights in a sparse file: a table of over 2 GiB that starts past 4 GiB, and matrices.
func TestHugeModel(t *testing.T) {
	t.Parallel()
	const width, rows, matrices = 4096, 1<<17 + 3, 16
	const matrixBytes, tableAt = 4 * width * width, 1<<32 + 64
	home, dir := t.TempDir(), t.TempDir()
	data, err := os.Create(filepath.Join(home, "model.data"))
	must(t, err)
	lastRow := randomTensor(1, 1, width)
	_, err = data.WriteAt(lastRow.Data, tableAt+4*width*(rows-1))
	must(t, err)
	must(t, data.Close())

	external := func(name string, offset int64, shape ...int64) onnxtest.Tensor {
		return onnxtest.Tensor{Name: name, Tensor: ir.Tensor{DType: ir.F32, Shape: shape}, Location: "model.data", Offset: offset}
	}
	g := chain(matrices, func(i int, values []string, out string) []onnxtest.Node {
		return []onnxtest.Node{onnxtest.Op("MatMul", fmt.Sprint(values[i], ",w", i), out)}
	})
	for i := range int64(matrices) {
		g.Initializers = append(g.Initializers, external(fmt.Sprint("w", i), i*matrixBytes, width, width))
	}
	g.Inputs, g.Initializers = []onnxtest.Value{onnxtest.Input("id", ir.I64, 1)}, append(g.Initializers, external("table", tableAt, rows, width))
	g.Nodes = append(g.Nodes, onnxtest.Op("Gather", "table,id", "x"), onnxtest.Node{})

	for _, op := range []string{"Add", "Sub"} {
		g.Nodes[len(g.Nodes)-1], g.Outputs = onnxtest.Op(op, fmt.Sprint("x,v", matrices-1), "y"), []string{"y"}
		model := onnxtest.Model{Graph: g}.Write(t, filepath.Join(home, "model.onnx"))
		var s host.Summary
		must(t, json.Unmarshal([]byte(succeed(t, nil, modelc(t, "build", model, "-o", dir, "-j", "16", "--json")...)), &s))
		t.Log(op, s.PeakHeapBytes, s.PackedBytes, s.Seconds)
		if s.PeakHeapBytes > 500e6 || (s.PackedBytes > 2<<30) != (op == "Add") || op == "Sub" && s.PackedBytes > 0 {
			t.Errorf("%s: the heap reached %d bytes, and %d were packed", op, s.PeakHeapBytes, s.PackedBytes)
		}
		got, err := runOnce(dir, runner.Options{}, map[string]ir.Tensor{"id": eval.FromInts(ir.I64, []int64{1}, []int64{rows - 1})})
		must(t, err)
		if !slices.Equal(eval.Floats(got[0]), eval.Floats(lastRow)) {
			t.Errorf("%s: the last row is wrong", op)
		}
	}
}
