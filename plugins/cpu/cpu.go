// Package cpu is the CPU backend. It compiles the C that codegen/cpu prints with the host's C compiler.
package cpu

import (
	"context"
	"fmt"
	"maps"
	"slices"

	gen "modelc.dev/modelc/codegen/cpu"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
)

// Backend implements sdk.Backend.
type Backend struct{}

// Describe implements sdk.Backend.
func (Backend) Describe(_ context.Context, config sdk.Config, machine sdk.Machine) (*sdk.Description, error) {
	t, err := resolveTarget(config.Target, machine)
	switch {
	case err != nil:
		return nil, err
	case len(config.Options) > 0:
		return nil, fmt.Errorf("unknown option %q; this backend has none", slices.Min(slices.Collect(maps.Keys(config.Options))))
	case config.Precision != "" && config.Precision != "f32":
		return nil, fmt.Errorf("precision %s is not supported; use f32", config.Precision)
	}
	return &sdk.Description{Target: t.name, CPUFeatures: t.features, UsesCC: true, Support: ir.Support{
		Ops:    append(ir.Primitives(), "sigmoid", "gelu", "softmax", "layer_norm", "linear", "attention"),
		DTypes: []ir.DType{ir.Bool, ir.I8, ir.I16, ir.I32, ir.I64, ir.U8, ir.U16, ir.U32, ir.U64, ir.F32, ir.F64},
		Fuses:  []ir.Class{ir.ClassSource, ir.ClassElementwise, ir.ClassView, ir.ClassMove, ir.ClassReduction, ir.ClassContraction, ir.ClassSerial},
	}}, nil
}

// flags allow fused multiply-add and nothing else that changes a result.
var flags = []string{"-std=gnu11", "-O2", "-w", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fvisibility=hidden"}

// Compile implements sdk.Backend.
func (Backend) Compile(ctx context.Context, job *sdk.Job) (*sdk.Kernel, error) {
	t, err := findTarget(job.Config.Target)
	if err != nil {
		return nil, err
	}
	k, err := gen.Generate(job.Func, job.Symbol, t.machine)
	if err != nil {
		return nil, err
	}
	const file = "kernel.c"
	object, err := job.CC.Object(ctx, map[string][]byte{file: []byte(k.Source)}, file, slices.Concat(flags, t.flags)...)
	if err != nil {
		return nil, err
	}
	return &sdk.Kernel{Code: object, Scratch: k.Scratch, ThreadScratch: k.ThreadScratch, Recipes: k.Recipes}, nil
}
