package gpu

// CompileSource compiles CUDA for one architecture with the NVRTC at path.
func CompileSource(path, source string, arch int) error {
	compiler, err := openNVRTC(path)
	if err == nil {
		_, err = compiler.images(source, []int{arch})
	}
	return err
}
