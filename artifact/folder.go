package artifact

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"modelc.dev/modelc/cache/disk"
)

// packed matches what packing writes to a weights folder before Commit hears of it: shards and their temporary files.
var packed = regexp.MustCompile(`^([0-9a-f]{64}\.shard|\.tmp-[A-Z2-7]{26,})$`)

// A Folder is an output folder that one build has to itself.
type Folder struct {
	dir, name string
	lock      *flock.Flock
	ledger    *ledger
	committed []file
}

// Open creates dir and waits until no other build is writing to it. Name is the model's Identifier.
func Open(ctx context.Context, dir, name string) (*Folder, error) {
	if Identifier(name) != name {
		return nil, fmt.Errorf("%q is not an identifier", name)
	}
	if err := disk.MkdirAll(dir); err != nil {
		return nil, err
	}
	// Locking the folder itself leaves no file behind.
	f := &Folder{dir: dir, name: name, lock: flock.New(dir, flock.SetFlag(os.O_RDONLY))}
	if _, err := f.lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	var err error
	if f.ledger, err = readLedger(dir); err == nil {
		err = disk.MkdirAll(f.Weights())
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close lets other builds in. Without a Commit, the artifact that was there stays as it was.
func (f *Folder) Close() error { return f.lock.Close() }

// Held returns the name of the artifact that the folder held when it was opened, or "".
func (f *Folder) Held() string { return f.ledger.name }

// Weights returns the folder that the build's shards go into.
func (f *Folder) Weights() string { return f.path(WeightsDir(f.name)) }

func (f *Folder) path(file string) string { return filepath.Join(f.dir, file) }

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

// replace puts files in place in the order given, except those that are there already. It writes them all
// before it renames any, so a full disk changes nothing.
//
// Nothing is synced, which would cost more than the rest of a rebuild. The next build mends a file that a power
// failure cut short, since it compares contents.
func (f *Folder) replace(files []file) error {
	changed, err := f.changed(files)
	if err != nil || len(changed) == 0 {
		return err
	}
	if err := f.ledger.announce(changed); err != nil {
		return err
	}
	for i, o := range changed {
		if err := disk.WriteFile(f.path(o.temporary()), o.data, o.mode); err != nil {
			for _, o := range changed[:i+1] {
				_ = disk.Remove(f.path(o.temporary()))
			}
			return err
		}
	}
	for _, o := range changed {
		if err := disk.Rename(f.path(o.temporary()), f.path(o.path)); err != nil {
			return err
		}
	}
	return nil
}

// changed returns the files that are not in place. It fails if writing them would destroy one of the user's.
func (f *Folder) changed(files []file) ([]file, error) {
	var changed []file
	var foreign []string
	for _, o := range files {
		if current, err := disk.ReadFile(f.path(o.path)); err == nil && bytes.Equal(current, o.data) {
			continue
		}
		changed = append(changed, o)
		for _, path := range []string{o.path, o.temporary()} {
			switch _, err := disk.Lstat(f.path(path)); {
			case f.ledger.ours[path] || errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return nil, err
			default:
				foreign = append(foreign, f.path(path))
			}
		}
	}
	if len(foreign) > 0 {
		return nil, fmt.Errorf("the build would replace %s, which modelc did not write; choose another folder or --name", strings.Join(foreign, ", "))
	}
	return changed, nil
}

// prune removes the files that builds wrote, but for those to keep. One that cannot be removed only takes up room,
// so it is no failure of the build, and is left to the next.
func (f *Folder) prune(keep []string) {
	dirs := map[string]bool{WeightsDir(f.name): true}
	for file := range f.ledger.ours {
		dirs[filepath.Dir(file)] = true
	}
	delete(dirs, ".")
	finished := true
	for dir := range dirs {
		entries, err := disk.ReadDir(f.path(dir))
		finished = finished && unlessGone(err) == nil
		for _, e := range entries {
			if packed.MatchString(e.Name()) {
				f.ledger.ours[filepath.Join(dir, e.Name())] = true
			}
		}
	}
	for _, file := range keep {
		delete(f.ledger.ours, file)
	}
	var removals errgroup.Group
	removals.SetLimit(runtime.GOMAXPROCS(0)) // freeing a checkpoint's pages takes a third as long as packing one
	for file := range f.ledger.ours {
		removals.Go(func() error { return unlessGone(disk.Remove(f.path(file))) })
	}
	finished = removals.Wait() == nil && finished
	delete(dirs, WeightsDir(f.name))
	for dir := range dirs {
		_ = disk.Remove(f.path(dir)) // the weights folder of another name goes once it is empty
	}
	if finished {
		f.ledger.settle()
	} else {
		_ = f.ledger.announce(nil)
	}
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
