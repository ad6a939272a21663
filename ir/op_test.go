package ir_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/ir"
)

// infer returns the type that op, in the text form, gives for operands of the listed types, or its error.
func infer(op, types string) string {
	var params, names []string
	for i, t := range strings.Fields(types) {
		names = append(names, fmt.Sprint("%", i))
		params = append(params, names[i]+": "+t)
	}
	name, attributes, _ := strings.Cut(op, " ")
	f, err := ir.Parse(fmt.Sprintf(`func @same(%%x: f32[2,2]) { return %%x }
		func @flip(%%x: f32[2,2]) { %%y = transpose %%x {perm=[1,0]}
			return %%y }
		func @test(%%x: f32[2,2]) { %%y = lt %%x, %%x
			return %%y }
		func @row(%%x: f32[s0,s1]) { return %%x }
		func @0(%s) { %%r = %s %s %s
			return %%r }`, strings.Join(params, ","), name, strings.Join(names, ","), attributes))
	if err != nil {
		return strings.TrimPrefix(err.Error(), "line 7: ")
	}
	return f.Results[0].String()
}

func TestTypesAndErrors(t *testing.T) {
	const window = " strides=[2] dilations=[2] low=[1] high=[0]}"
	for _, c := range [][3]string{
		{"add", "f32[s0,1] f32[1,3]", "f32[s0,3]"},
		{"lt", "i8[] i8[0]", "bool[0]"},
		{"add", "f32[2]", "add: takes 2 operands, not 1"},
		{"add", "f32[2] i64[2]", "add: operands f32[2] and i64[2] have different element types"},
		{"add", "f32[s0] f32[s1]", "add: shapes [s0] and [s1] do not broadcast"},
		{"add", "f32[2] f32[2,2]", "add: shapes [2] and [2,2] have different ranks"},
		{"exp", "i32[2]", "exp: is not defined on i32"},
		{"select", "u8[] f32[] f32[]", "select: the condition is u8, not bool"},
		{"cast", "f32[]", "cast: element type 0 does not exist"},
		{"neg", "f32[-1]", "shape [-1] has a negative dimension"},
		{"broadcast {shape=[1048576,1048577]}", "f32[1,1]", "broadcast: shape [1048576,1048577] is over the limit of 2^40 elements"},
		{"weight {type=f32[s0]}", "", "weight: a weight needs a fixed shape, not [s0]"},

		{"reshape {shape=[2*s0,3]}", "f32[s0,6]", "f32[2*s0,3]"},
		{"reshape {shape=[5]}", "f32[2,3]", "reshape: cannot reshape [2,3] to [5]"},
		{"transpose {perm=[1,2,0]}", "f32[2,3,4]", "f32[3,4,2]"},
		{"transpose {perm=[0,0]}", "f32[2,3]", "transpose: [0 0] is not a permutation of the axes of f32[2,3]"},
		{"broadcast {shape=[1]}", "f32[2]", "broadcast: cannot broadcast [2] to [1]"},
		{"slice {start=[4] step=[-2] shape=[3]}", "f32[5]", "f32[3]"},
		{"slice {start=[9] step=[1] shape=[0]}", "f32[5]", "f32[0]"},
		{"slice {start=[3] step=[-2] shape=[3]}", "f32[5]", "slice: index -1 is outside axis 0 of f32[5]"},
		{"slice {start=[s0] step=[1] shape=[1]}", "f32[s0]", "slice: index s0 is outside axis 0 of f32[s0]"},
		{"slice {start=[0] step=[0] shape=[1]}", "f32[5]", "slice: has a step of 0"},
		{"pad {low=[1] high=[s1]}", "f32[s0] f32[]", "f32[s0+s1+1]"},
		{"pad {low=[-1] high=[0]}", "f32[2] f32[]", "pad: has a negative amount"},
		{"concat {axis=1}", "f32[2,s0] f32[2,1]", "f32[2,s0+1]"},
		{"concat {axis=1}", "f32[2,2] f32[3,2]", "concat: shapes [2,2] and [3,2] differ outside axis 1"},
		{"gather {axis=1}", "f32[2,3,4] i64[5,6]", "f32[2,5,6,4]"},
		{"gather", "f32[2] i32[]", "gather: indices are i32, not i64"},
		{"scatter", "f32[4,2] i64[3] f32[4,2]", "scatter: updates f32[4,2] do not fit f32[4,2] at indices i64[3]"},

		{"reduce {combine=max axes=[0,2]}", "f32[2,3,s0]", "f32[1,3,1]"},
		{"reduce {combine=add axes=[1,0]}", "f32[2,3]", "reduce: axes [1 0] repeat or do not ascend"},
		{"reduce {combine=sub axes=[0]}", "f32[2]", "reduce: combines only with add, mul, min or max"},
		{"pool {combine=max size=[3]" + window, "f32[1,s0,4]", "f32[1,div(s0,2)-1,4]"},
		{"pool {combine=max size=[0]" + window, "f32[1,9,4]", "pool: a window size, stride or dilation of 0 is out of range"},
		{"conv {groups=2" + window, "f32[1,10,4] f32[3,2,6] f32[6]", "f32[1,4,6]"},
		{"conv {groups=1" + window, "f32[1,10,4] f32[3,2,6] f32[6]", "conv: a filter of 2 x 6 channels in 1 groups does not fit an input of 4 channels"},
		{"matmul", "f32[1,2,s0] f32[5,s0,3]", "f32[5,2,3]"},
		{"matmul", "f32[2,3] f32[2,3]", "matmul: cannot multiply [2,3] by [2,3]"},
		{"sort", "f32[]", "sort: axis 0 is out of range for f32[]"},
		{"softmax {axis=-1}", "f32[2]", "softmax: axis -1 is out of range for f32[2]"},
		{"linear", "f32[s0,3] f32[3,4] f32[3]", "linear: bias f32[3] does not fit f32[3,4]"},
		{"layer_norm", "f32[2] f32[2] f32[2] f32[1]", "layer_norm: scale, bias and epsilon are [f32[2] f32[2] f32[1]], not [f32[2] f32[2] f32[]]"},
		{"attention {score=@same}", "f32[2,3] f32[2,3] f32[2,5]", "f32[2,5]"},
		{"attention {score=@flip}", "f32[2,3] f32[2,3] f32[2,5]", "attention: scores use transpose, which is not elementwise"},
		{"attention {score=@same}", "f32[2,3] f32[2,4] f32[2,5]", "attention: query [2,3], key [2,4] and value [2,5] do not fit"},

		{"call", "", "call: has no function"},
		{"call {func=@same}", "f32[4]", "call: the operands are [f32[4]], not [f32[2,2]]"},
		{"if {then=@same else=@same}", "bool[1] f32[2,2]", "if: the condition is not a bool scalar"},
		{"if {then=@same else=@test}", "bool[] f32[2,2]", "if: the else branch's results are [bool[2,2]], not [f32[2,2]]"},
		{"while {cond=@test body=@same}", "f32[2,2]", "while: the condition's results are [bool[2,2]], not [bool[]]"},
		{"measure {size=s0+1}", "i64[]", "measure: s0+1 is not a single size"},
		{"launch {func=@row sizes=[s1+1,s0]}", "f32[s1+1,s0]", "f32[s1+1,s0]"},
		{"launch {func=@row sizes=[2]}", "f32[2,2]", "launch: gives no value for size s1"},
	} {
		if got := infer(c[0], c[1]); got != c[2] {
			t.Errorf("%s of %s:\n got %s\nwant %s", c[0], c[1], got, c[2])
		}
	}
}

func TestWeightNeedsAllItsBytes(t *testing.T) {
	w := ir.Weight{Type: f32(3), Data: io.NewSectionReader(strings.NewReader(""), 0, 8)}
	err := ir.Try(func() { new(ir.Builder).Apply(w) })
	if want := "weight: f32[3] needs 12 bytes of data, not 8"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestSupportCovers(t *testing.T) {
	var b ir.Builder
	x := b.Param(f32(2))
	support := ir.Support{Ops: ir.Primitives(), DTypes: []ir.DType{ir.F32}}
	var got []bool
	for _, v := range []*ir.Value{b.Apply(ir.Exp, x), b.Apply(ir.Sigmoid{}, x), b.Apply(ir.Lt, x, x), b.Zeros(x.Type)} {
		got = append(got, support.Covers(v.Def))
	}
	if want := []bool{true, false, false, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
