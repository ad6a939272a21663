package actions

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
)

// A fakePlugin answers in this process and counts its calls.
type fakePlugin struct {
	binary      string
	env         []string
	description sdk.Description
	kernel      sdk.Kernel
	onCompile   func()

	describes, accepts, compiles atomic.Int32
}

func newPlugin() *fakePlugin {
	return &fakePlugin{
		description: sdk.Description{Target: "resolved", Driver: "a driver", Tools: map[string]string{}},
		kernel:      sdk.Kernel{Recipes: []*ir.Func{nil}},
		onCompile:   func() {},
	}
}

func (p *fakePlugin) Digest() digest.Digest { return digest.Of([]byte(p.binary)) }
func (p *fakePlugin) Environment() []string { return p.env }

func (p *fakePlugin) Describe(context.Context, sdk.Config, sdk.Machine) (*sdk.Description, error) {
	p.describes.Add(1)
	return &p.description, nil
}

func (p *fakePlugin) Accept(context.Context, sdk.Config, []*ir.Func) ([]string, error) {
	p.accepts.Add(1)
	return []string{"a reason"}, nil
}

func (p *fakePlugin) Compile(context.Context, *sdk.Job) (*sdk.Kernel, error) {
	p.compiles.Add(1)
	p.onCompile()
	return &p.kernel, nil
}

func newExecutor(t *testing.T, jobs int) *Executor {
	return NewExecutor(cache.Open(t.TempDir()), jobs, func(reason error) { t.Errorf("damage: %v", reason) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// settled writes a file and waits until its stamp can be trusted.
func settled(path, text string) string {
	must(0, os.WriteFile(path, []byte(text), 0o700))
	digest.TakeSnapshot(path)[path].Settle()
	return path
}

var vector = ir.Type{DType: ir.F32, Shape: ir.Fixed(4)}

func binary(op ir.Op) *ir.Func {
	var b ir.Builder
	return b.Func(b.Apply(op, b.Param(vector), b.WeightParam(vector)))
}

// build compiles a model that launches an addition twice, and returns its one unit.
func build(t *testing.T, e *Executor, p *fakePlugin, config sdk.Config) (*Unit, error) {
	t.Helper()
	backend, err := e.Describe(t.Context(), "fake", p, config, sdk.Machine{})
	if err != nil {
		return nil, err
	}
	var b ir.Builder
	x := b.Param(vector)
	for range 2 {
		x = b.Node(ir.Launch{Backend: "fake", Func: binary(ir.Add)}, x, b.Apply(ir.Weight{Type: vector}))[0]
	}
	partitions, units, err := e.Partitions(&ir.Module{Entries: []*ir.Entry{{Func: b.Func(x)}}}, []*Backend{backend}, nil)
	if err != nil || len(partitions) != 2 || len(units) != 1 {
		t.Fatalf("got %d partitions and %d units, %v", len(partitions), len(units), err)
	}
	return units[0], e.Compile(t.Context(), units, nil)
}

func TestWhatMisses(t *testing.T) {
	e, p, dir := newExecutor(t, 2), newPlugin(), t.TempDir()
	tool := settled(filepath.Join(dir, "tool"), "one")
	p.description.Tools["tool"] = tool
	var config sdk.Config
	for _, step := range []struct {
		what                string
		change              func()
		describes, compiles int32
	}{
		{"an empty cache", func() {}, 1, 1},
		{"nothing", func() {}, 0, 0},
		{"the environment", func() { p.env = []string{"PATH=/bin"} }, 1, 0},
		{"a target that resolves alike", func() { config.Target = "native" }, 1, 0},
		{"an option", func() { config.Options = map[string]string{"a": "b"} }, 1, 1},
		{"the precision", func() { config.Precision = "bf16" }, 1, 1},
		{"the plugin's bytes", func() { p.binary = "other" }, 1, 1},
		{"a tool's bytes", func() { settled(tool, "two") }, 1, 1},
		{"a tool's place", func() {
			must(0, os.Remove(tool))
			p.description.Tools["tool"] = settled(filepath.Join(dir, "moved"), "two")
		}, 1, 0},
	} {
		step.change()
		u := must(build(t, e, p, config))
		if describes, compiles := p.describes.Swap(0), p.compiles.Swap(0); describes != step.describes || compiles != step.compiles {
			t.Errorf("%s: %d describes and %d compiles, want %d and %d", step.what, describes, compiles, step.describes, step.compiles)
		}
		if strings.Contains(u.Key.String(), dir) || !strings.HasSuffix(u.Symbol, u.Key.ID().String()) {
			t.Errorf("%s: symbol %s, key:\n%v", step.what, u.Symbol, u.Key)
		}
	}
}

func TestBadAnswersAreBlamedAndNotCached(t *testing.T) {
	var b ir.Builder
	wrongType := b.Func(b.Param(ir.Type{DType: ir.F32, Shape: ir.Fixed(5)}))
	for want, spoil := range map[string]func(*fakePlugin){
		"0 recipes for 1 weights":          func(p *fakePlugin) { p.kernel.Recipes = nil },
		"takes [f32[5]] instead of f32[4]": func(p *fakePlugin) { p.kernel.Recipes[0] = wrongType },
		"scratch size s0 uses a size":      func(p *fakePlugin) { p.kernel.ThreadScratch = ir.Sym(0) },
		"scratch size -1 is negative":      func(p *fakePlugin) { p.kernel.Scratch = ir.Int(-1) },
		"not an ELF object":                func(p *fakePlugin) { p.description.Driver = "" },
		"does not define modelc_kernel_": func(p *fakePlugin) {
			p.description.Driver = ""
			p.kernel.Code = must(testenv.CC(t).Object(t.Context(), map[string][]byte{"k.c": []byte("int other;")}, "k.c"))
		},
	} {
		e, p := newExecutor(t, 1), newPlugin()
		spoil(p)
		for range 2 {
			_, err := build(t, e, p, sdk.Config{})
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "bug in the backend") {
				t.Errorf("want an error with %q, got %v", want, err)
			}
		}
	}
}

func TestAToolThatChangesMidCompileCachesNothing(t *testing.T) {
	e, p, tool := newExecutor(t, 1), newPlugin(), filepath.Join(t.TempDir(), "tool")
	p.description.Tools["tool"] = settled(tool, "one")
	p.onCompile = func() { settled(tool, "two") }
	u, err := build(t, e, p, sdk.Config{})
	if _, miss := e.cache.Get(u.Key); miss == nil || err == nil || !strings.Contains(err.Error(), "changed during the build") {
		t.Errorf("the build gave %v, and the cache %v", err, miss)
	}
}

func TestAcceptIsCachedByItsRequest(t *testing.T) {
	e, p := newExecutor(t, 1), newPlugin()
	b := must(e.Describe(t.Context(), "fake", p, sdk.Config{}, sdk.Machine{}))
	for _, op := range []ir.Op{ir.Add, ir.Add, ir.Mul} {
		if got := must(e.accept(t.Context(), b, []*ir.Func{binary(op)})); !slices.Equal(got, []string{"a reason"}) {
			t.Errorf("got %q", got)
		}
	}
	if n := p.accepts.Load(); n != 2 {
		t.Errorf("the plugin was asked %d times", n)
	}
	if _, err := e.accept(t.Context(), b, []*ir.Func{binary(ir.Add), binary(ir.Mul)}); err == nil {
		t.Error("one answer passed for two nodes")
	}
}

func TestObjectFollowsTheSystemsHeaders(t *testing.T) {
	e, header := newExecutor(t, 1), filepath.Join(t.TempDir(), "system.h")
	toolchain := must(e.Toolchain(t.Context(), testenv.CC(t), sdk.Machine{}))
	source := Source{Files: map[string][]byte{"a.c": []byte("#include <system.h>")}, Main: "a.c", Flags: []string{"-isystem", filepath.Dir(header)}}
	for _, symbol := range []string{"first", "other"} {
		settled(header, "int "+symbol+" = 1;")
		if err := checkObject(must(e.Object(t.Context(), toolchain, source)), symbol); err != nil {
			t.Error(err)
		}
	}
}

func TestLongestFirstAndFirstErrorStopsTheRest(t *testing.T) {
	failure := errors.New("failure")
	var order []int
	var tasks []task
	for _, cost := range []int{1, 4, 2, 3} {
		tasks = append(tasks, task{cost, func(context.Context) error {
			if order = append(order, cost); cost == 2 {
				return failure
			}
			return nil
		}})
	}
	if err := newExecutor(t, 1).run(t.Context(), tasks...); !errors.Is(err, failure) || !slices.Equal(order, []int{4, 3, 2}) {
		t.Errorf("ran %v and gave %v", order, err)
	}
}
