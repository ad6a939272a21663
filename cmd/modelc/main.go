// Command modelc compiles trained models into native libraries. See docs/cli.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// A usageError is a mistake in the command line that a command finds once it is running.
// Whatever fails before RunE is one already.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() { os.Exit(execute()) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "modelc",
		Short:         "modelc compiles trained models into native libraries, and recompiles only what changed",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newBuildCommand(), newPlanCommand(), newRunCommand(), newBenchCommand(), newBackendsCommand(), newCacheCommand())
	return root
}

// execute runs the command line and returns the exit status.
func execute() int {
	// The first signal cancels the context so that commands can clean up; a second one kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root := newRootCommand()
	running := false
	for commands := slices.Clone(root.Commands()); len(commands) > 0; commands = commands[1:] {
		command := commands[0]
		commands = append(commands, command.Commands()...)
		run := command.RunE
		command.RunE = func(cmd *cobra.Command, args []string) error {
			running = true
			return run(cmd, args)
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "modelc:", err)
	if _, usage := errors.AsType[usageError](err); usage || !running {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}
