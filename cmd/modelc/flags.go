package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"modelc.dev/modelc/host"
	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
)

// addModelFlags adds the flags that decide a model's partitions and their keys.
func addModelFlags(cmd *cobra.Command, o *host.Options) {
	o.Dims, o.Shapes, o.Consts = map[string]importer.Range{}, map[string][]int64{}, map[string]string{}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("dim", "pin a size with `NAME=N`, or bound it with NAME=MIN..MAX (repeatable)", assign(o.Dims, strings.LastIndex, parseRange))
	flags.Func("shape", "pin an input's shape with `INPUT=1,3,224,224` (repeatable)", assign(o.Shapes, strings.LastIndex, parseShape))
	flags.Func("const", "bind an input at build time with `INPUT=FILE.npy` (repeatable)", assign(o.Consts, strings.Index, parseText))
	flags.StringSliceVar(&o.Backends, "backend", nil, "offer each op to backends `A[,B]` in order (default cpu)")
	flags.BoolVar(&o.NoFallback, "no-fallback", false, "fail instead of giving the cpu backend what the chosen ones refuse")
	addBackendFlags(cmd, o)
}

// addBackendFlags adds the flags that configure backends.
func addBackendFlags(cmd *cobra.Command, o *host.Options) {
	o.Targets, o.BackendOptions = map[string]string{}, map[string]map[string]string{}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Func("target", "compile for `[BACKEND=]TARGET`; a bare one is the first backend's (repeatable)", func(arg string) error {
		if !strings.Contains(arg, "=") {
			return setOnce(o.Targets, "", arg)
		}
		return assign(o.Targets, strings.Index, parseText)(arg)
	})
	flags.StringVar(&o.Precision, "precision", host.Precisions[0], "compute in precision `P`: "+strings.Join(host.Precisions, ", "))
	flags.Func("backend-option", "give a backend an option with `BACKEND.KEY=VALUE` (repeatable)", func(arg string) error {
		name, value, assigned := strings.Cut(arg, "=")
		backend, key, _ := strings.Cut(name, ".")
		if !assigned || backend == "" || key == "" {
			return errors.New("it must read BACKEND.KEY=VALUE")
		}
		if o.BackendOptions[backend] == nil {
			o.BackendOptions[backend] = map[string]string{}
		}
		return setOnce(o.BackendOptions[backend], key, value)
	})
	flags.StringVar(&o.CC, "cc", "", "the C compiler's `COMMAND`, with any flags (default $CC, or cc, gcc or clang)")
}

func addExplainFlag(cmd *cobra.Command, o *host.Options) {
	cmd.Flags().BoolVar(&o.Explain, "explain", false, "say why each partition that is not in the cache is not, against the last build")
}

// assign returns the parser of a flag that reads NAME=VALUE. Index chooses among several "=".
func assign[T any](values map[string]T, index func(s, separator string) int, parse func(string) (T, error)) func(string) error {
	return func(arg string) error {
		i := index(arg, "=")
		if i <= 0 {
			return errors.New("it must read NAME=VALUE")
		}
		value, err := parse(arg[i+1:])
		if err != nil {
			return err
		}
		return setOnce(values, arg[:i], value)
	}
}

func setOnce[T any](values map[string]T, name string, value T) error {
	if _, twice := values[name]; twice {
		return errors.New("an earlier flag gives a value for the same thing")
	}
	values[name] = value
	return nil
}

func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

func parseSize(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 || n > ir.MaxElements {
		return 0, fmt.Errorf("%q is not a size from 0 to %d", text, int64(ir.MaxElements))
	}
	return n, nil
}

func parseRange(text string) (r importer.Range, err error) {
	low, high, bounded := strings.Cut(text, "..")
	if !bounded {
		high = low
	}
	if r.Min, err = parseSize(low); err != nil {
		return r, err
	}
	if r.Max, err = parseSize(high); err == nil && r.Min > r.Max {
		err = fmt.Errorf("the range %s is empty", text)
	}
	return r, err
}

// parseShape reads sizes between commas. No size at all is the shape of a scalar.
func parseShape(text string) ([]int64, error) {
	shape := []int64{}
	if text == "" {
		return shape, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		n, err := parseSize(part)
		if err != nil {
			return nil, err
		}
		shape = append(shape, n)
	}
	return shape, nil
}
