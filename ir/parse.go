package ir

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/scanner"
)

// Parse reads the text form and returns its last function. Values may have any names, and a node's types may
// be left out. Weights come back as zeros.
func Parse(text string) (*Func, error) {
	p := newParser(text)
	var f *Func
	err := Try(func() {
		for f = p.function(); p.token != ""; {
			f = p.function()
		}
	})
	return f, p.locate(err)
}

// ParseDim is the inverse of Dim.String.
func ParseDim(text string) (Dim, error) {
	p := newParser(text)
	var d Dim
	err := Try(func() { d = p.dim(); p.expect("") })
	return d, p.locate(err)
}

type parser struct {
	scanner scanner.Scanner
	token   string // empty at the end
	line    int    // of the last token taken
	funcs   map[string]*Func
}

func newParser(text string) *parser {
	p := &parser{funcs: map[string]*Func{}}
	p.scanner.Init(strings.NewReader(text))
	p.scanner.Error = func(*scanner.Scanner, string) {} // a malformed token fails where it is used
	p.next()
	return p
}

func (p *parser) locate(err error) error {
	if err != nil {
		return fmt.Errorf("line %d: %w", p.line, err)
	}
	return nil
}

func (p *parser) next() string {
	token := p.token
	p.line = p.scanner.Line
	p.scanner.Scan()
	p.token = p.scanner.TokenText()
	return token
}

func (p *parser) accept(token string) bool {
	found := p.token == token
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(token string) {
	require(p.accept(token), "expected %q, found %q", token, p.token)
}

// list reads one or more items with commas between them.
func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// enclosed reads a list, which may be empty, between two brackets.
func enclosed[T any](p *parser, open, end string, item func() T) []T {
	if p.expect(open); p.accept(end) {
		return nil
	}
	items := list(p, item)
	p.expect(end)
	return items
}

func (p *parser) name() string {
	p.expect("%")
	return p.next()
}

func (p *parser) function() *Func {
	p.expect("func")
	p.expect("@")
	id := p.next()
	var b Builder
	values := map[string]*Value{}
	uses := func() []*Value {
		if p.token != "%" || p.scanner.Line != p.line {
			return nil
		}
		return list(p, func() *Value {
			name := p.name()
			require(values[name] != nil, "%%%s is not defined", name)
			return values[name]
		})
	}
	enclosed(p, "(", ")", func() *Value {
		name := p.name()
		if p.expect(":"); p.accept("weight") {
			values[name] = b.WeightParam(p.tensorType())
		} else {
			values[name] = b.Param(p.tensorType())
		}
		return values[name]
	})
	for p.expect("{"); !p.accept("return"); {
		names := list(p, p.name)
		p.expect("=")
		op := p.op()
		args := uses()
		results := b.Node(p.attributes(op), args...)
		require(len(results) == len(names), "%s has %d results, not %d", Name(op), len(results), len(names))
		if p.accept(":") {
			requireTypes("the results", Types(results), list(p, p.tensorType))
		}
		for i, name := range names {
			values[name] = results[i]
		}
	}
	p.funcs[id] = b.Func(uses()...)
	p.expect("}")
	return p.funcs[id]
}

func (p *parser) op() Op {
	name := p.next()
	i := slices.IndexFunc(opTable, func(info opInfo) bool { return info.name == name })
	require(i >= 0, "%q is not an op", name)
	return opTable[i].proto
}

func (p *parser) attributes(op Op) Op {
	if !p.accept("{") {
		return op
	}
	v := reflect.New(reflect.TypeOf(op)).Elem()
	fields := attributeFields(v.Type())
	require(len(fields) > 0, "%s has no attributes", Name(op))
	for !p.accept("}") {
		name := p.next()
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return strings.EqualFold(f.Name, name) })
		require(i >= 0, "%s has no attribute %q", Name(op), name)
		p.expect("=")
		v.FieldByIndex(fields[i].Index).Set(p.attribute(fields[i].Type))
	}
	return v.Interface().(Op)
}

func (p *parser) attribute(t reflect.Type) reflect.Value {
	if t.Kind() == reflect.Slice {
		return reflect.Append(reflect.Zero(t), enclosed(p, "[", "]", func() reflect.Value { return p.attribute(t.Elem()) })...)
	}
	var value any
	var err error
	switch reflect.Zero(t).Interface().(type) {
	case Dim:
		value = p.dim()
	case Type:
		value = p.tensorType()
	case DType:
		value = p.dtype()
	case Elementwise:
		op, ok := p.op().(Elementwise)
		require(ok, "expected an elementwise op")
		value = op
	case *Func:
		p.expect("@")
		id := p.next()
		require(p.funcs[id] != nil, "@%s is not defined", id)
		value = p.funcs[id]
	case string:
		value, err = strconv.Unquote(p.next())
	case bool:
		value, err = strconv.ParseBool(p.next())
	case float64:
		value, err = strconv.ParseFloat(p.signed(), 64)
	default:
		value, err = strconv.ParseInt(p.signed(), 10, 64)
	}
	require(err == nil, "%v", err)
	return reflect.ValueOf(value).Convert(t)
}

func (p *parser) signed() string {
	if p.token == "-" || p.token == "+" {
		return p.next() + p.next()
	}
	return p.next()
}

func (p *parser) dtype() DType {
	name := p.next()
	d, ok := ParseDType(name)
	require(ok, "%q is not an element type", name)
	return d
}

func (p *parser) tensorType() Type { return Type{p.dtype(), enclosed(p, "[", "]", p.dim)} }

func (p *parser) dim() Dim {
	d := p.product()
	for p.token == "-" || p.accept("+") { // a minus sign belongs to the coefficient that follows
		d = d.Add(p.product())
	}
	return d
}

func (p *parser) product() Dim {
	d := p.factor()
	for p.accept("*") {
		d = d.Mul(p.factor())
	}
	return d
}

func (p *parser) factor() Dim {
	token := p.signed()
	for _, op := range []DimOp{DimDiv, DimMin, DimMax} {
		if token == op.String() {
			args := enclosed(p, "(", ")", p.dim)
			require(len(args) == 2, "%v takes two operands", op)
			return op.Apply(args[0], args[1])
		}
	}
	digits, symbolic := strings.CutPrefix(token, "s")
	k, err := strconv.ParseInt(digits, 10, 64)
	require(err == nil, "%q is not a size", token)
	if symbolic {
		return Sym(int(k))
	}
	return Int(k)
}
