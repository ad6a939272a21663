package eval

import (
	"errors"
	"fmt"

	"modelc.dev/modelc/ir"
)

// Limits on Constant, which is for the small operands that shape a graph. Weights are left to packing.
const (
	// MaxConstant is the most elements in the value and in each one that it is computed from. It leaves room
	// for a table of positions or a causal mask of 2,048 tokens.
	MaxConstant = 1 << 22
	// MaxConstantWork is the most elements and products computed in all: about a second's worth.
	MaxConstantWork = 1 << 27
)

// ErrTooLarge is wrapped by Constant's error for a value that is past its limits.
var ErrTooLarge = errors.New("too large to evaluate as a constant")

// Constant returns the value of the Const value v. It computes each node behind v once, and reads nothing
// if v is past the limits.
func Constant(v *ir.Value) (ir.Tensor, error) {
	if !v.Const {
		return ir.Tensor{}, fmt.Errorf("a value of type %v is not known until the model runs", v.Type)
	}
	f := ir.Extract(v)
	if err := checkConstant(f); err != nil {
		return ir.Tensor{}, err
	}
	results, err := Run(f, nil)
	if err != nil {
		return ir.Tensor{}, err
	}
	return results[0], nil
}

func checkConstant(f *ir.Func) error {
	for v := range f.Users() {
		if v.Def == nil {
			return errors.New("the value follows from a weight parameter, which is not known here")
		}
	}
	total := 0.0
	for _, n := range f.Nodes {
		if t := n.Results[0].Type; elements(t.Shape) > MaxConstant {
			return fmt.Errorf("%v is %w: the limit is %d elements", t, ErrTooLarge, MaxConstant)
		}
		total += work(n)
	}
	if total > MaxConstantWork {
		return fmt.Errorf("%v is %w: it takes %.0f operations, and the limit is %d",
			f.Results[0].Type, ErrTooLarge, total, MaxConstantWork)
	}
	return nil
}

// elements counts those of a fixed shape, as a float so that products of counts cannot overflow.
func elements(s ir.Shape) float64 {
	n, _ := s.Elements().Const()
	return float64(n)
}

// work estimates the elements and products that a node of fixed shapes computes.
func work(n *ir.Node) float64 {
	result := n.Results[0].Shape
	last := func(v *ir.Value) float64 { return elements(v.Shape[v.Rank()-1:]) }
	padded := func(w ir.Window) float64 {
		x := n.Args[0].Shape
		for i := range w.Low {
			x = x.With(i+1, x[i+1].Add(w.Low[i]).Add(w.High[i]))
		}
		return elements(x)
	}
	switch op := n.Op.(type) {
	case ir.MatMul, ir.Linear:
		return elements(result) * (1 + last(n.Args[0]))
	case ir.Attention:
		q, k, v := n.Args[0], n.Args[1], n.Args[2]
		logits := elements(q.Shape[:q.Rank()-1]) * elements(k.Shape[k.Rank()-2:k.Rank()-1])
		return elements(result) + logits*(1+last(q)+last(v))
	case ir.Conv:
		return padded(op.Window) + elements(result)*(1+elements(n.Args[1].Shape[:len(result)-1]))
	case ir.Pool:
		return padded(op.Window) + elements(result)*elements(ir.Fixed(op.Size...))
	case ir.Reduce:
		return elements(result) + elements(n.Args[0].Shape)
	}
	return elements(result)
}
