package codegen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelc.dev/modelc/ir"
)

// A Dialect is what differs between the C-family languages.
type Dialect struct {
	Inline     string // qualifies a helper function
	MathPrefix string // comes before the names of the C library's math functions
	Inf, NaN   string // of type float
	BadIndex   string // the statement that reports an index out of range
	Lanes      int64  // floats in a vector, or 0 for scalar code only
	// SIMT says that the code is C++ for one thread of a GPU, whose buffers are aligned to 16 bytes.
	// Member then qualifies a member function.
	SIMT   bool
	Member string
	// Intrinsics holds bodies that replace the portable ones of helper functions, by the helper's name.
	Intrinsics map[string]string
}

// An Expr is a variable or literal in the code. A Vector one has a lane for each of several elements.
type Expr struct {
	Text   string
	Vector bool
}

func (e Expr) String() string { return e.Text }

// A Writer prints the source of one Program.
type Writer struct {
	*Program
	Dialect
	*function

	out     strings.Builder
	helpers map[string]bool
}

// function is the state of the function being printed.
type function struct {
	*Space
	holding
	stage   *Stage
	text    strings.Builder
	scopes  []map[element]Expr
	temps   int
	lanes   *lanes
	lane    ir.Dim                  // the lane variable, which all vectors of SIMT code share
	aliases map[*ir.Value]*ir.Value // from the parameters of an inner function to its operands
	sources map[element]Index       // for an element of a fused view, the element of its operand
	slow    int                     // how often vector code fell back to one lane at a time
}

type element struct {
	value  *ir.Value
	offset ir.Dim
}

// NewWriter returns a writer that has printed the typedefs: each element type goes by its name in the IR.
func NewWriter(p *Program, d Dialect) *Writer {
	w := &Writer{Program: p, Dialect: d, helpers: map[string]bool{}}
	for i, name := range []string{"char", "short", "int", "long long"} {
		fmt.Fprintf(&w.out, "typedef signed %s i%d; typedef unsigned %[1]s u%[2]d;\n", name, 8<<i)
	}
	w.out.WriteString("typedef float f32; typedef double f64;\n")
	if d.SIMT {
		w.declareStructs()
	} else if d.Lanes > 0 {
		w.declareVectors()
	}
	return w
}

// Source returns all that has been printed.
func (w *Writer) Source() string { return w.out.String() }

// CType returns the name of the type that holds d.
func CType(d ir.DType) string {
	if d == ir.Bool {
		return "u8"
	}
	return d.String()
}

// Function prints a function that works on stage, which may be nil. The body must declare the sizes as s0, s1, ...
// and the buffers that it uses by their names. A function begun inside another is printed before it.
func (w *Writer) Function(stage *Stage, header string, body func()) {
	w.out.WriteString("\n" + w.draft(stage, func() { w.Block(header, body) }).text.String())
}

// Vectorises reports whether body, which is not printed, keeps to whole-vector operations.
func (w *Writer) Vectorises(stage *Stage, body func()) bool {
	return w.draft(stage, func() { w.Block("", body) }).slow == 0
}

func (w *Writer) draft(stage *Stage, body func()) *function {
	defer func(outer *function) { w.function = outer }(w.function)
	w.function = &function{Space: NewSpace(w.Sizes), stage: stage, sources: map[element]Index{}}
	body()
	return w.function
}

// Helper prints a small function unless that has been done, and returns its name.
func (w *Writer) Helper(result, name, params string, body func()) string {
	if !w.helpers[name] {
		w.helpers[name] = true
		if text, ok := w.Intrinsics[name]; ok {
			body = func() { w.Linef("%s", text) }
		}
		w.Function(nil, fmt.Sprintf("%s %s %s(%s)", w.Inline, result, name, params), body)
	}
	return name
}

// Linef prints one line.
func (w *Writer) Linef(format string, args ...any) {
	w.text.WriteString(strings.Repeat("  ", len(w.scopes)))
	fmt.Fprintf(&w.text, format+"\n", args...)
}

// Block prints body in braces after header. Elements computed inside are forgotten at its end.
func (w *Writer) Block(header string, body func()) {
	w.Linef("%s", strings.TrimSpace(header+" {"))
	w.scopes = append(w.scopes, map[element]Expr{})
	body()
	w.scopes = w.scopes[:len(w.scopes)-1]
	w.Linef("}")
}

// For prints a loop over [0, n), where n mentions sizes only.
func (w *Writer) For(n ir.Dim, body func(i ir.Dim)) { w.Range(ir.Int(0), n, n, body) }

// Range prints a loop over [from, to), which lies within [0, extent).
func (w *Writer) Range(from, to, extent ir.Dim, body func(i ir.Dim)) {
	switch {
	case to.AtMost(from):
	case to == from.Plus(1):
		w.Block("", func() { body(from) })
	default:
		i := w.Var("i", extent)
		w.Block(fmt.Sprintf("for (%s %s = %s; %[2]s < %[4]s; %[2]s++)", w.IndexType(i), w.Dim(i), w.Dim(from), w.Dim(to)), func() { body(i) })
	}
}

// Nest prints a loop for each axis of shape.
func (w *Writer) Nest(shape ir.Shape, body func(Index)) {
	if len(shape) == 0 {
		body(nil)
		return
	}
	w.For(shape[0], func(i ir.Dim) {
		w.Nest(shape[1:], func(rest Index) { body(slices.Concat(Index{i}, rest)) })
	})
}

// Let gives a name to an integer expression whose value lies in [0, extent).
func (w *Writer) Let(text string, extent ir.Dim) ir.Dim {
	i := w.Var("i", extent)
	w.Linef("const %s %s = %s;", w.IndexType(i), w.Dim(i), text)
	return i
}

// Digits is Unflatten with a variable for each axis, whose range is then known.
func (w *Writer) Digits(offset ir.Dim, shape ir.Shape) Index {
	x := w.Unflatten(offset, shape)
	for i, d := range x {
		if _, bare := d.AsSym(); !bare && len(d.Sizes()) > 0 {
			x[i] = w.Let(w.Dim(d), shape[i])
		}
	}
	return x
}

// Temp declares a variable with an initial value.
func (w *Writer) Temp(ctype, format string, args ...any) Expr {
	w.temps++
	e := Expr{"t" + strconv.Itoa(w.temps), ctype == "vf" || ctype == "vi"}
	w.Linef("%s %s = %s;", ctype, e, fmt.Sprintf(format, args...))
	return e
}

// Dim returns d as an expression that needs no further parentheses.
func (w *Writer) Dim(d ir.Dim) string {
	type printed struct {
		text string
		dim  ir.Dim
	}
	return ir.FoldDim(d,
		func(k int64) printed { return printed{strconv.FormatInt(k, 10), ir.Int(k)} },
		func(size int) printed {
			if size < w.Sizes {
				return printed{"s" + strconv.Itoa(size), ir.Sym(size)}
			}
			return printed{w.vars[size-w.Sizes].name, ir.Sym(size)}
		},
		func(op ir.DimOp, a, b printed) printed {
			var format string
			result := op.Apply(a.dim, b.dim)
			short := w.IndexType(a.dim) == "i32" && w.IndexType(b.dim) == "i32"
			if short && w.IndexType(result) == "i64" {
				a.text = "(i64)" + a.text
			}
			switch {
			case op == ir.DimAdd:
				format = "(%s + %s)"
			case op == ir.DimMul:
				format = "(%s * %s)"
			case op == ir.DimDiv && w.NonNegative(a.dim) && w.NonNegative(b.dim.Plus(-1)):
				if format = "(i64)((u64)%s / %s)"; short {
					format = "(i32)((u32)%s / %s)"
				}
			default:
				format = w.dimHelper(op) + "(%s, %s)"
			}
			return printed{fmt.Sprintf(format, a.text, b.text), result}
		}).text
}

func (w *Writer) dimHelper(op ir.DimOp) string {
	return w.Helper("i64", "dim_"+op.String(), "i64 a, i64 b", func() {
		w.Linef("return %s;", map[ir.DimOp]string{
			ir.DimDiv: "b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0))",
			ir.DimMin: "a < b ? a : b",
			ir.DimMax: "a > b ? a : b",
		}[op])
	})
}

// Within returns the condition that each x[i] lies in [0, shape[i]), leaving out what is evident.
// It is empty if all is.
func (w *Writer) Within(x Index, shape ir.Shape) string {
	var tests []string
	for i, d := range x {
		if !w.NonNegative(d) || !w.Below(d, shape[i]) {
			tests = append(tests, fmt.Sprintf("(u64)%s < (u64)%s", w.Dim(d), w.Dim(shape[i])))
		}
	}
	return strings.Join(tests, " && ")
}

// If prints body under a condition, which may be empty.
func (w *Writer) If(condition string, body func()) {
	if condition == "" {
		body()
		return
	}
	w.Block("if ("+condition+")", body)
}
