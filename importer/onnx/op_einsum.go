package onnx

import (
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
)

// A label names an axis in an equation: a letter, or for the axes of an ellipsis their negative index within it.
type label = rune

// A term is a value whose axes have labels.
type term struct {
	*ir.Value
	labels []label
}

// einsum contracts the operands from the left, each pair with one batched matrix product.
func einsum(c *call) *ir.Value {
	equation := strings.ReplaceAll(c.attribute("equation", kindString).text, " ", "")
	left, right, explicit := strings.Cut(equation, "->")
	subscripts := strings.Split(left, ",")
	require(len(subscripts) == len(c.all()), "equation %q does not have %d operands", equation, len(c.args))
	terms := make([]term, len(subscripts))
	uses := map[label]int{}
	var all []label
	for i, text := range subscripts {
		x := c.in(i)
		terms[i] = term{x, parseLabels(text, x.Rank()-len(text)+len("..."))}
		require(len(terms[i].labels) == x.Rank(), "subscript %q does not fit %v", text, x.Type)
		for _, l := range terms[i].labels {
			uses[l]++
		}
		all = union(all, terms[i].labels)
	}
	slices.Sort(all)
	output := filter(all, func(l label) bool { return l < 0 || uses[l] == 1 })
	if explicit {
		output = parseLabels(right, len(filter(all, func(l label) bool { return l < 0 })))
	}
	require(len(union(output, all)) == len(all) && len(union(nil, output)) == len(output),
		"the output of %q repeats a label or has one that no operand has", equation)

	// After each term, only labels that the output or a later term has are kept.
	kept := func(l label) bool { return uses[l] > 0 || slices.Contains(output, l) }
	var product term
	for i, t := range terms {
		for _, l := range t.labels {
			uses[l]--
		}
		t = c.sumOut(c.diagonal(t), func(l label) bool { return kept(l) || slices.Contains(product.labels, l) })
		if i > 0 {
			t = c.contract(product, t, kept)
		}
		product = t
	}
	return c.arrange(product, output)
}

// parseLabels reads one subscript, in which an ellipsis stands for the given number of axes.
func parseLabels(text string, ellipsis int) []label {
	before, after, found := strings.Cut(text, "...")
	require(strings.Trim(strings.ToLower(before+after), "abcdefghijklmnopqrstuvwxyz") == "" && len(text) <= ir.MaxRank+len("..."),
		"%q is not a subscript", text)
	labels := []label(before)
	for i := -ellipsis; found && i < 0; i++ {
		labels = append(labels, label(i))
	}
	return append(labels, []label(after)...)
}

func filter(labels []label, keep func(label) bool) []label {
	return slices.DeleteFunc(slices.Clone(labels), func(l label) bool { return !keep(l) })
}

func union(a, b []label) []label {
	a = slices.Clone(a)
	for _, l := range b {
		if !slices.Contains(a, l) {
			a = append(a, l)
		}
	}
	return a
}

func (t term) has(l label) bool { return slices.Contains(t.labels, l) }

func (t term) axes(labels []label) []int {
	axes := make([]int, len(labels))
	for i, l := range labels {
		axes[i] = slices.Index(t.labels, l)
	}
	return axes
}

func (t term) dims(labels []label) ir.Shape { return ir.Permute(t.Shape, t.axes(labels)) }

func (c *call) arrange(t term, labels []label) *ir.Value {
	return c.Transpose(t.Value, t.axes(labels)...)
}

// diagonal leaves one axis for each label that t repeats.
func (c *call) diagonal(t term) term {
	labels := union(nil, t.labels)
	if len(labels) == len(t.labels) {
		return t
	}
	shape, axes := t.dims(labels), term{labels: labels}.axes(t.labels)
	offsets := c.offsets(t.Shape, func(axis int) *ir.Value {
		c.agree(t.Shape[axis], shape[axes[axis]], "a label stands for unequal axes of %v", t.Type)
		return c.positions(shape, axes[axis])
	})
	return term{c.Apply(ir.Gather{}, c.flat(t.Value), offsets), labels}
}

// sumOut sums over the axes that are not kept, and drops them.
func (c *call) sumOut(t term, keep func(label) bool) term {
	kept := filter(t.labels, keep)
	summed := t.axes(filter(t.labels, func(l label) bool { return !keep(l) }))
	return term{c.Reshape(c.Reduce(ir.Add, t.Value, summed...), t.dims(kept)...), kept}
}

// contract multiplies x by y, and sums over the labels that they share and that are not kept.
func (c *call) contract(x, y term, keep func(label) bool) term {
	batch := filter(x.labels, func(l label) bool { return y.has(l) && keep(l) })
	inner := filter(x.labels, func(l label) bool { return y.has(l) && !keep(l) })
	rows := filter(x.labels, func(l label) bool { return !y.has(l) })
	columns := filter(y.labels, func(l label) bool { return !x.has(l) })
	depth := c.join(x.dims(inner), y.dims(inner))
	matrices := func(t term, first, second []label, height, width ir.Shape) *ir.Value {
		whole := c.Broadcast(c.arrange(t, slices.Concat(batch, first, second)), slices.Concat(t.dims(batch), height, width)...)
		return c.Reshape(whole, append(t.dims(batch), height.Elements(), width.Elements())...)
	}
	product := c.matMul(matrices(x, rows, inner, x.dims(rows), depth), matrices(y, inner, columns, depth, y.dims(columns)))
	shape := slices.Concat(product.Shape[:len(batch)], x.dims(rows), y.dims(columns))
	return term{c.Reshape(product, shape...), slices.Concat(batch, rows, columns)}
}
