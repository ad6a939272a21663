package artifact

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"modelc.dev/modelc/ir"
)

// describe fills in what m says about the model.
func (m *Manifest) describe(module *ir.Module, launches []*ir.Node) {
	for _, s := range module.Sizes {
		m.Sizes = append(m.Sizes, Size(s))
	}
	for _, e := range module.Entries {
		m.Entries = append(m.Entries, Entry{e.Name, m.tensors(e.Inputs, e.Func.Params), m.tensors(e.Outputs, e.Func.Results)})
	}
	for _, n := range launches {
		m.Launches = append(m.Launches, m.launch(n))
	}
}

func (m *Manifest) tensors(names []string, values []*ir.Value) []Tensor {
	list := make([]Tensor, len(values))
	for i, v := range values {
		list[i] = Tensor{Name: names[i], DType: v.DType.String(), Shape: make([]any, v.Rank())}
		for axis, d := range v.Shape {
			if k, fixed := d.Const(); fixed {
				list[i].Shape[axis] = k
			} else {
				list[i].Shape[axis] = m.withSizeNames(d)
			}
		}
	}
	return list
}

var sizeSymbol = regexp.MustCompile(`s\d+`)

// withSizeNames returns the text of a dimension or a type, with each size's name in place of its number.
func (m *Manifest) withSizeNames(x fmt.Stringer) string {
	return sizeSymbol.ReplaceAllStringFunc(x.String(), func(symbol string) string {
		i, _ := strconv.Atoi(symbol[1:])
		return m.Sizes[i].Name
	})
}

func (m *Manifest) launch(n *ir.Node) Launch {
	op := n.Op.(ir.Launch)
	var ops []string
	var source string
	heaviest := ir.ClassSource
	for _, inner := range op.Func.Nodes {
		class := ir.ClassOf(inner.Op)
		if _, alias := inner.Op.(ir.Reshape); alias || class == ir.ClassSource {
			continue
		}
		ops = append(ops, ir.Name(inner.Op))
		if class > heaviest && inner.Origin != nil {
			heaviest, source = class, inner.Origin.Name
		}
	}
	shapes := func(values []*ir.Value) string {
		types := make([]string, len(values))
		for i, v := range values {
			types[i] = m.withSizeNames(v.Type)
		}
		return strings.Join(types, " ")
	}
	return Launch{op.Backend, strings.Join(ops, " "), shapes(n.Args) + " -> " + shapes(n.Results), source}
}
