package actions

import (
	"errors"
	"fmt"
	"slices"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/label"
	"modelc.dev/modelc/plugins/sdk"
)

// A Partition is one place in a model where a kernel is launched.
type Partition struct {
	Node *ir.Node // its op is an ir.Launch
	*Unit
}

// A Unit is one compile action. Equal partitions share it.
type Unit struct {
	Backend *Backend
	Key     cache.Key
	Symbol  string      // the kernel's name, which carries the whole key
	Kernel  *sdk.Kernel // nil until it is compiled, unless Cached
	Cached  bool
	Damaged bool // the cache had an entry that could not be used

	Node  *ir.Node // that of its first partition
	Label string

	job   *sdk.Job
	tools []digest.Snapshot
}

// String names the unit, and the node of the model that its first partition comes from.
func (u *Unit) String() string { return fmt.Sprintf("%s, from %v", u.Label, label.Anchor(u.job.Func)) }

// Partitions returns the partitions of a split model, and their units, in order of first use. It looks each
// unit up in the cache, and calls no plugin.
func (e *Executor) Partitions(m *ir.Module, backends []*Backend, t *Toolchain) ([]Partition, []*Unit, error) {
	var partitions []Partition
	var units []*Unit
	var keys []cache.Key
	byKey := map[cache.Key]*Unit{}
	for _, n := range launches(m) {
		launch := n.Op.(ir.Launch)
		b := backends[slices.IndexFunc(backends, func(b *Backend) bool { return b.Name == launch.Backend })]
		u, err := newUnit(b, launch.Func, t)
		if err != nil {
			return nil, nil, err
		}
		if byKey[u.Key] == nil {
			u.Node, u.Label = n, label.Launch(n, m.Sizes)
			byKey[u.Key] = u
			units, keys = append(units, u), append(keys, u.Key)
		}
		partitions = append(partitions, Partition{n, byKey[u.Key]})
	}
	e.cache.Prefetch(keys...)
	for _, u := range units {
		k := new(sdk.Kernel)
		if err := e.lookup(u.Key, k.UnmarshalBinary); err == nil {
			u.Kernel, u.Cached = k, true
		} else {
			u.Damaged = !errors.Is(err, cache.ErrAbsent)
		}
	}
	return partitions, units, nil
}

func newUnit(b *Backend, f *ir.Func, t *Toolchain) (*Unit, error) {
	u := &Unit{Backend: b, job: &sdk.Job{Config: b.config, Func: f, Tools: b.Tools}, tools: []digest.Snapshot{b.tools}}
	unit, err := u.job.Unit()
	if err != nil {
		return nil, err
	}
	u.Key = cache.NewKey("compile").WithDigest("unit", digest.Of(unit)).WithKey(b.compilers(t))
	if b.UsesCC {
		u.job.CC, u.tools = t.CC, append(u.tools, t.files)
	}
	u.Symbol = "modelc_kernel_" + u.Key.ID().String()
	u.job.Symbol = u.Symbol
	return u, nil
}

// launches returns the Launch nodes of all of m's functions, in the order that they are written.
func launches(m *ir.Module) []*ir.Node {
	var nodes []*ir.Node
	seen := map[*ir.Func]bool{}
	var visit func(f *ir.Func)
	visit = func(f *ir.Func) {
		if seen[f] {
			return
		}
		seen[f] = true
		for _, n := range f.Nodes {
			if _, ok := n.Op.(ir.Launch); ok {
				nodes = append(nodes, n)
			} else if ir.ClassOf(n.Op) == ir.ClassControl {
				for _, inner := range ir.Funcs(n.Op) {
					visit(inner)
				}
			}
		}
	}
	for _, entry := range m.Entries {
		visit(entry.Func)
	}
	return nodes
}
