package onnx

import (
	"bytes"
	"math"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
)

// The types here mirror the messages of onnx.proto, and the field numbers are that file's.

type model struct {
	graph     *graph
	opset     int64 // of the default domain; 0 if it is not imported
	functions map[functionID]*function
}

type functionID struct{ domain, name, overload string }

type function struct {
	graph
	opset    int64
	defaults []*attribute
}

type graph struct {
	nodes           []*node
	initializers    map[string]*tensor
	inputs, outputs []valueInfo

	// Set by survey.
	order  []*node         // the nodes that the outputs need, each after its operands
	needed map[string]bool // the values that the outputs need
	free   []string        // those among them that an enclosing graph defines
}

type node struct {
	op              functionID
	origin          ir.Origin
	inputs, outputs []string // an empty name is an omitted one
	attributes      []*attribute
}

type attribute struct {
	name   string
	ref    string // in a function's body, the caller's attribute that this one stands for
	kind   attributeKind
	ints   []int64   // a single number too
	floats []float64 // a single number too
	text   string
	tensor *tensor
	graph  *graph
}

// attributeKind is AttributeProto.AttributeType.
type attributeKind int64

const (
	kindFloat attributeKind = iota + 1
	kindInt
	kindString
	kindTensor
	kindGraph
	kindFloats
	kindInts
)

type valueInfo struct {
	name     string
	isTensor bool
	elemType int64
	ranked   bool
	dims     []dimension
}

// A dimension has a value, which is negative if it is open, and may have a name if it is.
type dimension struct {
	value int64
	name  string
}

// lookalikes are files that get mistaken for models, by their first bytes.
var lookalikes = []struct{ magic, cause string }{
	{"version https://git-lfs", "the file is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"},
	{"PK\x03\x04", "the file is a zip archive, such as a PyTorch checkpoint, not an ONNX model; export one with torch.onnx.export"},
	{"\x80\x02", pickled}, {"\x80\x03", pickled}, {"\x80\x04", pickled}, {"\x80\x05", pickled},
	{"<", "the file is an HTML or XML page, not an ONNX model; download the raw file"},
}

const pickled = "the file is a Python pickle, such as a PyTorch checkpoint, not an ONNX model; export one with torch.onnx.export"

func readModel(file importer.File) *model {
	require(file.Size() > 0, "the file is empty")
	whole := field{reader: &reader{file: file}, wire: protowire.BytesType, to: file.Size()}
	head := whole.peek(0, minWindow)
	for _, l := range lookalikes {
		require(!bytes.HasPrefix(head, []byte(l.magic)), "%s", l.cause)
	}
	m := &model{functions: map[functionID]*function{}}
	importsOpset := false
	for f := range whole.fields() {
		switch f.number {
		case 7:
			m.graph = readGraph(f)
		case 8:
			importsOpset = true
			readOpset(f, &m.opset)
		case 25:
			id, fn := readFunction(f)
			m.functions[id] = fn
		}
	}
	require(m.graph != nil, "the file is truncated or is not an ONNX model: it holds no graph")
	require(importsOpset, "the file is truncated or is not an ONNX model: it names no opset")
	return m
}

// readOpset sets version if f imports the default domain.
func readOpset(f field, version *int64) {
	var domain string
	var v int64
	for f := range f.fields() {
		switch f.number {
		case 1:
			domain = readDomain(f)
		case 2:
			v = f.int()
		}
	}
	if domain == "" {
		*version = v
	}
}

// readDomain gives the default domain, which has two spellings, as "".
func readDomain(f field) string {
	if domain := f.text(); domain != "ai.onnx" {
		return domain
	}
	return ""
}

func readFunction(f field) (functionID, *function) {
	var id functionID
	fn := new(function)
	for f := range f.fields() {
		switch f.number {
		case 1:
			id.name = f.text()
		case 4:
			fn.inputs = append(fn.inputs, valueInfo{name: f.text()})
		case 5:
			fn.outputs = append(fn.outputs, valueInfo{name: f.text()})
		case 7:
			fn.nodes = append(fn.nodes, readNode(f))
		case 9:
			readOpset(f, &fn.opset)
		case 10:
			id.domain = readDomain(f)
		case 11:
			fn.defaults = append(fn.defaults, readAttribute(f))
		case 13:
			id.overload = f.text()
		}
	}
	return id, fn
}

func readGraph(f field) *graph {
	f.depth++
	defer func() { f.depth-- }()
	checkDepth(f.depth)
	g := &graph{initializers: map[string]*tensor{}}
	for f := range f.fields() {
		switch f.number {
		case 1:
			g.nodes = append(g.nodes, readNode(f))
		case 5:
			t := readTensor(f)
			require(g.initializers[t.name] == nil, "two initializers are named %q", t.name)
			g.initializers[t.name] = t
		case 11:
			g.inputs = append(g.inputs, readValueInfo(f))
		case 12:
			g.outputs = append(g.outputs, readValueInfo(f))
		case 15:
			ir.Failf("sparse initializers are not supported; store them dense")
		}
	}
	return g
}

func readNode(f field) *node {
	f.nodes++
	checkNodes(f.nodes)
	n := new(node)
	for f := range f.fields() {
		switch f.number {
		case 1:
			n.inputs = append(n.inputs, f.text())
		case 2:
			n.outputs = append(n.outputs, f.text())
		case 3:
			n.origin.Name = f.text()
		case 4:
			n.op.name = f.text()
		case 5:
			n.attributes = append(n.attributes, readAttribute(f))
		case 7:
			n.op.domain = readDomain(f)
		case 8:
			n.op.overload = f.text()
		case 9:
			if key, value := f.entry(); key == "pkg.torch.onnx.name_scopes" {
				n.origin.Scope = modulePath(value.text())
			}
		}
	}
	if n.origin.Op = printable(n.op.name); n.op.domain != "" {
		n.origin.Op = printable(n.op.domain + "." + n.op.name)
	}
	if n.origin.Name == "" && len(n.outputs) > 0 {
		n.origin.Name = n.outputs[0]
	}
	return n
}

// modulePath picks the innermost module from the Python list that PyTorch's dynamo exporter records:
// the path of each enclosing module, then the node's own name.
func modulePath(scopes string) string {
	items := strings.Split(strings.TrimPrefix(scopes, "['"), "', '")
	if len(items) < 2 {
		return ""
	}
	return items[len(items)-2]
}

func readAttribute(f field) *attribute {
	a := new(attribute)
	for f := range f.fields() {
		switch f.number {
		case 1:
			a.name = f.text()
		case 2, 7:
			for bits := range f.numbers(protowire.Fixed32Type) {
				a.floats = append(a.floats, float64(math.Float32frombits(uint32(bits))))
			}
		case 3, 8:
			a.ints = f.appendInts(a.ints)
		case 4:
			a.text = f.text()
		case 5:
			a.tensor = readTensor(f)
		case 6:
			a.graph = readGraph(f)
		case 20:
			a.kind = attributeKind(f.int())
		case 21:
			a.ref = f.text()
		}
	}
	switch { // writers that follow proto3 leave a zero out
	case a.kind == kindInt && a.ints == nil:
		a.ints = []int64{0}
	case a.kind == kindFloat && a.floats == nil:
		a.floats = []float64{0}
	}
	return a
}

func readValueInfo(f field) valueInfo {
	var v valueInfo
	for f := range f.fields() {
		switch f.number {
		case 1:
			v.name = f.text()
		case 2:
			for f := range f.fields() {
				if f.number == 1 {
					v.readTensorType(f)
				}
			}
		}
	}
	return v
}

func (v *valueInfo) readTensorType(f field) {
	v.isTensor = true
	for f := range f.fields() {
		switch f.number {
		case 1:
			v.elemType = f.int()
		case 2:
			v.ranked = true
			for f := range f.fields() {
				if f.number == 1 {
					v.dims = append(v.dims, readDimension(f))
				}
			}
		}
	}
}

func readDimension(f field) dimension {
	d := dimension{value: -1}
	for f := range f.fields() {
		switch f.number {
		case 1:
			d.value = f.int()
		case 2:
			d.name = f.text()
		}
	}
	return d
}
