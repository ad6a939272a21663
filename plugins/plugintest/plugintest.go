// Package plugintest is the conformance kit. It builds generated functions with one backend, runs them in a child
// process, and compares the results with the reference evaluator's. See docs/conformance.md.
package plugintest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/ir"
)

// A Subject is the backend under test, with what it takes to build for it.
type Subject struct {
	Executor  *actions.Executor
	Backend   *actions.Backend
	Toolchain *actions.Toolchain
	Precision ir.DType // as the backend is configured
	Jobs      int      // how many cases to prepare at once
	// Build makes an artifact in dir with that backend alone, and with the executor's cache.
	Build func(ctx context.Context, m *ir.Module, dir string) (Artifact, error)
}

// An Artifact is what loader.Open needs.
type Artifact struct{ Library, Symbol string }

// MaxRandom is the most random cases in one run, which would take hours.
const MaxRandom = 1_000_000

// Options choose the cases.
type Options struct {
	Seed    uint64         // with its name, it decides a case's function and data
	Random  int            // how many random functions follow the fixed cases
	Match   *regexp.Regexp // of the names to take; nil takes all
	Timeout time.Duration  // for loading an artifact, and for each run
	Worker  []string       // the command line of a program that calls Work with one more argument
}

// A Result is the verdict on one case.
type Result struct {
	Name     string
	Func     *ir.Func // nil if the failure is that of a whole artifact
	Declined bool     // the backend does not claim to take it
	Err      error
}

const (
	// batchSize is the most cases in one artifact. Each costs a link and a process, and on a GPU half a second
	// for a context, while its cases' data stay in memory.
	batchSize = 160
	// batchesAtOnce lets some batches compile while others link and run.
	batchesAtOnce = 3
)

type kit struct {
	Subject
	Options
	report func(Result)
}

// Run calls report, from one goroutine at a time, with the result of each case. A failing case is no error.
func Run(ctx context.Context, s Subject, o Options, report func(Result)) error {
	var mu sync.Mutex
	k := kit{s, o, func(r Result) {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() == nil { // an interruption makes every step fail
			report(r)
		}
	}}
	cases := slices.Concat(largeCases(), indexCases(), opCases(), randomCases(o.Random, s.Backend.DTypes))
	cases = slices.DeleteFunc(cases, func(c testCase) bool { return o.Match != nil && !o.Match.MatchString(c.name) })
	var group errgroup.Group
	group.SetLimit(batchesAtOnce)
	for batch := range slices.Chunk(cases, batchSize) {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			k.batch(ctx, batch)
			return nil
		})
	}
	if name := "protocol/cancel"; o.Match == nil || o.Match.MatchString(name) {
		k.report(k.cancel(ctx, name))
	}
	return errors.Join(group.Wait(), ctx.Err())
}

// batch compiles each case on its own, so that one that fails to leaves the others, and then runs all that did
// from one artifact.
func (k *kit) batch(ctx context.Context, cases []testCase) {
	trials := make([]*trial, len(cases))
	var group errgroup.Group
	group.SetLimit(k.Jobs)
	for i, c := range cases {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			t := c.instantiate(k.Seed)
			if err := k.prepare(ctx, t); err != nil {
				k.report(t.result(err))
			} else {
				trials[i] = t
			}
			return nil
		})
	}
	_ = group.Wait() // none returns an error
	if trials = slices.DeleteFunc(trials, func(t *trial) bool { return t == nil }); len(trials) == 0 {
		return
	}
	if err := k.runAll(ctx, trials); err != nil {
		k.report(Result{Name: fmt.Sprintf("the artifact of %s to %s", trials[0].name, trials[len(trials)-1].name), Err: err})
	}
}

func (k *kit) prepare(ctx context.Context, t *trial) error {
	units, err := k.units(ctx, t)
	if err != nil {
		return err
	}
	if err := k.Executor.Compile(ctx, units, nil); err != nil {
		return err
	}
	if t.twice {
		if err := k.reproduce(ctx, units); err != nil {
			return err
		}
	}
	return t.evaluate()
}

func (k *kit) units(ctx context.Context, t *trial) ([]*actions.Unit, error) {
	backends := []*actions.Backend{k.Backend}
	m, _, err := k.Executor.Split(ctx, module(t), backends, nil)
	if err != nil {
		return nil, err
	}
	_, units, err := k.Executor.Partitions(m, backends, k.Toolchain)
	return units, err
}

// runAll reports on each of trials, unless their artifact cannot be built or loaded. A worker that fails as it
// exits is an error too.
func (k *kit) runAll(ctx context.Context, trials []*trial) error {
	dir, err := os.MkdirTemp("", "modelc-kit-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	built, err := k.Build(ctx, module(trials...), dir)
	if err != nil {
		return err
	}
	var w *worker
	for entry, t := range trials {
		if !w.alive() {
			if w, err = startWorker(ctx, k.Worker, built, k.Timeout); err != nil {
				return err
			}
		}
		k.report(t.result(t.check(k.Precision, func(args []ir.Tensor) (answer, error) { return w.run(entry, args) })))
	}
	if w.alive() {
		return w.stop()
	}
	return nil
}

// module returns the module whose entries are trials.
func module(trials ...*trial) *ir.Module {
	m := new(ir.Module)
	for i, t := range trials {
		entry := &ir.Entry{Name: fmt.Sprint("case", i), Inputs: names("x", len(t.f.Params)), Outputs: names("y", len(t.f.Results)), Func: t.f}
		m.Entries = append(m.Entries, entry)
		for len(m.Sizes) < t.sizes {
			m.Sizes = append(m.Sizes, ir.Size{Name: ir.Sym(len(m.Sizes)).String(), Max: maxSize})
		}
	}
	return m
}

func names(prefix string, n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint(prefix, i)
	}
	return list
}
