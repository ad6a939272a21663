package explain

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"modelc.dev/modelc/ir/label"
)

// A function is the text of a unit's IR, taken apart. It is not parsed as IR, so that a record by another
// version of modelc can still be compared.
type function struct {
	inputs, weights, outputs []string // types
	steps                    []step   // with those of the functions that it uses
	sizes                    []string
}

type step struct {
	op, attributes, results string
	origin                  string // the model's op, if it is known
}

var (
	paramText     = regexp.MustCompile(`(%\d+): (weight )?(\w+\[[^\]]*\])`)
	stepText      = regexp.MustCompile(`^  (%\d+)[^=]* = (\w+)[^{:]*(?:\{(.*)\})? : (.*)$`)
	attributeText = regexp.MustCompile(`(\w+)=(\S+)`)
)

func parseFunc(u Unit) function {
	f := function{sizes: u.Sizes}
	types := map[string]string{}
	for line := range strings.SplitSeq(u.IR, "\n") {
		if strings.HasPrefix(line, "func ") { // The partition's own function is the last.
			f.inputs, f.weights, f.outputs, types = nil, nil, nil, map[string]string{}
			for _, m := range paramText.FindAllStringSubmatch(line, -1) {
				if types[m[1]] = m[3]; m[2] != "" {
					f.weights = append(f.weights, m[3])
				} else {
					f.inputs = append(f.inputs, m[3])
				}
			}
		} else if m := stepText.FindStringSubmatch(line); m != nil {
			types[m[1]] = m[4]
			f.steps = append(f.steps, step{op: m[2], attributes: m[3], results: m[4]})
		} else if results, ok := strings.CutPrefix(line, "  return "); ok {
			for name := range strings.SplitSeq(results, ", ") {
				f.outputs = append(f.outputs, types[name])
			}
		}
	}
	if own := len(f.steps) - len(u.Origins); own >= 0 {
		for i, origin := range u.Origins {
			f.steps[own+i].origin = origin
		}
	}
	return f
}

// named returns a piece of f's text with the model's names for its sizes.
func (f function) named(text string) string {
	return label.Rename(text, func(size int) string {
		if size >= len(f.sizes) {
			return "?"
		}
		return f.sizes[size]
	})
}

// A difference collects the causes that lie between two functions.
type difference struct {
	old, now function
	causes   []Cause
	said     map[[2]string]bool // changes of a shape or a type
}

// compareFuncs returns what differs between two units whose IR does. What follows from a cause is left out.
func compareFuncs(old, now Unit) []Cause {
	d := difference{old: parseFunc(old), now: parseFunc(now), said: map[[2]string]bool{}}
	d.types("an input", d.old.inputs, d.now.inputs)
	d.types("a weight", d.old.weights, d.now.weights)
	reshaped := len(d.causes) > 0

	equal := func(a, b step) bool { return a.op == b.op && a.attributes == b.attributes && a.results == b.results }
	pairs := align(d.old.steps, d.now.steps, equal, func(a, b step) int { return points(a.op == b.op, 2+points(equal(a, b), 1)) })
	from := pair{}
	for _, p := range append(pairs, pair{len(d.old.steps), len(d.now.steps)}) {
		d.ops(d.old.steps[from.old:p.old], d.now.steps[from.now:p.now])
		from = pair{p.old + 1, p.now + 1}
	}
	for _, p := range pairs {
		if a, b := d.old.steps[p.old], d.now.steps[p.now]; !reshaped || !slices.Contains(shapeOps, a.op) {
			d.attributes(a, b)
		}
	}
	if len(d.causes) == 0 {
		d.types("an output", d.old.outputs, d.now.outputs)
	}
	if len(d.causes) == 0 {
		d.add(d.rewiring())
	}
	return d.causes
}

// shapeOps have attributes that follow from their operands' shapes.
var shapeOps = []string{"reshape", "broadcast", "slice", "iota", "sizes"}

func (d *difference) add(c Cause) {
	if !slices.Contains(d.causes, c) {
		d.causes = append(d.causes, c)
	}
}

// types compares two lists of types of the same length. Lists of other lengths differ because ops do.
func (d *difference) types(role string, old, now []string) {
	if len(old) != len(now) {
		return
	}
	say := func(kind Kind, a, b string) {
		if a != b && !d.said[[2]string{a, b}] {
			d.said[[2]string{a, b}] = true
			d.add(cause(kind, "%s's %s %s", role, kind, wasNow(d.old.named(a), d.now.named(b))))
		}
	}
	for i := range now {
		oldType, oldShape, _ := strings.Cut(old[i], "[")
		nowType, nowShape, _ := strings.Cut(now[i], "[")
		say(Type, oldType, nowType)
		say(Shape, "["+oldShape, "["+nowShape)
	}
}

// ops reports steps that stand where others stood.
func (d *difference) ops(old, now []step) {
	switch a, b := opNames(old), opNames(now); {
	case a != "" && b != "":
		d.add(cause(Op, "the op was %s, now %s", a, b))
	case a != "":
		d.add(cause(Op, "the op %s is gone", a))
	case b != "":
		d.add(cause(Op, "the op %s is new", b))
	}
}

// opNames leaves out the steps that only prepare other steps' operands. It adds the model's names for the
// ops where those are others.
func opNames(steps []step) string {
	var names, origins []string
	for _, s := range steps {
		if s.op == "literal" || s.op == "reshape" || s.op == "broadcast" {
			continue
		}
		names = append(names, s.op)
		if s.origin != "" {
			origins = append(origins, s.origin)
		}
	}
	text, source := strings.Join(names, "+"), strings.Join(slices.Compact(origins), "+")
	if source != "" && !strings.EqualFold(text, source) {
		text += " (" + source + ")"
	}
	return text
}

func (d *difference) attributes(old, now step) {
	if old.attributes == now.attributes {
		return
	}
	parse := func(s step) map[string]string {
		values := map[string]string{}
		for _, m := range attributeText.FindAllStringSubmatch(s.attributes, -1) {
			values[m[1]] = m[2]
		}
		return values
	}
	a, b := parse(old), parse(now)
	all := maps.Clone(a)
	maps.Copy(all, b)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch {
		case a[name] == b[name]:
		case now.op != "literal":
			d.add(cause(Attribute, "%s's attribute %s %s", now.op, name, wasNow(d.old.named(a[name]), d.now.named(b[name]))))
		case name != "dtype": // which follows from an operand's type
			d.add(cause(Attribute, "a constant %s", wasNow(cmp.Or(a[name], "0"), cmp.Or(b[name], "0"))))
		}
	}
}

// rewiring is the cause when the ops, their attributes and the types that can be paired are the same.
func (d *difference) rewiring() Cause {
	for _, count := range []struct {
		what     string
		old, now []string
	}{{"inputs", d.old.inputs, d.now.inputs}, {"weights", d.old.weights, d.now.weights}, {"outputs", d.old.outputs, d.now.outputs}} {
		if len(count.old) != len(count.now) {
			return cause(Op, "the number of %s was %d, now %d", count.what, len(count.old), len(count.now))
		}
	}
	if len(d.old.steps) != len(d.now.steps) {
		return Cause{Op, "operands are reshaped or broadcast in another way"}
	}
	return Cause{Op, "the same ops take other operands, or take them in another order"}
}
