package pack

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/ir"
)

// Prepare hashes the weights behind some Const values until it is done or ctx ends, and leaves the digests in c
// for Run. It needs no recipes, so it can use processors that compiles leave idle. Run reports what cannot be read.
func Prepare(ctx context.Context, c *cache.Cache, values []*ir.Value, jobs int) {
	known := newSources(c)
	seen := map[*ir.Node]bool{nil: true}
	var visit func(values []*ir.Value)
	visit = func(values []*ir.Value) {
		for _, v := range values {
			if seen[v.Def] {
				continue
			}
			seen[v.Def] = true
			if w, ok := v.Def.Op.(ir.Weight); ok && w.Data != nil {
				known.of(w.Data)
			}
			visit(v.Def.Args)
		}
	}
	visit(values)
	known.hash(ctx, jobs)
	known.remember()
}

// sources are those of one run. The cache remembers the digests of the pieces that are spans of files, for as long
// as a file keeps its stamp, so packing an unchanged model reads none of its weights.
type sources struct {
	cache   *cache.Cache
	all     map[*io.SectionReader]*source
	files   map[*os.File]*modelFile
	unknown []*piece // those of files that the cache has no digest of
}

// A modelFile is a file in the state that a stamp describes.
type modelFile struct {
	stamp      digest.Stamp
	settled    bool // any write from now on changes the stamp
	remembered []record
	sums       map[span]*sum // of remembered
	unknown    map[span]*piece
}

type span struct{ Offset, Size int64 }

// A record is what the cache holds for a piece, in little-endian order.
type record struct {
	Span span
	Sum  sum
}

func newSources(c *cache.Cache) *sources {
	return &sources{cache: c, all: map[*io.SectionReader]*source{}, files: map[*os.File]*modelFile{}}
}

func (f *modelFile) key() cache.Key {
	return cache.NewKey("spans").With("packer", version).With("stamp", fmt.Sprint(f.stamp))
}

// of returns the source for a weight's data.
func (ss *sources) of(data *io.SectionReader) *source {
	if s := ss.all[data]; s != nil {
		return s
	}
	outer, start, size := data.Outer()
	s := &source{size: size}
	ss.all[data] = s
	for offset := int64(0); offset < size; offset += pieceBytes {
		s.pieces = append(s.pieces, ss.piece(outer, span{start + offset, min(pieceBytes, size-offset)}))
	}
	return s
}

func (ss *sources) piece(outer io.ReaderAt, at span) *piece {
	p := &piece{data: io.NewSectionReader(outer, at.Offset, at.Size)}
	file, ok := outer.(*importer.DiskFile)
	if !ok {
		return p
	}
	f := ss.file(file.File)
	if p.sum.Store(f.sums[at]); f.sums[at] != nil {
		return p
	}
	if f.unknown[at] == nil {
		f.unknown[at] = p
		ss.unknown = append(ss.unknown, p)
	}
	return f.unknown[at]
}

func (ss *sources) file(file *os.File) *modelFile {
	if f := ss.files[file]; f != nil {
		return f
	}
	stamp, err := digest.StampOf(file)
	f := &modelFile{stamp: stamp, settled: err == nil && stamp.Vouches(file), sums: map[span]*sum{}, unknown: map[span]*piece{}}
	if data, err := ss.cache.Get(f.key()); err == nil {
		f.remembered = make([]record, len(data)/binary.Size(record{}))
		_, _ = binary.Decode(data, binary.LittleEndian, f.remembered) // data is long enough
	}
	for _, r := range f.remembered {
		f.sums[r.Span] = &r.Sum
	}
	ss.files[file] = f
	return f
}

// hash reads the unknown pieces without keeping them. A piece that it does not get to, or cannot read, stays unknown.
func (ss *sources) hash(ctx context.Context, jobs int) {
	var taken atomic.Int64
	var group sync.WaitGroup
	for range min(jobs, len(ss.unknown)) {
		group.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(ss.unknown)) && ctx.Err() == nil; i = taken.Add(1) - 1 {
				if p := ss.unknown[i]; p.sum.Load() == nil {
					_ = p.copyTo(io.Discard)
				}
			}
		})
	}
	group.Wait()
}

// remember stores the new digests of the files that did not change while they were read.
func (ss *sources) remember() {
	for file, f := range ss.files {
		records := f.remembered
		for at, p := range f.unknown {
			if s := p.sum.Load(); s != nil {
				records = append(records, record{at, *s})
			}
		}
		if stamp, err := digest.StampOf(file); err != nil || stamp != f.stamp || !f.settled || len(records) == len(f.remembered) {
			continue
		}
		if data, err := binary.Append(nil, binary.LittleEndian, records); err == nil {
			ss.cache.Put(f.key(), data)
		}
	}
}
