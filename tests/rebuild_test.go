package tests

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/host"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

func TestOneWeightIsNoWrongHit(t *testing.T) {
	ownCache(t)
	for _, external := range []bool{false, true} {
		home, dir, n := t.TempDir(), t.TempDir(), newNetwork(1, "Tanh", "Neg")
		n.external = external
		model := n.save(t, home)
		rebuild(t, model, dir)
		wantHit(t, model, dir)
		last := answer(t, model, dir)
		for _, seed := range []*uint64{&n.layers[0].matrix, &n.layers[1].bias} {
			*seed += 100
			if r := rebuild(t, n.save(t, home), dir); r.Compiled != 0 {
				t.Errorf("a weight caused %d compiles", r.Compiled)
			}
			got := answer(t, model, dir)
			if bytes.Equal(got, last) {
				t.Errorf("external %v: the output stayed the same", external)
			}
			last = got
		}
	}
}

func TestStructureIsNoWrongHit(t *testing.T) {
	ownCache(t)
	type attributes = onnxtest.Attributes
	model := func(dtype ir.DType, rows int, node onnxtest.Node, constants ...ir.Tensor) onnxtest.Model {
		g := onnxtest.Graph{Inputs: []onnxtest.Value{onnxtest.Input("x", dtype, 2, rows, 12/rows)}, Nodes: []onnxtest.Node{node}, Outputs: []string{"y"}}
		for _, c := range constants {
			g.Initializers = append(g.Initializers, onnxtest.Tensor{Name: "c", Tensor: c})
		}
		return onnxtest.Model{Graph: g}
	}
	softmax := func(axis int) onnxtest.Node { return onnxtest.Op("Softmax", "x", "y", attributes{"axis": axis}) }
	scalar := func(op, inputs string, c float64) onnxtest.Model {
		return model(ir.F32, 3, onnxtest.Op(op, inputs, "y"), eval.FromFloats(ir.F32, nil, []float64{c}))
	}
	leaky := func(alpha float64) onnxtest.Model {
		return model(ir.F32, 3, onnxtest.Op("LeakyRelu", "x", "y", attributes{"alpha": alpha}))
	}
	sum := func(axis int64) onnxtest.Model {
		return model(ir.F32, 3, onnxtest.Op("ReduceSum", "x,c", "y"), eval.FromInts(ir.I64, []int64{1}, []int64{axis}))
	}
	base := model(ir.F32, 3, softmax(1))
	home, dir := t.TempDir(), t.TempDir()
	for name, pair := range map[string][2]onnxtest.Model{
		"shape":           {base, model(ir.F32, 4, softmax(1))},
		"type":            {base, model(ir.F64, 3, softmax(1))},
		"opset":           {base, {Opset: 11, Graph: base.Graph}},
		"axis attribute":  {base, model(ir.F32, 3, softmax(2))},
		"float attribute": {leaky(0.25), leaky(0.5)},
		"operand order":   {scalar("Sub", "x,c", 2), scalar("Sub", "c,x", 2)},
		"scalar":          {scalar("Mul", "x,c", 1), scalar("Mul", "x,c", 0)},
		"exponent":        {scalar("Pow", "x,c", 2), scalar("Pow", "x,c", 3)},
		"axis operand":    {sum(1), sum(2)},
	} {
		t.Run(name, func(t *testing.T) {
			var outputs [2][]byte
			for i, m := range pair {
				path := rewrite(t, filepath.Join(home, "model.onnx"), m.Bytes())
				rebuild(t, path, dir)
				outputs[i] = answer(t, path, dir)
			}
			if bytes.Equal(outputs[0], outputs[1]) {
				t.Error("the outputs are equal")
			}
		})
	}
}

// Nothing else changes, so this also tests whatever spares a build that has nothing to do.
func TestOtherToolsMiss(t *testing.T) {
	ownCache(t)
	tools, dir := t.TempDir(), t.TempDir()
	wrap := func(name, program, comment string) {
		path := rewrite(t, filepath.Join(tools, name), fmt.Appendf(nil, "#!/bin/sh\n# %s\nexec '%s' \"$@\"\n", comment, program))
		digest.TakeSnapshot(path)[path].Settle()
	}
	t.Setenv("MODELC_PLUGIN_PATH", tools)
	o := host.Options{Model: newNetwork(1, "Neg").save(t, t.TempDir()), Output: dir, CC: filepath.Join(tools, "cc")}
	for _, step := range []struct {
		plugin, cc string
		compiles   int
	}{{"a", "a", 1}, {"a", "a", 0}, {"b", "a", 1}, {"b", "b", 1}, {"a", "a", 0}} {
		wrap("modelc-backend-cpu", filepath.Join(testenv.Bin(t), "modelc-backend-cpu"), step.plugin)
		wrap("cc", testenv.Tool(t, "cc"), step.cc)
		if r := attempt(t, o); !r.OK || r.Compiled != step.compiles {
			t.Errorf("%+v: it compiled %d; %s", step, r.Compiled, r.Error)
		}
	}
}

func TestNoNeedlessMiss(t *testing.T) {
	ownCache(t)
	home, dir, n := t.TempDir(), t.TempDir(), newNetwork(1, "Tanh", "Neg", "Abs", "Relu")
	rebuild(t, n.save(t, home), dir)
	library, want := readTree(t, dir)["libmodel.so"], answer(t, n.save(t, home), dir)
	same := func(edit, model string) {
		t.Helper()
		wantHit(t, model, dir)
		if !bytes.Equal(readTree(t, dir)["libmodel.so"], library) || !bytes.Equal(answer(t, model, dir), want) {
			t.Errorf("%s changed the library or its output", edit)
		}
	}
	n.prefix = "renamed/"
	same("renaming", n.save(t, home))
	n.shuffle = 1
	same("reordering", n.save(t, home))
	n.external = true
	same("moving", n.save(t, t.TempDir()))

	g := n.graph()
	g.Nodes[0].Metadata = map[string]string{"comment": "edited"}
	const docString = 6 // of ModelProto
	documented := protowire.AppendString(protowire.AppendTag(onnxtest.Model{Graph: g}.Bytes(), docString, protowire.BytesType), "edited")
	same("documenting", rewrite(t, filepath.Join(home, "other.onnx"), documented))

	g.Inputs[0].Name = "raw"
	g.Nodes = slices.Insert(g.Nodes, 0, onnxtest.Op("Sigmoid", "raw", "x"))
	model := onnxtest.Model{Graph: g}.Write(t, filepath.Join(home, "model.onnx"))
	if r := rebuild(t, model, dir); r.Compiled == 0 || r.Cached < len(n.layers)-1 {
		t.Errorf("a node at the front left %d partitions cached and compiled %d", r.Cached, r.Compiled)
	}
	answer(t, model, dir)
}

// The Hugging Face cache and Bazel's sandbox link each file to a blob of another name, and replace only the links.
func TestLinkedFiles(t *testing.T) {
	ownCache(t)
	snapshot, dir := t.TempDir(), t.TempDir()
	model := filepath.Join(snapshot, "model.onnx")
	var outputs [2][]byte
	for checkpoint := range outputs {
		blobs, n := t.TempDir(), newNetwork(uint64(checkpoint), "Neg")
		n.external = true
		n.save(t, blobs)
		for _, name := range []string{"model.data", "model.onnx"}[:2-checkpoint] {
			blob, link := filepath.Join(blobs, digest.Of([]byte(name)).String()), filepath.Join(snapshot, name)
			target, err := filepath.Rel(snapshot, blob)
			must(t, err)
			must(t, os.Rename(filepath.Join(blobs, name), blob))
			must(t, os.RemoveAll(link))
			must(t, os.Symlink(target, link))
		}
		rebuild(t, model, dir)
		wantHit(t, model, dir)
		outputs[checkpoint] = answer(t, model, dir)
	}
	if bytes.Equal(outputs[0], outputs[1]) {
		t.Error("a link to other weights gave the same output")
	}
}

func TestParentOfALinkedFolder(t *testing.T) {
	useBackends(t)
	near, far, want := t.TempDir(), t.TempDir(), t.TempDir()
	for checkpoint, home := range []string{near, far} {
		n := newNetwork(uint64(checkpoint), "Neg")
		n.external = true
		n.save(t, home)
	}
	must(t, os.Mkdir(filepath.Join(far, "child"), 0o700))
	must(t, os.Symlink(filepath.Join(far, "child"), filepath.Join(near, "link")))
	model := filepath.Join(far, "model.onnx")
	rebuild(t, model, want)
	rebuild(t, near+"/link/../model.onnx", near+"/link/../out")
	wantFiles(t, filepath.Join(far, "out"), readTree(t, want))
	answer(t, model, near+"/link/../out")
}

// For a longer search: go test ./tests -run WarmEqualsCold -edits 1000 -edits.seed 2
var (
	editCount = flag.Int("edits", 20, "how many edits TestWarmEqualsCold makes")
	editSeed  = flag.Uint64("edits.seed", 1, "which edits TestWarmEqualsCold makes")
)

func TestWarmEqualsCold(t *testing.T) {
	warmCache, home, dir := ownCache(t), t.TempDir(), t.TempDir()
	random := rand.New(rand.NewPCG(*editSeed, 0))
	n := newNetwork(1, "Relu", "Neg")
	history := []network{n}
	// Seeds are few, so that weights are often equal, and earlier ones come back.
	anyLayer := func() layer {
		return layer{[]string{"Relu", "Neg", "Abs"}[random.IntN(3)], random.Uint64N(4), random.Uint64N(4)}
	}
	place := func() int { return random.IntN(len(n.layers)) }
	damage := func(dir string, spared func(path string) bool) {
		files := readTree(t, dir)
		paths := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), spared)
		if path := paths[random.IntN(len(paths))]; random.IntN(2) == 0 {
			must(t, os.Remove(filepath.Join(dir, path)))
		} else {
			rewrite(t, filepath.Join(dir, path), bytes.Repeat([]byte{1}, len(files[path])))
		}
	}
	edits := map[string]func(){
		"matrix":     func() { n.layers[place()].matrix = random.Uint64N(4) },
		"bias":       func() { n.layers[place()].bias = random.Uint64N(4) },
		"activation": func() { n.layers[place()].activation = anyLayer().activation },
		"insert":     func() { n.layers = slices.Insert(n.layers, place(), anyLayer()) },
		"remove":     func() { n.layers = n.layers[min(1, len(n.layers)-1):] },
		"swap":       func() { slices.Reverse(n.layers) },
		"width":      func() { n.width = 8 + 256 - n.width }, // the wider matrices have their own shards
		"rename":     func() { n.prefix = fmt.Sprint(random.IntN(100)) },
		"reorder":    func() { n.shuffle = random.Uint64() },
		"external":   func() { n.external = !n.external },
		"move":       func() { home = t.TempDir() },
		"undo":       func() { n = history[random.IntN(len(history))]; n.layers = slices.Clone(n.layers) },
		"damage the cache": func() {
			damage(warmCache, func(path string) bool { return runtimeOnly[path] != nil })
		},
		"damage the output": func() {
			damage(dir, func(path string) bool { return path == "manifest.json" || strings.HasPrefix(path, ".") })
		},
	}
	rebuild(t, n.save(t, home), dir)
	var deck []string // dealt in turn, so that every kind of edit occurs
	for range *editCount {
		if len(deck) == 0 {
			deck = slices.Sorted(maps.Keys(edits))
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		t.Log(deck[0])
		n.layers = slices.Clone(n.layers)
		edits[deck[0]]()
		deck, history = deck[1:], append(history, n)

		t.Setenv("MODELC_CACHE_DIR", warmCache)
		if r := attempt(t, host.Options{Model: n.save(t, home), Output: dir, Jobs: 1 + random.IntN(4)}); !r.OK {
			t.Fatal(r.Error)
		}
		ownCache(t)
		cold := t.TempDir()
		if r := rebuild(t, n.save(t, t.TempDir()), cold); r.Cached != 0 {
			t.Fatalf("the cold build had %d hits", r.Cached)
		}
		wantFiles(t, dir, readTree(t, cold))
	}
}
