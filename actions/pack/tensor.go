package pack

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/plan"
)

// A tensor is what is stored for one of a plan's weights.
type tensor struct {
	value   *ir.Value
	size    int64
	sources []*source
	// compute is the value's expression and then its recipe, with a parameter for each source.
	// It is nil if the tensor has the bytes of its only source.
	compute *ir.Func

	id     cache.ActionID // equal for tensors that are made in the same way from equal bytes
	shard  plan.Shard
	offset int64
}

func describe(v *ir.Value) string {
	if v.Def == nil || v.Def.Origin == nil {
		return fmt.Sprintf("the weight %v", v.Type)
	}
	return fmt.Sprintf("the weight %v of %v", v.Type, v.Def.Origin)
}

func newTensor(w plan.Weight, known *sources) (*tensor, error) {
	t := &tensor{value: w.Value, size: w.Bytes()}
	err := ir.Try(func() {
		var b ir.Builder
		results := b.Inline(ir.Extract(w.Value), nil, func(b *ir.Builder, n *ir.Node, _ []*ir.Value) []*ir.Value {
			weight, ok := n.Op.(ir.Weight)
			if !ok || weight.Data == nil {
				return nil
			}
			t.sources = append(t.sources, known.of(weight.Data))
			return []*ir.Value{b.Param(weight.Type)}
		})
		if r := w.Recipe; r != nil {
			if len(r.Params) != 1 || len(r.Results) != 1 || !r.Params[0].Equal(w.Value.Type) {
				ir.Failf("its recipe takes %v and gives %v", ir.Types(r.Params), ir.Types(r.Results))
			}
			results = b.Inline(r, results, nil)
		}
		t.compute = b.Func(results...)
	})
	if err != nil {
		return nil, err
	}
	changes := func(n *ir.Node) bool { _, reshape := n.Op.(ir.Reshape); return !reshape }
	if len(t.sources) == 1 && !slices.ContainsFunc(t.compute.Nodes, changes) {
		t.compute = nil
	}
	return t, nil
}

func (t *tensor) largestSource() *source {
	if len(t.sources) == 0 {
		return nil
	}
	return slices.MaxFunc(t.sources, func(a, b *source) int { return cmp.Compare(a.size, b.size) })
}

// heldBytes is the memory that t's sources take while it is written.
func (t *tensor) heldBytes() (n int64) {
	if t.compute != nil {
		for _, s := range t.sources {
			n += s.size
		}
	}
	return n
}

// identify sets t's id. The sources that it has to read for that, and that write would need, stay in h.
func (t *tensor) identify(ctx context.Context, h holder) error {
	key := cache.NewKey("tensor")
	if t.compute != nil {
		key = key.With("compute", t.compute.String())
	}
	for _, s := range t.sources {
		var err error
		switch {
		case s.known():
		case t.compute == nil:
			err = s.copyTo(cancellable{ctx, io.Discard})
		default:
			_, err = h.load(s)
		}
		if err != nil {
			return err
		}
		var sums []byte
		for _, p := range s.pieces {
			sums = append(sums, p.sum.Load()[:]...)
		}
		key = key.WithDigest("source", digest.Of(sums))
	}
	t.id = key.ID()
	return ctx.Err()
}

// write puts t at its offset in file.
func (t *tensor) write(ctx context.Context, file io.WriterAt, h holder) error {
	w := cancellable{ctx, io.NewOffsetWriter(file, t.offset)}
	if t.compute == nil {
		return t.sources[0].copyTo(w)
	}
	args := make([]ir.Tensor, len(t.sources))
	for i, s := range t.sources {
		data, err := h.load(s)
		if err != nil {
			return err
		}
		p := t.compute.Params[i]
		args[i] = ir.Tensor{DType: p.DType, Shape: p.Shape.Eval(nil), Data: data}
	}
	return eval.Stream(w, t.compute, args)
}

// cancellable is a Writer that fails once its context has ended.
type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}
