// Package pack writes the shards of a weights folder. It evaluates each of a plan's weights, lays it out by its
// kernel's recipe and streams it to a file.
//
// A large tensor has a shard to itself and the rest share one. A shard is named by the digest of all that its
// bytes follow from, so one that is already there, untouched since it was written, is left alone.
package pack

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/plan"
)

const (
	// version is in every shard's name. Change it when the same tensor would be packed to other bytes, so that
	// copies of shards stay apart. Builds do not rely on that; see Writer.
	version = "2"
	// largeBytes is the size from which a tensor has its own shard. It keeps the common shard, which a change
	// to any bias rewrites, to a few megabytes in ResNet-50 and BERT-base.
	largeBytes = 256 << 10
	// heldBytes bounds the sources that all jobs hold in memory; a tensor that needs more is packed alone.
	// It lets six jobs work on BERT-base's widest matrices.
	heldBytes = 64 << 20
)

// Options say where and how to pack.
type Options struct {
	Dir  string // the weights folder, which must exist
	Jobs int    // tensors at a time; 0 means one for each processor
	// Cache remembers the digests of the model's files and which shards were written. It holds no weights.
	Cache *cache.Cache
}

// A Result describes the packed weights.
type Result struct {
	Index plan.Index
	Files digest.Snapshot // the shards, which have these stamps only while they are untouched; see Writer
	// Written counts the shards that were not there already, and WrittenBytes is their size.
	Written      int
	WrittenBytes int64
}

// Run makes sure that o.Dir holds the shards for p's weights. It removes no shard, and leaves no partial one.
func Run(ctx context.Context, p *plan.Plan, o Options) (*Result, error) {
	known := newSources(o.Cache)
	tensors := make([]*tensor, len(p.Weights))
	var large, small []*tensor
	for i, w := range p.Weights {
		t, err := newTensor(w, known)
		if err != nil {
			return nil, fmt.Errorf("packing %s: %w", describe(w.Value), err)
		}
		if tensors[i] = t; t.size >= largeBytes {
			large = append(large, t)
		} else {
			small = append(small, t)
		}
	}
	k := &packer{
		folder:  folder{o.Dir, o.Cache},
		jobs:    cmp.Or(o.Jobs, runtime.GOMAXPROCS(0)),
		memory:  semaphore.NewWeighted(heldBytes),
		claimed: map[string]bool{},
		result:  Result{Files: digest.Snapshot{}},
	}
	// A source whose shard is there need only be hashed, which is faster than loading it. Any other would be
	// hashed twice.
	if len(known.unknown) > 0 && k.mostlyThere(ctx, large) {
		known.hash(ctx, k.jobs)
	}
	if err := k.packLarge(ctx, large); err != nil {
		return nil, err
	}
	if err := k.packSmall(ctx, small); err != nil {
		return nil, err
	}
	known.remember()
	k.result.Index = index(p.Layout, tensors)
	return &k.result, nil
}

func index(layout plan.Layout, tensors []*tensor) plan.Index {
	x := plan.Index{Layout: layout}
	numbers := map[plan.Shard]int{}
	for _, t := range tensors {
		if _, listed := numbers[t.shard]; !listed {
			numbers[t.shard] = len(x.Shards)
			x.Shards = append(x.Shards, t.shard)
		}
		x.Places = append(x.Places, plan.Place{Shard: numbers[t.shard], Offset: t.offset})
	}
	return x
}

type packer struct {
	folder folder
	jobs   int
	memory *semaphore.Weighted

	mu      sync.Mutex
	claimed map[string]bool // the shards that some job has taken on
	result  Result
}

// mostlyThere guesses, from the three smallest of them, whether the folder has the shards of most large tensors.
func (k *packer) mostlyThere(ctx context.Context, tensors []*tensor) bool {
	bySize := slices.SortedStableFunc(slices.Values(tensors), func(a, b *tensor) int { return cmp.Compare(a.size, b.size) })
	sample := bySize[:min(len(bySize), 3)]
	return k.identify(ctx, sample) == nil && slices.ContainsFunc(sample, func(t *tensor) bool {
		_, there := k.folder.has(shardOf(t.size, t))
		return there
	})
}

func (k *packer) identify(ctx context.Context, tensors []*tensor) error {
	return k.each(ctx, tensors, func(ctx context.Context, t *tensor, h holder) error { return t.identify(ctx, h) })
}

func (k *packer) packLarge(ctx context.Context, tensors []*tensor) error {
	return k.each(ctx, tensors, func(ctx context.Context, t *tensor, h holder) error {
		if err := t.identify(ctx, h); err != nil {
			return err
		}
		t.shard = shardOf(t.size, t)
		return k.provide(t.shard, func(file io.WriterAt) error { return t.write(ctx, file, h) })
	})
}

func (k *packer) packSmall(ctx context.Context, tensors []*tensor) error {
	if len(tensors) == 0 {
		return nil
	}
	if err := k.identify(ctx, tensors); err != nil {
		return err
	}
	var distinct []*tensor
	var size int64
	offsets := map[cache.ActionID]int64{}
	for _, t := range tensors {
		if _, placed := offsets[t.id]; !placed {
			offsets[t.id] = (size + plan.WeightAlignment - 1) / plan.WeightAlignment * plan.WeightAlignment
			size = offsets[t.id] + t.size
			distinct = append(distinct, t)
		}
	}
	shard := shardOf(size, distinct...)
	for _, t := range tensors {
		t.shard, t.offset = shard, offsets[t.id]
	}
	return k.provide(shard, func(file io.WriterAt) error {
		return k.each(ctx, distinct, func(ctx context.Context, t *tensor, h holder) error { return t.write(ctx, file, h) })
	})
}

// shardOf names the shard that holds the given tensors, in order.
func shardOf(size int64, tensors ...*tensor) plan.Shard {
	ids := make([]string, len(tensors))
	for i, t := range tensors {
		ids[i] = t.id.String()
	}
	key := cache.NewKey("pack").With("packer", version).With("alignment", fmt.Sprint(plan.WeightAlignment)).With("tensors", ids...)
	return plan.Shard{Name: digest.Digest(key.ID()).String() + ".shard", Size: size}
}

// provide writes a shard with fill, unless it is there or another job sees to it.
func (k *packer) provide(shard plan.Shard, fill func(io.WriterAt) error) error {
	k.mu.Lock()
	taken := k.claimed[shard.Name]
	k.claimed[shard.Name] = true
	k.mu.Unlock()
	if taken {
		return nil
	}
	stamp, there := k.folder.has(shard)
	if !there {
		var err error
		if stamp, err = k.folder.write(shard, fill); err != nil {
			return err
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.result.Files[k.folder.path(shard)] = stamp; !there {
		k.result.Written++
		k.result.WrittenBytes += shard.Size
	}
	return nil
}

// each does work for every tensor, in parallel. One job takes all the tensors that have the same largest source,
// such as the slices of a stack of layers, so that it reads that source once.
func (k *packer) each(ctx context.Context, tensors []*tensor, work func(context.Context, *tensor, holder) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(k.jobs)
	for _, j := range planJobs(tensors) {
		held := min(j.held, heldBytes)
		if k.memory.Acquire(running, held) != nil {
			break
		}
		group.Go(func() error {
			defer k.memory.Release(held)
			h := holder{}
			defer h.dropAllBut(nil)
			for _, t := range j.tensors {
				if err := work(running, t, h); err != nil {
					return fmt.Errorf("packing %s: %w", describe(t.value), err)
				}
				h.dropAllBut(j.source)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

type job struct {
	source  *source // the largest of each tensor, or nil if they have none
	tensors []*tensor
	held    int64 // the most bytes in memory at once
	output  int64
}

// planJobs puts the longest jobs first, so that none is left to run alone at the end.
func planJobs(tensors []*tensor) []*job {
	var jobs []*job
	bySource := map[*source]*job{}
	for _, t := range tensors {
		s := t.largestSource()
		if bySource[s] == nil {
			bySource[s] = &job{source: s}
			jobs = append(jobs, bySource[s])
		}
		j := bySource[s]
		j.tensors, j.held, j.output = append(j.tensors, t), max(j.held, t.heldBytes()), j.output+t.size
	}
	slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(b.output, a.output) })
	return jobs
}
