package actions

import (
	"context"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/passes"
)

// Import reads a model. It needs no backend, so it can run while they are described.
func Import(path string, o importer.Options) (*ir.Module, error) { return onnx.Import(path, o) }

// ErrUnplaced is wrapped by Split's error when no backend takes some node.
var ErrUnplaced = passes.ErrUnplaced

// Split cuts an imported model into partitions, offering each node to the backends in order. It is not cached,
// but what selective backends answer is. Dump, which may be nil, gets the model after each pass.
func (e *Executor) Split(ctx context.Context, m *ir.Module, backends []*Backend, dump func(pass string, m *ir.Module)) (*ir.Module, []passes.Refusal, error) {
	o := passes.Options{Dump: dump}
	for _, b := range backends {
		precision, _ := ir.ParseDType(b.config.Precision)
		o.Backends = append(o.Backends, passes.Backend{
			Name: b.Name, Support: b.Support, Narrow: precision,
			Accept: func(nodes []*ir.Func) ([]string, error) { return e.accept(ctx, b, nodes) },
		})
	}
	return passes.Run(m, o)
}
