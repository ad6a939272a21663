package codegen

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
)

// This file has what only SIMT dialects need. There a vector is a struct of one thread's elements, which exists for
// the sake of wide loads and stores; arithmetic on it is printed lane by lane.

// IsHalf reports whether d is a 16-bit float. Only parameters and casts from F32 may have such a type, and only
// casts to F32 may use them. In between, the value is held as an F32. The dialect must define pack_f16(low, high),
// which rounds two floats into a word, widen_f16(half), and the same for bf16.
func IsHalf(d ir.DType) bool { return d == ir.F16 || d == ir.BF16 }

func (w *Writer) declareStructs() {
	w.out.WriteString("typedef u16 f16; typedef u16 bf16;\n")
	for _, t := range [][2]string{{"vf", "f32"}, {"vi", "i32"}} {
		fmt.Fprintf(&w.out, "struct alignas(16) %s { %s v[%d]; %s %[2]s &operator[](i32 l) { return v[l]; } };\n", t[0], t[1], w.Lanes, w.Member)
	}
	fmt.Fprintf(&w.out, "struct alignas(%d) vh { u32 v[%d]; };\n", 2*w.Lanes, w.Lanes/2)
	fmt.Fprintf(&w.out, "struct alignas(%d) vb { u32 v[%d]; };\n", w.Lanes, w.Lanes/4)
}

// Lanewise declares a vector of type d, which is F32 or Bool, from the scalar expression for each lane.
func (w *Writer) Lanewise(d ir.DType, lane func(l int64) string) Expr {
	return w.Temp(vectorType(d), "{%s}", w.laneList(func(l int64) string {
		if d == ir.Bool {
			return "-(i32)(" + lane(l) + ")"
		}
		return lane(l)
	}))
}

// Lane returns one lane of e, or e if it is no vector.
func (e Expr) Lane(l int64) Expr {
	if !e.Vector {
		return e
	}
	return Expr{Text: fmt.Sprintf("%s[%d]", e, l)}
}

func (w *Writer) applyLanewise(op ir.Elementwise, d ir.DType, args []Expr) Expr {
	result := d
	if op.Compares() {
		result = ir.Bool
	}
	return w.Lanewise(result, func(l int64) string {
		lanes := make([]any, len(args))
		for i, a := range args {
			if lanes[i] = a.Lane(l); d == ir.Bool {
				lanes[i] = fmt.Sprintf("(%s != 0)", lanes[i])
			}
		}
		return fmt.Sprintf(w.scalarFormat(op, d), lanes...)
	})
}

// round returns e rounded to the half type d.
func (w *Writer) round(e Expr, d ir.DType) Expr {
	lane := func(l int64) string { return fmt.Sprintf("widen_%s(pack_%[1]s(%s, 0))", d, e.Lane(l)) }
	if e.Vector {
		return w.Lanewise(ir.F32, lane)
	}
	return w.Temp("f32", "%s", lane(0))
}

// wide reports whether one access can move the vector at offset.
func (w *Writer) wide(offset ir.Dim) bool {
	return w.lanes.count == "" && w.consecutive(offset) && w.firstLane(offset).Mod(ir.Int(w.Lanes)).Is(0)
}

func (w *Writer) loadStruct(b *Buffer, offset ir.Dim) Expr {
	d, first := b.Type.DType, w.Dim(w.firstLane(offset))
	switch {
	case !w.wide(offset):
		return w.byLane(d, func() Expr { return w.load(b, offset) })
	case d == ir.F32:
		return w.Temp("vf", "*(const vf *)(%s + %s)", b.Name, first)
	case d == ir.Bool:
		bytes := w.Temp("vb", "*(const vb *)(%s + %s)", b.Name, first)
		return w.Lanewise(d, func(l int64) string { return fmt.Sprintf("(%s.v[%d] & %#xu) != 0", bytes, l/4, 0xff<<(l%4*8)) })
	}
	halves := w.Temp("vh", "*(const vh *)(%s + %s)", b.Name, first)
	return w.Lanewise(ir.F32, func(l int64) string { return fmt.Sprintf("widen_%s(%s.v[%d] >> %d)", d, halves, l/2, l%2*16) })
}

// holding is the state of Guarded and Together.
type holding struct {
	guards []string
	depth  int // of the block in which stores are held back, or 0
	stores []string
}

// Guarded prints body so that its stores happen only under the conditions, of which any may be empty.
// Unlike a branch around it, that lets the loads of several bodies be in flight at once.
func (w *Writer) Guarded(body func(), conditions ...string) {
	outer := w.guards
	w.guards = slices.Concat(outer, conditions)
	body()
	w.guards = outer
}

// Together prints body with its stores last, since a compiler moves no load past a store.
func (w *Writer) Together(body func()) {
	w.depth = len(w.scopes)
	body()
	for _, line := range w.stores {
		w.Linef("%s", line)
	}
	w.depth, w.stores = 0, nil
}

// All returns the conjunction of the conditions that are not empty.
func All(conditions ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" }), " && ")
}

func (w *Writer) storeGuarded(b *Buffer, v *ir.Value, x Index) {
	d, offset := v.DType, x.Offset(v.Shape)
	if w.varies(x...) && (d != ir.F32 && !IsHalf(d) || !w.wide(offset)) {
		w.eachLane(func() { w.storeGuarded(b, v, x) })
		return
	}
	if IsHalf(d) && w.stage.members[v] != nil { // packing does the cast's rounding
		v = v.Def.Args[0]
	}
	var line string
	switch e, at := w.Value(v, x), w.Dim(w.firstLane(offset)); {
	case w.varies(x...) && IsHalf(d):
		var words []string
		for l := int64(0); l < w.Lanes; l += 2 {
			words = append(words, fmt.Sprintf("pack_%s(%s, %s)", d, e.Lane(l), e.Lane(l+1)))
		}
		line = fmt.Sprintf("*(vh *)(%s + %s) = %s;", b.Name, at, w.Temp("vh", "{%s}", strings.Join(words, ", ")))
	case w.varies(x...):
		line = fmt.Sprintf("*(vf *)(%s + %s) = %s;", b.Name, at, w.Splat(e, d))
	case IsHalf(d):
		line = fmt.Sprintf("%s[%s] = pack_%s(%s, 0);", b.Name, at, d, e)
	default:
		line = fmt.Sprintf("%s[%s] = %s;", b.Name, at, e)
	}
	if guard := All(w.guards...); guard != "" {
		line = fmt.Sprintf("if (%s) %s", guard, line)
	}
	if w.depth == len(w.scopes) {
		w.stores = append(w.stores, line)
		return
	}
	w.Linef("%s", line)
}

// IndexType returns the type in which d is computed: one of 32 bits where that is evidently enough and
// the dialect gains by it.
func (w *Writer) IndexType(d ir.Dim) string {
	if !w.SIMT {
		return "i64"
	}
	if lo, hi := d.Bounds(w.bounds); lo <= math.MinInt32 || hi >= math.MaxInt32 {
		return "i64"
	}
	return "i32"
}
