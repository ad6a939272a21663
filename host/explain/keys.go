package explain

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"modelc.dev/modelc/ir/label"
)

// A subject is what a line of a key is about.
type subject struct{ label, name string }

// named holds the labels of lines whose first value tells them from others.
var named = []string{"option", "dim", "shape", "const", "plugin", "tool", "cc"}

// parseKey returns the values in a key's text, with its digests, by subject.
func parseKey(text string) map[subject][]string {
	lines := map[subject][]string{}
	for line := range strings.Lines(text) {
		var s subject
		var values []string
		var rest string
		for s.label, rest, _ = strings.Cut(strings.TrimSpace(line), " "); rest != ""; {
			value := rest // a digest, which comes last
			if quoted, err := strconv.QuotedPrefix(rest); err == nil {
				value, _ = strconv.Unquote(quoted)
				rest = strings.TrimSpace(rest[len(quoted):])
			} else {
				rest = ""
			}
			values = append(values, value)
		}
		if len(values) > 0 && slices.Contains(named, s.label) {
			s.name, values = label.Printable(values[0]), values[1:]
		}
		lines[s] = append(lines[s], values...)
	}
	return lines
}

// compareKeys returns a cause for each difference between two keys of a backend, or of none.
func compareKeys(oldText, nowText, backend string) []Cause {
	if oldText == nowText {
		return nil
	}
	old, now := parseKey(oldText), parseKey(nowText)
	all := maps.Clone(old)
	maps.Copy(all, now)
	var causes []Cause
	var compilerFiles, compilerFlags []string
	for _, s := range slices.SortedFunc(maps.Keys(all), func(a, b subject) int { return strings.Compare(a.label+" "+a.name, b.label+" "+b.name) }) {
		a, b := old[s], now[s]
		if slices.Equal(a, b) {
			continue
		}
		change := wasNow(strings.Join(a, " "), strings.Join(b, " "))
		switch s.label {
		case "target", "precision":
			causes = append(causes, cause(Flag, "the %s of backend %s %s", s.label, backend, change))
		case "option":
			causes = append(causes, cause(Flag, "--backend-option %s.%s %s", backend, s.name, change))
		case "dim", "shape", "const":
			causes = append(causes, cause(Flag, "--%s %s %s", s.label, s.name, change))
		case "plugin":
			causes = append(causes, cause(Plugin, "the plugin modelc-backend-%s changed", backend))
		case "tool":
			causes = append(causes, cause(Tool, "the tool %s of backend %s changed", s.name, backend))
		case "cc":
			compilerFiles = append(compilerFiles, s.name)
		case "cc-flags":
			compilerFlags = slices.Concat(marked("now with ", b, a), marked("now without ", a, b))
			if compilerFlags == nil {
				compilerFlags = []string{"now in another order"}
			}
		default:
			causes = append(causes, cause(Tool, "the line %s in the keys of backend %s %s", s.label, backend, change))
		}
	}
	switch {
	case compilerFiles != nil: // Another compiler has other flags of its own, which are no further cause.
		causes = append(causes, cause(Compiler, "the C compiler changed, in its %s", strings.Join(compilerFiles, ", ")))
	case compilerFlags != nil:
		causes = append(causes, cause(Compiler, "the C compiler's flags changed: %s", strings.Join(compilerFlags, "; ")))
	}
	return causes
}

// marked returns the words that are not among others, after a mark, or nil if there are none.
func marked(mark string, words, others []string) []string {
	var only []string
	for _, word := range words {
		if !slices.Contains(others, word) && !slices.Contains(only, word) {
			only = append(only, word)
		}
	}
	if only == nil {
		return nil
	}
	return []string{mark + label.Printable(strings.Join(only, " "))}
}

func wasNow(old, now string) string {
	show := func(value string) string {
		if value == "" {
			return "unset"
		}
		return label.Printable(value)
	}
	return fmt.Sprintf("was %s, now %s", show(old), show(now))
}
