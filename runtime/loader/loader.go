// Package loader opens an artifact's shared library and runs it, without cgo.
package loader

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// Status is a modelc_status.
type Status int32

// The ways in which a call can fail.
const (
	BadArgument Status = iota + 1
	BadInput
	BadWeights
	Unsupported
	OutOfMemory
	DeviceFailed
	KernelFailed
)

// An Error is a failure that the artifact reported.
type Error struct {
	Status  Status
	Message string
}

func (e *Error) Error() string { return e.Message }

// Options are those of modelc_load. Zero is the default of each.
type Options struct {
	Weights       string // a weights folder, or an index file in one
	Threads       int
	DeviceOrdinal int
}

// A TensorInfo describes an input or an output.
type TensorInfo struct {
	Name        string
	Type        string  // for people, such as "f32[batch,128]"
	DType       uint8   // numbered as ir.DType
	Shape       []int64 // -1 for a dimension that is known only at run time
	SizedByData bool
}

// An Entry is a function of the model.
type Entry struct {
	Name            string
	Inputs, Outputs []TensorInfo
}

// A Model is a library with its weights loaded. It is safe for concurrent use.
type Model struct {
	Entries []Entry
	Threads int // how many a run uses

	api
	library, handle uintptr
	launches        int
}

// Open loads the model whose modelc_program is symbol in the shared library at path.
// While a library is open, the system gives it again for the same path even if the file has been replaced.
func Open(path, symbol string, o Options) (*Model, error) {
	path, err := filepath.Abs(path) // a bare name would be looked for on the library path
	if err != nil {
		return nil, err
	}
	m := new(Model)
	// The system keeps the reason for a failure with the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if m.library, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL); err != nil {
		return nil, err
	}
	if err := m.open(symbol, o); err != nil {
		return nil, errors.Join(err, purego.Dlclose(m.library))
	}
	return m, nil
}

func (m *Model) open(symbol string, o Options) error {
	if err := m.bind(m.library); err != nil {
		return err
	}
	program, err := purego.Dlsym(m.library, symbol)
	if err != nil {
		return err
	}
	options := cOptions{threads: saturate(o.Threads), deviceOrdinal: saturate(o.DeviceOrdinal)}
	if o.Weights != "" {
		if options.weights, err = unix.BytePtrFromString(o.Weights); err != nil {
			return fmt.Errorf("weights path %q: %w", o.Weights, err)
		}
	}
	var e cError
	if err := e.check(m.load(program, &options, &m.handle, &e)); err != nil {
		return err
	}
	info := m.describe(m.handle)
	m.Threads, m.launches = int(info.threads), int(info.launchCount)
	for _, entry := range unsafe.Slice(info.entries, info.entryCount) {
		m.Entries = append(m.Entries, Entry{
			unix.BytePtrToString(entry.name),
			tensorInfos(entry.inputs, entry.inputCount), tensorInfos(entry.outputs, entry.outputCount),
		})
	}
	return nil
}

// saturate keeps a number that is too large for C from wrapping to one that the runtime would accept.
func saturate(n int) int32 { return int32(max(math.MinInt32, min(n, math.MaxInt32))) }

// Close unloads the model and its library. Close its calls first.
func (m *Model) Close() error {
	if m.handle == 0 {
		return nil
	}
	m.unload(m.handle)
	m.handle = 0
	return purego.Dlclose(m.library)
}

// Run runs Entries[entry] once. Inputs and outputs are in the entry's order.
func (m *Model) Run(entry int, inputs []Tensor) ([]Tensor, error) {
	c, err := m.Prepare(entry, inputs)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := c.Run(); err != nil {
		return nil, err
	}
	return c.Outputs(), nil
}
