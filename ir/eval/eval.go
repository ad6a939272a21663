// Package eval is the reference evaluator. It defines what each op computes, so backends and passes are tested
// against it, and it computes Const values for importers, passes and the packer.
//
// Floating-point arithmetic is done in float64 and rounded once for each primitive, however long its sums.
// Composites run as their decompositions. Views copy nothing until their elements are needed in order.
package eval

import (
	"errors"
	"fmt"
	"slices"

	"modelc.dev/modelc/ir"
)

// ErrIndex is wrapped by the error of a run in which an index in the data was out of range.
var ErrIndex = errors.New("index out of range")

// Run evaluates f. Each size takes its value from a dimension of the arguments that is exactly that size.
// The results may share memory with the arguments and with each other.
func Run(f *ir.Func, args []ir.Tensor) ([]ir.Tensor, error) { return RunSized(f, nil, args) }

// RunSized is Run with the values of the first sizes given, for functions whose parameters do not show them.
func RunSized(f *ir.Func, sizes []int64, args []ir.Tensor) (results []ir.Tensor, err error) {
	err = ir.Try(func() {
		m := newMachine(sizes)
		for _, r := range m.call(f, m.bind(f, args)) {
			results = append(results, r.tensor())
		}
	})
	return results, err
}

// A machine holds the sizes of one run, which functions share unless they are behind a Launch.
// Its methods fail as builders do.
type machine struct{ sizes map[int]int64 }

func newMachine(sizes []int64) *machine {
	m := &machine{sizes: map[int]int64{}}
	for i, n := range sizes {
		m.sizes[i] = n
	}
	return m
}

// bind learns sizes from args, and checks args against f's parameters.
func (m *machine) bind(f *ir.Func, args []ir.Tensor) []array {
	if len(args) != len(f.Params) {
		ir.Failf("the function takes %d arguments, not %d", len(f.Params), len(args))
	}
	for i, p := range f.Params {
		if args[i].DType != p.DType || len(args[i].Shape) != p.Rank() {
			ir.Failf("argument %d is %v, not %v", i, args[i].Type(), p.Type)
		}
		for axis, d := range p.Shape {
			size, bare := d.AsSym()
			if _, known := m.sizes[size]; bare && !known {
				m.sizes[size] = args[i].Shape[axis]
			}
		}
	}
	arrays := make([]array, len(args))
	for i, t := range args {
		if want := m.shape(f.Params[i].Shape); !slices.Equal(t.Shape, want) {
			ir.Failf("argument %d is %v, but %v is %v here", i, t.Type(), f.Params[i].Shape, ir.Fixed(want...))
		}
		if want := count(t.Shape) * t.DType.Size(); int64(len(t.Data)) != want {
			ir.Failf("argument %d has %d bytes, but %v needs %d", i, len(t.Data), t.Type(), want)
		}
		arrays[i] = arrayOf(t)
	}
	return arrays
}

func (m *machine) dim(d ir.Dim) int64 {
	k, _ := d.Subst(func(size int) ir.Dim {
		n, known := m.sizes[size]
		if !known {
			ir.Failf("size %v has no value", ir.Sym(size))
		}
		return ir.Int(n)
	}).Const()
	return k
}

func (m *machine) dims(dims []ir.Dim) []int64 {
	values := make([]int64, len(dims))
	for i, d := range dims {
		values[i] = m.dim(d)
	}
	return values
}

// shape is dims for lengths, which cannot be negative.
func (m *machine) shape(dims []ir.Dim) []int64 {
	values := m.dims(dims)
	for i, n := range values {
		if n < 0 {
			ir.Failf("the length %v is %d", dims[i], n)
		}
	}
	return values
}

// call runs f, holding each value only until its last use.
func (m *machine) call(f *ir.Func, args []array) []array {
	uses := useCounts(f)
	live := map[*ir.Value]array{}
	define := func(values []*ir.Value, arrays []array) {
		for i, v := range values {
			if uses[v] > 0 {
				live[v] = arrays[i]
			}
		}
	}
	take := func(values []*ir.Value) []array {
		arrays := make([]array, len(values))
		for i, v := range values {
			arrays[i] = live[v]
			if uses[v]--; uses[v] == 0 {
				delete(live, v)
			}
		}
		return arrays
	}
	define(f.Params, args)
	for _, n := range f.Nodes {
		define(n.Results, m.node(n, take(n.Args)))
	}
	return take(f.Results)
}

func useCounts(f *ir.Func) map[*ir.Value]int {
	uses := make(map[*ir.Value]int, len(f.Nodes))
	for v, users := range f.Users() {
		uses[v] = len(users)
	}
	return uses
}

// node runs n, and names it in any failure.
func (m *machine) node(n *ir.Node, args []array) (results []array) {
	err := ir.Try(func() { results = m.dispatch(n, args) })
	switch {
	case err == nil:
		return results
	case n.Origin != nil:
		err = fmt.Errorf("%v: %w", n.Origin, err)
	default:
		err = fmt.Errorf("%s: %w", ir.Name(n.Op), err)
	}
	panic(&ir.Error{Err: err})
}

func (m *machine) dispatch(n *ir.Node, args []array) []array {
	switch op := n.Op.(type) {
	case ir.Call:
		return m.call(op.Func, args)
	case ir.If:
		if args[0].scalar() != 0 {
			return m.call(op.Then, args[1:])
		}
		return m.call(op.Else, args[1:])
	case ir.While:
		for m.call(op.Cond, args)[0].scalar() != 0 {
			args = m.call(op.Body, args)
		}
		return args
	case ir.Measure:
		size, _ := op.Size.AsSym()
		value := int64(args[0].scalar())
		if value < 0 || value > ir.MaxElements {
			ir.Failf("%d is out of range for a size", value)
		}
		m.sizes[size] = value
		return args
	case ir.Launch:
		return newMachine(m.dims(op.Sizes)).call(op.Func, args)
	case ir.Composite:
		var b ir.Builder
		params := make([]*ir.Value, len(args))
		for i, a := range n.Args {
			params[i] = b.Param(a.Type)
		}
		return m.call(b.Func(op.Decompose(&b, params)), args)
	}
	return []array{m.primitive(n.Op, args, n.Results[0].DType, m.shape(n.Results[0].Shape))}
}

// primitive returns op's result, which has the given type.
func (m *machine) primitive(op ir.Op, args []array, dtype ir.DType, shape []int64) array {
	switch op := op.(type) {
	case ir.Weight:
		return readWeight(op, shape)
	case ir.Literal:
		return literal(op)
	case ir.Sizes:
		return arrayOf(FromInts(ir.I64, shape, m.dims(op.Values)))
	case ir.Iota:
		return generate(ir.I64, shape, func(i int64) cell { return cell(i) })
	case ir.Elementwise:
		return apply(arithmetic(op, args[0].dtype), dtype, shape, args...)
	case ir.Cast:
		return apply(conversion(args[0].dtype, dtype), dtype, shape, args...)
	case ir.CheckIndex:
		n := m.dim(op.Len)
		return apply(func(i, _, _ cell) cell { return cell(checkIndex(i, n)) }, dtype, shape, args...)
	case ir.Reshape:
		return args[0].reshape(shape...)
	case ir.Transpose:
		return args[0].transpose(op.Perm)
	case ir.Broadcast:
		return args[0].broadcast(shape)
	case ir.Slice:
		return args[0].slice(m.dims(op.Start), op.Step, shape)
	case ir.Pad:
		return pad(args[0], args[1], m.shape(op.Low), m.shape(op.High))
	case ir.Concat:
		return concat(args, op.Axis, shape)
	case ir.Gather:
		return gather(args[0], args[1], op.Axis, shape)
	case ir.Scatter:
		return scatter(op.Combine, args[0], args[1], args[2])
	case ir.Reduce:
		return reduce(op.Combine, args[0], op.Axes, shape)
	case ir.Pool:
		windows := m.windows(args[0], literal(op.Combine.Identity(dtype)), op.Window, op.Size, shape)
		return reduce(op.Combine, windows, ir.Axes(len(shape)-1, len(windows.shape)-1), shape)
	case ir.Conv:
		size := args[1].shape[:len(shape)-2]
		return conv(m.windows(args[0], zeros(dtype, nil), op.Window, size, shape), args[1], args[2], op.Groups, shape)
	case ir.MatMul:
		return matMul(args[0], args[1], zeros(dtype, nil), shape)
	case ir.CumSum:
		return cumSum(args[0], op.Axis)
	case ir.Sort:
		return order(args[0], op.Descending)
	}
	panic("eval: no rule for " + ir.Name(op))
}
