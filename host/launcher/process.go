package launcher

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"modelc.dev/modelc/plugins/sdk"
)

const (
	// startTimeout is over a thousand times what a start takes, which leaves room for a loaded machine.
	startTimeout = 20 * time.Second
	// endTimeout is reached only if a child left the plugin's process group and holds its pipes.
	endTimeout = time.Second
	// maxSocketFolder leaves room for go-plugin's file name in a socket address, which has 104 bytes or more.
	maxSocketFolder = 80
	// tailSize holds a Go panic with its first stack.
	tailSize = 8 << 10
)

// A process is a running plugin.
type process struct {
	client *sdk.Client
	// end kills the process group and removes its files. It returns, as lines to follow a message, how the
	// process ended and what it last wrote.
	end func() string
}

// startProcess returns once the plugin is ready for calls. Cancelling ctx kills it.
func startProcess(ctx context.Context, path string, env []string) (*process, error) {
	folders, err := makeFolders()
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		folders.remove()
		return nil, err
	}
	defer theirs.Close()

	ctx, kill := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, path)
	cmd.Dir = folders.scratch
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.Env = slices.Concat(env, []string{
		"TMPDIR=" + folders.scratch, plugin.EnvUnixSocketDir + "=" + folders.socket, sdk.LifelineEnv + "=3",
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	var stderr tail
	client := plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  sdk.Handshake,
		Plugins:          sdk.Plugins(nil),
		Cmd:              cmd,
		SkipHostEnv:      true,
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		StartTimeout:     startTimeout,
		Logger:           hclog.NewNullLogger(),
		Stderr:           &stderr,
		SyncStderr:       &stderr,
	})
	p := &process{end: sync.OnceValue(func() string {
		defer folders.remove()
		defer ours.Close()
		kill() // first, because Kill's request to shut down has no deadline
		reaped := make(chan struct{})
		go func() { client.Kill(); close(reaped) }()
		select {
		case <-reaped:
			if cmd.ProcessState != nil {
				return fmt.Sprintf("\nIt ended with %v.%s", cmd.ProcessState, stderr.report())
			}
		case <-time.After(endTimeout):
		}
		return stderr.report()
	})}
	if p.client, err = connect(client); err != nil {
		return nil, fmt.Errorf("the plugin %s did not start: %s%s", path, explain(err), p.end())
	}
	return p, nil
}

func connect(client *plugin.Client) (*sdk.Client, error) {
	protocol, err := client.Client()
	if err != nil {
		return nil, err
	}
	backend, err := protocol.Dispense(sdk.PluginName)
	if err != nil {
		return nil, err
	}
	return backend.(*sdk.Client), nil
}

// explain replaces go-plugin's page of guesses about a failed handshake.
func explain(err error) string {
	first, _, _ := strings.Cut(err.Error(), "\n")
	line, handshake := strings.CutPrefix(first, "Unrecognized remote plugin message: ")
	switch {
	case !handshake:
		return first
	case line == "":
		return "it made no handshake"
	}
	return fmt.Sprintf("it wrote %q instead of its handshake; a plugin must leave standard output to sdk.Serve", line)
}

// folders are a process's own. Only the user may enter them, which is what protects the socket.
type folders struct{ scratch, socket string }

func makeFolders() (folders, error) {
	scratch, err := os.MkdirTemp("", "modelc-plugin-")
	if err != nil || len(scratch) <= maxSocketFolder {
		return folders{scratch, scratch}, err
	}
	socket, err := os.MkdirTemp("/tmp", "modelc-plugin-")
	if err != nil {
		_ = os.Remove(scratch)
	}
	return folders{scratch, socket}, err
}

func (f folders) remove() {
	_ = os.RemoveAll(f.scratch)
	_ = os.RemoveAll(f.socket)
}

// A tail keeps the last tailSize bytes written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-tailSize):]
	return len(p), nil
}

func (t *tail) report() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text := bytes.TrimSpace(t.data); len(text) > 0 {
		return "\nIts last output was:\n" + string(text)
	}
	return ""
}
