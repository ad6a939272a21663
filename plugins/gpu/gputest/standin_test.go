package gputest

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/ir/irtest"
	"modelc.dev/modelc/plugins/sdk"
)

// Each fault is planted in a right kernel by a macro, and the stand-in must show it.
func TestFaultsShow(t *testing.T) {
	must := func(t *testing.T, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var b ir.Builder
	var args []ir.Tensor
	random := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][]int64{{70, 512}, {512, 64}, {64}} {
		args = append(args, irtest.Tensor(random, ir.F32, shape...))
	}
	f := b.Func(b.Apply(ir.Linear{}, b.Param(args[0].Type()), b.WeightParam(args[1].Type()), b.WeightParam(args[2].Type())))
	want, err := eval.Run(f, args)
	must(t, err)
	sound := NewHarness(t)

	for name, c := range map[string]struct{ macro, words string }{
		"none":               {"NOTHING", ""},
		"no barrier":         {"__syncthreads()", "shared memory changed|differ"},
		"no wait for copies": {"copy_commit()", "differ"},
		"no wait for sums":   {"group_commit()", "differ"},
		"an early start":     {"grid_wait()", "never waits for the launch before it"},
		"a read too far":     {"copy_async(to, from, valid) copy_async(to, (char *)(from) + 4096, valid)", "outside device memory"},
		"a misaligned read":  {"copy_async(to, from, valid) copy_async(to, (char *)(from) + 4, valid)", "misaligned"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := Harness{filepath.Join(t.TempDir(), "standin"), sound.program}
			must(t, os.CopyFS(h.standIn, os.DirFS(sound.standIn)))
			language, err := sources.ReadFile("standin/language.h")
			must(t, err)
			must(t, os.WriteFile(filepath.Join(h.standIn, "language.h"), append(language, "#define "+c.macro+"\n"...), 0o600))
			got, err := h.Run(sdk.Config{Target: "sm_90", Precision: "f16"}, f, nil, args)
			if err == nil {
				err = Compare("f16", got, want)
			}
			if c.words == "" {
				must(t, err)
			} else if err == nil || !regexp.MustCompile(c.words).MatchString(err.Error()) {
				t.Errorf("got %v, want %q", err, c.words)
			}
		})
	}
}
