// Package display prints what package host reports. Results go to one writer, and progress and warnings to another.
// Errors are left to the caller.
package display

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"modelc.dev/modelc/host"
)

// Plain returns a display of lines for people and logs.
func Plain(results, progress io.Writer) func(host.Event) {
	return func(event host.Event) {
		switch e := event.(type) {
		case host.Compiled:
			verb := "compiled"
			if e.Again {
				verb = "recompiled"
			}
			fmt.Fprintf(progress, "[%d/%d] %s %s in %d ms\n", e.Done, e.Total, verb, e.Label, e.Elapsed.Milliseconds())
		case host.Explained:
			fmt.Fprint(results, e.Explanation)
		case host.Warning:
			warn(progress, e)
		case host.Pass:
			for _, entry := range e.Module.Entries {
				fmt.Fprintf(results, "// %q after %s\n%v\n", entry.Name, e.Name, entry.Func)
			}
		case host.Summary:
			if e.OK {
				summarize(results, e)
			}
		}
	}
}

// JSON returns a display whose only result is the summary, on one line.
func JSON(results, progress io.Writer) func(host.Event) {
	return func(event host.Event) {
		switch e := event.(type) {
		case host.Warning:
			warn(progress, e)
		case host.Summary:
			_ = json.NewEncoder(results).Encode(e)
		}
	}
}

func warn(w io.Writer, warning host.Warning) { fmt.Fprintln(w, "modelc: warning:", warning.Text) }

func summarize(w io.Writer, s host.Summary) {
	fmt.Fprintf(w, "Built %s in %.2f s: %s, %d unique, %d compiled, %d cached\n",
		s.Library, s.Seconds, count(s.Partitions, "partition"), s.Unique, s.Compiled, s.Cached)
	if s.Verified > 0 {
		fmt.Fprintf(w, "Verified %s: compiling again gave the same bytes\n", count(s.Verified, "unique partition"))
	}
	if len(s.Backends) < 2 && s.Fallback == 0 {
		return
	}
	var shares []string
	for _, name := range slices.Sorted(maps.Keys(s.Backends)) {
		shares = append(shares, fmt.Sprintf("%d on %s", s.Backends[name], name))
	}
	line := "Placed " + strings.Join(shares, ", ")
	if s.Fallback > 0 {
		line += fmt.Sprintf("; %s fell back, and `modelc plan` says why", count(s.Fallback, "partition"))
	}
	fmt.Fprintln(w, line)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
