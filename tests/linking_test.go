package tests

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/host"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/irtest"
)

func TestTwoModelsShareAPartition(t *testing.T) {
	t.Parallel()
	b := newMaker(2)
	longer := irtest.Module(b.Func(b.linear(b.Apply(ir.Tanh, b.linear(b.input(ir.F32, ir.Fixed(67, 131)...), 259)), 5)))
	models := []*ir.Module{dense(1), longer}
	dirs := []string{build(t, host.Options{Module: models[0], Name: "//a/b:m"}), build(t, host.Options{Module: models[1], Name: "//a_b:m"})}
	if first, second := manifest(t, dirs[0]).Launches, manifest(t, dirs[1]).Launches; !slices.Contains(second, first[0]) {
		t.Fatalf("the models share no partition: %v and %v", first, second)
	}

	// A program that is linked statically looks for both weights folders beside itself.
	home := t.TempDir()
	var macros []string
	for i, macro := range []string{"FIRST", "SECOND"} {
		name := manifest(t, dirs[i]).Name
		macros = append(macros, fmt.Sprintf("-D%s=%s", macro, artifact.Symbol(name)), fmt.Sprintf(`-D%s_HEADER="%s.h"`, macro, name))
		must(t, os.CopyFS(filepath.Join(home, artifact.WeightsDir(name)), os.DirFS(filepath.Join(dirs[i], artifact.WeightsDir(name)))))
	}
	args := arguments(models[0])
	for kind, c := range map[string]struct {
		home  string
		flags []string
	}{
		"static":       {home, slices.Concat(static(t, dirs[0]), static(t, dirs[1]))},
		"fully static": {home, slices.Concat(static(t, dirs[0]), static(t, dirs[1]), []string{"-static"})},
		"shared":       {t.TempDir(), slices.Concat(shared(t, dirs[0]), shared(t, dirs[1]))},
	} {
		t.Run(kind, func(t *testing.T) {
			program := compile(t, c.home, "cc", "testdata/pair.c", slices.Concat(macros, c.flags)...)
			got := decode(t, succeed(t, slices.Repeat(encode(args), 3), program))
			for i, m := range []*ir.Module{models[0], models[1], models[1]} {
				check(t, m, args, got[i:i+1])
			}
		})
	}
	t.Run("C++ headers", func(t *testing.T) {
		source := saveSource(t, fmt.Sprintf("#include FIRST_HEADER\n#include SECOND_HEADER\n"+
			"int main() { return modelc::%s::Model().info().launch_count == modelc::%s::Model().info().launch_count; }\n",
			manifest(t, dirs[0]).Name, manifest(t, dirs[1]).Name))
		succeed(t, nil, compile(t, t.TempDir(), "c++", source, slices.Concat(macros, shared(t, dirs[0]), shared(t, dirs[1]))...))
	})
}

func TestLibraryNeedsAndExportsLittle(t *testing.T) {
	t.Parallel()
	lib, err := elf.Open(filepath.Join(build(t, host.Options{Module: layers(ir.Int(9))}), "libmodel.so"))
	must(t, err)
	defer lib.Close()

	needed, err := lib.ImportedLibraries()
	must(t, err)
	system := regexp.MustCompile(`^(libc|libm|libpthread|ld-linux.*)\.so\.\d+$`)
	if len(needed) == 0 || slices.ContainsFunc(needed, func(name string) bool { return !system.MatchString(name) }) {
		t.Errorf("the library needs %v", needed)
	}

	symbols, err := lib.DynamicSymbols()
	must(t, err)
	public := regexp.MustCompile(`^(model_program|modelc\d+_[a-z_]+)$`)
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && !public.MatchString(s.Name) {
			t.Errorf("the library exports %s", s.Name)
		}
	}
}
