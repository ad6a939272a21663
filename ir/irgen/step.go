package irgen

import "modelc.dev/modelc/ir"

// A pattern is a few nodes around one kind of op.
type pattern struct {
	share int // how often it is drawn
	takes func(ir.DType) bool
	build func(g *generator, dtype ir.DType) value
}

func anyType(ir.DType) bool   { return true }
func numeric(d ir.DType) bool { return d != ir.Bool }

var patterns = []pattern{
	{6, anyType, func(g *generator, d ir.DType) value { return g.elementwise(g.start(d, 0)) }},
	{3, anyType, func(g *generator, d ir.DType) value { return g.view(g.start(d, 0)) }},
	{3, anyType, (*generator).cast},
	{1, anyType, (*generator).positions},
	{2, anyType, (*generator).pad},
	{2, anyType, (*generator).concat},
	{2, anyType, (*generator).gather},
	{1, anyType, (*generator).scatter},
	{4, anyType, (*generator).reduce},
	{2, anyType, (*generator).pool},
	{1, numeric, (*generator).cumSum},
	{1, anyType, (*generator).sort},
	{2, ir.DType.IsFloat, func(g *generator, d ir.DType) value { return g.softmax(g.start(d, 1)) }},
	{2, ir.DType.IsFloat, (*generator).layerNorm},
	{4, numeric, (*generator).matMul},
	{4, ir.DType.IsFloat, (*generator).linear},
	{6, numeric, (*generator).conv},
	{3, ir.DType.IsFloat, (*generator).attention},
}

var controlPatterns = []pattern{
	{2, anyType, (*generator).call},
	{3, anyType, (*generator).branch},
	{3, anyType, (*generator).loop},
}

var measurePattern = pattern{2, numeric, (*generator).measure}

// step adds a pattern and what a backend would fuse after it.
func (g *generator) step() {
	dtype := g.dtype(anyType)
	if len(g.ends) > 0 && !g.sometimes(4) {
		dtype = g.ends[len(g.ends)-1].DType
	}
	if dtype == ir.Bool || dtype == ir.I64 { // which may be there only as a condition or as indices
		dtype = g.dtype(anyType)
	}
	var choices []pattern
	offer := func(allowed bool, patterns ...pattern) {
		for _, p := range patterns {
			for i := 0; allowed && p.takes(dtype) && i < p.share; i++ {
				choices = append(choices, p)
			}
		}
	}
	offer(true, patterns...)
	offer(g.ControlFlow, controlPatterns...)
	offer(g.ControlFlow && g.Symbolic, measurePattern)
	x := g.remember(oneOf(g, choices...).build(g, dtype))
	for range g.choose(4) {
		if g.sometimes(4) {
			x = g.remember(g.view(x))
		} else {
			x = g.remember(g.elementwise(x))
		}
	}
	g.ends = append(g.ends, x)
}

// start returns the main operand of a pattern, with at least the given rank.
func (g *generator) start(dtype ir.DType, rank int) value {
	return g.continuing(dtype, func(x value) bool { return x.Rank() >= rank },
		func() ir.Shape { return g.shape(max(rank, oneOf(g, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 0)), maxElements/4) })
}

// continuing returns an earlier value that fits, or else new data of a drawn shape.
func (g *generator) continuing(dtype ir.DType, fits func(value) bool, shape func() ir.Shape) value {
	if len(g.ends) > 0 && !g.sometimes(5) {
		if x, ok := g.existing(func(x value) bool { return x.DType == dtype && fits(x) }); ok {
			return x
		}
	}
	return g.arranged(dtype, shape(), g.input)
}
