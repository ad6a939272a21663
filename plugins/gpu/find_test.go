package gpu

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindNVRTC(t *testing.T) {
	defer func(prefixes []string) { systemPrefixes = prefixes }(systemPrefixes)
	root := filepath.Join(t.TempDir(), "[not a pattern]")
	systemPrefixes = []string{filepath.Join(root, "system")}
	const (
		toolkit = "cuda/lib64/libnvrtc.so.13"
		conda   = "conda/lib/libnvrtc.so.12"
		pip12   = "old/lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
		pip13   = "new/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13"
		debian  = "system/lib/x86_64-linux-gnu/libnvrtc.so.12"
	)
	for _, file := range []string{toolkit, conda, pip12, pip13, debian} {
		path := filepath.Join(root, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	check := func(chosen, libraries, programs, want string) {
		t.Helper()
		for name, value := range map[string]string{nvrtcVariable: chosen, "LD_LIBRARY_PATH": libraries, "PATH": programs} {
			t.Setenv(name, strings.ReplaceAll(value, "@", root+"/"))
		}
		got, err := findNVRTC()
		if err == nil && got != filepath.Join(root, want) || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("with %q, %q and %q: got %q, %v; want %s", chosen, libraries, programs, got, err, want)
		}
	}
	check("@"+pip12, "@conda/lib", "", pip12)
	check("@cuda/lib64", "@conda/lib", "", toolkit)
	check("@cuda", "@conda/lib", "", "is neither NVRTC nor a folder with libnvrtc.so.13")
	check("lib", "", "", "must be an absolute path")
	check("", ":.:@none:@conda/lib", "@cuda/bin", conda)
	check("", "", "@none/bin:@cuda/bin/:@conda/bin", toolkit)
	check("", "", "@conda/bin", conda)
	check("", "", "@old/bin:@new/bin", pip12)
	check("", "", "@new/bin", pip13)
	check("", "", "", debian)
	systemPrefixes = nil
	check("", "", "", "pip install nvidia-cuda-nvrtc-cu12")
}
