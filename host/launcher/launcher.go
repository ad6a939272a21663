// Package launcher finds backend plugins and runs them as child processes.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
)

// A Plugin is a backend's binary. The first call of a method of sdk.Backend or sdk.Accepter starts its one
// process, which serves concurrent calls until Close.
type Plugin struct {
	path    string
	env     []string
	binary  digest.Snapshot
	digest  digest.Digest
	stop    context.CancelFunc
	once    sync.Once
	start   func()
	started chan struct{} // closed once process and err are set
	process *process
	err     error
}

// Open digests the plugin at path, with c's memory of files, and starts nothing.
func Open(path string, c *cache.Cache) (*Plugin, error) {
	p := &Plugin{path: path, env: environment(), binary: digest.TakeSnapshot(path), started: make(chan struct{})}
	p.binary[path].Settle()
	var err error
	if p.digest, err = c.FileDigest(path); err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.start = func() {
		defer close(p.started)
		if p.process, p.err = startProcess(life, path, p.env); p.err == nil {
			// The stamp is the same before the digest and after the exec, so both met the same bytes.
			p.err = p.binary.Check()
		}
	}
	return p, p.binary.Check()
}

// Digest returns the digest of the binary that answers the calls.
func (p *Plugin) Digest() digest.Digest { return p.digest }

// Environment returns the variables that the process inherits. It also gets a private TMPDIR.
func (p *Plugin) Environment() []string { return p.env }

// Describe implements sdk.Backend.
func (p *Plugin) Describe(ctx context.Context, config sdk.Config, machine sdk.Machine) (*sdk.Description, error) {
	return call(ctx, p, func(c *sdk.Client) (*sdk.Description, error) { return c.Describe(ctx, config, machine) })
}

// Accept implements sdk.Accepter.
func (p *Plugin) Accept(ctx context.Context, config sdk.Config, nodes []*ir.Func) ([]string, error) {
	return call(ctx, p, func(c *sdk.Client) ([]string, error) { return c.Accept(ctx, config, nodes) })
}

// Compile implements sdk.Backend.
func (p *Plugin) Compile(ctx context.Context, job *sdk.Job) (*sdk.Kernel, error) {
	return call(ctx, p, func(c *sdk.Client) (*sdk.Kernel, error) { return c.Compile(ctx, job) })
}

// Close kills the process and all that it started, if it ran.
func (p *Plugin) Close() {
	p.stop()
	p.once.Do(func() {
		p.err = errors.New("the plugin is closed")
		close(p.started)
	})
	<-p.started
	if p.process != nil {
		p.process.end()
	}
}

func call[T any](ctx context.Context, p *Plugin, method func(*sdk.Client) (T, error)) (T, error) {
	var none T
	p.once.Do(func() { go p.start() })
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case <-p.started:
	}
	if p.err != nil {
		return none, p.err
	}
	answer, err := method(p.process.client)
	if err == nil {
		return answer, nil
	}
	if deadline, set := ctx.Deadline(); set && !time.Now().Before(deadline) {
		<-ctx.Done() // gRPC can notice a deadline before the context's timer fires, and the plugin is then not at fault.
	}
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	if s, transport := status.FromError(err); transport {
		err = fmt.Errorf("the plugin %s stopped answering: %s%s", p.path, s.Message(), p.process.end())
	}
	return none, err
}
