package plan

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/runtime/cc"
)

func TestFeatureBitsAgreeWithGCC(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the features are x86's")
	}
	macros, err := cc.Compiler{testenv.Tool(t, "gcc")}.Run(t.Context(), t.TempDir(), "-E", "-dM", "-include", "cpuid.h", "-xc", "/dev/null")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for name, f := range cpuFeatures {
		macro := "bit_" + strings.ToUpper(strings.ReplaceAll(name, ".", "_"))
		if m := regexp.MustCompile(`(?i)#define ` + macro + ` \(1u? << (\d+)\)`).FindSubmatch(macros); m != nil {
			if checked++; string(m[1]) != fmt.Sprint(f.bit) {
				t.Errorf("%s is bit %d, but cpuid.h says %s", name, f.bit, m[1])
			}
		}
	}
	if checked < len(cpuFeatures)-3 { // an older GCC lacks the newest
		t.Errorf("cpuid.h has only %d of the %d features", checked, len(cpuFeatures))
	}
}
