package actions

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"time"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk"
)

// A Watcher is called, from any goroutine, as a unit starts to compile. The function that it returns is called
// if the compile succeeds.
type Watcher func(*Unit) (done func(elapsed time.Duration))

// Compile gives each unit that lacks one its Kernel. Watch may be nil.
func (e *Executor) Compile(ctx context.Context, units []*Unit, watch Watcher) error {
	var tasks []task
	for _, u := range units {
		if u.Kernel == nil {
			tasks = append(tasks, u.task(watch, func(ctx context.Context) error { return e.compile(ctx, u) }))
		}
	}
	return e.run(ctx, tasks...)
}

// task returns the task for work that compiles u.
func (u *Unit) task(watch Watcher, work func(context.Context) error) task {
	t := task{run: func(ctx context.Context) error {
		done := func(time.Duration) {}
		if watch != nil {
			done = watch(u)
		}
		began := time.Now()
		if err := work(ctx); err != nil {
			return u.Backend.blame(fmt.Errorf("compiling %v: %w", u, err))
		}
		done(time.Since(began))
		return nil
	}}
	for _, n := range u.job.Func.Nodes {
		t.cost += nodeCost(n)
	}
	return t
}

// nodeCost ranks ops by the code that they need. Only the order of the sums matters.
func nodeCost(n *ir.Node) int {
	switch ir.ClassOf(n.Op) {
	case ir.ClassContraction:
		return 10 * len(n.Args) // attention, with the most operands, is two products and a softmax
	case ir.ClassReduction, ir.ClassSerial:
		return 8
	case ir.ClassElementwise, ir.ClassMove:
		return 2
	}
	return 1
}

func (e *Executor) compile(ctx context.Context, u *Unit) error {
	k, err := u.Backend.plugin.Compile(ctx, u.job)
	if err != nil {
		return err
	}
	err = checkKernel(u.job.Func, k)
	if err == nil && u.Backend.Driver == "" {
		err = checkObject(k.Code, u.Symbol)
	}
	if err != nil {
		return pluginBug("%w", err)
	}
	output, err := k.MarshalBinary()
	if err != nil {
		return err
	}
	u.Kernel = k
	return e.store(u.Key, output, u.tools...)
}

// checkKernel returns an error if k cannot be a kernel for f.
func checkKernel(f *ir.Func, k *sdk.Kernel) error {
	var weights []ir.Type
	known := map[int]bool{}
	for _, p := range f.Params {
		if p.Const {
			weights = append(weights, p.Type)
		}
		for _, d := range p.Shape {
			for _, size := range d.Sizes() {
				known[size] = true
			}
		}
	}
	for _, n := range f.Nodes {
		for _, size := range n.Sizes() {
			known[size] = true
		}
	}
	for _, scratch := range []ir.Dim{k.Scratch, k.ThreadScratch} {
		if slices.ContainsFunc(scratch.Sizes(), func(size int) bool { return !known[size] }) {
			return fmt.Errorf("its scratch size %v uses a size that the partition does not have", scratch)
		}
		if n, fixed := scratch.Const(); fixed && n < 0 {
			return fmt.Errorf("its scratch size %d is negative", n)
		}
	}
	if len(k.Recipes) != len(weights) {
		return fmt.Errorf("it gave %d recipes for %d weights", len(k.Recipes), len(weights))
	}
	for i, recipe := range k.Recipes {
		if err := checkRecipe(recipe, weights[i]); err != nil {
			return fmt.Errorf("its recipe for weight %d %w", i, err)
		}
	}
	return nil
}

func checkRecipe(recipe *ir.Func, weight ir.Type) error {
	if recipe == nil {
		return nil
	}
	if len(recipe.Params) != 1 || !recipe.Params[0].Equal(weight) {
		return fmt.Errorf("takes %v instead of %v", ir.Types(recipe.Params), weight)
	}
	if len(recipe.Results) != 1 {
		return fmt.Errorf("has %d results instead of one", len(recipe.Results))
	}
	for _, n := range recipe.Nodes {
		if len(n.Sizes()) > 0 || ir.ClassOf(n.Op) == ir.ClassControl {
			return fmt.Errorf("has an op that cannot be evaluated at build time: %s", ir.Name(n.Op))
		}
	}
	return nil
}

// checkObject returns an error unless code is an object file that defines symbol.
func checkObject(code []byte, symbol string) error {
	object, err := elf.NewFile(bytes.NewReader(code))
	if err != nil || object.Type != elf.ET_REL {
		return errors.New("its code is not an ELF object file, and the backend has no driver")
	}
	symbols, _ := object.Symbols()
	if !slices.ContainsFunc(symbols, func(s elf.Symbol) bool {
		return s.Name == symbol && s.Section != elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_LOCAL
	}) {
		return fmt.Errorf("its object file does not define %s", symbol)
	}
	return nil
}
