package host

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// A supply is where a value may come from: partitions by their numbers, and the model's inputs by their names.
type supply struct {
	partitions []int
	inputs     []string
}

func (s supply) or(others ...supply) supply {
	s = supply{slices.Clone(s.partitions), slices.Clone(s.inputs)}
	for _, o := range others {
		s.partitions, s.inputs = append(s.partitions, o.partitions...), append(s.inputs, o.inputs...)
	}
	slices.Sort(s.partitions)
	slices.Sort(s.inputs)
	return supply{slices.Compact(s.partitions), slices.Compact(s.inputs)}
}

// A tracer follows values through aliases and control flow. A function that is used twice is connected to
// its first use, and a loop to its first turn.
type tracer struct {
	report   *Report
	numbers  map[*ir.Node]int
	supplies map[*ir.Value]supply
	seen     map[*ir.Func]bool
}

// connect fills in After, Reads and Writes for each of r's partitions.
func connect(r *Report, cut *split) {
	t := tracer{r, map[*ir.Node]int{}, map[*ir.Value]supply{}, map[*ir.Func]bool{}}
	for i, p := range cut.partitions {
		t.numbers[p.Node] = i
	}
	for _, entry := range cut.module.Entries {
		args := make([]supply, len(entry.Inputs))
		for i, name := range entry.Inputs {
			args[i].inputs = []string{name}
		}
		for i, result := range t.call(entry.Func, args) {
			for _, p := range result.partitions {
				r.Partitions[p].Writes = append(r.Partitions[p].Writes, entry.Outputs[i])
			}
		}
	}
}

func (t tracer) of(values []*ir.Value) []supply {
	all := make([]supply, len(values))
	for i, v := range values {
		all[i] = t.supplies[v]
	}
	return all
}

func (t tracer) call(f *ir.Func, args []supply) []supply {
	if !t.seen[f] {
		t.seen[f] = true
		for i, p := range f.Params {
			t.supplies[p] = args[i]
		}
		for _, n := range f.Nodes {
			t.node(n)
		}
	}
	return t.of(f.Results)
}

func (t tracer) node(n *ir.Node) {
	args := t.of(n.Args)
	var result func(i int) supply
	switch op := n.Op.(type) {
	case ir.Launch:
		number, all := t.numbers[n], supply{}.or(args...)
		t.report.Partitions[number].After, t.report.Partitions[number].Reads = all.partitions, all.inputs
		result = func(int) supply { return supply{partitions: []int{number}} }
	case ir.Call:
		results := t.call(op.Func, args)
		result = func(i int) supply { return results[i] }
	case ir.If:
		then, otherwise := t.call(op.Then, args[1:]), t.call(op.Else, args[1:])
		result = func(i int) supply { return args[0].or(then[i], otherwise[i]) }
	case ir.While:
		condition, body := t.call(op.Cond, args), t.call(op.Body, args)
		result = func(i int) supply { return condition[0].or(body[i]) }
	default:
		result = func(int) supply { return supply{}.or(args...) }
	}
	for i, v := range n.Results {
		t.supplies[v] = result(i)
	}
}
