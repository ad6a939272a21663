package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
)

//go:embed testdata/toy_driver.c
var toyDriver string

// toyBackend is a selective backend with a driver. Its device can only negate, and its code is a count of elements.
type toyBackend struct{}

var _ sdk.Accepter = toyBackend{}

func (toyBackend) Describe(_ context.Context, c sdk.Config, _ sdk.Machine) (*sdk.Description, error) {
	return &sdk.Description{
		Target:  fmt.Sprint(c.Target, "/", c.Precision, "/", c.Options["mood"]),
		Support: ir.Support{Ops: []string{"neg", "abs"}, DTypes: []ir.DType{ir.F32}, Selective: true},
		Driver:  toyDriver,
	}, nil
}

func (toyBackend) Accept(_ context.Context, _ sdk.Config, nodes []*ir.Func) ([]string, error) {
	refusals := make([]string, len(nodes))
	for i, f := range nodes {
		if f.Results[0].Op() != ir.Neg {
			refusals[i] = "it only negates"
		}
	}
	return refusals, nil
}

func (toyBackend) Compile(_ context.Context, job *sdk.Job) (*sdk.Kernel, error) {
	code := job.Func.Results[0].Shape.Elements().String() + "\x00"
	if job.Config.Options["mood"] == "random" {
		code += rand.Text()
	}
	return &sdk.Kernel{Code: []byte(code)}, nil
}
