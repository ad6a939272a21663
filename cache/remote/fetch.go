package remote

import (
	"fmt"

	"modelc.dev/modelc/cache"
)

// Fetch implements cache.Remote. It takes two rounds of requests: one for the entries, and one for their blobs.
func (c *Client) Fetch(keys []cache.Key) map[cache.Key][]byte {
	outputs := map[cache.Key][]byte{}
	c.patience.spend(func() {
		if err := c.fetch(keys, outputs); err != nil {
			c.giveUp(err)
		}
	})
	c.update(func() { c.stats.Fetched += len(outputs) })
	return outputs
}

// fetch adds to outputs as they arrive, so that they count even if it fails.
func (c *Client) fetch(keys []cache.Key, outputs map[cache.Key][]byte) error {
	actions := make([]action, len(keys))
	for i, key := range keys {
		actions[i] = newAction(key)
		c.update(func() { c.held[key] = blobID{} })
	}
	listed, err := c.lookUp(actions)
	if err != nil {
		return err
	}
	wanted := map[blobID][]cache.Key{}
	var ids []blobID
	for i, id := range listed {
		if id != nil && (wanted[*id] != nil || c.reserve(id.size)) {
			if wanted[*id] == nil && id.size > 0 {
				ids = append(ids, *id)
			}
			wanted[*id] = append(wanted[*id], keys[i])
		}
	}
	got := func(id blobID, data []byte) {
		if newBlob(data).blobID != id {
			c.update(func() { c.damaged[id] = true })
			c.skip(errDamaged)
			return
		}
		c.update(func() {
			for _, key := range wanted[id] {
				outputs[key], c.held[key] = data, id
			}
		})
	}
	got(newBlob(nil).blobID, []byte{}) // The empty blob is never transferred.
	if len(ids) == 0 {
		return nil
	}
	return c.server.readBlobs(c.ctx, ids, got)
}

// reserve reports whether size more bytes may be fetched, and counts them if so.
func (c *Client) reserve(size int64) (ok bool) {
	c.update(func() {
		if ok = size <= c.allowance; ok {
			c.allowance -= size
		}
	})
	if !ok {
		c.skip(fmt.Errorf("an entry of %d bytes is past the %d MiB that one build fetches", size, maxBytes>>20))
	}
	return ok
}
