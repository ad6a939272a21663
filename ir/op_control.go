package ir

import "slices"

// Call runs Func on its operands.
type Call struct{ Func *Func }

func (op Call) infer(args []Type) []Type { return op.Func.call(args) }

// If takes (condition, operands...) and runs Then or Else on the operands. Both give the same types.
type If struct{ Then, Else *Func }

func (op If) infer(args []Type) []Type {
	require(len(args) > 0 && args[0].Equal(Type{DType: Bool}), "the condition is not a bool scalar")
	results := op.Then.call(args[1:])
	requireTypes("the else branch's results", op.Else.call(args[1:]), results)
	return results
}

// While replaces its operands with Body's results for as long as Cond gives true for them, and returns the last.
// A value that Body returns unchanged is not copied.
type While struct{ Cond, Body *Func }

func (op While) infer(args []Type) []Type {
	requireTypes("the condition's results", op.Cond.call(args), one(Bool, nil))
	requireTypes("the body's results", op.Body.call(args), args)
	return args
}

// Measure gives a size a value that depends on data: its operand, an I64 scalar, which it also returns.
// It runs before every node of its function that mentions the size.
type Measure struct{ Size Dim } // a bare Sym

func (op Measure) infer(args []Type) []Type {
	requireTypes("the operands", args, one(I64, nil))
	_, bare := op.Size.AsSym()
	require(bare, "%v is not a single size", op.Size)
	return args
}

// Launch runs one partition on a backend. Func numbers its own sizes from 0, so that equal partitions print
// alike, and Sizes[i] is the value of its size i. Operands for its weight parameters are Const values.
type Launch struct {
	Backend string
	Func    *Func
	Sizes   []Dim
}

func (op Launch) infer(args []Type) []Type {
	require(op.Func != nil, "has no function")
	outside := func(values []*Value) []Type {
		types := Types(values)
		for i, t := range types {
			types[i].Shape = t.Shape.Map(func(d Dim) Dim {
				return d.Subst(func(size int) Dim {
					require(size < len(op.Sizes), "gives no value for size s%d", size)
					return op.Sizes[size]
				})
			})
		}
		return types
	}
	requireTypes("the operands", args, outside(op.Func.Params))
	return outside(op.Func.Results)
}

func (f *Func) call(args []Type) []Type {
	require(f != nil, "has no function")
	requireTypes("the operands", args, Types(f.Params))
	return Types(f.Results)
}

func requireTypes(what string, got, want []Type) {
	require(slices.EqualFunc(got, want, Type.Equal), "%s are %v, not %v", what, got, want)
}
