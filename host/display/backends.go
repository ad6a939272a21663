package display

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/plugins/plugintest"
)

// Backends prints each backend with its target and tools, or with the reason that it cannot work.
func Backends(w io.Writer, backends []host.Installed) {
	for _, b := range backends {
		fmt.Fprintf(w, "%s: %s\n", b.Name, b.Path)
		if b.Err != nil {
			fmt.Fprintln(w, indent("cannot work: "+b.Err.Error()))
			continue
		}
		fmt.Fprintln(w, indent("target "+b.Target))
		for _, tool := range slices.Sorted(maps.Keys(b.Tools)) {
			fmt.Fprintln(w, indent(tool+" "+b.Tools[tool]))
		}
		if b.UsesCC {
			fmt.Fprintln(w, indent("compiles with the C compiler"))
		}
	}
}

// A Tally prints and counts the conformance kit's results.
type Tally struct {
	Out     io.Writer
	Verbose bool // print the cases that did not fail too
	Seed    uint64

	Passed, Failed, Declined int
}

// Add takes one result.
func (t *Tally) Add(r plugintest.Result) {
	verdict := "ok"
	switch {
	case r.Err != nil:
		t.Failed++
		fmt.Fprintf(t.Out, "FAIL %s (--seed %d)\n%s\n", r.Name, t.Seed, indent(r.Err.Error()))
		if r.Func != nil {
			fmt.Fprintln(t.Out, indent(r.Func.String()))
		}
		return
	case r.Declined:
		t.Declined++
		verdict = "declined"
	default:
		t.Passed++
	}
	if t.Verbose {
		fmt.Fprintln(t.Out, verdict, r.Name)
	}
}

func (t *Tally) String() string {
	return fmt.Sprintf("%d passed, %d failed, %d declined by the backend", t.Passed, t.Failed, t.Declined)
}

func indent(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n    ")
}
