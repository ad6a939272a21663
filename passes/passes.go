// Package passes turns an imported module into a partitioned one: it simplifies the graph, recognises
// composites, settles layouts, places each node on a backend and cuts the graph into ir.Launch nodes.
//
// Every pass takes time in proportion to the graph, and decides from a node's surroundings alone, so an edit
// changes only the partitions near it; but a residual stream is narrowed, or not, as a whole. No decision
// depends on which weights are equal or on their values, because exporters merge equal tensors and drop zero
// ones: the only values read are the scalars that define an op, such as the 0.5 in GELU.
package passes

import (
	"fmt"
	"runtime/debug"

	"modelc.dev/modelc/ir"
)

// Options configure Run.
type Options struct {
	Backends []Backend // each node is offered to them in order
	Verify   bool      // check the module after each pass
	// Dump, if it is set, receives the module after each pass.
	Dump func(pass string, m *ir.Module)
}

// A Backend is somewhere that nodes can run.
type Backend struct {
	Name string
	ir.Support
	// Narrow, if it is F16 or BF16 and Support lists it, is the type in which the backend's partitions pass
	// float32 hidden values to each other. A Selective backend's stay as they are.
	Narrow ir.DType
	// Accept gets distinct functions of one node each, and returns for each the reason to refuse it, or "".
	// It is called at most once, and only if the backend is Selective.
	Accept func([]*ir.Func) ([]string, error)
}

// A Refusal records that a backend passed on a node.
type Refusal struct {
	Origin  *ir.Origin
	Op      string // as ir.Name spells it
	Backend string
	Reason  string
}

// A compilation holds what outlives a pass.
type compilation struct {
	Options
	homes    map[*ir.Node]home // from place, for partition
	refusals []Refusal
}

type pass struct {
	name string
	run  func(c *compilation, m *ir.Module) (*ir.Module, error)
}

var pipeline = []pass{
	{"inline", inlineCalls},
	{"constants", sinkConstants},
	{"simplify", rules(shrinkOperands, absorbPadding, outerProduct)},
	{"composites", rules(matchLinear, matchGelu, matchLayerNorm, matchSoftmax, scoresInPlace)},
	{"attention", rules(matchAttention)},
	{"layout", rules(sinkTranspose)},
	{"reshapes", rules(reshapeForTranspose)}, // after layout, which can cancel only what is still a Transpose
	{"fold", rules(hoistReshape, foldAffine)},
	{"siblings", rules(mergeProjections)},
	{"place", place},
	{"partition", partition},
	{"narrow", narrow},
}

// Run returns m partitioned, and a Refusal for each node that did not go to the first backend that it was
// offered to. The result's functions hold only Launch, If, While, Call and Measure nodes, Reshapes that
// rename a buffer, and nodes with Const results. It may share nodes with m, which stays as it is.
func Run(m *ir.Module, o Options) (*ir.Module, []Refusal, error) {
	c := &compilation{Options: o}
	for _, p := range pipeline {
		var err error
		if m, err = c.apply(p, m); err != nil {
			return nil, nil, err
		}
		if o.Dump != nil {
			o.Dump(p.name, m)
		}
	}
	return m, c.refusals, nil
}

// apply runs one pass. No valid module makes a pass panic or build an invalid one, so either is reported
// as modelc's own fault.
func (c *compilation) apply(p pass, m *ir.Module) (out *ir.Module, err error) {
	ours := func(cause any) error { return fmt.Errorf("internal error in pass %q: %v", p.name, cause) }
	defer func() {
		if cause := recover(); cause != nil {
			out, err = nil, fmt.Errorf("%w\n%s", ours(cause), debug.Stack())
		}
	}()
	if out, err = p.run(c, m); err != nil || !c.Verify {
		return out, err
	}
	for _, e := range out.Entries {
		if err := ir.Verify(e.Func); err != nil {
			return nil, ours(err)
		}
	}
	return out, nil
}
