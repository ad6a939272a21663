package ir

// DType is the type of a tensor's elements. The numbers are part of the artifact's C API.
type DType uint8

// The element types. A Bool is one byte, 0 or 1.
const (
	Bool DType = iota + 1
	I8
	I16
	I32
	I64
	U8
	U16
	U32
	U64
	F16
	BF16
	F32
	F64
)

var dtypes = [...]struct {
	name string
	size int64
}{
	0: {"invalid", 0}, Bool: {"bool", 1},
	I8: {"i8", 1}, I16: {"i16", 2}, I32: {"i32", 4}, I64: {"i64", 8},
	U8: {"u8", 1}, U16: {"u16", 2}, U32: {"u32", 4}, U64: {"u64", 8},
	F16: {"f16", 2}, BF16: {"bf16", 2}, F32: {"f32", 4}, F64: {"f64", 8},
}

// ParseDType is the inverse of DType.String.
func ParseDType(name string) (DType, bool) {
	for d := Bool; d <= F64; d++ {
		if d.String() == name {
			return d, true
		}
	}
	return 0, false
}

func (d DType) String() string { return dtypes[d].name }

// Size is the number of bytes in one element.
func (d DType) Size() int64 { return dtypes[d].size }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d >= F16 }

// IsInt reports whether d is an integer type, signed or not.
func (d DType) IsInt() bool { return d >= I8 && d <= U64 }

// IsSigned reports whether d is a signed integer type.
func (d DType) IsSigned() bool { return d >= I8 && d <= I64 }
