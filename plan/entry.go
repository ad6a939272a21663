package plan

import (
	"slices"
	"strconv"
	"strings"

	"modelc.dev/modelc/ir"
)

// A planner holds what all entries share.
type planner struct {
	tables
	plan      Plan
	options   Options
	module    *ir.Module
	constants map[int64]int64 // the value that holds each number
	kernelOf  map[string]int  // by symbol
	innerDims map[*ir.Func][]ir.Dim
}

func build(m *ir.Module, o Options) *Plan {
	p := &planner{
		options: o, module: m,
		constants: map[int64]int64{}, kernelOf: map[string]int{}, innerDims: map[*ir.Func][]ir.Dim{},
	}
	p.addFeatures(o.CPUFeatures)
	p.devices.add(p.addText("host"))
	for _, s := range m.Sizes {
		p.sizes.add(p.addText(s.Name), max(s.Min, 0), min(s.Max, ir.MaxElements))
		p.values.add(0)
	}
	for i, e := range m.Entries {
		if err := ir.Try(func() { p.entry(i, e) }); err != nil {
			ir.Failf("planning entry %q: %w", e.Name, err)
		}
	}
	p.plan.Layout = layoutOf(p.plan.Weights)
	p.plan.IndexName = p.indexName()
	p.plan.Bytes = p.encode(p.plan.Layout, p.addText(p.plan.IndexName))
	plan := p.plan
	return &plan
}

// device returns the number of the named device.
func (p *planner) device(name string) int64 {
	if name == "" {
		return host
	}
	if i := slices.Index(p.plan.Devices, name); i >= 0 {
		return int64(i) + 1
	}
	p.plan.Devices = append(p.plan.Devices, name)
	return p.devices.add(p.addText(name))
}

// kernel returns k's number.
func (p *planner) kernel(k Kernel) int {
	if _, ok := p.kernelOf[k.Symbol]; !ok {
		p.kernelOf[k.Symbol] = int(p.kernels.add(p.device(k.Device)))
		p.plan.Kernels = append(p.plan.Kernels, k)
	}
	return p.kernelOf[k.Symbol]
}

// An entryPlanner plans one entry, with every function that it calls inlined.
type entryPlanner struct {
	*planner
	arithmetic
	index  int
	body   []step
	used   []*buffer // in order of first use
	scopes []*scope  // the entry itself, then each branch or loop that the next step is in
}

func (p *planner) entry(index int, entry *ir.Entry) {
	f := entry.Func
	if len(entry.Inputs) != len(f.Params) || len(entry.Outputs) != len(f.Results) {
		ir.Failf("it names %d inputs and %d outputs, but has %d and %d",
			len(entry.Inputs), len(entry.Outputs), len(f.Params), len(f.Results))
	}
	e := &entryPlanner{planner: p, index: index, arithmetic: newArithmetic(f.Params), scopes: []*scope{{}}}
	args := make([]tensor, len(f.Params))
	for i, v := range f.Params {
		if e.dependsOnData(v.Shape...) {
			ir.Failf("input %q is %s, and no input has each of those sizes as a whole dimension",
				entry.Inputs[i], e.describe(v.Type))
		}
		e.checkShape(v.Shape)
		args[i].input = &input{bytes: v.Bytes()}
	}
	results := make([]*buffer, len(f.Results))
	for i, v := range f.Results {
		results[i] = e.newBuffer(v.Bytes(), undecided)
		results[i].kind, results[i].exclusive = slotOwn, true
	}
	e.function(f, args, results)

	first := p.tensors.count
	for i, v := range f.Params {
		e.addTensor(entry.Inputs[i], v.Type, args[i].input.copies)
	}
	inputs := p.tensors.since(first)
	for i, v := range f.Results {
		e.addTensor(entry.Outputs[i], v.Type, results[i:i+1])
	}
	outputs := p.tensors.since(first + inputs.count)
	slots, buffers := e.addBuffers()
	spans := spanWords(inputs, outputs, slots, buffers, p.addSteps(e.derive), p.addSteps(e.checks), p.addSteps(e.body))
	p.entries.add(append([]int64{p.addText(entry.Name)}, spans...)...)
}

func (e *entryPlanner) addTensor(name string, t ir.Type, buffers []*buffer) {
	var shape, fixed, known, ids []int64
	var sizedByData int64
	for i, d := range t.Shape {
		shape, known, fixed = append(shape, e.value(d)), append(known, e.value(d)), append(fixed, -1)
		if k, ok := e.pin(d).Const(); ok {
			fixed[i] = k
		} else if e.dependsOnData(d) {
			known[i], sizedByData = e.constant(-1), 1
		}
	}
	for _, b := range buffers {
		ids = append(ids, b.id)
	}
	e.tensors.add(append(
		[]int64{e.addText(name), e.addText(e.describe(t)), int64(t.DType), t.DType.Size(), sizedByData},
		spanWords(e.addWords(shape), e.addWords(fixed), e.addWords(known), e.addWords(ids))...)...)
}

// describe returns t with its sizes by name.
func (p *planner) describe(t ir.Type) string {
	dims := make([]string, t.Rank())
	for i, d := range t.Shape {
		dims[i] = ir.FoldDim(p.pin(d),
			func(k int64) string { return strconv.FormatInt(k, 10) },
			func(size int) string { return p.module.Sizes[size].Name },
			func(op ir.DimOp, a, b string) string {
				switch {
				case op == ir.DimMul:
					return a + "*" + b
				case op == ir.DimAdd && strings.HasPrefix(b, "-"):
					return a + b
				case op == ir.DimAdd:
					return a + "+" + b
				}
				return op.String() + "(" + a + "," + b + ")"
			})
	}
	return t.DType.String() + "[" + strings.Join(dims, ",") + "]"
}
