package plan

import (
	"slices"

	"modelc.dev/modelc/ir"
)

// A cpuFeature is where CPUID reports an x86 feature. The runtime asks CPUID itself, because the names that
// __builtin_cpu_supports knows differ from one compiler to the next.
type cpuFeature struct{ leaf, subleaf, reg, bit, xcr0 int64 }

const (
	eax = iota
	ebx
	ecx
	edx
)

// The register states in XCR0 that each family of instructions needs.
const (
	avxState    = 0x06
	avx512State = 0xe6
)

const extendedLeaf = 0x80000001

var cpuFeatures = map[string]cpuFeature{
	"cmov":            {1, 0, edx, 15, 0},
	"mmx":             {1, 0, edx, 23, 0},
	"sse":             {1, 0, edx, 25, 0},
	"sse2":            {1, 0, edx, 26, 0},
	"sse3":            {1, 0, ecx, 0, 0},
	"ssse3":           {1, 0, ecx, 9, 0},
	"fma":             {1, 0, ecx, 12, avxState},
	"sse4.1":          {1, 0, ecx, 19, 0},
	"sse4.2":          {1, 0, ecx, 20, 0},
	"movbe":           {1, 0, ecx, 22, 0},
	"popcnt":          {1, 0, ecx, 23, 0},
	"avx":             {1, 0, ecx, 28, avxState},
	"f16c":            {1, 0, ecx, 29, avxState},
	"bmi":             {7, 0, ebx, 3, 0},
	"avx2":            {7, 0, ebx, 5, avxState},
	"bmi2":            {7, 0, ebx, 8, 0},
	"avx512f":         {7, 0, ebx, 16, avx512State},
	"avx512dq":        {7, 0, ebx, 17, avx512State},
	"avx512ifma":      {7, 0, ebx, 21, avx512State},
	"avx512cd":        {7, 0, ebx, 28, avx512State},
	"avx512bw":        {7, 0, ebx, 30, avx512State},
	"avx512vl":        {7, 0, ebx, 31, avx512State},
	"avx512vbmi":      {7, 0, ecx, 1, avx512State},
	"avx512vbmi2":     {7, 0, ecx, 6, avx512State},
	"gfni":            {7, 0, ecx, 8, 0},
	"avx512vnni":      {7, 0, ecx, 11, avx512State},
	"avx512bitalg":    {7, 0, ecx, 12, avx512State},
	"avx512vpopcntdq": {7, 0, ecx, 14, avx512State},
	"avx512fp16":      {7, 0, edx, 23, avx512State},
	"avxvnni":         {7, 1, eax, 4, avxState},
	"avx512bf16":      {7, 1, eax, 5, avx512State},
	"lzcnt":           {extendedLeaf, 0, ecx, 5, 0},
	"sse4a":           {extendedLeaf, 0, ecx, 6, 0},
}

func (t *tables) addFeatures(names []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		f, ok := cpuFeatures[name]
		if !ok {
			ir.Failf("a backend needs the CPU feature %q, which an artifact cannot check for", name)
		}
		t.features.add(t.addText(name), f.leaf, f.subleaf, f.reg, f.bit, f.xcr0)
	}
}
