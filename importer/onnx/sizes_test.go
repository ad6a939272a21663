package onnx_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

type (
	dims   = map[string]importer.Range
	shapes = map[string][]int64
	consts = map[string]ir.Tensor
)

// signature prints the sizes, the parameters' types and the results' types.
func signature(m *ir.Module) string {
	var sizes []string
	for _, s := range m.Sizes {
		text := fmt.Sprint(s.Name, "=", s.Min, "..")
		if s.Max != ir.MaxElements {
			text += fmt.Sprint(s.Max)
		}
		sizes = append(sizes, text)
	}
	f := m.Entries[0].Func
	return fmt.Sprint(sizes, ir.Types(f.Params), ir.Types(f.Results))
}

func wantSignature(t *testing.T, m *ir.Module, want string) {
	t.Helper()
	if got := signature(m); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func twoInputs() model {
	return model{Graph: graph{Inputs: list(input("a", ir.F32, "batch", 3), input("b", ir.F32, "batch", nil)), Outputs: list("b")}}
}

func TestOptions(t *testing.T) {
	for want, o := range map[string]importer.Options{
		"[batch=0.. b_dim1=0..] [f32[s0,3] f32[s0,s1]] [f32[s0,s1]]": {},
		"[b_dim1=1..8] [f32[2,3] f32[2,s0]] [f32[2,s0]]":             {Dims: dims{"batch": {Min: 2, Max: 2}, "b_dim1": {Min: 1, Max: 8}}},
		"[] [f32[0,3] f32[0,5]] [f32[0,5]]":                          {Shapes: shapes{"b": {0, 5}}},
		"[] [f32[4,3]] [f32[4,1]]":                                   {Consts: consts{"b": counting(4, 1)}},
	} {
		wantSignature(t, mustImport(t, twoInputs(), o), want)
	}
	for want, o := range map[string]importer.Options{
		`--dim names "seq", but the model's sizes are ["b_dim1" "batch"]`: {Dims: dims{"seq": {}}},
		`--shape names "c", but the model's inputs are ["a" "b"]`:         {Shapes: shapes{"c": nil}},
		`--const names "c", but the model's inputs are ["a" "b"]`:         {Consts: consts{"c": floats()}},
		"5..2 is not a range":                                 {Dims: dims{"batch": {Min: 5, Max: 2}}},
		`input "a": --shape gives 1 dimensions`:               {Shapes: shapes{"a": {1}}},
		"axis 1 the size 4, but the model fixes it at 3":      {Shapes: shapes{"a": {1, 4}}},
		`makes "batch" 2, but another option makes it 1..1`:   {Shapes: shapes{"a": {1, 3}, "b": {2, 3}}},
		"--const gives i64 elements, but the model takes f32": {Consts: consts{"a": ints(1)}},
		"over the limit of 2^40 elements":                     {Shapes: shapes{"b": {1 << 30, 1 << 30}}},
	} {
		_, err := importBytes(twoInputs().Bytes(), o)
		wantError(t, err, want)
	}

	unranked := model{Graph: graph{Inputs: list(onnxtest.Value{Name: "x", DType: ir.F32, Unranked: true}), Outputs: list("x")}}
	_, err := importBytes(unranked.Bytes(), importer.Options{})
	wantError(t, err, `input "x"`, "--shape")
	wantSignature(t, mustImport(t, unranked, importer.Options{Shapes: shapes{"x": {2, 3}}}), "[] [f32[2,3]] [f32[2,3]]")
}

// shapeChain splits heads and expands, with shapes computed as PyTorch's exporters compute them.
func shapeChain() model {
	return simple(list[any]("batch", "seq", 6),
		constant("zero", ints(0)), constant("one", scalar(ir.I64, 1)), constant("two", ints(2)), constant("open", ints(-1)),
		op("Shape", "x", "shape"), op("Gather", "shape,one", "seq"), op("Unsqueeze", "seq,zero", "seqs"),
		op("Slice", "shape,open,end", "width"), constant("end", ints(math.MaxInt64)), op("Div", "width,two", "half"),
		op("Concat", "zero,seqs,open,half", "heads", attrs{"axis": 0}), op("Reshape", "x,heads", "split"),
		op("Mul", "seqs,two", "twice"), op("Concat", "twice,open,seqs,open,open", "wanted", attrs{"axis": 0}),
		op("Shape", "wanted", "rank"), op("ConstantOfShape", "rank", "ones", attrs{"value": ints(1)}),
		op("Equal", "wanted,open", "keep"), op("Where", "keep,ones,wanted", "target"), op("Expand", "split,target", "y"))
}

func TestShapeArithmeticFolds(t *testing.T) {
	m := mustImport(t, shapeChain(), importer.Options{})
	wantSignature(t, m, "[batch=0.. seq=0..] [f32[s0,s1,6]] [f32[2*s1,s0,s1,2,3]]")
	if f := m.Entries[0].Func; len(f.Nodes) != 2 {
		t.Errorf("want only a reshape and a broadcast:\n%v", f)
	}
}

func TestOperandKnownOnlyAtRunTime(t *testing.T) {
	m := simple(list[any](4), op("Reshape", "x,target", "y"))
	m.Inputs = append(m.Inputs, input("target", ir.I64, 2))
	_, err := importBytes(m.Bytes(), importer.Options{})
	wantError(t, err, `node "y" (Reshape): input 1 ("target") must be known at build time`, "--const", "--dim")
	wantSignature(t, mustImport(t, m, importer.Options{Consts: consts{"target": ints(2, -1)}}), "[] [f32[4]] [f32[2,2]]")
}

func TestSizesAreLearned(t *testing.T) {
	positions := simple(list[any]("seq"), constant("table", counting(8)), constant("zero", ints(0)),
		op("Shape", "x", "seq"), op("Slice", "table,zero,seq", "used"), op("Add", "x,used", "y"))
	m := mustImport(t, positions, importer.Options{})
	wantSignature(t, m, "[seq=0..8] [f32[s0]] [f32[s0]]")
	wantResult(t, m, list(floats(5, 5, 5)), 5, 6, 7)

	masked := simple(list[any]("seq"), op("Concat", "past,x", "all", attrs{"axis": 0}), op("Mul", "all,mask", "y"))
	masked.Inputs = append(masked.Inputs, input("mask", ir.F32, "total"), input("past", ir.F32, "past"))
	m = mustImport(t, masked, importer.Options{})
	wantSignature(t, m, "[seq=0.. past=0..] [f32[s0] f32[s0+s1] f32[s1]] [f32[s0+s1]]")
	wantResult(t, m, list(floats(3), floats(1, 0, 2), floats(5, 6)), 5, 0, 6)

	_, err := importBytes(positions.Bytes(), importer.Options{Dims: dims{"seq": {Min: 9, Max: 20}}})
	wantError(t, err, `do not broadcast (s0 is "seq")`, "--dim")
}

// TestLearningKeepsLongInputs covers graphs whose shapes would also agree if the input had at most one element.
func TestLearningKeepsLongInputs(t *testing.T) {
	difference := func(a, b [2]int64) *ir.Module {
		return mustImport(t, simple(list[any]("n"),
			constant("a0", ints(a[0])), constant("a1", ints(a[1])), op("Slice", "x,a0,a1", "a"),
			constant("b0", ints(b[0])), constant("b1", ints(b[1])), op("Slice", "x,b0,b1", "b"),
			op("Sub", "a,b", "y")), importer.Options{})
	}
	const end = math.MaxInt64
	x := list(floats(1, 4, 9, 16))
	wantResult(t, difference([2]int64{1, end}, [2]int64{0, -1}), x, 3, 5, 7)
	wantResult(t, difference([2]int64{1, -1}, [2]int64{2, end}), x, -5, -7)
	wantResult(t, difference([2]int64{0, end}, [2]int64{0, 1}), x, 0, 3, 8, 15)
	wantResult(t, difference([2]int64{-1, end}, [2]int64{0, end}), x, 15, 12, 7, 0)
}

func TestBoundIsLearnedThroughDivision(t *testing.T) {
	m := simple(list[any]("n"), constant("five", ints(5)), constant("two", ints(2)), op("Shape", "x", "n"),
		op("Div", "n,five", "fifth"), op("Sub", "fifth,two", "length"), op("ConstantOfShape", "length", "y"))
	wantSignature(t, mustImport(t, m, importer.Options{}), "[n=10..] [f32[s0]] [f32[div(s0,5)-2]]")
}

func TestHalvesOfAnOpenAxisMakeTheWhole(t *testing.T) {
	m := mustImport(t, simple(list[any]("n"), constant("zero", ints(0)), constant("two", ints(2)), op("Shape", "x", "n"),
		op("Div", "n,two", "half"), op("Slice", "x,zero,half", "front"), op("Slice", "x,half,n", "back"),
		op("Concat", "back,front", "swapped", attrs{"axis": 0}), op("Sub", "swapped,x", "y")), importer.Options{})
	wantSignature(t, m, "[n=0..] [f32[s0]] [f32[s0]]")
	wantResult(t, m, list(floats(1, 4, 9)), 3, 5, -8)
}

func TestFloatRangeUpToASize(t *testing.T) {
	from := func(start float64) model {
		return simple(list[any]("n"), constant("start", scalar(ir.F32, start)), constant("step", scalar(ir.F32, 2)),
			op("Size", "x", "n"), op("Cast", "n", "limit", attrs{"to": 1}), op("Range", "start,limit,step", "y"))
	}
	wantResult(t, mustImport(t, from(1), importer.Options{}), list(counting(6)), 1, 3, 5)
	_, err := importBytes(from(0.5).Bytes(), importer.Options{})
	wantError(t, err, "input 0 is 0.5", "--dim")
}

// TestSliceWithOpenSize compares one import, at many sizes, with slicing as the op's text defines it.
func TestSliceWithOpenSize(t *testing.T) {
	bounds := list[int64](math.MinInt64, -4, -1, 0, 1, 3, math.MaxInt64)
	for _, step := range list[int64](1, 2, -1, -3, math.MinInt64) {
		for _, start := range bounds {
			for _, end := range bounds {
				m := mustImport(t, simple(list[any]("n"), constant("start", ints(start)), constant("end", ints(end)),
					constant("step", ints(step)), op("Slice", "x,start,end,,step", "y")), importer.Options{})
				for n := range int64(6) {
					results, err := eval.Run(m.Entries[0].Func, list(counting(n)))
					check(t, err)
					if got, want := eval.Ints(results[0]), sliced(n, start, end, step); !slices.Equal(got, want) {
						t.Errorf("%d:%d:%d of %d elements gives %v, want %v", start, end, step, n, got, want)
					}
				}
			}
		}
	}
}

func sliced(n, start, end, step int64) []int64 {
	clamp := func(bound, low, high int64) int64 {
		if bound < 0 {
			bound += n
		}
		return min(max(bound, low), high)
	}
	var taken []int64
	for i := clamp(start, 0, n); step > 0 && i < clamp(end, 0, n); i += step {
		taken = append(taken, i)
	}
	for i := clamp(start, 0, n-1); step < 0 && i > clamp(end, -1, n-1); i += step {
		taken = append(taken, i)
	}
	return taken
}
