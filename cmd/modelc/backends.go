package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/display"
	"modelc.dev/modelc/plugins/plugintest"
)

func newBackendsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backends",
		Short: "List the installed backends, or test one",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			backends := host.Backends(cmd.Context())
			if len(backends) == 0 {
				return errors.New("no backend is installed: there is no program modelc-backend-* in $MODELC_PLUGIN_PATH, beside modelc or on $PATH")
			}
			display.Backends(cmd.OutOrStdout(), backends)
			return cmd.Context().Err()
		},
	}
	cmd.AddCommand(newBackendsTestCommand(), &cobra.Command{
		Use:    "worker SOCKET",
		Args:   cobra.ExactArgs(1),
		Short:  "Run cases for the conformance kit that started this process",
		Hidden: true,
		RunE:   func(_ *cobra.Command, args []string) error { return plugintest.Work(args[0]) },
	})
	return cmd
}

func newBackendsTestCommand() *cobra.Command {
	var o host.Options
	var kit plugintest.Options
	var tally display.Tally
	var wrapper string
	cmd := &cobra.Command{
		Use:     "test NAME",
		Short:   "Check that a backend computes what the reference evaluator does",
		Example: "  modelc backends test gpu --target sm_90 --precision f16 --run '^large/'",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("name one backend, not %d", len(args))
			}
			o.Backends, o.NoFallback = args, true
			if err := o.Check(); err != nil {
				return usageError{err}
			}
			if kit.Random < 0 || kit.Random > plugintest.MaxRandom || kit.Timeout <= 0 {
				return usagef("--cases must be from 0 to %d, and --timeout positive", plugintest.MaxRandom)
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			began := time.Now()
			kit.Worker = append(strings.Fields(wrapper), self, "backends", "worker")
			tally.Out, tally.Seed = cmd.OutOrStdout(), kit.Seed
			if err := host.Conform(cmd.Context(), o, kit, tally.Add); err != nil {
				return err
			}
			fmt.Fprintf(tally.Out, "%s at %s: %v, in %.1f s\n", args[0], o.Precision, &tally, time.Since(began).Seconds())
			switch {
			case tally.Failed > 0:
				return fmt.Errorf("backend %s does not conform; repeat a case with --seed and --run", args[0])
			case tally.Passed == 0:
				return errors.New("no case ran")
			}
			return nil
		},
	}
	addBackendFlags(cmd, &o)
	flags := cmd.Flags()
	flags.IntVar(&kit.Random, "cases", 100, "add `N` random functions to the fixed cases")
	flags.Uint64Var(&kit.Seed, "seed", 1, "draw functions and data from seed `N`")
	flags.Func("run", "take only the cases whose names match `REGEXP`", func(pattern string) (err error) {
		kit.Match, err = regexp.Compile(pattern)
		return err
	})
	flags.StringVar(&wrapper, "exec", "", "run the compiled code under `COMMAND`, such as a sanitizer or an emulator")
	flags.DurationVar(&kit.Timeout, "timeout", time.Minute, "fail a case whose run takes longer than `TIME`")
	flags.IntVarP(&o.Jobs, "jobs", "j", 0, "run `N` compiles at once (default one for each processor)")
	flags.BoolVarP(&tally.Verbose, "verbose", "v", false, "name every case, not only those that fail")
	return cmd
}
