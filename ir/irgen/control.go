package irgen

import "modelc.dev/modelc/ir"

// function builds a function whose parameters have the types of args.
func (g *generator) function(args []value, body func(g *generator, params []value) []value) *ir.Func {
	inner := &generator{Options: g.Options, choices: g.choices, inner: true}
	for _, a := range args {
		inner.remember(value{inner.b.Param(a.Type), !a.DType.IsFloat(), tame})
	}
	return inner.b.Func(plain(body(inner, inner.values[:len(args):len(args)]))...)
}

// transform returns a tame value of x's type, which may be x.
func (g *generator) transform(x value) value {
	for range g.choose(3) {
		x = g.limit(x, tame)
		rows := x.DType.IsFloat() && x.Rank() > 0 && fixed(x.Shape[x.Rank()-1]) && most(x.Shape[x.Rank()-1]) <= 129
		switch kind := g.choose(8); {
		case kind == 5 && rows:
			x = g.project(x, x.Shape[x.Rank()-1])
		case kind == 6 && rows:
			x = g.softmax(x)
		case kind == 7:
			x = g.conditional(x, x)
		default:
			x = g.elementwise(x)
		}
	}
	return g.limit(x, tame)
}

// control adds an op whose functions end in transform, and returns its results.
func (g *generator) control(op ir.Op, args ...value) []value {
	var results []value
	for _, v := range g.b.Node(op, plain(args)...) {
		results = append(results, g.remember(value{v, !v.DType.IsFloat(), tame}))
	}
	return results
}

func transformEach(g *generator, params []value) []value {
	results := make([]value, len(params))
	for i, p := range params {
		results[i] = g.transform(p)
	}
	return results
}

func (g *generator) call(dtype ir.DType) value {
	x := g.start(dtype, 0)
	args := []value{x, g.beside(dtype, x.Shape)}
	op := ir.Call{Func: g.function(args, transformEach)}
	results := g.control(op, args...)
	if g.sometimes(2) {
		results = g.control(op, results...)
	}
	return results[0]
}

func (g *generator) branch(dtype ir.DType) value {
	x := g.start(dtype, 0)
	return g.conditional(x, g.beside(dtype, x.Shape))
}

func (g *generator) conditional(args ...value) value {
	op := ir.If{Then: g.function(args, transformEach), Else: g.function(args, transformEach)}
	return g.control(op, append([]value{g.condition(g.input(args[0].DType, nil))}, args...)...)[0]
}

// loop counts down from at most 3. Of the two other values that it carries, one may be unchanged, or they may swap.
func (g *generator) loop(dtype ir.DType) value {
	x, turns := g.start(dtype, 0), g.input(ir.I64, nil)
	args := []value{g.moved(ir.And, turns, g.number(turns, 3)), x, g.operand(dtype, x.Shape)}
	return g.control(ir.While{
		Cond: g.function(args, func(g *generator, p []value) []value {
			return []value{g.moved(ir.Lt, g.number(p[0], 0), p[0])}
		}),
		Body: g.function(args, func(g *generator, p []value) []value {
			return append([]value{g.moved(ir.Sub, p[0], g.number(p[0], 1))}, g.ordered(g.transform(p[1]), p[2])...)
		}),
	}, args...)[1]
}

// measure adds up as many elements of an axis as the data says.
func (g *generator) measure(dtype ir.DType) value {
	x, k := g.start(dtype, 1), g.input(ir.I64, nil)
	size, axis := ir.Sym(g.count), g.choose(x.Rank())
	g.count++
	g.b.Node(ir.Measure{Size: size}, g.moved(ir.And, k, g.number(k, 15)).Value)
	x.Value = g.b.Slice(x.Value, axis, ir.Int(0), size.Min(x.Shape[axis]))
	return g.combined(ir.Reduce{Combine: ir.Add, Axes: []int{axis}}, ir.Add, x, min(most(x.Shape[axis]), 15), true)
}
