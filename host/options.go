package host

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/cache/remote"
	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
)

const (
	defaultBackend   = "cpu" // and the fallback
	defaultPrecision = "f32"
)

// Precisions lists the values of Options.Precision.
var Precisions = []string{defaultPrecision, "bf16", "f16", "int8"}

// Options say what to build. Only Model, and Output for Build, have no default.
type Options struct {
	Model  string
	Module *ir.Module // if it is set, it is built in place of the file Model
	Output string     // the artifact's folder
	Name   string     // by default, the model file's name without its extension

	Dims   map[string]importer.Range
	Shapes map[string][]int64
	Consts map[string]string // the .npy file of each input that is bound at build time

	Backends       []string // offered each node in this order
	NoFallback     bool
	Targets        map[string]string            // by backend; that of "" is the first backend's
	BackendOptions map[string]map[string]string // by backend
	Precision      string

	Explain     bool // say why partitions are not in the cache
	Verify      bool // compile every partition again, and fail if the result differs
	MaxCompiles *int // if it is set, a build that needs more compiles fails before the first

	CC   string // as cc.Find takes it
	Jobs int    // the most compiles or packing threads at once; by default, one for each processor

	Remote remote.Options // of a cache behind the local one, if it has a URL
}

// Check returns an error if the options contradict themselves.
func (o Options) Check() error {
	backends := o.backends()
	for i, name := range backends {
		if name == "" || strings.ContainsAny(name, "/.=") {
			return fmt.Errorf("%q is not a backend's name", name)
		}
		if slices.Index(backends, name) != i {
			return fmt.Errorf("backend %s is listed twice", name)
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(o.Targets)), slices.Sorted(maps.Keys(o.BackendOptions))) {
		if name != "" && !slices.Contains(backends, name) {
			return fmt.Errorf("there is a target or an option for backend %q, but the build uses only %s", name, strings.Join(backends, ", "))
		}
	}
	if o.Targets[""] != "" && o.Targets[backends[0]] != "" {
		return fmt.Errorf("backend %s has two targets", backends[0])
	}
	if o.Precision != "" && !slices.Contains(Precisions, o.Precision) {
		return fmt.Errorf("precision %q is not one of %s", o.Precision, strings.Join(Precisions, ", "))
	}
	if o.MaxCompiles != nil && *o.MaxCompiles < 0 {
		return fmt.Errorf("the most compiles cannot be %d", *o.MaxCompiles)
	}
	if o.Jobs < 0 {
		return fmt.Errorf("the number of jobs cannot be %d", o.Jobs)
	}
	return nil
}

// backends returns the chosen backends, and then the fallback if there is one.
func (o Options) backends() []string {
	if len(o.Backends) == 0 {
		return []string{defaultBackend}
	}
	if o.isFallback(defaultBackend) {
		return append(slices.Clone(o.Backends), defaultBackend)
	}
	return o.Backends
}

func (o Options) isFallback(backend string) bool {
	return !o.NoFallback && len(o.Backends) > 0 && !slices.Contains(o.Backends, backend)
}

func (o Options) config(backend string) sdk.Config {
	c := sdk.Config{Target: o.Targets[backend], Precision: defaultPrecision, Options: o.BackendOptions[backend]}
	if backend == o.backends()[0] {
		c.Target = cmp.Or(c.Target, o.Targets[""])
	}
	if !o.isFallback(backend) { // A lower precision is a choice for the chosen backends, which the fallback may lack.
		c.Precision = cmp.Or(o.Precision, c.Precision)
	}
	return c
}

func (o Options) name() string {
	return artifact.Identifier(cmp.Or(o.Name, strings.TrimSuffix(filepath.Base(o.Model), filepath.Ext(o.Model))))
}
