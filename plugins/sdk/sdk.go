// Package sdk is what a backend is written against: implement Backend and call Serve from the main function
// of a binary named modelc-backend-NAME.
package sdk

import (
	"context"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime/cc"
)

// A Backend compiles partitions. Its methods are called concurrently, and their answers are cached,
// so each must follow from its arguments and the declared tools alone.
type Backend interface {
	// Describe resolves the target, finds the tools and says what the backend takes.
	Describe(ctx context.Context, config Config, machine Machine) (*Description, error)
	// Compile compiles one partition. It may not decline one whose nodes were accepted.
	Compile(ctx context.Context, job *Job) (*Kernel, error)
}

// An Accepter is a Backend whose Support is Selective.
type Accepter interface {
	// Accept gets functions of one node each, and returns for each the reason to refuse it, or "".
	Accept(ctx context.Context, config Config, nodes []*ir.Func) (refusals []string, err error)
}

// Config is what the user chose for one backend.
type Config struct {
	// Target is as the user typed it, or empty, in Describe. Everywhere else it is what Describe resolved.
	Target    string
	Precision string // f32, f16, bf16 or int8
	Options   map[string]string
}

// Machine is the build machine. It serves only to resolve a target such as "native".
type Machine struct {
	Arch        string   // as GOARCH spells it
	CPUFeatures []string // lower case, as klauspost/cpuid names them
}

// A Description is a backend's answer for one Config.
type Description struct {
	// Target must name everything that the code depends on: it goes into keys, and the Machine does not.
	Target string
	ir.Support
	// CPUFeatures are what the code needs of the CPU that runs it, as __builtin_cpu_supports names them.
	// Loading checks them.
	CPUFeatures []string
	// Tools maps a name to the absolute path of each file that compiling depends on.
	// Their digests go into every key.
	Tools map[string]string
	// UsesCC asks for the host's C compiler in each Job, and for its identity in every key.
	UsesCC bool
	// Driver is the C source of the backend's driver (see runtime/c/driver.h). If it is empty, kernels are
	// object files that follow the kernel ABI (see runtime/c/kernel.h).
	Driver string
	// LinkFlags are passed when linking an artifact that uses the backend.
	LinkFlags []string
}

// A Job is one partition to compile.
type Job struct {
	Config Config
	// Func's weight parameters are marked Const. It holds no Weight and no op of ClassControl.
	Func *ir.Func
	// Symbol is the only global name that an object file may define: that of its modelc_kernel.
	Symbol string
	CC     cc.Compiler
	Tools  map[string]string // as in the Description
}

// A Kernel is a compiled partition.
type Kernel struct {
	// Code is an object file, or whatever the backend's driver loads.
	Code []byte
	// Scratch and ThreadScratch are the bytes of temporary memory that a call needs, in all and for each
	// thread, over the partition's sizes.
	Scratch, ThreadScratch ir.Dim
	// Recipes has an item for each weight parameter, in order: a function from that weight to the tensor
	// that the code expects in its place, or nil to leave it as it is.
	Recipes []*ir.Func
}
