package runtime_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/plan"
	"modelc.dev/modelc/runtime"
	"modelc.dev/modelc/runtime/cc"
	"modelc.dev/modelc/runtime/loader"
)

// The backends of test modules. The last two are copies of testdata/driver.c.
var backends = []string{"cpu", "fake", "other"}

// sources is a folder with the runtime's files and those of testdata.
var sources string

func TestMain(m *testing.M) {
	sources = must(os.MkdirTemp("", "runtime-test-"))
	defer os.RemoveAll(sources)
	check(os.CopyFS(sources, os.DirFS("testdata")))
	for name, text := range runtime.Sources() {
		write(filepath.Join(sources, name), text)
	}
	m.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func write(path string, data []byte) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, data, 0o644))
}

func compile(t testing.TB, c cc.Compiler, dir string, args ...string) {
	t.Helper()
	if _, err := c.Run(context.Background(), dir, args...); err != nil {
		t.Fatal(err)
	}
}

var compiled sync.Map // flags -> func() ([]string, error)

// objects returns the runtime, the test kernels and the test drivers, compiled with the extra flags.
func objects(t testing.TB, flags ...string) []string {
	t.Helper()
	c := testenv.CC(t)
	once, _ := compiled.LoadOrStore(strings.Join(flags, " "), sync.OnceValues(func() (files []string, err error) {
		for i, unit := range [][]string{
			{runtime.Main}, {"kernels.c"},
			{"driver.c", "-D" + runtime.DriverMacro + "=fake_driver"},
			{"driver.c", "-D" + runtime.DriverMacro + "=other_driver", "-DFAKE_NUMBER=2"},
		} {
			files = append(files, filepath.Join(sources, fmt.Sprint(i, strings.Join(flags, ""), ".o")))
			args := slices.Concat(runtime.Flags(), flags, unit, []string{"-c", "-fPIC", "-o", files[i]})
			if _, err := c.Run(context.Background(), sources, args...); err != nil {
				return nil, err
			}
		}
		return files, nil
	}))
	files, err := once.(func() ([]string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// parse reads a function that may launch those of testdata/partitions.ir.
func parse(text string) *ir.Func {
	return must(ir.Parse(string(must(os.ReadFile("testdata/partitions.ir"))) + text))
}

func vector(values ...int64) ir.Tensor {
	return eval.FromInts(ir.I64, []int64{int64(len(values))}, values)
}

var negate = must(ir.Parse("func @0(%w: i64[1]) {\n%y = neg %w\nreturn %y\n}"))

func kernelOf(op ir.Launch) plan.Kernel {
	name := ir.Name(op.Func.Results[0].Op())
	k := plan.Kernel{Symbol: "k_" + name}
	if op.Backend != "cpu" {
		k.Symbol, k.Device = op.Backend+"_"+name, op.Backend
	}
	switch name {
	case "mul":
		k.Recipes = []*ir.Func{negate}
	case "gather":
		k.Recipes = []*ir.Func{nil}
	case "reduce":
		if k.Scratch = ir.Sym(0).Times(8); k.Device == "" {
			k.ThreadScratch = ir.Int(8)
		}
	}
	return k
}

// module makes an entry of each function, with inputs x0, x1... and outputs y0, y1... Its sizes are n, m, k, s3...
func module(funcs ...*ir.Func) *ir.Module {
	m := &ir.Module{Sizes: []ir.Size{{Name: "n"}, {Name: "m"}, {Name: "k"}}}
	for len(m.Sizes) < 64 {
		m.Sizes = append(m.Sizes, ir.Size{Name: fmt.Sprint("s", len(m.Sizes))})
	}
	for i := range m.Sizes {
		m.Sizes[i].Max = ir.MaxElements
	}
	names := func(prefix string, n int) (names []string) {
		for i := range n {
			names = append(names, fmt.Sprint(prefix, i))
		}
		return names
	}
	for i, f := range funcs {
		m.Entries = append(m.Entries, &ir.Entry{
			Name: fmt.Sprint("e", i), Inputs: names("x", len(f.Params)), Outputs: names("y", len(f.Results)), Func: f,
		})
	}
	return m
}

// pack writes a plan's weights to two shards in dir, and returns their index.
func pack(p *plan.Plan, dir string) plan.Index {
	index := plan.Index{Layout: p.Layout}
	var shards [2][]byte
	for i, w := range p.Weights {
		value := must(eval.Constant(w.Value))
		if w.Recipe != nil {
			value = must(eval.Run(w.Recipe, []ir.Tensor{value}))[0]
		}
		s := &shards[i%2]
		*s = append(*s, make([]byte, -len(*s)&(plan.WeightAlignment-1))...)
		index.Places = append(index.Places, plan.Place{Shard: i % 2, Offset: int64(len(*s))})
		*s = append(*s, value.Data...)
	}
	for i, data := range shards {
		index.Shards = append(index.Shards, plan.Shard{Name: fmt.Sprint(i, ".shard"), Size: int64(len(data))})
		write(filepath.Join(dir, index.Shards[i].Name), data)
	}
	write(filepath.Join(dir, p.IndexName), must(index.Encode()))
	write(filepath.Join(dir, runtime.CurrentIndex), must(index.Encode()))
	return index
}

// assemble writes NAME.s, the files that it includes and NAME.weights to dir.
func assemble(dir, name string, p *plan.Plan) {
	l := plan.Linkage{
		Symbol: name, Weights: name + ".weights", PlanFile: name + ` "é\.plan`, CodeFiles: map[string]string{},
		Drivers: map[string]string{"fake": "fake_driver", "other": "other_driver"},
	}
	for _, k := range p.Kernels {
		l.CodeFiles[k.Symbol] = k.Symbol
		write(filepath.Join(dir, k.Symbol), []byte(strings.TrimPrefix(k.Symbol, k.Device+"_")))
	}
	write(filepath.Join(dir, l.PlanFile), p.Bytes)
	write(filepath.Join(dir, name+".s"), must(p.Assembly(l)))
	pack(p, filepath.Join(dir, l.Weights))
}

func planOf(m *ir.Module, features ...string) *plan.Plan {
	return must(plan.Build(m, plan.Options{Kernel: kernelOf, CPUFeatures: features}))
}

// link returns the path of a shared library that exports the plan as "model".
func link(t testing.TB, p *plan.Plan) string {
	t.Helper()
	dir := t.TempDir()
	assemble(dir, "model", p)
	compile(t, testenv.CC(t), dir, append([]string{"-shared", "-pthread", "-Wl,--fatal-warnings", "-o", "lib.so", "model.s"}, objects(t)...)...)
	return filepath.Join(dir, "lib.so")
}

func open(t testing.TB, library string, o loader.Options) *loader.Model {
	t.Helper()
	m, err := loader.Open(library, "model", o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(m.Close()) })
	return m
}

func load(t testing.TB, m *ir.Module) *loader.Model {
	t.Helper()
	return open(t, link(t, planOf(m)), loader.Options{Threads: 2})
}

func convert(tensors ...ir.Tensor) []loader.Tensor {
	converted := make([]loader.Tensor, len(tensors))
	for i, t := range tensors {
		converted[i] = loader.Tensor{DType: uint8(t.DType), Shape: t.Shape, Data: t.Data}
	}
	return converted
}
