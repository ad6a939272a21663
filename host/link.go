package host

import (
	"context"
	"fmt"
	"slices"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/actions/link"
	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plan"
	"modelc.dev/modelc/runtime"
)

// plan lays out the steps of a model whose units are all compiled.
func (cut *split) plan() (*plan.Plan, error) {
	type code struct {
		backend string
		f       *ir.Func
	}
	units := make(map[code]*actions.Unit, len(cut.partitions))
	for _, p := range cut.partitions {
		units[code{p.Backend.Name, p.Node.Op.(ir.Launch).Func}] = p.Unit
	}
	o := plan.Options{Kernel: func(launch ir.Launch) plan.Kernel {
		u := units[code{launch.Backend, launch.Func}]
		k := plan.Kernel{Symbol: u.Symbol, Scratch: u.Kernel.Scratch, ThreadScratch: u.Kernel.ThreadScratch, Recipes: u.Kernel.Recipes}
		if u.Backend.Driver != "" {
			k.Device = u.Backend.Name
		}
		return k
	}}
	for _, b := range cut.backends() {
		o.CPUFeatures = append(o.CPUFeatures, b.CPUFeatures...)
	}
	slices.Sort(o.CPUFeatures)
	o.CPUFeatures = slices.Compact(o.CPUFeatures)
	return plan.Build(cut.module, o)
}

// A pendingObject waits for an object file.
type pendingObject func() ([]byte, error)

// object starts to compile source.
func (s *session) object(ctx context.Context, what string, source actions.Source) pendingObject {
	return async(s, func() ([]byte, error) {
		toolchain, err := s.toolchain()
		if err != nil {
			return nil, err
		}
		defer s.phase("runtime")()
		object, err := s.executor.Object(ctx, toolchain, source)
		if err != nil {
			return nil, fmt.Errorf("compiling the %s: %w", what, err)
		}
		return object, nil
	})
}

type driver struct {
	backend, symbol string
	object          pendingObject
}

// drivers starts to compile the drivers of the backends in use. A driver's symbol follows from its source,
// so models in one program share a driver only if it is the same.
func (s *session) drivers(ctx context.Context, cut *split) []driver {
	var drivers []driver
	for _, b := range cut.backends() {
		if b.Driver == "" {
			continue
		}
		const main = "driver.c"
		symbol := "modelc_driver_" + cache.NewKey("driver").With("backend", b.Name).
			WithDigest("source", digest.Of([]byte(runtime.DriverHeader+b.Driver))).ID().String()
		drivers = append(drivers, driver{b.Name, symbol, s.object(ctx, "driver of backend "+b.Name, actions.Source{
			Files: map[string][]byte{main: []byte(b.Driver), "driver.h": []byte(runtime.DriverHeader)},
			Main:  main,
			Flags: []string{"-O2", "-D" + runtime.DriverMacro + "=" + symbol},
		})})
	}
	return drivers
}

// linkInput waits for the runtime and the drivers, and gathers all that goes into the libraries.
func (s *session) linkInput(name string, cut *split, p *plan.Plan, runtimeObject pendingObject, drivers []driver) (link.Input, error) {
	linkage := plan.Linkage{
		Symbol: artifact.Symbol(name), Weights: artifact.WeightsDir(name), PlanFile: "plan.bin",
		CodeFiles: map[string]string{}, Drivers: map[string]string{},
	}
	in := link.Input{
		Name: name, Includes: map[string][]byte{linkage.PlanFile: p.Bytes},
		CC: cut.toolchain.CC, Toolchain: cut.toolchain.Link, Unchanged: cut.toolchain.Check,
	}
	object, err := runtimeObject()
	if err != nil {
		return in, err
	}
	in.Runtime = [][]byte{object}
	for _, u := range cut.units {
		if u.Backend.Driver == "" {
			in.Objects = append(in.Objects, u.Kernel.Code)
			continue
		}
		file := u.Symbol + ".bin"
		linkage.CodeFiles[u.Symbol], in.Includes[file] = file, u.Kernel.Code
	}
	for _, d := range drivers {
		if object, err = d.object(); err != nil {
			return in, err
		}
		linkage.Drivers[d.backend] = d.symbol
		in.Objects = append(in.Objects, object)
	}
	for _, b := range cut.backends() {
		in.Flags = append(in.Flags, b.LinkFlags...)
	}
	in.Assembly, err = p.Assembly(linkage)
	return in, err
}
