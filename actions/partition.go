package actions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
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

	job   *sdk.Job
	tools []digest.Snapshot
}

// Partitions returns the partitions of a split model, and their units, in order of first use. It looks each
// unit up in the cache, and calls no plugin.
func (e *Executor) Partitions(m *ir.Module, backends []*Backend, t *Toolchain) ([]Partition, []*Unit, error) {
	var partitions []Partition
	var units []*Unit
	byKey := map[cache.Key]*Unit{}
	for _, n := range launches(m) {
		launch := n.Op.(ir.Launch)
		b := backends[slices.IndexFunc(backends, func(b *Backend) bool { return b.Name == launch.Backend })]
		u, err := newUnit(b, launch.Func, t)
		if err != nil {
			return nil, nil, err
		}
		if byKey[u.Key] == nil {
			byKey[u.Key] = u
			units = append(units, u)
			if k := new(sdk.Kernel); e.lookup(u.Key, k.UnmarshalBinary) {
				u.Kernel, u.Cached = k, true
			}
		}
		partitions = append(partitions, Partition{n, byKey[u.Key]})
	}
	return partitions, units, nil
}

func newUnit(b *Backend, f *ir.Func, t *Toolchain) (*Unit, error) {
	u := &Unit{Backend: b, job: &sdk.Job{Config: b.config, Func: f, Tools: b.Tools}, tools: []digest.Snapshot{b.tools}}
	unit, err := u.job.Unit()
	if err != nil {
		return nil, err
	}
	u.Key = cache.NewKey("compile").WithDigest("unit", digest.Of(unit)).WithKey(b.identity)
	if b.UsesCC {
		u.Key, u.job.CC, u.tools = u.Key.WithKey(t.Compile), t.CC, append(u.tools, t.files)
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

// Ops returns the names of the ops in a partition's function, in order, without its literals.
func Ops(f *ir.Func) []string {
	ops := []string{}
	for _, n := range f.Nodes {
		if _, literal := n.Op.(ir.Literal); !literal {
			ops = append(ops, ir.Name(n.Op))
		}
	}
	return ops
}

// Label returns a line that tells a partition's function from most others: its first ops and its first result.
func Label(f *ir.Func) string {
	const shown = 6
	ops := Ops(f)
	if len(ops) > shown {
		ops = append(ops[:shown-1], fmt.Sprintf("(%d more)", len(ops)-shown+1))
	}
	return fmt.Sprintf("%s -> %s", cmp.Or(strings.Join(ops, " "), "copy"), f.Results[0].Type)
}

// Anchor returns the node of the model that most of a partition's work comes from, or nil.
func Anchor(f *ir.Func) *ir.Origin {
	var origin *ir.Origin
	most := 0
	for _, n := range f.Nodes {
		if cost := nodeCost(n); n.Origin != nil && cost > most {
			origin, most = n.Origin, cost
		}
	}
	return origin
}

// nodeCost ranks ops by the code that they need. Only the order of the sums matters.
func nodeCost(n *ir.Node) int {
	switch ir.ClassOf(n.Op) {
	case ir.ClassContraction:
		return 10 * len(n.Args) // attention, with the most operands, is two products and a softmax
	case ir.ClassReduction, ir.ClassSerial:
		return 8
	case ir.ClassElementwise, ir.ClassMove:
		return 2
	}
	return 1
}
