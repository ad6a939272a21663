package pack

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"modelc.dev/modelc/cache/digest"
)

// ErrChanged is wrapped by Run's error if a weight's bytes were not the same each time that they were read.
var ErrChanged = errors.New("its file changed during the build; build again")

// A source is the bytes of one ir.Weight. Every read of it is hashed and must give the same digest,
// so a shard is made of exactly the bytes that its name stands for.
type source struct {
	data *io.SectionReader
	sum  atomic.Pointer[digest.Digest] // nil until it is known
}

// copyTo writes the source to w. After an error, what w got is not to be used.
func (s *source) copyTo(w io.Writer) error {
	const bufferBytes = 256 << 10 // few system calls, and the bytes are still in the cache when they are hashed
	h := sha256.New()
	buffer := make([]byte, min(s.data.Size()+1, bufferBytes))
	n, err := io.CopyBuffer(io.MultiWriter(h, w), io.NewSectionReader(s.data, 0, s.data.Size()), buffer)
	if err != nil {
		return err
	}
	return s.witness(n, digest.Digest(h.Sum(nil)))
}

// readInto fills data, which has the source's size.
func (s *source) readInto(data []byte) error {
	n, err := s.data.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return s.witness(int64(n), digest.Of(data))
}

// witness checks the length and digest of one read against the others.
func (s *source) witness(n int64, sum digest.Digest) error {
	if n < s.data.Size() {
		return fmt.Errorf("only %d of %d bytes are there, so %w", n, s.data.Size(), ErrChanged)
	}
	if s.sum.CompareAndSwap(nil, &sum); *s.sum.Load() != sum {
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
	buffer, size := new([]byte), int(s.data.Size())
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
