// Package gpu is the backend for NVIDIA GPUs. It compiles the CUDA that codegen/cuda prints with NVRTC, which needs
// no GPU, and supplies the driver through which an artifact runs the result.
package gpu

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"modelc.dev/modelc/codegen/cuda"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
)

// Backend implements sdk.Backend.
type Backend struct{}

// The names of the tools in a Description and a Job.
const (
	NVRTCTool    = "nvrtc"
	BuiltinsTool = "nvrtc-builtins"
)

func optionsOf(config sdk.Config) (cuda.Options, error) {
	precision, _ := ir.ParseDType(cmp.Or(config.Precision, "f32"))
	if precision != ir.F32 && precision != ir.F16 && precision != ir.BF16 {
		return cuda.Options{}, fmt.Errorf("precision %s is not supported; use f32, f16 or bf16", config.Precision)
	}
	if len(config.Options) > 0 {
		return cuda.Options{}, fmt.Errorf("unknown option %q; this backend has none", slices.Min(slices.Collect(maps.Keys(config.Options))))
	}
	archs, err := parseTarget(config.Target)
	return cuda.Options{Archs: archs, Precision: precision}, err
}

// Describe implements sdk.Backend.
func (Backend) Describe(_ context.Context, config sdk.Config, _ sdk.Machine) (*sdk.Description, error) {
	options, err := optionsOf(config)
	if err != nil {
		return nil, err
	}
	path, err := findNVRTC()
	if err != nil {
		return nil, err
	}
	compiler, err := openNVRTC(path)
	if err != nil {
		return nil, err
	}
	for _, arch := range options.Archs {
		if !slices.Contains(compiler.archs, arch) {
			return nil, fmt.Errorf("NVRTC %d.%d at %s has no target %s; it has %s",
				compiler.major, compiler.minor, path, formatTarget(arch), formatTarget(compiler.archs...))
		}
	}
	return &sdk.Description{
		Target:    formatTarget(options.Archs...),
		Tools:     map[string]string{NVRTCTool: path, BuiltinsTool: compiler.builtins},
		Driver:    DriverSource(),
		LinkFlags: []string{"-ldl"}, // a part of libc from glibc 2.34 on
		Support: ir.Support{
			Ops:    append(ir.Primitives(), "sigmoid", "gelu", "softmax", "layer_norm", "linear", "attention"),
			DTypes: []ir.DType{ir.Bool, ir.I8, ir.I16, ir.I32, ir.I64, ir.U8, ir.U16, ir.U32, ir.U64, ir.F16, ir.BF16, ir.F32, ir.F64},
			Fuses:  []ir.Class{ir.ClassSource, ir.ClassElementwise, ir.ClassView, ir.ClassMove, ir.ClassReduction, ir.ClassContraction, ir.ClassSerial},
		},
	}, nil
}

// Compile implements sdk.Backend.
func (Backend) Compile(_ context.Context, job *sdk.Job) (*sdk.Kernel, error) {
	options, err := optionsOf(job.Config)
	if err != nil {
		return nil, err
	}
	k, err := cuda.Generate(job.Func, options)
	if err != nil {
		return nil, err
	}
	compiler, err := openNVRTC(job.Tools[NVRTCTool])
	if err != nil {
		return nil, err
	}
	images, err := compiler.images(k.Source, options.Archs)
	if err != nil {
		return nil, err
	}
	return &sdk.Kernel{Code: encode(images, k.Launches), Scratch: k.Scratch, Recipes: k.Recipes}, nil
}
