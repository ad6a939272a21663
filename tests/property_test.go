package tests

import (
	"flag"
	"os"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/ir/irtest"
)

// Each case is a whole build, so there are few by default, and they are always the same ones.
// For a longer search: go test ./tests -run Random -rapid.checks 1000 -rapid.seed 0
func init() {
	for name, value := range map[string]string{"rapid.checks": "40", "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

func TestRandomFunctions(t *testing.T) {
	t.Parallel()
	useBackends(t)
	for name, options := range map[string]irtest.Options{
		"pinned":       {},
		"symbolic":     {Symbolic: true},
		"control flow": {Symbolic: true, ControlFlow: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			parent := t.TempDir()
			rapid.Check(t, func(t *rapid.T) {
				f := irtest.Func(t, options)
				t.Logf("the function:\n%v", f)
				dir, err := os.MkdirTemp(parent, "") //nolint:usetesting // a rapid.T has no TempDir
				must(t, err)
				defer os.RemoveAll(dir)
				m := irtest.Module(f)
				must(t, host.Build(t.Context(), host.Options{Module: m, Name: "model", Output: dir}, nil))

				r, err := runner.Open(dir, runner.Options{Threads: rapid.IntRange(1, 3).Draw(t, "threads")})
				must(t, err)
				defer r.Close()
				for range 3 {
					args := irtest.Inputs(t, f)
					got, err := r.Run(named(m, args))
					must(t, err)
					irtest.Check(t, f, args, got)
				}
			})
		})
	}
}
