package onnx

import (
	"maps"
	"math"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
)

// An operator says how to lower one op of the default domain, in every opset that has it.
type operator struct {
	inputs int // at most
	// attributes names those that lower honours or that cannot change a result, with spaces between.
	// "mode=a|b" takes only those values. A node with any other attribute or value is refused.
	attributes string
	lower      lowering
}

// A lowering returns a node's outputs. It may leave out those that it does not support or that nothing wants.
type lowering func(c *call) []*ir.Value

type table map[string]operator

const variadic = math.MaxInt

func operators() table {
	all := table{}
	for _, part := range []table{
		elementwiseOps(), formulaOps(), sourceOps(), shapeOps(), indexOps(), sampleOps(),
		reduceOps(), normOps(), matrixOps(), attentionOps(), windowOps(), controlOps(),
	} {
		maps.Copy(all, part)
	}
	return all
}

// attribute reports whether op takes the named attribute, and which values, if not all.
func (op operator) attribute(name string) (values []string, known bool) {
	for spec := range strings.FieldsSeq(op.attributes) {
		switch key, choices, limited := strings.Cut(spec, "="); {
		case key != name:
		case limited:
			return strings.Split(choices, "|"), true
		default:
			return nil, true
		}
	}
	return nil, false
}

// single adapts the lowering of an op with one output.
func single(lower func(c *call) *ir.Value) lowering {
	return func(c *call) []*ir.Value { return []*ir.Value{lower(c)} }
}

// widened computes in f32 what lower would compute in a 16-bit type, so that a result is rounded only once.
func widened(lower lowering) lowering {
	return func(c *call) []*ir.Value {
		narrow := c.in(0).DType
		if narrow != ir.F16 && narrow != ir.BF16 {
			return lower(c)
		}
		convert := func(values []*ir.Value, from, to ir.DType) []*ir.Value {
			for i, v := range values {
				if v != nil && v.DType == from {
					values[i] = c.Cast(v, to)
				}
			}
			return values
		}
		convert(c.args, narrow, ir.F32)
		return convert(lower(c), ir.F32, narrow)
	}
}

// Shorthands that let lowerings read as formulas.

func (c *call) add(x, y *ir.Value) *ir.Value { return c.broadcasting(ir.Add, x, y) }
func (c *call) sub(x, y *ir.Value) *ir.Value { return c.broadcasting(ir.Sub, x, y) }
func (c *call) mul(x, y *ir.Value) *ir.Value { return c.broadcasting(ir.Mul, x, y) }
func (c *call) div(x, y *ir.Value) *ir.Value { return c.broadcasting(ir.Div, x, y) }

func (c *call) where(condition, yes, no *ir.Value) *ir.Value {
	return c.broadcasting(ir.Select, condition, yes, no)
}

// with applies op to x and a literal.
func (c *call) with(op ir.Elementwise, x *ir.Value, k float64) *ir.Value {
	return c.Apply(op, x, c.Like(x, k))
}

// scaled is k*x, without a node when k is 1.
func (c *call) scaled(x *ir.Value, k float64) *ir.Value {
	if k == 1 {
		return x
	}
	return c.with(ir.Mul, x, k)
}

func (c *call) reciprocal(x *ir.Value) *ir.Value { return c.div(c.Like(x, 1), x) }

// index returns d as an I64 scalar.
func (c *call) index(d ir.Dim) *ir.Value {
	if k, fixed := d.Const(); fixed {
		return c.Apply(ir.Literal{DType: ir.I64, Int: k})
	}
	return c.Scalar(ir.I64, d)
}

// along reshapes a vector so that it lies along one axis of a tensor of the given rank.
func (c *call) along(v *ir.Value, axis, rank int) *ir.Value {
	return c.Reshape(v, ones(rank).With(axis, v.Shape.Elements())...)
}

// positions returns the index along one axis of shape, ready to broadcast against it.
func (c *call) positions(shape ir.Shape, axis int) *ir.Value {
	return c.along(c.Apply(ir.Iota{Len: shape[axis]}), axis, len(shape))
}

// moveAxis makes x's axis from its axis to, and keeps the others in order.
func (c *call) moveAxis(x *ir.Value, from, to int) *ir.Value {
	return c.Transpose(x, slices.Insert(slices.Delete(ir.Axes(0, x.Rank()), from, from+1), to, from)...)
}

// zerosUnless returns input i, or a zero weight of the given shape where an exporter has left it out.
func (c *call) zerosUnless(i int, shape ...ir.Dim) *ir.Value {
	if v := c.optional(i); v != nil {
		return v
	}
	return c.zeros(shape...)
}

// zeros has the first input's element type. It is a weight unless its shape depends on sizes.
func (c *call) zeros(shape ...ir.Dim) *ir.Value {
	if _, fixed := ir.Shape(shape).Const(); !fixed {
		return c.Broadcast(c.Like(c.in(0), 0), shape...)
	}
	return c.Zeros(ir.Type{DType: c.in(0).DType, Shape: shape})
}

func ones(rank int) ir.Shape { return slices.Repeat(ir.Fixed(1), rank) }

// without returns shape less the given axes.
func without(shape ir.Shape, axes ...int) ir.Shape {
	var rest ir.Shape
	for i, d := range shape {
		if !slices.Contains(axes, i) {
			rest = append(rest, d)
		}
	}
	return rest
}
