package actions

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/plugins/sdk"
	"modelc.dev/modelc/runtime/cc"
)

// A Toolchain is a C compiler and its identity.
type Toolchain struct {
	CC      cc.Compiler
	Compile cache.Key // the lines that a key needs if its action compiles or assembles
	Link    cache.Key // those, and the lines that it needs if it links

	place cache.Key       // how the compiler is reached on this machine; never part of a result's key
	files digest.Snapshot // as they were when they were digested
}

// Toolchain learns the identity of a compiler. It starts a process only if one of its files is new.
func (e *Executor) Toolchain(ctx context.Context, compiler cc.Compiler, machine sdk.Machine) (*Toolchain, error) {
	// The machine counts because the driver expands -march=native.
	t := &Toolchain{CC: compiler, place: machineKey(machine).With("cc", compiler...).With("path", os.Getenv("PATH"))}
	data, files, err := e.cache.Observe(cache.NewKey("inspect").WithKey(t.place), func() ([]byte, []string, error) {
		found, err := compiler.Inspect(ctx)
		if err != nil {
			return nil, nil, err
		}
		data, err := json.Marshal(cc.Toolchain{Compile: found.Compile, Link: found.Link})
		return data, slices.Concat(found.Searched, paths(found.Compile.Files), paths(found.Link.Files)), err
	})
	if err != nil {
		return nil, err
	}
	t.files = files
	var found cc.Toolchain
	if err := json.Unmarshal(data, &found); err != nil {
		return nil, err
	}
	t.Compile = cache.Key{}.With("cc-flags", slices.Concat(cc.ObjectFlags, found.Compile.Flags)...)
	if t.Compile, err = e.withFiles(t.Compile, "cc", found.Compile.Files); err != nil {
		return nil, err
	}
	t.Link, err = e.withFiles(t.Compile.With("ld-flags", found.Link.Flags...), "ld", found.Link.Files)
	return t, err
}

// Check returns an error if one of the toolchain's files has changed since its identity was taken.
func (t *Toolchain) Check() error { return t.files.Check() }

// State returns the lines that all the toolchain's work on this machine follows from, but for the system's headers.
func (t *Toolchain) State() cache.Key { return t.place.WithKey(t.Link) }

func paths(files []cc.File) []string {
	list := make([]string, len(files))
	for i, f := range files {
		list[i] = f.Path
	}
	return list
}

// A Source is C that the host compiles itself: the runtime, or a backend's driver.
type Source struct {
	Files map[string][]byte // Main and what it includes, apart from the system's headers
	Main  string
	Flags []string
}

// Object compiles s, or takes its object file from the cache.
func (e *Executor) Object(ctx context.Context, t *Toolchain, s Source) ([]byte, error) {
	unit := t.Compile.With("main", s.Main).With("flags", s.Flags...)
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		unit = unit.WithDigest("source", digest.Of(s.Files[name]), name)
	}
	headers, files, err := e.cache.Observe(cache.NewKey("headers").WithKey(t.place).WithKey(unit), func() ([]byte, []string, error) {
		paths, err := t.CC.Headers(ctx, s.Files, s.Main, s.Flags...)
		if err != nil {
			return nil, nil, err
		}
		digests, err := digestAll(paths)
		return digests, paths, err
	})
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	maps.Copy(e.headers, files)
	e.mu.Unlock()
	key := cache.NewKey("object").WithKey(unit).WithDigest("headers", digest.Of(headers))
	var object []byte
	if e.lookup(key, func(output []byte) error { object = output; return nil }) == nil {
		return object, nil
	}
	err = e.run(ctx, task{run: func(ctx context.Context) (err error) {
		object, err = t.CC.Object(ctx, s.Files, s.Main, s.Flags...)
		return err
	}})
	if err != nil {
		return nil, err
	}
	return object, e.store(key, object, t.files, files)
}

// Headers returns the system's headers that the objects so far were made from.
func (e *Executor) Headers() digest.Snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.headers)
}

// digestAll returns the digests of small files, end to end.
func digestAll(paths []string) ([]byte, error) {
	var digests []byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("reading a header of the C compiler's: %w", err)
		}
		d := digest.Of(text)
		digests = append(digests, d[:]...)
	}
	return digests, nil
}

// store caches an output, unless a tool has changed since key was made and may have had a part in it.
func (e *Executor) store(key cache.Key, output []byte, tools ...digest.Snapshot) error {
	if err := checkTools(tools); err != nil {
		return err
	}
	e.cache.Put(key, output)
	return nil
}

func checkTools(tools []digest.Snapshot) error {
	for _, files := range tools {
		if err := files.Check(); err != nil {
			return err
		}
	}
	return nil
}
