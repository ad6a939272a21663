// Package remote shares a cache's entries through a server that speaks one of Bazel's two protocols: HTTP, or the
// Remote Execution API over gRPC.
//
// A server can never fail a build, and can delay it only by Options.Timeout. Nothing that it sends is printed,
// since it may repeat the credentials that it was given.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"

	"modelc.dev/modelc/cache"
)

const (
	// parallelism is the most requests that one batch has in flight. It takes a few dozen distinct partitions (BERT-base
	// has 9) in one round trip, and is under the 100 streams that an HTTP/2 server should allow.
	parallelism = 32
	// maxBytes is the most that a client fetches in all. Entries hold no weights: BERT-base's come to under 1 MB.
	maxBytes = 256 << 20
)

// A protocol is the calls that both kinds of server have. Its errors hold no text from the server.
type protocol interface {
	// getResult returns nil if there is no such entry, and errDamaged if it cannot be decoded.
	getResult(ctx context.Context, action blobID) (*repb.ActionResult, error)
	putResult(ctx context.Context, action blobID, result *repb.ActionResult) error
	// readBlobs calls got, from any goroutine, with the unchecked bytes of each blob that the server has.
	// It keeps little more of one than its ID's size.
	readBlobs(ctx context.Context, ids []blobID, got func(blobID, []byte)) error
	// findMissing returns the set of those blobs that the server lacks.
	findMissing(ctx context.Context, ids []blobID) (map[blobID]bool, error)
	writeBlobs(ctx context.Context, blobs []blob) error
	// uploadRules says what the server asks of an uploader, or why it takes no uploads.
	uploadRules(ctx context.Context) (uploadRules, error)
	close()
}

type uploadRules struct {
	maxSize      int64 // of a blob
	needsActions bool  // an action and its command must be among the blobs before its result is stored
}

// Stats count the entries that a client has moved.
type Stats struct {
	Fetched  int `json:"fetched"`
	Uploaded int `json:"uploaded"`
}

// A Client is one build's use of a server. It implements cache.Remote.
type Client struct {
	name     string
	server   protocol
	upload   bool
	patience patience
	// ctx ends at the first failed look-up, or with the patience. From then on everything is a miss at once.
	ctx      context.Context
	giveUp   context.CancelCauseFunc
	parent   context.Context
	uploader sync.WaitGroup

	mu        sync.Mutex // guards what follows
	stats     Stats
	held      map[cache.Key]blobID // what the server has or is about to get, for keys met so far; the zero ID for nothing
	allowance int64                // the bytes that may still be fetched
	damaged   map[blobID]bool      // blobs to upload even though the server claims to have them
	skipped   error                // why an entry was first passed over
	queue     []offer
	uploading bool // a goroutine is emptying the queue
	uploadErr error
}

// Open checks the options and returns a client, which connects only when it must and stops when ctx ends.
func Open(ctx context.Context, o Options) (*Client, error) {
	e, err := o.endpoint()
	if err != nil {
		return nil, err
	}
	c := &Client{
		name: "remote cache " + e.String(), upload: o.Upload, parent: ctx,
		held: map[cache.Key]blobID{}, allowance: maxBytes, damaged: map[blobID]bool{},
	}
	if strings.HasPrefix(e.url.Scheme, "http") {
		c.server = newHTTP(e)
	} else if c.server, err = newGRPC(e); err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	c.ctx, c.giveUp = context.WithCancelCause(ctx)
	timeout := cmp.Or(o.Timeout, DefaultTimeout)
	c.patience.left = timeout
	c.patience.exhausted = func() { c.giveUp(fmt.Errorf("it kept the build waiting for %v", timeout)) }
	return c, nil
}

// Close waits for the uploads, as long as the timeout allows. Its error is the one warning that the user should get:
// the gravest trouble that the client met.
func (c *Client) Close() (Stats, error) {
	c.patience.spend(c.uploader.Wait)
	fatal := context.Cause(c.ctx)
	c.giveUp(nil)
	c.server.close()
	switch {
	case c.parent.Err() != nil: // The user stopped the build, and the server is not to blame.
	case fatal != nil:
		return c.stats, fmt.Errorf("gave up on the %s: %w", c.name, fatal)
	case c.uploadErr != nil:
		return c.stats, fmt.Errorf("stopped uploading to the %s: %w", c.name, c.uploadErr)
	case c.skipped != nil:
		return c.stats, fmt.Errorf("passed over part of the %s: %w", c.name, c.skipped)
	}
	return c.stats, nil //nolint:nilerr // an interruption is no warning
}

// lookUp returns the output that the server lists for each action, or nil. A damaged entry is as good as none.
func (c *Client) lookUp(actions []action) ([]*blobID, error) {
	outputs := make([]*blobID, len(actions))
	return outputs, each(c.ctx, actions, func(ctx context.Context, i int, a action) error {
		result, err := c.server.getResult(ctx, a.message.blobID)
		if result != nil {
			var id blobID
			if id, err = a.output(result); err == nil {
				outputs[i] = &id
			}
		}
		if errors.Is(err, errDamaged) {
			c.skip(err)
			return nil
		}
		return err
	})
}

func (c *Client) skip(reason error) { c.update(func() { c.skipped = cmp.Or(c.skipped, reason) }) }

func (c *Client) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// each calls do for the items in parallel, until one fails or ctx ends.
func each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, i, item)
		})
	}
	return group.Wait()
}
