package pack

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
	"modelc.dev/modelc/plan"
)

// A folder holds shards. For each one that it writes, it leaves a receipt in the cache with the file's stamp.
// A shard counts as untouched only while there is a receipt for its stamp, so nothing about this machine goes
// into the folder itself.
type folder struct {
	dir   string
	cache *cache.Cache
}

// Writer returns the lines of a key that last as long as a shard's stamp vouches for its bytes: until the system
// restarts or this program is replaced. Shards are not synced, which would cost more than packing them, so after a
// power cut one may have its stamp but not its bytes. And another modelc may evaluate a weight differently.
var Writer = sync.OnceValue(func() cache.Key {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	program := stampAt("/proc/self/exe")                      // what is running, even after another file has taken its name
	return cache.Key{}.With("boot", string(boot)).With("program", fmt.Sprint(program))
})

func (f folder) receipt(shard plan.Shard, stamp digest.Stamp) cache.Key {
	return cache.NewKey("shard").With("name", shard.Name).With("stamp", fmt.Sprint(stamp)).WithKey(Writer())
}

func stampAt(path string) digest.Stamp { return digest.TakeSnapshot(path)[path] }

func (f folder) path(shard plan.Shard) string { return filepath.Join(f.dir, shard.Name) }

// has returns the shard's stamp, and whether it is there, untouched since it was written.
func (f folder) has(shard plan.Shard) (digest.Stamp, bool) {
	stamp := stampAt(f.path(shard))
	_, err := f.cache.Get(f.receipt(shard, stamp))
	return stamp, err == nil
}

// write makes the shard appear whole, with what fill writes and zeros between. It returns a stamp that the
// file has only while it holds those bytes.
func (f folder) write(shard plan.Shard, fill func(io.WriterAt) error) (digest.Stamp, error) {
	temporary, path := filepath.Join(f.dir, ".tmp-"+rand.Text()), f.path(shard)
	file, err := disk.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return digest.Stamp{}, err
	}
	defer func() { _ = disk.Remove(temporary) }() // if it is left, the next commit removes it
	if err := cmp.Or(fill(file), file.Truncate(shard.Size), file.Close()); err != nil {
		return digest.Stamp{}, err
	}
	// A write within one tick of the file system's clock might leave the stamp as it is. With the modification
	// time set back by more than any tick, even that write changes it.
	if err := disk.SetModified(temporary, time.Now().Add(-time.Minute)); err != nil {
		return digest.Stamp{}, err
	}
	written := stampAt(temporary)
	if err := disk.Rename(temporary, path); err != nil {
		return digest.Stamp{}, err
	}
	renamed := stampAt(path)
	if written.Changed = renamed.Changed; written == renamed && renamed != (digest.Stamp{}) {
		f.cache.Put(f.receipt(shard, renamed), nil)
	}
	return written, nil
}
