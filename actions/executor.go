// Package actions holds the steps of a build, each with the key under which its result is cached, and the
// executor that runs them in parallel. Packing and linking have packages of their own below it.
package actions

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/runtime/cc"
)

// An Executor runs actions against a cache. All its callers share one limit on the compiles that run at once.
type Executor struct {
	cache   *cache.Cache
	slots   *semaphore.Weighted
	damaged func(reason error)

	mu      sync.Mutex
	headers digest.Snapshot
}

// NewExecutor returns an executor that runs up to jobs compiles at once, and tells damaged of each cache entry
// that it could not use.
func NewExecutor(c *cache.Cache, jobs int, damaged func(reason error)) *Executor {
	return &Executor{cache: c, slots: semaphore.NewWeighted(int64(jobs)), damaged: damaged, headers: digest.Snapshot{}}
}

// A task is work that keeps a processor busy for a time that is roughly in proportion to its cost.
type task struct {
	cost int
	run  func(context.Context) error
}

// run starts the longest tasks first, so that none is left to run alone at the end. The first error cancels
// the others and is returned once they have stopped.
func (e *Executor) run(ctx context.Context, tasks ...task) error {
	slices.SortStableFunc(tasks, func(a, b task) int { return cmp.Compare(b.cost, a.cost) })
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var group sync.WaitGroup
	for _, t := range tasks {
		if e.slots.Acquire(running, 1) != nil {
			break
		}
		group.Go(func() {
			defer e.slots.Release(1) // after stop, so that no task starts in the place of one that failed
			if err := t.run(running); err != nil {
				stop(err)
			}
		})
	}
	group.Wait()
	return context.Cause(running)
}

// lookup gives decode the output for key, or returns the reason for a miss.
func (e *Executor) lookup(key cache.Key, decode func(output []byte) error) error {
	output, err := e.cache.Get(key)
	if err == nil {
		err = decode(output)
	}
	if err != nil && !errors.Is(err, cache.ErrAbsent) {
		e.damaged(err)
	}
	return err
}

// withFiles returns key with a line for the content of each file.
func (e *Executor) withFiles(key cache.Key, label string, files []cc.File) (cache.Key, error) {
	digests := make([]digest.Digest, len(files))
	var group errgroup.Group
	for i, f := range files {
		group.Go(func() (err error) {
			digests[i], err = e.cache.FileDigest(f.Path)
			return err
		})
	}
	err := group.Wait()
	for i, f := range files {
		key = key.WithDigest(label, digests[i], f.Name)
	}
	return key, err
}
