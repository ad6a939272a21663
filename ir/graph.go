// Package ir is the intermediate representation that importers produce, passes rewrite and backends compile.
//
// A Module holds functions in SSA form over dense tensors whose dimensions are expressions (Dim). Graphs are
// immutable: a Builder makes nodes and derives their types, and a pass builds a new function from an old one.
// Ops are primitives, or composites that carry their own decomposition into primitives.
package ir

import "fmt"

// A Module is a whole model.
type Module struct {
	Sizes   []Size // Sizes[i] describes Sym(i) in every function but those behind a Launch
	Entries []*Entry
}

// A Size is a dimension that is known only at run time: from an input's shape, or from a Measure.
type Size struct {
	Name     string
	Min, Max int64 // inclusive; a run outside them is an error
}

// An Entry is a function that users call, with the model's own names for its parameters and results.
type Entry struct {
	Name    string
	Inputs  []string
	Outputs []string
	Func    *Func
}

// A Func is a closed function: its nodes use only its parameters and each other.
type Func struct {
	Params  []*Value
	Results []*Value
	// Nodes are those that the results need, depth first from the results. That order depends on
	// nothing but the graph's structure.
	Nodes []*Node
}

// A Node applies an Op.
type Node struct {
	Op      Op
	Args    []*Value
	Results []*Value
	Origin  *Origin // may be nil
}

// An Origin is the node in the user's file that a Node came from. It is for messages, never for keys.
type Origin struct {
	Name  string
	Op    string
	Scope string // the module path, where the exporter recorded one
}

func (o *Origin) String() string {
	if o == nil {
		return "a generated node"
	}
	return fmt.Sprintf("node %q (%s)", o.Name, o.Op)
}

// A Value is a parameter or a node's result.
type Value struct {
	Type
	Def *Node // nil for a parameter
	// Const marks a value that is the same in every run: a weight parameter, or a node's result that
	// follows from weights and literals alone. Such nodes never run in an artifact; packing evaluates them.
	Const bool
}

// Op returns the op that defines v, or nil for a parameter.
func (v *Value) Op() Op {
	if v.Def == nil {
		return nil
	}
	return v.Def.Op
}

// Types returns the type of each value.
func Types(values []*Value) []Type {
	types := make([]Type, len(values))
	for i, v := range values {
		types[i] = v.Type
	}
	return types
}

// Users returns, for each value, the nodes that take it, once for each time they do.
// Being a result of f counts as a use by a nil node.
func (f *Func) Users() map[*Value][]*Node {
	users := make(map[*Value][]*Node, len(f.Nodes))
	for _, n := range f.Nodes {
		for _, a := range n.Args {
			users[a] = append(users[a], n)
		}
	}
	for _, r := range f.Results {
		users[r] = append(users[r], nil)
	}
	return users
}
