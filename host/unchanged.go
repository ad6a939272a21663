package host

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"

	"modelc.dev/modelc/actions/pack"
	"modelc.dev/modelc/artifact"
	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
)

// A receipt says what a build read and what it left. While all of that is as it was, the same build would
// change nothing, and is answered without opening the model.
type receipt struct {
	Tools string // the digest of the identities of the backends and the C compiler
	// Stamps are of the model's files, the system's headers and the shards.
	Stamps digest.Snapshot
	// Seal covers the other outputs. Those are small, and too new for their stamps to be trusted.
	Seal artifact.Seal

	// These are as in a Summary.
	Partitions, Unique, Fallback int
	Backends                     map[string]int
	Library                      string
}

// receiptKey holds every option, those yet to be added too, but for the few that cannot change an artifact.
// It reports false for a build that has to do its work whatever came before.
func (s *session) receiptKey() (cache.Key, bool) {
	var unset Options
	o := s.Options
	o.Jobs, o.Explain, o.MaxCompiles, o.Remote = unset.Jobs, unset.Explain, unset.MaxCompiles, unset.Remote
	dir, err := os.Getwd()
	key := cache.NewKey("build").With("folder", dir).WithKey(pack.Writer()).
		WithDigest("options", digest.Of(fmt.Appendf(nil, "%#v", o)))
	return key, err == nil && s.Module == nil && !s.Verify && !s.Remote.Upload
}

// tools waits for the identities of the backends and the C compiler, and returns their digest.
func (s *session) tools() (string, error) {
	toolchain, err := s.toolchain()
	if err != nil {
		return "", err
	}
	key := toolchain.State()
	for _, wait := range s.backends {
		b, err := wait()
		if err != nil {
			return "", err
		}
		key = key.WithKey(b.State())
	}
	return key.ID().String(), nil
}

// unchanged reports whether the output folder already holds this build, and if so fills in the summary.
func (s *session) unchanged() bool {
	defer s.phase("check")()
	key, usable := s.receiptKey()
	if !usable {
		return false
	}
	var last receipt
	if data, err := s.cache.Get(key); err != nil || json.Unmarshal(data, &last) != nil || last.Stamps.Check() != nil {
		return false
	}
	if !last.Seal.Intact(s.Output) {
		return false
	}
	if tools, err := s.tools(); err != nil || tools != last.Tools {
		return false
	}
	s.update(func() {
		s.summary.Partitions, s.summary.Unique, s.summary.Cached = last.Partitions, last.Unique, last.Unique
		s.summary.Backends, s.summary.Fallback, s.summary.Library = last.Backends, last.Fallback, last.Library
	})
	return true
}

// leaveReceipt records a build that has just been committed, unless one of the files
// that it read could yet change and keep its stamp.
func (s *session) leaveReceipt(folder *artifact.Folder, shards digest.Snapshot) {
	key, usable := s.receiptKey()
	tools, err := s.tools()
	if !usable || err != nil || s.files.unsettled {
		return
	}
	r := receipt{Tools: tools, Stamps: digest.Snapshot{}}
	maps.Copy(r.Stamps, s.executor.Headers())
	for _, stamp := range r.Stamps {
		if !s.began.After(stamp.Settles()) {
			return
		}
	}
	maps.Copy(r.Stamps, s.files.stamps)
	maps.Copy(r.Stamps, shards)
	maps.Copy(r.Stamps, digest.TakeSnapshot(folder.Weights())) // shows the shards of a later build that failed
	r.Seal = folder.Seal()
	s.update(func() {
		r.Partitions, r.Unique = s.summary.Partitions, s.summary.Unique
		r.Backends, r.Fallback, r.Library = s.summary.Backends, s.summary.Fallback, s.summary.Library
	})
	if data, err := json.Marshal(r); err == nil {
		s.cache.Put(key, data)
	}
}
