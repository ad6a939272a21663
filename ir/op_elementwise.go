package ir

import "slices"

// Elementwise is an op without attributes that works on each element alone. Operands are scalars or have the
// result's rank, and a dimension of 1 is repeated to match the others.
//
// Floating point follows IEEE 754. Integers wrap around. No operand value is an error.
type Elementwise uint8

// The elementwise ops.
const (
	Neg Elementwise = iota + 1
	Abs
	Sign // -1, 0 or 1; NaN for NaN
	Floor
	Ceil
	Round // to nearest, ties to even
	Sqrt
	Exp
	Expm1
	Log
	Log1p
	Sin
	Cos
	Tanh
	Erf
	Not // logical on Bool, bitwise on integers, as are And, Or and Xor
	Add
	Sub
	Mul
	Div // integers round toward zero, and give 0 for a divisor of 0
	Rem // has the dividend's sign, as C's fmod and %; integers give 0 for a divisor of 0
	Pow // integers give 0 for a negative exponent, unless the base is 1 or -1
	Atan2
	Min // NaN if either operand is, as is Max
	Max
	And
	Or
	Xor
	Shl // shifts by a negative count, or by the width or more, move every bit out
	Shr // keeps the sign of signed integers
	Eq
	Ne
	Lt
	Le
	Select // (condition, if true, if false)
)

type domain func(DType) bool

func numbers(d DType) bool { return d != Bool }
func bits(d DType) bool    { return !d.IsFloat() }
func anyType(DType) bool   { return true }

var elementwise = [...]struct {
	name   string
	arity  int
	domain domain
}{
	Neg: {"neg", 1, numbers}, Abs: {"abs", 1, numbers}, Sign: {"sign", 1, numbers},
	Floor: {"floor", 1, DType.IsFloat}, Ceil: {"ceil", 1, DType.IsFloat}, Round: {"round", 1, DType.IsFloat},
	Sqrt: {"sqrt", 1, DType.IsFloat}, Exp: {"exp", 1, DType.IsFloat}, Expm1: {"expm1", 1, DType.IsFloat},
	Log: {"log", 1, DType.IsFloat}, Log1p: {"log1p", 1, DType.IsFloat},
	Sin: {"sin", 1, DType.IsFloat}, Cos: {"cos", 1, DType.IsFloat},
	Tanh: {"tanh", 1, DType.IsFloat}, Erf: {"erf", 1, DType.IsFloat},
	Not: {"not", 1, bits},
	Add: {"add", 2, numbers}, Sub: {"sub", 2, numbers}, Mul: {"mul", 2, numbers}, Div: {"div", 2, numbers},
	Rem: {"rem", 2, numbers}, Pow: {"pow", 2, numbers}, Atan2: {"atan2", 2, DType.IsFloat},
	Min: {"min", 2, anyType}, Max: {"max", 2, anyType},
	And: {"and", 2, bits}, Or: {"or", 2, bits}, Xor: {"xor", 2, bits},
	Shl: {"shl", 2, DType.IsInt}, Shr: {"shr", 2, DType.IsInt},
	Eq: {"eq", 2, anyType}, Ne: {"ne", 2, anyType}, Lt: {"lt", 2, anyType}, Le: {"le", 2, anyType},
	Select: {"select", 3, anyType},
}

func elementwiseOps() []opInfo {
	var infos []opInfo
	for op := Neg; op <= Select; op++ {
		infos = append(infos, opInfo{op, op.String(), ClassElementwise})
	}
	return infos
}

func (op Elementwise) String() string { return elementwise[op].name }

// Arity is the number of operands.
func (op Elementwise) Arity() int { return elementwise[op].arity }

// Takes reports whether op is defined on operands of type d.
func (op Elementwise) Takes(d DType) bool { return elementwise[op].domain(d) }

// Compares reports whether op is a comparison, whose result is Bool.
func (op Elementwise) Compares() bool { return op >= Eq && op <= Le }

func (op Elementwise) infer(args []Type) []Type {
	arity(args, op.Arity())
	data := args
	if op == Select {
		require(args[0].DType == Bool, "the condition is %v, not bool", args[0].DType)
		data = args[1:]
	}
	dtype := sameDType(data...)
	require(op.Takes(dtype), "is not defined on %v", dtype)
	if op.Compares() {
		dtype = Bool
	}
	var shape Shape
	for _, a := range args {
		switch {
		case len(shape) == 0:
			shape = a.Shape
		case a.Rank() > 0:
			shape = joinShapes(shape, a.Shape)
		}
	}
	return one(dtype, shape)
}

// joinShapes returns the shape that a and b, of equal rank, both broadcast to.
func joinShapes(a, b Shape) Shape {
	require(len(a) == len(b), "shapes %v and %v have different ranks", a, b)
	joined := slices.Clone(a)
	for i, d := range b {
		if a[i].Is(1) {
			joined[i] = d
		} else {
			require(d == a[i] || d.Is(1), "shapes %v and %v do not broadcast", a, b)
		}
	}
	return joined
}

// Cast converts each element. Floats become integers by rounding toward zero and saturating, with NaN as 0.
// Integers wrap into narrower ones. Whatever is not zero is true.
type Cast struct{ To DType }

func (op Cast) infer(args []Type) []Type {
	arity(args, 1)
	return one(op.To, args[0].Shape)
}

// CheckIndex maps I64 indices in [-Len, Len) to [0, Len), counting negative ones from the end.
// Any other index makes the run fail.
type CheckIndex struct{ Len Dim }

func (op CheckIndex) infer(args []Type) []Type {
	arity(args, 1)
	require(args[0].DType == I64, "indices are %v, not i64", args[0].DType)
	return args
}
