package artifact

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime"
)

// Contents is what a build made.
type Contents struct {
	Module   *ir.Module        // for its sizes, and its entries' names and types
	Targets  map[string]string // the resolved target of each backend in use
	Launches []*ir.Node        // the launches of the plan, in its order

	Shared, Static []byte // the libraries

	Index     []byte   // the weights index
	IndexName string   // the name under which the library looks for it in its own weights folder
	Shards    []string // the names of the files in Weights that the index needs
}

// Commit publishes a build, with its bindings and manifest, and removes the files of all but the one before it.
//
// The manifest is renamed last, and names only files that never change, so its readers see the old build or the
// new one. libNAME.so finds its index by a name that follows from its structure, so it gets the weights of its own
// build: either that name changes or the weights suit both libraries.
func (f *Folder) Commit(c Contents) (*Manifest, error) {
	weights := func(name string) string { return filepath.Join(WeightsDir(f.name), name) }
	m := &Manifest{
		Format:  Format,
		Name:    f.name,
		Targets: c.Targets,
		Library: fmt.Sprintf("lib%s.%s.so", f.name, contentName(c.Shared)),
		Weights: weights(contentName(c.Index) + ".checkpoint"),
	}
	m.describe(c.Module, c.Launches)
	header, python, err := bindings(m)
	if err != nil {
		return nil, err
	}

	files := []file{
		{m.Library, c.Shared, 0o777},
		{m.Weights, c.Index, 0o666},
		{weights(c.IndexName), c.Index, 0o666},
		{"lib" + f.name + ".so", c.Shared, 0o777},
		{weights(runtime.CurrentIndex), c.Index, 0o666},
		{"lib" + f.name + ".a", c.Static, 0o666},
		{f.name + ".h", header, 0o666},
		{f.name + ".py", python, 0o666},
	}
	for _, o := range files {
		m.Files = append(m.Files, o.path)
	}
	for _, shard := range c.Shards {
		m.Files = append(m.Files, weights(shard))
	}
	m.Files = slices.Compact(slices.Sorted(slices.Values(m.Files)))
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return nil, err
	}

	keep := append([]string{ManifestFile}, m.Files...)
	if previous := f.ledger.previousAfter(m.Files); len(previous) > 0 {
		files = append(files, file{previousFile, encodeList(previous), 0o666})
		keep = slices.Concat(keep, previous, []string{previousFile})
	}
	files = append(files, file{ManifestFile, append(text, '\n'), 0o666})
	if err := f.replace(files); err != nil {
		return nil, err
	}
	f.committed = files
	f.prune(keep)
	return m, nil
}

// contentName returns 64 bits of data's digest, which is plenty to tell apart the builds of one model.
func contentName(data []byte) string { return digest.Of(data).String()[:16] }
