package passes

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"slices"

	"modelc.dev/modelc/ir"
)

// An outliner copies part of a graph into a function of its own, in a canonical form: the text depends on that
// part's structure alone. Parameters come in order of first use. Each use of a Const has a parameter or literal
// to itself, because two uses may be one tensor in this checkpoint and two in the next.
type outliner struct {
	inside  func(*ir.Value) bool // whether a value that is not Const is computed in the function
	backend *Backend             // if set, the function is for it, and Const operands become weight parameters
	closed  bool                 // number the sizes from 0, in order of first mention

	b        ir.Builder
	operands []*ir.Value // what each parameter stands for
	sizes    []ir.Dim    // what each size stands for, if closed
	copies   map[*ir.Value]*ir.Value
	ranks    map[*ir.Value]rank
}

// function returns the function that computes n's result.
func (o *outliner) function(n *ir.Node) *ir.Func { return o.b.Func(o.copy(n)) }

func (o *outliner) computes(v *ir.Value) bool { return !v.Const && o.inside != nil && o.inside(v) }

func (o *outliner) bind(v, inner *ir.Value) {
	if o.copies == nil {
		o.copies = map[*ir.Value]*ir.Value{}
	}
	o.copies[v] = inner
}

// value returns what stands for one use of v.
func (o *outliner) value(v *ir.Value) *ir.Value {
	switch {
	case o.copies[v] != nil:
	case is[ir.Literal](v.Op()) && (o.backend == nil || o.backend.Covers(v.Def)):
		return o.copy(v.Def)
	case v.Const:
		return o.param(v)
	case o.computes(v):
		o.bind(v, o.copy(v.Def))
	default:
		o.bind(v, o.param(v))
	}
	return o.copies[v]
}

func (o *outliner) param(v *ir.Value) *ir.Value {
	o.operands = append(o.operands, v)
	t := ir.Type{DType: v.DType, Shape: v.Shape.Map(o.dim)}
	if v.Const && o.backend != nil {
		return o.b.WeightParam(t)
	}
	return o.b.Param(t)
}

func (o *outliner) copy(n *ir.Node) *ir.Value {
	args := n.Args
	if commutes(n.Op) && o.rank(args[0]).compare(o.rank(args[1])) < 0 {
		args = []*ir.Value{args[1], args[0]}
	}
	for _, a := range args { // these print before n, so their parameters come before its own
		if o.computes(a) {
			o.value(a)
		}
	}
	args = mapValues(args, o.value)
	op := n.Op
	if o.closed {
		op = ir.MapFuncs(ir.MapDims(op, o.dim), func(f *ir.Func) *ir.Func { return ir.MapSizes(f, o.dim) })
	}
	o.b.Origin = n.Origin
	return o.b.Node(op, args...)[0]
}

func (o *outliner) dim(d ir.Dim) ir.Dim {
	if _, fixed := d.Const(); fixed || !o.closed {
		return d
	}
	return d.Subst(func(size int) ir.Dim {
		if !slices.Contains(o.sizes, ir.Sym(size)) {
			o.sizes = append(o.sizes, ir.Sym(size))
		}
		return ir.Sym(slices.Index(o.sizes, ir.Sym(size)))
	})
}

// A rank orders the operands of a commutative op: the greater comes first.
type rank struct {
	depth int // of the computation within the function; below 0 for what is Const
	hash  uint64
}

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.hash, b.hash))
}

func (o *outliner) rank(v *ir.Value) rank {
	switch {
	case is[ir.Literal](v.Op()):
		return rank{depth: -2}
	case v.Const:
		return rank{-1, fingerprint("", v.Type, 0)}
	case !o.computes(v):
		return rank{0, fingerprint("", v.Type, 0)}
	}
	r, known := o.ranks[v]
	if !known {
		r.hash = structure(v.Def, func(a *ir.Value) uint64 {
			operand := o.rank(a)
			r.depth = max(r.depth, operand.depth)
			return operand.hash
		})
		r.depth++
		if o.ranks == nil {
			o.ranks = map[*ir.Value]rank{}
		}
		o.ranks[v] = r
	}
	return r
}

// structure hashes n's op, its result's type and the hashes of its operands, in any order if the op commutes.
func structure(n *ir.Node, operand func(*ir.Value) uint64) uint64 {
	var combined uint64
	for _, a := range n.Args {
		if !commutes(n.Op) {
			combined *= 31
		}
		combined += operand(a)
	}
	return fingerprint(ir.Name(n.Op), n.Results[0].Type, combined)
}

// fingerprint is a hash that is the same in every process and however sizes are numbered. It only breaks ties
// and picks cuts, so a collision is harmless.
func fingerprint(name string, t ir.Type, more uint64) uint64 {
	data := binary.LittleEndian.AppendUint64(make([]byte, 0, 64), more)
	data = append(append(data, name...), byte(t.DType))
	for _, d := range t.Shape {
		k, fixed := d.Const()
		if !fixed {
			k = -1
		}
		data = binary.AppendVarint(data, k)
	}
	h := fnv.New64a()
	h.Write(data)
	return h.Sum64()
}
