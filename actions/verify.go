package actions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
)

// Verify compiles every unit again, past the cache, and returns an error that names each backend that then
// gave another kernel, with the partitions. It changes neither the units nor the cache.
func (e *Executor) Verify(ctx context.Context, units []*Unit, watch Watcher) error {
	differs := make([]bool, len(units))
	tasks := make([]task, len(units))
	for i, u := range units {
		tasks[i] = u.task(watch, func(ctx context.Context) error {
			again, err := u.Backend.plugin.Compile(ctx, u.job)
			if err != nil {
				return err
			}
			first, err1 := u.Kernel.MarshalBinary()
			second, err2 := again.MarshalBinary()
			differs[i] = !bytes.Equal(first, second)
			return errors.Join(err1, err2, checkTools(u.tools))
		})
	}
	if err := e.run(ctx, tasks...); err != nil {
		return err
	}
	var guilty []*Backend
	lines := map[*Backend][]string{}
	for i, u := range units {
		if !differs[i] {
			continue
		}
		if lines[u.Backend] == nil {
			guilty = append(guilty, u.Backend)
		}
		lines[u.Backend] = append(lines[u.Backend], "\n  "+u.String())
	}
	var errs []error
	for _, b := range guilty {
		errs = append(errs, fmt.Errorf("backend %s is not deterministic, or depends on something that it does not declare: "+
			"the same request gave other bytes for%s", b.Name, strings.Join(lines[b], "")))
	}
	return errors.Join(errs...)
}
