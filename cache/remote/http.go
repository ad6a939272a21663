package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"
)

// maxResult bounds an encoded entry. Ours have about 150 bytes, to which a server may add a little.
const maxResult = 64 << 10

// An httpServer keeps entries under ac/ and blobs under cas/, each by its hash.
type httpServer struct {
	*endpoint
	// A bare transport follows no redirect, so credentials go to no other place than the user named.
	transport *http.Transport
}

func newHTTP(e *endpoint) *httpServer {
	return &httpServer{e, &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: e.tls, MaxIdleConnsPerHost: parallelism,
		MaxResponseHeaderBytes: maxResult, DisableCompression: true}}
}

func (s *httpServer) getResult(ctx context.Context, action blobID) (*repb.ActionResult, error) {
	data, found, err := s.get(ctx, "ac", action, maxResult)
	if err != nil || !found {
		return nil, err
	}
	result := new(repb.ActionResult)
	if len(data) > maxResult || proto.Unmarshal(data, result) != nil {
		return nil, errDamaged
	}
	return result, nil
}

func (s *httpServer) putResult(ctx context.Context, action blobID, result *repb.ActionResult) error {
	return s.put(ctx, "ac", action, encode(result).data)
}

func (s *httpServer) readBlobs(ctx context.Context, ids []blobID, got func(blobID, []byte)) error {
	return each(ctx, ids, func(ctx context.Context, _ int, id blobID) error {
		data, found, err := s.get(ctx, "cas", id, id.size)
		if found {
			got(id, data)
		}
		return err
	})
}

// findMissing also counts a blob of the wrong length, which a server that checks nothing may have.
func (s *httpServer) findMissing(ctx context.Context, ids []blobID) (map[blobID]bool, error) {
	lacks := make([]bool, len(ids))
	err := each(ctx, ids, func(ctx context.Context, i int, id blobID) error {
		r, err := s.request(ctx, http.MethodHead, "cas", id, nil)
		lacks[i] = r == nil || r.ContentLength >= 0 && r.ContentLength != id.size
		if r != nil {
			discard(r)
		}
		return err
	})
	missing := map[blobID]bool{}
	for i, id := range ids {
		missing[id] = lacks[i]
	}
	return missing, err
}

func (s *httpServer) writeBlobs(ctx context.Context, blobs []blob) error {
	return each(ctx, blobs, func(ctx context.Context, _ int, b blob) error { return s.put(ctx, "cas", b.blobID, b.data) })
}

func (*httpServer) uploadRules(context.Context) (uploadRules, error) {
	return uploadRules{maxSize: maxBytes}, nil
}

func (s *httpServer) close() { s.transport.CloseIdleConnections() }

// get reads at most one byte past limit, by which the caller can tell that there was too much.
func (s *httpServer) get(ctx context.Context, folder string, id blobID, limit int64) (data []byte, found bool, err error) {
	r, err := s.request(ctx, http.MethodGet, folder, id, nil)
	if r == nil {
		return nil, false, err
	}
	defer r.Body.Close()
	if data, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); err != nil {
		return nil, false, transportError(err)
	}
	return data, true, nil
}

func (s *httpServer) put(ctx context.Context, folder string, id blobID, data []byte) error {
	r, err := s.request(ctx, http.MethodPut, folder, id, data)
	if r != nil {
		discard(r)
	}
	return err
}

// request returns a successful response, or an error, or neither if there is no such thing to read.
func (s *httpServer) request(ctx context.Context, method, folder string, id blobID, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url.JoinPath(folder, id.hash.String()).String(), bytes.NewReader(body))
	if err != nil {
		return nil, transportError(err)
	}
	request.Header = s.headers.Clone()
	// This lets the transport repeat a PUT, like a GET, if the server has just closed an idle connection. It is not sent.
	request.Header["Idempotency-Key"] = nil
	r, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, transportError(err)
	}
	if r.StatusCode/100 == 2 {
		return r, nil
	}
	discard(r)
	if r.StatusCode == http.StatusNotFound && method != http.MethodPut {
		return nil, nil
	}
	return nil, fmt.Errorf("it answered %s with %d %s", method, r.StatusCode, http.StatusText(r.StatusCode))
}

// discard reads a short body to its end, so that the connection can be used again.
func discard(r *http.Response) {
	_, _ = io.CopyN(io.Discard, r.Body, maxResult)
	r.Body.Close()
}

// transportError keeps the kinds of error that are known to quote neither the request nor the answer.
func transportError(err error) error {
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return e
	}
	if e, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return e
	}
	return errors.New("its answer was cut short or is not HTTP")
}
