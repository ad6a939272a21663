package pack

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"lukechampine.com/blake3"
)

const (
	// pieceBytes is how much one digest covers. An embedding table is half of a small model, so whole tensors
	// would not divide among processors. A piece takes a millisecond or two.
	pieceBytes = 4 << 20
	// readBytes makes few system calls, and leaves the bytes in the second-level cache until they are hashed.
	readBytes = 256 << 10
	// hashBytes is the most that package blake3 hashes at once without starting goroutines beyond our limit on jobs.
	hashBytes = 64 << 10
)

// ErrChanged is wrapped by Run's error if a weight's bytes were not the same each time that they were read.
var ErrChanged = errors.New("its file changed during the build; build again")

// A sum is a BLAKE3 digest. Any edit of a single-file model has all its weights hashed again, and BLAKE3 ran at
// 3.9 GB/s on a core where SHA-256's own instructions gave 1.5.
type sum [32]byte

// A source is the bytes of one ir.Weight. Every read of it is hashed and must give the same digests,
// so a shard is made of exactly the bytes that its name stands for.
type source struct {
	size   int64
	pieces []*piece
}

// A piece is a span of a source.
type piece struct {
	data *io.SectionReader
	sum  atomic.Pointer[sum] // nil until it is known
}

func (s *source) known() bool {
	return !slices.ContainsFunc(s.pieces, func(p *piece) bool { return p.sum.Load() == nil })
}

// copyTo writes the source to w. After an error, what w got is not to be used.
func (s *source) copyTo(w io.Writer) error {
	for _, p := range s.pieces {
		if err := p.copyTo(w); err != nil {
			return err
		}
	}
	return nil
}

// readInto fills data, which has the source's size.
func (s *source) readInto(data []byte) error {
	for i, p := range s.pieces {
		part := data[i*pieceBytes:]
		if err := p.read(io.Discard, func(offset int64) []byte { return part[offset:] }); err != nil {
			return err
		}
	}
	return nil
}

var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

func (p *piece) copyTo(w io.Writer) error {
	buffer := readBuffers.Get().(*[readBytes]byte)
	defer readBuffers.Put(buffer)
	return p.read(w, func(int64) []byte { return buffer[:] })
}

// read writes the piece to w by way of the memory that room gives for each offset, and checks its digest
// against that of the other reads.
func (p *piece) read(w io.Writer, room func(offset int64) []byte) error {
	h := blake3.New(len(sum{}), nil)
	for offset := int64(0); offset < p.data.Size(); offset += readBytes {
		data := room(offset)[:min(readBytes, p.data.Size()-offset)]
		if n, err := p.data.ReadAt(data, offset); n < len(data) {
			if errors.Is(err, io.EOF) {
				return fmt.Errorf("its bytes end early, so %w", ErrChanged)
			}
			return err
		}
		for part := range slices.Chunk(data, hashBytes) {
			_, _ = h.Write(part) // never fails
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	found := sum(h.Sum(nil))
	if p.sum.CompareAndSwap(nil, &found); *p.sum.Load() != found {
		return ErrChanged
	}
	return nil
}

// A holder keeps sources in memory for one job.
type holder map[*source]*[]byte

// buffers saves clearing and faulting in new memory for each source, which costs about as much as reading it.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (h holder) load(s *source) ([]byte, error) {
	if buffer := h[s]; buffer != nil {
		return *buffer, nil
	}
	buffer, size := new([]byte), int(s.size)
	if size >= largeBytes {
		buffer = buffers.Get().(*[]byte)
	}
	if cap(*buffer) < size {
		*buffer = make([]byte, size)
	}
	*buffer = (*buffer)[:size]
	if err := s.readInto(*buffer); err != nil {
		return nil, err
	}
	h[s] = buffer
	return *buffer, nil
}

func (h holder) dropAllBut(keep *source) {
	for s, buffer := range h {
		if s == keep {
			continue
		}
		// A buffer over the budget would outlive its claim on it.
		if delete(h, s); cap(*buffer) >= largeBytes && cap(*buffer) <= heldBytes {
			buffers.Put(buffer)
		}
	}
}
