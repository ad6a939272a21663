package cuda

import (
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// A nest is a kind of kernel that is specific to one op.
type nest int

const (
	plainNest nest = iota
	productNest
	attentionNest
)

func (d target) nestOf(n *ir.Node) nest {
	empty := slices.ContainsFunc(n.Args, func(a *ir.Value) bool { return a.Shape.Elements().Is(0) })
	if ir.ClassOf(n.Op) != ir.ClassContraction || wide(n.Results[0].DType) != ir.F32 || empty {
		return plainNest
	}
	switch op := n.Op.(type) {
	case ir.Attention:
		if _, fits := d.attentionTile(n); fits {
			return attentionNest
		}
		return plainNest
	case ir.Conv:
		if filter := n.Args[1].Shape; op.Groups > 1 && filter[len(filter)-2].Is(1) { // depthwise: nothing to share
			return plainNest
		}
	}
	return productNest
}

// A lowering is a function in which the operands of contractions are views of memory that tiles can be copied from:
// it has the operand type, and one axis runs through it in aligned chunks of 16 bytes, the last filled with zeros.
type lowering struct {
	target
	sizes   int
	result  *ir.Func
	stored  map[*ir.Value]bool
	recipes []*ir.Func
}

func lower(f *ir.Func, t target) *lowering {
	f = widen(ir.Decompose(f, func(n *ir.Node) bool { return t.nestOf(n) != plainNest }))
	l := &lowering{target: t, sizes: codegen.CountSizes(f), stored: map[*ir.Value]bool{}}
	l.hoist(ir.Rewrite(f, l.rule))
	return l
}

func (l *lowering) rule(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
	op, groups := n.Op, int64(1)
	switch l.nestOf(n) {
	case productNest:
		if conv, ok := op.(ir.Conv); ok {
			op, groups = l.foldPixels(b, conv, args), conv.Groups
		}
		args[0] = l.chunked(b, args[0], groups)
		if !l.tensorCores() {
			args[1] = l.chunked(b, args[1], groups)
			break
		}
		// Tensor cores want both operands to run along the depth.
		last := args[1].Rank() - 1
		batch := last - len(codegen.ProductOf(n).Depth)
		order := slices.Concat(ir.Axes(0, batch), []int{last}, ir.Axes(batch, last))
		args[1] = b.Node(ir.Transpose{Perm: ir.Inverse(order)}, l.chunked(b, b.Transpose(args[1], order...), 1))[0]
	case attentionNest:
		for i := range 3 {
			args[i] = l.chunked(b, args[i], 1)
		}
	}
	return b.Copy(op, args)
}

// foldPixels shortens the depth of a strided convolution over very few channels, as at the start of an image model,
// where most of each chunk would be padding. The pixels of one stride along the last spatial axis become channels
// of one pixel. The window must be whole strides, since a tap of zero would turn an infinite pixel beside it
// into NaN. It updates args.
func (l *lowering) foldPixels(b *ir.Builder, op ir.Conv, args []*ir.Value) ir.Conv {
	axis := len(op.Strides) - 1
	filter, _ := args[1].Shape.Const()
	stride, taps, channels := op.Strides[axis], filter[axis], filter[axis+1]
	folded := taps / stride
	if op.Groups > 1 || op.Dilations[axis] > 1 || taps%stride != 0 || folded*roundUp(stride*channels, l.chunk) >= taps*roundUp(channels, l.chunk) {
		return op
	}
	fold := func(x *ir.Value, axis int, low, pixels ir.Dim) *ir.Value {
		none, length := make(ir.Shape, x.Rank()), pixels.Times(stride)
		x = b.Apply(ir.Pad{Low: none.With(axis, low), High: none.With(axis, length.Sub(low).Sub(x.Shape[axis]).Max(ir.Int(0)))}, x, b.Like(x, 0))
		x = b.Slice(x, axis, ir.Int(0), length)
		return b.Reshape(x, x.Shape.With(axis, pixels).With(axis+1, ir.Int(stride*channels))...)
	}
	positions := b.Apply(op, args...).Shape[axis+1]
	args[0] = fold(args[0], axis+1, op.Low[axis], positions.Plus(folded-1))
	args[1] = fold(args[1], axis, ir.Int(0), ir.Int(folded))
	op.Strides = append(op.Strides[:axis:axis], 1)
	op.Low, op.High = ir.Shape(op.Low).With(axis, ir.Int(0)), ir.Shape(op.High).With(axis, ir.Int(0))
	return op
}

// chunked returns x as a view of memory that holds each of the groups of its last axis in chunks.
func (l *lowering) chunked(b *ir.Builder, x *ir.Value, groups int64) *ir.Value {
	shape, last := x.Shape, x.Rank()-1
	length := shape[last].Div(ir.Int(groups))
	whole := length.Mod(ir.Int(l.chunk)).Is(0)
	if whole && l.isChunked(x) {
		return codegen.PrivateViews(b, x)
	}
	if !whole {
		if groups > 1 {
			x = b.Reshape(x, slices.Concat(shape[:last], ir.Shape{ir.Int(groups), length})...)
		}
		x = b.PadEnd(x, x.Rank()-1, length.RoundUp(l.chunk))
	}
	x = b.Cast(x, l.operand)
	l.stored[x] = true
	if x = b.Cast(x, ir.F32); whole {
		return x
	}
	return b.Reshape(b.Slice(x, x.Rank()-1, ir.Int(0), length), shape...)
}

// isChunked reports whether x is a view of a parameter whose memory will do as it is.
func (l *lowering) isChunked(x *ir.Value) bool {
	base, views := codegen.Underlying(x)
	if base.Def != nil || base.DType != l.operand || views > codegen.MaxViews {
		return false
	}
	space, last := codegen.NewSpace(l.sizes), x.Rank()-1
	chunk, lane := space.Var("j", x.Shape[last].Div(ir.Int(l.chunk))), space.Var("l", ir.Int(l.chunk))
	at := space.Vars(x.Shape).With(last, chunk.Times(l.chunk).Add(lane))
	_, offset := space.Locate(x, at, func(v *ir.Value) bool { return v == base })
	first := codegen.Replace(offset, lane, ir.Int(0))
	return offset == first.Add(lane) && first.Mod(ir.Int(l.chunk)).Is(0)
}

// hoist sets the result to f without the nodes that only lay a weight out, which become its recipe.
func (l *lowering) hoist(f *ir.Func) {
	var b ir.Builder
	users, now := f.Users(), map[*ir.Value]*ir.Value{}
	for _, p := range f.Params {
		v := p
		if p.Const {
			var recipe *ir.Func
			v, recipe = l.recipe(p, users)
			l.recipes = append(l.recipes, recipe)
		}
		now[v] = copyParam(&b, v.Type, p.Const)
	}
	lookup := func(old []*ir.Value) (fresh []*ir.Value, all bool) {
		for _, v := range old {
			fresh = append(fresh, now[v])
		}
		return fresh, !slices.Contains(fresh, nil)
	}
	stored := map[*ir.Value]bool{}
	for _, n := range f.Nodes {
		if args, all := lookup(n.Args); all {
			v := b.Node(n.Op, args...)[0]
			now[n.Results[0]], stored[v] = v, l.stored[n.Results[0]]
		}
	}
	results, _ := lookup(f.Results)
	l.result, l.stored = b.Func(results...), stored
}

// recipe follows the sole uses of a weight to a value that is to be stored, and returns that with the function
// that gives it. If there is none, it returns the weight.
func (l *lowering) recipe(weight *ir.Value, users map[*ir.Value][]*ir.Node) (*ir.Value, *ir.Func) {
	var b ir.Builder
	x := b.Param(weight.Type)
	for v := weight; len(users[v]) == 1 && users[v][0] != nil && users[v][0].Args[0] == v; {
		n, args := users[v][0], []*ir.Value{x}
		for _, a := range n.Args[1:] {
			if _, literal := a.Op().(ir.Literal); !literal {
				return weight, nil
			}
			args = append(args, b.Apply(a.Op()))
		}
		if v, x = n.Results[0], b.Apply(n.Op, args...); !v.Const {
			break
		}
		if l.stored[v] {
			return v, b.Func(x)
		}
	}
	return weight, nil
}
