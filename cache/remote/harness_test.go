package remote

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"modelc.dev/modelc/cache"
)

const (
	secret = "hunter2"
	bearer = "Bearer " + secret
	basic  = "Basic Y2k6aHVudGVyMg==" // ci:hunter2
)

// A server is a store on loopback, over TLS, that wants a client certificate and one of the credentials above.
type server interface {
	options() Options
	// edit replaces each entry ("ac") or blob ("cas") by what change returns, or removes it if that is nil.
	edit(t *testing.T, folder string, change func(data []byte) []byte)
	stop()
}

// onBoth runs a test against a fresh server of each protocol.
func onBoth(t *testing.T, test func(t *testing.T, s server)) {
	t.Parallel()
	t.Run("https", func(t *testing.T) { t.Parallel(); test(t, startNginx(t)) })
	t.Run("grpcs", func(t *testing.T) { t.Parallel(); test(t, startREAPI(t, nil)) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reserve returns a loopback address that refuses connections until a server listens there, and that the system
// gives to nobody else during the test, even once that server has stopped.
func reserve(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	must(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	must(t, err)
	return "127.0.0.1:" + strconv.Itoa(address.(*syscall.SockaddrInet4).Port)
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", reserve(t))
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// certified returns options with a new self-signed certificate, which serves as the CA's, the server's and the client's.
func certified(t *testing.T, url string) Options {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	cert := writeTemp(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})))
	return Options{
		URL: url, Headers: []string{"Authorization: " + bearer}, CAFile: cert, CertFile: cert,
		KeyFile: writeTemp(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))),
	}
}

func writeTemp(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type entries map[cache.Key][]byte

// sized returns an entry of each size, no two with the same bytes unless they are empty.
func sized(sizes ...int) entries {
	e := entries{}
	for i, size := range sizes {
		e[cache.NewKey("compile").With("n", strconv.Itoa(i))] = bytes.Repeat([]byte{byte(i), 1, 2}, size)[:size]
	}
	return e
}

func (e entries) keys() []cache.Key { return slices.Collect(maps.Keys(e)) }

// open returns a client that, unless o says otherwise, outwaits a busy machine.
func open(t *testing.T, o Options) *Client {
	t.Helper()
	if o.Timeout == 0 {
		o.Timeout = time.Minute
	}
	c, err := Open(t.Context(), o)
	must(t, err)
	return c
}

// finish closes c, and requires a warning that holds the given text, or none if that is empty.
func finish(t *testing.T, c *Client, warning string) Stats {
	t.Helper()
	stats, err := c.Close()
	if warning == "" {
		must(t, err)
		return stats
	}
	if err == nil || !strings.Contains(err.Error(), warning) {
		t.Fatalf("got the warning %v, want %q", err, warning)
	}
	noSecret(t, "the warning", err.Error())
	return stats
}

func noSecret(t *testing.T, where, text string) {
	t.Helper()
	if strings.Contains(text, secret) || strings.Contains(text, strings.TrimPrefix(basic, "Basic ")) {
		t.Errorf("%s holds the secret: %.300s", where, text)
	}
}

// put offers entries, as a build with local hits does, and returns how many were uploaded.
func put(t *testing.T, o Options, e entries, warning string) int {
	t.Helper()
	o.Upload = true
	c := open(t, o)
	for key, output := range e {
		c.Offer(key, output)
	}
	return finish(t, c, warning).Uploaded
}

// get requires that n of the entries are found, each with the right bytes.
func get(t *testing.T, o Options, e entries, n int, warning string) {
	t.Helper()
	c := open(t, o)
	found := c.Fetch(e.keys())
	if stats := finish(t, c, warning); len(found) != n || stats.Fetched != n {
		t.Fatalf("found %d entries and counted %d, want %d", len(found), stats.Fetched, n)
	}
	for key, output := range found {
		if !bytes.Equal(output, e[key]) {
			t.Fatalf("got the wrong output for %v", key)
		}
	}
}
