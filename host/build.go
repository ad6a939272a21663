// Package host runs one build from end to end, and reports on it through a stream of events.
package host

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/actions/link"
	"modelc.dev/modelc/actions/pack"
	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/host/explain"
	"modelc.dev/modelc/plan"
	"modelc.dev/modelc/runtime"
)

// Build compiles a model into the folder o.Output. Unless it succeeds, the artifact that was there stays as it was.
// The last event that emit gets is a Summary. Emit may be nil.
func Build(ctx context.Context, o Options, emit func(Event)) error {
	o.Output = artifact.Locate(o.Output)
	s := newSession(o, emit)
	err := s.run(ctx, s.build)
	if s.summary.OK = err == nil; err != nil {
		s.summary.Error = err.Error()
	}
	s.summary.Seconds, s.summary.PeakHeapBytes = seconds(s.began), mappedBytes()
	s.send(s.summary)
	return err
}

func (s *session) build(ctx context.Context) error {
	if s.unchanged() {
		if s.Explain {
			s.explained(explain.Compare(nil, nil, nil))
		}
		return s.review(&split{})
	}
	// The runtime is the longest compile and needs nothing from the model, so it starts first.
	runtimeObject := s.object(ctx, "runtime", actions.Source{Files: runtime.Sources(), Main: runtime.Main, Flags: runtime.Flags()})
	cut, err := s.split(ctx, nil)
	if err != nil {
		return err
	}
	if err := s.review(cut); err != nil {
		return err
	}
	drivers := s.drivers(ctx, cut)
	if err := s.compile(ctx, cut); err != nil {
		return err
	}
	end := s.phase("plan")
	p, err := cut.plan()
	end()
	if err != nil {
		return fmt.Errorf("%s: %w", s.Model, err)
	}

	name := s.name()
	end = s.phase("lock") // waits for any other build into the folder
	folder, err := artifact.Open(ctx, s.Output, name)
	end()
	if err != nil {
		return fmt.Errorf("opening the output folder: %w", err)
	}
	defer folder.Close()
	contents := artifact.Contents{Module: cut.module, Targets: cut.targets(), IndexName: p.IndexName}
	for _, launch := range p.Launches {
		contents.Launches = append(contents.Launches, launch.Node)
	}
	group, running := errgroup.WithContext(ctx)
	var shards digest.Snapshot
	group.Go(func() (err error) {
		shards, err = s.pack(running, p, folder.Weights(), &contents)
		return err
	})
	group.Go(func() error {
		in, err := s.linkInput(name, cut, p, runtimeObject, drivers)
		if err != nil {
			return err
		}
		defer s.phase("link")()
		libraries, err := link.Run(running, s.cache, in)
		if err == nil {
			contents.Shared, contents.Static = libraries.Shared, libraries.Static
		}
		return err
	})
	if err := cmp.Or(s.files.explain(group.Wait()), ctx.Err()); err != nil {
		return err
	}
	defer s.phase("publish")()
	if _, err := folder.Commit(contents); err != nil {
		return err
	}
	if old := folder.Held(); old != "" && old != name {
		s.send(Warning{fmt.Sprintf("%s has replaced %q in %s, whose files a later build will remove; to have both, give each its own folder", name, old, s.Output)})
	}
	s.remember(cut)
	s.update(func() { s.summary.Library = filepath.Join(s.Output, "lib"+name+".so") })
	s.leaveReceipt(folder, shards)
	return nil
}

// pack adds the weights to contents, and returns the stamps of their shards.
func (s *session) pack(ctx context.Context, p *plan.Plan, dir string, contents *artifact.Contents) (digest.Snapshot, error) {
	defer s.phase("pack")()
	packed, err := pack.Run(ctx, p, pack.Options{Dir: dir, Jobs: s.Jobs, Cache: s.cache})
	if err != nil {
		return nil, err
	}
	s.update(func() { s.summary.PackedBytes = packed.WrittenBytes })
	for _, shard := range packed.Index.Shards {
		contents.Shards = append(contents.Shards, shard.Name)
	}
	contents.Index, err = packed.Index.Encode()
	return packed.Files, err
}
