package npy

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"modelc.dev/modelc/ir"
)

const (
	magic     = "\x93NUMPY"
	alignment = 64      // of the data
	maxHeader = 1 << 16 // bytes; only structured types, which the IR lacks, need more
)

// codes are NumPy's names for the element types, without the byte order.
var codes = map[ir.DType]string{
	ir.Bool: "b1", ir.I8: "i1", ir.I16: "i2", ir.I32: "i4", ir.I64: "i8",
	ir.U8: "u1", ir.U16: "u2", ir.U32: "u4", ir.U64: "u8", ir.F16: "f2", ir.F32: "f4", ir.F64: "f8",
}

type header struct {
	dtype        ir.DType
	shape        []int64
	bigEndian    bool
	fortranOrder bool
}

func readHeader(r io.Reader) (header, error) {
	start, err := io.ReadAll(io.LimitReader(r, int64(len(magic))+2))
	version, found := strings.CutPrefix(string(start), magic)
	switch {
	case err != nil:
		return header{}, err
	case strings.HasPrefix(string(start), "PK\x03\x04"):
		return header{}, errors.New("this is a zip archive, such as an .npz file, not an .npy file")
	case !found || len(version) < 2:
		return header{}, errors.New("not an .npy file")
	case version[0] < 1 || version[0] > 3 || version[1] != 0:
		return header{}, fmt.Errorf("version %d.%d of the .npy format is not supported", version[0], version[1])
	}
	var length [4]byte // version 1 has only the first two
	if _, err := io.ReadFull(r, length[:2*min(version[0], 2)]); err != nil {
		return header{}, fmt.Errorf("reading the header's length: %w", err)
	}
	size := binary.LittleEndian.Uint32(length[:])
	if size > maxHeader {
		return header{}, fmt.Errorf("a header of %d bytes is over the limit of %d", size, maxHeader)
	}
	text, err := readData(r, int64(size))
	if err != nil {
		return header{}, fmt.Errorf("reading the %d bytes of the header: %w", size, err)
	}
	return parseHeader(string(text))
}

// The header is a Python dictionary, whose three entries may come in any order.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)\b`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

func parseHeader(text string) (header, error) {
	descr, order, shape := descrEntry.FindStringSubmatch(text), orderEntry.FindStringSubmatch(text), shapeEntry.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return header{}, fmt.Errorf("the header %.100q does not give descr, fortran_order and shape", strings.TrimSpace(text))
	}
	h := header{bigEndian: descr[1] == ">", fortranOrder: order[1] == "True"}
	for dtype, code := range codes {
		if code == descr[2] {
			h.dtype = dtype
		}
	}
	if h.dtype == 0 {
		return header{}, fmt.Errorf("the element type %.20q is not supported: use bool, integers or floats of up to 64 bits",
			cmp.Or(descr[1]+descr[2], "structured"))
	}
	var err error
	if h.shape, err = parseShape(shape[1]); err != nil {
		return header{}, err
	}
	return h, nil
}

func parseShape(text string) ([]int64, error) {
	items := strings.Split(text, ",")
	if last := len(items) - 1; strings.TrimSpace(items[last]) == "" {
		items = items[:last]
	}
	shape := make([]int64, len(items))
	for i, item := range items {
		// Python 2 wrote long integers with an L.
		n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(item), "L"), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%.40q in the shape is not a length", item)
		}
		shape[i] = n
	}
	return shape, ir.Try(func() { new(ir.Builder).Param(ir.Type{DType: ir.U8, Shape: ir.Fixed(shape...)}) })
}

// formatHeader returns all that comes before t's data, in version 1.0.
func formatHeader(t ir.Tensor) []byte {
	order := "<"
	if t.DType.Size() == 1 {
		order = "|"
	}
	var shape []byte
	for _, n := range t.Shape {
		shape = fmt.Appendf(shape, "%d,", n)
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s)}", order, codes[t.DType], shape)
	start := []byte(magic + "\x01\x00")
	used := len(start) + 2 + len(text) + 1
	text += strings.Repeat(" ", -used&(alignment-1)) + "\n"
	return append(binary.LittleEndian.AppendUint16(start, uint16(len(text))), text...)
}
