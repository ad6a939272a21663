package host

import "modelc.dev/modelc/host/explain"

// A Report says how a model would be built.
type Report struct {
	Model       string               `json:"model"`
	Sizes       []Size               `json:"sizes"`
	Targets     map[string]string    `json:"targets"` // of the backends in use
	Unique      int                  `json:"unique"`
	Cached      int                  `json:"cached"` // unique partitions
	Partitions  []Partition          `json:"partitions"`
	Kernels     map[string]Kernel    `json:"kernels"` // by key
	Explanation *explain.Explanation `json:"explain,omitempty"`
}

// A Size is a dimension that is chosen at each run.
type Size struct {
	Name string `json:"name"`
	At   int64  `json:"at"` // the value that memory is counted at: its upper bound, or without one its least above 0
}

// A Partition describes one launch of a kernel.
type Partition struct {
	Backend  string           `json:"backend"`
	Key      string           `json:"key"`
	Cached   bool             `json:"cached"`
	Ops      []string         `json:"ops"`
	Place    string           `json:"place"`  // the module or node that most of its work comes from
	Inputs   []string         `json:"inputs"` // types, as are Weights and Outputs
	Weights  []string         `json:"weights"`
	Outputs  []string         `json:"outputs"`
	Sources  []explain.Source `json:"sources"`
	Refusals []Refusal        `json:"refusals,omitempty"`

	After  []int    `json:"after,omitempty"`  // the partitions whose outputs it reads, all of them earlier
	Reads  []string `json:"reads,omitempty"`  // the model's inputs
	Writes []string `json:"writes,omitempty"` // the model's outputs

	WeightBytes        int64 `json:"weight_bytes"` // before a backend's layout pads them
	OutputBytes        int64 `json:"output_bytes"`
	ScratchBytes       int64 `json:"scratch_bytes"` // known only if it is cached, as is ThreadScratchBytes
	ThreadScratchBytes int64 `json:"thread_scratch_bytes"`
}

// A Kernel describes what equal partitions share.
type Kernel struct {
	IR             string  `json:"ir"`
	CompileSeconds float64 `json:"compile_seconds,omitempty"` // when this machine last compiled it
}

// A Refusal says why a backend that was asked earlier did not take one of a partition's ops.
type Refusal struct {
	Backend string `json:"backend"`
	Op      string `json:"op"`
	Reason  string `json:"reason"`
}
