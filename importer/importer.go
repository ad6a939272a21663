// Package importer holds what the importers of all model formats share: their options, and the files that
// weights stay in. An importer never copies a weight; the module that it returns refers to spans of open files.
package importer

import (
	"fmt"
	"io"
	"os"

	"modelc.dev/modelc/ir"
)

// Options say what a model's file leaves open. Naming a size or an input that the model lacks is an error.
type Options struct {
	Dims   map[string]Range     // by the size's name
	Shapes map[string][]int64   // by the input's name
	Consts map[string]ir.Tensor // inputs that become weights
	// Open opens every file that is read, once each. The caller closes them when it is done with the weights.
	// If Open is nil, files come from OpenFile and stay open for as long as the module is reachable.
	Open func(path string) (File, error)
}

// A Range limits a size. Both ends are included, and equal ends pin it.
type Range struct{ Min, Max int64 }

// A File is an open file of a model.
type File interface {
	io.ReaderAt
	Size() int64
}

// A DiskFile is a File in the file system.
type DiskFile struct {
	*os.File
	size int64
}

// Size is the size that the file had when it was opened.
func (f *DiskFile) Size() int64 { return f.size }

// OpenFile opens a regular file, or a link to one.
func OpenFile(path string) (*DiskFile, error) {
	info, err := os.Stat(path) // before opening, which would block on a named pipe
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &DiskFile{f, info.Size()}, nil
}
