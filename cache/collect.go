package cache

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"modelc.dev/modelc/cache/disk"
)

const (
	// staleAfter is the age from which a temporary file has lost its writer, who needs milliseconds.
	staleAfter = time.Hour
	// unusedAfter is how long the folder of another format version waits for its modelc: longer than a holiday.
	unusedAfter = 30 * 24 * time.Hour
	// spareFraction of the limit is freed when it is passed, so that many builds share the cost of one scan.
	spareFraction = 5
)

// Collected says what a collection did.
type Collected struct {
	Bytes          int64    `json:"bytes"` // that are left
	RemovedFiles   int      `json:"removed_files"`
	RemovedBytes   int64    `json:"removed_bytes"`
	RemovedFormats []string `json:"removed_formats"` // folders of other format versions
}

// Collect removes stale temporary files, other format versions that have gone unused, and, if the cache is over
// limit, the files that were used least recently. Other processes may use the cache meanwhile.
func (c *Cache) Collect(ctx context.Context, limit int64) (Collected, error) {
	lock := c.collectorLock()
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); unlessGone(err) != nil {
		return Collected{}, err
	}
	return c.collect(limit)
}

// collectorLock keeps collections apart. Two at once would each free enough for both, and miscount.
func (c *Cache) collectorLock() *flock.Flock { return flock.New(c.dir, flock.SetFlag(os.O_RDONLY)) }

// collect goes on past a file that it cannot remove, and returns the first error.
func (c *Cache) collect(limit int64) (Collected, error) {
	now, charged := disk.Now(), c.charged()
	files, _, err := scan(c.dir)
	done := Collected{RemovedFormats: []string{}}
	remove := func(f file) bool {
		removeErr := unlessGone(disk.Remove(f.path))
		if err = cmp.Or(err, removeErr); removeErr == nil {
			done.RemovedFiles++
			done.RemovedBytes += f.bytes
		}
		return removeErr == nil
	}

	for _, f := range files {
		if stale := f.temporary && now.Sub(f.used) > staleAfter; !stale || !remove(f) {
			done.Bytes += f.bytes
		}
	}
	if done.Bytes > limit {
		// An entry and its blob are used together, so they go together, or else leave a plain miss.
		slices.SortFunc(files, func(a, b file) int { return a.used.Compare(b.used) })
		for _, f := range files {
			if !f.temporary && done.Bytes > limit-limit/spareFraction && remove(f) {
				done.Bytes -= f.bytes
			}
		}
	}
	if len(files) > 0 || charged > 0 {
		err = cmp.Or(err, c.recount(done.Bytes/blockBytes, charged), c.markCollected(now))
	}

	others, listErr := c.otherVersions()
	for _, v := range others {
		if now.Sub(v.LastUsed) > unusedAfter && len(slices.DeleteFunc(v.files, remove)) == 0 {
			v.removeRest()
			done.RemovedFormats = append(done.RemovedFormats, v.Dir)
		}
	}
	return done, cmp.Or(err, listErr)
}

func (c *Cache) markCollected(now time.Time) error {
	// Unlike SetModified, a write sets the time of another user's file too.
	return disk.WriteFile(filepath.Join(c.dir, collectedFile), []byte(now.UTC().Format(time.RFC3339)+"\n"), 0o666)
}

// removeRest removes the bookkeeping of a version whose files are gone, and those of its folders that are empty.
func (v Version) removeRest() {
	for _, bucket := range v.buckets {
		_ = disk.Remove(bucket)
		_ = disk.Remove(filepath.Dir(bucket))
	}
	for _, name := range []string{collectedFile, usageFile, "."} {
		_ = disk.Remove(filepath.Join(v.Dir, name))
	}
}

// Verified says what Verify found.
type Verified struct {
	Checked int      `json:"checked"` // files
	Damaged []string `json:"damaged"`
}

// Verify reads every entry and blob, and removes those that are damaged. It stops at a file that it cannot read
// or remove.
func (c *Cache) Verify(ctx context.Context) (Verified, error) {
	found := Verified{Damaged: []string{}}
	files, _, err := scan(c.dir)
	for _, f := range files {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		switch {
		case f.temporary:
			continue
		case f.kind == blobsDir:
			_, err = readBlob(f.path)
		default:
			_, err = readEntry(f.path)
		}
		if found.Checked++; errors.Is(err, errDamaged) {
			found.Damaged = append(found.Damaged, f.path)
			err = disk.Remove(f.path)
		}
		err = unlessGone(err)
	}
	return found, err
}
