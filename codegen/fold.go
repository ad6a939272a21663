package codegen

import (
	"fmt"
	"slices"

	"modelc.dev/modelc/ir"
)

// sumBlock is how many terms a floating-point sum takes before it starts a partial sum. Rounding error then
// grows with the block and the number of blocks, not with their product.
const sumBlock = 1024

// Fold combines term(i), of type d, for each i in [0, n).
func (w *Writer) Fold(combine ir.Elementwise, d ir.DType, vector bool, n ir.Dim, term func(i ir.Dim) Expr) Expr {
	over := func(from, to, extent ir.Dim, term func(ir.Dim) Expr) Expr {
		total := w.declare(d, vector, w.Literal(combine.Identity(d)))
		w.Range(from, to, extent, func(i ir.Dim) { w.Assign(total, w.Apply(combine, d, total, term(i)), d) })
		return total
	}
	if combine != ir.Add || !d.IsFloat() || n.AtMost(ir.Int(sumBlock)) {
		return over(ir.Int(0), n, n, term)
	}
	blocks := n.CeilDiv(ir.Int(sumBlock))
	return over(ir.Int(0), blocks, blocks, func(block ir.Dim) Expr {
		return over(block.Times(sumBlock), block.Plus(1).Times(sumBlock).Min(n), n, term)
	})
}

// fold prints the plain loops for one element of a reduction or contraction. They serve where a device has
// no better nest, and are good enough when the lanes or threads run along the result's last axis.
func (w *Writer) fold(n *ir.Node, x Index) Expr {
	d, last := n.Results[0].DType, len(x)-1
	var over func(combine ir.Elementwise, shape ir.Shape, term func(Index) Expr) Expr
	over = func(combine ir.Elementwise, shape ir.Shape, term func(Index) Expr) Expr {
		if len(shape) == 0 {
			return term(nil)
		}
		return w.Fold(combine, d, w.varies(x...), shape[0], func(i ir.Dim) Expr {
			return over(combine, shape[1:], func(rest Index) Expr { return term(slices.Concat(Index{i}, rest)) })
		})
	}
	// window combines term over the taps of a window that fall inside the first operand.
	window := func(combine ir.Elementwise, win ir.Window, size ir.Shape, term func(tap, pixel Index) Expr) Expr {
		return over(combine, size, func(tap Index) Expr {
			pixel, image := Tap(win, x[1:last], tap), n.Args[0].Shape[1:last]
			inside := w.Within(pixel, image)
			if w.SIMT && inside != "" && ir.Int(1).AtMost(image.Elements()) { // without branches, all taps load at once
				exists := w.Temp("bool", "%s", inside)
				for i, position := range pixel {
					pixel[i] = w.Let(fmt.Sprintf("%s ? %s : 0", exists, w.Dim(position)), image[i])
				}
				return w.Apply(ir.Select, d, exists, term(tap, slices.Concat(x[:1], pixel)), w.Literal(combine.Identity(d)))
			}
			e := w.variable(n.Results[0], x, combine.Identity(d))
			w.If(inside, func() { w.Assign(e, term(tap, slices.Concat(x[:1], pixel)), d) })
			return e
		})
	}
	switch op := n.Op.(type) {
	case ir.Reduce:
		return over(op.Combine, ir.Permute(n.Args[0].Shape, op.Axes), func(inner Index) Expr {
			at := slices.Clone(x)
			for i, axis := range op.Axes {
				at[axis] = inner[i]
			}
			return w.Value(n.Args[0], at)
		})
	case ir.Pool:
		return window(op.Combine, op.Window, ir.Fixed(op.Size...), func(_, pixel Index) Expr {
			return w.Value(n.Args[0], slices.Concat(pixel, x[last:]))
		})
	case ir.MatMul:
		return over(ir.Add, n.Args[0].Shape[last:], func(k Index) Expr {
			return w.Apply(ir.Mul, d, w.Value(n.Args[0], x.With(last, k[0])), w.Value(n.Args[1], x.With(last-1, k[0])))
		})
	case ir.Conv:
		filter := n.Args[1]
		inputs, group := filter.Shape[last-1], ir.Int(0)
		if op.Groups > 1 {
			group = w.Div(x[last], filter.Shape[last].Div(ir.Int(op.Groups)))
		}
		total := window(ir.Add, op.Window, filter.Shape[:last-1], func(tap, pixel Index) Expr {
			return over(ir.Add, ir.Shape{inputs}, func(c Index) Expr {
				input := w.Value(n.Args[0], slices.Concat(pixel, Index{group.Mul(inputs).Add(c[0])}))
				return w.Apply(ir.Mul, d, input, w.Value(filter, slices.Concat(tap, c, x[last:])))
			})
		})
		return w.Apply(ir.Add, d, total, w.Value(n.Args[2], x[last:]))
	}
	ir.Failf("no code can be generated for %s", ir.Name(n.Op))
	return Expr{}
}

// Tap returns the spatial position in the unpadded input that a window's tap reads for an output position.
func Tap(w ir.Window, position, tap Index) Index {
	pixel := make(Index, len(position))
	for i := range pixel {
		pixel[i] = position[i].Times(w.Strides[i]).Add(tap[i].Times(w.Dilations[i])).Sub(w.Low[i])
	}
	return pixel
}
