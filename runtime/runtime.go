// Package runtime holds, as source, the C that lives inside every artifact: the public API, the kernel and driver
// ABIs, and the runtime that steps through a plan.
package runtime

import (
	"embed"
	"io/fs"
)

// Header is modelc.h, the public C API. It includes only standard headers.
//
//go:embed c/modelc.h
var Header string

// DriverHeader is driver.h, the driver ABI. A backend's driver includes it by that name.
//
//go:embed c/driver.h
var DriverHeader string

// DriverMacro is the macro that must be set to the symbol of a driver's table when its source is compiled.
const DriverMacro = "MODELC_DRIVER"

// Main is the file among Sources that includes all others. Its object is the whole runtime, and defines no global
// symbols but those of Header.
const Main = "runtime.c"

//go:embed c
var sources embed.FS

// Sources returns the runtime's C files by name.
func Sources() map[string][]byte {
	files := map[string][]byte{}
	entries, _ := fs.ReadDir(sources, "c") // embedded files cannot fail to be read
	for _, e := range entries {
		files[e.Name()], _ = sources.ReadFile("c/" + e.Name())
	}
	return files
}

// Flags returns the options for compiling Main. Add none that selects a CPU: the runtime must start on any, to
// say which features it lacks. Every cold build pays for this compile: with gcc 12, -Og takes 0.3 s where -O1 takes
// 0.4 s, and BenchmarkLaunch differs by under 20 ns a launch.
func Flags() []string { return []string{"-std=c11", "-Og", "-pthread"} }

// CurrentIndex names the index of the newest build in a weights folder. c/format.h has it too.
const CurrentIndex = "current.index"
