package remote

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// EnvPrefix starts the name of every variable that configures a remote cache. Their values may be secrets,
// so no plugin gets them.
const EnvPrefix = "MODELC_REMOTE_"

// DefaultTimeout is about what a cold build of a large model takes, beyond which waiting cannot pay.
const DefaultTimeout = 5 * time.Second

// Options say where a remote cache is and how to use it. Only URL has no default.
type Options struct {
	// URL is http(s)://[USER:PASSWORD@]HOST[:PORT][/PATH], or the same with grpc(s), whose path is the instance name.
	URL    string `json:"-"`
	Upload bool
	// Timeout bounds the total time for which callers wait on the server.
	Timeout time.Duration

	// Each of Headers, and HeaderFile, holds lines of "NAME: VALUE" or "NAME=VALUE". Of two headers with one name
	// the later holds, in the order of the URL's credentials, HeaderFile and Headers.
	Headers    []string `json:"-"`
	HeaderFile string

	CAFile            string // PEM certificates to trust in place of the system's
	CertFile, KeyFile string // the client's certificate and its key, in PEM
}

// Format implements fmt.Formatter, so that no verb prints a secret.
func (Options) Format(f fmt.State, _ rune) { fmt.Fprint(f, "remote.Options{...}") }

// Check returns an error if the options, or the files that they name, cannot be used.
func (o Options) Check() error {
	_, err := o.endpoint()
	return err
}

// An endpoint is what Options come to. The errors in making one never quote the URL or a header.
type endpoint struct {
	url     *url.URL // without credentials
	headers http.Header
	tls     *tls.Config // nil for plain text
}

// String leaves out the path, in which some services put a token.
func (e *endpoint) String() string { return e.url.Scheme + "://" + e.url.Host }

func (o Options) endpoint() (_ *endpoint, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("remote cache: %w", err)
		}
	}()
	u, err := url.Parse(o.URL)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "grpc", "grpcs"}, u.Scheme) {
		return nil, errors.New("its URL must read SCHEME://HOST[:PORT][/PATH], where SCHEME is http, https, grpc or grpcs")
	}
	// A bare "/", "?" or "#" in a password makes the start of it pass for the host, which warnings show.
	if strings.Contains(u.Path, "@") || strings.ContainsAny(o.URL, "?#") {
		return nil, errors.New(`its URL cannot have "?" or "#", nor "@" in its path; percent-encode a password`)
	}
	e := &endpoint{url: u, headers: http.Header{}}
	if u.User != nil {
		password, _ := u.User.Password()
		e.headers.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		u.User = nil
	}
	if o.HeaderFile != "" {
		text, err := os.ReadFile(o.HeaderFile)
		if err != nil {
			return nil, fmt.Errorf("reading its headers: %w", err)
		}
		if err := e.addHeaders(string(text)); err != nil {
			return nil, fmt.Errorf("%s: %w", o.HeaderFile, err)
		}
	}
	if err := e.addHeaders(strings.Join(o.Headers, "\n")); err != nil {
		return nil, err
	}
	if strings.HasSuffix(u.Scheme, "s") {
		e.tls, err = o.tlsConfig()
	} else if o.CAFile != "" || o.CertFile != "" || o.KeyFile != "" {
		err = fmt.Errorf("%s:// has no use for certificates; TLS is %[1]ss://", u.Scheme)
	}
	return e, err
}

func (e *endpoint) addHeaders(text string) error {
	// These are the characters that gRPC allows, all of which HTTP allows too.
	header := regexp.MustCompile(`^([\w.-]+)[:=] *([ -~]+)$`)
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		m := header.FindStringSubmatch(line)
		if m == nil {
			return errors.New(`a header must read "NAME: VALUE" or NAME=VALUE, in printable ASCII`)
		}
		e.headers.Set(m[1], m[2])
	}
	return nil
}

func (o Options) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading its CA file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("its CA file %s holds no PEM certificate", o.CAFile)
		}
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		return nil, errors.New("a client certificate and its key go together")
	}
	if o.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
