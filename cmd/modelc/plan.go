package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/host/display"
	"modelc.dev/modelc/host/page"
)

func newPlanCommand() *cobra.Command {
	var o host.Options
	var asJSON, dumpIR bool
	var htmlFile string
	cmd := &cobra.Command{
		Use:   "plan MODEL",
		Short: "Show a model's partitions, where each runs and why, and which are cached",
		Args:  oneModel,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Model = args[0]
			if err := o.Check(); err != nil {
				return usageError{err}
			}
			o.Explain = o.Explain || htmlFile != ""
			report, err := host.Plan(cmd.Context(), o, dumpIR, display.Plain(cmd.OutOrStdout(), cmd.ErrOrStderr()))
			switch {
			case err != nil || dumpIR:
				return err
			case htmlFile != "":
				return page.WriteFile(htmlFile, report)
			case asJSON:
				return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			}
			return display.Report(cmd.OutOrStdout(), report)
		},
	}
	addModelFlags(cmd, &o)
	addExplainFlag(cmd, &o)
	cmd.Flags().StringVar(&htmlFile, "html", "", "draw the plan in `FILE`, one page that needs no network")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the plan as JSON")
	cmd.Flags().BoolVar(&dumpIR, "dump-ir", false, "print the IR after each pass instead")
	cmd.MarkFlagsMutuallyExclusive("html", "json", "dump-ir")
	cmd.MarkFlagsMutuallyExclusive("explain", "dump-ir")
	addRemoteFlags(cmd, &o.Remote)
	return cmd
}
