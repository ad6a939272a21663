package artifact

import (
	"strings"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/label"
)

// describe fills in what m says about the model.
func (m *Manifest) describe(module *ir.Module, launches []*ir.Node) {
	for _, s := range module.Sizes {
		m.Sizes = append(m.Sizes, Size(s))
	}
	for _, e := range module.Entries {
		m.Entries = append(m.Entries, Entry{e.Name, tensors(e.Inputs, e.Func.Params, module.Sizes), tensors(e.Outputs, e.Func.Results, module.Sizes)})
	}
	for _, n := range launches {
		m.Launches = append(m.Launches, describeLaunch(n, module.Sizes))
	}
}

func tensors(names []string, values []*ir.Value, sizes []ir.Size) []Tensor {
	list := make([]Tensor, len(values))
	for i, v := range values {
		list[i] = Tensor{Name: names[i], DType: v.DType.String(), Shape: make([]any, v.Rank())}
		for axis, d := range v.Shape {
			if k, fixed := d.Const(); fixed {
				list[i].Shape[axis] = k
			} else {
				list[i].Shape[axis] = label.WithSizes(d, sizes)
			}
		}
	}
	return list
}

func describeLaunch(n *ir.Node, sizes []ir.Size) Launch {
	op := n.Op.(ir.Launch)
	shapes := func(values []*ir.Value) string {
		types := make([]string, len(values))
		for i, v := range values {
			types[i] = label.WithSizes(v.Type, sizes)
		}
		return strings.Join(types, " ")
	}
	l := Launch{Backend: op.Backend, Ops: strings.Join(label.Ops(op.Func), " "), Shapes: shapes(n.Args) + " -> " + shapes(n.Results)}
	if origin := label.Anchor(op.Func); origin != nil {
		l.Source = origin.Name
	}
	return l
}
