package cpu

import (
	"slices"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
)

// maxUnrolledTaps is the widest window whose taps share their loads. Wider ones loop over their taps.
const maxUnrolledTaps = 7

// depthwise prints the nest for a convolution with one group for each channel. Lanes run along the channels, and a
// run of neighbouring pixels is summed in registers, so that an input is loaded once for each row of the window.
func (g *generator) depthwise(s *codegen.Stage) {
	shape := s.Root.Shape
	last := len(shape) - 1
	lines, width, channels := shape[:last-1], shape[last-1], shape[last]
	// Seven or eight sums hide the latency of a multiply-add and leave registers for the taps.
	run := codegen.CeilDiv(codegen.Estimate(width), codegen.CeilDiv(codegen.Estimate(width), 8))
	runs := width.CeilDiv(ir.Int(run))
	perTask := ir.Int(codegen.CeilDiv(elementWork, run*codegen.Estimate(channels)))

	g.parallel(s, slices.Concat(lines, ir.Shape{runs.CeilDiv(perTask)}), func(task codegen.Index) {
		line := task[:len(lines)]
		g.span(task[len(lines)], perTask, runs, func(i ir.Dim) {
			g.For(channels.CeilDiv(ir.Int(g.Lanes)), func(j ir.Dim) {
				g.Vector(j, channels, func(channel ir.Dim) {
					sums := g.sumRun(s.Root.Def, line, i.Times(run), run, channel)
					g.Linef("const vf sums[] = {%s};", sums)
					g.span(i, ir.Int(run), width, func(column ir.Dim) {
						x := slices.Concat(line, codegen.Index{column, channel})
						g.Bind(s.Root, x, g.Temp("vf", "sums[%s]", g.Dim(column.Sub(i.Times(run)))))
						g.Finish(x)
					})
				})
			})
		})
	})
}

// sumRun prints the sums for run pixels from start on, and returns their names as a list.
func (g *generator) sumRun(n *ir.Node, line codegen.Index, start ir.Dim, run int64, channel ir.Dim) (list string) {
	op, input, filter := n.Op.(ir.Conv), n.Args[0], n.Args[1]
	across := len(line) - 1 // the spatial axis that the run lies on
	bias := g.Splat(g.Value(n.Args[2], codegen.Index{channel}), ir.F32)
	sums := make([]codegen.Expr, run)
	for p := range sums {
		sums[p] = g.Temp("vf", "%s", bias)
		list += sums[p].Text + ", "
	}
	looped := slices.Clone(filter.Shape[:across+1])
	taps, _ := looped[across].Const()
	if looped[across] = ir.Int(1); taps > maxUnrolledTaps {
		looped[across], taps = ir.Int(taps), 1
	}
	g.Nest(looped, func(tap codegen.Index) {
		corner := codegen.Tap(op.Window, slices.Concat(line[1:], codegen.Index{start}), tap)
		g.If(g.Within(corner[:across], input.Shape[1:]), func() {
			weights := make([]codegen.Expr, taps)
			uses := map[int64][][2]int64{} // for each input pixel, its pairs of output pixel and tap
			var pixels []int64
			for t := range taps {
				weights[t] = g.Value(filter, slices.Concat(tap.With(across, tap[across].Plus(t)), codegen.Index{{}, channel}))
				for p := range run {
					pixel := p*op.Strides[across] + t*op.Dilations[across]
					pixels, uses[pixel] = append(pixels, pixel), append(uses[pixel], [2]int64{p, t})
				}
			}
			slices.Sort(pixels)
			for _, pixel := range slices.Compact(pixels) {
				at := corner.With(across, corner[across].Plus(pixel))
				g.If(g.Within(at[across:], input.Shape[across+1:]), func() {
					x := g.Value(input, slices.Concat(line[:1], at, codegen.Index{channel}))
					for _, use := range uses[pixel] {
						g.Linef("%s += %s * %s;", sums[use[0]], x, weights[use[1]])
					}
				})
			}
		})
	})
	return list
}
