package onnx

import (
	"slices"

	"modelc.dev/modelc/ir"
)

func matrixOps() table {
	return table{
		"MatMul": {2, "", single(matMul)},
		"Gemm":   {3, "alpha beta transA transB", single(gemm)},
		"Einsum": {variadic, "equation", widened(single(einsum))},
	}
}

// matMul takes a vector as a row on the left and as a column on the right, as NumPy does.
func matMul(c *call) *ir.Value {
	x, y := c.ranked(0, 1), c.ranked(1, 1)
	if y.Rank() == 1 {
		y = c.along(y, 0, 2)
	}
	product := c.matMul(x, y)
	var added []int
	if x.Rank() == 1 {
		added = append(added, product.Rank()-2)
	}
	if c.in(1).Rank() == 1 {
		added = append(added, product.Rank()-1)
	}
	return c.Reshape(product, without(product.Shape, added...)...)
}

// matMul multiplies x by y, which has at least two axes.
func (c *call) matMul(x, y *ir.Value) *ir.Value {
	c.agree(x.Shape[x.Rank()-1], y.Shape[y.Rank()-2], "cannot multiply %v by %v", x.Shape, y.Shape)
	rank := max(x.Rank(), y.Rank())
	x, y = c.Raise(x, rank), c.Raise(y, rank)
	c.join(x.Shape[:rank-2], y.Shape[:rank-2])
	return c.Apply(ir.MatMul{}, x, y)
}

func gemm(c *call) *ir.Value {
	operand := func(i int, transposed string) *ir.Value {
		v := c.in(i)
		require(v.Rank() == 2, "input %d is %v, not a matrix", i, v.Type)
		if c.flag(transposed) {
			return c.SwapLast(v)
		}
		return v
	}
	x, w := operand(0, "transA"), operand(1, "transB")
	c.agree(x.Shape[1], w.Shape[0], "cannot multiply %v by %v", x.Shape, w.Shape)
	alpha, beta, columns := c.float("alpha", 1), c.float("beta", 1), w.Shape[1]
	require(x.DType.IsFloat() || alpha == 1 && beta == 1, "alpha and beta are not supported on integers")
	bias := c.zeros(columns)
	if addend := c.optional(2); addend != nil && beta != 0 {
		bias = c.scaled(addend, beta)
	}
	require(bias.Rank() <= 2, "input 2 is %v, which does not broadcast to a matrix", bias.Type)
	if alpha == 1 && x.DType.IsFloat() && slices.Equal(c.Raise(bias, 2).Shape, ir.Shape{ir.Int(1), columns}) {
		return c.Apply(ir.Linear{}, x, w, c.flat(bias))
	}
	return c.add(c.scaled(c.matMul(x, w), alpha), bias)
}
