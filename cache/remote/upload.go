package remote

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"modelc.dev/modelc/cache"
)

type offer struct {
	key    cache.Key
	output blob
	absent bool // the server is known not to have it
}

// Offer implements cache.Remote. Uploads go on behind the build, and what is offered during one batch forms the next.
func (c *Client) Offer(key cache.Key, output []byte) {
	if !c.upload {
		return
	}
	b := newBlob(output)
	c.update(func() {
		held, known := c.held[key]
		if held == b.blobID || c.uploadErr != nil {
			return
		}
		c.held[key] = b.blobID
		c.queue = append(c.queue, offer{key, b, known})
		if !c.uploading {
			c.uploading = true
			c.uploader.Go(c.drain)
		}
	})
}

// drain empties the queue. A failure ends the uploads but not the look-ups, which the user may still be allowed.
func (c *Client) drain() {
	var err error
	for {
		var batch []offer
		c.update(func() {
			if c.uploadErr = err; err == nil {
				batch = c.queue
			}
			c.queue, c.uploading = nil, len(batch) > 0
		})
		if len(batch) == 0 {
			return
		}
		err = c.send(batch)
	}
}

// An upload is an entry as the server should have it.
type upload struct {
	action
	output blob
	listed bool // the server has the entry, though perhaps no longer its blob
}

// send makes the server agree with the offers. Blobs go first, so that no reader finds an entry without its blob.
func (c *Client) send(offers []offer) error {
	rules, err := c.server.uploadRules(c.ctx)
	if err != nil {
		return err
	}
	uploads, err := c.compare(offers, rules.maxSize)
	if err != nil {
		return err
	}
	var blobs []blob
	for _, u := range uploads {
		blobs = append(blobs, u.output)
		if rules.needsActions && !u.listed {
			blobs = append(blobs, u.message, u.command)
		}
	}
	written, err := c.supply(blobs)
	if err != nil {
		return err
	}
	return each(c.ctx, uploads, func(ctx context.Context, _ int, u *upload) error {
		if !u.listed {
			if err := c.server.putResult(ctx, u.message.blobID, u.result(u.output.blobID)); err != nil {
				return err
			}
		}
		if !u.listed || written[u.output.blobID] {
			c.update(func() { c.stats.Uploaded++ })
		}
		return nil
	})
}

// compare finds out which offers the server lists already, and leaves out those that are too large.
func (c *Client) compare(offers []offer, maxSize int64) ([]*upload, error) {
	var uploads, unknown []*upload
	var actions []action
	for _, o := range offers {
		u := &upload{action: newAction(o.key), output: o.output}
		if u.output.size > maxSize {
			c.skip(fmt.Errorf("an entry of %d bytes is past the %d that can be uploaded", u.output.size, maxSize))
			continue
		}
		uploads = append(uploads, u)
		if !o.absent {
			unknown, actions = append(unknown, u), append(actions, u.action)
		}
	}
	listed, err := c.lookUp(actions)
	for i, id := range listed {
		unknown[i].listed = id != nil && *id == unknown[i].output.blobID
	}
	return uploads, err
}

// supply writes those blobs that the server lacks or has served damaged, and returns the set of them.
func (c *Client) supply(blobs []blob) (map[blobID]bool, error) {
	byID := map[blobID]blob{}
	for _, b := range blobs {
		if b.size > 0 {
			byID[b.blobID] = b
		}
	}
	missing, err := c.server.findMissing(c.ctx, slices.Collect(maps.Keys(byID)))
	if err != nil {
		return nil, err
	}
	var needed []blob
	c.update(func() {
		for id, b := range byID {
			if missing[id] = missing[id] || c.damaged[id]; missing[id] {
				needed = append(needed, b)
			}
		}
	})
	return missing, c.server.writeBlobs(c.ctx, needed)
}
