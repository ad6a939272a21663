package ir

import (
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// String returns f in the text form, after the functions that it uses:
//
//	func @0(%0: f32[s0,64], %1: weight f32[64,10], %2: weight f32[10]) {
//	  %3 = linear %0, %1, %2 : f32[s0,10]
//	  %4 = softmax %3 {axis=1} : f32[s0,10]
//	  return %4
//	}
//
// Attributes at their zero value are left out. The text holds no names, origins or weight values, so it is
// what a backend receives and what a compile key is made of.
func (f *Func) String() string {
	p := printer{funcs: map[*Func]int{}, bodies: map[string]int{}}
	p.function(f)
	return p.out.String()
}

type printer struct {
	out    strings.Builder
	funcs  map[*Func]int
	bodies map[string]int // equal functions print once, whether or not they are one *Func
}

// function prints f if it is new, and returns its number.
func (p *printer) function(f *Func) int {
	if id, ok := p.funcs[f]; ok {
		return id
	}
	body := p.body(f)
	id, ok := p.bodies[body]
	if !ok {
		id = len(p.bodies)
		p.bodies[body] = id
		fmt.Fprintf(&p.out, "func @%d%s", id, body)
	}
	p.funcs[f] = id
	return id
}

func (p *printer) body(f *Func) string {
	var b strings.Builder
	names := make(map[*Value]string, len(f.Nodes))
	name := func(v *Value) string {
		if names[v] == "" {
			names[v] = "%" + strconv.Itoa(len(names))
		}
		return names[v]
	}
	b.WriteString("(" + join(f.Params, ", ", func(v *Value) string {
		if v.Const {
			return name(v) + ": weight " + v.String()
		}
		return name(v) + ": " + v.String()
	}) + ") {\n")
	for _, n := range f.Nodes {
		b.WriteString("  " + join(n.Results, ", ", name) + " = " + Name(n.Op))
		if len(n.Args) > 0 {
			b.WriteString(" " + join(n.Args, ", ", name))
		}
		if attrs := p.attributes(n.Op); len(attrs) > 0 {
			b.WriteString(" {" + strings.Join(attrs, " ") + "}")
		}
		b.WriteString(" : " + join(n.Results, ", ", (*Value).String) + "\n")
	}
	b.WriteString("  return " + join(f.Results, ", ", name) + "\n}\n")
	return b.String()
}

func (p *printer) attributes(op Op) []string {
	var attrs []string
	v := reflect.ValueOf(op)
	for _, field := range attributeFields(v.Type()) {
		value := v.FieldByIndex(field.Index)
		empty := value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0
		if !empty || value.CanFloat() && math.Signbit(value.Float()) {
			attrs = append(attrs, strings.ToLower(field.Name)+"="+p.attribute(value))
		}
	}
	return attrs
}

// attributeFields returns the fields of an op that the text form holds.
func attributeFields(op reflect.Type) []reflect.StructField {
	if op.Kind() != reflect.Struct {
		return nil
	}
	var fields []reflect.StructField
	for _, field := range reflect.VisibleFields(op) {
		if !field.Anonymous && field.Type != reflect.TypeFor[*io.SectionReader]() {
			fields = append(fields, field)
		}
	}
	return fields
}

func (p *printer) attribute(v reflect.Value) string {
	switch x := v.Interface().(type) {
	case *Func:
		return "@" + strconv.Itoa(p.function(x))
	case string:
		return strconv.Quote(x)
	}
	if v.Kind() != reflect.Slice {
		return fmt.Sprint(v.Interface())
	}
	return "[" + join(Axes(0, v.Len()), ",", func(i int) string { return p.attribute(v.Index(i)) }) + "]"
}

func join[T any](items []T, separator string, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, separator)
}
