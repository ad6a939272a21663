package cc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Find returns the compiler that command names, or else $CC, or else the first of cc, gcc and clang on PATH.
// A command is the path of a program, or words: a program and its arguments.
func Find(command string) (Compiler, error) {
	for _, choice := range []struct{ source, command string }{{"--cc", command}, {"$CC", os.Getenv("CC")}} {
		words := strings.Fields(choice.command)
		if len(words) == 0 {
			continue
		}
		if path, err := lookPath(choice.command); err == nil {
			return Compiler{path}, nil
		}
		path, err := lookPath(words[0])
		if err != nil {
			return nil, fmt.Errorf("cannot run the C compiler %q that %s names: %w", words[0], choice.source, err)
		}
		return append(Compiler{path}, words[1:]...), nil
	}
	for _, name := range []string{"cc", "gcc", "clang"} {
		if path, err := lookPath(name); err == nil {
			return Compiler{path}, nil
		}
	}
	return nil, errors.New("no C compiler found: none of cc, gcc and clang is on PATH; install GCC or Clang, or name one with --cc or $CC")
}

// lookPath leaves links as they are, because a driver acts on the name that it is called by.
func lookPath(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	return filepath.Abs(path)
}
