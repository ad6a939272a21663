package onnx

import (
	"math"

	"modelc.dev/modelc/ir"
)

func attentionOps() table {
	return table{
		// A softmax_precision of 1 asks for f32, and 10 and 16 for less.
		"Attention":       {7, "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision=1|10|16", widened(attention)},
		"RotaryEmbedding": {4, "interleaved num_heads rotary_embedding_dim", widened(single(rotaryEmbedding))},
	}
}

// heads returns input i as [batch, heads, tokens, size]. If it has three axes, the attribute counts its heads.
func (c *call) heads(i int, attribute string) *ir.Value {
	x := c.in(i)
	if x.Rank() == 4 {
		return x
	}
	require(x.Rank() == 3, "input %d is %v, but needs 3 or 4 dimensions", i, x.Type)
	heads := c.extent(ir.Int(c.requiredInt(attribute)))
	return c.Transpose(c.reshaped(x, ir.Shape{x.Shape[0], x.Shape[1], heads, x.Shape[2].Div(heads)}), 0, 2, 1, 3)
}

// unheads gives x the rank of the first input, undoing heads.
func (c *call) unheads(x *ir.Value) *ir.Value {
	if c.in(0).Rank() == 4 {
		return x
	}
	return c.mergeFrom(c.Transpose(x, 0, 2, 1, 3), 2)
}

func attention(c *call) []*ir.Value {
	q := c.heads(0, "q_num_heads")
	present := func(i, past int) *ir.Value {
		if c.optional(past) == nil {
			return c.heads(i, "kv_num_heads")
		}
		return c.concat(2, c.ranked(past, 4), c.heads(i, "kv_num_heads"))
	}
	keys, values := present(1, 4), present(2, 5)
	k, v := c.forEachHead(keys, q), c.forEachHead(values, q)
	c.agree(k.Shape[2], v.Shape[2], "keys %v and values %v differ in length", k.Shape, v.Shape)
	c.agree(k.Shape[3], q.Shape[3], "queries %v and keys %v differ in size", q.Shape, k.Shape)
	logits := ir.Type{DType: q.DType, Shape: q.Shape.With(3, k.Shape[2])}
	biases := c.attentionBiases(logits)

	inner := *c
	inner.Builder = &ir.Builder{Origin: c.Origin}
	params := []*ir.Value{inner.Param(logits)}
	for _, bias := range biases {
		params = append(params, inner.Param(bias.Type))
	}
	score := inner.Func(inner.scores(params[0], params[1:], q.Shape[3])[2])
	y := c.Apply(ir.Attention{Score: score}, append([]*ir.Value{q, k, v}, biases...)...)

	stages := c.scores(c.matMul(q, c.SwapLast(k)), biases, q.Shape[3])
	stages = append(stages, c.Apply(ir.Softmax{Axis: 3}, stages[2]))
	return []*ir.Value{c.unheads(y), keys, values, stages[c.int("qk_matmul_output_mode", 0)]}
}

// forEachHead repeats each head of x for its group of the heads of q.
func (c *call) forEachHead(x, q *ir.Value) *ir.Value {
	c.agree(x.Shape[0], q.Shape[0], "%v and %v have different batch sizes", q.Shape, x.Shape)
	apart := ir.Shape{x.Shape[0], x.Shape[1], ir.Int(1), x.Shape[2], x.Shape[3]}
	repeated := c.Broadcast(c.Reshape(x, apart...), apart.With(2, q.Shape[1].Div(x.Shape[1]))...)
	return c.reshaped(repeated, x.Shape.With(1, q.Shape[1]))
}

// scores returns the logits after scaling, after capping, and after adding the biases.
func (c *call) scores(logits *ir.Value, biases []*ir.Value, headSize ir.Dim) []*ir.Value {
	size, fixed := headSize.Const()
	require(fixed || c.has("scale"), "the head size %v must be fixed%s", headSize, c.sizes.legend(headSize))
	scaled := c.scaled(logits, c.float("scale", 1/math.Sqrt(float64(size))))
	capped := scaled
	if limit := c.float("softcap", 0); limit > 0 {
		capped = c.scaled(c.Apply(ir.Tanh, c.with(ir.Div, scaled, limit)), limit)
	}
	return []*ir.Value{scaled, capped, c.fold(ir.Add, append([]*ir.Value{capped}, biases...))}
}

// attentionBiases returns what the mask, causality and padding each add to the logits.
func (c *call) attentionBiases(logits ir.Type) []*ir.Value {
	var biases []*ir.Value
	never, total := c.Apply(ir.Number(logits.DType, math.Inf(-1))), logits.Shape[3]
	allow := func(condition *ir.Value) *ir.Value { return c.where(condition, c.Like(never, 0), never) }
	if c.optional(3) != nil {
		mask := c.Raise(c.ranked(3, 1), 4)
		if mask.DType == ir.Bool {
			mask = allow(mask)
		}
		last, none := mask.Rank()-1, make(ir.Shape, mask.Rank())
		if short := total.Sub(mask.Shape[last]); c.scope.opset >= 24 && c.sizes.atMost(ir.Int(0), short) {
			mask = c.Apply(ir.Pad{Low: none, High: none.With(last, short)}, mask, never)
		}
		c.join(logits.Shape, mask.Shape)
		biases = append(biases, c.Cast(mask, logits.DType))
	}
	if c.flag("is_causal") {
		var past ir.Dim
		if c.optional(4) != nil {
			past = c.in(4).Shape[2]
		}
		biases = append(biases, allow(c.Apply(ir.Le, c.diagonals(logits.Shape), c.index(past))))
	}
	if c.optional(6) != nil {
		biases = append(biases, allow(c.broadcasting(ir.Lt, c.positions(logits.Shape, 3), c.along(c.indices(6), 0, 4))))
	}
	return biases
}

func rotaryEmbedding(c *call) *ir.Value {
	x := c.heads(0, "num_heads")
	rotated := c.extent(ir.Int(c.int("rotary_embedding_dim", 0)))
	if rotated.Is(0) {
		rotated = x.Shape[3]
	}
	half := rotated.Div(ir.Int(2))
	// The two members of each pair lie along one axis.
	pairs, axis := ir.Shape{x.Shape[0], x.Shape[1], x.Shape[2], ir.Int(2), half}, 3
	if c.flag("interleaved") {
		pairs[3], pairs[4], axis = half, ir.Int(2), 4
	}
	cache := func(i int) *ir.Value {
		rows := c.in(i)
		if c.optional(3) != nil {
			rows = c.Apply(ir.Gather{}, rows, c.indices(3))
		}
		require(rows.Rank() == 3, "input %d gives %v, not a row for each token", i, rows.Type)
		return c.reshaped(rows, pairs.With(0, rows.Shape[0]).With(1, ir.Int(1)).With(axis, ir.Int(1)))
	}
	cos, sin := cache(1), cache(2)
	rest := c.extent(x.Shape[3].Sub(rotated))
	paired := c.reshaped(c.Slice(x, 3, ir.Int(0), rotated), pairs)
	a, b := c.Slice(paired, axis, ir.Int(0), ir.Int(1)), c.Slice(paired, axis, ir.Int(1), ir.Int(1))
	y := c.mergeFrom(c.concat(axis, c.sub(c.mul(cos, a), c.mul(sin, b)), c.add(c.mul(sin, a), c.mul(cos, b))), 3)
	if !rest.Is(0) {
		y = c.concat(3, y, c.Slice(x, 3, rotated, rest))
	}
	return c.unheads(y)
}
