package artifact

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// pendingFile lists, one JSON array a line, the files that builds set out to write since the last one finished.
// It is how the leftovers of a killed build are told from the user's files.
const pendingFile = ".modelc-pending"

// packed matches what packing writes to a weights folder before Commit hears of it: shards and their temporary files.
var packed = regexp.MustCompile(`^([0-9a-f]{32,}\.shard|\.tmp-.*)$`)

// A Folder is an output folder that one build has to itself.
type Folder struct {
	dir, name string
	lock      *flock.Flock
	old       Generations     // from the manifest that is there, if any
	ours      map[string]bool // the files that builds wrote, or may have
}

// Open creates dir and waits until no other build is writing to it. Name is the model's Identifier.
func Open(ctx context.Context, dir, name string) (*Folder, error) {
	if Identifier(name) != name {
		return nil, fmt.Errorf("%q is not an identifier", name)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	// Locking the folder itself leaves no file behind.
	f := &Folder{dir: dir, name: name, lock: flock.New(dir, flock.SetFlag(os.O_RDONLY))}
	if _, err := f.lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	err := f.survey()
	if err == nil {
		err = os.MkdirAll(f.Weights(), 0o777)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close lets other builds in. Without a Commit, the artifact that was there stays as it was.
func (f *Folder) Close() error { return f.lock.Close() }

// Weights returns the folder that the build's shards go into.
func (f *Folder) Weights() string { return f.path(WeightsDir(f.name)) }

func (f *Folder) path(file string) string { return filepath.Join(f.dir, file) }

// survey finds out which files earlier builds wrote.
func (f *Folder) survey() error {
	var old struct {
		Format int `json:"modelc_format"`
		Generations
	}
	switch text, err := os.ReadFile(f.path(ManifestFile)); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case json.Unmarshal(text, &old) != nil || old.Format == 0:
		return fmt.Errorf("%s is damaged, or modelc did not write it; move it, or choose another folder", f.path(ManifestFile))
	}
	f.old = old.Generations
	written := slices.Concat([]string{ManifestFile}, old.Files, old.Previous)

	pending, err := os.ReadFile(f.path(pendingFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range bytes.Lines(pending) {
		var files []string
		if json.Unmarshal(line, &files) == nil { // a line that was cut short announced nothing
			written = append(written, files...)
		}
	}

	f.ours = map[string]bool{}
	for _, file := range written {
		if filepath.IsLocal(file) {
			f.ours[file] = true
		}
	}
	return nil
}

// A file is one output, by its path within the folder.
type file struct {
	path string
	data []byte
	mode fs.FileMode
}

// temporary returns where the file is written before it takes its place.
func (o file) temporary() string {
	return filepath.Join(filepath.Dir(o.path), ".tmp-"+filepath.Base(o.path))
}

// rename is replaced in tests, to stop a build at each of its steps.
var rename = os.Rename

// replace puts files in place in the order given, except those that are there already. It writes them all
// before it renames any, so a full disk changes nothing.
//
// Nothing is synced, which would cost more than the rest of a rebuild. The next build mends a file that a power
// failure cut short, since it compares contents.
func (f *Folder) replace(files []file) error {
	var changed []file
	var names, foreign []string
	for _, o := range files {
		switch current, err := os.ReadFile(f.path(o.path)); {
		case err == nil && bytes.Equal(current, o.data):
			continue
		case !errors.Is(err, fs.ErrNotExist) && !f.ours[o.path]:
			foreign = append(foreign, f.path(o.path))
		}
		changed = append(changed, o)
		names = append(names, o.path, o.temporary())
	}
	if len(foreign) > 0 {
		return fmt.Errorf("the build would replace %s, which modelc did not write; choose another folder or --name", strings.Join(foreign, ", "))
	}
	if len(changed) == 0 {
		return nil
	}
	if err := f.announce(names); err != nil {
		return err
	}
	for _, o := range changed {
		if err := os.WriteFile(f.path(o.temporary()), o.data, o.mode); err != nil {
			return err
		}
	}
	for _, o := range changed {
		if err := rename(f.path(o.temporary()), f.path(o.path)); err != nil {
			return err
		}
	}
	return nil
}

// announce records that files are about to be written.
func (f *Folder) announce(files []string) error {
	line, err := json.Marshal(files)
	if err != nil {
		return err
	}
	out, err := os.OpenFile(f.path(pendingFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\n%s", line)
	for _, file := range files {
		f.ours[file] = true
	}
	return errors.Join(err, out.Close())
}

// prune removes the files that builds wrote and that neither generation needs. A file that cannot be removed
// only takes up room, so it is no failure of the build.
func (f *Folder) prune(keep Generations) {
	entries, _ := os.ReadDir(f.Weights())
	for _, e := range entries {
		if packed.MatchString(e.Name()) {
			f.ours[filepath.Join(WeightsDir(f.name), e.Name())] = true
		}
	}
	needed := map[string]bool{ManifestFile: true}
	for _, file := range slices.Concat(keep.Files, keep.Previous) {
		needed[file] = true
	}
	for file := range f.ours {
		if needed[file] || os.Remove(f.path(file)) != nil {
			continue
		}
		if dir := filepath.Dir(file); dir != "." && dir != WeightsDir(f.name) {
			_ = os.Remove(f.path(dir)) // the weights folder of another name goes once it is empty
		}
	}
	_ = os.Remove(f.path(pendingFile))
}
