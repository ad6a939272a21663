package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// defaultTarget has machine code for Ampere, Ada and Hopper, and PTX for what came later. Naming sm_86
	// keeps kernels within the shared memory of the smallest of them.
	defaultTarget = "sm_80,sm_86,sm_90"
	// oldestArch is the first with the asynchronous copies and the bf16 products that kernels use.
	oldestArch = 80
	// hopper's machine code is always compiled as sm_90a, which adds warpgroup products. That runs on compute
	// capability 9.0 alone, but there is no other 9.x.
	hopper = 90
)

// parseTarget returns the architectures that a target lists, in ascending order.
func parseTarget(target string) ([]int, error) {
	var archs []int
	for name := range strings.SplitSeq(cmp.Or(target, defaultTarget), ",") {
		arch, _ := strconv.Atoi(strings.TrimPrefix(name, "sm_"))
		switch {
		case name != formatTarget(arch):
			return nil, fmt.Errorf("unknown target %q; give an architecture such as sm_90, or a list such as %s", name, defaultTarget)
		case arch < oldestArch:
			return nil, fmt.Errorf("target %s is too old; the oldest is %s", name, formatTarget(oldestArch))
		}
		archs = append(archs, arch)
	}
	slices.Sort(archs)
	return slices.Compact(archs), nil
}

func formatTarget(archs ...int) string {
	names := make([]string, len(archs))
	for i, arch := range archs {
		names[i] = "sm_" + strconv.Itoa(arch)
	}
	return strings.Join(names, ",")
}

// needsPTX reports whether archs[i] is the nearest for some GPU that none of the machine code runs on.
// Machine code serves the rest of its own major version.
func needsPTX(archs []int, i int) bool {
	return i == len(archs)-1 || archs[i+1] > archs[i]/10*10+10
}
