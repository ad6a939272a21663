package runtime_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"modelc.dev/modelc/plan"
	"modelc.dev/modelc/runtime"
	"modelc.dev/modelc/runtime/loader"
)

func TestTwoCheckpointsOfOneLibrary(t *testing.T) {
	old, fresh := module(on("cpu", 3, chain)), module(on("cpu", 8, chain))
	if !bytes.Equal(planOf(old).Bytes, planOf(fresh).Bytes) {
		t.Error("the plan depends on a weight's value")
	}
	library, dir := link(t, planOf(old)), t.TempDir()
	pack(planOf(fresh), dir)
	byDefault := open(t, library, loader.Options{})
	byFolder := open(t, library, loader.Options{Weights: dir})
	t.Run("by the index's bare name", func(t *testing.T) {
		t.Chdir(dir)
		check(os.Rename(runtime.CurrentIndex, "mine"))
		agree(t, open(t, library, loader.Options{Weights: "mine"}), fresh, 0, vector(1, 2))
	})
	check(os.RemoveAll(dir)) // as a later build does
	agree(t, byDefault, old, 0, vector(1, 2))
	agree(t, byFolder, fresh, 0, vector(1, 2))
}

func TestDamagedWeights(t *testing.T) {
	p := planOf(module(on("cpu", 3, chain)))
	other := planOf(module(on("cpu", 3, chain), on("cpu", 3, chain)))
	library, name := link(t, p), runtime.CurrentIndex
	refused := func(weights, want string) {
		t.Helper()
		_, err := loader.Open(library, "model", loader.Options{Weights: weights})
		wantError(t, err, loader.BadWeights, want)
	}
	var index plan.Index
	rewrite := func() { write(name, must(index.Encode())) }
	for want, damage := range map[string]func(){
		"current.index: No such file": func() { check(os.Remove(name)) },
		"is for another layout":       func() { pack(other, ".") },
		"is not an index":             func() { write(name, nil) },
		"0.shard: No such file":       func() { check(os.Remove("0.shard")) },
		"0.shard has 4 bytes, not 8":  func() { check(os.Truncate("0.shard", 4)) },
		"1.shard has 1 bytes, not 0":  func() { check(os.Truncate("1.shard", 1)) },
		"not a regular file":          func() { index.Shards[0].Name = ".."; rewrite() },
		"outside its shard":           func() { index.Places[0].Offset = 64; rewrite() },
		"is damaged":                  func() { index.Places = nil; rewrite() },
	} {
		t.Chdir(t.TempDir())
		index = pack(p, ".")
		damage()
		refused(".", want)
	}
	refused("missing", "missing: No such file")
	refused(strings.Repeat("a/", 3000), "too long")

	good := must(pack(p, ".").Encode())
	for i := 0; i < len(good); i += 7 { // meets every field
		write(name, good[:i])
		refused(".", name)
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x40
		write(name, flipped)
		refused(".", name)
	}

	check(os.RemoveAll(filepath.Join(filepath.Dir(library), "model.weights")))
	refused("", "model.weights: No such file")
}

func TestPlanOfAnotherVersion(t *testing.T) {
	p := planOf(module(on("cpu", 3, chain)))
	p.Bytes[8]++
	_, err := loader.Open(link(t, p), "model", loader.Options{})
	wantError(t, err, loader.Unsupported, "not of version 1")
}
