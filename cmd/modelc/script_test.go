package main

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/importer/onnx/onnxtest"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
	"modelc.dev/modelc/npy"
	"modelc.dev/modelc/plugins/cpu"
	"modelc.dev/modelc/plugins/sdk"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"modelc":             main,
		"modelc-backend-cpu": func() { sdk.Serve(cpu.Backend{}) },
		"modelc-backend-bad": func() { sdk.Serve(badBackend{}) },
		"modelc-backend-toy": func() { sdk.Serve(toyBackend{}) },
	})
}

var update = flag.Bool("update", false, "rewrite the snapshots in testdata/script")

// TestScripts runs testdata/script. Each script starts with an empty cache, and with x.npy, an input for its models.
func TestScripts(t *testing.T) {
	compiler := strings.Join(testenv.CC(t), " ")
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		UpdateScripts:       *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("MODELC_CACHE_DIR", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("CC", compiler)
			var x bytes.Buffer
			if err := npy.Write(&x, eval.FromFloats(ir.F32, []int64{1, width}, []float64{1, -2, 3, -4})); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(env.WorkDir, "x.npy"), x.Bytes(), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"model": model, "wrap": wrap, "same": same, "damage": damage},
	})
}

const width = 4

// model [-seed N] [-prefix P] FILE OP... writes a chain of ops from x, an f32[batch,4], to y.
// Each MatMul has random weights, and the names in between start with P.
func model(ts *testscript.TestScript, _ bool, args []string) {
	flags := flag.NewFlagSet("model", flag.ContinueOnError)
	seed, prefix := flags.Uint64("seed", 1, ""), flags.String("prefix", "v", "")
	ts.Check(flags.Parse(args))
	random := rand.New(rand.NewPCG(*seed, 0))
	g := onnxtest.Graph{Inputs: []onnxtest.Value{onnxtest.Input("x", ir.F32, "batch", width)}, Outputs: []string{"y"}}
	in, ops := "x", flags.Args()[1:]
	for i, op := range ops {
		out := fmt.Sprint(*prefix, i)
		if op == "MatMul" {
			values := make([]float64, width*width)
			for j := range values {
				values[j] = random.NormFloat64()
			}
			g.Initializers = append(g.Initializers, onnxtest.Tensor{Name: out + "w", Tensor: eval.FromFloats(ir.F32, []int64{width, width}, values)})
			in += "," + out + "w"
		}
		if i == len(ops)-1 {
			out = "y"
		}
		g.Nodes = append(g.Nodes, onnxtest.Op(op, in, out))
		in = out
	}
	ts.Check(os.WriteFile(ts.MkAbs(flags.Arg(0)), onnxtest.Model{Graph: g}.Bytes(), 0o600))
}

// wrap FILE PROGRAM [LINE] writes a script that adds a line to $WORK/log, runs LINE, and becomes PROGRAM.
// It returns once the cache may trust the script's stamp.
func wrap(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.MkAbs(args[0])
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o700))
	// Were this process to write it, a fork for another script could hold it open and make it unrunnable.
	text := fmt.Sprintf("#!/bin/sh\nWORK='%s'\necho \"${0##*/} $*\" >>\"$WORK/log\"\n%s\nexec %s \"$@\"\n", ts.Getenv("WORK"), strings.Join(args[2:], "\n"), args[1])
	ts.Check(ts.Exec("sh", "-c", `printf %s "$1" >"$0" && chmod +x "$0"`, path, text))
	digest.TakeSnapshot(path)[path].Settle()
}

// same A B requires that two folders hold the same files with the same bytes.
func same(ts *testscript.TestScript, _ bool, args []string) {
	a, b := readTree(ts, args[0]), readTree(ts, args[1])
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(a)), slices.Sorted(maps.Keys(b))) {
		if (a[name] == nil) != (b[name] == nil) || !bytes.Equal(a[name], b[name]) {
			ts.Fatalf("the folders differ in %s", name)
		}
	}
}

// damage DIR flips a bit in half of a folder's files and cuts the others short.
func damage(ts *testscript.TestScript, _ bool, args []string) {
	files := readTree(ts, args[0])
	for i, name := range slices.Sorted(maps.Keys(files)) {
		data := files[name]
		if i%2 == 0 && len(data) > 0 {
			data[len(data)/2] ^= 1
		} else {
			data = data[:len(data)/2]
		}
		ts.Check(os.WriteFile(filepath.Join(ts.MkAbs(args[0]), name), data, 0o600))
	}
}

func readTree(ts *testscript.TestScript, dir string) map[string][]byte {
	files, tree := map[string][]byte{}, os.DirFS(ts.MkAbs(dir))
	ts.Check(fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(tree, name)
		}
		return err
	}))
	if len(files) == 0 {
		ts.Fatalf("%s is empty", dir)
	}
	return files
}
