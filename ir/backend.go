package ir

import "slices"

// Support is what the partitioner needs to know about a backend. It is coarse, so that it can be cached.
type Support struct {
	Ops    []string // by Name; the composites among them arrive whole
	DTypes []DType
	// Selective says that the backend takes only some of the nodes that fit Ops and DTypes,
	// and must be asked about each.
	Selective bool
	// Fuses lists the classes of ops that may share a partition with their neighbours.
	// If it is empty, each node is a partition.
	Fuses []Class
}

// Covers reports whether n's op and element types are listed.
func (s Support) Covers(n *Node) bool {
	return slices.Contains(s.Ops, Name(n.Op)) &&
		!slices.ContainsFunc(slices.Concat(n.Args, n.Results), func(v *Value) bool { return !slices.Contains(s.DTypes, v.DType) })
}
