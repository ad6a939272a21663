package plan

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// emit adds a step to the body and returns its index.
func (e *entryPlanner) emit(s step) int {
	e.body = append(e.body, s)
	return len(e.body) - 1
}

// land makes the jump at the given step go to the next step.
func (e *entryPlanner) land(jump int) { e.body[jump].a = int64(len(e.body) - jump) }

// function plans a call of f, and returns its results. Each is put in its item of dests, unless that is nil;
// where it can be, it is computed there.
func (e *entryPlanner) function(f *ir.Func, args []tensor, dests []*buffer) []tensor {
	tensors := make(map[*ir.Value]tensor, len(f.Nodes))
	closed := true // its constants depend on no parameter
	for i, p := range f.Params {
		tensors[p] = args[i]
		if p.Const && args[i].constant == nil {
			ir.Failf("a function's weight parameter %d is not given a constant", i)
		}
		closed = closed && !p.Const
	}
	wanted := map[*ir.Value]*buffer{}
	for i, r := range f.Results {
		if v := underlying(r); wanted[v] == nil {
			wanted[v] = dests[i]
		}
	}
	for _, n := range f.Nodes {
		args, dests := lookup(tensors, n.Args), lookup(wanted, n.Results)
		var results []tensor
		switch {
		case len(n.Results) != 1 || !n.Results[0].Const:
			results = e.node(n, args, dests)
		case closed:
			results = []tensor{{constant: n.Results[0]}}
		default:
			results = []tensor{{constant: refold(n, args)}}
		}
		for i, v := range n.Results {
			tensors[v] = results[i]
		}
	}
	results := lookup(tensors, f.Results)
	for i, dest := range dests {
		if dest != nil {
			e.copy(dest, results[i])
			results[i] = tensor{buffer: dest}
		}
	}
	return results
}

func lookup[T any](m map[*ir.Value]T, values []*ir.Value) []T {
	items := make([]T, len(values))
	for i, v := range values {
		items[i] = m[v]
	}
	return items
}

// underlying returns the value whose memory v shares.
func underlying(v *ir.Value) *ir.Value {
	for {
		if _, alias := v.Op().(ir.Reshape); !alias {
			return v
		}
		v = v.Def.Args[0]
	}
}

// refold returns the result of the Const node n for the constants that one call gives it.
func refold(n *ir.Node, args []tensor) *ir.Value {
	values := make([]*ir.Value, len(args))
	for i, a := range args {
		values[i] = a.constant
	}
	b := ir.Builder{Origin: n.Origin}
	return b.Node(n.Op, values...)[0]
}

func (e *entryPlanner) node(n *ir.Node, args []tensor, dests []*buffer) []tensor {
	switch op := n.Op.(type) {
	case ir.Launch:
		return e.launch(n, op, args, dests)
	case ir.Reshape:
		e.checkShape(op.Shape)
		if args[0].constant != nil {
			return []tensor{args[0].reshaped(op)}
		}
		return args
	case ir.Call:
		return e.function(op.Func, args, dests)
	case ir.If:
		return e.branch(n, op, args, dests)
	case ir.While:
		return e.loop(n, op, args, dests)
	case ir.Measure:
		e.measure(op, args[0])
		return args
	}
	ir.Failf("%s, from %v, is in no partition", ir.Name(n.Op), n.Origin)
	return nil
}

// reshaped gives a constant the shape that a weight parameter's recipe will expect, if that shape is fixed.
func (t tensor) reshaped(op ir.Reshape) tensor {
	if _, fixed := op.Shape.Const(); fixed {
		t.constant = new(ir.Builder).Node(op, t.constant)[0]
	}
	return t
}

// resultOn returns dest if it can be on the device, or else a new buffer there for v.
func (e *entryPlanner) resultOn(device int64, v *ir.Value, dest *buffer) *buffer {
	if dest.settle(device) {
		return dest
	}
	return e.newBuffer(v.Bytes(), device)
}

func (e *entryPlanner) launch(n *ir.Node, op ir.Launch, args []tensor, dests []*buffer) []tensor {
	k := e.options.Kernel(op)
	kernel, device := e.kernel(k), e.device(k.Device)
	if device != host && !k.ThreadScratch.Is(0) {
		ir.Failf("backend %s asks for scratch for each thread, which only kernels for the host have", op.Backend)
	}
	scratch, threadScratch := outside(op, k.Scratch), outside(op, k.ThreadScratch)
	e.checkPartition(op)
	e.check(scratch, maxBytes)
	e.check(threadScratch, maxBytes)

	buffers := e.operands(op, k.Recipes, args, device)
	results := make([]tensor, len(n.Results))
	for i, v := range n.Results {
		results[i].buffer = e.resultOn(device, v, dests[i])
		buffers = append(buffers, results[i].buffer)
	}
	operands := len(buffers)
	if !scratch.Is(0) {
		buffers = append(buffers, e.newBuffer(scratch, device))
	}
	for _, b := range buffers[len(args):] {
		e.reserve(b)
	}
	sizes := make([]int64, len(op.Sizes))
	for i, d := range op.Sizes {
		sizes[i] = e.value(d)
	}
	perThread := e.value(threadScratch)
	ids := append(e.use(buffers...), -1) // after the operands is the scratch, or else -1
	record := slices.Concat(
		[]int64{int64(kernel)}, spanWords(e.addWords(ids[:operands]), e.addWords(sizes)), []int64{ids[operands], perThread})
	e.emit(step{op: stepLaunch, a: e.launches.add(record...)})
	e.plan.Launches = append(e.plan.Launches, Launch{e.index, n, kernel})
	return results
}

// operands returns the buffers on the device for a partition's parameters.
func (e *entryPlanner) operands(op ir.Launch, recipes []*ir.Func, args []tensor, device int64) []*buffer {
	buffers := make([]*buffer, len(args))
	for i, p := range op.Func.Params {
		switch {
		case !p.Const:
			buffers[i] = e.locate(args[i], device)
		case args[i].constant == nil:
			ir.Failf("a partition's weight parameter %d is not given a constant", i)
		case len(recipes) == 0:
			ir.Failf("backend %s gave fewer recipes than a partition has weights", op.Backend)
		default:
			buffers[i], recipes = e.weight(Weight{args[i].constant, recipes[0]}, device), recipes[1:]
		}
	}
	return buffers
}

func (e *entryPlanner) measure(op ir.Measure, t tensor) {
	size, _ := op.Size.AsSym()
	if size >= len(e.module.Sizes) || e.given[size] {
		ir.Failf("size s%d is measured, but is an input's dimension or not in the module", size)
	}
	e.emit(step{op: stepMeasure, a: int64(size), b: e.use(e.locate(t, host))[0]})
	e.measured[size] = true
	e.forget()
}

// jumpUnless adds a jump that is still to land.
func (e *entryPlanner) jumpUnless(condition tensor) int {
	return e.emit(step{op: stepJumpUnless, b: e.use(e.locate(condition, host))[0]})
}

func (e *entryPlanner) branch(n *ir.Node, op ir.If, args []tensor, dests []*buffer) (results []tensor) {
	for i, v := range n.Results {
		if dests[i] == nil {
			dests[i] = e.newBuffer(v.Bytes(), undecided)
		}
	}
	toElse := e.jumpUnless(args[0])
	e.scoped(func() { results = e.function(op.Then, args[1:], dests) })
	toEnd := e.emit(step{op: stepJump})
	e.land(toElse)
	e.scoped(func() { e.function(op.Else, args[1:], dests) })
	e.land(toEnd)
	return results
}

// loop keeps each value that the body changes in a buffer of its own. The body writes the next values elsewhere,
// since it reads the present ones until its end.
func (e *entryPlanner) loop(n *ir.Node, op ir.While, args []tensor, dests []*buffer) []tensor {
	next := make([]*buffer, len(args))
	for i, r := range op.Body.Results {
		if underlying(r) == op.Body.Params[i] {
			continue
		}
		device := int64(host)
		if launch, ok := underlying(r).Op().(ir.Launch); ok {
			device = e.device(e.options.Kernel(launch).Device)
		} else if args[i].buffer != nil {
			device = args[i].buffer.device
		}
		state := e.resultOn(device, n.Results[i], dests[i])
		e.copy(state, args[i])
		args[i], next[i] = tensor{buffer: state}, e.newBuffer(state.bytes, device)
	}
	top := len(e.body)
	older := e.scoped(func() {
		exit := e.jumpUnless(e.function(op.Cond, args, []*buffer{nil})[0])
		e.function(op.Body, args, next)
		for i, b := range next {
			if b != nil {
				e.copy(args[i].buffer, tensor{buffer: b})
			}
		}
		e.emit(step{op: stepJump, a: int64(top - len(e.body))})
		e.land(exit)
	})
	for _, b := range older {
		b.last = len(e.body) - 1 // the next iteration needs it too
	}
	return args
}
