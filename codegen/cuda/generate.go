package cuda

import (
	"fmt"
	"slices"
	"strings"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

const warp = 32

// Schedules are chosen for the H100. Those that fill it fill smaller devices too.
const (
	processors         = 132
	processorRegisters = 64 << 10
	processorShared    = 228 << 10 // bytes
	reservedShared     = 1 << 10   // what the system takes of that for each block
)

// Generate prints f.
func Generate(f *ir.Func, o Options) (*Kernel, error) {
	var k *Kernel
	err := ir.Try(func() {
		t := newTarget(o)
		l := lower(f, t)
		g := &generator{target: t, Writer: codegen.NewWriter(codegen.Schedule(l.result, l.stored), codegen.Dialect{
			SIMT: true, Lanes: t.chunk, Inline: inline, Member: "__device__", BadIndex: "*bad_index = 1;",
			Inf: "__uint_as_float(0x7f800000)", NaN: "__uint_as_float(0x7fc00000)",
		})}
		for _, s := range g.Stages {
			g.stage(s)
		}
		k = &Kernel{prelude(g.instructions) + g.Source(), g.Sizes, g.launches, g.Scratch, l.recipes}
	})
	return k, err
}

// A target is what follows from the Options.
type target struct {
	operand ir.DType // of contractions
	chunk   int64    // how many operands make 16 bytes, which is also the length of a vector
	shared  int64    // the most bytes of shared memory that a block may have
	early   bool     // some architecture starts a kernel before the last has ended
}

func newTarget(o Options) target {
	t := target{operand: o.Precision, chunk: Alignment / o.Precision.Size(), shared: processorShared - reservedShared}
	for _, arch := range o.Archs { // the CUDA programming guide's table of compute capabilities
		t.early = t.early || arch >= 90
		switch arch {
		case 90, 100:
		case 80, 87:
			t.shared = min(t.shared, 163<<10)
		default:
			t.shared = 99 << 10
		}
	}
	return t
}

func (d target) tensorCores() bool { return d.operand != ir.F32 }

type generator struct {
	*codegen.Writer
	target
	launches     []*Launch
	instructions []string // definitions that only some kernels need
}

func (g *generator) stage(s *codegen.Stage) {
	switch anchor := g.Anchor(s); {
	case anchor == nil:
		g.elements(s)
	case s.Row != nil:
		g.eachRow(s)
	case ir.ClassOf(anchor.Op) == ir.ClassSerial:
		g.lines(s)
	case g.nestOf(anchor) == productNest:
		g.product(s)
	case g.nestOf(anchor) == attentionNest:
		g.attention(s)
	case ir.Name(anchor.Op) == "reduce":
		g.reduction(s)
	default:
		g.elements(s)
	}
}

// A grid is how a kernel is launched.
type grid struct {
	blocks          ir.Shape
	threads, shared int64
	resident        int64   // how many blocks must fit in a processor's registers; 0 leaves it to the compiler
	enabled         *ir.Dim // if set, 1 for the sizes at which the kernel runs and 0 for others
}

// launch prints a kernel and adds its launch. Body must call await before it reads an activation.
func (g *generator) launch(s *codegen.Stage, kind string, r grid, body func(block codegen.Index, thread ir.Dim)) {
	launch := &Launch{fmt.Sprintf("%s%d", kind, len(g.launches)), r.blocks.Elements(), r.threads, r.shared}
	if r.enabled != nil {
		launch.Blocks = launch.Blocks.Mul(*r.enabled)
	}
	g.launches = append(g.launches, launch)
	var params []string
	for _, b := range g.Buffers {
		// Only weights are restricted: a load through such a pointer may be moved ahead of the wait.
		if g.isWeight(b) {
			params = append(params, fmt.Sprintf("const %s *__restrict__ %s", codegen.CType(b.Type.DType), b.Name))
		} else if b.Operand >= 0 {
			params = append(params, fmt.Sprintf("%s *%s", codegen.CType(b.Type.DType), b.Name))
		}
	}
	params = append(params, "char *scratch", "i32 *bad_index")
	for i := range g.Sizes {
		params = append(params, fmt.Sprintf("i64 s%d", i))
	}
	header := fmt.Sprintf(`extern "C" __global__ void __launch_bounds__(%d, %d) %s(%s)`, r.threads, r.resident, launch.Name, strings.Join(params, ", "))
	g.Function(s, header, func() {
		for _, b := range g.Buffers {
			if b.Operand < 0 {
				g.Linef("%s *const %s = (%[1]s *)(scratch + %[3]s);", codegen.CType(b.Type.DType), b.Name, g.Dim(b.Offset))
			}
		}
		body(g.Digits(g.Let("blockIdx.x", r.blocks.Elements()), r.blocks), g.Let("threadIdx.x", ir.Int(r.threads)))
	})
}

func (g *generator) isWeight(b *codegen.Buffer) bool {
	return b.Operand >= 0 && b.Operand < len(g.Func.Params) && g.Func.Params[b.Operand].Const
}

// await waits for the kernel before this one, and lets the next start as far as its own wait.
func (g *generator) await() { g.Linef("grid_wait(); grid_release();") }

// A place is a position that may lie past the end of its axis.
type place struct {
	at     ir.Dim // the position, or else the last one
	exists string // the condition, or "" if it always does
}

// clamp returns the place for i on an axis of n > 0 positions.
func (g *generator) clamp(i, n ir.Dim) place {
	if g.Below(i, n) {
		return place{at: i}
	}
	exists := g.Temp("bool", "%s < %s", g.Dim(i), g.Dim(n)).Text
	return place{g.Let(fmt.Sprintf("%s ? %s : %s", exists, g.Dim(i), g.Dim(n.Plus(-1))), n), exists}
}

// name returns a variable for i, which lies in [0, n).
func (g *generator) name(i, n ir.Dim) ir.Dim {
	if _, bare := i.AsSym(); bare || len(i.Sizes()) == 0 {
		return i
	}
	return g.Let(g.Dim(i), n)
}

// unrolled prints a loop for each "name<count" in loops, which the compiler is to unroll, around a statement.
func (g *generator) unrolled(statement string, loops ...string) {
	for _, loop := range slices.Backward(loops) {
		name, _, _ := strings.Cut(loop, "<")
		statement = fmt.Sprintf("UNROLL for (i32 %s = 0; %s; %[1]s++) %[3]s", name, loop, statement)
	}
	g.Linef("%s", statement)
}

// repeat prints an unrolled loop of a variable with the given name.
func (g *generator) repeat(name string, count int64, body func()) {
	g.Block(fmt.Sprintf("UNROLL for (i32 %s = 0; %[1]s < %d; %[1]s++)", name, count), body)
}

// partly is repeat for a body of the given number of instructions, unrolled only as far as suits the instruction cache.
func (g *generator) partly(name string, count, instructions int64, body func()) {
	const budget = 1024 // on an H200, large products were slower with half or twice as many
	g.Linef("#pragma unroll %d", min(max(budget/instructions, 1), count))
	g.Block(fmt.Sprintf("for (i32 %s = 0; %[1]s < %d; %[1]s++)", name, count), body)
}

func upTo(name string, count int64) string { return fmt.Sprintf("%s<%d", name, count) }

func roundUp(n, k int64) int64 { return codegen.CeilDiv(n, k) * k }
