package plan

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// A tensor is what an ir.Value stands for at one place in the plan. Exactly one field is set.
type tensor struct {
	buffer   *buffer
	constant *ir.Value // becomes a weight at each use
	input    *input
}

type input struct {
	bytes  ir.Dim
	copies []*buffer // one for each device that reads it
}

// undecided is the device of a buffer that will be on whichever device writes it first.
const undecided = -1

type buffer struct {
	bytes     ir.Dim
	device    int64
	kind      slotKind
	exclusive bool  // it has a slot to itself: a weight, an input or an output
	weight    int64 // for a slotWeight

	// These are set by use.
	id, size    int64 // its record, and the value that holds bytes
	first, last int   // the steps from and to which it must keep its slot; first is -1 until it is used
}

// A scope is a run of steps that the steps after it cannot count on: a branch, or a part of a loop.
type scope struct {
	transfers map[transfer]*buffer
	used      []*buffer
}

type transfer struct {
	from *buffer
	to   int64 // a device
}

func (e *entryPlanner) newBuffer(bytes ir.Dim, device int64) *buffer {
	b := &buffer{bytes: e.pin(bytes), device: device, first: -1}
	if e.dependsOnData(bytes) {
		b.kind = slotOwn
	}
	return b
}

// settle puts b on the device unless it is on another already, and reports whether it is there. A nil b is not.
func (b *buffer) settle(device int64) bool {
	if b != nil && b.device == undecided {
		b.device = device
	}
	return b != nil && b.device == device
}

// weight returns the buffer for one more use of a constant.
func (e *entryPlanner) weight(w Weight, device int64) *buffer {
	e.plan.Weights = append(e.plan.Weights, w)
	b := e.newBuffer(ir.Int(w.Bytes()), device)
	b.kind, b.exclusive, b.weight = slotWeight, true, e.weights.add(device, w.Bytes())
	return b
}

// locate returns a buffer on the device that holds t, copying it there if it must.
func (e *entryPlanner) locate(t tensor, device int64) *buffer {
	switch {
	case t.constant != nil:
		return e.weight(Weight{Value: t.constant}, device)
	case t.input != nil:
		if i := slices.IndexFunc(t.input.copies, func(b *buffer) bool { return b.device == device }); i >= 0 {
			return t.input.copies[i]
		}
		b := e.newBuffer(t.input.bytes, device)
		b.kind, b.exclusive = slotOwn, true
		t.input.copies = append(t.input.copies, b)
		return b
	case t.buffer.device == device:
		return t.buffer
	}
	key := transfer{t.buffer, device}
	for _, s := range e.scopes {
		if b := s.transfers[key]; b != nil {
			return b
		}
	}
	b := e.newBuffer(t.buffer.bytes, device)
	e.copy(b, t)
	s := e.scopes[len(e.scopes)-1]
	if s.transfers == nil {
		s.transfers = map[transfer]*buffer{}
	}
	s.transfers[key] = b
	return b
}

// copy writes t to a buffer, unless that is where it is.
func (e *entryPlanner) copy(to *buffer, t tensor) {
	from := t.buffer
	if from == to {
		return
	}
	if from == nil {
		to.settle(host)
		from = e.locate(t, to.device)
	}
	to.settle(from.device)
	e.reserve(to)
	ids := e.use(to, from)
	e.emit(step{op: stepCopy, a: ids[0], b: ids[1]})
}

// reserve prepares for writing a buffer whose size depends on data.
func (e *entryPlanner) reserve(b *buffer) {
	if b.kind == slotOwn && e.dependsOnData(b.bytes) {
		e.emit(step{op: stepReserve, a: e.use(b)[0]})
	}
}

// use notes that the next step takes the buffers, and returns their records.
func (e *entryPlanner) use(buffers ...*buffer) []int64 {
	for _, b := range buffers {
		b.size = e.value(b.bytes) // may add steps
	}
	ids := make([]int64, len(buffers))
	s := e.scopes[len(e.scopes)-1]
	for i, b := range buffers {
		if b.first < 0 {
			b.id, b.first = e.buffers.count+int64(len(e.used)), len(e.body)
			e.used = append(e.used, b)
		}
		ids[i], b.last, s.used = b.id, len(e.body), append(s.used, b)
	}
	return ids
}

// scoped plans steps that may not run, and returns the buffers from before them that they use.
func (e *entryPlanner) scoped(plan func()) []*buffer {
	start, s := len(e.body), new(scope)
	e.scopes = append(e.scopes, s)
	e.forget()
	plan()
	e.forget()
	e.scopes = e.scopes[:len(e.scopes)-1]
	older := slices.DeleteFunc(s.used, func(b *buffer) bool { return b.first >= start })
	outer := e.scopes[len(e.scopes)-1]
	outer.used = append(outer.used, older...)
	return older
}

// addBuffers gives the entry's buffers their slots and writes both tables.
func (e *entryPlanner) addBuffers() (slots, buffers span) {
	firstSlot, firstBuffer := e.slots.count, e.buffers.count
	of, all := assignSlots(e.used, len(e.body), e.typicalBytes)
	for i, b := range e.used {
		e.buffers.add(firstSlot+int64(of[i]), b.size)
	}
	for _, s := range all {
		e.slots.add(int64(s.kind), s.device, s.weight)
	}
	if bytes := arenaBytes(e.used, of, len(all)); bytes < 0 || e.plan.ArenaBytes < 0 {
		e.plan.ArenaBytes = -1
	} else {
		e.plan.ArenaBytes = max(e.plan.ArenaBytes, bytes)
	}
	return e.slots.since(firstSlot), e.buffers.since(firstBuffer)
}

// typicalBytes guesses a buffer's size, which decides only which buffers share slots.
func (p *planner) typicalBytes(b *buffer) float64 {
	const typicalSize = 64 // between usual batch sizes and usual sequence lengths
	_, bytes := b.bytes.Bounds(func(size int) (lo, hi float64) {
		s := p.module.Sizes[size]
		n := float64(max(s.Min, min(typicalSize, s.Max)))
		return n, n
	})
	return bytes
}
