package sdk

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk/wire"
)

// server answers the protocol's calls with a Backend.
type server struct {
	wire.UnimplementedBackendServer
	backend Backend
}

func (s server) Describe(ctx context.Context, r *wire.DescribeRequest) (*wire.Description, error) {
	d, err := s.backend.Describe(ctx, decodeConfig(r.GetConfig()), Machine{r.GetArch(), r.GetCpuFeatures()})
	if err != nil {
		return nil, err
	}
	return d.encode(), nil
}

func (s server) Accept(ctx context.Context, r *wire.AcceptRequest) (*wire.AcceptResponse, error) {
	accepter, ok := s.backend.(Accepter)
	if !ok {
		return nil, errors.New("the backend is selective but has no Accept method")
	}
	nodes, err := decodeFuncs(r.GetFunctions())
	if err != nil {
		return nil, err
	}
	refusals, err := accepter.Accept(ctx, decodeConfig(r.GetConfig()), nodes)
	return &wire.AcceptResponse{Refusals: refusals}, err
}

func (s server) Compile(ctx context.Context, r *wire.CompileRequest) (*wire.Kernel, error) {
	var unit wire.Unit
	if err := proto.Unmarshal(r.GetUnit(), &unit); err != nil {
		return nil, err
	}
	f, err := ir.Parse(unit.GetFunction())
	if err != nil {
		return nil, err
	}
	k, err := s.backend.Compile(ctx, &Job{decodeConfig(unit.GetConfig()), f, r.GetSymbol(), r.GetCc(), decodePairs(r.GetTools())})
	if err != nil {
		return nil, err
	}
	return k.encode(), nil
}

// recoverPanics makes a panic fail one call instead of every call in flight.
func recoverPanics(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("a bug in the backend: %v\n%s", r, debug.Stack())
		}
	}()
	return handle(ctx, request)
}
