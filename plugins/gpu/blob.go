package gpu

import (
	"encoding/binary"

	"modelc.dev/modelc/codegen/cuda"
	"modelc.dev/modelc/ir"
)

// This file mirrors driver/blob.h, which says what each field means.

// The ops between these two are the values of ir.DimOp.
const (
	opConstant = 0
	opSize     = int64(ir.DimMax) + 1
)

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

// dim adds an expression and returns its offset.
func (b *blob) dim(d ir.Dim) int64 {
	return ir.FoldDim(d,
		func(k int64) int64 { return b.add(words(opConstant, k, 0)) },
		func(size int) int64 { return b.add(words(opSize, int64(size), 0)) },
		func(op ir.DimOp, left, right int64) int64 { return b.add(words(int64(op), left, right)) })
}

// encode returns what the driver loads.
func encode(images []image, launches []*cuda.Launch) []byte {
	b := blob(words(0, 0, 0, 0))
	var imageTable, launchTable []int64
	for _, i := range images {
		var ptx int64
		if i.ptx {
			ptx = 1
		}
		imageTable = append(imageTable, int64(i.arch), ptx, b.add(i.code))
	}
	for _, l := range launches {
		launchTable = append(launchTable, b.add([]byte(l.Name+"\x00")), l.Threads, l.Shared, b.dim(l.Blocks))
	}
	header := words(b.add(words(imageTable...)), int64(len(images)), b.add(words(launchTable...)), int64(len(launches)))
	copy(b, header)
	return b
}
