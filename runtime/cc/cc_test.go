package cc_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/runtime/cc"
)

func script(t *testing.T, path, body string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv("CC", "")
	if _, err := cc.Find(""); err == nil || !strings.Contains(err.Error(), "no C compiler found") {
		t.Errorf("with no compiler: %v", err)
	}
	gcc, clang, spaced := script(t, dir+"/gcc", ""), script(t, dir+"/clang", ""), script(t, dir+"/my cc", "")
	for _, c := range []struct {
		flag, env string
		want      cc.Compiler
	}{
		{"", "", cc.Compiler{gcc}},
		{"", "clang -fsanitize=address", cc.Compiler{clang, "-fsanitize=address"}},
		{"gcc -g", "clang", cc.Compiler{gcc, "-g"}},
		{spaced, "", cc.Compiler{spaced}},
	} {
		t.Setenv("CC", c.env)
		if got, err := cc.Find(c.flag); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("--cc %q with CC=%q: got %q, %v", c.flag, c.env, got, err)
		}
	}
	t.Setenv("CC", "absent")
	if _, err := cc.Find(""); err == nil || !strings.Contains(err.Error(), `"absent" that $CC names`) {
		t.Errorf("with a wrong $CC: %v", err)
	}
}

func TestInspectSeesThroughAWrapper(t *testing.T) {
	for name, programs := range map[string][]string{"gcc": {"cc1", "as", "ld"}, "clang": {"clang", "ld"}} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			wrapper := script(t, dir+"/cc", "exec "+testenv.Tool(t, name)+` -DWRAPPED "$@"`)
			header := script(t, dir+"/forced.h", "")
			found, err := cc.Compiler{wrapper, "-include", header}.Inspect(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			files := slices.Concat(found.Compile.Files, found.Link.Files)
			for _, path := range []string{wrapper, header} {
				if !slices.ContainsFunc(files, func(f cc.File) bool { return f.Path == path }) {
					t.Errorf("%s is not among %v", path, files)
				}
			}
			for _, program := range programs {
				if !slices.ContainsFunc(files, func(f cc.File) bool { return strings.Contains(f.Name, program) }) {
					t.Errorf("%s is not among %v", program, files)
				}
			}
			if flags := strings.Join(slices.Concat(found.Compile.Flags, found.Link.Flags), " "); !strings.Contains(flags, "WRAPPED") || strings.Contains(flags, "/") {
				t.Errorf("the flags lack the wrapper's or hold a path: %s", flags)
			}
		})
	}
}

func TestInspectRefusesAnotherProgram(t *testing.T) {
	_, err := cc.Compiler{script(t, t.TempDir()+"/cc", "")}.Inspect(t.Context())
	if err == nil || !strings.Contains(err.Error(), "neither GCC nor Clang") {
		t.Errorf("got %v", err)
	}
}

func TestHeaders(t *testing.T) {
	files := map[string][]byte{"main.c": []byte(`#include "own.h"`), "own.h": []byte("#include <stdio.h>")}
	paths, err := testenv.CC(t).Headers(t.Context(), files, "main.c")
	if err != nil || len(paths) == 0 || filepath.Base(paths[0]) != "stdio.h" {
		t.Errorf("got %q, %v", paths, err)
	}
}
