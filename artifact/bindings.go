package artifact

import (
	"bytes"
	"embed"
	"fmt"
	"strconv"
	"strings"
	"text/template"

	"modelc.dev/modelc/runtime"
)

//go:embed templates
var templateFiles embed.FS

// Text from the model enters a template only through one of these functions, or as an identifier from members.
var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"cstring":  cString,
	"pystring": strconv.QuoteToASCII, // Python reads the escapes that Go writes
}).ParseFS(templateFiles, "templates/*"))

// cxxTypes gives the C++ type that holds an element. Those that C++ lacks go by their bits, and a bool is a byte
// because a std::vector<bool> has no array.
var cxxTypes = map[string]string{
	"bool": "std::uint8_t",
	"i8":   "std::int8_t", "i16": "std::int16_t", "i32": "std::int32_t", "i64": "std::int64_t",
	"u8": "std::uint8_t", "u16": "std::uint16_t", "u32": "std::uint32_t", "u64": "std::uint64_t",
	"f16": "std::uint16_t", "bf16": "std::uint16_t", "f32": "float", "f64": "double",
}

// A binding is a model as the templates see it.
type binding struct {
	Name, Symbol string
	API          string
	Entries      []boundEntry
}

type boundEntry struct {
	Name             string
	Constant, Prefix string // the C constant for its number, and what begins its other constants
	Method, Results  string // the C++ method and the struct that it returns
	Inputs, Outputs  []boundTensor
}

type boundTensor struct{ Name, ID, Type, Element string }

// bindings returns the contents of NAME.h and NAME.py.
func bindings(m *Manifest) (header, python []byte, err error) {
	b := binding{Name: m.Name, Symbol: Symbol(m.Name), API: runtime.Header}
	var names []string
	for _, e := range m.Entries {
		names = append(names, e.Name)
	}
	for i, id := range members(names, "entry") {
		e := m.Entries[i]
		bound := boundEntry{e.Name, m.Name + "_ENTRY", m.Name, "run", "Outputs", bindTensors(e.Inputs, "input", "outputs"), bindTensors(e.Outputs, "output")}
		if len(m.Entries) > 1 {
			bound.Constant += "_" + id
			bound.Prefix, bound.Method, bound.Results = bound.Constant, "run_"+id, "Outputs_"+id
		}
		b.Entries = append(b.Entries, bound)
	}
	var h, py bytes.Buffer
	if err := templates.ExecuteTemplate(&h, "model.h.tmpl", b); err != nil {
		return nil, nil, err
	}
	err = templates.ExecuteTemplate(&py, "model.py", b)
	return h.Bytes(), py.Bytes(), err
}

func bindTensors(tensors []Tensor, prefix string, taken ...string) []boundTensor {
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = t.Name
	}
	bound := make([]boundTensor, len(tensors))
	for i, id := range members(names, prefix, taken...) {
		t := tensors[i]
		dims := make([]string, len(t.Shape))
		for axis, d := range t.Shape {
			dims[axis] = fmt.Sprint(d)
		}
		bound[i] = boundTensor{t.Name, id, t.DType + "[" + strings.Join(dims, ",") + "]", cxxTypes[t.DType]}
	}
	return bound
}
