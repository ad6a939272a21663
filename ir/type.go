package ir

import (
	"slices"
	"strings"
)

// Limits on every tensor. They keep byte counts and offsets far inside int64.
const (
	MaxRank     = 32
	MaxElements = 1 << 40
)

// A Shape lists a tensor's dimensions, outermost first. Shapes are shared: clone one before changing it.
type Shape []Dim

// Fixed returns the shape with the given constant dimensions.
func Fixed(dims ...int64) Shape {
	s := make(Shape, len(dims))
	for i, d := range dims {
		s[i] = Int(d)
	}
	return s
}

// Const returns the dimensions if all are constants.
func (s Shape) Const() ([]int64, bool) {
	dims := make([]int64, len(s))
	for i, d := range s {
		k, ok := d.Const()
		if !ok {
			return nil, false
		}
		dims[i] = k
	}
	return dims, true
}

// Eval returns the dimensions when size i is sizes[i].
func (s Shape) Eval(sizes []int64) []int64 {
	dims := make([]int64, len(s))
	for i, d := range s {
		dims[i] = d.Eval(sizes)
	}
	return dims
}

// Elements returns the product of the dimensions.
func (s Shape) Elements() Dim {
	n := Int(1)
	for _, d := range s {
		n = n.Mul(d)
	}
	return n
}

// Equal reports whether s and o are the same expressions.
func (s Shape) Equal(o Shape) bool { return slices.Equal(s, o) }

// With returns a copy of s whose dimension at axis is d.
func (s Shape) With(axis int, d Dim) Shape {
	s = slices.Clone(s)
	s[axis] = d
	return s
}

// Map returns the shape with change applied to each dimension.
func (s Shape) Map(change func(Dim) Dim) Shape {
	s = slices.Clone(s)
	for i, d := range s {
		s[i] = change(d)
	}
	return s
}

func (s Shape) String() string {
	dims := make([]string, len(s))
	for i, d := range s {
		dims[i] = d.String()
	}
	return "[" + strings.Join(dims, ",") + "]"
}

// A Type describes a dense, row-major tensor.
type Type struct {
	DType DType
	Shape Shape
}

// Rank is the number of dimensions.
func (t Type) Rank() int { return len(t.Shape) }

// Bytes is the tensor's size in memory.
func (t Type) Bytes() Dim { return t.Shape.Elements().Times(t.DType.Size()) }

// Equal reports whether t and o are the same type.
func (t Type) Equal(o Type) bool { return t.DType == o.DType && t.Shape.Equal(o.Shape) }

func (t Type) String() string { return t.DType.String() + t.Shape.String() }

// check fails if t is past the limits.
func (t Type) check() {
	require(t.DType >= Bool && t.DType <= F64, "element type %d does not exist", uint8(t.DType))
	require(t.Rank() <= MaxRank, "rank %d is over the limit of %d", t.Rank(), MaxRank)
	elements := 1.0
	for _, d := range t.Shape {
		if k, ok := d.Const(); ok {
			require(k >= 0, "shape %v has a negative dimension", t.Shape)
			elements *= float64(max(k, 1))
		}
	}
	require(elements <= MaxElements, "shape %v is over the limit of 2^40 elements", t.Shape)
}

// A Tensor is a value in memory: dense, row-major and little-endian.
type Tensor struct {
	DType DType
	Shape []int64
	Data  []byte
}

// Type returns the tensor's type.
func (t Tensor) Type() Type { return Type{t.DType, Fixed(t.Shape...)} }
