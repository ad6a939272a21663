package codegen

import (
	"fmt"
	"slices"

	"modelc.dev/modelc/ir"
)

// Bind records that e holds element x of v until the current block ends.
func (w *Writer) Bind(v *ir.Value, x Index, e Expr) {
	offset := x.Offset(v.Shape)
	if e.Vector && !w.varies(offset) { // the lanes run along an axis of size 1
		e = Expr{Text: e.Text + "[0]"}
	}
	w.scopes[len(w.scopes)-1][element{v, offset}] = e
}

// Value prints the code for element x of v, unless the element is at hand, and returns what holds it.
// Where x mentions the current lane, v must be F32 or Bool, and the result may be a vector.
func (w *Writer) Value(v *ir.Value, x Index) Expr {
	if outer := w.aliases[v]; outer != nil {
		v = outer
	}
	x = Project(x, v.Shape)
	offset := x.Offset(v.Shape)
	for _, scope := range slices.Backward(w.scopes) {
		if e, ok := scope[element{v, offset}]; ok {
			return w.ownLane(e, v.DType)
		}
	}
	var e Expr
	switch home := w.homes[v]; {
	case v.Shape.Elements().Is(0): // only unreachable code asks
		e = w.Literal(ir.Number(v.DType, 0))
	case home != nil && w.stage.members[v] == nil:
		e = w.load(home, offset)
	case w.varies(x...) && !w.vectorises(v.Def, x):
		e = w.byLane(v.DType, func() Expr { return w.compute(v.Def, x) })
	default:
		e = w.compute(v.Def, x)
	}
	w.Bind(v, x, e)
	return e
}

// Inner returns element x of the result of f, an elementwise function, when its first parameter's element
// is first and its other parameters are rest.
func (w *Writer) Inner(f *ir.Func, x Index, first Expr, rest []*ir.Value) Expr {
	w.aliases = map[*ir.Value]*ir.Value{}
	for i, v := range rest {
		w.aliases[f.Params[i+1]] = v
	}
	w.Bind(f.Params[0], x, first)
	return w.Value(f.Results[0], x)
}

// Address returns where element x of v is. The value must be a buffer or a view of one.
func (w *Writer) Address(v *ir.Value, x Index) (buffer *Buffer, offset ir.Dim) {
	v, offset = w.Locate(v, x, func(v *ir.Value) bool { return w.homes[v] != nil })
	return w.homes[v], offset
}

func (w *Writer) load(b *Buffer, offset ir.Dim) Expr {
	switch d := b.Type.DType; {
	case w.varies(offset) && w.SIMT:
		return w.loadStruct(b, offset)
	case w.varies(offset):
		return w.loadVector(b, offset)
	case IsHalf(d):
		return w.Temp("f32", "widen_%s(%s[%s])", d, b.Name, w.Dim(offset))
	case d == ir.Bool: // callers may pass any byte that is not 0 for true
		return w.Temp("u8", "%s[%s] != 0", b.Name, w.Dim(offset))
	}
	return w.Temp(CType(b.Type.DType), "%s[%s]", b.Name, w.Dim(offset))
}

// Store writes element x of v to b.
func (w *Writer) Store(b *Buffer, v *ir.Value, x Index) {
	offset := x.Offset(v.Shape)
	scalar := func() { w.Linef("%s[%s] = %s;", b.Name, w.Dim(offset), w.Value(v, x)) }
	switch {
	case w.SIMT:
		w.storeGuarded(b, v, x)
	case !w.varies(x...):
		scalar()
	case v.DType == ir.F32 && w.consecutive(offset):
		w.storeVector(b, offset, w.Value(v, x))
	default:
		w.eachLane(scalar)
	}
}

func (w *Writer) compute(n *ir.Node, x Index) Expr {
	result := n.Results[0]
	switch op := n.Op.(type) {
	case ir.Literal:
		return w.Literal(op)
	case ir.Iota:
		return w.Temp("i64", "%s", w.Dim(x[0]))
	case ir.Sizes:
		text := "0"
		for i, d := range op.Values {
			text = fmt.Sprintf("%s == %d ? %s : %s", w.Dim(x[0]), i, w.Dim(d), text)
		}
		return w.Temp("i64", "%s", text)
	case ir.Elementwise:
		args := make([]Expr, len(n.Args))
		for i, a := range n.Args {
			args[i] = w.Value(a, x)
		}
		return w.Apply(op, n.Args[len(args)-1].DType, args...)
	case ir.Cast:
		return w.cast(w.Value(n.Args[0], x), n.Args[0].DType, op.To)
	case ir.CheckIndex:
		e := w.variable(result, x, ir.Number(ir.I64, 0))
		w.checked(w.Value(n.Args[0], x), op.Len, func(i ir.Dim) { w.Linef("%s = %s;", e, w.Dim(i)) })
		return e
	case ir.Pad:
		return w.pad(n, op, x)
	case ir.Concat:
		e := w.variable(result, x, ir.Number(result.DType, 0))
		w.concat(e, n.Args, op.Axis, x)
		return e
	case ir.Gather:
		data, indices := n.Args[0], n.Args[1]
		end := op.Axis + indices.Rank()
		e := w.variable(result, x, ir.Number(result.DType, 0))
		w.checked(w.Value(indices, x[op.Axis:end]), data.Shape[op.Axis], func(i ir.Dim) {
			w.Assign(e, w.Value(data, slices.Concat(x[:op.Axis], Index{i}, x[end:])), result.DType)
		})
		return e
	}
	if ir.ClassOf(n.Op) == ir.ClassView {
		if source, ok := w.sources[element{result, x.Offset(result.Shape)}]; ok {
			return w.Value(n.Args[0], source)
		}
		return w.Value(n.Args[0], w.Through(n, x))
	}
	return w.fold(n, x)
}

// variable declares what will hold element x of v.
func (w *Writer) variable(v *ir.Value, x Index, initial ir.Literal) Expr {
	return w.declare(v.DType, w.varies(x...), w.Literal(initial))
}

func (w *Writer) declare(d ir.DType, vector bool, initial Expr) Expr {
	if vector {
		return w.Temp(vectorType(d), "%s", w.Splat(initial, d))
	}
	return w.Temp(CType(d), "%s", initial)
}

// Assign sets the variable to a value of type d.
func (w *Writer) Assign(variable, value Expr, d ir.DType) {
	if variable.Vector {
		value = w.Splat(value, d)
	}
	w.Linef("%s = %s;", variable, value)
}

// checked prints body for the position that an index from the data stands for, or else reports it.
func (w *Writer) checked(index Expr, length ir.Dim, body func(ir.Dim)) {
	wrapped := w.Temp("i64", "%s < 0 ? %[1]s + %s : %[1]s", index, w.Dim(length))
	w.Block(fmt.Sprintf("if ((u64)%s < (u64)%s)", wrapped, w.Dim(length)), func() { body(w.Let(wrapped.Text, length)) })
	w.Linef("else %s", w.BadIndex)
}

// padded returns the axes on which op adds something.
func padded(op ir.Pad) []int {
	return slices.DeleteFunc(ir.Axes(0, len(op.Low)), func(i int) bool { return op.Low[i].Is(0) && op.High[i].Is(0) })
}

func (w *Writer) pad(n *ir.Node, op ir.Pad, x Index) Expr {
	data := n.Args[0]
	inner := make(Index, len(x))
	for i := range x {
		inner[i] = x[i].Sub(op.Low[i])
	}
	e := w.declare(data.DType, w.varies(x...), w.Value(n.Args[1], nil))
	w.If(w.Within(ir.Permute(inner, padded(op)), ir.Permute(data.Shape, padded(op))), func() {
		w.Assign(e, w.Value(data, inner), data.DType)
	})
	return e
}

// concat sets e to element x of the joined parts, which it finds by bisection.
func (w *Writer) concat(e Expr, parts []*ir.Value, axis int, x Index) {
	if len(parts) == 1 {
		w.Assign(e, w.Value(parts[0], x), parts[0].DType)
		return
	}
	half := len(parts) / 2
	var length ir.Dim
	for _, part := range parts[:half] {
		length = length.Add(part.Shape[axis])
	}
	// Concatenations on a vector's own axis get here only if no vector straddles two parts.
	w.Block(fmt.Sprintf("if (%s < %s)", w.Dim(w.firstLane(x[axis])), w.Dim(length)), func() { w.concat(e, parts[:half], axis, x) })
	w.Block("else", func() { w.concat(e, parts[half:], axis, x.With(axis, x[axis].Sub(length))) })
}
