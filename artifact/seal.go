package artifact

import (
	"errors"
	"io/fs"
	"path/filepath"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
)

// A Seal holds the digest of each file of a committed build, but for the shards, by its path within the folder.
type Seal map[string]digest.Digest

// Seal returns that of the build that has been committed.
func (f *Folder) Seal() Seal {
	seal := Seal{}
	for _, o := range f.committed {
		seal[o.path] = digest.Of(o.data)
	}
	return seal
}

// Intact reports whether dir has the seal's files, and no later build has left work there unfinished.
func (s Seal) Intact(dir string) bool {
	for file, want := range s {
		if data, err := disk.ReadFile(filepath.Join(dir, file)); err != nil || digest.Of(data) != want {
			return false
		}
	}
	_, err := disk.Lstat(filepath.Join(dir, pendingFile))
	return errors.Is(err, fs.ErrNotExist)
}
