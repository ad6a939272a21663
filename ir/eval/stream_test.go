package eval_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
)

func checkStream(t *rapid.T, f *ir.Func, args []ir.Tensor, want ir.Tensor, chunk int64) {
	var got bytes.Buffer
	if err := eval.StreamInChunks(&got, f, args, chunk); err != nil || !bytes.Equal(got.Bytes(), want.Data) {
		t.Fatalf("streaming gave other bytes (%v) for\n%v", err, f)
	}
}

func TestStreamEqualsRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := irtest.Func(t, irtest.Options{Symbolic: true, Steps: 3})
		f = &ir.Func{Params: f.Params, Results: f.Results[:1], Nodes: ir.Extract(f.Results[0]).Nodes}
		args := irtest.Inputs(t, f)
		checkStream(t, f, args, run(t, f, args...)[0], rapid.Int64Range(5, 300).Draw(t, "chunk"))
	})
}

// indexed is a value with a plain model of it: a function from an index to the element there.
type indexed struct {
	*ir.Value
	at func(index []int64) int64
}

func unflatten(shape []int64, i int64) []int64 {
	index := make([]int64, len(shape))
	for axis, n := range slices.Backward(shape) {
		index[axis], i = i%n, i/n
	}
	return index
}

func flatten(shape, index []int64) (i int64) {
	for axis, n := range shape {
		i = i*n + index[axis]
	}
	return i
}

func (x indexed) elements() []int64 {
	elements := make([]int64, x.Shape.Elements().Eval(nil))
	for i := range elements {
		elements[i] = x.at(unflatten(x.Shape.Eval(nil), int64(i)))
	}
	return elements
}

// move applies a random op that only moves elements.
func move(t *rapid.T, b *ir.Builder, x indexed) indexed {
	shape := x.Shape.Eval(nil)
	axis := rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
	n := shape[axis]
	along := func(change func(i int64) int64, outside func(index []int64) int64) func([]int64) int64 {
		return func(index []int64) int64 {
			index = slices.Clone(index)
			if index[axis] = change(index[axis]); index[axis] < 0 || index[axis] >= n {
				return outside(index)
			}
			return x.at(index)
		}
	}
	switch rapid.IntRange(0, 5).Draw(t, "op") {
	case 0:
		perm := rapid.Permutation(ir.Axes(0, len(shape))).Draw(t, "perm")
		return indexed{b.Transpose(x.Value, perm...), func(index []int64) int64 { return x.at(ir.Permute(index, ir.Inverse(perm))) }}
	case 1:
		to := []int64{x.Shape.Elements().Eval(nil)}
		for _, k := range rapid.SliceOfN(rapid.Int64Range(1, 7), 0, 4).Draw(t, "factors") {
			if to[0]%k == 0 {
				to = append([]int64{to[0] / k, k}, to[1:]...)
			}
		}
		to = rapid.Permutation(to).Draw(t, "shape")
		return indexed{b.Reshape(x.Value, ir.Fixed(to...)...), func(index []int64) int64 { return x.at(unflatten(shape, flatten(to, index))) }}
	case 2:
		start, step := rapid.Int64Range(0, n-1).Draw(t, "start"), rapid.SampledFrom([]int64{1, -1, 2, -3}).Draw(t, "step")
		steps := slices.Repeat([]int64{1}, len(shape))
		steps[axis] = step
		length := ir.Int(1 + max((n-1-start)/step, -start/step))
		op := ir.Slice{Start: make(ir.Shape, len(shape)).With(axis, ir.Int(start)), Step: steps, Shape: x.Shape.With(axis, length)}
		return indexed{b.Apply(op, x.Value), along(func(i int64) int64 { return start + i*step }, nil)}
	case 3:
		none := make(ir.Shape, len(shape))
		op := ir.Pad{Low: none.With(axis, ir.Int(1)), High: none.With(axis, ir.Int(2))}
		return indexed{b.Apply(op, x.Value, b.Like(x.Value, 7)), along(func(i int64) int64 { return i - 1 }, func([]int64) int64 { return 7 })}
	case 4:
		more := x.Shape.With(axis, ir.Int(2))
		nines := b.Broadcast(b.Like(x.Value, 9), more...)
		return indexed{b.Apply(ir.Concat{Axis: axis}, nines, x.Value), along(func(i int64) int64 { return i - 2 }, func([]int64) int64 { return 9 })}
	}
	return indexed{b.Broadcast(x.Value, append(ir.Fixed(2), x.Shape...)...), func(index []int64) int64 { return x.at(index[1:]) }}
}

func TestChainsOfViews(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b ir.Builder
		dtype := rapid.SampledFrom([]ir.DType{ir.I32, ir.U8, ir.I16, ir.I64}).Draw(t, "dtype")
		shape := rapid.SampledFrom([][]int64{{2, 3, 4}, {6, 1, 10}, {17, 33}, {300, 18}, {4, 6, 5, 3}, {36}}).Draw(t, "shape")
		arg := irtest.Tensor(rand.New(rand.NewPCG(1, 2)), dtype, shape...)
		data := eval.Ints(arg)
		x := indexed{b.Param(arg.Type()), func(index []int64) int64 { return data[flatten(shape, index)] }}
		for range rapid.IntRange(1, 7).Draw(t, "length") {
			if x.Shape.Elements().AtMost(ir.Int(10000)) {
				x = move(t, &b, x)
			}
		}
		f, want := b.Func(x.Value), eval.FromInts(dtype, x.Shape.Eval(nil), x.elements())
		irtest.Check(t, f, []ir.Tensor{arg}, []ir.Tensor{want})
		checkStream(t, f, []ir.Tensor{arg}, want, rapid.Int64Range(2, 100).Draw(t, "chunk"))
	})
}

func TestStreamReturnsWriteError(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := eval.Stream(writer, parse(t, "func @0() { %0 = iota {len=3} \n return %0 }"), nil); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
