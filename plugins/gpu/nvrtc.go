package gpu

import (
	"bytes"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/ebitengine/purego"
)

// An nvrtc is NVIDIA's run-time compiler, loaded into this process for good. It compiles on many threads at once.
type nvrtc struct {
	path, builtins string
	major, minor   int32
	archs          []int

	errorString          func(status int32) string
	version              func(major, minor *int32) int32
	archCount, listArchs func(out *int32) int32
	create               func(program *uintptr, source, name string, headers int32, texts, names uintptr) int32
	destroy              func(program *uintptr) int32
	compile              func(program uintptr, count int32, options **byte) int32
	log, cubin, ptx      output
}

// An output is the pair of functions that fetch one product of a compile.
type output struct {
	size func(program uintptr, size *uintptr) int32
	get  func(program uintptr, to *byte) int32
}

var loaded sync.Map // path -> func() (*nvrtc, error)

func openNVRTC(path string) (*nvrtc, error) {
	open, _ := loaded.LoadOrStore(path, sync.OnceValues(func() (*nvrtc, error) {
		n := &nvrtc{path: path}
		if err := n.open(); err != nil {
			return nil, fmt.Errorf("loading NVRTC from %s: %w", path, err)
		}
		return n, nil
	}))
	return open.(func() (*nvrtc, error))()
}

func (n *nvrtc) open() error {
	library, err := purego.Dlopen(n.path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return err
	}
	for _, f := range []struct {
		name    string
		pointer any
	}{
		{"nvrtcVersion", &n.version}, {"nvrtcGetErrorString", &n.errorString},
		{"nvrtcGetNumSupportedArchs", &n.archCount}, {"nvrtcGetSupportedArchs", &n.listArchs},
		{"nvrtcCreateProgram", &n.create}, {"nvrtcDestroyProgram", &n.destroy}, {"nvrtcCompileProgram", &n.compile},
		{"nvrtcGetProgramLogSize", &n.log.size}, {"nvrtcGetProgramLog", &n.log.get},
		{"nvrtcGetCUBINSize", &n.cubin.size}, {"nvrtcGetCUBIN", &n.cubin.get},
		{"nvrtcGetPTXSize", &n.ptx.size}, {"nvrtcGetPTX", &n.ptx.get},
	} {
		address, err := purego.Dlsym(library, f.name)
		if err != nil {
			return err
		}
		purego.RegisterFunc(f.pointer, address)
	}
	if err := n.check(n.version(&n.major, &n.minor)); err != nil {
		return err
	}
	// NVRTC opens its builtins by name. Loading the file beside it first makes sure that it gets the one in the keys.
	file, err := filepath.EvalSymlinks(n.path)
	if err != nil {
		return err
	}
	n.builtins = filepath.Join(filepath.Dir(file), fmt.Sprintf("libnvrtc-builtins.so.%d.%d", n.major, n.minor))
	if _, err := purego.Dlopen(n.builtins, purego.RTLD_NOW|purego.RTLD_LOCAL); err != nil {
		return err
	}
	var count int32
	if err := n.check(n.archCount(&count)); err != nil {
		return err
	}
	archs := make([]int32, count+1)
	err = n.check(n.listArchs(&archs[0]))
	for _, arch := range archs[:count] {
		if arch >= oldestArch {
			n.archs = append(n.archs, int(arch))
		}
	}
	return err
}

func (n *nvrtc) check(status int32) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("NVRTC %d.%d gave %s", n.major, n.minor, n.errorString(status))
}

// images compiles source to machine code for each of archs, and to PTX for the GPUs that this leaves out.
func (n *nvrtc) images(source string, archs []int) ([]image, error) {
	var images []image
	for i, arch := range archs {
		name := strconv.Itoa(arch)
		machine := "sm_" + name
		if arch == hopper {
			machine += "a"
		}
		code, err := n.run(source, machine, n.cubin, n.ptx)
		if err != nil {
			return nil, err
		}
		images = append(images, image{arch, false, code[0]})
		if !needsPTX(archs, i) {
			continue
		}
		if arch == hopper { // The PTX of sm_90a suits no later GPU.
			if code, err = n.run(source, "compute_"+name, n.ptx); err != nil {
				return nil, err
			}
		}
		images = append(images, image{arch, true, code[len(code)-1]})
	}
	return images, nil
}

// options returns the compiler's options. They allow fused multiply-add and nothing else that changes a result.
func (n *nvrtc) options(arch string) []string {
	options := []string{"--gpu-architecture=" + arch, "--std=c++17", "--fmad=true", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "-w"}
	version := []int32{n.major, n.minor}
	if slices.Compare(version, []int32{12, 4}) >= 0 {
		options = append(options, "--minimal") // leaves out declarations that kernels do not use, and so is faster
	}
	if slices.Compare(version, []int32{12, 9}) >= 0 {
		options = append(options, "--no-cache") // which would start the system's driver, and is outside our keys
	}
	return options
}

// run compiles source and returns the outputs. Those that are text end with a NUL.
func (n *nvrtc) run(source, arch string, outputs ...output) ([][]byte, error) {
	var program uintptr
	if err := n.check(n.create(&program, source, "kernel.cu", 0, 0, 0)); err != nil {
		return nil, err
	}
	defer n.destroy(&program)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	var options []*byte
	for _, option := range n.options(arch) {
		text := &append([]byte(option), 0)[0]
		pinner.Pin(text)
		options = append(options, text)
	}
	if err := n.check(n.compile(program, int32(len(options)), &options[0])); err != nil {
		log, _ := n.fetch(program, n.log) // the status is still worth reporting
		return nil, fmt.Errorf("%w for %s:\n%s", err, arch, bytes.TrimRight(log, "\x00\n"))
	}
	results := make([][]byte, len(outputs))
	for i, o := range outputs {
		var err error
		if results[i], err = n.fetch(program, o); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (n *nvrtc) fetch(program uintptr, o output) ([]byte, error) {
	var size uintptr
	if err := n.check(o.size(program, &size)); err != nil {
		return nil, err
	}
	data := make([]byte, size+1)
	return data[:size], n.check(o.get(program, &data[0]))
}
