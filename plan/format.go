package plan

import "encoding/binary"

// This file mirrors runtime/c/format.h, which says what each field means.

const (
	formatVersion  = 1
	planMagic      = "modelcPL"
	indexMagic     = "modelcIX"
	shardNameBytes = 128
)

func appendWords(out []byte, words ...int64) []byte {
	for _, w := range words {
		out = binary.LittleEndian.AppendUint64(out, uint64(w))
	}
	return out
}
