// Package onnxtest writes small ONNX files for tests. It checks nothing, so it can write broken ones too.
//
//	model := onnxtest.Model{Graph: onnxtest.Graph{
//		Inputs:  []onnxtest.Value{onnxtest.Input("x", ir.F32, "batch", 4)},
//		Nodes:   []onnxtest.Node{onnxtest.Op("Softmax", "x", "y", onnxtest.Attributes{"axis": 1})},
//		Outputs: []string{"y"},
//	}}
//	path := model.Write(t, filepath.Join(t.TempDir(), "model.onnx"))
package onnxtest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"modelc.dev/modelc/ir"
)

// A Model is a whole file.
type Model struct {
	Opset int // 20 if zero
	Graph
	Functions []Function
}

// A Graph is a model's graph or a subgraph.
type Graph struct {
	Inputs       []Value
	Initializers []Tensor
	Nodes        []Node
	Outputs      []string
}

// A Function is a local function of the domain FunctionDomain.
type Function struct {
	Name            string
	Inputs, Outputs []string
	Defaults        Attributes
	Nodes           []Node
}

// FunctionDomain is the domain of every Function.
const FunctionDomain = "local"

// A Value is a graph's input.
type Value struct {
	Name     string
	DType    ir.DType
	Dims     []any // each an int, a size's name, or nil for an open size without a name
	Unranked bool
}

// Input returns a Value.
func Input(name string, dtype ir.DType, dims ...any) Value {
	return Value{Name: name, DType: dtype, Dims: dims}
}

// A Tensor is an initializer.
type Tensor struct {
	Name string
	ir.Tensor
	// Location, if set, is the file that holds the data from Offset on. Writing it is up to the caller.
	Location string
	Offset   int64
	// Fields, if set, are encoded fields of a TensorProto that take the place of raw_data.
	Fields []byte
}

// A Node applies an op.
type Node struct {
	Name, Op, Domain string
	Inputs, Outputs  []string
	Attributes       Attributes
	Metadata         map[string]string
}

// Attributes have values of type int, float64, string, []int, []float64, ir.Tensor, Graph or Ref.
type Attributes map[string]any

// A Ref is an attribute in a function's body that stands for the caller's attribute of this name.
type Ref string

// Op returns a node that is named after its first output. Inputs and outputs are names with commas between
// them, and op may start with a domain and a dot.
func Op(op, inputs, outputs string, attributes ...Attributes) Node {
	dot := strings.LastIndex(op, ".")
	n := Node{Op: op[dot+1:], Domain: op[:max(dot, 0)], Outputs: strings.Split(outputs, ","), Attributes: Attributes{}}
	if n.Name = n.Outputs[0]; inputs != "" {
		n.Inputs = strings.Split(inputs, ",")
	}
	for _, a := range attributes {
		maps.Copy(n.Attributes, a)
	}
	return n
}

// Write writes the model to path, and returns path.
func (m Model) Write(t testing.TB, path string) string {
	t.Helper()
	if err := os.WriteFile(path, m.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// Bytes returns the model's file.
func (m Model) Bytes() []byte {
	const irVersion = 10
	opset := message{}.int(2, int64(cmp.Or(m.Opset, 20)))
	out := message{}.int(1, irVersion).bytes(7, m.encode()).bytes(8, opset)
	if len(m.Functions) > 0 {
		out = out.bytes(8, message{}.text(1, FunctionDomain).int(2, 1))
	}
	for _, f := range m.Functions {
		body := message{}.text(1, f.Name).text(4, f.Inputs...).text(5, f.Outputs...)
		for _, n := range f.Nodes {
			body = body.bytes(7, n.encode())
		}
		out = out.bytes(25, body.bytes(9, opset).text(10, FunctionDomain).attributes(11, f.Defaults))
	}
	return out
}

// A message is an encoded protobuf message. The field numbers are those of onnx.proto.
type message []byte

func (m message) int(number protowire.Number, values ...int64) message {
	for _, v := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(v))
	}
	return m
}

func (m message) float(number protowire.Number, values ...float64) message {
	for _, v := range values {
		m = protowire.AppendFixed32(protowire.AppendTag(m, number, protowire.Fixed32Type), math.Float32bits(float32(v)))
	}
	return m
}

func (m message) bytes(number protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) text(number protowire.Number, values ...string) message {
	for _, v := range values {
		m = m.bytes(number, []byte(v))
	}
	return m
}

func (m message) entries(number protowire.Number, entries map[string]string) message {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		m = m.bytes(number, message{}.text(1, key).text(2, entries[key]))
	}
	return m
}

func (m message) attributes(number protowire.Number, attributes Attributes) message {
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		a := message{}.text(1, name)
		switch v := attributes[name].(type) {
		case float64:
			a = a.float(2, v).int(20, 1)
		case int:
			a = a.int(3, int64(v)).int(20, 2)
		case string:
			a = a.text(4, v).int(20, 3)
		case ir.Tensor:
			a = a.bytes(5, Tensor{Tensor: v}.encode()).int(20, 4)
		case Graph:
			a = a.bytes(6, v.encode()).int(20, 5)
		case []float64:
			a = a.float(7, v...).int(20, 6)
		case []int:
			for _, k := range v {
				a = a.int(8, int64(k))
			}
			a = a.int(20, 7)
		case Ref:
			a = a.text(21, string(v))
		default:
			panic(fmt.Sprintf("onnxtest: attribute %q has type %T", name, v))
		}
		m = m.bytes(number, a)
	}
	return m
}

func (g Graph) encode() message {
	var m message
	for _, n := range g.Nodes {
		m = m.bytes(1, n.encode())
	}
	m = m.text(2, "graph")
	for _, t := range g.Initializers {
		m = m.bytes(5, t.encode())
	}
	for _, v := range g.Inputs {
		m = m.bytes(11, v.encode())
	}
	for _, name := range g.Outputs {
		m = m.bytes(12, message{}.text(1, name))
	}
	return m
}

func (n Node) encode() message {
	return message{}.text(1, n.Inputs...).text(2, n.Outputs...).text(3, n.Name).text(4, n.Op).
		attributes(5, n.Attributes).text(7, n.Domain).entries(9, n.Metadata)
}

var elemTypes = map[ir.DType]int64{
	ir.F32: 1, ir.U8: 2, ir.I8: 3, ir.U16: 4, ir.I16: 5, ir.I32: 6, ir.I64: 7,
	ir.Bool: 9, ir.F16: 10, ir.F64: 11, ir.U32: 12, ir.U64: 13, ir.BF16: 16,
}

// ElemType returns ONNX's number for d, as Cast takes it.
func ElemType(d ir.DType) int { return int(elemTypes[d]) }

func (t Tensor) encode() message {
	m := message{}.int(1, t.Shape...).int(2, elemTypes[t.DType]).text(8, t.Name)
	switch {
	case t.Location != "":
		return m.entries(13, map[string]string{
			"location": t.Location, "offset": strconv.FormatInt(t.Offset, 10), "length": t.Type().Bytes().String(),
		}).int(14, 1)
	case t.Fields != nil:
		return append(m, t.Fields...)
	}
	return m.bytes(9, t.Data)
}

func (v Value) encode() message {
	var shape message
	for _, d := range v.Dims {
		var dim message
		switch d := d.(type) {
		case int:
			dim = dim.int(1, int64(d))
		case string:
			dim = dim.text(2, d)
		}
		shape = shape.bytes(1, dim)
	}
	tensor := message{}.int(1, elemTypes[v.DType])
	if !v.Unranked {
		tensor = tensor.bytes(2, shape)
	}
	return message{}.text(1, v.Name).bytes(2, message{}.bytes(1, tensor))
}
