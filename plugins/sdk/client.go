package sdk

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk/wire"
)

// A Client is the host's end of a running plugin. It is a Backend and an Accepter.
// An error that the backend returned comes back with its text alone; any other is a gRPC status.
type Client struct{ rpc wire.BackendClient }

// Describe implements Backend.
func (c *Client) Describe(ctx context.Context, config Config, machine Machine) (*Description, error) {
	w, err := c.rpc.Describe(ctx, &wire.DescribeRequest{Config: config.encode(), Arch: machine.Arch, CpuFeatures: machine.CPUFeatures})
	if err != nil {
		return nil, plain(err)
	}
	var d Description
	return &d, d.decode(w)
}

// Accept implements Accepter.
func (c *Client) Accept(ctx context.Context, config Config, nodes []*ir.Func) ([]string, error) {
	w, err := c.rpc.Accept(ctx, &wire.AcceptRequest{Config: config.encode(), Functions: encodeFuncs(nodes)})
	return w.GetRefusals(), plain(err)
}

// Compile implements Backend.
func (c *Client) Compile(ctx context.Context, job *Job) (*Kernel, error) {
	unit, err := job.Unit()
	if err != nil {
		return nil, err
	}
	w, err := c.rpc.Compile(ctx, &wire.CompileRequest{Unit: unit, Symbol: job.Symbol, Cc: job.CC, Tools: encodePairs(job.Tools)})
	if err != nil {
		return nil, plain(err)
	}
	var k Kernel
	return &k, k.decode(w)
}

func plain(err error) error {
	if s := status.Convert(err); s.Code() == codes.Unknown {
		return errors.New(s.Message())
	}
	return err
}
