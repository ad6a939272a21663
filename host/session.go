package host

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/cpuid/v2"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/host/launcher"
	"modelc.dev/modelc/plugins/sdk"
	"modelc.dev/modelc/runtime/cc"
)

// A session is the state of one Build or Plan.
type session struct {
	Options
	began     time.Time
	cache     *cache.Cache
	executor  *actions.Executor
	files     modelFiles
	toolchain func() (*actions.Toolchain, error)
	backends  []func() (*actions.Backend, error)

	background sync.WaitGroup

	mu      sync.Mutex // guards what follows
	emit    func(Event)
	plugins []*launcher.Plugin
	summary Summary
}

func newSession(o Options, emit func(Event)) *session {
	if o.Jobs == 0 {
		o.Jobs = runtime.GOMAXPROCS(0)
	}
	if emit == nil {
		emit = func(Event) {}
	}
	return &session{Options: o, began: time.Now(), cache: cache.Default(), emit: emit, summary: Summary{Backends: map[string]int{}, Phases: map[string]float64{}}}
}

// run finds the tools, starts to learn what they are, and calls work. Nothing of the session outlives it.
func (s *session) run(ctx context.Context, work func(context.Context) error) error {
	running, cancel := context.WithCancel(ctx)
	closeRemote, err := s.openRemote(ctx)
	if err == nil {
		err = s.start(running)
	}
	if err == nil {
		err = work(running)
	}
	cancel()
	s.background.Wait()
	for _, p := range s.plugins {
		p.Close()
	}
	s.files.close()
	closeRemote()
	if err := s.cache.Close(); err != nil {
		s.send(Warning{fmt.Sprintf("the cache cannot be kept under its limit: %v", err)})
	}
	if err := s.cache.WriteErr(); err != nil {
		s.send(Warning{fmt.Sprintf("the cache cannot be written, so the next build will repeat this one's work: %v", err)})
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func (s *session) start(ctx context.Context) error {
	if err := s.Check(); err != nil {
		return err
	}
	var damage sync.Once
	s.executor = actions.NewExecutor(s.cache, s.Jobs, func(reason error) {
		damage.Do(func() { s.send(Warning{fmt.Sprintf("redoing what the cache has lost: %v", reason)}) })
	})
	compiler, err := cc.Find(s.CC)
	if err != nil {
		return err
	}
	machine := thisMachine()
	for _, name := range s.Options.backends() {
		path, err := launcher.Find(name)
		if err != nil {
			return err
		}
		s.backends = append(s.backends, async(s, func() (*actions.Backend, error) {
			defer s.phase("describe")()
			plugin, err := launcher.Open(path, s.cache)
			if err != nil {
				return nil, err
			}
			s.update(func() { s.plugins = append(s.plugins, plugin) })
			return s.executor.Describe(ctx, name, plugin, s.config(name), machine)
		}))
	}
	s.toolchain = async(s, func() (*actions.Toolchain, error) {
		defer s.phase("toolchain")()
		return s.executor.Toolchain(ctx, compiler, machine)
	})
	return nil
}

func thisMachine() sdk.Machine {
	features := cpuid.CPU.FeatureSet()
	for i, name := range features {
		features[i] = strings.ToLower(name)
	}
	slices.Sort(features)
	return sdk.Machine{Arch: runtime.GOARCH, CPUFeatures: features}
}

func (s *session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *session) send(e Event) { s.update(func() { s.emit(e) }) }

// phase returns a function that adds the time until it is called to the named phase.
func (s *session) phase(name string) (end func()) {
	began := time.Now()
	s.send(Phase{Name: name})
	return func() {
		s.update(func() {
			s.summary.Phases[name] += seconds(began)
			s.emit(Phase{name, true})
		})
	}
}

// async starts work, and returns the function that waits for it.
func async[T any](s *session, work func() (T, error)) func() (T, error) {
	wait := sync.OnceValues(work)
	s.background.Go(func() { _, _ = wait() })
	return wait
}
