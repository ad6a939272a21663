package host

import (
	"context"
	"errors"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/host/launcher"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/plugintest"
	"modelc.dev/modelc/plugins/sdk"
)

// An Installed is a backend that was found.
type Installed struct {
	Name, Path      string
	sdk.Description       // with its default options
	Err             error // why it cannot work
}

// Backends describes every backend that a build could name.
func Backends(ctx context.Context) []Installed {
	var all []Installed
	for _, name := range launcher.Names() {
		found := Installed{Name: name}
		found.Path, _ = launcher.Find(name) // withBackend reports the same error
		found.Err = withBackend(ctx, Options{Backends: []string{name}}, func(_ context.Context, _ *session, b *actions.Backend) error {
			found.Description = b.Description
			return nil
		})
		all = append(all, found)
	}
	return all
}

// Conform runs the conformance kit on the one backend that o names. Its artifacts are built as any other.
func Conform(ctx context.Context, o Options, kit plugintest.Options, report func(plugintest.Result)) error {
	return withBackend(ctx, o, func(ctx context.Context, s *session, b *actions.Backend) error {
		toolchain, err := s.toolchain()
		if err != nil {
			return err
		}
		precision, _ := ir.ParseDType(s.config(b.Name).Precision)
		return plugintest.Run(ctx, plugintest.Subject{
			Executor: s.executor, Backend: b, Toolchain: toolchain, Precision: precision, Jobs: s.Jobs,
			Build: func(ctx context.Context, m *ir.Module, dir string) (built plugintest.Artifact, err error) {
				o := s.Options
				o.Module, o.Name, o.Output = m, "cases", dir
				err = Build(ctx, o, func(e Event) {
					if summary, ok := e.(Summary); ok {
						built = plugintest.Artifact{Library: summary.Library, Symbol: artifact.Symbol(o.name())}
					}
				})
				return built, err
			},
		}, kit, report)
	})
}

// withBackend calls work with the one backend that o names, and no fallback.
func withBackend(ctx context.Context, o Options, work func(context.Context, *session, *actions.Backend) error) error {
	if o.NoFallback = true; len(o.Backends) != 1 {
		return errors.New("name exactly one backend")
	}
	s := newSession(o, nil)
	return s.run(ctx, func(ctx context.Context) error {
		b, err := s.backends[0]()
		if err != nil {
			return err
		}
		return work(ctx, s, b)
	})
}
