package cache

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"

	"modelc.dev/modelc/cache/disk"
)

const (
	// defaultLimit holds the kernels and libraries of some thousands of builds, which take under a megabyte each.
	defaultLimit = 2 << 30
	// blockBytes is the unit in which files count, as they do on most file systems.
	blockBytes = 4096

	// usageFile has one byte for each block in the cache. Appending is atomic, so all processes add to the count
	// without a lock, and one stat reads it. It errs high when a file is replaced, until a collection sets it.
	// Every format version has this file, which also tells its folder from a user's.
	usageFile = "modelc-usage"
	// collectedFile was modified at the last collection.
	collectedFile = "modelc-collected"
	// collectEvery is how often a cache that is under its limit is cleared of what killed builds and other
	// format versions left.
	collectEvery = 24 * time.Hour
)

// Limit returns the size that the cache is to keep under: $MODELC_CACHE_SIZE, or else a default.
func Limit() (int64, error) {
	text := os.Getenv("MODELC_CACHE_SIZE")
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := humanize.ParseBytes(text)
	if err != nil || limit > math.MaxInt64 {
		return 0, fmt.Errorf("MODELC_CACHE_SIZE is %q, which is not a size such as 500MB or 10GiB", text)
	}
	return int64(limit), nil
}

// Close collects garbage if this Cache has grown, and it is time or the folder is over its Limit.
// It leaves that to another process if one is at it already.
func (c *Cache) Close() error {
	limit, err := Limit()
	if err != nil || !c.grown.Swap(false) {
		return err
	}
	last, err := disk.Lstat(filepath.Join(c.dir, collectedFile))
	if err == nil && disk.Now().Sub(last.ModTime()).Abs() < collectEvery && c.charged()*blockBytes <= limit {
		return nil
	}
	lock := c.collectorLock()
	defer lock.Close()
	if locked, err := lock.TryLock(); !locked {
		return err
	}
	_, err = c.collect(limit)
	return err
}

func blocks(bytes int64) int64 { return max(1, (bytes+blockBytes-1)/blockBytes) }

// charge adds n blocks to the count.
func (c *Cache) charge(n int64) error {
	if err := disk.MkdirAll(c.dir); err != nil {
		return err
	}
	f, err := disk.OpenFile(filepath.Join(c.dir, usageFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	c.grown.Store(true)
	_, err = f.Write(make([]byte, n))
	return cmp.Or(err, f.Close())
}

// charged returns the count.
func (c *Cache) charged() int64 {
	info, err := disk.Lstat(filepath.Join(c.dir, usageFile))
	if err != nil {
		return 0
	}
	return info.Size()
}

// recount sets the count to n, and what others have added since it was before.
func (c *Cache) recount(n, before int64) error {
	f, err := disk.OpenFile(filepath.Join(c.dir, usageFile), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return cmp.Or(f.Truncate(n+max(0, c.charged()-before)), f.Close())
}
