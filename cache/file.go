package cache

import (
	"encoding/json"
	"fmt"
	"os"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
)

// An observation is something learned from files, and the state that they were in.
type observation struct {
	Files digest.Snapshot
	Value []byte
}

// Observe returns what look last returned for key, provided that nothing has happened at the paths that it
// named; otherwise it calls look. It is for facts about this machine whose inputs are known only afterwards.
// The snapshot lets the caller check later that the value still holds.
func (c *Cache) Observe(key Key, look func() (value []byte, paths []string, err error)) ([]byte, digest.Snapshot, error) {
	var last observation
	if data, err := c.Get(key); err == nil && json.Unmarshal(data, &last) == nil && last.Files.Check() == nil {
		return last.Value, last.Files, nil
	}
	began := disk.Now()
	value, paths, err := look()
	if err != nil {
		return nil, nil, err
	}
	files := digest.TakeSnapshot(paths...)
	for _, stamp := range files {
		if !began.After(stamp.Settles()) { // The file may have changed under look, or may yet change unseen.
			return value, files, nil
		}
	}
	if data, err := json.Marshal(observation{files, value}); err == nil {
		c.Put(key, data)
	}
	return value, files, nil
}

// FileDigest returns the digest of the file at path. It reads the file only if its stamp is new to the cache.
func (c *Cache) FileDigest(path string) (digest.Digest, error) {
	f, err := os.Open(path)
	if err != nil {
		return digest.Digest{}, err
	}
	defer f.Close()
	began := disk.Now()
	stamp, err := digest.StampOf(f)
	if err != nil {
		return digest.Digest{}, err
	}
	key := NewKey("digest").With("stamp", fmt.Sprint(stamp))
	var d digest.Digest
	if text, err := c.Get(key); err == nil && d.UnmarshalText(text) == nil {
		return d, nil
	}
	if d, err = digest.OfReader(f); err != nil {
		return d, err
	}
	if err := (digest.Snapshot{path: stamp}).Check(); err != nil {
		return d, err
	}
	if began.After(stamp.Settles()) {
		c.Put(key, []byte(d.String()))
	}
	return d, nil
}
