// Package cc finds the C compiler and runs it so that its output depends on nothing but its input.
package cc

import (
	"bytes"
	"context"
	"errors"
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
// Neither it nor a program that it starts outlives ctx or this process.
func (c Compiler) Run(ctx context.Context, dir string, args ...string) ([]byte, error) {
	stdout, _, err := c.run(ctx, dir, args...)
	return stdout, err
}

func (c Compiler) run(ctx context.Context, dir string, args ...string) (stdout, stderr []byte, err error) {
	cmd := exec.CommandContext(ctx, c[0], slices.Concat(c[1:], args)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir, "LC_ALL=C"}
	var output, messages bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &messages
	err = runGuarded(cmd)
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the C compiler %s failed (%w):\n%s", c[0], err, bytes.TrimSpace(messages.Bytes()))
	}
	return output.Bytes(), messages.Bytes(), nil
}

// ObjectFlags are those that Object adds to its caller's.
var ObjectFlags = []string{"-c", "-pipe", "-fPIC"}

// Object compiles the file main to a position-independent object. Files holds it and what it includes.
func (c Compiler) Object(ctx context.Context, files map[string][]byte, main string, flags ...string) ([]byte, error) {
	dir, err := workFolder(files)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	const object = "out.o"
	args := []string{"-ffile-prefix-map=" + dir + "=.", main, "-o", object}
	if _, err := c.Run(ctx, dir, slices.Concat(flags, ObjectFlags, args)...); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, object))
}

// Headers returns the paths of what Object would include besides files.
func (c Compiler) Headers(ctx context.Context, files map[string][]byte, main string, flags ...string) ([]string, error) {
	dir, err := workFolder(files)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	_, listing, err := c.run(ctx, dir, slices.Concat(flags, []string{"-fPIC", "-M", "-H", main})...)
	var paths []string
	for line := range strings.Lines(string(listing)) {
		if depth, path, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Trim(depth, ".") == "" && filepath.IsAbs(path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// workFolder returns a new temporary folder that holds files.
func workFolder(files map[string][]byte) (string, error) {
	dir, err := os.MkdirTemp("", "modelc-cc-")
	if err != nil {
		return "", err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return "", errors.Join(err, os.RemoveAll(dir))
		}
	}
	return dir, nil
}
