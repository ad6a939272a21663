package cache

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
)

// item returns a key and an output that take two blocks together.
func item(i int) (Key, []byte) { return NewKey("test").With("i", fmt.Sprint(i)), fmt.Append(nil, i) }

const itemBytes = 2 * blockBytes

func hits(c *Cache, i int) bool {
	key, want := item(i)
	got, err := c.Get(key)
	return err == nil && bytes.Equal(got, want)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func plant(t *testing.T, path string, modified time.Time) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("text"), 0o600), os.Chtimes(path, modified, modified)); err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestLeastRecentlyUsedGoFirst(t *testing.T) {
	c, order := Open(t.TempDir()), []int{3, 9, 0, 7, 5, 1, 8, 2, 6, 4}
	for i := range order {
		c.Put(item(i))
	}
	for age, i := range order {
		setClock(t, time.Now().Add(time.Duration(age)*time.Minute))
		hits(c, i)
	}
	if done := must(c.Collect(t.Context(), 10*itemBytes)); done.RemovedFiles != 0 {
		t.Errorf("at the limit: %+v", done)
	}
	if done := must(c.Collect(t.Context(), 5*itemBytes)); done.RemovedFiles != 12 || done.Bytes != 4*itemBytes {
		t.Errorf("over the limit: %+v", done)
	}
	for age, i := range order {
		if hits(c, i) != (age >= 6) {
			t.Errorf("item %d of %v is on the wrong side", i, order)
		}
	}
}

func TestCloseKeepsTheLimitAndSeldomScans(t *testing.T) {
	const builds, limit = 200, 50 * itemBytes
	t.Setenv("MODELC_CACHE_SIZE", fmt.Sprint(limit))
	dir, scans, now := t.TempDir(), 0, time.Now()
	t.Cleanup(disk.Intercept(disk.Hooks{Now: func() time.Time { return now }, Before: func(op, path string) error {
		if op == "list" && filepath.Base(path) == blobsDir {
			scans++
		}
		return nil
	}}))
	session := func(use func(c *Cache)) int {
		c, before := Open(dir), scans
		use(c)
		if err := c.Close(); err != nil {
			t.Fatal(err)
		}
		return scans - before
	}
	total := 0
	for i := range builds {
		total += session(func(c *Cache) { c.Put(item(i)) })
		if info := must(Open(dir).Info()); info.Bytes > limit {
			t.Fatalf("after %d builds the cache has %d bytes", i+1, info.Bytes)
		}
	}
	if total > builds/10 {
		t.Errorf("%d builds made %d scans", builds, total)
	}
	must(Open(dir).Collect(t.Context(), limit/2))
	now = now.Add(2 * collectEvery)
	if n := session(func(c *Cache) { hits(c, builds-1) }); n != 0 {
		t.Errorf("a hit made %d scans", n)
	}
	if n := session(func(c *Cache) { c.Put(item(0)) }); n != 1 {
		t.Errorf("the first write in two days made %d scans", n)
	}
}

func TestLimit(t *testing.T) {
	for text, want := range map[string]int64{"": defaultLimit, "0": 0, "500MB": 500e6, "1.5 GiB": 3 << 29, "10g": 10e9, "-1": -1, "lots": -1, "15EiB": -1} {
		t.Setenv("MODELC_CACHE_SIZE", text)
		if got, err := Limit(); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestOnlyItsOwnFilesAreRemoved(t *testing.T) {
	dir, elsewhere, old := t.TempDir(), t.TempDir(), time.Now().Add(-2*unusedAfter)
	name := strings.Repeat("ab", 32)
	temporary := name + "." + strings.Repeat("A", 26) + ".tmp"
	stay := []string{
		"notes.txt", "old.tmp", name, "v1/notes.txt", "v1/blobs/" + name, "v1/blobs/ab/notes.tmp", "v1/blobs/ab/" + name + ".bak",
		"v1/blobs/cd/" + name, "v1/mine/ab/" + name, "v1/actions/ab/" + name + "/notes.txt",
		"v2/blobs/ab/" + name,                    // without a usage file, it is another program's
		"v3/" + usageFile, "v3/blobs/ab/" + name, // in use, below
		"v4/blobs/ab/notes.txt", "backup/" + usageFile, "backup/blobs/ab/" + name,
	}
	gone := []string{"v1/blobs/ab/" + temporary, "v0/" + usageFile, "v0/" + collectedFile, "v0/blobs/ab/" + name, "v4/" + usageFile, "v4/blobs/ab/" + name}
	for _, path := range slices.Concat(stay, gone) {
		plant(t, filepath.Join(dir, path), old)
	}
	for _, path := range []string{"v3/actions/ab/" + name, "v1/actions/ab/" + temporary} {
		plant(t, filepath.Join(dir, path), time.Now())
		stay = append(stay, path)
	}
	for link, path := range map[string]string{"v5": "blobs/ab/" + name, "v1/blobs/ef": strings.Repeat("ef", 32)} {
		plant(t, filepath.Join(elsewhere, path), old)
		plant(t, filepath.Join(elsewhere, usageFile), old)
		if err := os.Symlink(elsewhere, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
		stay = append(stay, link+"/"+path)
	}

	c := Open(dir)
	c.Put(item(1))
	if found := must(c.Verify(t.Context())); found.Checked != 2 || len(found.Damaged) > 0 {
		t.Errorf("Verify: %+v", found)
	}
	if done := must(c.Collect(t.Context(), 0)); len(done.RemovedFormats) != 2 || hits(c, 1) {
		t.Errorf("Collect: %+v", done)
	}
	for _, path := range slices.Concat(stay, gone, []string{"v0"}) {
		if want := slices.Contains(stay, path); exists(filepath.Join(dir, path)) != want {
			t.Errorf("%s: stayed is not %v", path, want)
		}
	}
}

func TestLookingAtNoCacheMakesNone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	c := Open(dir)
	if must(c.Info()).Bytes != 0 || must(c.Collect(t.Context(), 0)).Bytes != 0 || must(c.Verify(t.Context())).Checked != 0 || exists(dir) {
		t.Error("there is something in it")
	}
}

func TestVerifyRemovesTheDamage(t *testing.T) {
	c := Open(t.TempDir())
	for i := range 3 {
		c.Put(item(i))
	}
	key, _ := item(0)
	_, output := item(1)
	damaged := []string{c.entryPath(key.ID()), c.blobPath(OutputID(digest.Of(output)))}
	for _, path := range damaged {
		mustWrite(t, path, string(must(os.ReadFile(path)))+" ")
	}
	if found := must(c.Verify(t.Context())); found.Checked != 6 || !slices.Equal(found.Damaged, damaged) {
		t.Errorf("got %+v, want %v", found, damaged)
	}
	if found := must(c.Verify(t.Context())); found.Checked != 4 || len(found.Damaged) > 0 || !hits(c, 2) {
		t.Errorf("the second time: %+v", found)
	}
}

func TestCollectingWhileOthersWork(t *testing.T) {
	dir := t.TempDir()
	var workers, collectors sync.WaitGroup
	var finished atomic.Bool
	for range 2 {
		collectors.Go(func() {
			for c := Open(dir); !finished.Load(); {
				_, err := c.Collect(t.Context(), 4*itemBytes)
				found, verifyErr := c.Verify(t.Context())
				if err != nil || verifyErr != nil || len(found.Damaged) > 0 {
					t.Errorf("got %v, %v, %+v", err, verifyErr, found)
				}
			}
		})
	}
	for range 4 {
		workers.Go(func() {
			c := Open(dir)
			for i := range 150 {
				key, want := item(i % 20)
				c.Put(key, want)
				if got, err := c.Get(key); !errors.Is(err, fs.ErrNotExist) && (err != nil || !bytes.Equal(got, want)) || c.WriteErr() != nil {
					t.Errorf("got %q, %v, %v", got, err, c.WriteErr())
				}
			}
		})
	}
	workers.Wait()
	finished.Store(true)
	collectors.Wait()
}
