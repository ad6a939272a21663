package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/plugins/sdk"
)

// The test binary is also the plugin, and a host that is killed.
func TestMain(m *testing.M) {
	switch {
	case os.Getenv(sdk.Handshake.MagicCookieKey) != "":
		sdk.Serve(backend{})
	case os.Getenv("DOOMED_HOST") != "":
		p, _ := Open(os.Args[0], cache.Open(os.TempDir()))
		_, _ = ask(context.Background(), p, "child", os.Getenv("DOOMED_HOST"))
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	default:
		os.Exit(m.Run())
	}
}

// backend does what Describe's target says, and answers in the description's.
type backend struct{ sdk.Backend }

func (backend) Describe(ctx context.Context, c sdk.Config, _ sdk.Machine) (*sdk.Description, error) {
	arg := c.Options["arg"]
	switch c.Target {
	case "env":
		return &sdk.Description{Target: os.Getenv(arg)}, nil
	case "echo":
		return &sdk.Description{Target: arg}, nil
	case "refuse":
		return nil, errors.New("no such target")
	case "panic":
		panic("one call")
	case "crash":
		go panic("the whole process")
		select {}
	case "child", "hang": // Both the plugin and its child hold the FIFO arg open for as long as they live.
		fifo, err := os.OpenFile(arg, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		child := exec.Command("sleep", "60")
		child.Stdout = fifo
		if err := child.Start(); err != nil {
			return nil, err
		}
		if fmt.Fprint(fifo, "x"); c.Target == "hang" {
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			<-ctx.Done()
		}
	}
	return &sdk.Description{Target: strconv.Itoa(os.Getpid())}, nil
}

func ask(ctx context.Context, p *Plugin, what, arg string) (string, error) {
	d, err := p.Describe(ctx, sdk.Config{Target: what, Options: map[string]string{"arg": arg}}, sdk.Machine{})
	if err != nil {
		return "", err
	}
	return d.Target, nil
}

func open(t *testing.T, path string) *Plugin {
	t.Helper()
	p, err := Open(path, cache.Open(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func script(t *testing.T, path, body string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got %v", part, err)
		}
	}
}

func TestOneProcessServesAllCalls(t *testing.T) {
	p := open(t, os.Args[0])
	pids := make([]string, 8)
	var group sync.WaitGroup
	for i := range pids {
		group.Go(func() { pids[i], _ = ask(t.Context(), p, "pid", "") })
	}
	group.Wait()
	_, err := ask(t.Context(), p, "panic", "")
	wantError(t, err, "a bug in the backend: one call")
	if _, err = ask(t.Context(), p, "refuse", ""); err == nil || err.Error() != "no such target" {
		t.Errorf("the backend's error became %v", err)
	}
	large := strings.Repeat("x", 5<<20)
	if got, err := ask(t.Context(), p, "echo", large); got != large {
		t.Errorf("a message over gRPC's default limit: %v", err)
	}
	last, err := ask(t.Context(), p, "pid", "")
	for _, pid := range pids {
		if err != nil || pid != last {
			t.Fatalf("the calls went to %q and then %q, %v", pids, last, err)
		}
	}
}

func TestEnvironmentAndFolders(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat("d", 200))
	if err := os.Mkdir(long, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("MODELC_PASSED", "yes")
	t.Setenv("CFLAGS", "-Ofast")
	p := open(t, os.Args[0])
	t.Setenv("TMPDIR", long)
	for name, want := range map[string]string{"MODELC_PASSED": "yes", "PATH": os.Getenv("PATH"), "CFLAGS": "", "HOME": ""} {
		if got, err := ask(t.Context(), p, "env", name); err != nil || got != want {
			t.Errorf("$%s is %q, %v; want %q", name, got, err, want)
		}
	}
	var folders []string
	for _, name := range []string{"TMPDIR", "PLUGIN_UNIX_SOCKET_DIR"} {
		folder, _ := ask(t.Context(), p, "env", name)
		if info, err := os.Stat(folder); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("$%s is not private: %v, %v", name, info, err)
		}
		folders = append(folders, folder)
	}
	p.Close()
	for _, folder := range folders {
		if _, err := os.Stat(folder); err == nil {
			t.Errorf("%s is left behind", folder)
		}
	}
}

func TestFailuresSayWhatHappened(t *testing.T) {
	_, err := ask(t.Context(), open(t, os.Args[0]), "crash", "")
	wantError(t, err, "stopped answering", "panic: the whole process")

	_, err = ask(t.Context(), open(t, script(t, t.TempDir()+"/p", "echo hello; exec "+os.Args[0])), "pid", "")
	wantError(t, err, `it wrote "hello" instead of its handshake`)

	_, err = ask(t.Context(), open(t, script(t, t.TempDir()+"/p", "yes noise | head -n 9999 >&2; echo no libfoo >&2; exit 3")), "pid", "")
	if wantError(t, err, "did not start", "exit status 3", "no libfoo"); len(fmt.Sprint(err)) > 2*tailSize {
		t.Errorf("the message has %d bytes", len(err.Error()))
	}
}

func TestABinaryReplacedAfterItsDigestIsNotUsed(t *testing.T) {
	path := script(t, t.TempDir()+"/p", "exec  "+os.Args[0])
	p := open(t, path)
	script(t, path, "exec\t "+os.Args[0])
	_, err := ask(t.Context(), p, "pid", "")
	wantError(t, err, "changed during the build")
}

// outlived has start make a plugin open a FIFO, calls end, and returns once nothing holds the FIFO open.
func outlived(t *testing.T, start func(fifo string), end func()) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	var starting sync.WaitGroup
	starting.Go(func() { start(path) })
	fifo, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer fifo.Close()
	_ = fifo.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := fifo.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	end()
	if _, err := io.ReadAll(fifo); err != nil {
		t.Errorf("the plugin or its child is still there: %v", err)
	}
	starting.Wait()
}

func TestCloseEndsAStuckPluginAndItsChildren(t *testing.T) {
	p := open(t, os.Args[0])
	outlived(t, func(fifo string) { _, _ = ask(t.Context(), p, "hang", fifo) }, p.Close)
}

func TestAKilledHostLeavesNothingRunning(t *testing.T) {
	host := exec.Command(os.Args[0])
	temp, err := os.MkdirTemp("", "host") //nolint:usetesting // It must be short enough to take the socket.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(temp)
	outlived(t, func(fifo string) {
		host.Env = append(os.Environ(), "DOOMED_HOST="+fifo, "TMPDIR="+temp)
		_ = host.Run()
	}, func() {})
}

func TestFind(t *testing.T) {
	first, second, current := t.TempDir(), t.TempDir(), t.TempDir()
	t.Chdir(current)
	t.Setenv("MODELC_PLUGIN_PATH", ":.:"+first)
	t.Setenv("PATH", ":.:"+second)
	script(t, current+"/modelc-backend-x", "")
	_, err := Find("x")
	wantError(t, err, "backend x is not installed")
	for _, dir := range []string{second, first} {
		want := script(t, dir+"/modelc-backend-x", "")
		if got, err := Find("x"); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
