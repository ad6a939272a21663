// Package layout_test holds the rules on which of the repository's packages may import which.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"modelc.dev/modelc/internal/testenv"
)

const module = "modelc.dev/modelc/"

// A rule says what a folder may import besides itself and the leaves. A name covers its sub-packages.
type rule struct {
	anything bool
	only     []string
	never    []string
}

// backends holds what only a backend's own binary may link.
var backends = []string{"plugins/cpu", "plugins/gpu", "plugins/tpu", "codegen"}

// leaves may be imported by all.
var leaves = []string{"cache/digest", "cache/disk", "internal"}

// rules covers the product's code; tests may import anything. The longest matching folder decides.
var rules = map[string]rule{
	"cmd":                {anything: true},
	"cmd/modelc":         {anything: true, never: backends},
	"host":               {anything: true, never: append([]string{"cmd"}, backends...)},
	"actions":            {only: []string{"artifact", "cache", "importer", "passes", "plan", "plugins/sdk", "runtime", "ir"}},
	"artifact":           {only: []string{"ir", "runtime"}},
	"cache":              {},
	"cache/digest":       {},
	"cache/disk":         {},
	"importer":           {only: []string{"ir"}},
	"passes":             {only: []string{"ir"}},
	"plan":               {only: []string{"ir", "runtime"}},
	"ir":                 {},
	"npy":                {only: []string{"ir"}},
	"codegen":            {only: []string{"ir", "runtime"}},
	"plugins":            {only: []string{"ir", "codegen", "runtime"}},
	"plugins/sdk":        {only: []string{"ir", "runtime"}},
	"plugins/plugintest": {only: []string{"actions", "ir", "plugins/sdk", "runtime"}},
	"runtime":            {},
	"internal":           {only: []string{"runtime/cc"}},
	"examples":           {anything: true},
	"tests":              {anything: true},
}

func within(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(f string) bool { return pkg == f || strings.HasPrefix(pkg, f+"/") })
}

// allowed reports whether the package from may import the package to. A folder with no rule may not.
func allowed(from, to string) bool {
	for folder := from; folder != "."; folder = path.Dir(folder) {
		if r, ok := rules[folder]; ok {
			return !within(to, r.never...) &&
				(r.anything || within(to, folder) || within(to, leaves...) || within(to, r.only...))
		}
	}
	return false
}

func TestRules(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     bool
	}{
		{"importer/onnx", "ir/eval", true},
		{"importer/onnx", "importer", true},
		{"importer/onnx", "passes", false},
		{"ir", "cache/digest", true},
		{"ir", "cache", false},
		{"cache/digest", "cache", false},
		{"host/launch", "plugins/sdk", true},
		{"host/launch", "plugins/cpu", false},
		{"plugins/sdk", "plugins/cpu", false},
		{"unlisted", "ir", false},
	} {
		if got := allowed(c.from, c.to); got != c.want {
			t.Errorf("allowed(%s, %s) = %v, want %v", c.from, c.to, got, c.want)
		}
	}
}

func TestImportsFollowTheRules(t *testing.T) {
	repo, checked := os.DirFS(testenv.Root()), 0
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(repo, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			full, _ := strconv.Unquote(spec.Path.Value)
			if to, ours := strings.CutPrefix(full, module); ours {
				checked++
				if !allowed(path.Dir(name), to) {
					t.Errorf("%s may not import %s", name, to)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if checked == 0 {
		t.Errorf("found no import of %s", module)
	}
}
