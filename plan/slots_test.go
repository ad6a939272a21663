package plan

import (
	"testing"

	"pgregory.net/rapid"

	"modelc.dev/modelc/ir"
)

func fixedBytes(b *buffer) float64 { return float64(b.bytes.Eval(nil)) }

func TestLiveBuffersShareNoSlot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var buffers []*buffer
		first := 0
		for range rapid.IntRange(1, 60).Draw(t, "buffers") {
			first += rapid.IntRange(0, 2).Draw(t, "gap")
			buffers = append(buffers, &buffer{
				bytes:  ir.Int(rapid.Int64Range(0, 4096).Draw(t, "bytes")),
				device: rapid.Int64Range(0, 1).Draw(t, "device"), kind: slotKind(rapid.IntRange(0, 1).Draw(t, "kind")),
				exclusive: rapid.IntRange(0, 9).Draw(t, "exclusive") == 9,
				first:     first, last: first + rapid.IntRange(0, 9).Draw(t, "life"),
			})
		}
		of, slots := assignSlots(buffers, first+10, fixedBytes)
		for i, b := range buffers {
			if s := slots[of[i]]; s.kind != b.kind || s.device != b.device {
				t.Fatalf("buffer %+v is in slot %+v", b, s)
			}
			for j, earlier := range buffers[:i] {
				if of[i] == of[j] && (earlier.last >= b.first || earlier.exclusive || b.exclusive) {
					t.Fatalf("buffers %+v and %+v share a slot", earlier, b)
				}
			}
		}
	})
}

func TestSlotChoice(t *testing.T) {
	live := func(bytes int64, first, last int) *buffer {
		return &buffer{bytes: ir.Int(bytes), first: first, last: last}
	}
	of, _ := assignSlots([]*buffer{
		live(4096, 0, 0), live(8192, 0, 1), live(1<<20, 0, 2), live(4096, 3, 3), live(4096, 3, 3), live(4096, 3, 3),
	}, 4, fixedBytes)
	if of[3] != of[1] || of[4] != of[0] {
		t.Errorf("slots are %v: the one freed last should be taken first", of)
	}
	if of[5] == of[2] {
		t.Errorf("slots are %v: a small buffer took a large slot", of)
	}
}
