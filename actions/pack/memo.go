package pack

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/importer"
)

// sources are those of one run. The cache remembers the digests of the ones that are spans of files, for as long
// as a file keeps its stamp, so packing an unchanged model reads none of its weights.
type sources struct {
	cache *cache.Cache
	all   map[*io.SectionReader]*source
	files map[*os.File]*modelFile
}

// A modelFile is a file in the state that a stamp describes.
type modelFile struct {
	stamp   digest.Stamp
	settled bool                     // any write from now on changes the stamp
	sums    map[string]digest.Digest // from the cache, by span
	unknown map[string]*source       // by span
}

func newSources(c *cache.Cache) *sources {
	return &sources{c, map[*io.SectionReader]*source{}, map[*os.File]*modelFile{}}
}

func (f *modelFile) key() cache.Key { return cache.NewKey("spans").With("stamp", fmt.Sprint(f.stamp)) }

// of returns the source for a weight's data.
func (ss *sources) of(data *io.SectionReader) *source {
	if s := ss.all[data]; s != nil {
		return s
	}
	s := &source{data: data}
	ss.all[data] = s
	outer, offset, size := data.Outer()
	if file, ok := outer.(*importer.DiskFile); ok {
		f, span := ss.file(file.File), fmt.Sprintf("%d+%d", offset, size)
		if sum, ok := f.sums[span]; ok {
			s.sum.Store(&sum)
		} else {
			f.unknown[span] = s
		}
	}
	return s
}

func (ss *sources) file(file *os.File) *modelFile {
	if f := ss.files[file]; f != nil {
		return f
	}
	now := time.Now()
	stamp, err := digest.StampOf(file)
	f := &modelFile{stamp, err == nil && now.After(stamp.Settles()), map[string]digest.Digest{}, map[string]*source{}}
	if text, err := ss.cache.Get(f.key()); err == nil && json.Unmarshal(text, &f.sums) != nil {
		clear(f.sums)
	}
	ss.files[file] = f
	return f
}

// remember stores the new digests of the files that did not change while they were read.
func (ss *sources) remember() {
	for file, f := range ss.files {
		if stamp, err := digest.StampOf(file); err != nil || stamp != f.stamp || !f.settled || len(f.unknown) == 0 {
			continue
		}
		for span, s := range f.unknown {
			f.sums[span] = *s.sum.Load()
		}
		if text, err := json.Marshal(f.sums); err == nil {
			ss.cache.Put(f.key(), text)
		}
	}
}
