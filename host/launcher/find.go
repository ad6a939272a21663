package launcher

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"modelc.dev/modelc/cache/remote"
)

const prefix = "modelc-backend-"

// Find returns the path of the named backend's binary. It looks in $MODELC_PLUGIN_PATH, beside this program,
// and on $PATH, and never in the current folder, which may be a download.
func Find(name string) (string, error) {
	binary := prefix + name
	if filepath.Base(binary) != binary {
		return "", fmt.Errorf("%q is not a backend's name", name)
	}
	for _, dir := range searchPath() {
		if path, err := exec.LookPath(filepath.Join(dir, binary)); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("backend %s is not installed: there is no program %s in $MODELC_PLUGIN_PATH, beside modelc or on $PATH", name, binary)
}

// Names returns, sorted, the backends that Find finds.
func Names() []string {
	var names []string
	for _, dir := range searchPath() {
		entries, _ := os.ReadDir(dir) // a folder that cannot be listed adds none
		for _, entry := range entries {
			if name, ok := strings.CutPrefix(entry.Name(), prefix); ok {
				if _, err := Find(name); err == nil {
					names = append(names, name)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func searchPath() []string {
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("MODELC_PLUGIN_PATH")), func(dir string) bool {
		return filepath.Clean(dir) == "."
	})
	if self, err := os.Executable(); err == nil {
		folders = append(folders, filepath.Dir(self))
	}
	return append(folders, slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir)
	})...)
}

// environment returns, sorted, the variables that plugins inherit.
func environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		ours := strings.HasPrefix(name, "MODELC_") && !strings.HasPrefix(name, remote.EnvPrefix)
		return name != "PATH" && name != "LD_LIBRARY_PATH" && !ours
	})
	slices.Sort(env)
	return env
}
