package onnx

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// minPassing is how many of the node tests of onnx 1.22.0 pass. It may only rise.
const minPassing = 1190

// refusal matches the errors that say what is not supported, as opposed to those that blame the model.
var refusal = regexp.MustCompile(`not supported|only tensors are supported`)

// TestNodeCases runs ONNX's own node tests through the importer and the reference evaluator, which checks both.
func TestNodeCases(t *testing.T) {
	out, err := exec.Command(testenv.Python(t), "-c", "import importlib.util as u; print(u.find_spec('onnx').origin)").Output()
	if err != nil {
		t.Fatal(err)
	}
	cases, err := filepath.Glob(filepath.Join(filepath.Dir(strings.TrimSpace(string(out))), "backend/test/data/node/*"))
	if err != nil {
		t.Fatal(err)
	}
	passed, symbolic := 0, 0
	untested := operators()
	delete(untested, "Loop") // all of its cases have scan outputs; see TestLoop
	for _, dir := range cases {
		c, err := loadCase(dir)
		if err == nil {
			err = c.run(false)
		}
		if err != nil {
			if !refusal.MatchString(err.Error()) {
				t.Errorf("%s: %v", filepath.Base(dir), err)
			}
			continue
		}
		passed++
		for _, n := range c.graph.nodes {
			delete(untested, n.op.name)
		}
		// With open sizes a case may ask for --dim, but never gives another answer.
		if err := c.run(true); err == nil {
			symbolic++
		} else if !strings.Contains(err.Error(), "--dim") {
			t.Errorf("%s with open sizes: %v", filepath.Base(dir), err)
		}
	}
	t.Logf("%d of %d cases pass, %d of them with open sizes too", passed, len(cases), symbolic)
	if passed < minPassing {
		t.Errorf("%d cases pass, want at least %d", passed, minPassing)
	}
	if len(untested) > 0 {
		t.Errorf("no case passes for %v", slices.Sorted(maps.Keys(untested)))
	}
}

type nodeCase struct {
	*model
	file         []byte
	inputs, want []ir.Tensor
}

func loadCase(dir string) (*nodeCase, error) {
	file, err := os.ReadFile(filepath.Join(dir, "model.onnx"))
	if err != nil {
		return nil, err
	}
	c := &nodeCase{file: file}
	return c, ir.Try(func() {
		if c.model = readModel(bytes.NewReader(file)); c.opset > 0 && c.opset < MinOpset {
			// A case names the opset of its op's last change, so it holds for any later one. The last import counts.
			c.file = append(c.file, 8<<3|byte(protowire.BytesType), 2, 2<<3, MinOpset)
		}
		for _, in := range c.graph.inputs {
			require(in.isTensor, "only tensors are supported")
		}
		for i := range c.graph.inputs {
			c.inputs = append(c.inputs, loadTensor(dir, "input", i))
		}
		for i, out := range c.graph.outputs {
			require(out.isTensor, "only tensors are supported")
			c.want = append(c.want, loadTensor(dir, "output", i))
		}
	})
}

func loadTensor(dir, role string, i int) ir.Tensor {
	file, err := os.ReadFile(filepath.Join(dir, "test_data_set_0", fmt.Sprintf("%s_%d.pb", role, i)))
	require(err == nil, "%v", err)
	t := readTensor(field{reader: &reader{file: bytes.NewReader(file)}, wire: protowire.BytesType, to: int64(len(file))})
	dtype := dtypeOf(t.elemType)
	data, err := io.ReadAll(t.inlineData())
	require(err == nil, "%v", err)
	return ir.Tensor{DType: dtype, Shape: t.dims, Data: data}
}

// run imports the case and checks its results. Inputs stay run-time values unless the importer asks for --const:
// then it first gets the integer ones, and then all but the first, and then all.
func (c *nodeCase) run(openSizes bool) error {
	var err error
	for _, bind := range []func(i int) bool{
		func(int) bool { return false },
		func(i int) bool { return c.inputs[i].DType.IsInt() && i > 0 },
		func(i int) bool { return i > 0 },
		func(int) bool { return true },
	} {
		if err = c.runWith(bind, openSizes); err == nil || !strings.Contains(err.Error(), "--const") {
			break
		}
	}
	return err
}

func (c *nodeCase) runWith(bind func(i int) bool, openSizes bool) error {
	im := &importing{operators: operators()}
	im.options = importer.Options{Consts: map[string]ir.Tensor{}, Shapes: map[string][]int64{}, Dims: map[string]importer.Range{}}
	var args []ir.Tensor
	var m *ir.Module
	err := ir.Try(func() {
		im.model = readModel(bytes.NewReader(c.file))
		for i, t := range c.inputs {
			in := &im.graph.inputs[i]
			switch {
			case bind(i):
				im.options.Consts[in.name] = t
				continue
			case openSizes:
				// Axes of equal length share a size, which starts at 2 so that it cannot be one that broadcasts.
				in.ranked, in.dims = true, nil
				for _, n := range t.Shape {
					d := dimension{value: n}
					if n > 1 {
						d = dimension{-1, fmt.Sprint("n", n)}
						im.options.Dims[d.name] = importer.Range{Min: 2, Max: 1 << 20}
					}
					in.dims = append(in.dims, d)
				}
			default:
				im.options.Shapes[in.name] = t.Shape
			}
			args = append(args, t)
		}
		m = im.module()
	})
	if err != nil {
		return err
	}
	f := m.Entries[0].Func
	if err := ir.Verify(f); err != nil {
		return err
	}
	got, err := eval.Run(f, args)
	if err != nil {
		return err
	}
	for i, want := range c.want {
		if err := compare(got[i], want); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

// compare uses the tolerances of ONNX's test runner, widened to two rounding steps for the 16-bit types.
func compare(got, want ir.Tensor) error {
	if !got.Type().Equal(want.Type()) {
		return fmt.Errorf("got %v, want %v", got.Type(), want.Type())
	}
	if !got.DType.IsFloat() {
		if !bytes.Equal(got.Data, want.Data) {
			return fmt.Errorf("got %v, want %v", eval.Ints(got), eval.Ints(want))
		}
		return nil
	}
	relative := map[ir.DType]float64{ir.F16: 0x1p-9, ir.BF16: 0x1p-6, ir.F32: 1e-3, ir.F64: 1e-3}[got.DType]
	gots := eval.Floats(got)
	for i, w := range eval.Floats(want) {
		g := gots[i]
		near := !math.IsInf(w, 0) && math.Abs(g-w) <= 1e-7+relative*math.Abs(w)
		if !near && g != w && (!math.IsNaN(g) || !math.IsNaN(w)) {
			return fmt.Errorf("element %d is %v, want %v", i, g, w)
		}
	}
	return nil
}
