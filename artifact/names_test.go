package artifact

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestIdentifiersDiffer(t *testing.T) {
	seen := map[string]string{}
	long := strings.Repeat("a", 300)
	for _, name := range []string{"a_b", "a.b", "a-b", "//a/b:m", "//a_b:m", "", "0", "_", "class", "lambda", "größe", "模型", long, long + "b"} {
		id := Identifier(name)
		if other, taken := seen[id]; taken || !usable(id) || Identifier(id) != id {
			t.Errorf("%q gives %q (as does %q)", name, id, other)
		}
		seen[id] = name
	}
	if seen["a_b"] != "a_b" {
		t.Error("an identifier did not stay as it was")
	}
}

func TestMembers(t *testing.T) {
	got := members([]string{"a.b", "a_b", "0", "class", "Y", "*/", "self"}, "input", "self")
	if want := []string{"a_b_0", "a_b", "input_0", "class_3", "y", "input", "self_6"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOf(rapid.StringMatching(`[aA_.01é]{0,3}|if`)).Draw(t, "names")
		ids := members(names, "a")
		if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(names) || slices.ContainsFunc(ids, func(id string) bool { return !usable(id) }) {
			t.Fatalf("%q gives %q", names, ids)
		}
	})
}
