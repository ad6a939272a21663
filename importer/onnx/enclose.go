package onnx

import (
	"math"

	"modelc.dev/modelc/ir"
)

// An enclosure says that low <= scale*dim <= high, where low and high have dim's divisions by constants multiplied out.
// Terms then cancel that intervals would bound one by one, which shows that n/2 <= n and that n - n/4*4 >= 0.
type enclosure struct {
	dim, low, high ir.Dim
	scale          int64
	magnitude      float64 // at least scale, and any coefficient of low or high
}

// maxMagnitude keeps the coefficients from overflowing.
const maxMagnitude = 1 << 60

// enclose returns an enclosure of d, which is d itself if the coefficients would be too large.
func enclose(d ir.Dim) enclosure {
	exactly := func(d ir.Dim, magnitude float64) enclosure { return enclosure{d, d, d, 1, magnitude} }
	overflows := false
	e := ir.FoldDim(d,
		func(k int64) enclosure { return exactly(ir.Int(k), math.Abs(float64(k))+1) },
		func(size int) enclosure { return exactly(ir.Sym(size), 1) },
		func(op ir.DimOp, a, b enclosure) enclosure {
			e := exactly(op.Apply(a.dim, b.dim), 2*a.magnitude*b.magnitude)
			switch k, fixed := b.dim.Const(); {
			case op == ir.DimAdd:
				e.low, e.high = a.low.Times(b.scale).Add(b.low.Times(a.scale)), a.high.Times(b.scale).Add(b.high.Times(a.scale))
				e.scale, e.magnitude = a.scale*b.scale, a.magnitude*float64(b.scale)+b.magnitude*float64(a.scale)
			case op == ir.DimMul && fixed:
				if e.low, e.high, e.scale = a.low.Times(k), a.high.Times(k), a.scale; k < 0 {
					e.low, e.high = e.high, e.low
				}
			case op == ir.DimDiv && fixed && k > 0:
				e.low, e.high, e.scale = a.low.Plus(-(k-1)*a.scale), a.high, a.scale*k
			case op != ir.DimMul: // a factor of its own, whose coefficient is 1
				e.magnitude = 1
			}
			overflows = overflows || e.magnitude > maxMagnitude
			return e
		})
	if overflows {
		return exactly(d, maxMagnitude)
	}
	return e
}
