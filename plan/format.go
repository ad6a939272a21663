package plan

import (
	"encoding/binary"
	"strings"

	"modelc.dev/modelc/ir"
)

// This file mirrors runtime/c/format.h, which says what each field means.

const (
	formatVersion  = 1
	planMagic      = "modelcPL"
	indexMagic     = "modelcIX"
	shardNameBytes = 128
)

const host = 0 // the device

type slotKind int64

const (
	slotArena slotKind = iota
	slotOwn
	slotWeight
)

// The steps below stepCheck are the values of ir.DimOp.
const (
	stepCheck = iota + int64(ir.DimMax) + 1
	stepMeasure
	stepReserve
	stepCopy
	stepLaunch
	stepJump
	stepJumpUnless
)

type step struct{ op, a, b, c int64 }

type span struct{ first, count int64 }

// A table is a list of records, each of the same number of words.
type table struct {
	data  []byte
	count int64
}

// add appends a record and returns its index.
func (t *table) add(fields ...int64) int64 {
	t.data = appendWords(t.data, fields...)
	t.count++
	return t.count - 1
}

// since returns the records from first on.
func (t *table) since(first int64) span { return span{first, t.count - first} }

type tables struct {
	words, values, sizes, features, devices, kernels, weights, slots, buffers, launches, steps, tensors, entries table

	text []byte
}

func (t *tables) addText(s string) int64 {
	if strings.Contains(s, "\x00") {
		ir.Failf("the name %q holds a NUL character, which a C string cannot", s)
	}
	offset := len(t.text)
	t.text = append(append(t.text, s...), 0)
	return int64(offset)
}

func (t *tables) addWords(words []int64) span {
	first := t.words.count
	for _, w := range words {
		t.words.add(w)
	}
	return t.words.since(first)
}

func (t *tables) addSteps(steps []step) span {
	first := t.steps.count
	for _, s := range steps {
		t.steps.add(s.op, s.a, s.b, s.c)
	}
	return t.steps.since(first)
}

func (t *tables) encode(layout Layout, indexName int64) []byte {
	out := append(appendWords([]byte(planMagic), formatVersion), layout[:]...)
	out = appendWords(out, indexName)
	all := []table{
		t.words, t.values, t.sizes, t.features, t.devices, t.kernels, t.weights, t.slots, t.buffers, t.launches,
		t.steps, t.tensors, t.entries, {t.text, int64(len(t.text))},
	}
	offset := len(out) + 16*len(all)
	for _, table := range all {
		out = appendWords(out, int64(offset), table.count)
		offset += len(table.data)
	}
	for _, table := range all {
		out = append(out, table.data...)
	}
	return out
}

func appendWords(out []byte, words ...int64) []byte {
	for _, w := range words {
		out = binary.LittleEndian.AppendUint64(out, uint64(w))
	}
	return out
}

func spanWords(spans ...span) []int64 {
	var words []int64
	for _, s := range spans {
		words = append(words, s.first, s.count)
	}
	return words
}
