package plugintest

import (
	"math"

	"modelc.dev/modelc/ir"
)

// The layers here have random weights that keep magnitudes near 1.

func channels(x *ir.Value) int64 { return x.Shape[x.Rank()-1].Eval(nil) }

func (d *draft) relu(x *ir.Value) *ir.Value { return d.Apply(ir.Max, x, d.Like(x, 0)) }
func (d *draft) gelu(x *ir.Value) *ir.Value { return d.Apply(ir.Gelu{}, x) }

// residual adds a new input to x.
func (d *draft) residual(x *ir.Value) *ir.Value { return d.Apply(ir.Add, x, d.Param(x.Type)) }

func (d *draft) dense(x *ir.Value, n int64) *ir.Value {
	return d.Apply(ir.Linear{}, x, d.weight(x.DType, channels(x), n), d.weight(x.DType, n))
}

func (d *draft) norm(x *ir.Value) *ir.Value {
	n := channels(x)
	return d.Apply(ir.LayerNorm{Axis: x.Rank() - 1}, x, d.weight(x.DType, n), d.weight(x.DType, n), d.Like(x, 1e-5))
}

func (d *draft) rmsNorm(x *ir.Value) *ir.Value {
	root := d.Apply(ir.Sqrt, d.Apply(ir.Add, d.Mean(d.Apply(ir.Mul, x, x), x.Rank()-1), d.Like(x, 1e-5)))
	return d.Apply(ir.Mul, d.Apply(ir.Div, x, root), d.weight(x.DType, channels(x)))
}

// conv has a square window, and pads by half of it.
func (d *draft) conv(x *ir.Value, size, stride, groups, out int64) *ir.Value {
	filter := d.weight(x.DType, size, size, channels(x)/groups, out)
	return d.Apply(ir.Conv{Groups: groups, Window: window(stride, size/2)}, x, filter, d.weight(x.DType, out))
}

// attend scales the logits, adds bias if it is set, and removes the keys where keep, if it is set, is false.
func (d *draft) attend(q, k, v, bias, keep *ir.Value) *ir.Value {
	var b ir.Builder
	n, args := q.Rank()-2, []*ir.Value{q, k, v}
	score := b.Param(ir.Type{DType: q.DType, Shape: q.Shape.With(n+1, k.Shape[n])})
	score = b.Apply(ir.Mul, score, b.Like(score, 0.5/math.Sqrt(float64(channels(q)))))
	if bias != nil {
		score, args = b.Apply(ir.Add, score, b.Param(bias.Type)), append(args, bias)
	}
	if keep != nil {
		mask := b.Apply(ir.Select, b.Param(keep.Type), b.Like(score, 0), b.Like(score, math.Inf(-1)))
		score, args = b.Apply(ir.Add, score, mask), append(args, keep)
	}
	return d.Apply(ir.Attention{Score: b.Func(score), ZeroNaN: keep != nil}, args...)
}

// encoder is a transformer layer over x [batch, tokens, width].
func (d *draft) encoder(x *ir.Value, heads int64, keep *ir.Value) *ir.Value {
	width := channels(x)
	project := func() *ir.Value {
		return d.Transpose(d.Reshape(d.dense(x, width), x.Shape[0], x.Shape[1], ir.Int(heads), ir.Int(width/heads)), 0, 2, 1, 3)
	}
	mixed := d.Reshape(d.Transpose(d.attend(project(), project(), project(), nil, keep), 0, 2, 1, 3), x.Shape...)
	x = d.norm(d.Apply(ir.Add, d.dense(mixed, width), x))
	return d.norm(d.Apply(ir.Add, d.dense(d.gelu(d.dense(x, 4*width)), width), x))
}

// bottleneck is a residual block that halves an image.
func (d *draft) bottleneck(x *ir.Value, inner int64) *ir.Value {
	y := d.relu(d.conv(d.relu(d.conv(x, 1, 1, 1, inner)), 3, 2, 1, inner))
	return d.relu(d.Apply(ir.Add, d.conv(y, 1, 1, 1, 4*inner), d.conv(x, 1, 2, 1, 4*inner)))
}
