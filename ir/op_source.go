package ir

import "io"

// Weight is a tensor from the model's files. Its value never reaches a backend: each use becomes
// a parameter of a partition.
type Weight struct {
	Type Type
	Data *io.SectionReader // the bytes of a Tensor, usually a span of a file; nil means all zeros
}

func (op Weight) infer(args []Type) []Type {
	arity(args, 0)
	op.Type.check()
	size, fixed := op.Type.Bytes().Const()
	require(fixed, "a weight needs a fixed shape, not %v", op.Type.Shape)
	if op.Data != nil {
		require(op.Data.Size() == size, "%v needs %d bytes of data, not %d", op.Type, size, op.Data.Size())
	}
	return []Type{op.Type}
}

// Literal is a scalar that is compiled in. It is for numbers that belong to an op's definition or
// attributes, which no checkpoint changes.
type Literal struct {
	DType DType
	Float float64 // the value for a floating-point type, before rounding to it
	Int   int64   // the value otherwise; a U64 by its bits
}

func (op Literal) infer(args []Type) []Type {
	arity(args, 0)
	return one(op.DType, nil)
}

// Sizes is an I64 vector of size expressions, such as a tensor's shape.
type Sizes struct{ Values []Dim }

func (op Sizes) infer(args []Type) []Type {
	arity(args, 0)
	return one(I64, Fixed(int64(len(op.Values))))
}

// Iota is the I64 vector 0, 1, ..., Len-1.
type Iota struct{ Len Dim }

func (op Iota) infer(args []Type) []Type {
	arity(args, 0)
	return one(I64, Shape{op.Len})
}
