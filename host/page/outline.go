package page

import (
	"cmp"
	"slices"
	"strings"

	"modelc.dev/modelc/host"
)

// An Outline is the order in which partitions are drawn, and the runs in it that repeat.
type Outline struct {
	Order []int  `json:"order"`
	Folds []Fold `json:"folds"`
}

// A Fold is a block of Length partitions that comes Count times in a row, from Order[Start]. Equal partitions
// have equal keys, so a layer that was edited is in no fold with the others.
type Fold struct {
	Start  int `json:"start"`
	Length int `json:"length"`
	Count  int `json:"count"`
}

const (
	// longestBlock keeps the search for repeats linear. A transformer's layer has under twenty partitions.
	longestBlock = 256
	// leastFolded is the fewest partitions whose fold takes less room than they do.
	leastFolded = 4
)

func outline(partitions []host.Partition) Outline {
	o := Outline{Order: order(partitions), Folds: []Fold{}}
	numbers := map[string]int{}
	keys, places := make([]int, len(o.Order)), make([]string, len(o.Order))
	for i, n := range o.Order {
		p := partitions[n]
		if _, seen := numbers[p.Key]; !seen {
			numbers[p.Key] = i
		}
		keys[i], places[i] = numbers[p.Key], p.Place
	}
	for i := 0; i < len(keys); {
		length, span := longestRepeat(keys[i:])
		if span < leastFolded {
			i++
			continue
		}
		// A run that repeats can be cut at any of its phases. The model's own layers part where names share least.
		shift := 0
		depth := func(shift int) int { return sharedDepth(places[i+shift+length-1], places[i+shift+length]) }
		for s := 1; s < length && span-s >= 2*length; s++ {
			if depth(s) < depth(shift) {
				shift = s
			}
		}
		fold := Fold{i + shift, length, (span - shift) / length}
		o.Folds = append(o.Folds, fold)
		i = fold.Start + fold.Length*fold.Count
	}
	return o
}

// order returns the partitions so that each follows those that it reads. One that many read, such as a mask,
// comes as early as it can, and so outside the first of the layers that read it.
func order(partitions []host.Partition) []int {
	readers := make([]int, len(partitions))
	for _, p := range partitions {
		for _, from := range p.After {
			readers[from]++
		}
	}
	list, seen := make([]int, 0, len(partitions)), make([]bool, len(partitions))
	var visit func(n int)
	visit = func(n int) {
		if seen[n] {
			return
		}
		seen[n] = true
		byReaders := func(a, b int) int { return cmp.Compare(readers[b], readers[a]) }
		for _, from := range slices.SortedStableFunc(slices.Values(partitions[n].After), byReaders) {
			visit(from)
		}
		list = append(list, n)
	}
	for n := range partitions {
		if readers[n] == 0 {
			visit(n)
		}
	}
	return list
}

// longestRepeat returns the length of the block at the start of keys that repeats furthest, and how far, which
// may end inside a block. Both are 0 if none comes twice.
func longestRepeat(keys []int) (length, span int) {
	for l := 1; l <= min(longestBlock, len(keys)/2) && span < len(keys); l++ {
		end := l
		for end < len(keys) && keys[end] == keys[end-l] {
			end++
		}
		if end >= 2*l && end > span {
			length, span = l, end
		}
	}
	return length, span
}

// sharedDepth counts the leading parts that two paths of modules or nodes have in common.
func sharedDepth(a, b string) int {
	depth := 0
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if strings.IndexByte("./", a[i]) >= 0 {
			depth++
		}
	}
	return depth
}
