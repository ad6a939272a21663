package remote

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"modelc.dev/modelc/cache"
)

func TestRoundTrip(t *testing.T) {
	onBoth(t, func(t *testing.T, s server) {
		e := sized(0, 1, 100, 6000, 6000, 9990, 5<<20)
		e[cache.NewKey("object")] = e[cache.NewKey("compile").With("n", "2")] // two keys with one blob
		get(t, s.options(), e, 0, "")
		if n := put(t, s.options(), e, ""); n != len(e) {
			t.Errorf("uploaded %d entries of %d", n, len(e))
		}
		get(t, s.options(), e, len(e), "")
		if n := put(t, s.options(), e, ""); n != 0 {
			t.Errorf("uploaded %d entries that the server had", n)
		}
	})
}

func TestOnlyReadsUnlessTold(t *testing.T) {
	onBoth(t, func(t *testing.T, s server) {
		c, e := open(t, s.options()), sized(10)
		c.Fetch(e.keys())
		for key, output := range e {
			c.Offer(key, output)
		}
		finish(t, c, "")
		for _, folder := range []string{"ac", "cas"} {
			s.edit(t, folder, func(data []byte) []byte {
				t.Errorf("a reader wrote to %s", folder)
				return data
			})
		}
	})
}

// editResult returns a change to the one file of an entry.
func editResult(change func(*repb.OutputFile)) func([]byte) []byte {
	return func(data []byte) []byte {
		var result repb.ActionResult
		if err := proto.Unmarshal(data, &result); err != nil {
			panic(err)
		}
		change(result.OutputFiles[0])
		return encode(&result).data
	}
}

// Each kind of damage is a miss, and the next uploading build repairs it.
func TestDamage(t *testing.T) {
	damaged := errDamaged.Error()
	onBoth(t, func(t *testing.T, s server) {
		e := sized(100, 200_000)
		put(t, s.options(), e, "")
		for _, c := range []struct {
			name, folder, warning string
			change                func([]byte) []byte
		}{
			{"flipped blob", "cas", damaged, func(b []byte) []byte { b[len(b)/2] ^= 1; return b }},
			{"short blob", "cas", damaged, func(b []byte) []byte { return b[:len(b)-1] }},
			{"long blob", "cas", damaged, func(b []byte) []byte { return append(b, 0) }},
			{"evicted blob", "cas", "", func([]byte) []byte { return nil }},
			{"empty entry", "ac", damaged, func([]byte) []byte { return []byte{} }},
			{"login page", "ac", damaged, func([]byte) []byte { return []byte(strings.Repeat("<html>", maxResult)) }},
			{"another key's entry", "ac", damaged, editResult(func(f *repb.OutputFile) { f.Path = cache.NewKey("link").ID().String() })},
			{"no digest", "ac", damaged, editResult(func(f *repb.OutputFile) { f.Digest = nil })},
			{"path for a hash", "ac", damaged, editResult(func(f *repb.OutputFile) { f.Digest.Hash = "../ac" })},
			{"negative size", "ac", damaged, editResult(func(f *repb.OutputFile) { f.Digest.SizeBytes = -1 })},
			{"huge size", "ac", "past the 256 MiB", editResult(func(f *repb.OutputFile) { f.Digest.SizeBytes = 1 << 60 })},
		} {
			t.Run(c.name, func(t *testing.T) {
				s.edit(t, c.folder, func(data []byte) []byte {
					if c.folder == "cas" && data[1] != 1 { // an action or a command
						return data
					}
					return c.change(data)
				})
				get(t, s.options(), e, 0, c.warning)
				o := s.options()
				o.Upload = true
				builder := open(t, o)
				builder.Fetch(e.keys())
				for key, output := range e {
					builder.Offer(key, output)
				}
				finish(t, builder, c.warning)
				get(t, s.options(), e, len(e), "")
			})
		}
	})
}

func TestLocalHitsRestoreTheServer(t *testing.T) {
	onBoth(t, func(t *testing.T, s server) {
		e := sized(100, 200)
		put(t, s.options(), sized(7, 8), "") // the same keys with other outputs
		for _, evicted := range []string{"", "cas", "ac"} {
			if evicted != "" {
				s.edit(t, evicted, func([]byte) []byte { return nil })
			}
			if n := put(t, s.options(), e, ""); n != len(e) {
				t.Errorf("with %q evicted, uploaded %d entries of %d", evicted, n, len(e))
			}
			get(t, s.options(), e, len(e), "")
		}
	})
}

func TestAllowanceCoversTheWholeBuild(t *testing.T) {
	onBoth(t, func(t *testing.T, s server) {
		e := sized(1000, 1000, 1000)
		put(t, s.options(), e, "")
		c := open(t, s.options())
		c.allowance = 2500
		for _, key := range e.keys() {
			c.Fetch([]cache.Key{key})
		}
		if stats := finish(t, c, "that one build fetches"); stats.Fetched != 2 {
			t.Errorf("fetched %d entries, want 2", stats.Fetched)
		}
	})
}

func TestCredentials(t *testing.T) {
	onBoth(t, func(t *testing.T, s server) {
		e := sized(10)
		put(t, s.options(), e, "")
		for name, c := range map[string]struct {
			change  func(*Options)
			warning string
		}{
			"in the URL": {func(o *Options) { o.Headers, o.URL = nil, strings.Replace(o.URL, "//", "//ci:"+secret+"@", 1) }, ""},
			"in a file": {func(o *Options) {
				o.Headers, o.HeaderFile = nil, writeTemp(t, "x-a=b\r\n\r\nauthorization="+bearer+"\r\n")
			}, ""},
			"the later holds": {func(o *Options) { o.HeaderFile = writeTemp(t, "authorization: old") }, ""},
			"wrong":           {func(o *Options) { o.Headers = []string{"Authorization=Wrong " + secret} }, "Unauth"},
			"system roots":    {func(o *Options) { o.CAFile = "" }, "unknown authority"},
			"no certificate":  {func(o *Options) { o.CertFile, o.KeyFile = "", "" }, "gave up"},
		} {
			t.Run(name, func(t *testing.T) {
				o, hits := s.options(), 0
				if c.change(&o); c.warning == "" {
					hits = 1
				}
				get(t, o, e, hits, c.warning)
			})
		}
	})
}

func TestServerDiesMidway(t *testing.T) {
	onBoth(t, func(t *testing.T, s server) {
		e, o := sized(10, 20), s.options()
		put(t, o, e, "")
		o.Upload = true
		c, keys := open(t, o), e.keys()
		first := c.Fetch(keys[:1])
		s.stop()
		second := c.Fetch(keys[1:])
		c.Offer(keys[1], e[keys[1]])
		finish(t, c, "gave up")
		if len(first) != 1 || len(second) != 0 {
			t.Errorf("found %d entries before and %d after", len(first), len(second))
		}
	})
}

// The listener's backlog completes connections, which nobody then serves.
func TestSilentServer(t *testing.T) {
	for _, scheme := range []string{"http", "https", "grpc", "grpcs"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			o := Options{URL: fmt.Sprintf("%s://ci:%s@%s", scheme, secret, listen(t).Addr()), Timeout: 50 * time.Millisecond}
			get(t, o, sized(make([]int, 100)...), 0, "waiting for 50ms")
			put(t, o, sized(10), "waiting for 50ms")
		})
	}
}

func TestInterruptionIsNoWarning(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c, err := Open(ctx, Options{URL: "http://" + listen(t).Addr().String(), Timeout: time.Hour})
	must(t, err)
	time.AfterFunc(time.Millisecond, cancel)
	c.Fetch(sized(1).keys())
	finish(t, c, "")
}

func TestPatienceCountsOnlyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		over := make(chan struct{})
		p := patience{left: 5 * time.Second, exhausted: func() { close(over) }}
		var together sync.WaitGroup
		for range 10 {
			together.Go(func() { p.spend(func() { time.Sleep(2 * time.Second) }) })
		}
		together.Wait()
		time.Sleep(time.Hour)
		began := time.Now() // on the test's own clock
		p.spend(func() { <-over })
		if waited := time.Since(began); waited != 3*time.Second {
			t.Errorf("the last wait took %v, want 3s", waited)
		}
	})
}

func TestBadOptions(t *testing.T) {
	const url = "https://127.0.0.1"
	notPEM := writeTemp(t, secret)
	for _, c := range []struct {
		o    Options
		want string
	}{
		{Options{URL: "ci:" + secret + "@127.0.0.1"}, "must read SCHEME"},
		{Options{URL: "ftp://ci:" + secret + "@127.0.0.1"}, "must read SCHEME"},
		{Options{URL: "https://ci:" + secret + "%@127.0.0.1"}, "must read SCHEME"},
		{Options{URL: "https://" + secret + ":1/2@127.0.0.1"}, "percent-encode"},
		{Options{URL: url + "?token=" + secret}, "cannot have"},
		{Options{URL: url, Headers: []string{bearer}}, "a header must read"},
		{Options{URL: url, Headers: []string{"a=\x00" + secret}}, "a header must read"},
		{Options{URL: url, Headers: []string{"Authorization="}}, "a header must read"},
		{Options{URL: url, HeaderFile: notPEM}, notPEM + ": a header must read"},
		{Options{URL: url, HeaderFile: notPEM + ".absent"}, "no such file"},
		{Options{URL: url, CAFile: notPEM}, "no PEM certificate"},
		{Options{URL: url, CertFile: notPEM}, "go together"},
		{Options{URL: url, CertFile: notPEM, KeyFile: notPEM}, "client certificate"},
		{Options{URL: "grpc://127.0.0.1", CAFile: notPEM}, "TLS is grpcs://"},
	} {
		err := c.o.Check()
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		noSecret(t, "the error or the options", fmt.Sprintf("%v %v %+v %#v", err, c.o, c.o, c.o))
	}
}

// Machines agree on an entry's name only if they encode its action alike.
func TestActionDigestIsStable(t *testing.T) {
	const want = "87d57bc45bd8edfb831c49bcbca721cae48b5c09ef2e6af69594597b7a4004e7/138"
	if got := nameOf(newAction(cache.NewKey("compile")).message.proto()); got != want {
		t.Errorf("the action is %s, want %s", got, want)
	}
}
