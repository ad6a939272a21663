package host

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/host/explain"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/label"
)

// historyKey returns the key of the last build of a model's file, or into an output folder.
func historyKey(what, path string) cache.Key {
	return cache.NewKey("history").With(what, absolute(path))
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// remember stores a build that has succeeded, for the next one to compare itself with.
func (s *session) remember(cut *split) {
	if s.Module != nil {
		return
	}
	data, err := json.Marshal(s.record(cut))
	if err != nil {
		return
	}
	for _, key := range []cache.Key{historyKey("model", s.Model), historyKey("output", s.Output)} {
		// New weights leave the record as it was, and reading is cheaper than replacing a file.
		if old, _ := s.cache.Get(key); !bytes.Equal(old, data) {
			s.cache.Put(key, data)
		}
	}
}

// lastBuild returns the last build of this file into this folder, or else of this file, or else into this folder,
// since an edited model is often saved under a new name. It returns nil if there is none.
func (s *session) lastBuild() *explain.Build {
	recall := func(what, path string) *explain.Build {
		var b explain.Build
		if data, err := s.cache.Get(historyKey(what, path)); path == "" || err != nil || json.Unmarshal(data, &b) != nil {
			return nil
		}
		return &b
	}
	here := recall("output", s.Output)
	if here == nil || here.Model != absolute(s.Model) {
		if elsewhere := recall("model", s.Model); elsewhere != nil {
			return elsewhere
		}
	}
	return here
}

func (s *session) record(cut *split) *explain.Build {
	b := &explain.Build{Model: absolute(s.Model), Flags: s.modelFlags().String(), Setups: map[string]string{}}
	index := make(map[*actions.Unit]int, len(cut.units))
	for i, u := range cut.units {
		index[u] = i
		launch := u.Node.Op.(ir.Launch)
		unit := explain.Unit{Backend: u.Backend.Name, Key: u.Key.ID().String(), IR: launch.Func.String(), Ops: strings.Join(label.Ops(launch.Func), " ")}
		for _, n := range launch.Func.Nodes {
			unit.Origins = append(unit.Origins, cmp.Or(n.Origin, &ir.Origin{}).Op)
		}
		for _, d := range launch.Sizes {
			unit.Sizes = append(unit.Sizes, label.WithSizes(d, cut.module.Sizes))
		}
		b.Units = append(b.Units, unit)
	}
	for _, backend := range cut.backends() {
		b.Setups[backend.Name] = backend.Setup(cut.toolchain).String()
	}
	for _, p := range cut.partitions {
		b.Partitions = append(b.Partitions, explain.Partition{Unit: index[p.Unit], Place: label.Place(label.Anchor(p.Node.Op.(ir.Launch).Func))})
	}
	return b
}

// modelFlags returns the options that change a model's IR, as the user would type them.
func (o Options) modelFlags() cache.Key {
	var key cache.Key
	for _, name := range slices.Sorted(maps.Keys(o.Dims)) {
		r := o.Dims[name]
		key = key.With("dim", name, strings.Join(slices.Compact([]string{fmt.Sprint(r.Min), fmt.Sprint(r.Max)}), ".."))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Shapes)) {
		key = key.With("shape", name, ir.Fixed(o.Shapes[name]...).String())
	}
	for _, name := range slices.Sorted(maps.Keys(o.Consts)) {
		key = key.With("const", name, "set")
	}
	return key
}

// explain says why each unit that is not cached is not.
func (s *session) explain(cut *split) *explain.Explanation {
	counts := map[*actions.Unit]int{}
	for _, p := range cut.partitions {
		counts[p.Unit]++
	}
	var misses []explain.Miss
	for i, u := range cut.units {
		if !u.Cached {
			misses = append(misses, explain.Miss{
				Label: u.Label, Backend: u.Backend.Name, Key: u.Key.ID().String(), Count: counts[u],
				Sources: sources(origins(u.Node)), Unit: i, Damaged: u.Damaged,
			})
		}
	}
	return explain.Compare(s.lastBuild(), s.record(cut), misses)
}

// review explains the misses if the user asked, and returns an error if there are more than they allow.
func (s *session) review(cut *split) error {
	misses := s.summary.Unique - s.summary.Cached
	drifted := s.MaxCompiles != nil && misses > *s.MaxCompiles
	if !s.Explain && !drifted {
		return nil
	}
	e := s.explain(cut)
	s.explained(e)
	if !drifted {
		return nil
	}
	err := fmt.Errorf("%s: --max-compiles allows %d, and the build needs %d", s.Model, *s.MaxCompiles, misses)
	if !s.Explain {
		err = fmt.Errorf("%w\n%s", err, strings.TrimSuffix(e.String(), "\n"))
	}
	return err
}

func (s *session) explained(e *explain.Explanation) {
	s.update(func() {
		if s.summary.Explanation = e; s.Explain {
			s.emit(Explained{e})
		}
	})
}
