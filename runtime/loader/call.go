package loader

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// A Tensor is dense, row-major and little-endian.
type Tensor struct {
	DType uint8 // numbered as ir.DType
	Shape []int64
	Data  []byte
}

// A LaunchTime is how often one of the plan's launches ran, and how long that took in all.
type LaunchTime struct {
	Calls int64
	Time  time.Duration
}

// A Call is an entry with its inputs, outputs and context in place, so that running it again costs only the run.
// It is not safe for concurrent use.
type Call struct {
	model           *Model
	context         uintptr
	entry           int
	inputs, outputs []cTensor
	buffers         [][]byte
	failure         cError
}

// Prepare checks inputs against Entries[entry] and copies them into a new Call.
func (m *Model) Prepare(entry int, inputs []Tensor) (*Call, error) {
	if entry < 0 || entry >= len(m.Entries) {
		return nil, fmt.Errorf("there is no entry %d: the model has %d", entry, len(m.Entries))
	}
	info := m.Entries[entry]
	if len(inputs) != len(info.Inputs) {
		return nil, fmt.Errorf("entry %q takes %d inputs, not %d", info.Name, len(info.Inputs), len(inputs))
	}
	c := &Call{model: m, entry: entry, inputs: make([]cTensor, len(inputs)), outputs: make([]cTensor, len(info.Outputs))}
	if err := c.prepare(inputs); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Call) prepare(inputs []Tensor) error {
	m, e := c.model, &c.failure
	if err := e.check(m.contextCreate(m.handle, 0, &c.context, e)); err != nil {
		return err
	}
	for i, t := range inputs {
		in := &c.inputs[i]
		*in = cTensor{bytes: uintptr(len(t.Data)), dtype: int32(t.DType), rank: saturate(len(t.Shape))}
		copy(in.shape[:], t.Shape)
		if err := c.allocate(in); err != nil {
			return err
		}
		copy(unsafe.Slice(in.data, in.bytes), t.Data)
	}
	status := m.outputShapes(c.context, int32(c.entry), unsafe.SliceData(c.inputs), unsafe.SliceData(c.outputs), e)
	if err := e.check(status); err != nil {
		return err
	}
	for i := range c.outputs {
		if err := c.allocate(&c.outputs[i]); err != nil {
			return err
		}
	}
	return nil
}

// allocate maps t's memory. Unlike Go's own, it is aligned for any vector, and too much of it is an error.
func (c *Call) allocate(t *cTensor) error {
	if t.bytes == 0 {
		return nil
	}
	buffer, err := unix.Mmap(-1, 0, int(t.bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("allocating a tensor of %d bytes: %w", t.bytes, err)
	}
	c.buffers, t.data = append(c.buffers, buffer), &buffer[0]
	return nil
}

// Run runs the call.
func (c *Call) Run() error {
	status, _, _ := purego.SyscallN(c.model.run, c.context, uintptr(c.entry),
		uintptr(unsafe.Pointer(unsafe.SliceData(c.inputs))), uintptr(unsafe.Pointer(unsafe.SliceData(c.outputs))),
		uintptr(unsafe.Pointer(&c.failure)))
	return c.failure.check(Status(status))
}

// Profile runs the call the given number of times, and returns the totals for each of the plan's launches.
func (c *Call) Profile(runs int) ([]LaunchTime, error) {
	times := make([]LaunchTime, c.model.launches)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(unsafe.SliceData(times))
	c.model.profile(c.context, unsafe.SliceData(times))
	defer c.model.profile(c.context, nil)
	for range runs {
		if err := c.Run(); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// Outputs returns copies of the outputs of the last run, which must have succeeded.
func (c *Call) Outputs() []Tensor {
	outputs := make([]Tensor, len(c.outputs))
	for i, t := range c.outputs {
		outputs[i] = Tensor{uint8(t.dtype), slices.Clone(t.shape[:t.rank]), bytes.Clone(unsafe.Slice(t.data, t.bytes))}
	}
	return outputs
}

// Close frees the call's memory.
func (c *Call) Close() {
	c.model.contextDestroy(c.context)
	for _, buffer := range c.buffers {
		_ = unix.Munmap(buffer) // fails only for memory that is not mapped
	}
	c.context, c.buffers, c.outputs = 0, nil, nil
}
