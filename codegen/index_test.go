package codegen_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/codegen"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/irtest"
)

func TestMain(m *testing.M) { irtest.Main(m) }

// grouped multiplies runs of the factors into a shape.
func grouped(t *rapid.T, factors []int64) ir.Shape {
	dims := []int64{1}
	for _, f := range factors {
		if rapid.Bool().Draw(t, "new axis") {
			dims = append(dims, 1)
		}
		dims[len(dims)-1] *= f
	}
	return ir.Fixed(dims...)
}

func TestReshapeKeepsTheOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		factors := rapid.SliceOfN(rapid.Int64Range(1, 8), 1, 6).Draw(t, "factors")
		from, to := grouped(t, factors), grouped(t, rapid.Permutation(factors).Draw(t, "order"))
		space := codegen.NewSpace(0)
		x := space.Vars(from)
		y := space.Reshape(x, from, to)
		if x.Offset(from) != y.Offset(to) {
			t.Fatalf("%v in %v became %v in %v", x, from, y, to)
		}
		var point []int64
		for _, d := range from.Eval(nil) {
			point = append(point, rapid.Int64Range(0, d-1).Draw(t, "position"))
		}
		for axis, i := range ir.Shape(y).Eval(point) {
			if i < 0 || i >= to[axis].Eval(nil) {
				t.Fatalf("at %v, %v is outside %v", point, y, to)
			}
		}
	})
}

func TestLanesStayOutOfQuotients(t *testing.T) {
	space := codegen.NewSpace(0)
	vector, lane := space.Var("j", ir.Int(96)), space.Var("l", ir.Int(8))
	x := space.Unflatten(vector.Times(8).Add(lane), ir.Fixed(12, 64))
	if want := vector.Div(ir.Int(8)); x[0] != want {
		t.Errorf("the head is %v, want %v", x[0], want)
	}
	if stride, even := space.Stride(x[1], lane); !even || !stride.Is(1) {
		t.Errorf("lanes are not consecutive in %v", x[1])
	}
}

func TestStages(t *testing.T) {
	for name, c := range map[string]struct {
		body    string
		roots   []string
		scratch int64
	}{
		"layer norm is one pass over rows": {"%y = layer_norm %x, %v, %v, %s {axis=1}", []string{"reduce"}, 0},
		"softmax too":                      {"%e = exp %x\n%y = softmax %e {axis=1}", []string{"reduce"}, 0},
		"an epilogue goes through views":   {"%m = matmul %x, %x\n%t = transpose %m {perm=[1,0]}\n%y = add %t, %x", []string{"matmul"}, 0},
		"a value read out of step is kept": {"%m = matmul %x, %x\n%t = transpose %m {perm=[1,0]}\n%y = add %t, %m", []string{"matmul", "add"}, 1024},
		"an operand is computed once":      {"%e = exp %x\n%y = matmul %e, %x", []string{"exp", "matmul"}, 1024},
	} {
		f, err := ir.Parse("func @f(%x: f32[16,16], %v: f32[16], %s: f32[]) {\n" + c.body + "\nreturn %y\n}")
		if err != nil {
			t.Fatal(err)
		}
		p := codegen.Schedule(ir.Decompose(f, func(*ir.Node) bool { return false }), nil)
		var roots []string
		for _, stage := range p.Stages {
			roots = append(roots, ir.Name(stage.Root.Op()))
		}
		if !slices.Equal(roots, c.roots) || !p.Scratch.Is(c.scratch) {
			t.Errorf("%s: got stages %v with %v bytes of scratch, want %v with %d", name, roots, p.Scratch, c.roots, c.scratch)
		}
	}
}
