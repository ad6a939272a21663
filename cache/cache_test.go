package cache

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
)

func mustWrite(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func setClock(t *testing.T, now time.Time) {
	t.Cleanup(disk.Intercept(disk.Hooks{Now: func() time.Time { return now }}))
}

func TestKeysAreUnambiguous(t *testing.T) {
	base := NewKey("a")
	keys := []Key{
		base, NewKey("b"), base.With("x"), base.With("x", ""), base.With("x", "1", "2"), base.With("x", "1 2"),
		base.With("x", `1" "2`), base.With("x", "1").With("x", "2"), base.With("x", "1\nx \"2\""),
		base.WithDigest("x", digest.Of(nil)), base.With("x", digest.Of(nil).String()),
	}
	seen := map[ActionID]Key{}
	for _, key := range keys {
		if other, ok := seen[key.ID()]; ok {
			t.Errorf("these keys have one ID:\n%v\n%v", key, other)
		}
		seen[key.ID()] = key
	}
}

func TestDamageIsAMissThatHeals(t *testing.T) {
	key, output := NewKey("test").With("flag", "value"), []byte("some output")
	c := Open(t.TempDir())
	if _, err := c.Get(key); !errors.Is(err, ErrAbsent) {
		t.Fatalf("an empty cache gave %v", err)
	}
	c.Put(key, output)
	for _, path := range []string{c.entryPath(key.ID()), c.blobPath(OutputID(digest.Of(output)))} {
		sound, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for i := range sound {
			flipped := bytes.Clone(sound)
			flipped[i] ^= 1
			// An entry that names another blob looks like one whose blob was evicted.
			for _, damaged := range [][]byte{flipped, sound[:i]} {
				mustWrite(t, path, string(damaged))
				if got, err := c.Get(key); !errors.Is(err, errDamaged) && (i >= 64 || !strings.Contains(path, entriesDir) || !errors.Is(err, ErrAbsent)) {
					t.Fatalf("with %q in %s: got %q, %v", damaged, path, got, err)
				}
				c.Put(key, output)
				if got, err := c.Get(key); err != nil || !bytes.Equal(got, output) {
					t.Fatalf("after healing: got %q, %v", got, err)
				}
			}
		}
	}
}

func TestUnwritableCache(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	mustWrite(t, file, "text")
	c := Open(file)
	c.Put(NewKey("test"), nil)
	if _, err := c.Get(NewKey("test")); !errors.Is(err, ErrAbsent) || c.WriteErr() == nil {
		t.Errorf("Get gave %v and WriteErr %v", err, c.WriteErr())
	}
	if d, err := c.FileDigest(file); err != nil || d != digest.Of([]byte("text")) {
		t.Errorf("FileDigest gave %v, %v", d, err)
	}
}

func TestReadersNeverSeeHalfAWrite(t *testing.T) {
	dir, key, output := t.TempDir(), NewKey("test"), bytes.Repeat([]byte("x"), 1<<16)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			c := Open(dir)
			for range 20 {
				c.Put(key, output)
				if got, err := c.Get(key); err != nil || !bytes.Equal(got, output) {
					t.Errorf("got %d bytes, %v", len(got), err)
				}
			}
		})
	}
	group.Wait()
}

func TestFileDigestIsRememberedOnlyOnceSettled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tool")
	mustWrite(t, path, "one")
	stamp := digest.TakeSnapshot(path)[path]
	c := Open(t.TempDir())
	for _, step := range []struct {
		now        time.Time
		remembered bool
	}{{stamp.Settles(), false}, {stamp.Settles().Add(1), true}} {
		setClock(t, step.now)
		if d, err := c.FileDigest(path); err != nil || d != digest.Of([]byte("one")) {
			t.Fatalf("got %v, %v", d, err)
		}
		if _, err := c.Get(NewKey("digest").With("stamp", fmt.Sprint(stamp))); (err == nil) != step.remembered {
			t.Errorf("want remembered = %v, got %v", step.remembered, err)
		}
	}

	stamp.Settle()
	mustWrite(t, path, "two")
	if err := os.Chtimes(path, time.Time{}, time.Unix(0, stamp.Modified)); err != nil {
		t.Fatal(err)
	}
	if d, err := c.FileDigest(path); err != nil || d != digest.Of([]byte("two")) {
		t.Errorf("after a rewrite with the same size and time: got %v, %v", d, err)
	}
}

func TestObserveLooksAgainWhenAPathChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	c := Open(t.TempDir())
	setClock(t, time.Now().Add(time.Minute))
	looks := 0
	expect := func(want string, wantLooks int) {
		t.Helper()
		got, _, err := c.Observe(NewKey("test"), func() ([]byte, []string, error) {
			looks++
			text, _ := os.ReadFile(path)
			return text, []string{path}, nil
		})
		if err != nil || string(got) != want || looks != wantLooks {
			t.Fatalf("got %q, %v after %d looks; want %q after %d", got, err, looks, want, wantLooks)
		}
	}
	expect("", 1)
	expect("", 1)
	mustWrite(t, path, "new")
	expect("new", 2)
	expect("new", 2)
	mustWrite(t, path, "newer")
	setClock(t, time.Now().Add(-time.Minute))
	expect("newer", 3)
	expect("newer", 4) // The file is too young to be trusted.
}
