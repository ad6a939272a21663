package cc

import (
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

// strayTimeout is reached only if a program left the compiler's process group and holds its pipes.
const strayTimeout = time.Second

// runGuarded runs cmd, which has a context, in a process group that dies with that context or with this process.
//
// Killing the driver would leave cc1, as or ld running, and a process that gets SIGKILL can kill nothing. So the
// group's leader is a shell that waits for the end of a pipe whose other end only this process holds.
func runGuarded(cmd *exec.Cmd) error {
	guard := exec.Command("/bin/sh", "-c", "read line; kill -s KILL 0") //nolint:noctx // It ends with its pipe.
	guard.Env = []string{}
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return fmt.Errorf("starting its guard: %w", err)
	}
	defer func() {
		_ = lifeline.Close()
		go func() { _ = guard.Wait() }()
	}()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	cmd.Cancel = func() error { return syscall.Kill(-guard.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = strayTimeout
	return cmd.Run()
}
