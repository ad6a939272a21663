package main

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/ir"
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "bench DIR --inputs IN.npz",
		Short:   "Time whole calls of a built model",
		Example: "  modelc bench out/bert --inputs tokens.npz --threads 1 --profile",
	}
	flags := addRunFlags(cmd)
	var o runner.BenchOptions
	cmd.Flags().DurationVar(&o.Duration, "duration", time.Second, "time calls for at least `TIME`")
	cmd.Flags().IntVar(&o.Runs, "runs", 0, "time exactly `N` calls instead")
	cmd.MarkFlagsMutuallyExclusive("duration", "runs")
	cmd.Flags().DurationVar(&o.Warmup, "warmup", 200*time.Millisecond, "first make calls that are not timed for at least `TIME`")
	cmd.Flags().BoolVar(&o.Profile, "profile", false, "then measure the time in each partition")
	asJSON := cmd.Flags().Bool("json", false, "print one line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("runs") && (o.Runs < 1 || o.Runs > runner.MaxRuns) {
			return usagef("--runs must be from 1 to %d, not %d", runner.MaxRuns, o.Runs)
		}
		if o.Duration < 0 || o.Warmup < 0 {
			return usagef("a time cannot be negative")
		}
		return flags.use(cmd.Context(), args[0], func(r *runner.Runner, inputs map[string]ir.Tensor) error {
			timing, err := r.Bench(inputs, o)
			if err != nil {
				return err
			}
			if *asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(timing)
			}
			printTiming(cmd.OutOrStdout(), timing)
			return nil
		})
	}
	return cmd
}

func printTiming(w io.Writer, t *runner.Timing) {
	fmt.Fprintf(w, "median %.4g ms, least %.4g ms, 90th percentile %.4g ms (runs: %d, threads: %d)\n", t.Median, t.Min, t.P90, t.Runs, t.Threads)
	if len(t.Partitions) == 0 {
		return
	}
	var total float64
	for _, p := range t.Partitions {
		total += p.Time
	}
	fmt.Fprintf(w, "\n%9s %6s %6s %10s  %s\n", "ms", "share", "calls", "us a call", "partition")
	for _, p := range t.Partitions {
		fmt.Fprintf(w, "%9.3f %5.1f%% %6.4g %10.1f  %s [%s] %q\n", p.Time, 100*p.Time/total, p.Calls, 1000*p.Time/p.Calls, p.Ops, p.Backend, p.Shapes)
	}
	fmt.Fprintf(w, "%9.3f in all\n", total)
}
