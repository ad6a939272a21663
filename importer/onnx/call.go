package onnx

import (
	"fmt"
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// A call is a node that is being lowered, with its operands and the builder that receives its result.
type call struct {
	*ir.Builder
	*node
	scope *scope
	sizes *sizes
	args  []*ir.Value // nil where omitted
}

// optional returns input i, or nil if it is omitted.
func (c *call) optional(i int) *ir.Value {
	if i < len(c.args) {
		return c.args[i]
	}
	return nil
}

func (c *call) in(i int) *ir.Value {
	v := c.optional(i)
	require(v != nil, "input %d is missing", i)
	return v
}

// ranked returns input i, which must have at least the given rank.
func (c *call) ranked(i, rank int) *ir.Value {
	v := c.in(i)
	require(v.Rank() >= rank, "input %d is %v, but needs at least %d dimensions", i, v.Type, rank)
	return v
}

// all returns the inputs of an op that has no optional ones.
func (c *call) all() []*ir.Value {
	for i := range max(len(c.args), 1) {
		c.in(i)
	}
	return c.args
}

// wants reports whether anything needs output i.
func (c *call) wants(i int) bool {
	return i < len(c.outputs) && c.outputs[i] != "" && c.scope.graph.needed[c.outputs[i]]
}

func findAttribute(attributes []*attribute, name string) *attribute {
	for _, a := range attributes {
		if a.name == name {
			return a
		}
	}
	return nil
}

func (c *call) has(name string) bool { return findAttribute(c.attributes, name) != nil }

// attribute returns the named attribute, which must be there.
func (c *call) attribute(name string, kind attributeKind) *attribute {
	a := findAttribute(c.attributes, name)
	require(a != nil, "attribute %q is missing", name)
	require(a.kind == kind && (kind != kindTensor || a.tensor != nil) && (kind != kindGraph || a.graph != nil),
		"attribute %q has the wrong type", name)
	return a
}

func (c *call) requiredInt(name string) int64 { return c.attribute(name, kindInt).ints[0] }

func (c *call) int(name string, absent int64) int64 {
	if !c.has(name) {
		return absent
	}
	return c.requiredInt(name)
}

func (c *call) flag(name string) bool { return c.int(name, 0) != 0 }

func (c *call) float(name string, absent float64) float64 {
	if !c.has(name) {
		return float64(float32(absent)) // as if the file had spelled the default out
	}
	return c.attribute(name, kindFloat).floats[0]
}

func (c *call) text(name, absent string) string {
	if !c.has(name) {
		return absent
	}
	return c.attribute(name, kindString).text
}

func (c *call) ints(name string, absent []int64) []int64 {
	if !c.has(name) {
		return absent
	}
	return c.attribute(name, kindInts).ints
}

// dims returns the elements of input i, which must follow from constants and sizes.
func (c *call) dims(i int) []ir.Dim {
	v := c.in(i)
	require(!v.DType.IsFloat(), "input %d is %v, not integers", i, v.Type)
	dims, known := c.scope.im.statics.of(v)
	if !known {
		c.unresolved(i)
	}
	return dims
}

// dim is dims for an input with one element.
func (c *call) dim(i int) ir.Dim { return only(i, c.dims(i)) }

// constants returns the elements of input i, which must follow from constants alone.
func (c *call) constants(i int) []int64 {
	dims := c.dims(i)
	ints, fixed := ir.Shape(dims).Const()
	if !fixed {
		ir.Failf("input %d (%q) must be constant, but is %v%s", i, c.inputs[i], ir.Shape(dims), c.sizes.legend(dims...))
	}
	return ints
}

// floats is constants for an input of any type.
func (c *call) floats(i int) []float64 {
	t, known := constant(c.in(i))
	if !known {
		c.unresolved(i)
	}
	return eval.Floats(t)
}

func (c *call) unresolved(i int) {
	require(!c.in(i).Const, "input %d (%q) is too large to compute at build time", i, c.inputs[i])
	ir.Failf("input %d (%q) must be known at build time; bind the inputs that it follows from with --const, or pin their sizes with --dim",
		i, c.inputs[i])
}

func only[T any](input int, items []T) T {
	require(len(items) == 1, "input %d has %d elements, not 1", input, len(items))
	return items[0]
}

// givenAxes returns the axes that older opsets give as an attribute and newer ones as input i, or nil if neither does.
func (c *call) givenAxes(i int) []int64 {
	if c.optional(i) != nil {
		return c.constants(i)
	}
	return c.ints("axes", nil)
}

// dimList is givenAxes for any attribute whose integers may depend on sizes.
func (c *call) dimList(name string, i int) []ir.Dim {
	if c.optional(i) != nil {
		return c.dims(i)
	}
	return ir.Fixed(c.ints(name, nil)...)
}

// axisOf counts a negative axis from the end.
func axisOf(axis int64, rank int) int {
	require(axis >= int64(-rank) && axis < int64(rank), "axis %d is out of range for rank %d", axis, rank)
	return (int(axis) + rank) % rank
}

func axesOf(axes []int64, rank int) []int {
	var out []int
	for _, a := range axes {
		axis := axisOf(a, rank)
		require(!slices.Contains(out, axis), "axis %d is given twice", axis)
		out = append(out, axis)
	}
	return out
}

// axis returns the "axis" attribute as an axis of the first input.
func (c *call) axis(absent int64) int { return axisOf(c.int("axis", absent), c.in(0).Rank()) }

// agree fails unless a equals b, or can be made to by what it learns about the sizes. The message says what
// the node needed them for.
func (c *call) agree(a, b ir.Dim, format string, args ...any) {
	if a == b {
		return
	}
	if !c.scope.guarded && c.sizes.learn(a.Sub(b)) {
		ir.Failf("%w", errSizesChanged)
	}
	ir.Failf("%s%s", fmt.Sprintf(format, args...), c.sizes.legend(a, b))
}

// join returns the shape that a and b both broadcast to.
func (c *call) join(a, b ir.Shape) ir.Shape {
	rank := max(len(a), len(b))
	joined := slices.Concat(ones(rank-len(a)), a)
	for i, d := range b {
		if at := &joined[rank-len(b)+i]; at.Is(1) {
			*at = d
		} else if !d.Is(1) && d != *at {
			if !c.scope.guarded && (c.sizes.learnOne(d) || c.sizes.learnOne(*at)) {
				ir.Failf("%w", errSizesChanged)
			}
			c.agree(*at, d, "shapes %v and %v do not broadcast", a, b)
		}
	}
	return joined
}

// broadcasting applies an elementwise op to operands whose shapes come from the model.
func (c *call) broadcasting(op ir.Elementwise, args ...*ir.Value) *ir.Value {
	var shape ir.Shape
	for _, a := range args {
		shape = c.join(shape, a.Shape)
	}
	return c.Apply(op, args...)
}
