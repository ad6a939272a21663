// Package artifact is the folder that a build leaves: its manifest, its generated C, C++ and Python bindings,
// and the steps by which one build replaces another without ever leaving the folder broken.
package artifact

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ManifestFile is the manifest's name in an artifact's folder.
const ManifestFile = "manifest.json"

// Format is the version of the manifest and of the folder's layout. templates/model.py has it too.
const Format = 1

// A Manifest describes one build. Its paths are relative to the folder that holds it.
type Manifest struct {
	Format  int               `json:"modelc_format"`
	Name    string            `json:"name"` // an Identifier
	Targets map[string]string `json:"targets"`
	// Library and Weights are the shared library and the weights index, under names that follow from their
	// contents. No later build changes them, and dlopen never takes one for another.
	Library  string   `json:"library"`
	Weights  string   `json:"weights"`
	Sizes    []Size   `json:"sizes,omitempty"`
	Entries  []Entry  `json:"entries"`
	Launches []Launch `json:"launches,omitempty"` // in the order of the runtime's profile
	// Files lists all the artifact's files but the manifest. Every format keeps this field.
	Files []string `json:"files"`
}

// A Size is a dimension that is known only at run time.
type Size struct {
	Name string `json:"name"`
	Min  int64  `json:"min"`
	Max  int64  `json:"max"`
}

// An Entry is a function that users call.
type Entry struct {
	Name    string   `json:"name"`
	Inputs  []Tensor `json:"inputs"`
	Outputs []Tensor `json:"outputs"`
}

// A Tensor is an input or an output, under the model's own name.
type Tensor struct {
	Name  string `json:"name"`
	DType string `json:"dtype"` // as ir.DType spells it
	Shape []any  `json:"shape"` // each a number, or a string with an expression over the Sizes' names
}

// A Launch labels one step that runs a partition.
type Launch struct {
	Backend string `json:"backend"`
	Ops     string `json:"ops"`
	Shapes  string `json:"shapes"`           // of the operands and results
	Source  string `json:"source,omitempty"` // the model's name for the node that it mostly comes from
}

// Read returns the manifest of the artifact in dir.
func Read(dir string) (*Manifest, error) {
	path := filepath.Join(dir, ManifestFile)
	text, err := os.ReadFile(path)
	if err != nil {
		if info, statErr := os.Stat(dir); statErr == nil && (!info.IsDir() || errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("%s is not a folder that `modelc build` wrote: it has no %s", dir, ManifestFile)
		}
		return nil, err
	}
	m := new(Manifest)
	switch err := json.Unmarshal(text, m); {
	case m.Format != 0 && m.Format != Format:
		return nil, fmt.Errorf("%s has format %d and this modelc reads format %d; build it again", path, m.Format, Format)
	case err != nil:
		return nil, fmt.Errorf("%s is not a manifest of modelc: %w", path, err)
	case m.Format == 0:
		return nil, fmt.Errorf("%s is not a manifest of modelc", path)
	}
	return m, nil
}

// Locate returns a path to the folder dir that filepath.Join can extend. Join drops "link/..", which the system
// takes for the parent of the link's target.
func Locate(dir string) string {
	parts := strings.Split(dir, "/")
	for i, part := range slices.Backward(parts) {
		if part != ".." {
			continue
		}
		if parent, err := filepath.EvalSymlinks(strings.Join(parts[:i+1], "/")); err == nil {
			return filepath.Join(parent, filepath.Join(parts[i+1:]...))
		}
	}
	return dir
}
