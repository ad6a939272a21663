package runner

import (
	"cmp"
	"slices"
	"time"

	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime/loader"
)

const (
	// The first calls fault in the weights and the arena and start the threads.
	warmupRuns = 3
	// minRuns gives a median some meaning when calls are slow.
	minRuns = 5
	// MaxRuns is the most calls that are timed. It bounds the memory for their times.
	MaxRuns = 1_000_000
)

// BenchOptions say how long to measure.
type BenchOptions struct {
	Warmup   time.Duration // calls that are not timed go on for at least this long
	Duration time.Duration // timed calls go on for at least this long, unless Runs is set
	Runs     int
	Profile  bool
}

// A Timing is the result of Bench. Its times are those of whole calls.
type Timing struct {
	Median     float64     `json:"median_ms"`
	Min        float64     `json:"min_ms"`
	P90        float64     `json:"p90_ms"`
	Runs       int         `json:"runs"`
	Threads    int         `json:"threads"`
	Partitions []Partition `json:"partitions,omitempty"` // the slowest first
}

// A Partition is the time that one call spends in all launches with the same ops and shapes.
// Its Source is that of the first.
type Partition struct {
	artifact.Launch
	Calls float64 `json:"calls"`
	Time  float64 `json:"ms"` // the mean over the runs
}

// Bench times calls with the given inputs. A profile takes as many calls again, so that it does not slow the timed ones.
func (r *Runner) Bench(inputs map[string]ir.Tensor, o BenchOptions) (*Timing, error) {
	args, err := arrange(r.Inputs, inputs)
	if err != nil {
		return nil, err
	}
	call, err := r.model.Prepare(r.index, args)
	if err != nil {
		return nil, err
	}
	defer call.Close()

	if _, err := repeat(call, warmupRuns, o.Warmup); err != nil {
		return nil, r.withLabel(err)
	}
	if o.Runs > 0 {
		o.Duration = 0
	}
	times, err := repeat(call, cmp.Or(o.Runs, minRuns), o.Duration)
	if err != nil {
		return nil, err
	}
	slices.Sort(times)
	n := len(times)
	t := &Timing{
		Median: milliseconds((times[(n-1)/2] + times[n/2]) / 2), Min: milliseconds(times[0]), P90: milliseconds(times[n*9/10]),
		Runs: n, Threads: r.model.Threads,
	}
	if o.Profile {
		totals, err := call.Profile(n)
		if err != nil {
			return nil, err
		}
		t.Partitions = summarise(r.Manifest.Launches, totals, n)
	}
	return t, nil
}

// repeat makes at least the given number of calls, for at least the given time, and returns the time of each.
func repeat(call *loader.Call, runs int, duration time.Duration) ([]time.Duration, error) {
	var times []time.Duration
	for began := time.Now(); len(times) < runs || time.Since(began) < duration && len(times) < MaxRuns; {
		start := time.Now()
		err := call.Run()
		times = append(times, time.Since(start))
		if err != nil {
			return nil, err
		}
	}
	return times, nil
}

func summarise(launches []artifact.Launch, totals []loader.LaunchTime, runs int) []Partition {
	var partitions []Partition
	index := map[artifact.Launch]int{}
	for i, launch := range launches {
		if totals[i].Calls == 0 {
			continue
		}
		kind := launch
		kind.Source = ""
		if _, seen := index[kind]; !seen {
			index[kind] = len(partitions)
			partitions = append(partitions, Partition{Launch: launch})
		}
		p := &partitions[index[kind]]
		p.Calls += float64(totals[i].Calls) / float64(runs)
		p.Time += milliseconds(totals[i].Time) / float64(runs)
	}
	slices.SortStableFunc(partitions, func(a, b Partition) int { return cmp.Compare(b.Time, a.Time) })
	return partitions
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
