package gpu

import (
	"encoding/binary"
	"fmt"
	"slices"

	"modelc.dev/modelc/codegen/cuda"
	"modelc.dev/modelc/ir"
)

// This file mirrors driver/blob.h, which says what each field means.

const (
	stepLaunch = iota
	stepMatmul
)

// The instructions between opConstant and opSize are the values of ir.DimOp.
const (
	opConstant int64 = 0
	opSize           = int64(ir.DimMax) + iota
	opOperand
	opScratch
)

var matmulTypes = []ir.DType{ir.F32, ir.F16, ir.BF16}

// An image is the code of a partition for one architecture.
type image struct {
	arch int
	ptx  bool
	code []byte
}

type blob []byte

// add appends data, aligned as ELF wants, and returns its offset.
func (b *blob) add(data []byte) int64 {
	const alignment = 16
	*b = append(*b, make([]byte, -len(*b)&(alignment-1))...)
	*b = append(*b, data...)
	return int64(len(*b) - len(data))
}

func words(numbers ...int64) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, numbers) // fails only for other types
	return data
}

func flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// encode returns what the driver loads.
func encode(images []image, steps []cuda.Step) ([]byte, error) {
	b := blob(words(0, 0, 0, 0))
	var imageTable, stepTable []int64
	for _, i := range images {
		imageTable = append(imageTable, int64(i.arch), flag(i.ptx), b.add(i.code))
	}
	for _, step := range steps {
		var p program
		switch s := step.(type) {
		case *cuda.Launch:
			stepTable = append(stepTable, stepLaunch, b.add([]byte(s.Name+"\x00")), s.Threads, s.Shared)
			p.dims(s.Blocks)
		case *cuda.Matmul:
			in, out := slices.Index(matmulTypes, s.In), slices.Index(matmulTypes, s.Out)
			if in < 0 || out < 0 {
				return nil, fmt.Errorf("the driver has no matmul from %v to %v", s.In, s.Out)
			}
			stepTable = append(stepTable, stepMatmul, 0, 0, 0)
			p.dims(s.M, s.N, s.K, ir.Int(flag(s.Transposed)), ir.Int(int64(in)), ir.Int(int64(out)))
			p.places(s.Left, s.Right, s.Bias, s.Result)
		default:
			return nil, fmt.Errorf("the driver has no step %T", step)
		}
		stepTable = append(stepTable, b.add(words(p.code...)), int64(len(p.code)/2), p.depth)
	}
	header := words(b.add(words(imageTable...)), int64(len(images)), b.add(words(stepTable...)), int64(len(steps)))
	copy(b, header)
	return b, nil
}

// A program is postfix code that leaves a step's numbers on a stack.
type program struct {
	code          []int64
	height, depth int64
}

func (p *program) push(op, argument int64) {
	p.code = append(p.code, op, argument)
	p.height++
	p.depth = max(p.depth, p.height)
}

func (p *program) apply(op ir.DimOp) {
	p.code = append(p.code, int64(op), 0)
	p.height--
}

func (p *program) dims(dims ...ir.Dim) {
	for _, d := range dims {
		ir.FoldDim(d,
			func(k int64) any { p.push(opConstant, k); return nil },
			func(size int) any { p.push(opSize, int64(size)); return nil },
			func(op ir.DimOp, _, _ any) any { p.apply(op); return nil })
	}
}

func (p *program) places(places ...cuda.Place) {
	for _, place := range places {
		if place.Operand >= 0 {
			p.push(opOperand, int64(place.Operand))
			continue
		}
		p.push(opScratch, 0)
		p.dims(place.Offset)
		p.apply(ir.DimAdd)
	}
}
