package gpu_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/plugins/gpu"
	"modelc.dev/modelc/plugins/gpu/gputest"
	"modelc.dev/modelc/plugins/sdk"
	"modelc.dev/modelc/runtime"
	"modelc.dev/modelc/runtime/cc"
)

// The tests in this file use NVIDIA's own headers and compiler.

func TestDeclarations(t *testing.T) {
	t.Parallel()
	newMachine(t).run(slices.Concat(testenv.CC(t), gputest.Includes(t), []string{"-std=c11", "-fsyntax-only", "testdata/declarations.c"})...)
}

func TestDriverIsStrictC(t *testing.T) {
	t.Parallel()
	files := map[string][]byte{"driver.c": []byte(gpu.DriverSource()), "driver.h": []byte(runtime.DriverHeader)}
	for _, compiler := range []cc.Compiler{testenv.CC(t), {testenv.Tool(t, "clang")}} {
		_, err := compiler.Object(t.Context(), files, "driver.c",
			"-std=c11", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror", "-D"+runtime.DriverMacro+"=driver")
		succeeds(t, err)
	}
}

func TestRealModelsCompile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		variant string
		flags   []string
	}{
		"resnet50":   {"dynamo-inline", []string{"--precision", "f16"}},
		"minilm":     {"published", []string{"--precision", "bf16"}},
		"distilgpt2": {"dynamo-inline", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t).with("MODELC_NVRTC="+gputest.NVRTC(t), "LD_LIBRARY_PATH=")
			b := m.buildFile(testenv.Model(t, name, c.variant), append(c.flags, "--target", "sm_80,sm_90", "--no-fallback")...)
			library := b.library(t)
			want := map[string]int{"cubin sm_80": b.Unique, "cubin sm_90": b.Unique, "PTX sm_90": b.Unique}
			if got := imagesIn(library); !maps.Equal(got, want) {
				t.Errorf("the library holds %v, want %v", got, want)
			}
			checkWaits(t, library)
		})
	}
}

// checkWaits checks that each kernel in a library's PTX waits for the one before it, ahead of its first store and of
// its first load that is not of a weight. Stand-ins run one kernel at a time, so they would not show such a race.
func checkWaits(t *testing.T, library []byte) {
	t.Helper()
	access := regexp.MustCompile(`\s(ld|st)\.global\S*`)
	for _, kernel := range bytes.Split(library, []byte(".visible .entry "))[1:] {
		kernel, _, _ = bytes.Cut(kernel, []byte{0})
		name, _, _ := bytes.Cut(kernel, []byte("("))
		before, _, waits := bytes.Cut(kernel, []byte("griddepcontrol.wait"))
		if !waits {
			t.Errorf("%s does not wait", name)
		}
		for _, instruction := range access.FindAll(before, -1) {
			if !bytes.Contains(instruction, []byte(".nc")) { // only weights are const and restricted
				t.Errorf("%s has %s before its wait", name, instruction)
			}
		}
	}
}

// Each real model is compiled at one precision, and the kernels of products and attention differ in each.
func TestEveryPrecisionCompilesForTheDefaultTarget(t *testing.T) {
	t.Parallel()
	for _, precision := range []string{"f32", "f16", "bf16"} {
		t.Run(precision, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t).with("MODELC_NVRTC="+gputest.NVRTC(t), "LD_LIBRARY_PATH=")
			flags := []string{"--precision", precision, "--target", "", "--dim", "batch=2", "--no-fallback"}
			for _, b := range []built{m.build(classifier(), flags...), m.build(encoder(1, "Gelu"), append(flags, "--dim", "length=70")...)} {
				want := map[string]int{"cubin sm_80": b.Unique, "cubin sm_86": b.Unique, "cubin sm_90": b.Unique, "PTX sm_90": b.Unique}
				if got := imagesIn(b.library(t)); !maps.Equal(got, want) {
					t.Errorf("the library holds %v, want %v", got, want)
				}
			}
		})
	}
}

// imagesIn counts the cubins and the PTX in a library.
func imagesIn(library []byte) map[string]int {
	counts := map[string]int{}
	for _, rest := range bytes.Split(library, []byte(elf.ELFMAG))[1:] {
		var header elf.Header64
		_, err := binary.Decode(append([]byte(elf.ELFMAG), rest...), binary.LittleEndian, &header)
		if err == nil && elf.Machine(header.Machine) == elf.EM_CUDA {
			counts[fmt.Sprint("cubin sm_", header.Flags&0xff)]++ // where CUDA 12 puts it for these architectures
		}
	}
	for _, match := range regexp.MustCompile(`\n\.target (\w+)`).FindAllSubmatch(library, -1) {
		counts["PTX "+string(match[1])]++
	}
	return counts
}

func TestColdBuildsAreEqual(t *testing.T) {
	t.Parallel()
	var libraries [2][]byte
	for i, jobs := range []string{"1", "4"} {
		m := newMachine(t).with("MODELC_NVRTC="+gputest.NVRTC(t), "MODELC_CACHE_DIR="+t.TempDir())
		libraries[i] = m.build(classifier(), "--precision", "f16", "--dim", "batch=1", "-j", jobs).library(t)
	}
	if !bytes.Equal(libraries[0], libraries[1]) {
		t.Error("the libraries differ")
	}
}

func TestCompilerErrorsAreShown(t *testing.T) {
	t.Parallel()
	err := gpu.CompileSource(gputest.NVRTC(t), "int x = missing;", 80)
	if err == nil || !strings.Contains(err.Error(), "NVRTC_ERROR_COMPILATION for sm_80") || !strings.Contains(err.Error(), `"missing" is undefined`) {
		t.Errorf("got %v", err)
	}
}

func TestDescribe(t *testing.T) {
	t.Setenv("MODELC_NVRTC", gputest.NVRTC(t))
	for _, c := range []struct{ target, precision, want string }{
		{"", "", "sm_80,sm_86,sm_90"},
		{"sm_90,sm_86,sm_90", "bf16", "sm_86,sm_90"},
		{"sm_75", "", "target sm_75 is too old; the oldest is sm_80"},
		{"sm_90a", "", `unknown target "sm_90a"; give an architecture such as sm_90`},
		{"sm_80,", "", `unknown target ""`},
		{"90", "", `unknown target "90"`},
		{"sm_91", "", "has no target sm_91; it has sm_80,sm_86"},
		{"", "int8", "precision int8 is not supported"},
	} {
		d, err := gpu.Backend{}.Describe(t.Context(), sdk.Config{Target: c.target, Precision: c.precision}, sdk.Machine{})
		if err == nil && d.Target != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	_, err := gpu.Backend{}.Describe(t.Context(), sdk.Config{Options: map[string]string{"tile": "64"}}, sdk.Machine{})
	if err == nil || !strings.Contains(err.Error(), `unknown option "tile"`) {
		t.Errorf("an option gave %v", err)
	}

	impostor := filepath.Join(t.TempDir(), "libnvrtc.so.12")
	succeeds(t, os.WriteFile(impostor, []byte("text"), 0o600))
	t.Setenv("MODELC_NVRTC", impostor)
	if _, err := (gpu.Backend{}).Describe(t.Context(), sdk.Config{}, sdk.Machine{}); err == nil || !strings.Contains(err.Error(), "loading NVRTC from "+impostor) {
		t.Errorf("with a file that is no library: got %v", err)
	}
}
