package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"modelc.dev/modelc/cache"
)

func serve(t *testing.T, handle http.HandlerFunc) Options {
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	return Options{URL: s.URL, Headers: []string{"X-Key: " + secret}}
}

func TestRefusedUploadLeavesReading(t *testing.T) {
	s, e := startNginx(t), sized(10)
	put(t, s.options(), e, "")
	o := s.options()
	o.URL, o.Upload = strings.Replace(o.URL, "/cache", "/read-only/", 1), true
	c := open(t, o)
	c.Offer(cache.NewKey("link"), []byte("new"))
	c.uploader.Wait()
	c.Fetch(e.keys())
	if stats := finish(t, c, "PUT with 405"); stats != (Stats{Fetched: 1}) {
		t.Errorf("got %+v, want one entry fetched", stats)
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the other server got a request") })
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.URL+"/"+secret, http.StatusTemporaryRedirect)
	})
	get(t, o, sized(1), 0, "307 Temporary Redirect")
	put(t, o, sized(1), "307 Temporary Redirect")
}

func TestServersWordsAreNotRepeated(t *testing.T) {
	for answer, warning := range map[string]string{
		"HTTP/1.1 403 bad key %s\r\nContent-Length: 7\r\n\r\n%[1]s": "403 Forbidden",
		"%s\r\n\r\n": "not HTTP",
		"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n%s": "cut short",
	} {
		get(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(conn, answer, r.Header.Get("X-Key"))
			conn.Close()
		}), sized(1), 0, warning)
	}
}

func TestEndlessAnswers(t *testing.T) {
	e := sized(1000)
	key := e.keys()[0]
	for _, endless := range []string{"/ac", "/cas"} {
		get(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, err := w.Write(encode(newAction(key).result(newBlob(e[key]).blobID)).data)
			for err == nil && path.Dir(r.URL.Path) == endless {
				_, err = w.Write(e[key])
			}
		}), e, 0, errDamaged.Error())
	}
}

func TestStalledBody(t *testing.T) {
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "a")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	o.Timeout = 100 * time.Millisecond
	get(t, o, sized(1), 0, "waiting for 100ms")
}

// The server answers nothing until it has all the requests.
func TestLookUpsAreParallel(t *testing.T) {
	var arrived atomic.Int32
	all := make(chan struct{})
	get(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == parallelism {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
		http.NotFound(w, r)
	}), sized(make([]int, parallelism)...), 0, "")
}

func TestFailedServerIsLeftAlone(t *testing.T) {
	var requests atomic.Int32
	o := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	o.Upload = true
	c := open(t, o)
	for key, output := range sized(1, 2, 3) {
		c.Fetch([]cache.Key{key})
		c.Offer(key, output)
	}
	if finish(t, c, "503"); requests.Load() != 1 {
		t.Errorf("sent %d requests, want 1", requests.Load())
	}
}
