package host

import (
	"runtime/metrics"
	"time"

	"modelc.dev/modelc/ir"
)

// An Event is something that a build reports: a Compiled, a Warning, a Pass, or, last of all, a Summary.
// Events come one at a time.
type Event interface{ event() }

// Compiled says that a backend has compiled a partition.
type Compiled struct {
	Done, Total int // counting this one, out of the cache's misses
	Label       string
	Elapsed     time.Duration
}

// A Warning is trouble that does not stop the build.
type Warning struct{ Text string }

// A Pass is the model as a pass left it.
type Pass struct {
	Name   string
	Module *ir.Module
}

// A Summary ends every build. After a failure it counts what was done until then.
type Summary struct {
	OK          bool           `json:"ok"`
	Error       string         `json:"error,omitempty"`
	Partitions  int            `json:"partitions"`
	Unique      int            `json:"unique"`
	Compiled    int            `json:"compiled"` // unique partitions, as are Cached
	Cached      int            `json:"cached"`
	Backends    map[string]int `json:"backends"`     // partitions by backend
	Fallback    int            `json:"fallback"`     // partitions that no chosen backend took
	PackedBytes int64          `json:"packed_bytes"` // of the weight shards that were not there already
	Library     string         `json:"library,omitempty"`
	Seconds     float64        `json:"seconds"`
	// Phases holds the seconds that each phase took. Some overlap.
	Phases map[string]float64 `json:"phases"`
	// PeakHeapBytes bounds the heap from above, over the life of the process.
	PeakHeapBytes uint64 `json:"peak_heap_bytes"`
}

func (Compiled) event() {}
func (Warning) event()  {}
func (Pass) event()     {}
func (Summary) event()  {}

// mappedBytes returns all the memory that the Go runtime has mapped. It never unmaps any of the heap,
// so no earlier heap was larger.
func mappedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func seconds(since time.Time) float64 { return float64(time.Since(since).Microseconds()) / 1e6 }
