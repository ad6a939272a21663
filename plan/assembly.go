package plan

import (
	"fmt"
	"regexp"
	"strings"
)

// A Linkage names the things that a plan's assembly text refers to.
type Linkage struct {
	// Symbol is the C identifier of the model's modelc_program, the only global that the text defines.
	Symbol string
	// Weights is the default weights folder, relative to the folder of the library or executable.
	Weights string
	// PlanFile is the file that holds the plan's Bytes, as the assembler will find it.
	PlanFile string
	// CodeFiles maps the Symbol of each kernel that has a Device to the file that holds its code.
	CodeFiles map[string]string
	// Drivers maps each of the plan's Devices to the symbol of its driver's table.
	Drivers map[string]string
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Assembly returns the text of a .s file that defines the model's modelc_program, for any 64-bit ELF target.
// With the runtime, the host kernels and the drivers, it makes a whole library.
func (p *Plan) Assembly(l Linkage) ([]byte, error) {
	var data, tables []byte
	symbols := []string{l.Symbol}
	include := func(label, file string) {
		data = fmt.Appendf(data, "\t.balign 64\n%s:\n\t.incbin %s\n%[1]s_end:\n", label, quote(file))
	}
	include(".Lplan", l.PlanFile)

	tables = append(tables, ".Lkernels:\n"...)
	for i, k := range p.Kernels {
		if k.Device == "" {
			symbols = append(symbols, k.Symbol)
			tables = fmt.Appendf(tables, "\t.quad %s, 0, 0\n", k.Symbol)
			continue
		}
		file, ok := l.CodeFiles[k.Symbol]
		if !ok {
			return nil, fmt.Errorf("no file holds the code of kernel %s", k.Symbol)
		}
		label := fmt.Sprintf(".Lcode%d", i)
		include(label, file)
		tables = fmt.Appendf(tables, "\t.quad 0, %s, %[1]s_end\n", label)
	}
	tables = append(tables, ".Ldrivers:\n\t.quad 0\n"...)
	for _, device := range p.Devices {
		driver, ok := l.Drivers[device]
		if !ok {
			return nil, fmt.Errorf("backend %s has no driver", device)
		}
		symbols = append(symbols, driver)
		tables = fmt.Appendf(tables, "\t.quad %s\n", driver)
	}
	for _, s := range symbols {
		if !identifier.MatchString(s) {
			return nil, fmt.Errorf("the symbol %q is not a C identifier", s)
		}
	}
	return fmt.Appendf(nil, `	.section .rodata
%[2]s.Lweights:
	.asciz %[3]s

	.section .data.rel.ro,"aw"
	.balign 8
	.globl %[1]s
	.type %[1]s, %%object
%[1]s:
	.quad .Lplan, .Lweights, .Lkernels, .Ldrivers
	.size %[1]s, . - %[1]s
%[4]s
	.section .note.GNU-stack,"",%%progbits
`, l.Symbol, data, quote(l.Weights), tables), nil
}

// quote returns s as an assembler string. It uses octal escapes, since hexadecimal ones have no fixed length.
func quote(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return `"` + b.String() + `"`
}
