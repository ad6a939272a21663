package host

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/npy"
)

// modelFiles are the files that a model is read from. Weights are read long after the graph, and more than
// once, so a build is sound only if none of the files changed from its first read to its last.
type modelFiles struct {
	mu     sync.Mutex
	opened []*os.File
	stamps digest.Snapshot
	// unsettled says that a file was read while a write could still have left its stamp as it was.
	unsettled bool
}

// load imports the model that o names.
func (m *modelFiles) load(o Options) (*ir.Module, error) {
	if o.Module != nil {
		return o.Module, nil
	}
	consts := map[string]ir.Tensor{}
	for _, input := range slices.Sorted(maps.Keys(o.Consts)) {
		f, err := m.open(o.Consts[input])
		if err == nil {
			consts[input], err = npy.Read(io.NewSectionReader(f, 0, f.Size()))
		}
		if err != nil {
			return nil, fmt.Errorf("reading the constant for input %q from %s: %w", input, o.Consts[input], err)
		}
	}
	return actions.Import(o.Model, importer.Options{Dims: o.Dims, Shapes: o.Shapes, Consts: consts, Open: m.open})
}

func (m *modelFiles) open(path string) (importer.File, error) {
	f, err := importer.OpenFile(path)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.opened = append(m.opened, f.File)
	stamp, err := digest.StampOf(f.File)
	if err != nil {
		return nil, err
	}
	stamp.Settle()
	m.unsettled = m.unsettled || !stamp.Vouches(f.File)
	if m.stamps == nil {
		m.stamps = digest.Snapshot{}
	}
	if _, seen := m.stamps[path]; !seen {
		m.stamps[path] = stamp
	}
	return f, nil
}

// check returns an error if a file has changed since it was opened.
func (m *modelFiles) check() error { return m.stamps.Check() }

// explain returns err, unless a file changed, which is then the likelier cause.
func (m *modelFiles) explain(err error) error { return cmp.Or(m.check(), err) }

func (m *modelFiles) close() {
	for _, f := range m.opened {
		_ = f.Close()
	}
}
