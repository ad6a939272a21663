package cache

import (
	"slices"
	"strings"
	"sync"
)

// A Remote is a store that several machines share. It gets only keys that are Shareable, from any goroutine.
// It reports its own trouble: to the cache, whatever goes wrong is a miss.
type Remote interface {
	// Fetch looks all the keys up at once, and returns the outputs that it found, checked against their digests.
	Fetch(keys []Key) map[Key][]byte
	// Offer hands over each output that is put, and each local hit, so the same one may come again.
	// It must not wait for the network.
	Offer(key Key, output []byte)
}

// shareable lists the kinds of action whose keys and outputs say nothing of one machine's files.
var shareable = []string{"accept", "compile", "object", "assemble", "link"}

// Shareable reports whether k's output holds on any machine.
func (k Key) Shareable() bool {
	return slices.ContainsFunc(shareable, func(kind string) bool { return strings.HasPrefix(k.text, NewKey(kind).text) })
}

// Share puts a remote store behind the cache: Get asks it for what the folder lacks, and it is offered what the
// folder has or gains. Call Share before any other method.
func (c *Cache) Share(r Remote) { c.shared = &shared{remote: r, keys: map[Key]*sharedKey{}} }

// Prefetch asks the remote store, if there is one, for all those keys that the folder lacks, so that Get need not
// ask for each in turn.
func (c *Cache) Prefetch(keys ...Key) {
	if c.shared == nil {
		return
	}
	c.fetch(slices.DeleteFunc(slices.Clone(keys), func(key Key) bool {
		_, err := c.getLocal(key)
		return err == nil
	}))
}

// fetch asks the remote store for the keys that it has not been asked for, and copies its answers to the folder.
func (c *Cache) fetch(keys []Key) {
	done := make(chan struct{})
	defer close(done)
	claimed := map[Key]*sharedKey{}
	keys = slices.DeleteFunc(keys, func(key Key) bool {
		if !key.Shareable() {
			return true
		}
		state, first := c.shared.claim(key, done)
		if first {
			claimed[key] = state
		}
		return !first
	})
	if len(keys) == 0 {
		return
	}
	outputs := c.shared.remote.Fetch(keys)
	for key, state := range claimed {
		if state.output, state.found = outputs[key]; state.found {
			c.putLocal(key, state.output)
		}
	}
}

// getShared returns the remote store's output for key. It comes from memory, since the folder may be read-only.
func (c *Cache) getShared(key Key) ([]byte, bool) {
	if c.shared == nil || !key.Shareable() {
		return nil, false
	}
	c.fetch([]Key{key})
	state, _ := c.shared.claim(key, nil)
	<-state.fetched
	return state.output, state.found
}

func (c *Cache) offer(key Key, output []byte) {
	if c.shared != nil && key.Shareable() {
		c.shared.remote.Offer(key, output)
	}
}

// shared is what a cache has asked of its remote store, which it asks for each key once.
type shared struct {
	remote Remote
	mu     sync.Mutex
	keys   map[Key]*sharedKey
}

type sharedKey struct {
	fetched <-chan struct{} // closed once output and found are final
	output  []byte
	found   bool
}

// claim returns key's state. The first caller makes it, and must close fetched.
func (s *shared) claim(key Key, fetched <-chan struct{}) (state *sharedKey, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first = s.keys[key] == nil; first {
		s.keys[key] = &sharedKey{fetched: fetched}
	}
	return s.keys[key], first
}
