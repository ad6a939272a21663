package sdk

import (
	"context"
	"math"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"modelc.dev/modelc/plugins/sdk/wire"
)

// Handshake carries the protocol's major version. It changes when the messages, the IR's text form or the
// kernel or driver ABI change in a way that an older plugin would misread.
var Handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "MODELC_PLUGIN", MagicCookieValue: "backend"}

// PluginName is the name under which a launcher gets the Client.
const PluginName = "backend"

// Plugins returns the go-plugin set for serving backend, or, given nil, for connecting to one.
func Plugins(backend Backend) plugin.PluginSet {
	return plugin.PluginSet{PluginName: &grpcPlugin{backend: backend}}
}

// Serve answers the host that started this process, and returns when that is done with it.
// Nothing may be written to standard output before.
func Serve(backend Backend) {
	holdLifeline()
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: Handshake,
		Plugins:         Plugins(backend),
		Logger:          hclog.NewNullLogger(),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(math.MaxInt32), grpc.UnaryInterceptor(recoverPanics))...)
		},
	})
}

type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	backend Backend
}

func (p *grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	wire.RegisterBackendServer(s, server{backend: p.backend})
	return nil
}

func (p *grpcPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return &Client{wire.NewBackendClient(conn)}, nil
}
