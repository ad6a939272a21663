// Package cpu prints a partition as C for the kernel ABI, with the vector extensions of GCC and Clang.
//
// Each stage becomes a task function for the runtime's parallel loop. One task computes each output element
// whole, so results do not depend on the number of threads.
package cpu

import (
	"fmt"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime"
)

// A Machine is what the generator needs to know of a processor.
type Machine struct {
	Lanes     int64 // floats in a vector register
	Registers int64
	// Intrinsics are the instructions that compilers do not find by themselves. See codegen.Dialect.
	Intrinsics map[string]string
}

// A Kernel is generated source, with what it expects of its caller. See sdk.Kernel.
type Kernel struct {
	Source                 string
	Scratch, ThreadScratch ir.Dim
	Recipes                []*ir.Func
}

// Generate prints f as a modelc_kernel named symbol.
func Generate(f *ir.Func, symbol string, machine Machine) (*Kernel, error) {
	var k *Kernel
	err := ir.Try(func() {
		l := lower(f, machine)
		g := &generator{lowering: l, Writer: codegen.NewWriter(codegen.Schedule(l.result, l.stored), codegen.Dialect{
			Inline: "static inline", MathPrefix: "__builtin_", Inf: "__builtin_inff()", NaN: `__builtin_nanf("")`,
			BadIndex: "return MODELC_KERNEL_BAD_INDEX;", Lanes: machine.Lanes, Intrinsics: machine.Intrinsics,
		})}
		g.kernel(symbol)
		k = &Kernel{runtime.KernelHeader + g.Source(), g.Scratch, g.threadScratch, l.recipes}
	})
	return k, err
}

type generator struct {
	*codegen.Writer
	lowering      *lowering
	threadScratch ir.Dim
	functions     int
}

func (g *generator) kernel(symbol string) {
	g.Function(nil, "int "+symbol+"(const modelc_call *call)", func() {
		g.declareSizes()
		g.Linef("int status;")
		for _, stage := range g.Stages {
			g.stage(stage)
		}
		g.Linef("return MODELC_KERNEL_OK;")
	})
}

func (g *generator) stage(s *codegen.Stage) {
	anchor := g.Anchor(s)
	switch {
	case anchor == nil:
		g.elements(s)
	case s.Row != nil:
		g.rows(s)
	case ir.ClassOf(anchor.Op) == ir.ClassSerial:
		g.lines(s)
	case nestOf(anchor) == productNest:
		g.product(s)
	case nestOf(anchor) == attentionNest:
		g.attention(s)
	case nestOf(anchor) == depthwiseNest:
		g.depthwise(s)
	default:
		g.elements(s)
	}
}

// parallel prints a task function for each index of shape, and its launch.
func (g *generator) parallel(s *codegen.Stage, shape ir.Shape, body func(codegen.Index)) {
	name := g.newFunction("task")
	g.Function(s, "static int "+name+"(const modelc_call *call, __INT64_TYPE__ task, int thread)", func() {
		g.declareSizes()
		for _, b := range g.Buffers {
			place := fmt.Sprintf("call->operands[%d]", b.Operand)
			if b.Operand < 0 {
				place = fmt.Sprintf("(void *)(call->scratch + %s)", g.Dim(b.Offset))
			}
			g.Linef("%s *const %s = %s;", codegen.CType(b.Type.DType), b.Name, place)
		}
		for _, p := range g.Func.Params {
			if p.Rank() == 0 { // loaded here, since the compiler must assume that any store changes it
				g.Value(p, nil)
			}
		}
		body(g.Digits(g.Let("task", shape.Elements()), shape))
		g.Linef("return MODELC_KERNEL_OK;")
	})
	g.Linef("if ((status = call->parallel(call, %s, %s))) return status;", name, g.Dim(shape.Elements()))
}

func (g *generator) newFunction(prefix string) string {
	g.functions++
	return fmt.Sprintf("%s%d", prefix, g.functions)
}

func (g *generator) declareSizes() {
	for i := range g.Sizes {
		g.Linef("const i64 s%d = call->sizes[%[1]d];", i)
	}
}

// workspace returns a pointer to the given number of floats that belong to the task's thread.
func (g *generator) workspace(floats ir.Dim) codegen.Expr {
	g.threadScratch = g.threadScratch.Max(floats.Times(4))
	return g.Temp("f32 *const", "(f32 *)(call->thread_scratch + thread * call->thread_stride)")
}

// span prints a loop over block number i of [0, n), which is cut into blocks of the given size.
func (g *generator) span(i, size, n ir.Dim, body func(ir.Dim)) {
	start, end := i.Mul(size), i.Plus(1).Mul(size)
	if !g.Below(end.Plus(-1), n) {
		end = end.Min(n)
	}
	g.Range(start, end, n, body)
}
