package onnx

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"modelc.dev/modelc/ir"
)

// A tensor is a TensorProto whose payload has not been read.
type tensor struct {
	name     string
	elemType int64
	dims     []int64
	payload  []field // raw_data or one of the typed fields, each time it occurs
	external bool
	location map[string]string // external_data
}

// The fields of a TensorProto that hold elements.
const (
	floatData  = 4
	int32Data  = 5
	int64Data  = 7
	rawData    = 9
	doubleData = 10
	uint64Data = 11
)

// elemTypes is TensorProto.DataType. Types without a dtype are not supported.
var elemTypes = [...]struct {
	name  string
	dtype ir.DType
	field protowire.Number // that holds the elements when raw_data does not
}{
	{name: "undefined"}, {"float", ir.F32, floatData}, {"uint8", ir.U8, int32Data}, {"int8", ir.I8, int32Data},
	{"uint16", ir.U16, int32Data}, {"int16", ir.I16, int32Data}, {"int32", ir.I32, int32Data}, {"int64", ir.I64, int64Data},
	{name: "string"}, {"bool", ir.Bool, int32Data}, {"float16", ir.F16, int32Data}, {"double", ir.F64, doubleData},
	{"uint32", ir.U32, uint64Data}, {"uint64", ir.U64, uint64Data}, {name: "complex64"}, {name: "complex128"},
	{"bfloat16", ir.BF16, int32Data}, {name: "float8e4m3fn"}, {name: "float8e4m3fnuz"}, {name: "float8e5m2"},
	{name: "float8e5m2fnuz"}, {name: "uint4"}, {name: "int4"}, {name: "float4e2m1"}, {name: "float8e8m0"},
	{name: "uint2"}, {name: "int2"},
}

func dtypeOf(elemType int64) ir.DType {
	require(elemType >= 0 && elemType < int64(len(elemTypes)), "element type %d is not supported", elemType)
	t := elemTypes[elemType]
	require(t.dtype != 0, "element type %s is not supported", t.name)
	return t.dtype
}

func readTensor(f field) *tensor {
	t := new(tensor)
	for f := range f.fields() {
		switch f.number {
		case 1:
			t.dims = f.appendInts(t.dims)
		case 2:
			t.elemType = f.int()
		case 8:
			t.name = f.text()
		case floatData, int32Data, int64Data, rawData, doubleData, uint64Data:
			t.addPayload(f)
		case 13:
			if t.location == nil {
				t.location = map[string]string{}
			}
			key, value := f.entry()
			t.location[key] = value.text()
		case 14:
			t.external = f.int() == 1
		}
	}
	return t
}

func (t *tensor) addPayload(f field) {
	if f.number == rawData {
		f.expect(protowire.BytesType)
		t.payload = nil // it is not repeated, so the last one counts
	}
	t.payload = append(t.payload, f)
}

// weight returns t as a span of the file that holds it.
func (im *importing) weight(t *tensor) (w ir.Weight) {
	within(func() string { return "tensor " + strconv.Quote(t.name) }, func() {
		w.Type = ir.Type{DType: dtypeOf(t.elemType), Shape: ir.Fixed(t.dims...)}
		size, _ := new(ir.Builder).Zeros(w.Type).Bytes().Const() // the builder checks the shape's limits
		if t.external {
			w.Data = im.externalData(t, size)
		} else {
			w.Data = t.inlineData()
		}
		require(w.Data.Size() == size, "%v needs %d bytes of data, but has %d", w.Type, size, w.Data.Size())
	})
	return w
}

func (t *tensor) inlineData() *io.SectionReader {
	elem := elemTypes[t.elemType]
	wire := cmp.Or(map[protowire.Number]protowire.Type{floatData: protowire.Fixed32Type, doubleData: protowire.Fixed64Type}[elem.field], protowire.VarintType)
	if len(t.payload) == 1 {
		// Packed floats are laid out as raw data is.
		if f := t.payload[0]; f.number == rawData || f.number == elem.field && f.wire == protowire.BytesType && wire != protowire.VarintType {
			return f.section()
		}
	}
	var data []byte
	for _, f := range t.payload {
		require(f.number == elem.field, "field %d cannot hold its %s elements", f.number, elem.name)
		for bits := range f.numbers(wire) {
			if elem.dtype == ir.Bool {
				bits = min(bits, 1)
			}
			data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+int(elem.dtype.Size())]
		}
	}
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// externalData finds t's data beside the model. Only the location's text is held to the model's folder:
// links may lead anywhere, as they do in download caches and build sandboxes.
func (im *importing) externalData(t *tensor, size int64) *io.SectionReader {
	location := t.location["location"]
	require(location != "", "its data is external, but has no location")
	require(filepath.IsLocal(location) && !slices.Contains(strings.Split(location, "/"), ".."),
		"external data location %q is refused: it must be a relative path without \"..\"", location)
	number := func(key string, absent int64) int64 {
		text, ok := t.location[key]
		if !ok {
			return absent
		}
		n, err := strconv.ParseInt(text, 10, 64)
		require(err == nil && n >= 0, "external data %s %q is not a count of bytes", key, text)
		return n
	}
	offset, length := number("offset", 0), number("length", size)
	folder, _ := filepath.Split(im.path) // not cleaned, since "link/.." is the parent of the link's target
	file, err := im.open(folder + filepath.Clean(location))
	if err != nil {
		ir.Failf("cannot open its external data %q, which belongs beside the model: %w", location, err)
	}
	require(offset <= file.Size() && length <= file.Size()-offset,
		"external data %q is too short: it has %d bytes, and the tensor takes %d from offset %d", location, file.Size(), length, offset)
	return io.NewSectionReader(file, offset, length)
}
