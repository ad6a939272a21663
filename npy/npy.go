// Package npy reads and writes NumPy's files: .npy, which holds one array, and .npz, a zip archive of them.
// It takes every version of the format, either byte order and either axis order, for the element types that
// NumPy and the IR share.
package npy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// Read reads one array in the .npy format. Its memory grows with the bytes that arrive, whatever the header claims.
func Read(r io.Reader) (ir.Tensor, error) {
	h, err := readHeader(r)
	if err != nil {
		return ir.Tensor{}, err
	}
	t := ir.Tensor{DType: h.dtype, Shape: h.shape}
	size, _ := t.Type().Bytes().Const()
	if t.Data, err = readData(r, size); err != nil {
		return ir.Tensor{}, fmt.Errorf("reading the %d bytes of %v: %w", size, t.Type(), err)
	}
	if h.bigEndian {
		for element := range slices.Chunk(t.Data, int(t.DType.Size())) {
			slices.Reverse(element)
		}
	}
	if t.DType == ir.Bool { // NumPy takes any byte but 0 as true
		for i, b := range t.Data {
			t.Data[i] = min(b, 1)
		}
	}
	if h.fortranOrder {
		return fromColumnMajor(t)
	}
	return t, nil
}

func readData(r io.Reader, size int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, size))
	if err == nil && int64(len(data)) < size {
		err = fmt.Errorf("the file ends after %d of them", len(data))
	}
	return data, err
}

func fromColumnMajor(t ir.Tensor) (ir.Tensor, error) {
	reversed := ir.Axes(0, len(t.Shape))
	slices.Reverse(reversed)
	t.Shape = ir.Permute(t.Shape, reversed)
	var b ir.Builder
	results, err := eval.Run(b.Func(b.Transpose(b.Param(t.Type()), reversed...)), []ir.Tensor{t})
	if err != nil {
		return ir.Tensor{}, err
	}
	return results[0], nil
}

// Write writes t in the .npy format.
func Write(w io.Writer, t ir.Tensor) error {
	if t.DType == ir.BF16 {
		return errors.New("NumPy has no bf16 type")
	}
	if size, _ := t.Type().Bytes().Const(); size != int64(len(t.Data)) {
		return fmt.Errorf("%v needs %d bytes, not %d", t.Type(), size, len(t.Data))
	}
	_, err := io.Copy(w, io.MultiReader(bytes.NewReader(formatHeader(t)), bytes.NewReader(t.Data)))
	return err
}
