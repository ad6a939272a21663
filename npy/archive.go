package npy

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"modelc.dev/modelc/ir"
)

const suffix = ".npy"

// ReadArchive reads the arrays of an .npz file of the given size, by name.
func ReadArchive(r io.ReaderAt, size int64) (map[string]ir.Tensor, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names are never used as paths
		return nil, fmt.Errorf("not a whole .npz file: %w", err)
	}
	arrays := make(map[string]ir.Tensor, len(archive.File))
	for _, member := range archive.File {
		name := strings.TrimSuffix(member.Name, suffix)
		if _, again := arrays[name]; again {
			return nil, fmt.Errorf("two arrays are named %q", name)
		}
		if arrays[name], err = readMember(member); err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
	}
	return arrays, nil
}

func readMember(member *zip.File) (ir.Tensor, error) {
	r, err := member.Open()
	if err != nil {
		return ir.Tensor{}, err
	}
	defer r.Close()
	t, err := Read(r)
	if err != nil {
		return ir.Tensor{}, err
	}
	// Reaching the end is what verifies the checksum.
	if extra, err := io.CopyN(io.Discard, r, 1); extra > 0 {
		return ir.Tensor{}, fmt.Errorf("there is more data than %v holds", t.Type())
	} else if !errors.Is(err, io.EOF) {
		return ir.Tensor{}, err
	}
	return t, nil
}

// WriteArchive writes an uncompressed .npz file, whose bytes follow from the arrays and their names alone.
func WriteArchive(w io.Writer, arrays map[string]ir.Tensor) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		if err := writeMember(archive, name+suffix, arrays[name]); err != nil {
			return fmt.Errorf("array %q: %w", name, err)
		}
	}
	return archive.Close()
}

func writeMember(archive *zip.Writer, name string, t ir.Tensor) error {
	// Python's zipfile cuts a name at a NUL.
	if strings.Contains(name, "\x00") || len(name) > math.MaxUint16 {
		return errors.New("an .npz file cannot hold a name that has a NUL or is 64 KiB long")
	}
	w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
	if err != nil {
		return err
	}
	return Write(w, t)
}
