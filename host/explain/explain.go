// Package explain says why partitions are not in the cache, by comparing a build with an earlier one.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"modelc.dev/modelc/ir/label"
)

// A Build holds what a later build needs in order to say how it differs. Every build stores one.
type Build struct {
	Model      string            // the file's absolute path
	Flags      string            // the lines of a key, for the flags that reach a kernel only through its IR
	Setups     map[string]string // by backend: the lines of a key, for all that its kernels depend on besides their IR
	Units      []Unit
	Partitions []Partition
}

// A Unit is a compile action.
type Unit struct {
	Backend, Key, IR string
	Ops              string   // as a label has them
	Origins          []string // the model's op behind each node of its first partition, or ""
	Sizes            []string // what s0, s1, ... stand for there
}

// A Partition is a use of a unit.
type Partition struct {
	Unit  int
	Place string // of its anchor
}

// A Kind is a class of causes.
type Kind string

// The kinds.
const (
	Op        Kind = "op"
	Attribute Kind = "attribute"
	Shape     Kind = "shape"
	Type      Kind = "type"
	Flag      Kind = "flag"
	Backend   Kind = "backend"
	Plugin    Kind = "plugin"
	Compiler  Kind = "compiler"
	Tool      Kind = "tool"
	New       Kind = "new"
	Evicted   Kind = "evicted"
	Damaged   Kind = "damaged"
)

// A Cause is one reason for a miss. Its text is safe to print on a terminal.
type Cause struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

func cause(kind Kind, format string, args ...any) Cause {
	return Cause{kind, fmt.Sprintf(format, args...)}
}

// A Source is a node in the model's file.
type Source struct {
	Name   string `json:"name"`
	Op     string `json:"op"`
	Module string `json:"module,omitempty"` // the module's path, where the exporter recorded one
}

// A Miss is a unit that is not in the cache.
type Miss struct {
	Label   string   `json:"label"`
	Backend string   `json:"backend"`
	Key     string   `json:"key"`
	Count   int      `json:"count"`   // of the partitions that share it
	Sources []Source `json:"sources"` // of the first of those
	Causes  []Cause  `json:"causes"`  // besides the common ones

	Unit    int  `json:"-"` // index into the build's Units
	Damaged bool `json:"-"` // it had an entry that could not be used
}

// An Explanation gives the causes of all of a build's misses.
type Explanation struct {
	Common []Cause `json:"common"` // holds for every miss, or for all those of the backend that it names
	Misses []Miss  `json:"misses"`
}

// Compare fills in the causes of misses, which are among now's units. Last is nil if no build is recorded.
func Compare(last, now *Build, misses []Miss) *Explanation {
	e := &Explanation{Common: []Cause{}, Misses: append([]Miss{}, misses...)}
	if len(misses) == 0 {
		return e
	}
	var c *comparison
	if last != nil {
		c = newComparison(last, now)
	}
	for i := range e.Misses {
		switch m := &e.Misses[i]; {
		case m.Damaged:
			m.Causes = []Cause{{Damaged, "the cache's entry was damaged"}}
		case last == nil:
			m.Causes = []Cause{{New, "the cache has no record of an earlier build of this model"}}
		default:
			m.Causes = c.causes(m.Unit)
		}
	}
	if c != nil {
		e.Common = append(e.Common, c.common...)
	}
	e.hoist()
	return e
}

// hoist moves the causes that several misses all have to Common.
func (e *Explanation) hoist() {
	if len(e.Misses) < 2 {
		return
	}
	shared := slices.Clone(e.Misses[0].Causes)
	for _, m := range e.Misses[1:] {
		shared = slices.DeleteFunc(shared, func(c Cause) bool { return !slices.Contains(m.Causes, c) })
	}
	e.Common = append(e.Common, shared...)
	for i := range e.Misses {
		e.Misses[i].Causes = slices.DeleteFunc(e.Misses[i].Causes, func(c Cause) bool { return slices.Contains(shared, c) })
	}
}

// String returns the common causes, and then a paragraph for each miss.
func (e *Explanation) String() string {
	if len(e.Misses) == 0 {
		return "No partition needs compiling.\n"
	}
	var b strings.Builder
	if len(e.Misses) == 1 {
		b.WriteString("1 partition is not in the cache:\n")
	} else {
		fmt.Fprintf(&b, "%d unique partitions are not in the cache:\n", len(e.Misses))
	}
	for _, c := range e.Common {
		fmt.Fprintf(&b, "  * %s\n", c.Text)
	}
	for _, m := range e.Misses {
		fmt.Fprintf(&b, "  %s [%s]", m.Label, m.Backend)
		if m.Count > 1 {
			fmt.Fprintf(&b, ", in %d places", m.Count)
		}
		b.WriteString("\n")
		for _, line := range sourceLines(m.Sources) {
			fmt.Fprintf(&b, "    from %s\n", line)
		}
		for _, c := range m.Causes {
			fmt.Fprintf(&b, "    * %s\n", c.Text)
		}
	}
	return b.String()
}

// sourceLines returns a line for each module with its ops, and one for each node that is in no module.
func sourceLines(sources []Source) []string {
	var places []string
	ops := map[string][]string{}
	for _, s := range sources {
		place := fmt.Sprintf("node %q", s.Name)
		if s.Module != "" {
			place = label.Printable(s.Module)
		}
		if ops[place] == nil {
			places = append(places, place)
		}
		if !slices.Contains(ops[place], s.Op) {
			ops[place] = append(ops[place], s.Op)
		}
	}
	for i, place := range places {
		places[i] = fmt.Sprintf("%s (%s)", place, strings.Join(ops[place], ", "))
	}
	return places
}
