package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/display"
)

func newPlanCommand() *cobra.Command {
	var o host.Options
	var asJSON, dumpIR bool
	cmd := &cobra.Command{
		Use:   "plan MODEL",
		Short: "Show a model's partitions, where each runs and why, and which are cached",
		Args:  oneModel,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Model = args[0]
			if err := o.Check(); err != nil {
				return usageError{err}
			}
			report, err := host.Plan(cmd.Context(), o, dumpIR, display.Plain(cmd.OutOrStdout(), cmd.ErrOrStderr()))
			switch {
			case err != nil || dumpIR:
				return err
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			}
			return display.Report(cmd.OutOrStdout(), report)
		},
	}
	addModelFlags(cmd, &o)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the plan as JSON")
	cmd.Flags().BoolVar(&dumpIR, "dump-ir", false, "print the IR after each pass instead")
	cmd.MarkFlagsMutuallyExclusive("json", "dump-ir")
	return cmd
}
