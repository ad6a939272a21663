package npy_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/npy"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(a, b ir.Tensor) bool { return a.Type().Equal(b.Type()) && bytes.Equal(a.Data, b.Data) }

// counting returns the tensor of 0, 1, 2, ...
func counting(dtype ir.DType, shape ...int64) ir.Tensor {
	values := make([]int64, ir.Fixed(shape...).Elements().Eval(nil))
	for i := range values {
		values[i] = int64(i)
	}
	return eval.FromInts(dtype, shape, values)
}

// examples has every element type, awkward shapes and awkward names.
func examples() map[string]ir.Tensor {
	arrays := map[string]ir.Tensor{"scalar": counting(ir.F32), "vector": counting(ir.I64, 5), "empty": counting(ir.F64, 3, 0)}
	for dtype := ir.Bool; dtype <= ir.F64; dtype++ {
		if dtype != ir.BF16 {
			arrays[dtype.String()] = counting(dtype, 2, 3, 4)
		}
	}
	for i, name := range []string{"", "x:0", "/a/b", "../up", "dir/", `back\slash`, "a.npy", "größe 数", "*/\n</script>"} {
		arrays[name] = counting(ir.U8, int64(i))
	}
	return arrays
}

func checkArchive(t *testing.T, data []byte) {
	t.Helper()
	got, err := npy.ReadArchive(bytes.NewReader(data), int64(len(data)))
	check(t, err)
	if len(got) != len(examples()) {
		t.Errorf("got %d arrays, want %d", len(got), len(examples()))
	}
	for name, want := range examples() {
		if !equal(got[name], want) {
			t.Errorf("%q is %v, want %v", name, got[name], want)
		}
	}
}

func TestArchiveRoundTrip(t *testing.T) {
	var first, second bytes.Buffer
	check(t, npy.WriteArchive(&first, examples()))
	check(t, npy.WriteArchive(&second, examples()))
	checkArchive(t, first.Bytes())
	if !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Error("equal arrays gave different files")
	}
}

// NumPy checks our archive, then writes its arrays back in each of its own ways.
const script = `
import zipfile
import numpy as np

arrays = dict(np.load("ours.npz"))
for name, a in arrays.items():
    assert np.array_equal(a, np.arange(a.size).reshape(a.shape).astype(a.dtype)), name
np.savez("plain.npz", **arrays)
np.savez_compressed("compressed.npz", **arrays)
np.savez("fortran.npz", **{k: a.copy(order="F") for k, a in arrays.items()})
np.savez("big.npz", **{k: a.astype(a.dtype.newbyteorder(">"), order="F") for k, a in arrays.items()})
for major in (2, 3):
    with zipfile.ZipFile(f"version{major}.npz", "w") as archive:
        for name, a in arrays.items():
            with archive.open(name + ".npy", "w") as member:
                np.lib.format.write_array(member, a, version=(major, 0))
`

func TestAgainstNumPy(t *testing.T) {
	python := exec.CommandContext(t.Context(), testenv.Python(t), "-c", script)
	python.Dir = t.TempDir()
	var ours bytes.Buffer
	check(t, npy.WriteArchive(&ours, examples()))
	check(t, os.WriteFile(filepath.Join(python.Dir, "ours.npz"), ours.Bytes(), 0o666))
	if output, err := python.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, name := range []string{"plain", "compressed", "fortran", "big", "version2", "version3"} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(python.Dir, name+".npz"))
			check(t, err)
			checkArchive(t, data)
		})
	}
}

func file(header, data string) string {
	return string(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header)))) + header + data
}

func array(descr, shape, data string) string {
	return file(fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s, }\n", descr, shape), data)
}

func TestOtherWriters(t *testing.T) {
	for text, want := range map[string]ir.Tensor{
		file(`{"shape":(2L,2L),"fortran_order":True,"descr":">i2"}`, "\x00\x00\x00\x02\x00\x01\x00\x03"): counting(ir.I16, 2, 2),
		array("'|b1'", "(3,)", "\x00\x01\xff"): counting(ir.Bool, 3),
	} {
		if got, err := npy.Read(strings.NewReader(text)); err != nil || !equal(got, want) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestBadFiles(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for text, message := range map[string]string{
		"":                                       "not an .npy file",
		"version https://git-lfs":                "not an .npy file",
		"PK\x03\x04rest":                         "this is a zip archive",
		"\x93NUMPY\x04\x00":                      "version 4.0",
		"\x93NUMPY\x02\x00\x01":                  "reading the header's length",
		"\x93NUMPY\x02\x00\xff\xff\xff\xff":      "over the limit",
		"\x93NUMPY\x01\x00\x40\x00{":             "the 64 bytes of the header: the file ends after 1 of them",
		file("{'descr': '<f4'}", ""):             "does not give descr, fortran_order and shape",
		array("'|O'", "()", ""):                  `the element type "|O" is not supported`,
		array("'<c8'", "()", ""):                 `the element type "<c8" is not supported`,
		array("[('a', '<f4')]", "()", ""):        `the element type "structured" is not supported`,
		array("'<f4'", "(2, x)", ""):             `" x" in the shape is not a length`,
		array("'<f4'", "(-1,)", ""):              "negative dimension",
		array("'<f4'", "(2, 2)", "short"):        "the 16 bytes of f32[2,2]: the file ends after 5 of them",
		array("'<f8'", "(1099511627776,)", ""):   "the file ends after 0 of them",
		array("'<f4'", "(4294967296,65536)", ""): "over the limit",
	} {
		if _, err := npy.Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%q gave %v, want %q", text, err, message)
		}
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8<<20 {
		t.Errorf("short files cost %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestBadArchives(t *testing.T) {
	archive := func(namesAndContents ...string) string {
		var out strings.Builder
		w := zip.NewWriter(&out)
		for pair := range slices.Chunk(namesAndContents, 2) {
			member, err := w.CreateHeader(&zip.FileHeader{Name: pair[0]})
			check(t, err)
			_, err = member.Write([]byte(pair[1]))
			check(t, err)
		}
		check(t, w.Close())
		return out.String()
	}
	good := array("'|u1'", "(4,)", "DATA")
	for text, message := range map[string]string{
		good:                              "not a whole .npz file",
		archive("x.npy", good)[:90]:       "not a whole .npz file",
		archive("data.pkl", "..."):        `array "data.pkl": not an .npy file`,
		archive("x.npy", good+"!"):        `array "x": there is more data than u8[4] holds`,
		archive("x.npy", good, "x", good): `two arrays are named "x"`,
		strings.Replace(archive("x.npy", good), "DATA", "DATE", 1): "checksum error",
	} {
		if _, err := npy.ReadArchive(strings.NewReader(text), int64(len(text))); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}

func TestUnwritable(t *testing.T) {
	for _, c := range []struct {
		name    string
		tensor  ir.Tensor
		message string
	}{
		{"x", counting(ir.BF16, 2), `array "x": NumPy has no bf16 type`},
		{"x", ir.Tensor{DType: ir.F32}, "f32[] needs 4 bytes, not 0"},
		{"a\x00b", counting(ir.U8), "cannot hold a name that has a NUL"},
	} {
		err := cmp.Or(npy.WriteArchive(new(bytes.Buffer), map[string]ir.Tensor{c.name: c.tensor}), os.ErrInvalid)
		if !strings.Contains(err.Error(), c.message) {
			t.Errorf("got %v, want %q", err, c.message)
		}
	}
}
