// Package disk is the one way by which a build reads and writes its cache and its output folder, and reads the
// clock that their files are judged by. Its functions are those of package os. A test can step in before each
// operation, to fail it, count it or stop the process.
package disk

import (
	"cmp"
	"io/fs"
	"os"
	"sync/atomic"
	"time"
)

// Hooks stand between the process and the system. Either may be nil.
type Hooks struct {
	// Before is called from any goroutine. If it returns an error, the operation fails with it and does nothing,
	// except that a "write" writes the first half of its bytes. The path of a "rename" is its destination.
	Before func(op, path string) error
	Now    func() time.Time
}

var hooks atomic.Pointer[Hooks]

// Intercept installs h for the whole process, until restore is called.
func Intercept(h Hooks) (restore func()) {
	old := hooks.Swap(&h)
	return func() { hooks.Store(old) }
}

// Now returns the time.
func Now() time.Time {
	if h := hooks.Load(); h != nil && h.Now != nil {
		return h.Now()
	}
	return time.Now()
}

func before(op, path string) error {
	if h := hooks.Load(); h != nil && h.Before != nil {
		if err := h.Before(op, path); err != nil {
			return &fs.PathError{Op: op, Path: path, Err: err}
		}
	}
	return nil
}

func do(op, path string, f func() error) error {
	if err := before(op, path); err != nil {
		return err
	}
	return f()
}

func get[T any](op, path string, f func(string) (T, error)) (T, error) {
	if err := before(op, path); err != nil {
		return *new(T), err
	}
	return f(path)
}

// ReadFile is os.ReadFile.
func ReadFile(path string) ([]byte, error) { return get("read", path, os.ReadFile) }

// ReadDir is os.ReadDir.
func ReadDir(path string) ([]fs.DirEntry, error) { return get("list", path, os.ReadDir) }

// Lstat is os.Lstat.
func Lstat(path string) (fs.FileInfo, error) { return get("stat", path, os.Lstat) }

// MkdirAll is os.MkdirAll, with all the permissions that the umask leaves.
func MkdirAll(path string) error {
	return do("mkdir", path, func() error { return os.MkdirAll(path, 0o777) })
}

// Rename is os.Rename.
func Rename(from, to string) error {
	return do("rename", to, func() error { return os.Rename(from, to) })
}

// Remove is os.Remove.
func Remove(path string) error { return do("remove", path, func() error { return os.Remove(path) }) }

// SetModified sets a file's modification time.
func SetModified(path string, t time.Time) error {
	return do("chtimes", path, func() error { return os.Chtimes(path, time.Time{}, t) })
}

// WriteFile is os.WriteFile.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	f, err := OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return cmp.Or(err, f.Close())
}

// A File is open for writing.
type File struct{ f *os.File }

// OpenFile is os.OpenFile.
func OpenFile(path string, flag int, mode fs.FileMode) (*File, error) {
	return get("open", path, func(path string) (*File, error) {
		f, err := os.OpenFile(path, flag, mode)
		if err != nil {
			return nil, err
		}
		return &File{f}, nil
	})
}

func (f *File) Write(data []byte) (int, error) { return f.write(data, f.f.Write) }

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(data []byte, offset int64) (int, error) {
	return f.write(data, func(data []byte) (int, error) { return f.f.WriteAt(data, offset) })
}

func (f *File) write(data []byte, write func([]byte) (int, error)) (int, error) {
	if err := before("write", f.f.Name()); err != nil {
		n, _ := write(data[:len(data)/2])
		return n, err
	}
	return write(data)
}

// Truncate sets the file's size.
func (f *File) Truncate(size int64) error {
	return do("truncate", f.f.Name(), func() error { return f.f.Truncate(size) })
}

// Close releases the file even if it fails.
func (f *File) Close() error { return cmp.Or(before("close", f.f.Name()), f.f.Close()) }
