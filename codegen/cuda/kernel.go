// Package cuda prints a partition as CUDA C++ that includes no header, and lists the launches that run it.
//
// Results are the same from run to run: no sum depends on the order in which blocks finish.
package cuda

import "modelc.dev/modelc/ir"

// Alignment is the number of bytes to which every operand, and the scratch memory, must be aligned.
const Alignment = 16

// Options say what code is wanted.
type Options struct {
	// Archs are the compute capabilities that the source will be compiled for, as in 80 for sm_80, which is the
	// lowest. Compiled as sm_90a, it uses Hopper's warpgroup products.
	Archs []int
	// Precision is F32, or the type to which the operands of contractions are rounded: F16 or BF16.
	Precision ir.DType
}

// A Kernel is generated source, with what it expects of its caller. See sdk.Kernel.
type Kernel struct {
	Source   string
	Sizes    int       // how many sizes each launch takes
	Launches []*Launch // in order, on one stream
	Scratch  ir.Dim
	Recipes  []*ir.Func
}

// A Launch runs an extern "C" __global__ function of the source. Every such function takes a pointer for each of
// the partition's parameters and results, the scratch memory, a pointer to an int that it sets to 1 if it meets
// an index out of range, and a long long for each size.
//
// From sm_90 on, a function waits for the launch before it by itself, so it may be launched with programmatic
// stream serialisation. Until it has waited, it reads nothing but weights.
type Launch struct {
	Name    string
	Blocks  ir.Dim // along x; a launch of none is skipped
	Threads int64  // along x, a multiple of 32
	Shared  int64  // bytes of dynamic shared memory
}
