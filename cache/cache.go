// Package cache keeps the outputs of actions on disk, where any number of processes may share them.
//
// Under a folder named for the format's version, actions/ holds an entry for each ActionID, which is the
// OutputID on one line and then the key's text, and blobs/ holds the bytes of each OutputID.
// Files appear by rename and are verified when read, so readers and writers take no locks and nothing is synced:
// whatever a crash leaves or a collection removes is a miss, and the next Put replaces it.
// A file's modification time is that of its last use.
package cache

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
)

const (
	formatVersion = "v1"
	entriesDir    = "actions"
	blobsDir      = "blobs"
)

// ErrAbsent is the reason for a miss when the key has no entry that can be read.
var ErrAbsent = errors.New("not in the cache")

// A Cache is a folder of outputs by key. It is safe for concurrent use.
type Cache struct {
	dir      string
	shared   *shared // nil without a remote store
	grown    atomic.Bool
	writeErr atomic.Pointer[error]
}

// Default returns the cache in $MODELC_CACHE_DIR, or else in the user's cache folder. A user who has none gets
// a cache that cannot be written.
func Default() *Cache {
	if dir := os.Getenv("MODELC_CACHE_DIR"); dir != "" {
		return Open(dir)
	}
	dir, err := os.UserCacheDir()
	if err == nil {
		return Open(filepath.Join(dir, "modelc"))
	}
	c := Open(os.DevNull)
	err = fmt.Errorf("%w; set MODELC_CACHE_DIR", err)
	c.writeErr.Store(&err)
	return c
}

// Open returns the cache in dir, which the first Put creates.
func Open(dir string) *Cache { return &Cache{dir: filepath.Join(dir, formatVersion)} }

// Get returns the output stored under key. Any error is a miss, and gives its reason.
func (c *Cache) Get(key Key) ([]byte, error) {
	output, err := c.getLocal(key)
	if err == nil {
		c.offer(key, output)
	} else if output, found := c.getShared(key); found {
		return output, nil
	}
	return output, err
}

func (c *Cache) getLocal(key Key) ([]byte, error) {
	entry := c.entryPath(key.ID())
	id, err := readEntry(entry)
	if err != nil {
		return nil, err
	}
	blob := c.blobPath(id)
	output, err := readBlob(blob)
	if err != nil {
		return nil, err
	}
	// A cache that is read-only, or another user's, still serves hits.
	now := disk.Now()
	_, _ = disk.SetModified(entry, now), disk.SetModified(blob, now)
	return output, nil
}

// errDamaged is wrapped by the error for a file that does not hold what its name says.
var errDamaged = errors.New("damaged")

func readEntry(path string) (OutputID, error) {
	entry, err := disk.ReadFile(path)
	if err != nil {
		return OutputID{}, absent{err}
	}
	var id digest.Digest
	head, key, _ := bytes.Cut(entry, []byte("\n"))
	if id.UnmarshalText(head) != nil {
		return OutputID{}, fmt.Errorf("%s is %w", path, errDamaged)
	}
	return OutputID(id), checkName(path, key)
}

func readBlob(path string) ([]byte, error) {
	output, err := disk.ReadFile(path)
	if err != nil {
		return nil, absent{err}
	}
	return output, checkName(path, output)
}

func checkName(path string, data []byte) error {
	if digest.Of(data).String() != filepath.Base(path) {
		return fmt.Errorf("%s is %w", path, errDamaged)
	}
	return nil
}

// absent is ErrAbsent with its cause.
type absent struct{ error }

func (a absent) Unwrap() []error { return []error{ErrAbsent, a.error} }

// Put stores output under key. A build goes on without a cache that cannot be written, so a failure is
// only kept for WriteErr.
func (c *Cache) Put(key Key, output []byte) {
	c.putLocal(key, output)
	c.offer(key, output)
}

func (c *Cache) putLocal(key Key, output []byte) {
	id := OutputID(digest.Of(output))
	entry := []byte(id.String() + "\n" + key.text)
	err := c.charge(blocks(int64(len(output))) + blocks(int64(len(entry)))) // first, in case the process is killed
	if err == nil {
		err = write(c.blobPath(id), output)
	}
	if err == nil {
		err = write(c.entryPath(key.ID()), entry)
	}
	if err != nil {
		c.writeErr.CompareAndSwap(nil, &err)
	}
}

// WriteErr returns the first error that a Put met, if any.
func (c *Cache) WriteErr() error {
	if err := c.writeErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (c *Cache) entryPath(id ActionID) string { return c.path(entriesDir, id.String()) }
func (c *Cache) blobPath(id OutputID) string  { return c.path(blobsDir, id.String()) }

func (c *Cache) path(kind, name string) string { return filepath.Join(c.dir, kind, name[:2], name) }

// write replaces a file atomically. Unlike renameio it does not sync, which would cost more than a hit saves.
func write(path string, data []byte) error {
	if err := disk.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	temp := path + "." + rand.Text() + ".tmp"
	err := disk.WriteFile(temp, data, 0o666)
	if err == nil {
		err = disk.Rename(temp, path)
	}
	if err != nil {
		_ = disk.Remove(temp)
	}
	return err
}
