package ir

import "fmt"

// Verify checks that f and the functions in it are closed, in order and well typed.
func Verify(f *Func) error { return Try(func() { verify(f, map[*Func]bool{}) }) }

func verify(f *Func, done map[*Func]bool) {
	if done[f] {
		return
	}
	done[f] = true
	defined := map[*Value]bool{}
	for _, p := range f.Params {
		defined[p] = true
	}
	for i, n := range f.Nodes {
		if err := Try(func() { verifyNode(n, defined, done) }); err != nil {
			panic(&Error{fmt.Errorf("%s, node %d, from %v: %w", Name(n.Op), i, n.Origin, err)})
		}
	}
	for i, r := range f.Results {
		require(defined[r], "result %d is not defined in its function", i)
	}
}

func verifyNode(n *Node, defined map[*Value]bool, done map[*Func]bool) {
	for i, a := range n.Args {
		require(defined[a], "operand %d is not defined before its use", i)
	}
	for _, inner := range Funcs(n.Op) {
		verify(inner, done)
	}
	requireTypes("the results", Types(n.Results), inferTypes(n.Op, n.Args))
	if launch, ok := n.Op.(Launch); ok {
		for i, p := range launch.Func.Params {
			require(p.Const == n.Args[i].Const, "operand %d and its parameter disagree on being a weight", i)
		}
	}
	for _, r := range n.Results {
		require(r.Def == n && !defined[r], "a result belongs to another node")
		defined[r] = true
	}
}
