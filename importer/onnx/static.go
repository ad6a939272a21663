package onnx

import (
	"errors"
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

const (
	// maxStatic is the most elements in a compile-time operand. The longest real ones list the parts of a Split.
	maxStatic = 1 << 16
	// maxExpression is the length of the longest size expression as text. Real ones have tens of characters;
	// without a limit, a chain of products takes exponential time.
	maxExpression = 1 << 10
)

// statics evaluates the integer and boolean values that follow from constants and sizes, such as the shape
// that a Reshape takes. It works on demand, so a value that only feeds arithmetic on data is never read.
type statics struct {
	sizes    *sizes
	known    map[*ir.Value][]ir.Dim  // nil for a value that is not static
	captured map[*ir.Value]*ir.Value // from a parameter of a subgraph to the value outside
}

func newStatics(s *sizes) statics {
	return statics{s, map[*ir.Value][]ir.Dim{}, map[*ir.Value]*ir.Value{}}
}

func small(v *ir.Value) bool {
	n, fixed := v.Shape.Elements().Const()
	return fixed && n <= maxStatic
}

// constant returns the value of v, unless it is not Const or takes too much to compute.
func constant(v *ir.Value) (ir.Tensor, bool) {
	if !v.Const || !small(v) {
		return ir.Tensor{}, false
	}
	t, err := eval.Constant(v)
	require(err == nil || errors.Is(err, eval.ErrTooLarge), "%w", err)
	return t, err == nil
}

// integers is constant for statics.
func integers(v *ir.Value) []ir.Dim {
	t, known := constant(v)
	if !known {
		return nil
	}
	return ir.Fixed(eval.Ints(t)...)
}

// of returns v's elements in row-major order. The caller must not change them.
func (s statics) of(v *ir.Value) ([]ir.Dim, bool) {
	dims, seen := s.known[v]
	if !seen {
		dims = s.evaluate(v)
		s.known[v] = dims
	}
	return dims, dims != nil
}

func (s statics) evaluate(v *ir.Value) []ir.Dim {
	switch {
	case !small(v) || v.DType.IsFloat():
		return nil
	case v.Const:
		return s.fold(v)
	case s.captured[v] != nil:
		dims, _ := s.of(s.captured[v])
		return dims
	case v.Def == nil:
		return nil
	}
	args := make([][]ir.Dim, len(v.Def.Args))
	for i, a := range v.Def.Args {
		var known bool
		if args[i], known = s.of(a); !known {
			return nil
		}
	}
	switch op := v.Op().(type) {
	case ir.Sizes:
		return op.Values
	case ir.Reshape:
		return args[0]
	case ir.Cast:
		return s.cast(op.To, args[0])
	case ir.Elementwise:
		return s.elementwise(op, v, args)
	case ir.Reduce:
		return s.reduce(op.Combine, v, args[0])
	case ir.Gather:
		if indices, fixed := ir.Shape(args[1]).Const(); fixed {
			return rearrange(op, ir.Types(v.Def.Args[:1]), args[:1], weightOf(ir.I64, v.Def.Args[1].Shape, indices))
		}
	case ir.Slice, ir.Concat, ir.Transpose, ir.Broadcast, ir.Pad:
		if len(v.Def.Sizes()) == 0 {
			return rearrange(op, ir.Types(v.Def.Args), args)
		}
	}
	return nil
}

// fold evaluates a Const value from its operands' remembered elements, so that a chain takes linear time.
func (s statics) fold(v *ir.Value) []ir.Dim {
	var b ir.Builder
	args := slices.Clone(v.Def.Args)
	for i, a := range args {
		if dims, known := s.of(a); known {
			values, _ := ir.Shape(dims).Const()
			args[i] = b.Apply(weightOf(a.DType, a.Shape, values))
		}
	}
	return integers(b.Node(v.Op(), args...)[0])
}

func weightOf(dtype ir.DType, shape ir.Shape, values []int64) ir.Weight {
	dims, _ := shape.Const()
	return eval.Weight(eval.FromInts(dtype, dims, values))
}

// rearrange applies an op that only moves the elements of its operands, by running it on their positions.
// Any further operands are passed as they are.
func rearrange(op ir.Op, operands []ir.Type, elements [][]ir.Dim, further ...ir.Weight) []ir.Dim {
	var b ir.Builder
	var pool []ir.Dim
	var args []*ir.Value
	for i, t := range operands {
		positions := make([]int64, len(elements[i]))
		for j := range positions {
			positions[j] = int64(len(pool) + j)
		}
		pool = append(pool, elements[i]...)
		args = append(args, b.Apply(weightOf(ir.I64, t.Shape, positions)))
	}
	for _, w := range further {
		args = append(args, b.Apply(w))
	}
	return ir.Shape(integers(b.Apply(op, args...))).Map(func(position ir.Dim) ir.Dim { return pool[position.Eval(nil)] })
}

// cast takes a size to fit in 32 bits where a model converts it to them.
func (s statics) cast(to ir.DType, dims []ir.Dim) []ir.Dim {
	switch to {
	case ir.I32, ir.I64:
		return dims
	case ir.Bool:
		return mapKnown(len(dims), func(i int) (ir.Dim, bool) { return s.binary(ir.Ne, dims[i], ir.Int(0)) })
	}
	return nil
}

func mapKnown(n int, element func(i int) (ir.Dim, bool)) []ir.Dim {
	dims := make([]ir.Dim, n)
	for i := range dims {
		var known bool
		if dims[i], known = element(i); !known || len(dims[i].String()) > maxExpression {
			return nil
		}
	}
	return dims
}

func (s statics) elementwise(op ir.Elementwise, v *ir.Value, args [][]ir.Dim) []ir.Dim {
	for i, a := range v.Def.Args {
		if !a.Shape.Equal(v.Shape) {
			raised := ir.Type{Shape: slices.Concat(ones(v.Rank()-a.Rank()), a.Shape)}
			if args[i] = rearrange(ir.Broadcast{Shape: v.Shape}, []ir.Type{raised}, args[i:i+1]); args[i] == nil {
				return nil
			}
		}
	}
	return mapKnown(len(args[0]), func(i int) (ir.Dim, bool) {
		x := args[0][i]
		switch {
		case op == ir.Select && x.Is(0):
			return args[2][i], true
		case op == ir.Select:
			return args[1][i], x.Is(1)
		case op == ir.Neg:
			return x.Times(-1), true
		case op == ir.Abs:
			return s.sizes.max(x, x.Times(-1)), true
		case op == ir.Not:
			return ir.Int(1).Sub(x), v.DType == ir.Bool
		case op.Arity() == 2:
			return s.binary(op, x, args[1][i])
		}
		return x, false
	})
}

// reduce handles reductions to one element.
func (s statics) reduce(op ir.Elementwise, v *ir.Value, dims []ir.Dim) []ir.Dim {
	if !v.Shape.Elements().Is(1) || len(dims) == 0 {
		return nil
	}
	total := dims[:1]
	for i := 1; i < len(dims) && total != nil; i++ {
		total = mapKnown(1, func(int) (ir.Dim, bool) { return s.binary(op, total[0], dims[i]) })
	}
	return total
}

func (s statics) binary(op ir.Elementwise, a, b ir.Dim) (ir.Dim, bool) {
	atMost, zero := s.sizes.atMost, ir.Int(0)
	decide := func(yes, no bool) (ir.Dim, bool) {
		if yes {
			return ir.Int(1), true
		}
		return zero, no
	}
	less := func(a, b ir.Dim) bool { return a != b && atMost(a, b) && atMost(a.Plus(1), b) }
	x, fixedA := a.Const()
	y, fixedB := b.Const()
	switch fixed := fixedA && fixedB; op {
	case ir.Add:
		return a.Add(b), true
	case ir.Sub:
		return a.Sub(b), true
	case ir.Mul:
		return a.Mul(b), true
	case ir.Div: // rounds toward zero, where a Dim rounds down
		if fixed && y != 0 {
			return ir.Int(x / y), true
		}
		return a.Div(b), atMost(zero, a) && atMost(zero, b)
	case ir.Rem:
		if fixed && y != 0 {
			return ir.Int(x % y), true
		}
		return a.Mod(b), atMost(zero, a) && less(zero, b)
	case ir.Min:
		return s.sizes.min(a, b), true
	case ir.Max:
		return s.sizes.max(a, b), true
	case ir.And:
		return ir.Int(x & y), fixed
	case ir.Or:
		return ir.Int(x | y), fixed
	case ir.Xor:
		return ir.Int(x ^ y), fixed
	case ir.Eq:
		return decide(a == b, less(a, b) || less(b, a))
	case ir.Ne:
		return decide(less(a, b) || less(b, a), a == b)
	case ir.Lt:
		return decide(less(a, b), atMost(b, a))
	case ir.Le:
		return decide(atMost(a, b), less(b, a))
	}
	return zero, false
}
