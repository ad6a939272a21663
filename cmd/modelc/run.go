package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"modelc.dev/modelc/host/runner"
	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/ir/eval"
)

// runFlags are what run and bench have in common.
type runFlags struct {
	runner.Options
	archive string
	files   map[string]string
}

func addRunFlags(cmd *cobra.Command) *runFlags {
	f := &runFlags{files: map[string]string{}}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usagef("name one artifact folder, not %d", len(args))
		}
		return nil
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.archive, "inputs", "", "read inputs from `FILE.npz`, by the model's names for them")
	flags.Func("input", "read one input with `NAME=FILE.npy`, in place of that in --inputs (repeatable)", assign(f.files, strings.Index, parseText))
	flags.IntVar(&f.Threads, "threads", 0, "use `N` threads (default as many as the process may)")
	flags.StringVar(&f.Signature, "signature", "", "run the entry `S`, if the model has several")
	flags.StringVar(&f.Weights, "weights", "", "load another checkpoint's weights folder `DIR`")
	return f
}

// use loads the artifact in dir and the inputs, and calls work with them. A call of a model cannot be stopped,
// so on an interrupt use returns without waiting for work, and leaves the rest to the process's exit.
func (f *runFlags) use(ctx context.Context, dir string, work func(*runner.Runner, map[string]ir.Tensor) error) error {
	if f.Threads < 0 {
		return usagef("the number of threads cannot be %d", f.Threads)
	}
	r, err := runner.Open(dir, f.Options)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		defer r.Close()
		inputs, err := runner.ReadInputs(f.archive, f.files)
		if err == nil {
			err = work(r, inputs)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run DIR --inputs IN.npz --output OUT.npz",
		Short:   "Run a built model on NumPy arrays",
		Example: "  modelc run out/resnet --input pixel_values=cat.npy --output scores.npz",
	}
	flags := addRunFlags(cmd)
	output := cmd.Flags().StringP("output", "o", "", "write the outputs to `FILE.npz` (default print the start of each)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.use(cmd.Context(), args[0], func(r *runner.Runner, inputs map[string]ir.Tensor) error {
			outputs, err := r.Run(inputs)
			if err != nil {
				return err
			}
			if *output != "" {
				return r.WriteOutputs(*output, outputs)
			}
			for i, t := range outputs {
				preview(cmd.OutOrStdout(), r.Outputs[i].Name, t)
			}
			return nil
		})
	}
	return cmd
}

// preview prints a line with t's name, type and first elements.
func preview(w io.Writer, name string, t ir.Tensor) {
	const most = 10
	n := int64(len(t.Data)) / t.DType.Size()
	shown := min(n, most)
	head := ir.Tensor{DType: t.DType, Shape: []int64{shown}, Data: t.Data[:shown*t.DType.Size()]}
	var words []string
	floats, ints := eval.Floats(head), eval.Ints(head)
	for i := range shown {
		switch {
		case t.DType.IsFloat():
			words = append(words, strconv.FormatFloat(floats[i], 'g', 6, 64))
		case t.DType.IsSigned():
			words = append(words, strconv.FormatInt(ints[i], 10))
		default:
			words = append(words, strconv.FormatUint(uint64(ints[i]), 10))
		}
	}
	if shown < n {
		words = append(words, "...")
	}
	fmt.Fprintf(w, "%q %v: %s\n", name, t.Type(), strings.Join(words, " "))
}
