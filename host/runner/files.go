package runner

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/npy"
)

// ReadInputs reads the arrays of an .npz file, unless archive is empty, and then those in .npy files, by name,
// which take the place of the archive's.
func ReadInputs(archive string, files map[string]string) (map[string]ir.Tensor, error) {
	inputs := map[string]ir.Tensor{}
	if archive != "" {
		if err := read(archive, func(f *os.File) error {
			info, err := f.Stat()
			if err == nil {
				inputs, err = npy.ReadArchive(f, info.Size())
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	for name, path := range files {
		if err := read(path, func(f *os.File) (err error) {
			inputs[name], err = npy.Read(f)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

func read(path string, parse func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := parse(f); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// WriteOutputs writes what Run returned to an .npz file, by name.
func (r *Runner) WriteOutputs(path string, outputs []ir.Tensor) error {
	arrays := map[string]ir.Tensor{}
	for i, t := range outputs {
		arrays[r.Outputs[i].Name] = t
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	if err := errors.Join(npy.WriteArchive(w, arrays), w.Flush(), f.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
