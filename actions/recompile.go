package actions

import (
	"context"

	"modelc.dev/modelc/plugins/sdk"
)

// Recompile asks u's backend to compile it again, past the cache, and leaves u as it is.
func (e *Executor) Recompile(ctx context.Context, u *Unit) (k *sdk.Kernel, err error) {
	err = e.run(ctx, task{run: func(ctx context.Context) (err error) {
		k, err = u.Backend.plugin.Compile(ctx, u.job)
		return err
	}})
	return k, err
}
