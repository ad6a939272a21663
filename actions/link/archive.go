package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

const (
	archiveMagic = "!<arch>\n"
	headerSize   = 60 // of a member's header
)

// archive returns a static library in the System V format that GNU ar writes, with a symbol index and
// without times or owners.
//
// Each object stays a member of its own. A linker takes a member only for a symbol that it lacks, so a program
// that links several models gets one runtime, and one copy of each kernel that they share.
func archive(objects [][]byte) ([]byte, error) {
	var names bytes.Buffer
	var definers []int // for each name, the object that defines it
	for i, object := range objects {
		symbols, err := definedSymbols(object)
		if err != nil {
			return nil, err
		}
		for _, s := range symbols {
			names.WriteString(s.Name + "\x00")
			definers = append(definers, i)
		}
	}

	offsets := make([]int, len(objects))
	end := len(archiveMagic) + memberSize(4+4*len(definers)+names.Len())
	for i, object := range objects {
		offsets[i] = end
		end += memberSize(len(object))
	}
	if int64(end) > math.MaxUint32 {
		return nil, errors.New("the static library would be over the format's limit of 4 GiB")
	}
	index := binary.BigEndian.AppendUint32(nil, uint32(len(definers)))
	for _, i := range definers {
		index = binary.BigEndian.AppendUint32(index, uint32(offsets[i]))
	}

	out := append(make([]byte, 0, end), archiveMagic...)
	out = appendMember(out, "", append(index, names.Bytes()...))
	for i, object := range objects {
		out = appendMember(out, objectName(i), object)
	}
	return out, nil
}

// memberSize is the room that a member of n bytes takes. Members start at even offsets.
func memberSize(n int) int { return headerSize + n + n%2 }

// appendMember adds a member; the one without a name is the symbol index.
func appendMember(out []byte, name string, data []byte) []byte {
	out = fmt.Appendf(out, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", name+"/", 0, 0, 0, 0o644, len(data))
	out = append(out, data...)
	if len(data)%2 == 1 {
		out = append(out, '\n')
	}
	return out
}
