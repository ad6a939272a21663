package eval

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"modelc.dev/modelc/ir"
)

// A cell is one element, widened to 64 bits: the bits of a float64, an integer extended as its type says,
// or 0 or 1 for a Bool.
type cell uint64

func floatCell(x float64) cell { return cell(math.Float64bits(x)) }

func (c cell) float() float64 { return math.Float64frombits(uint64(c)) }

func boolCell(b bool) cell {
	if b {
		return 1
	}
	return 0
}

var le = binary.LittleEndian

// get returns element i of a's memory.
func (a *array) get(i int64) cell {
	switch a.dtype {
	case ir.Bool:
		return boolCell(a.data[i] != 0)
	case ir.I8:
		return cell(int8(a.data[i]))
	case ir.U8:
		return cell(a.data[i])
	case ir.I16:
		return cell(int16(le.Uint16(a.data[2*i:])))
	case ir.U16:
		return cell(le.Uint16(a.data[2*i:]))
	case ir.I32:
		return cell(int32(le.Uint32(a.data[4*i:])))
	case ir.U32:
		return cell(le.Uint32(a.data[4*i:]))
	case ir.F16:
		return floatCell(float64(float16.Frombits(le.Uint16(a.data[2*i:])).Float32()))
	case ir.BF16:
		return floatCell(float64(math.Float32frombits(uint32(le.Uint16(a.data[2*i:])) << 16)))
	case ir.F32:
		return floatCell(float64(math.Float32frombits(le.Uint32(a.data[4*i:]))))
	default:
		return cell(le.Uint64(a.data[8*i:]))
	}
}

// set rounds or wraps c into element i of a's memory.
func (a *array) set(i int64, c cell) {
	switch a.dtype {
	case ir.Bool, ir.I8, ir.U8:
		a.data[i] = byte(c)
	case ir.I16, ir.U16:
		le.PutUint16(a.data[2*i:], uint16(c))
	case ir.I32, ir.U32:
		le.PutUint32(a.data[4*i:], uint32(c))
	case ir.F16:
		le.PutUint16(a.data[2*i:], float16.Fromfloat32(roundToOdd(c.float())).Bits())
	case ir.BF16:
		le.PutUint16(a.data[2*i:], bfloat16(roundToOdd(c.float())))
	case ir.F32:
		le.PutUint32(a.data[4*i:], math.Float32bits(float32(c.float())))
	default:
		le.PutUint64(a.data[8*i:], uint64(c))
	}
}

// load gets elements at, at+step, ... of a's memory. F32, the type of nearly all weights, has its own loop.
func (a *array) load(cells []cell, at, step int64) {
	if a.dtype == ir.F32 {
		words := elementsOf[[4]byte](a.data)
		for i := range cells {
			cells[i] = floatCell(float64(math.Float32frombits(le.Uint32(words[at][:]))))
			at += step
		}
		return
	}
	for i := range cells {
		cells[i] = a.get(at + int64(i)*step)
	}
}

// store sets consecutive elements of a's memory.
func (a *array) store(cells []cell, at int64) {
	if a.dtype == ir.F32 {
		words := elementsOf[[4]byte](a.data)[at:][:len(cells)]
		for i, c := range cells {
			le.PutUint32(words[i][:], math.Float32bits(float32(c.float())))
		}
		return
	}
	for i, c := range cells {
		a.set(at+int64(i), c)
	}
}

// roundToOdd narrows x so that rounding it again, to a still narrower type, equals rounding x once:
// an inexact result is the neighbour whose last bit is set.
func roundToOdd(x float64) float32 {
	nearest := float32(x)
	bits := math.Float32bits(nearest)
	switch {
	case bits&1 != 0:
	case math.Abs(float64(nearest)) > math.Abs(x):
		bits--
	case math.Abs(float64(nearest)) < math.Abs(x):
		bits++
	}
	return math.Float32frombits(bits)
}

// bfloat16 rounds x to its upper half, ties to even.
func bfloat16(x float32) uint16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | 0x40 // the payload may have been all in the lower half
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// conversion returns Cast's formula.
func conversion(from, to ir.DType) formula {
	switch {
	case to == ir.Bool && from.IsFloat():
		return func(x, _, _ cell) cell { return boolCell(x.float() != 0) }
	case to == ir.Bool:
		return func(x, _, _ cell) cell { return boolCell(x != 0) }
	case from.IsFloat() == to.IsFloat():
		return func(x, _, _ cell) cell { return x }
	case from.IsFloat():
		return saturation(to)
	}
	return func(x, _, _ cell) cell {
		if from.IsSigned() && int64(x) < 0 {
			return floatCell(-widen(uint64(-x), to))
		}
		return floatCell(widen(uint64(x), to))
	}
}

// widen returns the float64 that stands for k on its way to the floating-point type to.
func widen(k uint64, to ir.DType) float64 {
	const lost = 1<<11 - 1 // the bits that a float64 may have no room for
	if to != ir.F64 && k >= 1<<53 && k&lost != 0 {
		k = k&^lost | (lost + 1) // as in roundToOdd
	}
	return float64(k)
}

// saturation returns the formula that casts floats to the integer type to.
func saturation(to ir.DType) formula {
	least, most := ir.Max.Identity(to).Int, uint64(ir.Min.Identity(to).Int)
	return func(c, _, _ cell) cell {
		switch x := c.float(); {
		case math.IsNaN(x):
			return 0
		case x <= float64(least):
			return cell(least)
		case x >= float64(most):
			return cell(most)
		case x < 0:
			return cell(int64(x))
		default:
			return cell(uint64(x))
		}
	}
}
