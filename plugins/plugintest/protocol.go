package plugintest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"modelc.dev/modelc/actions"
	"modelc.dev/modelc/ir"
)

// reproduce compiles units again, and returns an error unless the answers are the same bytes.
func (k *kit) reproduce(ctx context.Context, units []*actions.Unit) error {
	for _, u := range units {
		again, err := k.Executor.Recompile(ctx, u)
		if err != nil {
			return fmt.Errorf("compiling a second time: %w", err)
		}
		first, err1 := u.Kernel.MarshalBinary()
		second, err2 := again.MarshalBinary()
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		if !bytes.Equal(first, second) {
			return errors.New("compiling one partition twice gave different bytes")
		}
	}
	return nil
}

const (
	// cancelAfter is enough for a request to reach the plugin, and far less than a compiler takes.
	cancelAfter = 5 * time.Millisecond
	// promptly is generous, because the other cases keep every processor busy meanwhile.
	promptly = 5 * time.Second
)

// cancel abandons a compile, which must return promptly and leave the plugin able to do the same one again.
func (k *kit) cancel(ctx context.Context, name string) Result {
	t := testCase{name: name, build: linear(ir.Int(65), 96, 80, nil)}.instantiate(k.Seed)
	units, err := k.units(ctx, t)
	if err != nil {
		return t.result(err)
	}
	// An executor of its own has a free slot, so the time is the plugin's and not the queue's.
	alone := actions.NewExecutor(nil, 1, nil)
	if _, err := alone.Recompile(ctx, units[0]); err != nil { // which also starts the plugin
		return t.result(err)
	}
	brief, stop := context.WithTimeout(ctx, cancelAfter)
	defer stop()
	began := time.Now()
	_, _ = alone.Recompile(brief, units[0]) // a quick backend may finish first
	if took := time.Since(began); took > promptly {
		return t.result(fmt.Errorf("a cancelled compile returned after %v", took))
	}
	if _, err := alone.Recompile(ctx, units[0]); err != nil {
		return t.result(fmt.Errorf("after a cancelled compile: %w", err))
	}
	return t.result(nil)
}
