package ir

import "slices"

// Number returns the literal of type d that is nearest to x.
func Number(d DType, x float64) Literal {
	if d.IsFloat() {
		return Literal{DType: d, Float: x}
	}
	return Literal{DType: d, Int: int64(x)}
}

// Like returns the literal x with v's element type.
func (b *Builder) Like(v *Value, x float64) *Value { return b.Apply(Number(v.DType, x)) }

// Zeros returns a weight that is all zeros. It stands in for one that an exporter dropped.
func (b *Builder) Zeros(t Type) *Value { return b.Apply(Weight{Type: t}) }

// Scalar returns the value of d as a scalar of type dtype.
func (b *Builder) Scalar(dtype DType, d Dim) *Value {
	if k, ok := d.Const(); ok {
		return b.Apply(Number(dtype, float64(k)))
	}
	return b.Cast(b.Reshape(b.Apply(Sizes{[]Dim{d}})), dtype)
}

// Cast converts x to another element type.
func (b *Builder) Cast(x *Value, to DType) *Value { return b.Apply(Cast{to}, x) }

// Reshape gives x another shape.
func (b *Builder) Reshape(x *Value, shape ...Dim) *Value { return b.Apply(Reshape{shape}, x) }

// Raise puts dimensions of 1 before x's until it has at least the given rank.
func (b *Builder) Raise(x *Value, rank int) *Value {
	if x.Rank() >= rank {
		return x
	}
	return b.Reshape(x, slices.Concat(slices.Repeat(Fixed(1), rank-x.Rank()), x.Shape)...)
}

// Transpose reorders x's axes.
func (b *Builder) Transpose(x *Value, perm ...int) *Value { return b.Apply(Transpose{perm}, x) }

// SwapLast exchanges x's last two axes.
func (b *Builder) SwapLast(x *Value) *Value {
	n := x.Rank() - 2
	return b.Transpose(x, append(Axes(0, n), n+1, n)...)
}

// Broadcast repeats x, which may have a lower rank, to fill shape.
func (b *Builder) Broadcast(x *Value, shape ...Dim) *Value {
	return b.Apply(Broadcast{shape}, b.Raise(x, len(shape)))
}

// Slice takes n consecutive elements of one axis.
func (b *Builder) Slice(x *Value, axis int, start, n Dim) *Value {
	checkAxis(axis, x.Type)
	return b.Apply(Slice{make(Shape, x.Rank()).With(axis, start), slices.Repeat([]int64{1}, x.Rank()), x.Shape.With(axis, n)}, x)
}

// PadEnd extends one axis of x with zeros until its size is n.
func (b *Builder) PadEnd(x *Value, axis int, n Dim) *Value {
	checkAxis(axis, x.Type)
	none := make(Shape, x.Rank())
	return b.Apply(Pad{none, none.With(axis, n.Sub(x.Shape[axis]))}, x, b.Like(x, 0))
}

// Reduce combines x along axes, which may come in any order.
func (b *Builder) Reduce(combine Elementwise, x *Value, axes ...int) *Value {
	return b.Apply(Reduce{combine, slices.Sorted(slices.Values(axes))}, x)
}

// Mean averages x along axes, which stay with size 1.
func (b *Builder) Mean(x *Value, axes ...int) *Value {
	total := b.Reduce(Add, x, axes...)
	return b.Apply(Div, total, b.Scalar(x.DType, Permute(x.Shape, axes).Elements()))
}
