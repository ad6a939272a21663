package explain

import (
	"slices"
	"strings"
	"sync"
)

// A comparison finds what each unit of a build was in the last one.
type comparison struct {
	last, now *Build
	keys      map[string]bool   // of last's units
	backends  map[string]string // that last ran each function on, by its IR
	forebears func() map[int]int
	common    []Cause
}

func newComparison(last, now *Build) *comparison {
	c := &comparison{last: last, now: now, keys: map[string]bool{}, backends: map[string]string{}}
	for _, u := range last.Units {
		c.keys[u.Key], c.backends[u.IR] = true, u.Backend
	}
	c.forebears = sync.OnceValue(c.match)
	return c
}

// causes returns what is particular to one of now's units, and adds the rest to c.common.
func (c *comparison) causes(unit int) []Cause {
	u := c.now.Units[unit]
	if c.keys[u.Key] {
		return []Cause{{Evicted, "the last build had the same key, so the entry was evicted or deleted"}}
	}
	var setup []Cause
	if old, used := c.last.Setups[u.Backend]; used {
		setup = compareKeys(old, c.now.Setups[u.Backend], u.Backend)
		c.share(setup)
	}
	causes := []Cause{}
	backend, same := c.backends[u.IR]
	if !same {
		c.share(compareKeys(c.last.Flags, c.now.Flags, ""))
		forebear, found := c.forebears()[unit]
		if !found {
			return []Cause{{New, "the partition is new"}}
		}
		old := c.last.Units[forebear]
		backend, causes = old.Backend, compareFuncs(old, u)
	}
	if backend != u.Backend {
		causes = append(causes, cause(Backend, "the backend was %s, now %s", backend, u.Backend))
	}
	if len(causes)+len(setup) == 0 {
		causes = append(causes, Cause{Tool, "the last build was by a version of modelc that makes other keys"})
	}
	return causes
}

func (c *comparison) share(causes []Cause) {
	for _, cause := range causes {
		if !slices.Contains(c.common, cause) {
			c.common = append(c.common, cause)
		}
	}
}

// match maps each of now's units to the unit that stood in its place, if one did. Names shift after an edit, so
// partitions are aligned by their order and content, and names only break ties.
func (c *comparison) match() map[int]int {
	type traits struct{ ir, ops, lead, place int }
	numbers := map[string]int{}
	number := func(text string) int {
		if numbers[text] == 0 {
			numbers[text] = len(numbers) + 1
		}
		return numbers[text]
	}
	describe := func(b *Build) []traits {
		all := make([]traits, len(b.Partitions))
		for i, p := range b.Partitions {
			u := b.Units[p.Unit]
			lead, _, _ := strings.Cut(u.Ops, " ")
			all[i] = traits{number(u.IR), number(u.Ops), number(lead), number(p.Place)}
		}
		return all
	}
	pairs := align(describe(c.last), describe(c.now), func(a, b traits) bool { return a.ir == b.ir }, func(a, b traits) int {
		// Any two may pair, since one that takes another's place is an edit of it.
		return 1 + points(a.ir == b.ir, 8) + points(a.ops == b.ops, 2) + points(a.lead == b.lead, 3) + points(a.place == b.place, 2)
	})
	forebears := map[int]int{}
	for _, pair := range slices.Backward(pairs) { // so that a unit's first partition decides
		forebears[c.now.Partitions[pair.now].Unit] = c.last.Partitions[pair.old].Unit
	}
	return forebears
}

func points(holds bool, n int) int {
	if holds {
		return n
	}
	return 0
}

// A pair holds an index into each of two sequences.
type pair struct{ old, now int }

// reach is how far align looks from the diagonal, which keeps it linear. It is some forty transformer layers.
const reach = 256

// align pairs items of two sequences, in order. Equal items at the start and the end pair, and between them the
// pairs are those with the greatest sum of scores. Items whose score is 0 never pair.
func align[T any](old, now []T, equal func(a, b T) bool, score func(a, b T) int) []pair {
	var pairs []pair
	head, tail := 0, 0
	for ; head < min(len(old), len(now)) && equal(old[head], now[head]); head++ {
		pairs = append(pairs, pair{head, head})
	}
	for head+tail < min(len(old), len(now)) && equal(old[len(old)-1-tail], now[len(now)-1-tail]) {
		tail++
	}
	a, b := old[head:len(old)-tail], now[head:len(now)-tail]

	// best(i, j) is the greatest sum for a[i:] and b[j:], or 0 outside a band around the diagonal.
	rows := make([][]int32, len(a))
	half := reach + len(b)/max(len(a), 1)
	first := func(i int) int { return max(0, i*len(b)/len(a)-half) }
	best := func(i, j int) int {
		if i == len(a) || j < first(i) || j-first(i) >= len(rows[i]) {
			return 0
		}
		return int(rows[i][j-first(i)])
	}
	for i := len(a) - 1; i >= 0; i-- {
		rows[i] = make([]int32, min(2*half+1, len(b)-first(i)))
		for j := first(i) + len(rows[i]) - 1; j >= first(i); j-- {
			rows[i][j-first(i)] = int32(max(best(i+1, j), best(i, j+1), best(i+1, j+1)+score(a[i], b[j])))
		}
	}
	for i, j := 0, 0; i < len(a) && j < len(b); {
		switch s := score(a[i], b[j]); {
		case s > 0 && best(i, j) == best(i+1, j+1)+s:
			pairs = append(pairs, pair{head + i, head + j})
			i, j = i+1, j+1
		case best(i, j+1) >= best(i+1, j):
			j++
		default:
			i++
		}
	}
	for ; tail > 0; tail-- {
		pairs = append(pairs, pair{len(old) - tail, len(now) - tail})
	}
	return pairs
}
