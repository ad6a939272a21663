package cc

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Toolchain is what stands behind a Compiler.
type Toolchain struct {
	Compile, Link Stage
	// Searched are paths where a new file would be run in the place of one of the stages' files.
	Searched []string
}

// A Stage is what decides the output of compiling, or of linking, besides the input.
type Stage struct {
	Files []File
	// Flags are the Compiler's arguments and what the driver makes of them, with the paths of Files left out.
	Flags []string

	programs []string // the names that the driver looks for
}

// A File counts by its content. Its Name says what it is without saying where.
type File struct{ Name, Path string }

// Inspect asks the driver what it would run. A wrapper script is seen through, and counts as well.
func (c Compiler) Inspect(ctx context.Context) (*Toolchain, error) {
	dir, err := workFolder(nil)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	_, dryRun, err := c.run(ctx, dir, "-###", "-pipe", "-fPIC", "-shared", "-x", "c", os.DevNull, "-o", "out.so")
	if err != nil {
		// A plain call gives the same complaint without the page that -### prints around it.
		_, plain := c.Run(ctx, dir, "-fsyntax-only", "-x", "c", os.DevNull)
		return nil, cmp.Or(plain, err)
	}
	commands := parseCommands(string(dryRun))
	if len(commands) < 2 {
		return nil, fmt.Errorf("the C compiler %s is neither GCC nor Clang: it lists no commands for -###", c[0])
	}
	compiling, linking := commands[:len(commands)-1], commands[len(commands)-1]

	var t Toolchain
	t.Compile.addFile("driver", c[0])
	for _, arg := range c[1:] {
		t.Compile.Flags = append(t.Compile.Flags, t.Compile.addMentioned(arg))
	}
	if m := gccDriver.FindSubmatch(dryRun); m != nil {
		t.Compile.addProgram(ctx, "driver", string(m[1]))
	}
	for _, command := range compiling {
		t.Compile.addCommand(ctx, command)
	}
	t.Link.addCommand(ctx, linking)
	if filepath.Base(linking[0]) == "collect2" { // GCC's front for the linker
		ld, err := c.Run(ctx, dir, "-print-prog-name=ld")
		if err != nil {
			return nil, err
		}
		t.Link.addProgram(ctx, "ld", strings.TrimSpace(string(ld)))
	}

	folders := filepath.SplitList(os.Getenv("PATH"))
	listing, err := c.Run(ctx, dir, "-print-search-dirs")
	if err != nil {
		return nil, err
	}
	if m := programFolders.FindSubmatch(listing); m != nil {
		folders = append(folders, filepath.SplitList(string(m[1]))...)
	}
	for _, folder := range folders {
		for _, program := range slices.Concat(t.Compile.programs, t.Link.programs) {
			t.Searched = append(t.Searched, filepath.Join(folder, program))
		}
	}
	return &t, ctx.Err()
}

var (
	gccDriver      = regexp.MustCompile(`(?m)^COLLECT_GCC=(.+)$`)
	programFolders = regexp.MustCompile(`(?m)^programs: =(.*)$`)
	commandWord    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)
	// The shared libraries that hold the code of Clang, LLD and binutils, whose programs are thin shells.
	toolLibrary = regexp.MustCompile(`(?m)^\s*(lib(?:clang|LLVM|lld|bfd|opcodes)\S*) => (/.*) \(0x`)
)

// parseCommands reads the output of -###, in which the commands are the indented lines.
func parseCommands(dryRun string) [][]string {
	var commands [][]string
	for line := range strings.Lines(dryRun) {
		words := commandWord.FindAllString(line, -1)
		if line[0] != ' ' || len(words) < 2 { // Clang also indents the note "(in-process)".
			continue
		}
		for i, word := range words {
			if plain, err := strconv.Unquote(word); err == nil {
				words[i] = plain
			}
		}
		commands = append(commands, words)
	}
	return commands
}

// addCommand adds a program and its arguments. Those that name folders or temporary files do not count.
func (s *Stage) addCommand(ctx context.Context, command []string) {
	s.addProgram(ctx, filepath.Base(command[0]), command[0])
	for _, arg := range command[1:] {
		if arg = s.addMentioned(arg); !strings.Contains(arg, "/") {
			s.Flags = append(s.Flags, arg)
		}
	}
}

// addMentioned adds the file whose absolute path ends arg, if there is one, and returns the rest of arg.
func (s *Stage) addMentioned(arg string) string {
	before, after, _ := strings.Cut(arg, "/")
	if info, err := os.Stat("/" + after); err != nil || !info.Mode().IsRegular() {
		return arg
	}
	s.addFile(filepath.Base(after), "/"+after)
	return before
}

// addProgram adds a program and its libraries. One that is missing is left for the driver to report.
func (s *Stage) addProgram(ctx context.Context, name, program string) {
	s.programs = append(s.programs, filepath.Base(program))
	path, err := lookPath(program)
	if err != nil {
		return
	}
	s.addFile(name, path)
	// With this variable the dynamic loader lists the libraries instead of running the program; see ld.so(8).
	trace := exec.CommandContext(ctx, path, "--version")
	trace.Env = []string{"LD_TRACE_LOADED_OBJECTS=1"}
	listing, _ := trace.Output()
	for _, m := range toolLibrary.FindAllStringSubmatch(string(listing), -1) {
		s.addFile(m[1], m[2])
	}
}

func (s *Stage) addFile(name, path string) {
	if !slices.Contains(s.Files, File{name, path}) {
		s.Files = append(s.Files, File{name, path})
	}
}
