package onnx

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/internal/testenv"
)

func TestDocsListEveryOp(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "onnx.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Supported ops\n")
	section, _, _ = strings.Cut(section, "\n#")
	var listed []string
	for _, match := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(section, -1) {
		listed = append(listed, match[1])
	}
	slices.Sort(listed)
	if diff := cmp.Diff(slices.Sorted(maps.Keys(operators())), listed); diff != "" {
		t.Errorf("docs/onnx.md is out of date (-table +page):\n%s", diff)
	}
}
