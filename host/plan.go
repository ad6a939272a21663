package host

import (
	"context"
	"slices"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/ir"
)

// A Report says how a model would be built.
type Report struct {
	Sizes      []string          `json:"sizes"`   // the names of s0, s1, ... in the shapes
	Targets    map[string]string `json:"targets"` // of the backends in use
	Unique     int               `json:"unique"`
	Cached     int               `json:"cached"` // unique partitions
	Partitions []Partition       `json:"partitions"`
}

// A Partition describes one launch of a kernel.
type Partition struct {
	Backend  string    `json:"backend"`
	Key      string    `json:"key"`
	Cached   bool      `json:"cached"`
	Ops      []string  `json:"ops"`
	Inputs   []string  `json:"inputs"` // types, as are Weights and Outputs
	Weights  []string  `json:"weights"`
	Outputs  []string  `json:"outputs"`
	Sources  []Source  `json:"sources"`
	Refusals []Refusal `json:"refusals,omitempty"`
}

// A Source is a node in the model's file.
type Source struct {
	Name string `json:"name"`
	Op   string `json:"op"`
}

// A Refusal says why a backend that was asked earlier did not take one of a partition's ops.
type Refusal struct {
	Backend string `json:"backend"`
	Op      string `json:"op"`
	Reason  string `json:"reason"`
}

// Plan does what Build does until it would compile, and writes no artifact. With passes, it emits each Pass.
func Plan(ctx context.Context, o Options, passes bool, emit func(Event)) (*Report, error) {
	s := newSession(o, emit)
	var dump func(string, *ir.Module)
	if passes {
		dump = func(name string, m *ir.Module) { s.send(Pass{name, m}) }
	}
	var report *Report
	err := s.run(ctx, func(ctx context.Context) error {
		cut, err := s.split(ctx, dump)
		if err != nil {
			return err
		}
		report = cut.report()
		report.Cached = s.summary.Cached
		return s.files.check()
	})
	return report, err
}

func (cut *split) report() *Report {
	r := &Report{Sizes: []string{}, Targets: cut.targets(), Unique: len(cut.units), Partitions: []Partition{}}
	for _, size := range cut.module.Sizes {
		r.Sizes = append(r.Sizes, size.Name)
	}
	refusals := map[*ir.Origin][]Refusal{}
	for _, refusal := range cut.refusals {
		refusals[refusal.Origin] = append(refusals[refusal.Origin], Refusal{refusal.Backend, refusal.Op, refusal.Reason})
	}
	for _, p := range cut.partitions {
		r.Partitions = append(r.Partitions, describe(p, refusals))
	}
	return r
}

func describe(p actions.Partition, refusals map[*ir.Origin][]Refusal) Partition {
	f := p.Node.Op.(ir.Launch).Func
	d := Partition{
		Backend: p.Backend.Name, Key: p.Key.ID().String(), Cached: p.Cached, Ops: actions.Ops(f),
		Inputs: []string{}, Weights: []string{}, Sources: []Source{},
	}
	for _, arg := range p.Node.Args {
		if arg.Const {
			d.Weights = append(d.Weights, arg.String())
		} else {
			d.Inputs = append(d.Inputs, arg.String())
		}
	}
	for _, result := range p.Node.Results {
		d.Outputs = append(d.Outputs, result.String())
	}
	seen := map[*ir.Origin]bool{}
	for _, n := range f.Nodes {
		if n.Origin == nil || seen[n.Origin] {
			continue
		}
		seen[n.Origin] = true
		d.Sources = append(d.Sources, Source{n.Origin.Name, n.Origin.Op})
		for _, refusal := range refusals[n.Origin] {
			// One source node may have become several ops, on several backends.
			if refusal.Backend != d.Backend && !slices.Contains(d.Refusals, refusal) {
				d.Refusals = append(d.Refusals, refusal)
			}
		}
	}
	return d
}
