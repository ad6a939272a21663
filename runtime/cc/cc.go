// Package cc finds the C compiler and runs it so that its output depends on nothing but its input.
package cc

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Compiler is a GCC or Clang driver, with any arguments that every call gets.
type Compiler []string

// Run calls the compiler in dir and returns its standard output. Of the environment it gets only PATH.
func (c Compiler) Run(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, c[0], slices.Concat(c[1:], args)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir, "LC_ALL=C"}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("the C compiler %s failed (%w):\n%s", c[0], err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}

// Object compiles the file main to a position-independent object. Files holds it and what it includes.
func (c Compiler) Object(ctx context.Context, files map[string][]byte, main string, flags ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "modelc-cc-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return nil, err
		}
	}
	const object = "out.o"
	args := []string{"-c", "-pipe", "-fPIC", "-ffile-prefix-map=" + dir + "=.", main, "-o", object}
	if _, err := c.Run(ctx, dir, slices.Concat(flags, args)...); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, object))
}
