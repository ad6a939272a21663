package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/cpu"
	"modelc.dev/modelc/plugins/sdk"
)

// badBackend is the CPU backend with a different fault for each of several ops.
type badBackend struct{ cpu.Backend }

func (bad badBackend) Compile(ctx context.Context, job *sdk.Job) (*sdk.Kernel, error) {
	kernel := func(body string) (*sdk.Kernel, error) {
		source := fmt.Appendf(nil, "int %s(void *call) { %s }", job.Symbol, body)
		code, err := job.CC.Object(ctx, map[string][]byte{"kernel.c": source}, "kernel.c")
		return &sdk.Kernel{Code: code}, err
	}
	replace := func(with func(b *ir.Builder, args []*ir.Value) *ir.Value) {
		job.Func = ir.Rewrite(job.Func, func(b *ir.Builder, _ *ir.Node, args []*ir.Value) []*ir.Value { return []*ir.Value{with(b, args)} })
	}
	op := ir.Name(job.Func.Results[0].Op())
	switch op {
	case "abs":
		return nil, errors.New("out of registers")
	case "floor":
		return kernel("__builtin_trap();")
	case "ceil":
		return kernel("for (;;) {}")
	case "sub":
		replace(func(b *ir.Builder, args []*ir.Value) *ir.Value { return b.Apply(ir.Add, args...) })
	case "check_index":
		replace(func(b *ir.Builder, args []*ir.Value) *ir.Value {
			length := b.Like(args[0], 50)
			return b.Apply(ir.Rem, b.Apply(ir.Add, args[0], length), length)
		})
	}
	k, err := bad.Backend.Compile(ctx, job)
	if err == nil && op == "linear" {
		k.Code = fmt.Append(k.Code, rand.Uint64())
	}
	return k, err
}
