package plan

import "math"

// The alignment of arena slots, as in runtime/c/memory.c.
const (
	hostAlignment   = 64
	deviceAlignment = 256
)

// A buffer takes a slot whose size class, the power of two of its largest buffer, is at most this far from its own.
// So a small buffer that lives long wastes no more than a constant factor of its size.
const (
	classesBelow = 1
	classesAbove = 2
)

type slot struct {
	pool
	weight int64
	freed  int // the step after which it was last free
}

// A pool is a kind of slot that buffers can take from each other.
type pool struct {
	kind   slotKind
	device int64
	class  int
}

// assignSlots returns a slot for each buffer, such that no two buffers that are live at one step have the same one.
// The buffers are in order of first use. Each takes, of the free slots near its size, the one that was freed last,
// which is the likeliest to be in cache.
func assignSlots(buffers []*buffer, steps int, bytes func(*buffer) float64) (of []int, slots []slot) {
	of = make([]int, len(buffers))
	free := map[pool][]int{} // stacks of slots
	ending := make([][]int, steps)
	done := 0 // the steps before this have freed their slots
	for i, b := range buffers {
		for ; done < b.first; done++ {
			for _, s := range ending[done] {
				slots[s].freed = done
				free[slots[s].pool] = append(free[slots[s].pool], s)
			}
		}
		want := pool{b.kind, b.device, math.Ilogb(min(max(bytes(b), hostAlignment), maxBytes))}
		best := -1
		for near := want.class - classesBelow; near <= want.class+classesAbove && !b.exclusive; near++ {
			if stack := free[pool{want.kind, want.device, near}]; len(stack) > 0 {
				if top := stack[len(stack)-1]; best < 0 || slots[top].freed > slots[best].freed {
					best = top
				}
			}
		}
		if best < 0 {
			best, slots = len(slots), append(slots, slot{pool: want, weight: b.weight})
		} else {
			s := &slots[best]
			free[s.pool] = free[s.pool][:len(free[s.pool])-1]
			s.class = max(s.class, want.class)
		}
		if of[i] = best; !b.exclusive {
			ending[b.last] = append(ending[b.last], best)
		}
	}
	return of, slots
}

// arenaBytes returns the size of the slots that buffers share, or -1 if it depends on sizes.
func arenaBytes(buffers []*buffer, of []int, slots int) int64 {
	var total int64
	largest := make([]int64, slots)
	for i, b := range buffers {
		if b.exclusive {
			continue
		}
		alignment := int64(deviceAlignment)
		if b.device == host {
			alignment = hostAlignment
		}
		if _, fixed := b.bytes.Const(); !fixed {
			return -1
		}
		bytes, _ := b.bytes.RoundUp(alignment).Const()
		growth := max(0, bytes-largest[of[i]])
		largest[of[i]] += growth
		total += growth
	}
	return total
}
