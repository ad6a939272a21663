// Package runner runs and times a built artifact on arrays that go by the model's own names.
package runner

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime/loader"
)

// Options say how to load an artifact. Zero is the default of each.
type Options struct {
	Signature string // the entry to run; needed if there are several
	Weights   string // another weights folder of the same layout, or an index in one
	Threads   int
}

// A Runner is one entry of a loaded artifact. It is safe for concurrent use.
type Runner struct {
	loader.Entry
	Manifest *artifact.Manifest

	model *loader.Model
	index int // of the entry
}

// Open loads the build that is in dir now. Later builds do not affect it.
func Open(dir string, o Options) (*Runner, error) {
	dir = artifact.Locate(dir)
	m, err := artifact.Read(dir)
	if err != nil {
		return nil, err
	}
	index, err := findEntry(m, o.Signature)
	if err != nil {
		return nil, err
	}
	if o.Weights == "" {
		o.Weights = filepath.Join(dir, m.Weights)
	}
	model, err := loader.Open(filepath.Join(dir, m.Library), artifact.Symbol(m.Name), loader.Options{Weights: o.Weights, Threads: o.Threads})
	if err != nil {
		return nil, fmt.Errorf("loading %s: %w", dir, err)
	}
	return &Runner{model.Entries[index], m, model, index}, nil
}

func findEntry(m *artifact.Manifest, signature string) (int, error) {
	var names []string
	for _, e := range m.Entries {
		names = append(names, e.Name)
	}
	switch index := slices.Index(names, signature); {
	case index >= 0:
		return index, nil
	case signature != "":
		return 0, fmt.Errorf("the model has no signature %q; it has %q", signature, names)
	case len(names) != 1:
		return 0, fmt.Errorf("choose one of the signatures %q with --signature", names)
	}
	return 0, nil
}

// Close unloads the artifact.
func (r *Runner) Close() error { return r.model.Close() }

// Run returns the outputs, in the order of Outputs. An input of another element type is converted if no
// number changes, except that a float may be rounded.
func (r *Runner) Run(inputs map[string]ir.Tensor) ([]ir.Tensor, error) {
	args, err := arrange(r.Inputs, inputs)
	if err != nil {
		return nil, err
	}
	results, err := r.model.Run(r.index, args)
	if err != nil {
		return nil, r.withLabel(err)
	}
	outputs := make([]ir.Tensor, len(results))
	for i, t := range results {
		outputs[i] = ir.Tensor{DType: ir.DType(t.DType), Shape: t.Shape, Data: t.Data}
	}
	return outputs, nil
}

// failedLaunch matches how the runtime ends a kernel's failure. The library holds no labels, so it gives a number.
var failedLaunch = regexp.MustCompile(`\(in launch (\d+)\)$`)

// withLabel adds to the failure of a launch what the manifest says of it.
func (r *Runner) withLabel(err error) error {
	match := failedLaunch.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	i, bad := strconv.Atoi(match[1])
	if bad != nil || i >= len(r.Manifest.Launches) {
		return err
	}
	launch := r.Manifest.Launches[i]
	if launch.Source == "" {
		return fmt.Errorf("%w: %s %s", err, launch.Ops, launch.Shapes)
	}
	return fmt.Errorf("%w: %s %s, from %q", err, launch.Ops, launch.Shapes, launch.Source)
}
