package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const nvrtcVariable = "MODELC_NVRTC"

var (
	// nvrtcNames are the versions whose interface is known, the preferred one first.
	nvrtcNames = []string{"libnvrtc.so.13", "libnvrtc.so.12"}

	// systemPrefixes are searched after the parents of the folders on PATH.
	systemPrefixes = []string{"/usr/local/cuda", "/opt/cuda", "/usr/local", "/usr"}

	// libraryFolders are where, under a prefix, the CUDA toolkit, conda, Debian, and pip for CUDA 13 and 12 put NVRTC.
	libraryFolders = []string{
		"lib64", "lib", "lib/*-linux-gnu",
		"lib/python3*/*-packages/nvidia/cu13/lib", "lib/python3*/*-packages/nvidia/cuda_nvrtc/lib",
	}

	errNoNVRTC = errors.New("NVRTC, NVIDIA's run-time compiler, is not installed. Install it with " +
		"`pip install nvidia-cuda-nvrtc-cu12` or `conda install -c conda-forge cuda-nvrtc` in an active environment, " +
		"or set " + nvrtcVariable + " to the absolute path of libnvrtc.so.12 or libnvrtc.so.13. Building needs no GPU")
)

// findNVRTC returns the absolute path of the library.
func findNVRTC() (string, error) {
	if chosen := os.Getenv(nvrtcVariable); chosen != "" {
		if !filepath.IsAbs(chosen) {
			return "", fmt.Errorf("%s must be an absolute path, not %q", nvrtcVariable, chosen)
		}
		if info, err := os.Stat(chosen); err == nil && !info.IsDir() {
			return chosen, nil
		}
		if path := nvrtcIn([]string{chosen}, "."); path != "" {
			return path, nil
		}
		return "", fmt.Errorf("%s is %s, which is neither NVRTC nor a folder with %s or %s", nvrtcVariable, chosen, nvrtcNames[0], nvrtcNames[1])
	}
	if path := nvrtcIn(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), "."); path != "" {
		return path, nil
	}
	// Plugins get no CONDA_PREFIX, VIRTUAL_ENV or CUDA_HOME, but an active environment has its bin folder on PATH.
	var prefixes []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		prefixes = append(prefixes, filepath.Dir(filepath.Clean(dir)))
	}
	if path := nvrtcIn(slices.Concat(prefixes, systemPrefixes), libraryFolders...); path != "" {
		return path, nil
	}
	return "", errNoNVRTC
}

// nvrtcIn returns the first library in a folder that matches a pattern under one of roots, or "".
func nvrtcIn(roots []string, patterns ...string) string {
	for _, root := range roots {
		if !filepath.IsAbs(root) {
			continue
		}
		for _, pattern := range patterns {
			for _, name := range nvrtcNames {
				if found, _ := fs.Glob(os.DirFS(root), filepath.Join(pattern, name)); len(found) > 0 { // the patterns are valid
					return filepath.Join(root, found[0])
				}
			}
		}
	}
	return ""
}
