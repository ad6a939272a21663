package cache

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"modelc.dev/modelc/cache/digest"
)

// FileDigest returns the digest of the file at path. It reads the file only if its stamp is new to the cache.
func (c *Cache) FileDigest(path string) (digest.Digest, error) {
	f, err := os.Open(path)
	if err != nil {
		return digest.Digest{}, err
	}
	defer f.Close()
	return c.OpenFileDigest(f)
}

// OpenFileDigest is FileDigest for a file that is open. It does not move the file's offset.
func (c *Cache) OpenFileDigest(f *os.File) (digest.Digest, error) {
	began := c.now()
	stamp, err := digest.StampOf(f)
	if err != nil {
		return digest.Digest{}, err
	}
	key := NewKey("digest").With("stamp", fmt.Sprint(stamp))
	var d digest.Digest
	if text, err := c.Get(key); err == nil && d.UnmarshalText(text) == nil {
		return d, nil
	}
	if d, err = digest.OfReader(io.NewSectionReader(f, 0, stamp.Size)); err != nil {
		return d, err
	}
	if after, err := digest.StampOf(f); err != nil || after != stamp {
		return d, cmp.Or(err, fmt.Errorf("%s changed while it was read", f.Name()))
	}
	if began.After(stamp.Settles()) {
		c.Put(key, []byte(d.String()))
	}
	return d, nil
}
