package runtime_test

import (
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"modelc.dev/modelc/internal/testenv"
	"modelc.dev/modelc/runtime"
	"modelc.dev/modelc/runtime/cc"
)

const overrun = `func @f(%x: i64[s0]) {
  %a = launch %x {func=@overrun sizes=[s0]}
  %y = launch %a, %a {func=@add sizes=[s0]}
  return %y
}`

// user returns testdata/user.c, linked with its models and compiled with the flags.
func user(t *testing.T, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	assemble(dir, "on_host", planOf(module(on("cpu", 3, chain), on("cpu", 0, measured), on("cpu", 0, overrun))))
	assemble(dir, "on_device", planOf(module(on("fake", 3, chain), on("fake", 0, measured))))
	assemble(dir, "random_graphs", planOf(randomModule(90)))
	assemble(dir, "needs_avx2", planOf(module(), "sse4.2", "fma", "avx2"))
	compile(t, testenv.CC(t), dir, slices.Concat(flags, objects(t, flags...), []string{
		filepath.Join(sources, "user.c"), "on_host.s", "on_device.s", "random_graphs.s", "needs_avx2.s",
		"-pthread", "-Wl,--wrap=posix_memalign,--wrap=calloc", "-o", "user",
	})...)
	return filepath.Join(dir, "user")
}

func scenarios(t *testing.T, program string, names ...string) {
	t.Helper()
	for _, name := range names {
		if out, err := exec.CommandContext(t.Context(), program, name).CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
}

func TestThreadsAndCPUs(t *testing.T) {
	t.Parallel()
	program := user(t)
	scenarios(t, program, "concurrent", "pool_life", "forked", "callers_pool")
	t.Run("an older CPU", func(t *testing.T) {
		if goruntime.GOARCH != "amd64" {
			t.Skip("the features are x86's")
		}
		qemu := testenv.Tool(t, "qemu-x86_64")
		for cpu, want := range map[string]string{
			"core2duo": "lacks avx2, fma, sse4.2, which", "Nehalem": "lacks avx2, fma, which",
			"Haswell,-xsave": "lacks avx2, fma, which", "Haswell": "",
		} {
			out, err := exec.CommandContext(t.Context(), qemu, "-cpu", cpu, program, "avx2").CombinedOutput()
			if (err == nil) != (want == "") || !strings.Contains(string(out), want) {
				t.Errorf("on %s: %v\n%s", cpu, err, out)
			}
		}
	})
}

func TestUnderThreadSanitizer(t *testing.T) {
	t.Parallel()
	scenarios(t, user(t, "-O0", "-fsanitize=thread"), "concurrent")
}

func TestUnderAddressSanitizer(t *testing.T) {
	t.Parallel()
	program := user(t, "-O0", "-fsanitize=address,undefined")
	scenarios(t, program, "steady", "arguments", "replay", "device_memory", "driver_failures", "sweep")
	out, err := exec.CommandContext(t.Context(), program, "overrun").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "use-after-poison") || !strings.Contains(string(out), "k_neg") {
		t.Errorf("a kernel's write past its result was not caught: %v\n%s", err, out)
	}
}

func TestCompilesWithoutWarnings(t *testing.T) {
	t.Parallel()
	strict := []string{"-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror", "-fsyntax-only"}
	for _, name := range []string{"gcc", "clang"} {
		c := cc.Compiler{testenv.Tool(t, name)}
		compile(t, c, sources, slices.Concat(runtime.Flags(), strict, []string{runtime.Main})...)
		compile(t, c, sources, append(strict, "-xc++", "-include", "modelc.h", "-include", "driver.h", "/dev/null")...)
	}
}

func TestThreadCountStaysWithinQuota(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	compile(t, testenv.CC(t), dir, filepath.Join(sources, "quota.c"), "-pthread", "-o", "quota")
	for name, text := range map[string]string{
		"a/cpu.max": "350000 100000\n", "a/b/cpu.max": "max 100000\n", "a/c/cpu.max": "100000 50000\n", "free/cpu.max": "max 100000\n",
		"cpu,cpuacct/cpu.cfs_quota_us": "500000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n",
	} {
		write(filepath.Join(dir, name), []byte(text))
	}
	for groups, want := range map[string]string{
		"0::/a/b\n": "3", "0::/a/c\n": "2", "0::/free\n": "64", "0::/\n": "64", "2:cpu:/\n": "64",
		"3:memory:/a\n2:cpu,cpuacct:/not/mounted\n": "5", // a container sees its own group as the root
	} {
		write(filepath.Join(dir, "groups"), []byte(groups))
		got := must(exec.CommandContext(t.Context(), filepath.Join(dir, "quota"), filepath.Join(dir, "groups"), dir).Output())
		if string(got) != want {
			t.Errorf("groups %q allow %s CPUs, want %s", groups, got, want)
		}
	}
}
