package display

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/ir/label"
)

// Report prints a plan, a paragraph for each partition. Names from the model are quoted.
func Report(out io.Writer, r *host.Report) error {
	w := bufio.NewWriter(out)
	for i, p := range r.Partitions {
		state := "not cached"
		if p.Cached {
			state = "cached"
		}
		fmt.Fprintf(w, "%d: %s [%s, %.12s, %s]\n", i, strings.Join(p.Ops, " "), p.Backend, p.Key, state)
		fmt.Fprintf(w, "    %s\n", label.Printable("("+strings.Join(p.Inputs, ", ")+") -> "+strings.Join(p.Outputs, ", ")))
		if len(p.Weights) > 0 {
			fmt.Fprintf(w, "    weights %s\n", strings.Join(p.Weights, ", "))
		}
		for _, source := range p.Sources {
			fmt.Fprintf(w, "    from %q (%s)", source.Name, source.Op)
			if source.Module != "" {
				fmt.Fprintf(w, " in %s", label.Printable(source.Module))
			}
			fmt.Fprintln(w)
		}
		for _, refusal := range p.Refusals {
			fmt.Fprintf(w, "    %s refused %s: %s\n", refusal.Backend, refusal.Op, refusal.Reason)
		}
	}
	for _, backend := range slices.Sorted(maps.Keys(r.Targets)) {
		fmt.Fprintf(w, "%s compiles for %s\n", backend, r.Targets[backend])
	}
	fmt.Fprintf(w, "%s, %d unique, %d cached\n", count(len(r.Partitions), "partition"), r.Unique, r.Cached)
	if r.Explanation != nil {
		fmt.Fprint(w, r.Explanation)
	}
	return w.Flush()
}
