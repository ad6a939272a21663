package ir

// A Rule replaces the node n, whose operands are now args. It returns the values that stand for n's results,
// or nil to keep n as it is.
type Rule func(b *Builder, n *Node, args []*Value) []*Value

// Rewrite returns a copy of f with rule applied to each node in order. It does not enter the nodes' functions.
func Rewrite(f *Func, rule Rule) *Func { return rebuild(f, func(d Dim) Dim { return d }, rule) }

// rebuild is Rewrite with change applied to the parameters' dimensions.
func rebuild(f *Func, change func(Dim) Dim, rule Rule) *Func {
	var b Builder
	params := make([]*Value, len(f.Params))
	for i, p := range f.Params {
		params[i] = b.Param(Type{p.DType, p.Shape.Map(change)})
		params[i].Const = p.Const
	}
	return b.Func(b.Inline(f, params, rule)...)
}

// Inline adds f's nodes with args for its parameters, and returns its results. The rule may be nil.
func (b *Builder) Inline(f *Func, args []*Value, rule Rule) []*Value {
	outer := b.Origin
	defer func() { b.Origin = outer }()
	now := make(map[*Value]*Value, len(f.Nodes))
	bind := func(old, fresh []*Value) {
		for i, v := range old {
			now[v] = fresh[i]
		}
	}
	lookup := func(old []*Value) []*Value {
		fresh := make([]*Value, len(old))
		for i, v := range old {
			fresh[i] = now[v]
		}
		return fresh
	}
	bind(f.Params, args)
	for _, n := range f.Nodes {
		if b.Origin = n.Origin; n.Origin == nil {
			b.Origin = outer
		}
		args := lookup(n.Args)
		var results []*Value
		if rule != nil {
			results = rule(b, n, args)
		}
		if results == nil {
			results = b.Copy(n.Op, args)
		}
		bind(n.Results, results)
	}
	return lookup(f.Results)
}

// Copy adds op with any number of results, simplified as by Apply.
func (b *Builder) Copy(op Op, args []*Value) []*Value {
	if ClassOf(op) == ClassControl {
		return b.Node(op, args...)
	}
	return []*Value{b.Apply(op, args...)}
}

// Decompose returns f with every composite that keep rejects replaced by simpler ops.
// It does not enter the nodes' functions.
func Decompose(f *Func, keep func(*Node) bool) *Func {
	for again := true; again; {
		again = false
		f = Rewrite(f, func(b *Builder, n *Node, args []*Value) []*Value {
			c, ok := n.Op.(Composite)
			if !ok || keep(n) {
				return nil
			}
			again = true
			return []*Value{c.Decompose(b, args)}
		})
	}
	return f
}

// MapSizes returns a copy of f, and of the functions in it, with change applied to every Dim.
// Functions behind a Launch, which have their own sizes, stay as they are.
func MapSizes(f *Func, change func(Dim) Dim) *Func {
	return rebuild(f, change, func(b *Builder, n *Node, args []*Value) []*Value {
		op := MapDims(n.Op, change)
		if _, closed := op.(Launch); !closed {
			op = MapFuncs(op, func(inner *Func) *Func { return MapSizes(inner, change) })
		}
		return b.Copy(op, args)
	})
}
