package tests

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/irtest"
)

// A network is an ONNX model that tests of rebuilds edit: a chain of square layers.
type network struct {
	width    int64
	layers   []layer
	prefix   string // of every name but those of the input and the output
	external bool   // the weights are in a file of their own
	shuffle  uint64 // if it is not zero, it seeds the order of nodes and weights in the file
}

// A layer is a product, a bias and an activation. The numbers seed its weights.
type layer struct {
	activation   string
	matrix, bias uint64
}

// newNetwork returns a network with a layer for each activation, and the weights that checkpoint seeds.
func newNetwork(checkpoint uint64, activations ...string) network {
	n := network{width: 8}
	for i, activation := range activations {
		seed := checkpoint<<32 + 2*uint64(i)
		n.layers = append(n.layers, layer{activation, seed, seed + 1})
	}
	return n
}

func randomTensor(seed uint64, shape ...int64) ir.Tensor {
	return irtest.Tensor(rand.New(rand.NewPCG(seed, 0)), ir.F32, shape...)
}

func (n network) graph() onnxtest.Graph {
	g := onnxtest.Graph{Inputs: []onnxtest.Value{onnxtest.Input("x", ir.F32, 1, int(n.width))}, Outputs: []string{"y"}}
	in := "x"
	for i, l := range n.layers {
		out := fmt.Sprint(n.prefix, "layer", i)
		g.Initializers = append(g.Initializers,
			onnxtest.Tensor{Name: out + ".w", Tensor: randomTensor(l.matrix, n.width, n.width)},
			onnxtest.Tensor{Name: out + ".b", Tensor: randomTensor(l.bias, n.width)})
		g.Nodes = append(g.Nodes,
			onnxtest.Op("MatMul", in+","+out+".w", out+".product"),
			onnxtest.Op("Add", out+".product,"+out+".b", out+".sum"),
			onnxtest.Op(l.activation, out+".sum", out))
		in = out
	}
	g.Nodes[len(g.Nodes)-1].Outputs = g.Outputs
	if n.shuffle != 0 {
		random := rand.New(rand.NewPCG(n.shuffle, 0))
		random.Shuffle(len(g.Nodes), func(i, j int) { g.Nodes[i], g.Nodes[j] = g.Nodes[j], g.Nodes[i] })
		random.Shuffle(len(g.Initializers), func(i, j int) { g.Initializers[i], g.Initializers[j] = g.Initializers[j], g.Initializers[i] })
	}
	return g
}

// save writes dir/model.onnx, and perhaps model.data, and returns the path of the first.
func (n network) save(t *testing.T, dir string) string {
	g := n.graph()
	if n.external {
		var data []byte
		for i := range g.Initializers {
			w := &g.Initializers[i]
			w.Location, w.Offset, data = "model.data", int64(len(data)), append(data, w.Data...)
		}
		rewrite(t, filepath.Join(dir, "model.data"), data)
	}
	return rewrite(t, filepath.Join(dir, "model.onnx"), onnxtest.Model{Graph: g}.Bytes())
}

// rewrite changes a file in the way that is hardest to notice: in place, and keeping its modification time.
// It leaves a file that has these bytes alone.
func rewrite(t *testing.T, path string, data []byte) string {
	t.Helper()
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return path
	}
	before, err := os.Stat(path)
	must(t, os.WriteFile(path, data, 0o700))
	if err == nil {
		must(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
	}
	return path
}

// A report is how a build went.
type report struct {
	host.Summary
	warnings []string
}

// attempt builds in this process, under the name "model".
func attempt(t *testing.T, o host.Options) report {
	var r report
	o.Name = "model"
	_ = host.Build(t.Context(), o, func(e host.Event) { // The summary has the error.
		switch e := e.(type) {
		case host.Summary:
			r.Summary = e
		case host.Warning:
			r.warnings = append(r.warnings, e.Text)
		}
	})
	return r
}

// rebuild makes a build that must succeed and warn of nothing.
func rebuild(t *testing.T, model, dir string) report {
	t.Helper()
	r := attempt(t, host.Options{Model: model, Output: dir})
	if !r.OK || len(r.warnings) > 0 {
		t.Fatalf("building %s: %s %q", model, r.Error, r.warnings)
	}
	return r
}

// wantHit requires a build to do no work.
func wantHit(t *testing.T, model, dir string) {
	t.Helper()
	if r := rebuild(t, model, dir); r.Compiled != 0 || r.PackedBytes != 0 {
		t.Fatalf("it compiled %d partitions and packed %d bytes", r.Compiled, r.PackedBytes)
	}
}

// answer checks the artifact in dir against the reference evaluator on the ONNX file, and returns its output.
func answer(t *testing.T, model, dir string) []byte {
	t.Helper()
	m, err := onnx.Import(model, importer.Options{Open: func(path string) (importer.File, error) {
		data, err := os.ReadFile(path)
		return bytes.NewReader(data), err
	}})
	must(t, err)
	args := arguments(m)
	got, err := runOnce(dir, runner.Options{Threads: 1}, named(m, args))
	must(t, err)
	check(t, m, args, got)
	return encode(got)
}

// runtimeOnly is a cache that has no network's kernels, but spares each test the compile of the runtime.
var runtimeOnly map[string][]byte

// ownCache gives the builds of a test, which must not be parallel, a new cache that holds the runtime.
func ownCache(t *testing.T) string {
	t.Helper()
	if runtimeOnly == nil {
		dir := t.TempDir()
		t.Setenv("MODELC_CACHE_DIR", dir)
		var b ir.Builder
		build(t, host.Options{Module: irtest.Module(b.Func(b.Apply(ir.Neg, b.Param(ir.Type{DType: ir.I8}))))})
		runtimeOnly = readTree(t, dir)
	}
	dir := writeTree(t, t.TempDir(), runtimeOnly)
	t.Setenv("MODELC_CACHE_DIR", dir)
	return dir
}

func readTree(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	files, tree := map[string][]byte{}, os.DirFS(dir)
	must(t, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = fs.ReadFile(tree, path)
		}
		return err
	}))
	return files
}

func writeTree(t *testing.T, dir string, files map[string][]byte) string {
	t.Helper()
	for path, data := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, path), data, 0o700))
	}
	return dir
}

// wantFiles requires dir to hold want, byte for byte, and besides only the files of the build before.
func wantFiles(t *testing.T, dir string, want map[string][]byte) {
	t.Helper()
	const previous = ".modelc-previous"
	got := readTree(t, dir)
	for _, path := range slices.Sorted(maps.Keys(want)) {
		if data, there := got[path]; !there || !bytes.Equal(data, want[path]) {
			t.Fatalf("%s is missing or differs", path)
		}
	}
	for path := range got {
		if _, wanted := want[path]; !wanted && path != previous && !strings.Contains(string(got[previous]), `"`+path+`"`) {
			t.Fatalf("%s was left behind", path)
		}
	}
}
