package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"strings"

	"modelc.dev/modelc/ir"
)

// WeightAlignment divides the offset of every weight in its shard.
const WeightAlignment = 64

// A Layout is the digest of the order, types and recipes of a plan's weights, but not of their values.
// A library loads any weights that have its layout.
type Layout [sha256.Size]byte

// indexName returns Plan.IndexName. It follows from what the library computes, and not from the tools that made it.
func (p *planner) indexName() string {
	h := sha256.New()
	h.Write(p.encode(p.plan.Layout, 0))
	seen := make([]bool, len(p.plan.Kernels))
	for _, l := range p.plan.Launches {
		if !seen[l.Kernel] {
			seen[l.Kernel] = true
			fmt.Fprintln(h, l.Node.Op.(ir.Launch).Func)
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8]) + ".index"
}

func layoutOf(weights []Weight) Layout {
	recipes := map[*ir.Func][sha256.Size]byte{nil: {}}
	h := sha256.New()
	for _, w := range weights {
		if _, ok := recipes[w.Recipe]; !ok {
			recipes[w.Recipe] = sha256.Sum256([]byte(w.Recipe.String()))
		}
		h.Write(fmt.Appendf(nil, "%v %x\n", w.Value.Type, recipes[w.Recipe]))
	}
	return Layout(h.Sum(nil))
}

// A Shard is a file of weights in the same folder as the index.
type Shard struct {
	Name string
	Size int64
}

// A Place is where one weight is stored. Equal weights may share one.
type Place struct {
	Shard  int // index into the shards
	Offset int64
}

// An Index says where a weights folder keeps each of a plan's Weights.
type Index struct {
	Layout Layout
	Shards []Shard
	Places []Place // one for each of the plan's Weights
}

// Encode returns the contents of the index file.
func (x Index) Encode() ([]byte, error) {
	out := appendWords([]byte(indexMagic), formatVersion)
	out = append(out, x.Layout[:]...)
	out = appendWords(out, int64(len(x.Shards)), int64(len(x.Places)))
	for _, s := range x.Shards {
		if s.Name == "" || len(s.Name) >= shardNameBytes || strings.ContainsAny(s.Name, "/\x00") {
			return nil, fmt.Errorf("the shard name %q is not a file name of under %d bytes", s.Name, shardNameBytes)
		}
		var name [shardNameBytes]byte
		copy(name[:], s.Name)
		out = appendWords(append(out, name[:]...), s.Size)
	}
	for i, p := range x.Places {
		if p.Shard < 0 || p.Shard >= len(x.Shards) || p.Offset < 0 || p.Offset%WeightAlignment != 0 {
			return nil, fmt.Errorf("weight %d is not at a multiple of %d bytes in a listed shard", i, WeightAlignment)
		}
		out = appendWords(out, int64(p.Shard), p.Offset)
	}
	sum := fnv.New64a()
	sum.Write(out)
	return appendWords(out, int64(sum.Sum64())), nil
}
