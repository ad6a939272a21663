package host

import (
	"context"
	"fmt"
	"slices"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/passes"
)

// A split is a model cut into partitions, each of which has been looked up in the cache.
type split struct {
	module     *ir.Module
	refusals   []passes.Refusal
	partitions []actions.Partition
	units      []*actions.Unit
	toolchain  *actions.Toolchain
}

func (s *session) split(ctx context.Context, dump func(string, *ir.Module)) (*split, error) {
	end := s.phase("import")
	imported, err := s.files.load(s.Options)
	end()
	if err != nil {
		return nil, s.files.explain(err)
	}
	backends := make([]*actions.Backend, len(s.backends))
	for i, wait := range s.backends {
		if backends[i], err = wait(); err != nil {
			return nil, err
		}
	}
	var cut split
	end = s.phase("split")
	cut.module, cut.refusals, err = s.executor.Split(ctx, imported, backends, dump)
	end()
	if err != nil {
		return nil, s.files.explain(fmt.Errorf("%s: %w", s.Model, err))
	}
	if cut.toolchain, err = s.toolchain(); err != nil {
		return nil, err
	}
	defer s.phase("lookup")()
	if cut.partitions, cut.units, err = s.executor.Partitions(cut.module, backends, cut.toolchain); err != nil {
		return nil, err
	}
	s.update(func() { s.count(&cut) })
	return &cut, nil
}

func (s *session) count(cut *split) {
	s.summary.Partitions, s.summary.Unique = len(cut.partitions), len(cut.units)
	for _, p := range cut.partitions {
		s.summary.Backends[p.Backend.Name]++
		if s.isFallback(p.Backend.Name) {
			s.summary.Fallback++
		}
	}
	for _, u := range cut.units {
		if u.Cached {
			s.summary.Cached++
		}
	}
}

// backends returns those that run at least one partition, in order of first use.
func (cut *split) backends() []*actions.Backend {
	var used []*actions.Backend
	for _, u := range cut.units {
		if !slices.Contains(used, u.Backend) {
			used = append(used, u.Backend)
		}
	}
	return used
}

// targets returns the resolved target of each backend in use.
func (cut *split) targets() map[string]string {
	targets := map[string]string{}
	for _, b := range cut.backends() {
		targets[b.Name] = b.Target
	}
	return targets
}
