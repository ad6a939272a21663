package link_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/actions/link"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/runtime/cc"
)

func object(t testing.TB, source string) []byte {
	t.Helper()
	o, err := testenv.CC(t).Object(t.Context(), map[string][]byte{"x.c": []byte(source)}, "x.c")
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// model returns a toy whose descriptor points at a kernel and holds a byte of plan, which its runtime adds up.
func model(t testing.TB, name string, plan byte) link.Input {
	return link.Input{
		Name: name,
		Assembly: fmt.Appendf(nil, `.data
.globl %[1]s
.type %[1]s, %%object
.balign 8
%[1]s: .quad a_kernel_with_a_long_name
.incbin "plan"
.size %[1]s, .-%[1]s
.section .note.GNU-stack,"",%%progbits
`, name),
		Includes: map[string][]byte{"plan": {plan}},
		Runtime: [][]byte{object(t, `struct model { double (*kernel)(double); char plan; };
__attribute__((visibility("hidden"))) int helper(const struct model *m) { return m->kernel(1000); }
int api(const struct model *m) { return helper(m) + m->plan; }`)},
		Objects:   [][]byte{object(t, `double cbrt(double); double a_kernel_with_a_long_name(double x) { return cbrt(x) + 0.5; }`)},
		CC:        testenv.CC(t),
		Unchanged: func() error { return nil },
	}
}

func mustLink(t testing.TB, c *cache.Cache, in link.Input) *link.Libraries {
	t.Helper()
	libs, err := link.Run(t.Context(), c, in)
	if err != nil {
		t.Fatal(err)
	}
	return libs
}

func TestToolThatChangesLeavesNothingCached(t *testing.T) {
	c, in, changed := cache.Open(t.TempDir()), model(t, "one", 1), errors.New("ld changed")
	replaced := in
	replaced.Unchanged = func() error { return changed }
	for range 2 {
		if _, err := link.Run(t.Context(), c, replaced); !errors.Is(err, changed) {
			t.Fatalf("got %v, want %v", err, changed)
		}
	}
	if mustLink(t, c, in).Cached {
		t.Error("the changed tool's output was cached")
	}
}

func TestTwoModelsInOneProgram(t *testing.T) {
	dir := t.TempDir()
	files := map[string][]byte{"main.c": []byte(`extern char one[], two[]; int api(void *);
int main(void) { return api(one) == 11 && api(two) == 12 ? 0 : 1; }`)}
	for i, name := range []string{"one", "two"} {
		libs := mustLink(t, cache.Open(t.TempDir()), model(t, name, byte(i+1)))
		files["lib"+name+".so"], files["lib"+name+".a"] = libs.Shared, libs.Static
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, libs := range [][]string{{"libone.a", "libtwo.a", "-lm"}, {"-L.", "-lone", "-ltwo", "-Wl,-rpath,$ORIGIN"}} {
		if _, err := testenv.CC(t).Run(t.Context(), dir, append([]string{"main.c", "-o", "main"}, libs...)...); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.CommandContext(t.Context(), filepath.Join(dir, "main")).CombinedOutput(); err != nil {
			t.Errorf("with %v: %v %s", libs, err, out)
		}
	}
}

func TestExportsOnlyTheAPIAndTheDescriptor(t *testing.T) {
	lib, err := elf.NewFile(bytes.NewReader(mustLink(t, cache.Open(t.TempDir()), model(t, "one", 1)).Shared))
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := lib.DynamicSymbols()
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF {
			names = append(names, s.Name)
		}
	}
	if slices.Sort(names); !slices.Equal(names, []string{"api", "one"}) {
		t.Errorf("exports %v", names)
	}
}

func TestReproducibleAndCached(t *testing.T) {
	c, in := cache.Open(t.TempDir()), model(t, "one", 1)
	cold := mustLink(t, c, in)
	elsewhere := mustLink(t, cache.Open(t.TempDir()), in)
	withoutTools := in
	withoutTools.CC = cc.Compiler{"false"}
	warm := mustLink(t, c, withoutTools)
	if cold.Cached || !warm.Cached {
		t.Errorf("cached: cold %v, warm %v", cold.Cached, warm.Cached)
	}
	for _, other := range []*link.Libraries{elsewhere, warm} {
		if !bytes.Equal(cold.Shared, other.Shared) || !bytes.Equal(cold.Static, other.Static) {
			t.Error("the libraries differ")
		}
	}

	for what, change := range map[string]func(*link.Input){
		"name":      func(in *link.Input) { in.Name = "two" },
		"plan":      func(in *link.Input) { in.Includes = map[string][]byte{"plan": {2}} },
		"kernel":    func(in *link.Input) { in.Objects = [][]byte{object(t, "void a_kernel_with_a_long_name(void) {}")} },
		"flags":     func(in *link.Input) { in.Flags = []string{"-s"} },
		"toolchain": func(in *link.Input) { in.Toolchain = in.Toolchain.With("linker", "other") },
	} {
		changed := in
		if change(&changed); mustLink(t, c, changed).Cached {
			t.Errorf("another %s was a hit", what)
		}
	}
}

func TestBadObjectsFailTheBuild(t *testing.T) {
	for want, kernel := range map[string][]byte{
		"missing_function":  object(t, "void missing_function(void); void a_kernel_with_a_long_name(void) { missing_function(); }"),
		"not in ELF format": []byte("these bytes are no object file"),
	} {
		in := model(t, "one", 1)
		in.Objects = [][]byte{kernel}
		if _, err := link.Run(t.Context(), cache.Open(t.TempDir()), in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkColdLink(b *testing.B) {
	in := model(b, "one", 1)
	for b.Loop() {
		mustLink(b, cache.Open(b.TempDir()), in)
	}
}
