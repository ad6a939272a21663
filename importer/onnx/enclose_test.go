package onnx

import (
	"math/rand/v2"
	"testing"

	"modelc.dev/modelc/ir"
)

func TestAtMostIsNeverWrong(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var draw func(depth int) ir.Dim
	draw = func(depth int) ir.Dim {
		if depth == 0 {
			return ir.Sym(r.IntN(2)).Plus(r.Int64N(5) - 2)
		}
		switch a := draw(depth - 1); r.IntN(5) {
		case 0:
			return a.Times(r.Int64N(7) - 3)
		case 1, 2:
			return a.Div(ir.Int(1 + r.Int64N(4)))
		default:
			return []ir.DimOp{ir.DimAdd, ir.DimAdd, ir.DimMul, ir.DimMin}[r.IntN(4)].Apply(a, draw(depth-1))
		}
	}
	const limit = 9
	s := sizes{list: []ir.Size{{Max: limit}, {Max: limit}}}
	for range 2000 {
		a, b := draw(r.IntN(4)), draw(r.IntN(4))
		if !s.atMost(a, b) {
			continue
		}
		for i := range int64((limit + 1) * (limit + 1)) {
			if at := []int64{i / (limit + 1), i % (limit + 1)}; a.Eval(at) > b.Eval(at) {
				t.Fatalf("%v <= %v does not hold at %v", a, b, at)
			}
		}
	}
}
