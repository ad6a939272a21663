package pack

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/plan"
)

// A folder holds shards. For each one that it writes, it leaves a receipt in the cache with the file's stamp.
// A shard counts as untouched only while there is a receipt for its stamp, so nothing about this machine goes
// into the folder itself.
type folder struct {
	dir   string
	cache *cache.Cache
	// boot voids the receipts when the system restarts. Shards are not synced, which would cost more than
	// packing them, so after a power cut one may have its stamp but not its bytes.
	boot string
}

func newFolder(dir string, c *cache.Cache) folder {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	return folder{dir, c, string(boot)}
}

func (f folder) receipt(shard plan.Shard, stamp digest.Stamp) cache.Key {
	return cache.NewKey("shard").With("name", shard.Name).With("stamp", fmt.Sprint(stamp)).With("boot", f.boot)
}

func stampAt(path string) digest.Stamp { return digest.TakeSnapshot(path)[path] }

// has reports whether the shard is there, untouched since it was written.
func (f folder) has(shard plan.Shard) bool {
	_, err := f.cache.Get(f.receipt(shard, stampAt(filepath.Join(f.dir, shard.Name))))
	return err == nil
}

// write makes the shard appear whole, with what fill writes and zeros between.
func (f folder) write(shard plan.Shard, fill func(io.WriterAt) error) error {
	temporary, path := filepath.Join(f.dir, ".tmp-"+rand.Text()), filepath.Join(f.dir, shard.Name)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	if err := cmp.Or(fill(file), file.Truncate(shard.Size), file.Close()); err != nil {
		return err
	}
	// A write within one tick of the file system's clock might leave the stamp as it is. With the modification
	// time set back by more than any tick, even that write changes it.
	if err := os.Chtimes(temporary, time.Time{}, time.Now().Add(-time.Minute)); err != nil {
		return err
	}
	written := stampAt(temporary)
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	renamed := stampAt(path)
	if written.Changed = renamed.Changed; written == renamed && renamed != (digest.Stamp{}) {
		f.cache.Put(f.receipt(shard, renamed), nil)
	}
	return nil
}
