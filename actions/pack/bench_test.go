package pack_test

import (
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"modelc.dev/modelc/actions/pack"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plan"
)

// A layout returns a model's weights, taking each source from next.
type layout func(b *ir.Builder, next func(shape ...int64) *ir.Value) []plan.Weight

func transformer(layers int, vocabulary int64, tiedHead bool) layout {
	return func(b *ir.Builder, next func(...int64) *ir.Value) []plan.Weight {
		words := next(vocabulary, 768)
		weights := []plan.Weight{{Value: words}}
		if tiedHead {
			weights = append(weights, panels(b.SwapLast(words)))
		}
		for range layers {
			weights = append(weights, panels(b.Apply(ir.Concat{Axis: 1}, next(768, 768), next(768, 768), next(768, 768))),
				panels(next(768, 768)), panels(b.SwapLast(next(3072, 768))), panels(next(3072, 768)))
			for range 8 {
				weights = append(weights, plan.Weight{Value: next(768)})
			}
		}
		return weights
	}
}

// convolutions are about ResNet-50's, each with a batch norm to fold.
func convolutions(b *ir.Builder, next func(...int64) *ir.Value) (weights []plan.Weight) {
	for stage, blocks := range []int{3, 4, 6, 3} {
		c := int64(64) << stage
		for range blocks {
			for _, s := range [][]int64{{c, 4 * c, 1, 1}, {c, c, 3, 3}, {4 * c, c, 1, 1}} {
				gain := b.Apply(ir.Div, next(s[0], 1, 1, 1), b.Apply(ir.Sqrt, next(s[0], 1, 1, 1)))
				filter := b.Transpose(b.Apply(ir.Mul, next(s...), gain), 2, 3, 1, 0)
				weights = append(weights, panels(b.Reshape(filter, ir.Int(s[1]*s[2]*s[3]), ir.Int(s[0]))))
			}
		}
	}
	return weights
}

// BenchmarkRun packs from a file into an empty folder, and again with nothing to do. For scale, it copies the file.
func BenchmarkRun(b *testing.B) {
	for _, m := range []struct {
		name   string
		layout layout
	}{{"bert", transformer(12, 30522, false)}, {"distilgpt2", transformer(6, 50257, true)}, {"resnet", convolutions}} {
		b.Run(m.name, func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "model")
			check(b, os.WriteFile(path, nil, 0o666))
			file, size := openSettled(b, path), int64(0)
			p := &plan.Plan{Weights: m.layout(new(ir.Builder), func(shape ...int64) *ir.Value {
				v := span(file, size, shape...)
				size += v.Bytes().Eval(nil)
				return v
			})}
			check(b, writeFile(path, io.LimitReader(floats{}, size)))
			openSettled(b, path)
			o := newOptions(b)
			run := func(b *testing.B) {
				_, err := pack.Run(b.Context(), p, o)
				check(b, err)
			}
			b.Run("cold", func(b *testing.B) {
				measure(b, size, func() {
					o.Cache = cache.Open(b.TempDir())
					run(b)
				}, o.Dir)
			})
			b.Run("warm", func(b *testing.B) {
				o.Cache = cache.Open(b.TempDir())
				run(b)
				measure(b, size, func() { run(b) }, b.TempDir())
			})
			b.Run("copy", func(b *testing.B) {
				measure(b, size, func() { check(b, writeFile(filepath.Join(o.Dir, "copy"), io.NewSectionReader(file, 0, size))) }, o.Dir)
			})
		})
	}
}

// floats reads as F32 values in [1, 2), since subnormal ones would slow the arithmetic down.
type floats struct{}

func (floats) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte((math.Float32bits(1) | rand.Uint32()>>9) >> (i % 4 * 8))
	}
	return len(p), nil
}

func writeFile(path string, r io.Reader) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(f, r)
	return err
}

// measure times run, emptying a folder before each turn, and samples the heap.
func measure(b *testing.B, size int64, run func(), emptied string) {
	runtime.GC()
	stop, peak := make(chan struct{}), make(chan uint64)
	go func() {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for most := uint64(0); ; most = max(most, heap[0].Value.Uint64()) {
			select {
			case <-stop:
				peak <- most
				return
			case <-time.After(2 * time.Millisecond):
				metrics.Read(heap)
			}
		}
	}()
	b.SetBytes(size)
	for b.Loop() {
		b.StopTimer()
		check(b, os.RemoveAll(emptied))
		check(b, os.Mkdir(emptied, 0o777))
		runtime.GC()
		b.StartTimer()
		run()
	}
	close(stop)
	b.ReportMetric(float64(<-peak)/1e6, "heap-MB")
}
