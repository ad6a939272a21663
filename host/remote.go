package host

import (
	"context"

	"modelc.dev/modelc/cache/remote"
)

// openRemote puts the remote cache, if there is one, behind the local one. Even after an error, the caller must call
// finish once nothing uses the cache. It completes the uploads, of a failed build too, and gives the one warning.
func (s *session) openRemote(ctx context.Context) (finish func(), err error) {
	if s.Remote.URL == "" {
		return func() {}, nil
	}
	client, err := remote.Open(ctx, s.Remote)
	if err != nil {
		return func() {}, err
	}
	s.cache.Share(client)
	return func() {
		defer s.phase("upload")()
		stats, err := client.Close()
		s.update(func() { s.summary.Remote = stats })
		if err != nil {
			s.send(Warning{err.Error()})
		}
	}, nil
}
