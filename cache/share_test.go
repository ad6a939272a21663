package cache

import (
	"os"
	"slices"
	"testing"
)

type memoryRemote struct {
	outputs map[Key][]byte
	batches []int
}

func (r *memoryRemote) Fetch(keys []Key) map[Key][]byte {
	r.batches = append(r.batches, len(keys))
	return r.outputs
}

func (r *memoryRemote) Offer(key Key, output []byte) { r.outputs[key] = output }

func TestOnlyShareableKeysPassAndEachIsFetchedOnce(t *testing.T) {
	remote := &memoryRemote{outputs: map[Key][]byte{}}
	hit, put, missing, private := NewKey("compile"), NewKey("link"), NewKey("object"), NewKey("compiler").With("action", "compile")
	first := Open(t.TempDir())
	first.Put(hit, []byte("hit"))
	first.Share(remote)
	must(first.Get(hit))
	first.Put(put, []byte("put"))
	first.Put(private, nil)
	if len(remote.outputs) != 2 {
		t.Fatalf("it was offered %v", remote.outputs)
	}

	writable := t.TempDir()
	for _, dir := range []string{writable, os.DevNull} {
		remote.batches = nil
		c := Open(dir)
		c.Share(remote)
		c.Prefetch(hit, put, missing, private)
		for key, want := range map[Key]string{hit: "hit", put: "put", missing: "", private: ""} {
			if got, err := c.Get(key); string(got) != want || (err != nil) != (want == "") {
				t.Errorf("%v: got %q, %v", key, got, err)
			}
		}
		if !slices.Equal(remote.batches, []int{3}) {
			t.Errorf("it fetched batches of %v", remote.batches)
		}
	}
	if _, err := Open(writable).Get(put); err != nil {
		t.Errorf("what was fetched was not kept: %v", err)
	}
}
