package artifact

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
)

// Contents is what a build made.
type Contents struct {
	Module   *ir.Module        // for its sizes, and its entries' names and types
	Targets  map[string]string // the resolved target of each backend in use
	Launches []*ir.Node        // the launches of the plan, in its order

	Shared, Static []byte // the libraries

	Index     []byte   // the weights index
	IndexName string   // the name under which the library looks for it in a weights folder
	Shards    []string // the names of the files in Weights that the index needs
}

// Commit publishes a build, with its bindings and manifest, and removes the files of all but the one before it.
//
// The manifest is renamed last, and names only files that never change, so its readers see the old build or the
// new one. Programs that link libNAME.so find their index by its layout, so an old library keeps its weights.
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
		{"lib" + f.name + ".a", c.Static, 0o666},
		{f.name + ".h", header, 0o666},
		{f.name + ".py", python, 0o666},
	}
	var paths []string
	for _, o := range files {
		paths = append(paths, o.path)
	}
	for _, shard := range c.Shards {
		paths = append(paths, weights(shard))
	}
	m.Generations = f.old.next(paths)

	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return nil, err
	}
	if err := f.replace(append(files, file{ManifestFile, append(text, '\n'), 0o666})); err != nil {
		return nil, err
	}
	f.prune(m.Generations)
	return m, nil
}

// contentName returns 64 bits of data's digest, which is plenty to tell apart the builds of one model.
func contentName(data []byte) string { return digest.Of(data).String()[:16] }

// next returns the generations after a build that consists of files. A build that changes nothing is no generation.
func (g Generations) next(files []string) Generations {
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	if slices.Equal(files, g.Files) {
		return g
	}
	return Generations{files, slices.DeleteFunc(slices.Clone(g.Files), func(file string) bool {
		_, current := slices.BinarySearch(files, file)
		return current
	})}
}
