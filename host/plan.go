package host

import (
	"context"
	"slices"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/host/explain"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/label"
)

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
		report = s.report(cut)
		return s.files.check()
	})
	return report, err
}

func (s *session) report(cut *split) *Report {
	r := &Report{
		Model: s.Model, Targets: cut.targets(), Unique: len(cut.units), Cached: s.summary.Cached,
		Sizes: []Size{}, Partitions: []Partition{}, Kernels: map[string]Kernel{},
	}
	d := describer{sizes: cut.module.Sizes, refusals: map[*ir.Origin][]Refusal{}}
	for _, size := range cut.module.Sizes {
		at := size.Max
		if at >= ir.MaxElements {
			at = max(size.Min, 1)
		}
		d.at, r.Sizes = append(d.at, at), append(r.Sizes, Size{size.Name, at})
	}
	for _, refusal := range cut.refusals {
		d.refusals[refusal.Origin] = append(d.refusals[refusal.Origin], Refusal{refusal.Backend, refusal.Op, refusal.Reason})
	}
	for _, p := range cut.partitions {
		r.Partitions = append(r.Partitions, d.partition(p))
	}
	connect(r, cut)
	for _, u := range cut.units {
		r.Kernels[u.Key.ID().String()] = Kernel{u.Node.Op.(ir.Launch).Func.String(), s.compileTime(u).Seconds()}
	}
	if s.Explain {
		r.Explanation = s.explain(cut)
	}
	return r
}

// A describer describes the partitions of one module.
type describer struct {
	sizes    []ir.Size
	at       []int64 // the value of each size that memory is counted at
	refusals map[*ir.Origin][]Refusal
}

func (d describer) partition(p actions.Partition) Partition {
	launch := p.Node.Op.(ir.Launch)
	from := origins(p.Node)
	out := Partition{
		Backend: p.Backend.Name, Key: p.Key.ID().String(), Cached: p.Cached, Ops: label.Ops(launch.Func),
		Place: label.Place(label.Anchor(launch.Func)), Inputs: []string{}, Weights: []string{}, Sources: sources(from),
	}
	add := func(v *ir.Value, types *[]string, bytes *int64) {
		*types = append(*types, label.WithSizes(v.Type, d.sizes))
		*bytes += v.Bytes().Eval(d.at)
	}
	for _, arg := range p.Node.Args {
		if arg.Const {
			add(arg, &out.Weights, &out.WeightBytes)
		} else {
			add(arg, &out.Inputs, new(int64))
		}
	}
	for _, result := range p.Node.Results {
		add(result, &out.Outputs, &out.OutputBytes)
	}
	if p.Kernel != nil {
		own := ir.Shape(launch.Sizes).Eval(d.at)
		out.ScratchBytes, out.ThreadScratchBytes = p.Kernel.Scratch.Eval(own), p.Kernel.ThreadScratch.Eval(own)
	}
	for _, origin := range from {
		for _, refusal := range d.refusals[origin] {
			// One source node may have become several ops, on several backends.
			if refusal.Backend != out.Backend && !slices.Contains(out.Refusals, refusal) {
				out.Refusals = append(out.Refusals, refusal)
			}
		}
	}
	return out
}

// origins returns the nodes of the model that a Launch node comes from, each once.
func origins(launch *ir.Node) []*ir.Origin {
	var all []*ir.Origin
	seen := map[*ir.Origin]bool{nil: true}
	for _, n := range launch.Op.(ir.Launch).Func.Nodes {
		if !seen[n.Origin] {
			seen[n.Origin] = true
			all = append(all, n.Origin)
		}
	}
	return all
}

func sources(origins []*ir.Origin) []explain.Source {
	all := make([]explain.Source, len(origins))
	for i, o := range origins {
		all[i] = explain.Source{Name: o.Name, Op: o.Op, Module: o.Scope}
	}
	return all
}
