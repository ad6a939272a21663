// Package link is the action that joins a plan, its kernels and the runtime into a shared and a static library.
// It compiles no C: it assembles the model's descriptor and runs the linker.
package link

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/runtime/cc"
)

// Input is everything that the libraries follow from.
type Input struct {
	Name string // the libraries are libName.so and libName.a

	// Assembly defines the model's descriptor. Includes holds the files that it takes in with .incbin, by name:
	// the plan, and the code of kernels that a driver loads.
	Assembly []byte
	Includes map[string][]byte

	// The shared library exports those symbols of Runtime and Assembly that are not hidden, and none of Objects.
	Runtime [][]byte // the runtime's object files
	Objects [][]byte // the object files of kernels and drivers, each once, in a reproducible order
	Flags   []string // what backends ask to pass to the linker

	CC        cc.Compiler
	Toolchain cache.Key // the identity of CC, its assembler and its linker
	// Unchanged returns an error if the tools no longer have that identity. What they made is then not used.
	Unchanged func() error
}

// Libraries are the contents of libName.so and libName.a.
type Libraries struct {
	Shared, Static []byte
	Cached         bool // no tool ran
}

// Run links the libraries, or takes them from the cache. Each of its two tools is cached on its own, by the exact
// command and files that it gets.
func Run(ctx context.Context, c *cache.Cache, in Input) (*Libraries, error) {
	descriptor, assembled, err := in.assembly().run(ctx, c, in)
	if err != nil {
		return nil, fmt.Errorf("assembling the descriptor of %s: %w", in.Name, err)
	}
	public := slices.Concat([][]byte{descriptor}, in.Runtime)
	exports, err := exportedSymbols(public)
	if err != nil {
		return nil, err
	}
	objects := slices.Concat(public, in.Objects)
	static, err := archive(objects)
	if err != nil {
		return nil, fmt.Errorf("making lib%s.a: %w", in.Name, err)
	}
	shared, linked, err := in.sharedLink(objects, exports).run(ctx, c, in)
	if err != nil {
		return nil, fmt.Errorf("linking lib%s.so: %w", in.Name, err)
	}
	return &Libraries{Shared: shared, Static: static, Cached: assembled && linked}, nil
}

func (in Input) assembly() step {
	const source = "descriptor.s"
	files := map[string][]byte{source: in.Assembly}
	maps.Copy(files, in.Includes)
	return step{kind: "assemble", files: files, args: []string{"-c", source}}
}

func (in Input) sharedLink(objects [][]byte, exports []string) step {
	// The objects are named in a file, since a large model's would not fit a command line.
	var list strings.Builder
	files := map[string][]byte{}
	for i, object := range objects {
		files[objectName(i)] = object
		fmt.Fprintln(&list, objectName(i))
	}
	files["objects"] = []byte(list.String())
	files["exports"] = fmt.Appendf(nil, "{ global: %s; local: *; };\n", strings.Join(exports, "; "))

	args := []string{
		"-shared", "@objects", "-static-libgcc",
		"-Wl,-soname,lib" + in.Name + ".so",
		"-Wl,--version-script=exports",
		"-Wl,-Bsymbolic-functions", // the runtime calls itself, not its copy in another model's library
		"-Wl,--build-id=sha1,-z,noexecstack,-z,relro,-z,now",
	}
	// Clang leaves a sanitizer's symbols for the program to define.
	if !slices.ContainsFunc(in.CC, func(arg string) bool { return strings.HasPrefix(arg, "-fsanitize=") }) {
		args = append(args, "-Wl,--no-undefined")
	}
	return step{kind: "link", files: files, args: slices.Concat(args, in.Flags, []string{"-Wl,--as-needed", "-lm", "-pthread"})}
}

func objectName(i int) string { return fmt.Sprintf("%d.o", i) }

// A step is one call of the compiler driver, in a folder that holds only files.
type step struct {
	kind  string
	files map[string][]byte
	args  []string
}

func (s step) run(ctx context.Context, c *cache.Cache, in Input) (output []byte, cached bool, err error) {
	key := cache.NewKey(s.kind).WithKey(in.Toolchain).With("args", s.args...)
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		key = key.WithDigest("file", digest.Of(s.files[name]), name)
	}
	if output, err := c.Get(key); err == nil {
		return output, true, nil
	}
	if output, err = s.execute(ctx, in.CC); err != nil {
		return nil, false, err
	}
	if err := in.Unchanged(); err != nil {
		return nil, false, err
	}
	c.Put(key, output)
	return output, false, nil
}

func (s step) execute(ctx context.Context, compiler cc.Compiler) ([]byte, error) {
	dir, err := os.MkdirTemp("", "modelc-link-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for name, data := range s.files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return nil, err
		}
	}
	const output = "output"
	if _, err := compiler.Run(ctx, dir, slices.Concat(s.args, []string{"-fdebug-prefix-map=" + dir + "=.", "-o", output})...); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, output))
}
