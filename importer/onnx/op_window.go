package onnx

import (
	"math"
	"slices"

	"modelc.dev/modelc/ir"
)

// windowOps slide a window over the spatial axes. ONNX has channels first and the IR has them last, so each
// stands between two transposes, which a pass cancels.
func windowOps() table {
	const window = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides"
	return table{
		"Conv":          {3, window + " group", single(conv)},
		"ConvTranspose": {3, window + " group output_padding output_shape", single(convTranspose)},
		"MaxPool":       {1, window + " ceil_mode storage_order", single(maxPool)},
		"AveragePool":   {1, window + " ceil_mode count_include_pad", widened(single(averagePool))},
		"LpPool":        {1, window + " ceil_mode p", widened(single(lpPool))},
	}
}

func (c *call) channelsLast(x *ir.Value) *ir.Value  { return c.moveAxis(x, 1, x.Rank()-1) }
func (c *call) channelsFirst(x *ir.Value) *ir.Value { return c.moveAxis(x, x.Rank()-1, 1) }

// perAxis returns an attribute that has n items, each at least least, which is also their default.
func (c *call) perAxis(name string, n int, least int64) []int64 {
	items := c.ints(name, slices.Repeat([]int64{least}, n))
	require(len(items) == n && slices.Min(items) >= least && slices.Max(items) <= math.MaxInt32,
		"%s is %v, but needs %d values from %d to 2^31-1", name, items, n, least)
	return items
}

// explicitWindow returns the node's window over n axes as its attributes give it.
func (c *call) explicitWindow(n int) ir.Window {
	pads := ir.Fixed(c.perAxis("pads", 2*n, 0)...)
	if c.text("auto_pad", "NOTSET") != "NOTSET" {
		clear(pads)
	}
	return ir.Window{Strides: c.perAxis("strides", n, 1), Dilations: c.perAxis("dilations", n, 1), Low: pads[:n:n], High: pads[n:]}
}

func (c *call) padsSame() bool {
	mode := c.text("auto_pad", "NOTSET")
	return mode == "SAME_UPPER" || mode == "SAME_LOWER"
}

// halves divides a total padding between the two ends. Only SAME_UPPER puts an odd element at the high one.
// ConvTranspose's text had this the other way round before opset 11; ONNX Runtime follows the later text in all.
func (c *call) halves(total ir.Dim) (low, high ir.Dim) {
	half := total.Div(ir.Int(2))
	if c.text("auto_pad", "NOTSET") == "SAME_UPPER" {
		return half, total.Sub(half)
	}
	return total.Sub(half), half
}

// span is the length of the input that a window of the given size covers on axis i.
func span(w ir.Window, size []int64, i int) int64 { return (size[i]-1)*w.Dilations[i] + 1 }

// window returns the node's window of the given size over its first input.
func (c *call) window(size []int64) ir.Window {
	w := c.explicitWindow(len(size))
	for i, n := range c.in(0).Shape[2:] {
		if c.padsSame() {
			reach := n.RoundUp(w.Strides[i]).Plus(span(w, size, i) - w.Strides[i])
			w.Low[i], w.High[i] = c.halves(c.sizes.max(reach.Sub(n), ir.Int(0)))
		}
	}
	return w
}

// filter returns a convolution's second input, the size of its window and the number of groups.
func (c *call) filter() (w *ir.Value, size []int64, groups int64) {
	x, w := c.ranked(0, 3), c.in(1)
	dims, fixed := w.Shape.Const()
	require(fixed, "the filter's shape %v must be fixed%s", w.Shape, c.sizes.legend(w.Shape...))
	require(w.Rank() == x.Rank() && slices.Min(dims) >= 1, "filter %v does not fit input %v", w.Type, x.Type)
	size, groups = dims[2:], c.int("group", 1)
	require(slices.Equal(c.ints("kernel_shape", size), size), "kernel_shape is not that of the filter %v", w.Type)
	require(groups >= 1 && dims[0]%groups == 0, "filter %v does not divide into %d groups", w.Type, groups)
	return w, size, groups
}

// convolve applies the filter w [M, C/groups, window...] to x, which has channels last, and adds the node's bias.
func (c *call) convolve(op ir.Conv, x, w *ir.Value) *ir.Value {
	last := x.Rank() - 1
	c.agree(x.Shape[last], w.Shape[1].Times(op.Groups), "a filter %v in %d groups does not fit %v channels", w.Shape, op.Groups, x.Shape[last])
	filter := c.Transpose(w, append(ir.Axes(2, w.Rank()), 1, 0)...)
	return c.Apply(op, x, filter, c.zerosUnless(2, w.Shape[0]))
}

func conv(c *call) *ir.Value {
	w, size, groups := c.filter()
	return c.channelsFirst(c.convolve(ir.Conv{Groups: groups, Window: c.window(size)}, c.channelsLast(c.in(0)), w))
}

// convTranspose spreads the input out with zeros, and convolves it with the mirrored filter.
func convTranspose(c *call) *ir.Value {
	w, size, groups := c.filter()
	n, g := len(size), ir.Int(groups)
	given, extra := c.explicitWindow(n), c.perAxis("output_padding", n, 0)
	op := ir.Conv{Groups: groups, Window: ir.Window{Strides: slices.Repeat([]int64{1}, n), Dilations: given.Dilations}}
	x := c.channelsLast(c.in(0))
	for i, length := range c.in(0).Shape[2:] {
		stride, overlap := given.Strides[i], span(given, size, i)-1
		full := length.Plus(-1).Times(stride).Plus(overlap + 1 + extra[i])
		cutLow, cutHigh := given.Low[i], given.High[i]
		if c.has("output_shape") {
			require(len(length.Sizes()) == 0, "output_shape needs an input of fixed length%s", c.sizes.legend(length))
			cutLow, cutHigh = c.halves(full.Plus(-c.perAxis("output_shape", n, 1)[i]))
		} else if c.padsSame() {
			cutLow, cutHigh = c.halves(full.Sub(length.Times(stride)))
		}
		if missing := cutLow.Add(cutHigh); missing.AtMost(ir.Int(-1)) { // a longer output grows at its end
			cutLow, cutHigh = ir.Int(0), missing
		}
		low, high := ir.Int(overlap).Sub(cutLow), ir.Int(overlap+extra[i]-(stride-1)).Sub(cutHigh)
		x = c.crop(c.spread(x, i+1, stride), i+1, low, high)
		op.Low, op.High = append(op.Low, c.sizes.max(low, ir.Int(0))), append(op.High, c.sizes.max(high, ir.Int(0)))
	}
	in, out := w.Shape[0].Div(g), w.Shape[1]
	w = c.Transpose(c.Reshape(c.reverse(w, ir.Axes(2, w.Rank())...), g, in, out, w.Shape[2:].Elements()), 0, 2, 1, 3)
	return c.channelsFirst(c.convolve(op, x, c.Reshape(w, slices.Concat(ir.Shape{out.Mul(g), in}, ir.Fixed(size...))...)))
}

// spread puts stride-1 zeros after each element of an axis.
func (c *call) spread(x *ir.Value, axis int, stride int64) *ir.Value {
	apart := c.Reshape(x, slices.Insert(slices.Clone(x.Shape), axis+1, ir.Int(1))...)
	return c.Reshape(c.PadEnd(apart, axis+1, ir.Int(stride)), x.Shape.With(axis, x.Shape[axis].Times(stride))...)
}

// crop removes from the ends of an axis what negative amounts of padding ask for.
func (c *call) crop(x *ir.Value, axis int, low, high ir.Dim) *ir.Value {
	low, high = c.sizes.min(low, ir.Int(0)), c.sizes.min(high, ir.Int(0))
	return c.Slice(x, axis, low.Times(-1), c.extent(x.Shape[axis].Add(low).Add(high)))
}

// pool returns the node's pooling op, and the padding at the high ends without what ceil_mode adds.
func (c *call) pool(combine ir.Elementwise) (op ir.Pool, high []ir.Dim) {
	x := c.ranked(0, 3)
	c.attribute("kernel_shape", kindInts)
	size := c.perAxis("kernel_shape", x.Rank()-2, 1)
	w := c.window(size)
	high = slices.Clone(w.High)
	if c.flag("ceil_mode") && c.text("auto_pad", "NOTSET") == "NOTSET" {
		for i, n := range x.Shape[2:] {
			stride, end := w.Strides[i], n.Add(w.Low[i])
			// The last window may hang over the padding, but must start before it.
			lastStart := c.sizes.min(end.Add(high[i]).Plus(-span(w, size, i)).RoundUp(stride), end.RoundUp(stride).Plus(-stride))
			w.High[i] = c.sizes.max(lastStart.Plus(span(w, size, i)).Sub(end), ir.Int(0))
			high[i] = c.sizes.min(high[i], w.High[i])
		}
	}
	return ir.Pool{Combine: combine, Size: size, Window: w}, high
}

func maxPool(c *call) *ir.Value {
	op, _ := c.pool(ir.Max)
	return c.channelsFirst(c.Apply(op, c.channelsLast(c.in(0))))
}

func averagePool(c *call) *ir.Value {
	op, high := c.pool(ir.Add)
	sums := c.Apply(op, c.channelsLast(c.in(0)))
	counted := slices.Clone(c.in(0).Shape[2:])
	if c.flag("count_include_pad") {
		op.Low, op.High = slices.Clone(op.Low), slices.Clone(op.High)
		for i, n := range counted {
			counted[i], op.Low[i], op.High[i] = n.Add(op.Low[i]).Add(high[i]), ir.Int(0), op.High[i].Sub(high[i])
		}
	}
	counts := c.Scalar(sums.DType, ir.Fixed(op.Size...).Elements())
	if slices.ContainsFunc(slices.Concat(op.Low, op.High), func(d ir.Dim) bool { return !d.Is(0) }) {
		counts = c.Apply(op, c.Broadcast(c.Like(sums, 1), slices.Concat(ones(1), counted, ones(1))...))
	}
	return c.channelsFirst(c.div(sums, counts))
}

func lpPool(c *call) *ir.Value {
	op, _ := c.pool(ir.Add)
	p := float64(c.int("p", 2))
	return c.channelsFirst(c.power(c.Apply(op, c.absPower(c.channelsLast(c.in(0)), p)), 1/p))
}
