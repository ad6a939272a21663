package ir

import "slices"

// MaxFolded is the most elements that a Const value may have beyond those of its operands. A larger
// expansion is computed at run time instead of being stored with the weights. It leaves room for the
// causal mask of 1,024 tokens and for the zero bias of any vocabulary.
const MaxFolded = 1 << 20

// A Builder makes the nodes of one function. The zero Builder is ready to use.
// Its methods fail with an Error when operands do not fit; see Try.
type Builder struct {
	Origin *Origin // given to each new node

	params   []*Value
	measures map[int]*Node // by size
}

// Param adds a parameter.
func (b *Builder) Param(t Type) *Value {
	t.check()
	v := &Value{Type: t}
	b.params = append(b.params, v)
	return v
}

// WeightParam adds a parameter that is the same in every run, so that a backend may choose its layout.
func (b *Builder) WeightParam(t Type) *Value {
	v := b.Param(t)
	v.Const = true
	return v
}

// Node adds exactly the given node and returns its results.
func (b *Builder) Node(op Op, args ...*Value) []*Value {
	var types []Type
	if err := Try(func() { types = inferTypes(op, args) }); err != nil {
		Failf("%s: %w", Name(op), err)
	}
	n := &Node{Op: op, Args: slices.Clone(args), Results: make([]*Value, len(types)), Origin: b.Origin}
	folds := len(types) == 1 && foldable(op, args, types[0])
	for i, t := range types {
		n.Results[i] = &Value{Type: t, Def: n, Const: folds}
	}
	if m, ok := op.(Measure); ok {
		size, _ := m.Size.AsSym()
		if b.measures == nil {
			b.measures = map[int]*Node{}
		}
		b.measures[size] = n
	}
	return n.Results
}

func inferTypes(op Op, args []*Value) []Type {
	types := op.infer(Types(args))
	for _, t := range types {
		t.check()
	}
	return types
}

// foldable reports whether a node's result is Const.
func foldable(op Op, args []*Value, result Type) bool {
	if _, ok := op.(Weight); ok {
		return true
	}
	budget := int64(MaxFolded)
	for _, a := range args {
		if !a.Const {
			return false
		}
		n, _ := a.Shape.Elements().Const()
		budget += n
	}
	n, fixed := result.Shape.Elements().Const()
	return fixed && n <= budget && ClassOf(op) != ClassControl && len((&Node{Op: op}).Sizes()) == 0
}

// Apply adds an op that has one result. It gives the operands of an elementwise op equal ranks, as NumPy
// does, and it drops or merges views and casts that need no node of their own.
func (b *Builder) Apply(op Op, args ...*Value) *Value {
	if _, ok := op.(Elementwise); ok {
		args = b.alignRanks(args)
	}
	return b.simplify(b.Node(op, args...)[0])
}

func (b *Builder) alignRanks(args []*Value) []*Value {
	rank := 0
	for _, a := range args {
		rank = max(rank, a.Rank())
	}
	args = slices.Clone(args)
	for i, a := range args {
		if a.Rank() > 0 {
			args[i] = b.Raise(a, rank)
		}
	}
	return args
}

// simplify returns a simpler value that equals the new value v, or v.
func (b *Builder) simplify(v *Value) *Value {
	if len(v.Def.Args) == 0 {
		return v
	}
	x := v.Def.Args[0]
	same := x.Equal(v.Type)
	switch op := v.Op().(type) {
	case Reshape:
		if _, ok := x.Op().(Reshape); ok && !same {
			return b.Apply(op, x.Def.Args[0])
		}
	case Transpose:
		if inner, ok := x.Op().(Transpose); ok {
			return b.Transpose(x.Def.Args[0], Permute(inner.Perm, op.Perm)...)
		}
		same = slices.IsSorted(op.Perm)
	case Slice:
		same = same && !slices.ContainsFunc(op.Step, func(step int64) bool { return step != 1 })
	case Concat:
		same = len(v.Def.Args) == 1
	case Broadcast, Pad, Cast, Reduce: // each does nothing if it keeps the type
	default:
		return v
	}
	if same {
		return x
	}
	return v
}

// Func returns the function from the builder's parameters to results. Nodes that they do not need are dropped.
func (b *Builder) Func(results ...*Value) *Func {
	f := &Func{Params: slices.Clone(b.params), Results: slices.Clone(results)}
	seen := map[*Node]bool{}
	var visit func(n *Node)
	visit = func(n *Node) {
		if n == nil || seen[n] {
			return
		}
		seen[n] = true
		for _, a := range n.Args {
			visit(a.Def)
		}
		if len(b.measures) > 0 {
			for _, size := range n.Sizes() {
				visit(b.measures[size])
			}
		}
		f.Nodes = append(f.Nodes, n)
	}
	for _, r := range results {
		visit(r.Def)
	}
	return f
}

// Extract returns the function without parameters that computes the Const value v.
// It shares its nodes with v's function.
func Extract(v *Value) *Func { return new(Builder).Func(v) }

// Sizes returns the numbers of the sizes that n's attributes and results mention, in order of first mention.
// It includes those in n's functions, except behind a Launch.
func (n *Node) Sizes() []int {
	var sizes []int
	add := func(more []int) {
		for _, size := range more {
			if !slices.Contains(sizes, size) {
				sizes = append(sizes, size)
			}
		}
	}
	note := func(d Dim) Dim { add(d.Sizes()); return d }
	MapDims(n.Op, note)
	for _, r := range n.Results {
		r.Shape.Map(note)
	}
	if _, closed := n.Op.(Launch); !closed {
		for _, f := range Funcs(n.Op) {
			for _, inner := range f.Nodes {
				add(inner.Sizes())
			}
		}
	}
	return sizes
}
