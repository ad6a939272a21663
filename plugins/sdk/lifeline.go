package sdk

import (
	"io"
	"os"
	"strconv"
	"syscall"
)

// LifelineEnv names the variable that holds the descriptor of a pipe whose other end only the host has open.
// A host that sets it must start the plugin in a process group of its own.
const LifelineEnv = "MODELC_LIFELINE"

// holdLifeline kills the plugin's process group, and so the compilers that it runs, once the host is gone.
// Without it they would outlive a host that was killed.
func holdLifeline() {
	fd, err := strconv.Atoi(os.Getenv(LifelineEnv))
	if err != nil {
		return
	}
	syscall.CloseOnExec(fd)
	go func() {
		if _, err := io.Copy(io.Discard, os.NewFile(uintptr(fd), "lifeline")); err == nil {
			_ = syscall.Kill(0, syscall.SIGKILL)
		}
	}()
}
