package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
)

// declareInputs returns the names of the inputs that are left to the caller, and their types and sizes.
func declareInputs(g *graph, o importer.Options) ([]string, *sizes) {
	inputs := slices.DeleteFunc(slices.Clone(g.inputs), func(in valueInfo) bool {
		_, bound := o.Consts[in.name]
		return g.initializers[in.name] != nil && !bound
	})
	var inputNames []string
	for _, in := range inputs {
		inputNames = append(inputNames, in.name)
	}
	checkNames("--shape", "input", o.Shapes, inputNames)
	checkNames("--const", "input", o.Consts, inputNames)
	checkNames("--dim", "size", o.Dims, nameSizes(inputs))

	d := declaration{ranges: map[string]importer.Range{}, dims: map[string]ir.Dim{}}
	for _, name := range slices.Sorted(maps.Keys(o.Dims)) {
		r := o.Dims[name]
		require(0 <= r.Min && r.Min <= r.Max && r.Max <= ir.MaxElements, "--dim %q: %d..%d is not a range of sizes", name, r.Min, r.Max)
		d.ranges[name] = r
	}
	each := func(do func(in *valueInfo)) {
		for i := range inputs {
			within(func() string { return "input " + strconv.Quote(inputs[i].name) }, func() { do(&inputs[i]) })
		}
	}
	each(func(in *valueInfo) {
		require(in.isTensor, "only tensors are supported, not sequences, maps or optionals")
		if shape, ok := o.Shapes[in.name]; ok {
			d.pin(in, "--shape", shape)
		}
		if t, ok := o.Consts[in.name]; ok {
			require(t.DType == dtypeOf(in.elemType), "--const gives %v elements, but the model takes %v", t.DType, dtypeOf(in.elemType))
			d.pin(in, "--const", t.Shape)
		}
	})
	var names []string
	each(func(in *valueInfo) {
		if _, bound := o.Consts[in.name]; !bound {
			names = append(names, in.name)
			d.declare(in)
		}
	})
	return names, &d.sizes
}

// nameSizes names each open dimension that has no name after its input and axis. It returns all the names.
func nameSizes(inputs []valueInfo) []string {
	names := map[string]bool{}
	for i, in := range inputs {
		inputs[i].dims = slices.Clone(in.dims)
		for axis, d := range in.dims {
			if d.value >= 0 {
				continue
			}
			if d.name == "" || d.name == "?" { // some converters write "?" for every open dimension
				d.name = fmt.Sprintf("%s_dim%d", in.name, axis)
			}
			inputs[i].dims[axis], names[d.name] = d, true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func checkNames[T any](flag, noun string, given map[string]T, known []string) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		require(len(known) > 0, "%s names %q, but the model has no open %ss", flag, name, noun)
		require(slices.Contains(known, name), "%s names %q, but the model's %ss are %q", flag, name, noun, known)
	}
}

// A declaration collects the inputs' types.
type declaration struct {
	sizes
	ranges map[string]importer.Range
	dims   map[string]ir.Dim
}

// pin gives an input a shape, which also fixes its named sizes wherever else they appear.
func (d *declaration) pin(in *valueInfo, flag string, shape []int64) {
	require(!in.ranked || len(shape) == len(in.dims), "%s gives %d dimensions, but the model takes %d", flag, len(shape), len(in.dims))
	if !in.ranked {
		in.ranked = true
		for _, k := range shape {
			in.dims = append(in.dims, dimension{value: k})
		}
	}
	for axis, k := range shape {
		require(k >= 0, "%s gives axis %d a negative size", flag, axis)
		dim := in.dims[axis]
		if dim.value >= 0 {
			require(k == dim.value, "%s gives axis %d the size %d, but the model fixes it at %d", flag, axis, k, dim.value)
			continue
		}
		r, limited := d.ranges[dim.name]
		require(!limited || r.Min <= k && k <= r.Max, "%s makes %q %d, but another option makes it %d..%d", flag, dim.name, k, r.Min, r.Max)
		d.ranges[dim.name] = importer.Range{Min: k, Max: k}
	}
}

func (d *declaration) declare(in *valueInfo) {
	t := ir.Type{DType: dtypeOf(in.elemType)}
	require(in.ranked, "the model does not give its shape; give one with --shape")
	for _, dim := range in.dims {
		t.Shape = append(t.Shape, d.dim(dim))
	}
	d.inputs = append(d.inputs, new(ir.Builder).Param(t).Type) // the builder checks the shape's limits
}

func (d *declaration) dim(dim dimension) ir.Dim {
	if dim.value >= 0 {
		return ir.Int(dim.value)
	}
	r, limited := d.ranges[dim.name]
	if !limited {
		r.Max = ir.MaxElements
	}
	if r.Min == r.Max {
		return ir.Int(r.Min)
	}
	if _, seen := d.dims[dim.name]; !seen {
		d.dims[dim.name] = ir.Sym(len(d.list))
		d.list = append(d.list, ir.Size{Name: dim.name, Min: r.Min, Max: r.Max})
	}
	return d.dims[dim.name]
}
