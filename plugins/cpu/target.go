package cpu

import (
	"fmt"
	"slices"
	"strings"

	gen "modelc.dev/modelc/codegen/cpu"
	"modelc.dev/modelc/plugins/sdk"
)

// A target is an instruction set that code can be generated for.
type target struct {
	name, arch string
	flags      []string
	features   []string // what the code needs, as __builtin_cpu_supports names it
	machine    gen.Machine
}

var (
	v3Features = []string{"avx", "avx2", "fma", "bmi", "bmi2"}
	// cpuidNames has the features that the host's list spells differently.
	cpuidNames = map[string]string{"fma": "fma3", "bmi": "bmi1"}
)

// targets is in order of preference. The generator uses nothing beyond these levels, so "native" resolves to one
// of them, and machines of one level share their cache entries.
var targets = []target{
	{
		"x86-64-v4", "amd64",
		[]string{"-march=x86-64-v4", "-mprefer-vector-width=512"},
		append([]string{"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}, v3Features...),
		gen.Machine{Lanes: 16, Registers: 32, Intrinsics: map[string]string{
			"load_masked":  "return __builtin_ia32_loadups512_mask(p, (vf){0}, (1 << n) - 1);",
			"store_masked": "__builtin_ia32_storeups512_mask(p, x, (1 << n) - 1);",
			"pick_min":     pick512("min"),
			"pick_max":     pick512("max"),
		}},
	},
	{
		"x86-64-v3", "amd64",
		[]string{"-march=x86-64-v3"},
		v3Features,
		gen.Machine{Lanes: 8, Registers: 16, Intrinsics: map[string]string{
			"load_masked":  "return __builtin_ia32_maskloadps256((const void *)p, LANE < n);",
			"store_masked": "__builtin_ia32_maskstoreps256((void *)p, LANE < n, x);",
			"pick_min":     "return __builtin_ia32_minps256(a, b);",
			"pick_max":     "return __builtin_ia32_maxps256(a, b);",
		}},
	},
	// Without fused multiply-add, a product needs a register of its own.
	{"x86-64", "amd64", []string{"-march=x86-64"}, nil, gen.Machine{Lanes: 4, Registers: 15}},
	{"aarch64", "arm64", []string{"-march=armv8-a"}, nil, gen.Machine{Lanes: 4, Registers: 32}},
}

// pick512 calls an instruction that the two compilers spell differently. The 4 asks for the current rounding mode.
func pick512(op string) string {
	return fmt.Sprintf("#ifdef __clang__\nreturn __builtin_ia32_%sps512(a, b, 4);\n#else\nreturn __builtin_ia32_%[1]sps512_mask(a, b, b, -1, 4);\n#endif", op)
}

func findTarget(name string) (target, error) {
	names := []string{"native"}
	for _, t := range targets {
		if t.name == name {
			return t, nil
		}
		names = append(names, t.name)
	}
	return target{}, fmt.Errorf("unknown target %q; the targets are %s", name, strings.Join(names, ", "))
}

// resolveTarget returns the named target, or for "native" and "" the best that machine can run.
func resolveTarget(name string, machine sdk.Machine) (target, error) {
	if name != "" && name != "native" {
		t, err := findTarget(name)
		if err == nil && t.arch != machine.Arch {
			err = fmt.Errorf("target %s needs an %s build machine, and this one is %s", name, t.arch, machine.Arch)
		}
		return t, err
	}
	missing := func(feature string) bool {
		return !slices.Contains(machine.CPUFeatures, feature) && !slices.Contains(machine.CPUFeatures, cpuidNames[feature])
	}
	for _, t := range targets {
		if t.arch == machine.Arch && !slices.ContainsFunc(t.features, missing) {
			return t, nil
		}
	}
	return target{}, fmt.Errorf("there is no target for %s processors", machine.Arch)
}
