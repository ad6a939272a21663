package passes

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"modelc.dev/modelc/ir"
)

var update = flag.Bool("update", false, "rewrite the snapshots in testdata")

// Each pass has an archive of functions in testdata. A section NAME is an input, and "NAME: want" is what it
// has become after that pass.
func TestSnapshots(t *testing.T) {
	archives, _ := filepath.Glob("testdata/*")
	for _, p := range pipeline {
		path := filepath.Join("testdata", p.name+".txtar")
		archives = slices.DeleteFunc(archives, func(other string) bool { return other == path })
		t.Run(p.name, func(t *testing.T) { checkSnapshots(t, p.name, path) })
	}
	if len(archives) > 0 {
		t.Errorf("%v belong to no pass", archives)
	}
}

func checkSnapshots(t *testing.T, pass, path string) {
	want, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	got := &txtar.Archive{Comment: want.Comment}
	for _, input := range want.Files {
		if strings.HasSuffix(input.Name, ": want") {
			continue
		}
		t.Run(input.Name, func(t *testing.T) {
			f := parse(t, string(input.Data))
			backend := fusing("cpu", "sigmoid")
			if pass == "narrow" {
				backend.Narrow = ir.F16
			}
			out, _, err := Run(module(f), Options{Backends: []Backend{backend}, Verify: true, Dump: func(name string, m *ir.Module) {
				if name == pass {
					got.Files = append(got.Files, input, txtar.File{Name: input.Name + ": want", Data: []byte(m.Entries[0].Func.String())})
				}
			}})
			if err != nil {
				t.Fatal(err)
			}
			checkPartitioned(t, out.Entries[0].Func)
			if backend.Narrow == 0 { // narrowing rounds, and has its own test of results
				checkSameResults(t, f, out.Entries[0].Func)
			}
		})
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(path, txtar.Format(got), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(string(txtar.Format(want)), string(txtar.Format(got))); diff != "" {
		t.Errorf("%s is out of date; if the change is right, run with -update (-want +got):\n%s", path, diff)
	}
}
