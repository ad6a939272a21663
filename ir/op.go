package ir

import (
	"reflect"
	"slices"
)

// An Op is an operation with its attributes: an Elementwise constant, or a value of one of this package's op structs.
type Op interface {
	// infer checks the operands and returns the results' types.
	infer(args []Type) []Type
}

// A Class groups ops that fuse alike.
type Class uint8

// The classes.
const (
	ClassSource      Class = iota // has no operands
	ClassElementwise              // each element follows from the operands' elements at the same place
	ClassView                     // rearranges its one operand by strides
	ClassMove                     // each element is one of an operand's, chosen by a condition or an index
	ClassReduction                // combines elements along axes or windows
	ClassContraction              // matrix products and convolutions
	ClassSerial                   // elements depend on each other in an order
	ClassControl                  // is carried out by the plan, not by a backend
)

type opInfo struct {
	proto Op
	name  string
	class Class
}

var opTable = append(elementwiseOps(), []opInfo{
	{Weight{}, "weight", ClassSource},
	{Literal{}, "literal", ClassSource},
	{Sizes{}, "sizes", ClassSource},
	{Iota{}, "iota", ClassSource},
	{Cast{}, "cast", ClassElementwise},
	{CheckIndex{}, "check_index", ClassElementwise},
	{Gelu{}, "gelu", ClassElementwise},
	{Sigmoid{}, "sigmoid", ClassElementwise},
	{Reshape{}, "reshape", ClassView},
	{Transpose{}, "transpose", ClassView},
	{Broadcast{}, "broadcast", ClassView},
	{Slice{}, "slice", ClassView},
	{Pad{}, "pad", ClassMove},
	{Concat{}, "concat", ClassMove},
	{Gather{}, "gather", ClassMove},
	{Reduce{}, "reduce", ClassReduction},
	{Pool{}, "pool", ClassReduction},
	{Softmax{}, "softmax", ClassReduction},
	{LayerNorm{}, "layer_norm", ClassReduction},
	{MatMul{}, "matmul", ClassContraction},
	{Conv{}, "conv", ClassContraction},
	{Linear{}, "linear", ClassContraction},
	{Attention{}, "attention", ClassContraction},
	{Scatter{}, "scatter", ClassSerial},
	{CumSum{}, "cumsum", ClassSerial},
	{Sort{}, "sort", ClassSerial},
	{Call{}, "call", ClassControl},
	{If{}, "if", ClassControl},
	{While{}, "while", ClassControl},
	{Measure{}, "measure", ClassControl},
	{Launch{}, "launch", ClassControl},
}...)

var opsByType = func() map[reflect.Type]*opInfo {
	m := map[reflect.Type]*opInfo{}
	for i := range opTable {
		m[reflect.TypeOf(opTable[i].proto)] = &opTable[i]
	}
	return m
}()

func infoOf(op Op) *opInfo {
	if e, ok := op.(Elementwise); ok {
		return &opTable[e-1]
	}
	return opsByType[reflect.TypeOf(op)]
}

// Name returns op's name in the text form and in a backend's description.
func Name(op Op) string { return infoOf(op).name }

// ClassOf returns op's class.
func ClassOf(op Op) Class { return infoOf(op).class }

// Primitives returns the names of the ops that a backend must take in order to take every model.
func Primitives() []string {
	var names []string
	for _, info := range opTable {
		_, composite := info.proto.(Composite)
		_, weight := info.proto.(Weight)
		if !composite && !weight && info.class != ClassControl {
			names = append(names, info.name)
		}
	}
	return names
}

// MapDims returns op with change applied to each Dim among its attributes. It does not enter functions.
func MapDims(op Op, change func(Dim) Dim) Op { return mapAttrs(op, change) }

// MapFuncs returns op with change applied to each function among its attributes.
func MapFuncs(op Op, change func(*Func) *Func) Op { return mapAttrs(op, change) }

func mapAttrs[T any](op Op, change func(T) T) Op {
	if _, plain := op.(Elementwise); plain {
		return op
	}
	var visit func(v reflect.Value)
	visit = func(v reflect.Value) {
		switch target := reflect.TypeFor[T](); {
		case v.Type() == target:
			v.Set(reflect.ValueOf(change(v.Interface().(T))))
		case v.Kind() == reflect.Slice && v.Type().Elem() == target:
			items := slices.Clone(v.Convert(reflect.TypeFor[[]T]()).Interface().([]T))
			for i := range items {
				items[i] = change(items[i])
			}
			v.Set(reflect.ValueOf(items))
		case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[Dim]():
			for _, field := range v.Fields() {
				visit(field)
			}
		}
	}
	fresh := reflect.New(reflect.TypeOf(op)).Elem()
	fresh.Set(reflect.ValueOf(op))
	visit(fresh)
	return fresh.Interface().(Op)
}

// Funcs returns the functions among op's attributes.
func Funcs(op Op) []*Func {
	var funcs []*Func
	MapFuncs(op, func(f *Func) *Func { funcs = append(funcs, f); return f })
	return funcs
}

func one(dtype DType, shape Shape) []Type { return []Type{{dtype, shape}} }

func arity(args []Type, n int) {
	require(len(args) == n, "takes %d operands, not %d", n, len(args))
}

func checkAxis(axis int, t Type) {
	require(axis >= 0 && axis < t.Rank(), "axis %d is out of range for %v", axis, t)
}

// sameDType returns the element type that all of args have.
func sameDType(args ...Type) DType {
	for _, a := range args[1:] {
		require(a.DType == args[0].DType, "operands %v and %v have different element types", args[0], a)
	}
	return args[0].DType
}
