package onnx_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx"
	"modelc.dev/modelc/ir"
)

// addWeight returns the model that adds w, of two elements, to its input.
func addWeight(w named) model {
	m := simple(list[any](2), op("Add", "x,w", "y"))
	w.Name = "w"
	m.Initializers = list(w)
	return m
}

func TestNotAModel(t *testing.T) {
	good := addWeight(named{Tensor: floats(1, 2)}).Bytes()
	for name, c := range map[string]struct{ file, want string }{
		"empty":      {"", "the file is empty"},
		"lfs":        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"},
		"zip":        {"PK\x03\x04\x00\x00\x08\x08", "PyTorch checkpoint"},
		"pickle":     {"\x80\x02\x8a\x0al\xfc\x9cF", "PyTorch checkpoint"},
		"page":       {"<!DOCTYPE html>", "HTML"},
		"text":       {"just some words", "not an ONNX model"},
		"zeros":      {string(make([]byte, 64)), "not an ONNX model"},
		"half":       {string(good[:len(good)/2]), "the file is truncated:"},
		"tail lost":  {string(good[:len(good)-4]), "names no opset"},
		"graph lost": {string(good[:2]), "holds no graph"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := importBytes([]byte(c.file), importer.Options{})
			wantError(t, err, "m.onnx: ", c.want)
		})
	}
	dir := t.TempDir()
	_, err := onnx.Import(dir, importer.Options{})
	wantError(t, err, dir, "not a regular file")
	_, err = onnx.Import(filepath.Join(dir, "absent.onnx"), importer.Options{})
	wantError(t, err, "absent.onnx", "no such file")
}

func TestTypedFields(t *testing.T) {
	packed := func(number protowire.Number, data []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), data)
	}
	minusThree := protowire.AppendVarint(nil, math.MaxUint64-2)
	loose := protowire.AppendFixed32(protowire.AppendTag(nil, 4, protowire.Fixed32Type), math.Float32bits(-3))
	for name, c := range map[string]struct {
		dtype  ir.DType
		fields []byte
	}{
		"packed floats": {ir.F32, packed(4, floats(-3, 5).Data)},
		"mixed floats":  {ir.F32, append(loose, packed(4, floats(5).Data)...)},
		"doubles":       {ir.F64, packed(10, append(scalar(ir.F64, -3).Data, scalar(ir.F64, 5).Data...))},
		"int64":         {ir.I64, packed(7, append(minusThree, 5))},
		"int8":          {ir.I8, packed(5, append(minusThree, 5))},
		"float16 bits":  {ir.F16, packed(5, protowire.AppendVarint(protowire.AppendVarint(nil, 0xc200), 0x4500))},
	} {
		t.Run(name, func(t *testing.T) {
			w := named{Name: "w", Tensor: ir.Tensor{DType: c.dtype, Shape: list[int64](2)}, Fields: c.fields}
			m := model{Graph: graph{Initializers: list(w), Outputs: list("w")}}
			wantResult(t, mustImport(t, m, importer.Options{}), nil, -3, 5)
		})
	}
	short := floats(1, 2)
	short.Data = short.Data[:4]
	_, err := importBytes(addWeight(named{Tensor: short}).Bytes(), importer.Options{})
	wantError(t, err, `tensor "w"`, "needs 8 bytes of data, but has 4")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestExternalDataPast4GiBBehindLinks(t *testing.T) {
	blobs, snapshot := t.TempDir(), t.TempDir()
	w := named{Tensor: floats(10, 20), Location: "model.data", Offset: 5 << 30}
	data, err := os.Create(filepath.Join(blobs, "b")) // sparse
	check(t, err)
	_, err = data.WriteAt(w.Data, w.Offset)
	check(t, err)
	check(t, data.Close())
	path := filepath.Join(snapshot, "model.onnx")
	check(t, os.Symlink(addWeight(w).Write(t, filepath.Join(blobs, "a")), path))
	check(t, os.Symlink(data.Name(), filepath.Join(snapshot, w.Location)))

	m, err := onnx.Import(path, importer.Options{})
	check(t, err)
	wantResult(t, m, list(floats(1, 2)), 11, 22)
}

func TestBadExternalData(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "model")
	check(t, os.Mkdir(dir, 0o755))
	for _, d := range list(root, dir) {
		check(t, os.WriteFile(filepath.Join(d, "data"), floats(1, 2).Data, 0o644))
	}
	for name, c := range map[string]struct {
		location string
		offset   int64
		want     string
	}{
		"absolute": {filepath.Join(root, "data"), 0, "is refused"},
		"climbing": {"../data", 0, "is refused"},
		"detour":   {"link/../data", 0, "is refused"},
		"missing":  {"absent", 0, `cannot open its external data "absent"`},
		"short":    {"data", 4, `"data" is too short: it has 8 bytes`},
		"far":      {"data", math.MaxInt64, "too short"},
		"negative": {"data", -4, "not a count of bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			m := addWeight(named{Tensor: floats(1, 2), Location: c.location, Offset: c.offset})
			_, err := onnx.Import(m.Write(t, filepath.Join(dir, "m.onnx")), importer.Options{})
			wantError(t, err, "m.onnx", `tensor "w"`, c.want)
		})
	}
}

// A countingFile counts what is read from it.
type countingFile struct {
	importer.File
	reads, bytes int
}

func (f *countingFile) ReadAt(p []byte, offset int64) (int, error) {
	f.reads, f.bytes = f.reads+1, f.bytes+len(p)
	return f.File.ReadAt(p, offset)
}

func TestWeightsAreNotRead(t *testing.T) {
	const layers, width = 50, 1 << 16
	m := simple(list[any](width))
	weight, last := counting(width), "x"
	for i := range layers {
		w, sum := "w"+strconv.Itoa(i), "sum"+strconv.Itoa(i)
		m.Initializers = append(m.Initializers, named{Name: w, Tensor: weight})
		m.Nodes, last = append(m.Nodes, op("Add", last+","+w, sum)), sum
	}
	m.Outputs = list(last)
	file := &countingFile{File: bytes.NewReader(m.Bytes())}
	_, err := onnx.Import("m.onnx", importer.Options{Open: func(string) (importer.File, error) { return file, nil }})
	check(t, err)
	if file.reads > layers+10 || int64(file.bytes) > file.Size()/100 {
		t.Errorf("%d reads took %d of the file's %d bytes", file.reads, file.bytes, file.Size())
	}
}

func TestDamagedFilesNeverPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, m := range list(shapeChain(), branching(), looping(), calling(), convolutional()) {
		file := m.Bytes()
		mustImport(t, m, importer.Options{})
		for n := range file {
			if _, err := importBytes(file[:n], importer.Options{}); err == nil && m.Functions == nil {
				t.Errorf("%d of %d bytes were imported", n, len(file))
			}
		}
		for range 1500 {
			damaged := bytes.Clone(file)
			for range 1 + random.IntN(2) {
				damaged[random.IntN(len(file))] = list(byte(random.Uint32()), byte(random.IntN(8)), 0xff)[random.IntN(3)]
			}
			if module, err := importBytes(damaged, importer.Options{}); err == nil {
				check(t, ir.Verify(module.Entries[0].Func))
			}
		}
	}
}
