package cpu

import (
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// A nest is a kind of loop nest that is specific to one op.
type nest int

const (
	plainNest nest = iota
	productNest
	attentionNest
	depthwiseNest
)

func nestOf(n *ir.Node) nest {
	empty := slices.ContainsFunc(n.Args, func(a *ir.Value) bool { return a.Shape.Elements().Is(0) })
	if ir.ClassOf(n.Op) != ir.ClassContraction || n.Results[0].DType != ir.F32 || empty {
		return plainNest
	}
	switch op := n.Op.(type) {
	case ir.Attention:
		return attentionNest
	case ir.Conv:
		if last := n.Args[1].Rank() - 1; op.Groups > 1 && n.Args[1].Shape[last-1].Is(1) && n.Args[1].Shape[last].Is(op.Groups) {
			return depthwiseNest
		}
	}
	return productNest
}

// A lowering is a function in which the operands of matrix products lie in memory as the nests need them.
// A repacked operand is replaced by a view that undoes the packing, so the function computes what it did before.
type lowering struct {
	machine Machine
	sizes   int
	result  *ir.Func
	stored  map[*ir.Value]bool
	recipes []*ir.Func
	packs   map[*ir.Value]pack // for each view that undoes a packing
}

// A pack is a right operand as it lies in memory.
type pack struct {
	panels
	stored *ir.Value
}

func lower(f *ir.Func, machine Machine) *lowering {
	f = ir.Decompose(f, func(n *ir.Node) bool { return nestOf(n) != plainNest })
	l := &lowering{machine: machine, sizes: codegen.CountSizes(f), stored: map[*ir.Value]bool{}, packs: map[*ir.Value]pack{}}
	wanted := map[*ir.Value]panels{}
	for _, n := range f.Nodes {
		if nestOf(n) == productNest {
			wanted[n.Args[1]] = l.panelsFor(n)
		}
	}
	var b ir.Builder
	args := make([]*ir.Value, len(f.Params))
	for i, p := range f.Params {
		if !p.Const {
			args[i] = b.Param(p.Type)
			continue
		}
		layout, ok := wanted[p]
		if !ok {
			args[i], l.recipes = b.WeightParam(p.Type), append(l.recipes, nil)
			continue
		}
		var r ir.Builder
		recipe := r.Func(layout.pack(&r, r.Param(p.Type)))
		args[i], l.recipes = l.unpack(&b, b.WeightParam(recipe.Results[0].Type), layout, p.Shape), append(l.recipes, recipe)
	}
	l.result = b.Func(b.Inline(f, args, l.rule)...)
	return l
}

func (l *lowering) panelsFor(n *ir.Node) panels {
	p := codegen.ProductOf(n)
	conv, _ := n.Op.(ir.Conv)
	return panels{conv.Groups, l.machine.chooseTile(p).width}
}

func (l *lowering) rule(b *ir.Builder, n *ir.Node, args []*ir.Value) []*ir.Value {
	op := ir.MapFuncs(n.Op, func(f *ir.Func) *ir.Func { return ir.Decompose(f, func(*ir.Node) bool { return false }) })
	switch nestOf(n) {
	case productNest:
		args[1] = l.packed(b, args[1], l.panelsFor(n))
		if conv, ok := op.(ir.Conv); ok {
			op, args[0] = explicitPadding(b, conv, args[0])
		}
		args[0] = l.strided(b, args[0], codegen.ProductOf(&ir.Node{Op: op, Args: args, Results: n.Results}))
	case attentionNest:
		logits, values := codegen.AttentionProducts(n)
		first, second := l.machine.attentionTiles(logits, values)
		args[0] = l.strided(b, args[0], logits)
		args[1] = swapLast(b, l.packed(b, b.SwapLast(args[1]), panels{width: first.width}))
		args[2] = l.packed(b, args[2], panels{width: second.width})
	}
	return b.Copy(op, args)
}

// swapLast is Builder.SwapLast as a node of its own, which is not merged into a view before it.
func swapLast(b *ir.Builder, x *ir.Value) *ir.Value {
	n := x.Rank() - 2
	return b.Node(ir.Transpose{Perm: append(ir.Axes(0, n), n+1, n)}, x)[0]
}

// explicitPadding moves a convolution's padding into a Pad. Copying the input costs about 1% of a 3x3
// convolution, and frees the inner loop from any test.
func explicitPadding(b *ir.Builder, op ir.Conv, x *ir.Value) (ir.Conv, *ir.Value) {
	around := func(spatial []ir.Dim) []ir.Dim { return slices.Concat([]ir.Dim{{}}, spatial, []ir.Dim{{}}) }
	x = b.Apply(ir.Pad{Low: around(op.Low), High: around(op.High)}, x, b.Like(x, 0))
	op.Low = make([]ir.Dim, len(op.Low))
	op.High = op.Low
	return op, x
}

// strided returns x, the left operand of p, as a value whose address moves by fixed strides along the depth.
func (l *lowering) strided(b *ir.Builder, x *ir.Value, p codegen.Product) *ir.Value {
	if base, views := codegen.Underlying(x); base.Def == nil && views <= codegen.MaxViews {
		space := codegen.NewSpace(l.sizes)
		depth := space.Vars(p.Depth)
		_, offset := space.Locate(x, p.Left(space.Vars(p.Batch), space.Vars(p.Rows), depth), func(v *ir.Value) bool { return v == base })
		if !slices.ContainsFunc(depth, func(k ir.Dim) bool { _, even := space.Stride(offset, k); return !even }) {
			return codegen.PrivateViews(b, x)
		}
	}
	l.stored[x] = true
	return x
}

// packed returns x as a view of a tensor with the given layout, which is filled at run time if need be.
func (l *lowering) packed(b *ir.Builder, x *ir.Value, layout panels) *ir.Value {
	if l.packs[x].panels == layout {
		return x
	}
	stored := layout.pack(b, x)
	l.stored[stored] = true
	return l.unpack(b, stored, layout, x.Shape)
}

func (l *lowering) unpack(b *ir.Builder, stored *ir.Value, layout panels, shape ir.Shape) *ir.Value {
	x := layout.unpack(b, stored, shape)
	l.packs[x] = pack{layout, stored}
	return x
}
