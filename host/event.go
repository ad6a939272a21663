package host

import (
	"runtime/metrics"
	"time"

	"modelc.dev/modelc/cache/remote"
	"modelc.dev/modelc/host/explain"
	"modelc.dev/modelc/ir"
)

// An Event is something that a build reports. Events come one at a time, and a Summary is the last.
type Event interface{ event() }

// A Phase says that one of the phases that a Summary times has begun or ended. Several may be under way.
type Phase struct {
	Name  string
	Ended bool
}

// Compiling says that a backend has started on a partition.
type Compiling struct {
	Total int // of the compiles in this phase
	Label string
}

// Compiled says that a backend has compiled a partition.
type Compiled struct {
	Done, Total int // counting this one
	Label       string
	Elapsed     time.Duration
	Again       bool // it was only to verify the result
}

// Explained comes before any compile, if Options.Explain is set.
type Explained struct{ *explain.Explanation }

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
	// Remote counts entries of all kinds, not only partitions.
	Remote remote.Stats `json:"remote,omitzero"`
	// Phases holds the seconds that each phase took. Some overlap.
	Phases map[string]float64 `json:"phases"`
	// PeakHeapBytes bounds the heap from above, over the life of the process.
	PeakHeapBytes uint64 `json:"peak_heap_bytes"`
	// Verified counts the unique partitions that Options.Verify compiled again.
	Verified    int                  `json:"verified,omitempty"`
	Explanation *explain.Explanation `json:"explain,omitempty"`
}

func (Phase) event()     {}
func (Compiling) event() {}
func (Explained) event() {}
func (Compiled) event()  {}
func (Warning) event()   {}
func (Pass) event()      {}
func (Summary) event()   {}

// mappedBytes returns all the memory that the Go runtime has mapped. It never unmaps any of the heap,
// so no earlier heap was larger.
func mappedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func seconds(since time.Time) float64 { return float64(time.Since(since).Microseconds()) / 1e6 }
