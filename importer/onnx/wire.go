package onnx

import (
	"encoding/binary"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
)

// The reader starts with a small window after each jump over a payload, and doubles it while the walk is
// sequential. A tensor's header fits the small window; the large one makes the cost of a read call negligible.
const (
	minWindow = 512
	maxWindow = 128 << 10
)

// maxField is the size of the largest field that is read into memory. Weights in raw_data, float_data and
// double_data never are. It is protobuf's own limit on a message.
const maxField = 2 << 30

// A reader walks protobuf messages in a file, and reads only around the fields that it is asked for.
type reader struct {
	file   importer.File
	window []byte // the file's bytes from start on
	start  int64
	nodes  int // decoded so far
	depth  int // of the graph being decoded
}

// A field is one occurrence of a field in a message.
type field struct {
	*reader
	number   protowire.Number
	wire     protowire.Type
	bits     uint64 // the value, unless it is length-delimited
	from, to int64  // where the value lies in the file
}

// peek returns n bytes at offset, or fewer at the end of the file. They are valid until the next call.
func (r *reader) peek(offset, n int64) []byte {
	n = min(n, r.file.Size()-offset)
	held := int64(len(r.window))
	if offset < r.start || offset+n > r.start+held {
		size := int64(minWindow)
		if gap := offset - (r.start + held); gap < 8*minWindow {
			size = min(max(2*held, size), maxWindow)
		}
		size = min(max(size, n), r.file.Size()-offset)
		if int64(cap(r.window)) < size {
			r.window = make([]byte, size)
		}
		r.window, r.start = r.window[:size], offset
		if got, err := r.file.ReadAt(r.window, offset); got < len(r.window) {
			ir.Failf("cannot read byte %d: %w", offset+int64(got), err)
		}
	}
	return r.window[offset-r.start:][:n]
}

// fields yields the fields of the message that f holds.
func (f field) fields() iter.Seq[field] {
	f.expect(protowire.BytesType)
	return func(yield func(field) bool) {
		for at := f.from; at < f.to; {
			next := f.fieldAt(at)
			if at = next.to; !yield(next) {
				return
			}
		}
	}
}

// fieldAt decodes the field of the message f that starts at offset.
func (f field) fieldAt(offset int64) field {
	head := f.peek(offset, min(2*binary.MaxVarintLen64, f.to-offset))
	number, wire, tag := protowire.ConsumeTag(head)
	f.checkLength(tag, offset)
	next := field{reader: f.reader, number: number, wire: wire, from: offset + int64(tag)}
	var n int
	next.bits, n = consume(wire, head[tag:])
	f.checkLength(n, offset)
	next.to = next.from + int64(n)
	if wire == protowire.BytesType {
		if next.bits > uint64(f.to-next.to) {
			f.overrun(offset)
		}
		next.from, next.to = next.to, next.to+int64(next.bits)
	}
	return next
}

// consume decodes a number, or the length of a length-delimited value. Its second result is as in protowire.
func consume(wire protowire.Type, data []byte) (uint64, int) {
	switch wire {
	case protowire.VarintType, protowire.BytesType:
		return protowire.ConsumeVarint(data)
	case protowire.Fixed32Type:
		bits, n := protowire.ConsumeFixed32(data)
		return uint64(bits), n
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(data)
	}
	return 0, 0
}

// checkLength fails unless n, from one of protowire's Consume functions, says that something was decoded.
func (f field) checkLength(n int, offset int64) {
	if n < 0 && protowire.ParseError(n) == io.ErrUnexpectedEOF { //nolint:errorlint // ParseError returns it bare
		f.overrun(offset)
	}
	if n <= 0 {
		damaged(offset)
	}
}

// overrun fails for a field at offset that runs past the end of the message f.
func (f field) overrun(offset int64) {
	const irVersionTag = 1 << 3 // what every writer starts a model with
	if f.from == 0 && f.peek(0, 1)[0] == irVersionTag {
		ir.Failf("the file is truncated: it ends after %d bytes, inside the field that starts at byte %d; export or download it again", f.to, offset)
	}
	damaged(offset)
}

func damaged(offset int64) {
	ir.Failf("the file is damaged or is not an ONNX model: byte %d starts no valid field", offset)
}

func (f field) expect(wire protowire.Type) {
	if f.wire != wire {
		damaged(f.from)
	}
}

func (f field) int() int64 {
	f.expect(protowire.VarintType)
	return int64(f.bits)
}

// bytes returns a length-delimited value, which is valid until the next read.
func (f field) bytes() []byte {
	f.expect(protowire.BytesType)
	require(f.to-f.from <= maxField, "the field at byte %d is over the limit of 2 GiB", f.from)
	return f.peek(f.from, f.to-f.from)
}

func (f field) text() string { return string(f.bytes()) }

// section returns the value's bytes without reading them.
func (f field) section() *io.SectionReader { return io.NewSectionReader(f.file, f.from, f.to-f.from) }

// numbers yields the bits of the items in a repeated field of the given wire type, packed or not.
// The loop's body must not read the file.
func (f field) numbers(wire protowire.Type) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.wire == wire {
			yield(f.bits)
			return
		}
		for data := f.bytes(); len(data) > 0; {
			bits, n := consume(wire, data)
			if f.checkLength(n, f.from); !yield(bits) {
				return
			}
			data = data[n:]
		}
	}
}

func (f field) appendInts(ints []int64) []int64 {
	for bits := range f.numbers(protowire.VarintType) {
		ints = append(ints, int64(bits))
	}
	return ints
}

// entry decodes a StringStringEntryProto, leaving its value unread.
func (f field) entry() (key string, value field) {
	value = field{reader: f.reader, wire: protowire.BytesType}
	for f := range f.fields() {
		switch f.number {
		case 1:
			key = f.text()
		case 2:
			value = f
		}
	}
	return key, value
}
