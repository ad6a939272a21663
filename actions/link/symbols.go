package link

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"
)

// definedSymbols returns the symbols that an object file defines for other objects.
func definedSymbols(object []byte) ([]elf.Symbol, error) {
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return nil, fmt.Errorf("an object file is not in ELF format: %w", err)
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil, fmt.Errorf("reading an object file's symbols: %w", err)
	}
	return slices.DeleteFunc(symbols, func(s elf.Symbol) bool {
		return elf.ST_BIND(s.Info) == elf.STB_LOCAL || s.Section == elf.SHN_UNDEF
	}), nil
}

// exportedSymbols returns the names that objects define and do not hide.
func exportedSymbols(objects [][]byte) ([]string, error) {
	var names []string
	for _, object := range objects {
		symbols, err := definedSymbols(object)
		if err != nil {
			return nil, err
		}
		for _, s := range symbols {
			if elf.ST_VISIBILITY(s.Other) == elf.STV_DEFAULT {
				names = append(names, s.Name)
			}
		}
	}
	return names, nil
}
