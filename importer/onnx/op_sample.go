package onnx

import (
	"math"

	"modelc.dev/modelc/ir"
)

// sampleOps read each axis at positions that follow from its length. With fixed sizes those are weights.
func sampleOps() table {
	return table{
		"Pad":      {4, "mode=constant|reflect|edge|wrap pads value", single(pad)},
		"Upsample": {2, "mode=nearest|linear scales", single(resize)},
		"Resize": {4, "mode=nearest|linear|cubic antialias=0 axes cubic_coeff_a exclude_outside extrapolation_value " +
			"coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric " +
			"keep_aspect_ratio_policy=stretch nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil", single(resize)},
	}
}

func pad(c *call) *ir.Value {
	x, amounts, mode := c.in(0), c.dimList("pads", 1), c.text("mode", "constant")
	axes := c.listedAxes(3, x.Rank())
	require(len(amounts) == 2*len(axes), "has %d amounts for %d axes", len(amounts), len(axes))
	op := ir.Pad{Low: make([]ir.Dim, x.Rank()), High: make([]ir.Dim, x.Rank())}
	for i, axis := range axes {
		low, high := amounts[i], amounts[len(axes)+i]
		x = c.crop(x, axis, low, high)
		op.Low[axis], op.High[axis] = c.extent(c.sizes.max(low, ir.Int(0))), c.extent(c.sizes.max(high, ir.Int(0)))
		if mode != "constant" {
			x = c.extend(x, axis, op.Low[axis], op.High[axis], mode)
		}
	}
	switch {
	case mode != "constant":
		return x
	case c.optional(2) != nil:
		return c.Apply(op, x, c.Reshape(c.in(2)))
	}
	return c.Apply(op, x, c.Like(x, c.float("value", 0)))
}

// extend pads one axis with its own elements.
func (c *call) extend(x *ir.Value, axis int, low, high ir.Dim, mode string) *ir.Value {
	if low.Is(0) && high.Is(0) {
		return x
	}
	n := x.Shape[axis]
	at := c.sub(c.Apply(ir.Iota{Len: n.Add(low).Add(high)}), c.index(low))
	switch last := c.index(n.Plus(-1)); mode {
	case "wrap":
		at = c.floorMod(at, c.index(n))
	case "reflect":
		at = c.sub(last, c.Apply(ir.Abs, c.sub(c.floorMod(at, c.add(last, last)), last)))
	}
	return c.nearestInside(x, axis, at)
}

// nearestInside gathers along an axis, taking the element at its edge for a position outside it.
func (c *call) nearestInside(x *ir.Value, axis int, at *ir.Value) *ir.Value {
	inside := c.Apply(ir.Min, c.with(ir.Max, c.Cast(at, ir.I64), 0), c.index(x.Shape[axis].Plus(-1)))
	return c.Apply(ir.Gather{Axis: axis}, x, inside)
}

// A stretch resizes one axis.
type stretch struct {
	axis     int
	from, to ir.Dim
	scale    float64 // 0 if the model gives the new length instead
}

func resize(c *call) *ir.Value {
	x, mode := c.in(0), c.text("mode", "nearest")
	require(mode == "nearest" || x.DType.IsFloat(), "mode=%s is not supported on integers; cast them to floats", mode)
	for _, s := range c.stretches() {
		switch {
		case s.from == s.to && (s.scale == 0 || s.scale == 1):
		case mode == "nearest":
			x = c.nearestInside(x, s.axis, c.nearest(s, c.coordinates(s)))
		default:
			x = c.interpolate(x, s, c.coordinates(s), mode == "cubic")
		}
	}
	return x
}

func (c *call) stretches() []stretch {
	x, scalesInput := c.in(0), 2
	if c.scope.opset < 11 {
		scalesInput = 1
	}
	var scales []float64
	var lengths ir.Shape
	switch {
	case c.has("scales"):
		scales = c.attribute("scales", kindFloats).floats
	case c.optional(3) != nil && !c.in(3).Shape.Elements().Is(0):
		lengths = c.extents(3)
	default:
		scales = c.floats(scalesInput)
	}
	axes := c.listedAxes(len(c.args), x.Rank()) // never an input
	require(len(scales)+len(lengths) == len(axes), "has %d scales or sizes for %d axes", len(scales)+len(lengths), len(axes))
	stretches := make([]stretch, len(axes))
	for i, axis := range axes {
		if n := x.Shape[axis]; len(lengths) > 0 {
			stretches[i] = stretch{axis, n, lengths[i], 0}
		} else {
			stretches[i] = stretch{axis, n, c.scaledLength(n, scales[i]), scales[i]}
		}
	}
	return stretches
}

// scaledLength is floor(n * scale), with the product in f32 as in ONNX's shape inference.
func (c *call) scaledLength(n ir.Dim, scale float64) ir.Dim {
	const denominator = 1 << 10 // the finest fraction that a size may be scaled by
	require(scale > 0 && scale <= 1<<20, "a scale of %v is out of range", scale)
	if numerator := scale * denominator; numerator == math.Floor(numerator) && len(n.Sizes()) > 0 || scale == 1 {
		return n.Times(int64(numerator)).Div(ir.Int(denominator))
	}
	k, fixed := n.Const()
	require(fixed, "cannot scale %v by %v at run time%s", n, scale, c.sizes.legend(n))
	return ir.Int(int64(float32(float32(k) * float32(scale))))
}

// coordinates returns, as F64, where in the input each element of the output lies.
func (c *call) coordinates(s stretch) *ir.Value {
	number := func(d ir.Dim) *ir.Value { return c.Scalar(ir.F64, d) }
	at := c.Cast(c.Apply(ir.Iota{Len: s.to}), ir.F64)
	unscale := func(x *ir.Value) *ir.Value {
		if s.scale != 0 {
			return c.with(ir.Div, x, s.scale)
		}
		return c.div(c.mul(x, number(s.from)), number(s.to))
	}
	centred := c.with(ir.Sub, unscale(c.with(ir.Add, at, 0.5)), 0.5)
	switch mode := c.text("coordinate_transformation_mode", "half_pixel"); {
	case mode == "asymmetric" || c.scope.opset < 11:
		return unscale(at)
	case mode == "align_corners":
		// For a product that is not whole, ONNX's reference divides by it, and its text by the output's length.
		from, fixed := s.from.Const()
		product := float64(float32(float32(from) * float32(s.scale)))
		require(s.scale == math.Floor(s.scale) || fixed && product == math.Floor(product),
			"align_corners is not supported with a scale of %v on a length of %v; give sizes instead", s.scale, s.from)
		return c.div(c.mul(at, number(s.from.Plus(-1))), c.with(ir.Max, number(s.to.Plus(-1)), 1))
	case mode == "pytorch_half_pixel":
		return c.where(c.with(ir.Le, number(s.to), 1), c.Like(at, 0), centred)
	case mode == "half_pixel_symmetric":
		return c.add(centred, c.scaled(c.sub(number(s.from), unscale(number(s.to))), 0.5))
	}
	return centred
}

func (c *call) nearest(s stretch, at *ir.Value) *ir.Value {
	// Before opset 11 the text names no rounding; that of ONNX Runtime is down, but up when shrinking.
	switch mode, old := c.text("nearest_mode", "round_prefer_floor"), c.scope.opset < 11; {
	case mode == "floor" || old && s.scale >= 1:
		return c.Apply(ir.Floor, at)
	case mode == "ceil" || old:
		return c.Apply(ir.Ceil, at)
	case mode == "round_prefer_ceil":
		return c.Apply(ir.Floor, c.with(ir.Add, at, 0.5))
	}
	return c.Apply(ir.Ceil, c.with(ir.Sub, at, 0.5))
}

// interpolate sums the two or four elements around each coordinate, weighted by their distance from it.
func (c *call) interpolate(x *ir.Value, s stretch, at *ir.Value, cubic bool) *ir.Value {
	reach := 1
	if cubic {
		reach = 2
	}
	var taps, weights []*ir.Value
	for offset := 1 - reach; offset <= reach; offset++ {
		tap := c.with(ir.Add, c.Apply(ir.Floor, at), float64(offset))
		distance := c.Apply(ir.Abs, c.sub(tap, at))
		weight := c.sub(c.Like(at, 1), distance)
		if cubic {
			weight = c.cubicWeight(distance, offset == 0 || offset == 1)
		}
		if c.flag("exclude_outside") {
			inside := c.Apply(ir.And, c.Apply(ir.Le, c.Like(tap, 0), tap), c.Apply(ir.Lt, tap, c.Scalar(ir.F64, s.from)))
			weight = c.where(inside, weight, c.Like(at, 0))
		}
		taps, weights = append(taps, tap), append(weights, weight)
	}
	total := c.fold(ir.Add, weights)
	for i, weight := range weights {
		taps[i] = c.mul(c.nearestInside(x, s.axis, taps[i]), c.along(c.Cast(c.div(weight, total), x.DType), s.axis, x.Rank()))
	}
	return c.fold(ir.Add, taps)
}

// cubicWeight is the cubic convolution kernel at a distance up to 1 if near, and from 1 to 2 if not.
func (c *call) cubicWeight(distance *ir.Value, near bool) *ir.Value {
	a := c.float("cubic_coeff_a", -0.75)
	coefficients := []float64{a, -5 * a, 8 * a, -4 * a}
	if near {
		coefficients = []float64{a + 2, -(a + 3), 0, 1}
	}
	weight := c.Like(distance, coefficients[0])
	for _, k := range coefficients[1:] {
		weight = c.with(ir.Add, c.mul(weight, distance), k)
	}
	return weight
}
