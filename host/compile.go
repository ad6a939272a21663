package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/actions/pack"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/ir"
)

// compile gives every unit its kernel, and verifies them all if the user asked.
func (s *session) compile(ctx context.Context, cut *split) error {
	defer s.prepareWeights(ctx, cut)()
	end := s.phase("compile")
	err := s.executor.Compile(ctx, cut.units, s.watcher(&s.summary.Compiled, s.summary.Unique-s.summary.Cached, false))
	end()
	if err != nil || !s.Verify {
		return err
	}
	defer s.phase("verify")()
	return s.executor.Verify(ctx, cut.units, s.watcher(&s.summary.Verified, len(cut.units), true))
}

// prepareWeights hashes the weights on the processors that the compiles leave idle, until stop is called.
func (s *session) prepareWeights(ctx context.Context, cut *split) (stop func()) {
	compiles := s.summary.Unique - s.summary.Cached
	if compiles == 0 || compiles >= s.Jobs {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var hashing sync.WaitGroup
	hashing.Go(func() {
		var weights []*ir.Value
		for _, p := range cut.partitions {
			weights = append(weights, slices.DeleteFunc(slices.Clone(p.Node.Args), func(v *ir.Value) bool { return !v.Const })...)
		}
		pack.Prepare(ctx, s.cache, weights, s.Jobs-compiles)
	})
	return func() {
		cancel()
		hashing.Wait()
	}
}

// watcher reports the compiles of one phase, counts them in done, and records their times for plans to show.
func (s *session) watcher(done *int, total int, again bool) actions.Watcher {
	return func(u *actions.Unit) func(time.Duration) {
		s.send(Compiling{total, u.Label})
		return func(elapsed time.Duration) {
			s.cache.Put(timingKey(u), []byte(elapsed.String()))
			s.update(func() {
				*done++
				s.emit(Compiled{*done, total, u.Label, elapsed, again})
			})
		}
	}
}

// A compile's time has an entry of its own, so that the compile's output stays the same from run to run.
func timingKey(u *actions.Unit) cache.Key {
	return cache.NewKey("timing").With("of", u.Key.ID().String())
}

// compileTime returns how long u took when this machine last compiled it, or 0.
func (s *session) compileTime(u *actions.Unit) time.Duration {
	text, _ := s.cache.Get(timingKey(u))
	elapsed, _ := time.ParseDuration(string(text))
	return elapsed
}
