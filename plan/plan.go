// Package plan turns a partitioned module into the data that an artifact's runtime follows: steps, size
// arithmetic and buffer slots. It also writes the two things that tie a plan to the rest of an artifact, which are
// the index of a weights folder and the assembly text that links kernels to it.
//
// The binary formats are defined in runtime/c/format.h.
package plan

import "modelc.dev/modelc/ir"

// A Kernel is what a plan needs to know of a compiled partition.
type Kernel struct {
	// Symbol identifies the code. For the host, it is the name that the object file defines.
	Symbol string
	// Device is the name of the backend whose driver runs the kernel, or empty if it is an object file for the host.
	Device string
	// Scratch and ThreadScratch are in bytes, over the partition's own sizes.
	Scratch, ThreadScratch ir.Dim
	// Recipes has an item, which may be nil, for each weight parameter.
	Recipes []*ir.Func
}

// Options are what Build needs besides the module.
type Options struct {
	// Kernel returns the kernel that a launch runs.
	Kernel func(ir.Launch) Kernel
	// CPUFeatures are checked at load time. They are named as for __builtin_cpu_supports.
	CPUFeatures []string
}

// A Plan is a module ready to be linked.
type Plan struct {
	// Bytes depend on no weight's value, and on no name but those of entries, inputs, outputs, sizes and devices.
	Bytes []byte
	// Kernels are the distinct kernels, and Devices the distinct devices besides the host, in order of first use.
	Kernels []Kernel
	Devices []string
	// Weights has one item for each use of a constant, even where they are equal.
	Weights []Weight
	Layout  Layout
	// IndexName is the index that the library opens in its own weights folder. It differs for models that differ
	// in more than their weights' values, so an old library and a new one each find their own weights while a build
	// replaces one by the other. In any other folder, a library opens runtime.CurrentIndex.
	IndexName string
	// Launches are in the order of the steps, which is how a profile numbers them.
	Launches []Launch
	// ArenaBytes is the memory that a context needs for intermediate values and scratch, on all devices together
	// and without the scratch of each thread. It is -1 if that depends on sizes.
	ArenaBytes int64
}

// A Weight is a tensor that the weights folder must supply.
type Weight struct {
	Value  *ir.Value // Const, and depends on no parameter
	Recipe *ir.Func  // gives what is stored from Value; nil stores Value itself
}

// Type returns the type of what is stored.
func (w Weight) Type() ir.Type {
	if w.Recipe != nil {
		return w.Recipe.Results[0].Type
	}
	return w.Value.Type
}

// Bytes returns the size of what is stored.
func (w Weight) Bytes() int64 {
	n, _ := w.Type().Bytes().Const()
	return n
}

// A Launch is one place where the plan runs a kernel. A function that is called twice has its launches listed twice.
type Launch struct {
	Entry  int      // index into the module's entries
	Node   *ir.Node // its Op is an ir.Launch
	Kernel int      // index into Kernels
}

// Build plans a module whose functions hold only Launch, Reshape, Call, If, While, Measure and Const nodes.
// It takes time in proportion to the nodes, counting a function once for each call of it.
func Build(m *ir.Module, o Options) (*Plan, error) {
	var p *Plan
	err := ir.Try(func() { p = build(m, o) })
	return p, err
}
