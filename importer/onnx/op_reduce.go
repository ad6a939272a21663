package onnx

import (
	"math"

	"modelc.dev/modelc/ir"
)

func reduceOps() table {
	return table{
		"ReduceSum":       reduction(combining(ir.Add)),
		"ReduceProd":      reduction(combining(ir.Mul)),
		"ReduceMin":       reduction(combining(ir.Min)),
		"ReduceMax":       reduction(combining(ir.Max)),
		"ReduceMean":      reduction(average),
		"ReduceL1":        reduction(func(c *call, x *ir.Value, axes ...int) *ir.Value { return c.norm(x, 1, axes...) }),
		"ReduceL2":        reduction(inFloats(func(c *call, x *ir.Value, axes ...int) *ir.Value { return c.norm(x, 2, axes...) })),
		"ReduceSumSquare": reduction(func(c *call, x *ir.Value, axes ...int) *ir.Value { return c.Reduce(ir.Add, c.mul(x, x), axes...) }),
		"ReduceLogSum":    reduction(inFloats(logSum)),
		"ReduceLogSumExp": reduction(inFloats(logSumExp)),

		"GlobalAveragePool": globalPool(average),
		"GlobalMaxPool":     globalPool(combining(ir.Max)),

		"ArgMax": unary("axis keepdims select_last_index", argument(ir.Max)),
		"ArgMin": unary("axis keepdims select_last_index", argument(ir.Min)),
		"CumSum": {2, "exclusive reverse", widened(single(cumSum))},
		"TopK":   {2, "axis k largest sorted", topK},
	}
}

// A reducer combines x along axes, which stay with size 1.
type reducer func(c *call, x *ir.Value, axes ...int) *ir.Value

func reduction(reduce reducer) operator {
	return operator{2, "axes keepdims noop_with_empty_axes", widened(single(func(c *call) *ir.Value {
		x := c.in(0)
		axes := axesOf(c.givenAxes(1), x.Rank())
		if len(axes) == 0 && !c.flag("noop_with_empty_axes") {
			axes = ir.Axes(0, x.Rank())
		}
		return c.keepDims(reduce(c, x, axes...), axes...)
	}))}
}

func (c *call) keepDims(x *ir.Value, axes ...int) *ir.Value {
	if c.int("keepdims", 1) != 0 {
		return x
	}
	return c.Reshape(x, without(x.Shape, axes...)...)
}

func globalPool(reduce reducer) operator {
	return operator{1, "", widened(single(func(c *call) *ir.Value {
		x := c.ranked(0, 2)
		return reduce(c, x, ir.Axes(2, x.Rank())...)
	}))}
}

func combining(op ir.Elementwise) reducer {
	return func(c *call, x *ir.Value, axes ...int) *ir.Value { return c.Reduce(op, x, axes...) }
}

// inFloats lets a reducer that needs floating point take integers.
func inFloats(reduce reducer) reducer {
	return func(c *call, x *ir.Value, axes ...int) *ir.Value {
		if x.DType.IsFloat() {
			return reduce(c, x, axes...)
		}
		return c.Cast(reduce(c, c.Cast(x, ir.F64), axes...), x.DType)
	}
}

func average(c *call, x *ir.Value, axes ...int) *ir.Value { return c.Mean(x, axes...) }

// norm is the p-norm along axes.
func (c *call) norm(x *ir.Value, p float64, axes ...int) *ir.Value {
	return c.power(c.Reduce(ir.Add, c.absPower(x, p), axes...), 1/p)
}

func (c *call) absPower(x *ir.Value, p float64) *ir.Value {
	require(p >= 1, "p is %v, but must be at least 1", p)
	if p != 2 {
		x = c.Apply(ir.Abs, x)
	}
	return c.power(x, p)
}

func logSum(c *call, x *ir.Value, axes ...int) *ir.Value {
	return c.Apply(ir.Log, c.Reduce(ir.Add, x, axes...))
}

func logSumExp(c *call, x *ir.Value, axes ...int) *ir.Value {
	peak := c.Reduce(ir.Max, x, axes...)
	peak = c.where(c.with(ir.Lt, c.Apply(ir.Abs, peak), math.Inf(1)), peak, c.Like(x, 0)) // inf - inf would be NaN
	return c.add(logSum(c, c.Apply(ir.Exp, c.sub(x, peak)), axes...), peak)
}

func argument(extreme ir.Elementwise) func(c *call, x *ir.Value) *ir.Value {
	return func(c *call, x *ir.Value) *ir.Value {
		axis := c.axis(0)
		require(!x.Shape[axis].Is(0), "axis %d of %v is empty", axis, x.Type)
		return c.keepDims(c.positionOf(extreme, x, axis, c.flag("select_last_index")), axis)
	}
}

// positionOf returns where along axis the first or last extreme lies. A NaN is the extreme, as in NumPy.
func (c *call) positionOf(extreme ir.Elementwise, x *ir.Value, axis int, last bool) *ir.Value {
	hit := c.Apply(ir.Eq, x, c.Reduce(extreme, x, axis))
	if x.DType.IsFloat() {
		hit = c.Apply(ir.Or, hit, c.Apply(ir.Ne, x, x))
	}
	pick := ir.Min
	if last {
		pick = ir.Max
	}
	return c.Reduce(pick, c.where(hit, c.positions(x.Shape, axis), c.Apply(pick.Identity(ir.I64))), axis)
}

func cumSum(c *call) *ir.Value {
	x := c.in(0)
	axis := axisOf(only(1, c.constants(1)), x.Rank())
	var reversed []int
	if c.flag("reverse") {
		reversed = []int{axis}
	}
	x = c.reverse(x, reversed...)
	if c.flag("exclusive") {
		none := make(ir.Shape, x.Rank())
		shifted := c.Apply(ir.Pad{Low: none.With(axis, ir.Int(1)), High: none}, x, c.Like(x, 0))
		x = c.Slice(shifted, axis, ir.Int(0), x.Shape[axis])
	}
	return c.reverse(c.Apply(ir.CumSum{Axis: axis}, x), reversed...)
}

// topK always sorts, which sorted=0 allows.
func topK(c *call) []*ir.Value {
	x, axis := c.in(0), c.axis(-1)
	var k ir.Dim
	if c.scope.opset < 10 {
		k = ir.Int(c.requiredInt("k"))
	} else {
		k = c.dim(1)
	}
	c.agree(c.sizes.min(c.extent(k), x.Shape[axis]), k, "k is %v, but axis %d of %v can be shorter", k, axis, x.Type)
	last := x.Rank() - 1
	order := c.Apply(ir.Sort{Descending: c.int("largest", 1) != 0}, c.moveAxis(x, axis, last))
	indices := c.moveAxis(c.Slice(order, last, ir.Int(0), k), last, axis)
	return []*ir.Value{c.gatherElements(x, indices, axis), indices}
}
