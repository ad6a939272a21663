package remote

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/internal/testenv"
)

// A machine has its own binaries, model, cache and temporary folder. Its C compiler and its backend are scripts that
// log their arguments and their environment.
type machine struct {
	t   *testing.T
	dir string
	env []string
}

// The shell writes the programs, since a fork in this process could hold them open and make them unrunnable.
const install = `
mkdir bin tmp
cp "$1/modelc" bin/ && cp "$1/modelc-backend-cpu" bin/cpu && cp "$2" model.onnx
echo '#!/bin/sh
echo "$*" >>"${0%/*}/../cc.log"; exec '"$3"' "$@"' >bin/logged-cc
echo '#!/bin/sh
env >>"${0%/*}/../env.log"; exec "${0%/*}/cpu" "$@"' >bin/modelc-backend-cpu
chmod +x bin/*
`

func newMachine(t *testing.T, env ...string) *machine {
	dir := t.TempDir()
	cmd := exec.Command("sh", "-ec", install, "sh", testenv.Bin(t), filepath.Join(testenv.Root(), "examples", "digits", "first.onnx"), testenv.CC(t)[0])
	cmd.Dir, cmd.Stderr = dir, t.Output()
	must(t, cmd.Run())
	return &machine{t, dir, append(env,
		"PATH="+os.Getenv("PATH"), "CC="+dir+"/bin/logged-cc", "TMPDIR="+dir+"/tmp", "MODELC_CACHE_DIR="+dir+"/cache")}
}

func (m *machine) run(args ...string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	cmd := exec.Command(filepath.Join(m.dir, "bin", "modelc"), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = m.dir, m.env, &out, &errs
	_ = cmd.Run()
	noSecret(m.t, "the output", out.String()+errs.String())
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

type summary struct {
	Unique, Compiled int
	Remote           Stats
}

// build requires success with the given number of warnings.
func (m *machine) build(warnings int, args ...string) (s summary) {
	m.t.Helper()
	stdout, stderr, status := m.run(append([]string{"build", "model.onnx", "-o", "out", "--json"}, args...)...)
	if status != 0 || strings.Count(stderr, "\n") != warnings || strings.Count(stderr, "remote cache") != warnings {
		m.t.Fatalf("got status %d, want 0 and %d warnings:\n%s", status, warnings, stderr)
	}
	must(m.t, json.Unmarshal([]byte(stdout), &s))
	return s
}

// digests returns the digest of each file in a folder, none of which may hold the secret.
func (m *machine) digests(folder string) map[string]digest.Digest {
	files, tree := map[string]digest.Digest{}, os.DirFS(filepath.Join(m.dir, folder))
	must(m.t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		noSecret(m.t, name, string(data))
		files[name] = digest.Of(data)
		return err
	}))
	return files
}

func (m *machine) read(name string) string {
	data, err := os.ReadFile(filepath.Join(m.dir, name))
	must(m.t, err)
	return string(data)
}

// work returns the C compiler's calls, but for those that only ask about it and its headers.
func (m *machine) work() []string {
	question := regexp.MustCompile(`(^| )(-###|-print-\S+|-M)\s`)
	return slices.DeleteFunc(slices.Collect(strings.Lines(m.read("cc.log"))), question.MatchString)
}

func flagsFor(o Options) []string {
	return []string{"--remote-ca", o.CAFile, "--remote-cert", o.CertFile, "--remote-key", o.KeyFile, "--remote-timeout=1m"}
}

func TestSecondMachineCompilesNothing(t *testing.T) {
	t.Parallel()
	first := newMachine(t)
	cold := first.build(1, "--remote-cache", "grpc://ci:"+secret+"@"+reserve(t), "--remote-upload")
	if cold.Compiled < 2 || cold.Compiled != cold.Unique || len(first.work()) <= cold.Compiled {
		t.Fatalf("the cold build gave %+v and ran %q", cold, first.work())
	}
	want := first.digests("out")

	for name, start := range map[string]func(*testing.T) server{
		"https": func(t *testing.T) server { return startNginx(t) },
		"grpcs": func(t *testing.T) server {
			return startREAPI(t, func(s *reapi) { s.capabilities.MaxBatchTotalSizeBytes = 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			first.t = t
			s := start(t)
			o := s.options()
			upload := append(flagsFor(o), "--remote-cache", o.URL, "--remote-header", o.Headers[0], "--remote-upload")
			sent := first.build(0, upload...)
			if sent.Compiled != 0 || sent.Remote.Uploaded <= cold.Unique {
				t.Fatalf("uploading the local hits gave %+v", sent)
			}
			s.edit(t, "cas", func(data []byte) []byte {
				if bytes.Contains(data, []byte(first.dir)) {
					t.Error("a blob names the first machine's folder")
				}
				return data
			})

			second := newMachine(t, "MODELC_REMOTE_CACHE="+o.URL, "MODELC_REMOTE_HEADERS="+o.Headers[0], "MODELC_OTHER=passed")
			if got := second.build(0, flagsFor(o)...); got.Compiled != 0 || got.Remote.Fetched != sent.Remote.Uploaded || len(second.work()) > 0 {
				t.Errorf("the second machine gave %+v after %+v, and ran %q", got, sent, second.work())
			}
			if s, ok := s.(*reapi); ok && s.takeCalls()["BatchReadBlobs"] > 1+sent.Remote.Uploaded-cold.Unique {
				t.Error("the partitions were not fetched together")
			}
			if diff := cmp.Diff(want, second.digests("out")); diff != "" {
				t.Error(diff)
			}
			if env := second.read("env.log"); strings.Contains(env, EnvPrefix) || !strings.Contains(env, "MODELC_OTHER") {
				t.Errorf("the backend's environment is %s", env)
			}
			second.digests("cache")
			first.digests("cache")

			// What was fetched is now local, so the server is not even missed.
			s.stop()
			must(t, os.RemoveAll(filepath.Join(second.dir, "out")))
			if got := second.build(0, flagsFor(o)...); got.Compiled != 0 || len(second.work()) > 0 {
				t.Errorf("without the server, the second machine gave %+v and ran %q", got, second.work())
			}
		})
	}
}

func TestUsage(t *testing.T) {
	t.Parallel()
	url := fmt.Sprintf("http://ci:%s@%s", secret, listen(t).Addr())
	m := newMachine(t, "MODELC_REMOTE_CACHE="+url, "MODELC_REMOTE_HEADERS=a="+secret)
	for flags, want := range map[string]string{
		"--remote-cache= --remote-upload": "needs --remote-cache",
		"--remote-cache=x" + url:          "must read SCHEME",
		"--remote-header=" + secret:       "a header must read",
		"--remote-timeout=0":              "more than 0",
	} {
		if _, stderr, status := m.run(strings.Fields("build model.onnx -o out " + flags)...); status != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: got status %d and %q, want 2 and %q", flags, status, stderr, want)
		}
	}
	if stdout, _, _ := m.run("build", "--help"); !strings.Contains(stdout, "--remote-cache URL") {
		t.Errorf("the help is %s", stdout)
	}
	if _, stderr, status := m.run("plan", "model.onnx", "--remote-timeout=50ms"); status != 0 || strings.Count(stderr, "waiting for 50ms") != 1 {
		t.Errorf("planning with a silent server gave status %d and %q", status, stderr)
	}
}
