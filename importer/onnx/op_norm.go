package onnx

import (
	"slices"

	"modelc.dev/modelc/ir"
)

func normOps() table {
	return table{
		"Softmax":    rowwise(func(c *call, x *ir.Value, axis int) *ir.Value { return c.Apply(ir.Softmax{Axis: axis}, x) }),
		"LogSoftmax": rowwise(logSoftmax),
		"Hardmax":    rowwise(hardmax),

		"LayerNormalization":        {3, "axis epsilon stash_type=1", layerNorm},
		"RMSNormalization":          {2, "axis epsilon stash_type=1", widened(single(rmsNorm))},
		"BatchNormalization":        {5, "epsilon momentum spatial=1 training_mode=0", widened(single(batchNorm))},
		"InstanceNormalization":     {3, "epsilon", widened(single(instanceNorm))},
		"GroupNormalization":        {3, "epsilon num_groups stash_type=1", widened(single(groupNorm))},
		"MeanVarianceNormalization": {1, "axes", widened(single(meanVarianceNorm))},
		"LpNormalization":           {1, "axis p=1|2", widened(single(lpNorm))},
		"LRN":                       {1, "alpha beta bias size", widened(single(lrn))},
	}
}

// rowwise lowers an op that works along one axis from opset 13 on, and on all the axes from that one on before.
func rowwise(f func(c *call, x *ir.Value, axis int) *ir.Value) operator {
	return operator{1, "axis", widened(single(func(c *call) *ir.Value {
		x := c.in(0)
		if c.scope.opset >= 13 {
			return f(c, x, c.axis(-1))
		}
		axis := c.axis(1)
		return c.Reshape(f(c, c.mergeFrom(x, axis), axis), x.Shape...)
	}))}
}

// mergeFrom makes one axis of all those from axis on.
func (c *call) mergeFrom(x *ir.Value, axis int) *ir.Value {
	return c.Reshape(x, slices.Concat(x.Shape[:axis], ir.Shape{x.Shape[axis:].Elements()})...)
}

func logSoftmax(c *call, x *ir.Value, axis int) *ir.Value {
	x = c.sub(x, c.Reduce(ir.Max, x, axis))
	return c.sub(x, logSum(c, c.Apply(ir.Exp, x), axis))
}

func hardmax(c *call, x *ir.Value, axis int) *ir.Value {
	return c.Cast(c.Apply(ir.Eq, c.positions(x.Shape, axis), c.positionOf(ir.Max, x, axis, false)), x.DType)
}

func (c *call) epsilon() float64 { return c.float("epsilon", 1e-5) }

// inverseRoot is 1 / sqrt(x + epsilon).
func (c *call) inverseRoot(x *ir.Value) *ir.Value {
	return c.power(c.with(ir.Add, x, c.epsilon()), -0.5)
}

// moments returns the mean and the variance along axes.
func (c *call) moments(x *ir.Value, axes ...int) (mean, variance *ir.Value) {
	mean = c.Mean(x, axes...)
	return mean, c.Mean(c.power(c.sub(x, mean), 2), axes...)
}

// standardised gives the axes from axis on a mean of 0 and a variance of 1.
func (c *call) standardised(x *ir.Value, axis int) *ir.Value {
	mean, variance := c.moments(x, ir.Axes(axis, x.Rank())...)
	return c.mul(c.sub(x, mean), c.inverseRoot(variance))
}

func layerNorm(c *call) []*ir.Value {
	x, axis := c.in(0), c.axis(-1)
	results := widened(single(func(c *call) *ir.Value {
		x, row := c.in(0), x.Shape[axis:]
		scale, bias := c.in(1), c.zerosUnless(2, c.in(1).Shape...)
		if !scale.Shape.Equal(row) || !bias.Shape.Equal(row) {
			return c.add(c.mul(c.standardised(x, axis), scale), bias)
		}
		return c.Apply(ir.LayerNorm{Axis: axis}, x, scale, bias, c.Like(x, c.epsilon()))
	}))(c)
	if c.wants(1) || c.wants(2) {
		mean, variance := c.moments(c.Cast(x, ir.F32), ir.Axes(axis, x.Rank())...)
		results = append(results, mean, c.inverseRoot(variance))
	}
	return results
}

func rmsNorm(c *call) *ir.Value {
	x, scale := c.in(0), c.in(1)
	gain := c.inverseRoot(c.Mean(c.mul(x, x), ir.Axes(c.axis(-1), x.Rank())...))
	return c.mul(c.Cast(c.mul(x, gain), scale.DType), scale)
}

// perChannel returns x*scale + shift, with one item of each for each index of axis 1.
func (c *call) perChannel(x, scale, shift *ir.Value) *ir.Value {
	axis := min(1, x.Rank()-1) // a vector has one channel
	return c.add(c.mul(x, c.along(scale, axis, x.Rank())), c.along(shift, axis, x.Rank()))
}

func batchNorm(c *call) *ir.Value {
	require(!slices.ContainsFunc(c.outputs[1:], func(name string) bool { return name != "" }),
		"training mode is not supported; export the model in evaluation mode")
	x := c.ranked(0, 1)
	in := func(i int) *ir.Value { return c.Cast(c.in(i), x.DType) }
	scale := c.div(in(1), c.Apply(ir.Sqrt, c.with(ir.Add, in(4), c.epsilon())))
	return c.perChannel(x, scale, c.sub(in(2), c.mul(in(3), scale)))
}

func instanceNorm(c *call) *ir.Value {
	return c.perChannel(c.standardised(c.ranked(0, 2), 2), c.in(1), c.in(2))
}

func groupNorm(c *call) *ir.Value {
	x, groups := c.ranked(0, 2), c.extent(ir.Int(c.requiredInt("num_groups")))
	grouped := c.standardised(c.reshaped(x, ir.Shape{x.Shape[0], groups, x.Shape[1].Div(groups), x.Shape[2:].Elements()}), 2)
	if c.scope.opset < 21 { // scale and bias have one item for each group
		return c.Reshape(c.perChannel(grouped, c.in(1), c.in(2)), x.Shape...)
	}
	return c.perChannel(c.Reshape(grouped, x.Shape...), c.in(1), c.in(2))
}

func meanVarianceNorm(c *call) *ir.Value {
	x := c.in(0)
	mean, variance := c.moments(x, axesOf(c.ints("axes", []int64{0, 2, 3}), x.Rank())...)
	return c.div(c.sub(x, mean), c.with(ir.Add, c.Apply(ir.Sqrt, variance), 1e-9)) // the op's definition fixes this epsilon
}

func lpNorm(c *call) *ir.Value {
	x := c.in(0)
	norm := c.norm(x, float64(c.int("p", 2)), c.axis(-1))
	return c.where(c.with(ir.Eq, norm, 0), c.Like(x, 0), c.div(x, norm))
}

func lrn(c *call) *ir.Value {
	x, size := c.ranked(0, 2), c.requiredInt("size")
	window := ir.Window{Strides: []int64{1}, Dilations: []int64{1}, Low: ir.Fixed((size - 1) / 2), High: ir.Fixed(size / 2)}
	sums := c.Apply(ir.Pool{Combine: ir.Add, Size: []int64{size}, Window: window}, c.mergeFrom(c.mul(x, x), 2))
	base := c.with(ir.Add, c.scaled(c.Reshape(sums, x.Shape...), c.float("alpha", 1e-4)/float64(size)), c.float("bias", 1))
	return c.div(x, c.power(base, c.float("beta", 0.75)))
}
