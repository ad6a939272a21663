// Package label names partitions for people, alike in progress, errors, plans and profiles.
package label

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"modelc.dev/modelc/ir"
)

// Ops returns the names of the ops that do a partition's work, in order. Views cost next to nothing beside
// those, so they are named only where there is nothing else.
func Ops(f *ir.Func) []string {
	var ops, views []string
	for _, n := range f.Nodes {
		_, reshape := n.Op.(ir.Reshape)
		_, literal := n.Op.(ir.Literal)
		switch class := ir.ClassOf(n.Op); {
		case reshape || literal:
		case class == ir.ClassView || class == ir.ClassSource:
			views = append(views, ir.Name(n.Op))
		default:
			ops = append(ops, ir.Name(n.Op))
		}
	}
	switch {
	case ops != nil:
		return ops
	case views != nil:
		return views
	}
	return []string{"copy"}
}

// Anchor returns the node of the model that most of a partition's work comes from, or nil.
func Anchor(f *ir.Func) *ir.Origin {
	var origin *ir.Origin
	var heaviest ir.Class
	for _, n := range f.Nodes {
		class := ir.ClassOf(n.Op)
		if class == ir.ClassView {
			class = ir.ClassSource
		}
		if n.Origin != nil && (origin == nil || class > heaviest) {
			origin, heaviest = n.Origin, class
		}
	}
	return origin
}

// Place says where in the model a node is: by its module's path, which outlasts edits, or else by its name.
func Place(o *ir.Origin) string {
	if o == nil {
		return ""
	}
	return cmp.Or(o.Scope, o.Name)
}

// Launch returns a line that tells a Launch node from most others: its first ops and its first result.
// It is safe to print on a terminal.
func Launch(n *ir.Node, sizes []ir.Size) string {
	const shown = 6
	ops := Ops(n.Op.(ir.Launch).Func)
	if len(ops) > shown {
		ops = append(ops[:shown-1], fmt.Sprintf("(%d more)", len(ops)-shown+1))
	}
	return strings.Join(ops, " ") + " -> " + Printable(WithSizes(n.Results[0].Type, sizes))
}

// Printable returns text as it is, or in quotes if some of it would not show as itself on a terminal.
func Printable(text string) string {
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}

// WithSizes returns the text of a module's dimension or type, with each size's name in place of its number.
func WithSizes(x fmt.Stringer, sizes []ir.Size) string {
	return Rename(x.String(), func(size int) string { return sizes[size].Name })
}

var sizeSymbol = regexp.MustCompile(`\bs\d+\b`)

// Rename replaces each size in a piece of the IR's text form.
func Rename(text string, name func(size int) string) string {
	if !strings.Contains(text, "s") {
		return text
	}
	return sizeSymbol.ReplaceAllStringFunc(text, func(symbol string) string {
		size, _ := strconv.Atoi(symbol[1:])
		return name(size)
	})
}
