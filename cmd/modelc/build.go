package main

import (
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/display"
)

func newBuildCommand() *cobra.Command {
	var o host.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "build MODEL -o DIR",
		Short:   "Compile a model into a library, its headers and its weights",
		Example: "  modelc build bert.onnx -o out/bert --dim batch=1 --dim sequence=1..512",
		Args:    oneModel,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Model = args[0]
			if o.Output == "" {
				return usagef("name the artifact's folder with -o DIR")
			}
			if err := o.Check(); err != nil {
				return usageError{err}
			}
			show := display.Plain
			if f, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
				show = display.Live
			}
			if asJSON {
				show = display.JSON
			}
			return host.Build(cmd.Context(), o, show(cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	cmd.Flags().StringVarP(&o.Output, "output", "o", "", "write the artifact into `DIR`")
	cmd.Flags().StringVar(&o.Name, "name", "", "call the library lib`NAME`.so (default the model file's name)")
	addModelFlags(cmd, &o)
	cmd.Flags().IntVarP(&o.Jobs, "jobs", "j", 0, "run `N` compiles at once (default one for each processor)")
	addExplainFlag(cmd, &o)
	cmd.Flags().BoolVar(&o.Verify, "verify", false, "compile every partition again, and fail if a backend gives other bytes")
	cmd.Flags().Func("max-compiles", "fail, before compiling, if over `N` unique partitions are not in the cache", func(arg string) error {
		n, err := strconv.Atoi(arg)
		if err != nil {
			return errors.New("it must be a whole number")
		}
		o.MaxCompiles = &n
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON, after a failure too")
	addRemoteFlags(cmd, &o.Remote)
	return cmd
}

func oneModel(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usagef("name one model, not %d", len(args))
	}
	return nil
}
