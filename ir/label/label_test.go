package label

import (
	"testing"

	"modelc.dev/modelc/ir"
)

func TestLaunchNamesTheWorkAndTheSizes(t *testing.T) {
	for body, want := range map[string]string{
		"%1 = transpose %0 {perm=[1,0]} : f32[s0,4]\n%2 = neg %1 : f32[s0,4]\nreturn %2": "neg -> f32[s1 batch,4]",
		"%1 = transpose %0 {perm=[1,0]} : f32[s0,4]\nreturn %1":                          "transpose -> f32[s1 batch,4]",
		"%1 = reshape %0 {shape=[s0,4]} : f32[s0,4]\nreturn %1":                          "copy -> f32[s1 batch,4]",
	} {
		f, err := ir.Parse("func @0(%0: f32[4,s0]) {\n" + body + "\n}\n")
		if err != nil {
			t.Fatal(err)
		}
		n := &ir.Node{Op: ir.Launch{Func: f}, Results: f.Results}
		if got := Launch(n, []ir.Size{{Name: "s1 batch"}}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
