package codegen

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// A Product is a matrix product or a convolution, seen as result[batch, row, column] being the sum over the depth
// of left[batch, row, depth] * right[batch, depth, column]. A convolution's rows are its output pixels, its depth
// is the window and the input channels, and its batch is the groups.
type Product struct {
	Batch, Rows, Depth ir.Shape
	Columns            ir.Dim
	Left               func(batch, row, depth Index) Index
	Right              func(batch, depth Index, column ir.Dim) Index
	Result             func(batch, row Index, column ir.Dim) Index
}

// ProductOf describes a MatMul, Linear or Conv.
func ProductOf(n *ir.Node) Product {
	left, right, result := n.Args[0].Shape, n.Args[1].Shape, n.Results[0].Shape
	last := len(result) - 1
	op, ok := n.Op.(ir.Conv)
	if !ok {
		return matrixProduct(result[:len(right)-2], result[len(right)-2:last], left[last], result[last])
	}
	inputs, outputs := right[last-1], right[last].Div(ir.Int(op.Groups))
	channel := func(group, before Index, column ir.Dim) Index {
		return slices.Concat(before, Index{group[0].Mul(outputs).Add(column)})
	}
	pixels := func(group, pixel, depth Index) Index {
		return slices.Concat(pixel[:1], Tap(op.Window, pixel[1:], depth), Index{group[0].Mul(inputs).Add(depth[last-1])})
	}
	return Product{ir.Fixed(op.Groups), result[:last], right[:last], outputs, pixels, channel, channel}
}

// AttentionProducts returns the products of queries by keys, and of probabilities by values.
func AttentionProducts(n *ir.Node) (logits, values Product) {
	q, v := n.Args[0].Shape, n.Args[2].Shape
	rank := len(q)
	batch, queries, keys := q[:rank-2], q[rank-2:rank-1], v[rank-2]
	return matrixProduct(batch, queries, q[rank-1], keys), matrixProduct(batch, queries, keys, v[rank-1])
}

func matrixProduct(batch, rows ir.Shape, depth, columns ir.Dim) Product {
	element := func(batch, line Index, column ir.Dim) Index { return slices.Concat(batch, line, Index{column}) }
	return Product{
		batch, rows, ir.Shape{depth}, columns,
		func(batch, row, depth Index) Index { return slices.Concat(batch, row, depth) }, element, element,
	}
}

// PrivateViews repeats the views that lead to x, so that no other user can cause one of them to be stored.
func PrivateViews(b *ir.Builder, x *ir.Value) *ir.Value {
	if x.Def == nil {
		return x
	}
	return b.Node(x.Def.Op, PrivateViews(b, x.Def.Args[0]))[0]
}

// MaxViews is the longest chain of views that a nest reads through. The scheduler may store part of a longer one.
const MaxViews = 6

// typicalSize stands in for a size that is known only at run time, where a schedule has to be chosen.
const typicalSize = 128

// Estimate returns a likely value of d, which is at least 1.
func Estimate(d ir.Dim) int64 {
	return max(d.Subst(func(int) ir.Dim { return ir.Int(typicalSize) }).Eval(nil), 1)
}

// CeilDiv returns a / b rounded up, for a positive b.
func CeilDiv(a, b int64) int64 { return (a + b - 1) / b }
