package ir_test

import (
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/ir"
)

func TestVerifyFindsDamage(t *testing.T) {
	const text = `func @0(%x: f32[2], %w: weight f32[2]) {
		%y = add %x, %w
		return %y }
	func @1(%x: f32[2]) {
		%w = weight {type=f32[2]}
		%y = launch %x, %w {func=@0}
		%z = neg %y
		return %z }`
	kernel := func(f *ir.Func) *ir.Func { return f.Nodes[1].Op.(ir.Launch).Func }
	if err := ir.Verify(parse(t, text)); err != nil {
		t.Fatal(err)
	}
	for want, damage := range map[string]func(f *ir.Func){
		`neg, node 0, from node "minus" (Neg): operand 0 is not defined before its use`: func(f *ir.Func) { slices.Reverse(f.Nodes) },

		"result 0 is not defined in its function":                  func(f *ir.Func) { f.Nodes = f.Nodes[:2] },
		"the results are [f32[3]], not [f32[2]]":                   func(f *ir.Func) { f.Results[0].Type = f32(3) },
		"is not defined on f32":                                    func(f *ir.Func) { f.Nodes[2].Op = ir.Not },
		"a result belongs to another node":                         func(f *ir.Func) { f.Nodes = append(f.Nodes, f.Nodes[2]) },
		"operand 1 and its parameter disagree on being a weight":   func(f *ir.Func) { f.Nodes[1].Args[1] = f.Params[0] },
		"add, node 0, from a generated node: operand 0 is not def": func(f *ir.Func) { kernel(f).Nodes[0].Args[0] = f.Params[0] },
	} {
		f := parse(t, text)
		f.Nodes[2].Origin = &ir.Origin{Name: "minus", Op: "Neg"}
		damage(f)
		if err := ir.Verify(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
