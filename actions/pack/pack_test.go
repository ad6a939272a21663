package pack_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/actions/pack"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/plan"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func random(seed uint64, shape ...int64) ir.Tensor {
	return irtest.Tensor(rand.New(rand.NewPCG(seed, 0)), ir.F32, shape...)
}

func weight(seed uint64, shape ...int64) *ir.Value {
	return new(ir.Builder).Apply(eval.Weight(random(seed, shape...)))
}

// span returns a weight whose bytes are at offset in r.
func span(r io.ReaderAt, offset int64, shape ...int64) *ir.Value {
	t := ir.Type{DType: ir.F32, Shape: ir.Fixed(shape...)}
	return new(ir.Builder).Apply(ir.Weight{Type: t, Data: io.NewSectionReader(r, offset, t.Bytes().Eval(nil))})
}

// panels stores a matrix [K, N] as [N/16, K, 16], as a matrix kernel would have it.
func panels(v *ir.Value) plan.Weight {
	var b ir.Builder
	padded := b.PadEnd(b.Param(v.Type), 1, v.Shape[1].RoundUp(16))
	split := b.Reshape(padded, v.Shape[0], padded.Shape[1].Div(ir.Int(16)), ir.Int(16))
	return plan.Weight{Value: v, Recipe: b.Func(b.Transpose(split, 1, 0, 2))}
}

// model has three large tensors and several small ones.
func model() []plan.Weight {
	var b ir.Builder
	filter := b.Apply(ir.Mul, weight(1, 100, 80, 3, 3), weight(2, 100, 1, 1, 1))
	return []plan.Weight{
		{Value: weight(3, 700, 100)},
		{Value: weight(4, 7)},
		panels(b.Apply(ir.Concat{Axis: 1}, weight(5, 300, 170), b.SwapLast(weight(6, 170, 300)), weight(7, 300, 171))),
		panels(b.Reshape(b.Transpose(filter, 2, 3, 1, 0), ir.Int(720), ir.Int(100))),
		panels(weight(8, 5, 3)),
		{Value: b.Zeros(ir.Type{DType: ir.I64, Shape: ir.Fixed(9)})},
		{Value: b.Apply(ir.Iota{Len: ir.Int(5)})},
		{Value: weight(9, 0, 4)},
	}
}

func newOptions(t testing.TB) pack.Options {
	return pack.Options{Dir: t.TempDir(), Cache: cache.Open(t.TempDir())}
}

// packed packs weights and checks that the folder then holds each as the evaluator computes it.
func packed(t *testing.T, o pack.Options, weights ...plan.Weight) *pack.Result {
	t.Helper()
	r, err := pack.Run(t.Context(), &plan.Plan{Weights: weights}, o)
	check(t, err)
	_, err = r.Index.Encode()
	check(t, err)
	files := contents(t, o.Dir)
	for i, w := range weights {
		want, err := eval.Run(ir.Extract(w.Value), nil)
		if check(t, err); w.Recipe != nil {
			want, err = eval.Run(w.Recipe, want)
			check(t, err)
		}
		place := r.Index.Places[i]
		shard := r.Index.Shards[place.Shard]
		if data := files[shard.Name]; int64(len(data)) != shard.Size || !bytes.HasPrefix(data[place.Offset:], want[0].Data) {
			t.Fatalf("weight %d is not at %v in %v", i, place, shard)
		}
	}
	return r
}

func contents(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	files := map[string][]byte{}
	for _, e := range entries {
		files[e.Name()], err = os.ReadFile(filepath.Join(dir, e.Name()))
		check(t, err)
	}
	return files
}

func TestFolderIsReproducible(t *testing.T) {
	serial, parallel := newOptions(t), newOptions(t)
	serial.Jobs, parallel.Jobs = 1, 8
	first, second := packed(t, serial, model()...), packed(t, parallel, model()...)
	if diff := cmp.Diff(first.Index, second.Index); diff != "" {
		t.Error(diff)
	}
	files := contents(t, serial.Dir)
	if len(files) != 4 || first.Written != 4 || !cmp.Equal(files, contents(t, parallel.Dir), cmp.Comparer(bytes.Equal)) {
		t.Errorf("wrote %d shards and left %d files; want the same 4 in both folders", first.Written, len(files))
	}
}

func TestNoWeightsNeedNoShards(t *testing.T) {
	if r := packed(t, newOptions(t)); len(r.Index.Shards) != 0 {
		t.Errorf("got %v", r.Index.Shards)
	}
}

func TestEqualTensorsAreStoredOnce(t *testing.T) {
	r := packed(t, newOptions(t), slices.Concat(model(), model(), []plan.Weight{{Value: weight(3, 70000)}})...)
	n := len(model())
	if places := r.Index.Places; r.Written != 4 || !slices.Equal(places[:n], places[n:2*n]) || places[2*n] != places[0] {
		t.Errorf("wrote %d shards, with places %v", r.Written, places)
	}
}

func TestOnlyWhatChangedIsWritten(t *testing.T) {
	o := newOptions(t)
	packed(t, o, model()...)
	var b ir.Builder
	for _, c := range []struct {
		name    string
		slot    int
		weight  plan.Weight
		written int
	}{
		{"nothing", 0, model()[0], 0},
		{"large bytes", 0, plan.Weight{Value: weight(10, 700, 100)}, 1},
		{"small bytes", 1, plan.Weight{Value: weight(10, 7)}, 1},
		{"expression", 0, plan.Weight{Value: b.Apply(ir.Neg, weight(3, 700, 100))}, 1},
		{"recipe", 0, panels(weight(3, 700, 100)), 1},
		{"shape", 0, panels(weight(3, 100, 700)), 1},
		{"operands", 1, plan.Weight{Value: b.Apply(ir.Sub, weight(1, 7), weight(2, 7))}, 1},
		{"operand order", 1, plan.Weight{Value: b.Apply(ir.Sub, weight(2, 7), weight(1, 7))}, 1},
	} {
		weights := model()
		weights[c.slot] = c.weight
		if r := packed(t, o, weights...); r.Written != c.written {
			t.Errorf("changing %s wrote %d shards, want %d", c.name, r.Written, c.written)
		}
	}
}

func TestTouchedShardIsRewritten(t *testing.T) {
	edit := func(path string) error {
		data, err := os.ReadFile(path)
		check(t, err)
		data[len(data)/2]++
		return os.WriteFile(path, data, 0o666)
	}
	for name, damage := range map[string]func(path string) error{
		"removed":   os.Remove,
		"truncated": func(path string) error { return os.Truncate(path, 10) },
		"edited":    edit,
		"edited and backdated": func(path string) error {
			info, err := os.Stat(path)
			check(t, err)
			digest.TakeSnapshot(path)[path].Settle()
			return errors.Join(edit(path), os.Chtimes(path, info.ModTime(), info.ModTime()))
		},
	} {
		o := newOptions(t)
		r, err := pack.Run(t.Context(), &plan.Plan{Weights: model()}, o)
		check(t, err)
		check(t, damage(filepath.Join(o.Dir, r.Index.Shards[0].Name)))
		if r := packed(t, o, model()...); r.Written != 1 {
			t.Errorf("%s: wrote %d shards, want 1", name, r.Written)
		}
	}
}

func openSettled(t testing.TB, path string) *importer.DiskFile {
	t.Helper()
	digest.TakeSnapshot(path)[path].Settle()
	file, err := importer.OpenFile(path)
	check(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func TestDigestsLastAsLongAsTheirFile(t *testing.T) {
	o, path := newOptions(t), filepath.Join(t.TempDir(), "weights")
	in := func(file io.ReaderAt) []plan.Weight {
		return []plan.Weight{panels(span(file, 0, 300, 300)), {Value: span(file, 400, 10)}, {Value: span(file, 440, 10)}}
	}
	check(t, os.WriteFile(path, random(1, 300, 300).Data, 0o666))
	first := packed(t, o, in(openSettled(t, path))...)

	unreadable, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	defer unreadable.Close()
	again, err := pack.Run(t.Context(), &plan.Plan{Weights: in(&importer.DiskFile{File: unreadable})}, o)
	if err != nil || again.Written != 0 || !cmp.Equal(again.Index, first.Index) {
		t.Errorf("an unchanged file was read again: %+v, %v", again, err)
	}

	info, err := os.Stat(path)
	check(t, err)
	check(t, os.WriteFile(path, random(2, 300, 300).Data, 0o666))
	check(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	if r := packed(t, o, in(openSettled(t, path))...); r.Written != 2 {
		t.Errorf("new bytes with the old size and time wrote %d shards, want 2", r.Written)
	}
}

// changing gives the bytes of before until all of them have been read, and then those of after.
type changing struct {
	before, after []byte
	read          atomic.Int64
}

func (c *changing) ReadAt(p []byte, offset int64) (int, error) {
	if c.read.Add(int64(len(p))) > int64(len(c.before)) {
		return bytes.NewReader(c.after).ReadAt(p, offset)
	}
	return bytes.NewReader(c.before).ReadAt(p, offset)
}

func TestSourceThatChangesLeavesNoShard(t *testing.T) {
	rewritten := func(rows int64) *ir.Value {
		return span(&changing{before: random(1, rows, 16).Data, after: random(2, rows, 16).Data}, 0, rows, 16)
	}
	short := bytes.NewReader(make([]byte, 100))
	for name, w := range map[string]plan.Weight{
		"large":               {Value: rewritten(10000)},
		"small":               {Value: rewritten(2)},
		"small, by recipe":    panels(rewritten(2)),
		"truncated":           {Value: span(short, 0, 26)},
		"truncated, in panel": panels(span(short, 0, 1000, 100)),
	} {
		o := newOptions(t)
		_, err := pack.Run(t.Context(), &plan.Plan{Weights: []plan.Weight{w}}, o)
		if files := contents(t, o.Dir); !errors.Is(err, pack.ErrChanged) || len(files) > 0 {
			t.Errorf("%s: got %v and %d files", name, err, len(files))
		}
	}
}

func TestSharedSourceIsReadOnce(t *testing.T) {
	data := random(1, 8, 300, 300).Data
	file := &changing{before: data}
	stack := span(file, 0, 8, 300, 300)
	var b ir.Builder
	var layers []plan.Weight
	for i := range int64(8) {
		layers = append(layers, plan.Weight{Value: b.Slice(stack, 0, ir.Int(i), ir.Int(1))})
	}
	r, err := pack.Run(t.Context(), &plan.Plan{Weights: layers}, newOptions(t))
	if err != nil || r.Written != 8 || file.read.Load() != int64(len(data)) {
		t.Errorf("got %+v, %v after reading %d bytes of %d", r, err, file.read.Load(), len(data))
	}
}

func TestMemoryIsOneSourceAtMost(t *testing.T) {
	const size = 2001 * 1024 * 4
	file := bytes.NewReader(make([]byte, size))
	for _, c := range []struct {
		weight plan.Weight
		limit  uint64
	}{
		{plan.Weight{Value: span(file, 0, 2001, 1024)}, size / 8},
		{panels(new(ir.Builder).SwapLast(span(file, 0, 2001, 1024))), size + size/4},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := pack.Run(t.Context(), &plan.Plan{Weights: []plan.Weight{c.weight}}, newOptions(t))
		check(t, err)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > c.limit {
			t.Errorf("packing %v allocated %d bytes, want at most %d", c.weight.Type(), used, c.limit)
		}
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	b := ir.Builder{Origin: &ir.Origin{Name: "lookup", Op: "Gather"}}
	outside := b.Apply(ir.Gather{}, weight(1, 3), b.Apply(ir.Number(ir.I64, 3)))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx     context.Context
		weight  plan.Weight
		message string
	}{
		{t.Context(), plan.Weight{Value: outside}, `node "lookup" (Gather): index out of range: 3 on an axis of 3`},
		{t.Context(), plan.Weight{Value: weight(1, 2, 3), Recipe: panels(weight(1, 3, 2)).Recipe}, "f32[2,3]: its recipe takes [f32[3,2]]"},
		{cancelled, model()[0], "context canceled"},
	} {
		o := newOptions(t)
		_, err := pack.Run(c.ctx, &plan.Plan{Weights: []plan.Weight{c.weight}}, o)
		if err == nil || !strings.Contains(err.Error(), c.message) || len(contents(t, o.Dir)) > 0 {
			t.Errorf("got %v, want %q and an empty folder", err, c.message)
		}
	}
}

// The tensors have three pieces each, the last of them short.
func TestEveryPieceCounts(t *testing.T) {
	const rows, size = 2100, 2100 * 1024 * 4
	o, data := newOptions(t), make([]byte, size)
	for _, at := range []int{0, 4<<20 - 1, 4 << 20, size - 1} {
		data[at]++
		v := span(bytes.NewReader(data), 0, rows, 1024)
		if r := packed(t, o, plan.Weight{Value: v}, panels(v)); r.Written != 2 {
			t.Errorf("changing byte %d wrote %d shards, want 2", at, r.Written)
		}
	}
}

func TestPrepareSparesRunTheReading(t *testing.T) {
	o, path := newOptions(t), filepath.Join(t.TempDir(), "weights")
	in := func(file io.ReaderAt) *ir.Value { return new(ir.Builder).SwapLast(span(file, 0, 300, 300)) }
	check(t, os.WriteFile(path, random(1, 300, 300).Data, 0o666))
	packed(t, o, panels(in(openSettled(t, path))))

	check(t, os.WriteFile(path, random(1, 300, 300).Data, 0o666))
	pack.Prepare(t.Context(), o.Cache, []*ir.Value{in(openSettled(t, path))}, 2)
	unreadable, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	defer unreadable.Close()
	r, err := pack.Run(t.Context(), &plan.Plan{Weights: []plan.Weight{panels(in(&importer.DiskFile{File: unreadable}))}}, o)
	if err != nil || r.Written != 0 {
		t.Errorf("got %+v, %v", r, err)
	}
}
