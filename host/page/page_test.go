package page

import (
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/explain"
	"modelc.dev/modelc/internal/testenv"
)

// transformer returns the plan of a model whose layers all read one mask. As in a real plan, the mask comes in
// the middle of the first layer. The layer numbered edited has a miss.
func transformer(layers, edited int, module string) *host.Report {
	r := &host.Report{Model: module, Targets: map[string]string{"cpu": "x"}, Kernels: map[string]host.Kernel{}, Explanation: explain.Compare(nil, nil, nil)}
	add := func(op, place string, after ...int) int {
		r.Kernels[op] = host.Kernel{}
		r.Partitions = append(r.Partitions, host.Partition{
			Backend: "cpu", Key: op, Ops: []string{op}, Cached: op != "edit", Place: place, After: after,
			Inputs: []string{}, Weights: []string{}, Outputs: []string{"f32[4]"}, Sources: []explain.Source{{Name: place}},
		})
		return len(r.Partitions) - 1
	}
	x, mask := add("gather", "embeddings"), 0
	for i := range layers {
		layer, activation := fmt.Sprintf("%s.%d.", module, i), "gelu"
		if i == edited {
			activation = "edit"
		}
		qkv := add("linear", layer+"qkv", x)
		if i == 0 {
			mask = add("select", "mask")
		}
		x = add("layer_norm", layer+"norm", add(activation, layer+"dense", add("attention", layer+"attention", qkv, mask)), x)
	}
	return r
}

func TestLayersFoldAtTheirOwnBoundaries(t *testing.T) {
	for edited, want := range map[int][]Fold{
		-1: {{2, 4, 12}},
		0:  {{6, 4, 11}},
		5:  {{2, 4, 5}, {26, 4, 6}},
		11: {{2, 4, 11}},
	} {
		if diff := cmp.Diff(want, outline(transformer(12, edited, "layer").Partitions).Folds); diff != "" {
			t.Errorf("with layer %d edited:\n%s", edited, diff)
		}
	}
}

// A browser shows a hostile name as text, and a partition deep in a fold of thousands with few rows around it.
func TestInABrowser(t *testing.T) {
	const name = `</script><img src=x onerror=alert(1)>`
	dir := t.TempDir()
	file := filepath.Join(dir, "plan.html")
	if err := WriteFile(file, transformer(2500, 3, name)); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + dir, "--dump-dom", "file://" + file + "#9000",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // without which it refuses to start
	}
	out, err := exec.CommandContext(t.Context(), testenv.Tool(t, "chromium"), args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	dom, _, _ := strings.Cut(string(out), "<script")
	text := html.UnescapeString(regexp.MustCompile(`<(?:[^>"]|"[^"]*")*>`).ReplaceAllString(dom, ""))
	for _, want := range []string{"10,002 partitions on cpu", "partition 9000 · cached", name + ".2249.dense"} {
		if !strings.Contains(text, want) {
			t.Errorf("the page does not show %q", want)
		}
	}
	if rows := strings.Count(dom, `class="node`); rows > 100 || !strings.Contains(dom, `class="row picked"`) {
		t.Errorf("want the picked partition among a screenful of rows, got %d rows", rows)
	}
}
