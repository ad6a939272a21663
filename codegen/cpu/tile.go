package cpu

import (
	"fmt"
	"slices"
	"strings"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// unroll is how many steps of the depth one pass of a tile's loop covers. More would only cost compile time.
const unroll = 2

const cacheLine = 64

// A tileSpec describes the function at the heart of a product.
type tileSpec struct {
	tile
	loops    []loop
	ragged   bool   // the innermost loop's count is an argument
	partial  bool   // the sums may start from those of an earlier call
	stride   ir.Dim // between the rows of the sums
	prefetch int64  // bytes for each step of the depth
}

// A tileCall holds the arguments for one.
type tileCall struct {
	rows   []string
	right  string
	sums   codegen.Expr
	count  ir.Dim
	resume ir.Dim // not 0 to add to the sums
	ahead  string // where to prefetch from
}

// tileFunctions prints the function for each height that rows has, and returns what prints the call for tile i.
func (g *generator) tileFunctions(rows rowTiling, spec tileSpec) func(i ir.Dim, c tileCall) {
	names := map[int64]string{}
	for _, spec.height = range slices.Compact([]int64{rows.height, rows.short()}) {
		names[spec.height] = g.tileFunction(spec)
	}
	return func(i ir.Dim, c tileCall) {
		rest := []string{c.right, c.sums.Text}
		if spec.ragged {
			rest = append(rest, g.Dim(c.count))
		}
		if spec.partial {
			rest = append(rest, g.Dim(c.resume))
		}
		if spec.prefetch > 0 {
			rest = append(rest, c.ahead)
		}
		call := func(height int64) string {
			return fmt.Sprintf("%s(call, %s);", names[height], strings.Join(slices.Concat(c.rows[:height], rest), ", "))
		}
		if rows.tall == 0 {
			g.Linef("%s", call(rows.height))
		} else {
			g.Linef("if (%s < %d) %s else %s", g.Dim(i), rows.tall, call(rows.height), call(rows.short()))
		}
	}
}

// tileFunction prints a function that is never inlined, so that no code around it competes for its registers.
func (g *generator) tileFunction(spec tileSpec) string {
	params := []string{"const modelc_call *call"}
	for r := range spec.height {
		params = append(params, fmt.Sprintf("const f32 *a%d", r))
	}
	params = append(params, "const f32 *b", "f32 *sums")
	if spec.ragged {
		params = append(params, "i64 count")
	}
	if spec.partial {
		params = append(params, "i64 resume")
	}
	if spec.prefetch > 0 {
		params = append(params, "const char *ahead")
	}
	eachSum := func(format string) {
		for r := range spec.height {
			for v := range spec.width / g.Lanes {
				g.Linef(format, fmt.Sprintf("c%d_%d", r, v), fmt.Sprintf("*(vf *)(sums + %s)", g.Dim(spec.stride.Times(r).Plus(v*g.Lanes))))
			}
		}
	}
	name := g.newFunction("tile")
	g.Function(nil, fmt.Sprintf("static __attribute__((noinline)) void %s(%s)", name, strings.Join(params, ", ")), func() {
		g.declareSizes()
		eachSum("vf %[1]s = {0};")
		if spec.partial {
			g.If("resume", func() { eachSum("%s = %s;") })
		}
		g.depthLoops(spec)
		eachSum("%[2]s = %[1]s;")
	})
	return name
}

func (g *generator) depthLoops(spec tileSpec) {
	outer, last := spec.loops[:len(spec.loops)-1], spec.loops[len(spec.loops)-1]
	count, steps := last.count, int64(unroll)
	if spec.ragged {
		count = g.Let("count", count.Plus(1))
	}
	if !count.Mod(ir.Int(steps)).Is(0) {
		steps = 1
	}
	g.Nest(counts(outer), func(x codegen.Index) {
		g.Range(ir.Int(0), count.Div(ir.Int(steps)), last.count, func(k ir.Dim) {
			for u := range steps {
				g.Block("", func() { g.depthStep(spec, offset(outer, x).Add(k.Times(steps).Plus(u).Mul(last.stride)), u) })
			}
			g.Linef("b += %d;", steps*spec.width)
			for ahead := int64(0); ahead < steps*spec.prefetch; ahead += cacheLine {
				g.Linef("__builtin_prefetch(ahead + %d, 0, 2);", ahead)
			}
			if spec.prefetch > 0 {
				g.Linef("ahead += %d;", steps*spec.prefetch)
			}
		})
	})
}

// depthStep adds the outer product of one column of the left operand and row u of the panel.
func (g *generator) depthStep(spec tileSpec, column ir.Dim, u int64) {
	right := make([]codegen.Expr, spec.width/g.Lanes)
	for v := range right {
		right[v] = g.Temp("vf", "*(const vf *)(b + %d)", u*spec.width+int64(v)*g.Lanes)
	}
	for r := range spec.height {
		left := g.Temp("f32", "a%d[%s]", r, g.Dim(column))
		for v := range right {
			g.Linef("c%d_%d += %s * %s;", r, v, left, right[v])
		}
	}
}
