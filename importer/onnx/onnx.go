// Package onnx imports ONNX models.
//
// An import reads the file's structure but not its weights, surveys the nodes that the outputs need, and lowers
// each through a table of operators. Shapes are derived from the inputs; the file's annotations are ignored.
package onnx

import (
	"errors"
	"fmt"
	"strconv"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
)

// The opsets of the default domain that can be imported.
const (
	MinOpset = 7
	MaxOpset = 27
)

// Limits on a model, far above what exporters write. They bound the time and stack that a bad file can take.
const (
	MaxNodes = 1_000_000 // in the file, and again once local functions are expanded
	MaxDepth = 64        // of subgraphs and function calls within each other
)

// importing is the state of one Import.
type importing struct {
	*model
	path      string
	options   importer.Options
	files     map[string]importer.File
	operators table
	sizes     *sizes

	// These belong to one attempt at lowering.
	statics statics
	lowered int
}

// Import reads the model at path. The module has one entry, "main".
func Import(path string, o importer.Options) (*ir.Module, error) {
	im := &importing{path: path, options: o, files: map[string]importer.File{}, operators: operators()}
	file, err := im.open(path)
	if err != nil {
		return nil, err
	}
	var m *ir.Module
	if err := ir.Try(func() { im.model = readModel(file); m = im.module() }); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func (im *importing) open(path string) (file importer.File, err error) {
	if file, ok := im.files[path]; ok {
		return file, nil
	}
	if im.options.Open != nil {
		file, err = im.options.Open(path)
	} else {
		file, err = importer.OpenFile(path)
	}
	if err == nil {
		im.files[path] = file
	}
	return file, err
}

func (im *importing) module() *ir.Module {
	require(len(im.graph.outputs) > 0, "the model has no outputs")
	im.survey()
	entry := &ir.Entry{Name: "main"}
	entry.Inputs, im.sizes = declareInputs(im.graph, im.options)
	for _, out := range im.graph.outputs {
		entry.Outputs = append(entry.Outputs, out.name)
	}
	for {
		err := ir.Try(func() { entry.Func = im.lowerMain(entry.Inputs) })
		if err == nil {
			return &ir.Module{Sizes: im.sizes.list, Entries: []*ir.Entry{entry}}
		}
		if !errors.Is(err, errSizesChanged) {
			ir.Failf("%w", err)
		}
	}
}

func require(ok bool, format string, args ...any) {
	if !ok {
		ir.Failf(format, args...)
	}
}

// within runs build, and says where it was if it fails.
func within(where func() string, build func()) {
	if err := ir.Try(build); err != nil {
		ir.Failf("%s: %w", where(), err)
	}
}

func checkDepth(depth int) {
	require(depth <= MaxDepth, "subgraphs and functions nest deeper than the limit of %d", MaxDepth)
}

func checkNodes(count int) {
	require(count <= MaxNodes, "the model has more than the limit of %d nodes", MaxNodes)
}

// printable escapes the control characters in a name that messages show without quotes.
func printable(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}
