package host

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
)

func TestEdgesPassThroughBranchesAndAliases(t *testing.T) {
	t.Setenv("MODELC_PLUGIN_PATH", testenv.Bin(t))
	t.Setenv("MODELC_CACHE_DIR", t.TempDir())
	f, err := ir.Parse(`func @0(%0: f32[4]) {
  %1 = neg %0 : f32[4]
  return %1
}
func @1(%0: f32[4]) {
  %1 = abs %0 : f32[4]
  return %1
}
func @2(%0: bool[], %1: f32[4]) {
  %2 = exp %1 : f32[4]
  %3 = if %0, %2 {then=@0 else=@1} : f32[4]
  %4 = tanh %3 : f32[4]
  %5 = reshape %4 {shape=[2,2]} : f32[2,2]
  return %5
}
`)
	if err != nil {
		t.Fatal(err)
	}
	entry := &ir.Entry{Name: "main", Inputs: []string{"c", "x"}, Outputs: []string{"y"}, Func: f}
	r, err := Plan(t.Context(), Options{Module: &ir.Module{Entries: []*ir.Entry{entry}}}, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, p := range r.Partitions {
		got = append(got, fmt.Sprint(p.Ops, p.After, p.Reads, p.Writes))
	}
	if diff := cmp.Diff([]string{"[exp] [] [x] []", "[neg] [0] [] []", "[abs] [0] [] []", "[tanh] [1 2] [c] [y]"}, got); diff != "" {
		t.Error(diff)
	}
}
