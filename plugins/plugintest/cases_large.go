package plugintest

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// largeCases cross the boundaries at which a backend tiles, splits a sum or spreads work over processors: tiles of
// up to 256 on a side, more of them than a GPU has multiprocessors, and long sums with few results. Each is at most
// a few hundred million multiplications, which the reference evaluator does in about a second.
func largeCases() []testCase {
	n, s0, s1 := ir.Int, ir.Sym(0), ir.Sym(1)
	relu, gelu, residual := (*draft).relu, (*draft).gelu, (*draft).residual
	var cases []testCase
	add := func(name string, build func(*draft) *ir.Func, sizes ...[]int64) {
		cases = append(cases, testCase{name: "large/" + name, tolerance: tight, twice: len(cases)%4 == 0, build: func(d *draft) *ir.Func {
			if sizes != nil {
				d.sizes = sizes
			}
			return build(d)
		}})
	}
	add("linear/row", linear(n(1), 2048, 1000, nil))
	add("linear/whole_tiles", linear(n(128), 768, 768, residual))
	add("linear/remainders", linear(n(259), 331, 517, gelu))
	add("linear/deep", linear(n(33), 3080, 136, residual))
	add("linear/many_tiles", linear(n(4100), 136, 776, gelu))
	add("linear/narrow", linear(n(3001), 96, 3, relu))
	add("linear/symbolic", linear(s0, 384, 392, gelu), []int64{130}, []int64{1}, []int64{0}, []int64{777}, []int64{64})

	add("matmul/batched", product(ir.Fixed(6, 130, 72), ir.Fixed(6, 72, 136), false))
	add("matmul/transposed", product(ir.Fixed(2, 3, 131, 67), ir.Fixed(1, 3, 259, 67), true))
	add("matmul/deep", product(ir.Fixed(17, 4099), ir.Fixed(4099, 19), false))
	add("matmul/symbolic", product(ir.Shape{n(2), s0, s1}, ir.Shape{n(2), s1, s0}, false),
		[]int64{129, 200}, []int64{5, 0}, []int64{64, 1025})

	add("conv/stem", func(d *draft) *ir.Func {
		x := d.relu(d.conv(d.Transpose(d.input(ir.F32, ir.Fixed(2, 3, 96, 112)...), 0, 2, 3, 1), 7, 2, 1, 64))
		return d.Func(d.Apply(ir.Pool{Combine: ir.Max, Size: []int64{3, 3}, Window: window(2, 1)}, x))
	})
	add("conv/3x3", convolution(ir.Fixed(1, 56, 56, 64), 3, 1, 1, 64, relu))
	add("conv/strided", convolution(ir.Fixed(3, 29, 27, 128), 3, 2, 1, 136, relu))
	add("conv/deep", convolution(ir.Fixed(1, 7, 7, 512), 3, 1, 1, 264, relu))
	add("conv/pointwise", convolution(ir.Fixed(8, 47, 47, 64), 1, 1, 1, 128, residual))
	add("conv/pointwise_strided", convolution(ir.Fixed(2, 28, 28, 256), 1, 2, 1, 512, nil))
	add("conv/odd_channels", convolution(ir.Fixed(2, 23, 19, 37), 5, 1, 1, 71, nil))
	add("conv/grouped", convolution(ir.Fixed(2, 19, 19, 128), 3, 1, 4, 160, relu))
	add("conv/depthwise", convolution(ir.Fixed(2, 57, 57, 96), 3, 2, 96, 96, relu))
	add("conv/symbolic", convolution(ir.Shape{s0, s1, s1, n(32)}, 3, 1, 1, 72, relu), []int64{2, 31}, []int64{0, 5}, []int64{5, 1})

	add("attention/plain", attention(n(2), 4, n(128), n(128), 64, false))
	add("attention/remainders", attention(n(1), 3, n(197), n(263), 40, false))
	add("attention/masked", attention(n(2), 2, n(130), n(130), 32, true))
	add("attention/one_query", attention(n(2), 4, n(1), n(1031), 128, true))
	add("attention/symbolic", attention(s0, 2, s1, s1, 64, true), []int64{2, 129}, []int64{3, 1}, []int64{1, 0}, []int64{1, 300})
	add("attention/spelled_out", spelledOut)

	add("rows/layer_norm", over(ir.Fixed(515, 768), (*draft).norm))
	add("rows/long_layer_norm", over(ir.Fixed(3, 12289), (*draft).norm))
	add("rows/rms_norm", over(ir.Fixed(131, 2048), (*draft).rmsNorm))
	add("rows/softmax", over(ir.Fixed(5, 30522), func(d *draft, x *ir.Value) *ir.Value {
		return d.Apply(ir.Mul, d.Apply(ir.Softmax{Axis: 1}, x), d.Like(x, 8192)) // so that errors show
	}))
	add("rows/maximum", over(ir.Fixed(1_000_003), func(d *draft, x *ir.Value) *ir.Value {
		return d.Reduce(ir.Max, d.Apply(ir.Mul, d.residual(x), d.Param(x.Type)), 0)
	}))
	add("rows/column_mean", over(ir.Fixed(4, 7, 7, 2050), func(d *draft, x *ir.Value) *ir.Value { return d.Mean(x, 1, 2) }))
	add("rows/transpose", over(ir.Fixed(3, 517, 259), func(d *draft, x *ir.Value) *ir.Value { return d.gelu(d.SwapLast(x)) }))
	add("rows/sort", over(ir.Fixed(3, 2051), func(d *draft, x *ir.Value) *ir.Value { return d.Apply(ir.Sort{Descending: true}, x) }))
	add("rows/cumsum", over(ir.Fixed(3, 2051), func(d *draft, x *ir.Value) *ir.Value { return d.Apply(ir.CumSum{Axis: 1}, x) }))

	// At a lower precision, the partitions of these pass narrow values to each other.
	add("block/encoder", encoder(n(2), n(128), 256, 4))
	add("block/symbolic_encoder", encoder(s0, s1, 128, 4), []int64{2, 67}, []int64{1, 1}, []int64{3, 130})
	add("block/bottleneck", over(ir.Fixed(2, 30, 30, 64), func(d *draft, x *ir.Value) *ir.Value {
		return d.dense(d.Mean(d.bottleneck(d.bottleneck(x, 32), 64), 1, 2), 100)
	}))
	return cases
}

type layer func(*draft, *ir.Value) *ir.Value

// then returns the function that ends in x, after the epilogue if there is one.
func (d *draft) then(x *ir.Value, epilogue layer) *ir.Func {
	if epilogue != nil {
		x = epilogue(d, x)
	}
	return d.Func(x)
}

func over(shape ir.Shape, l layer) func(*draft) *ir.Func {
	return func(d *draft) *ir.Func { return d.then(d.input(ir.F32, shape...), l) }
}

func linear(rows ir.Dim, depth, columns int64, epilogue layer) func(*draft) *ir.Func {
	return func(d *draft) *ir.Func {
		return d.then(d.dense(d.input(ir.F32, rows, ir.Int(depth)), columns), epilogue)
	}
}

func product(left, right ir.Shape, transposed bool) func(*draft) *ir.Func {
	return over(left, func(d *draft, x *ir.Value) *ir.Value {
		y := d.input(ir.F32, right...)
		if transposed {
			y = d.SwapLast(y)
		}
		return d.Apply(ir.MatMul{}, x, y)
	})
}

func convolution(image ir.Shape, size, stride, groups, out int64, epilogue layer) func(*draft) *ir.Func {
	return func(d *draft) *ir.Func {
		return d.then(d.conv(d.input(ir.F32, image...), size, stride, groups, out), epilogue)
	}
}

// attention has a bias for each key. Masked, it also has rows that see no key, and rows that see only late ones.
func attention(batch ir.Dim, heads int64, queries, keys ir.Dim, width int64, masked bool) func(*draft) *ir.Func {
	return func(d *draft) *ir.Func {
		one := ir.Int(1)
		operand := func(rows ir.Dim) *ir.Value { return d.input(ir.F32, batch, ir.Int(heads), rows, ir.Int(width)) }
		q, k, v, bias := operand(queries), operand(keys), operand(keys), d.input(ir.F32, batch, one, one, keys)
		var keep *ir.Value
		if masked {
			keep = d.given(ir.Bool, ir.Shape{batch, one, queries, keys}, func(run, i int) float64 {
				length := int(keys.Eval(d.sizes[run]))
				return float64(max(i%length-(i/length+1)*3%(length+20), 0))
			})
		}
		return d.Func(d.attend(q, k, v, bias, keep))
	}
}

// spelledOut is attention as exporters write it, with the heads in the batch axis and a bias selected from weights.
func spelledOut(d *draft) *ir.Func {
	const batch, heads, tokens, width = 2, 3, 70, 64
	operand := func() *ir.Value { return d.input(ir.F32, ir.Fixed(batch*heads, tokens, width)...) }
	logits := d.Apply(ir.MatMul{}, operand(), d.SwapLast(operand()))
	scores := d.Apply(ir.Mul, d.Reshape(logits, ir.Fixed(batch, heads, tokens, tokens)...), d.Like(logits, 1.0/16))
	scores = d.Reshape(d.Apply(ir.Add, scores, d.input(ir.F32, ir.Fixed(batch, 1, 1, tokens)...)), logits.Shape...)
	bias := d.Apply(ir.Select, d.input(ir.Bool, ir.Fixed(1, tokens, tokens)...), d.weight(ir.F32), d.weight(ir.F32))
	return d.Func(d.Apply(ir.MatMul{}, d.Apply(ir.Softmax{Axis: 2}, d.Apply(ir.Add, scores, bias)), operand()))
}

func encoder(batch, tokens ir.Dim, width, heads int64) func(*draft) *ir.Func {
	return over(ir.Shape{batch, tokens, ir.Int(width)}, func(d *draft, x *ir.Value) *ir.Value {
		return d.encoder(d.norm(x), heads, d.input(ir.Bool, slices.Concat(x.Shape[:1], ir.Fixed(1, 1), x.Shape[1:2])...))
	})
}
