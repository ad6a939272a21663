package digest

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Stamp is the metadata that changes when a file is written or replaced. Unlike the modification time,
// the change time cannot be set back.
type Stamp struct {
	Device, Inode     uint64
	Size              int64
	Modified, Changed int64 // Unix nanoseconds
}

// StampOf returns the stamp of an open file.
func StampOf(f *os.File) (Stamp, error) {
	var s unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &s); err != nil {
		return Stamp{}, &fs.PathError{Op: "stat", Path: f.Name(), Err: err}
	}
	return newStamp(&s), nil
}

func newStamp(s *unix.Stat_t) Stamp {
	//nolint:unconvert // Dev has another type on some systems.
	return Stamp{uint64(s.Dev), s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano()}
}

// Settles returns the time from which any write to the file is sure to change its stamp. Before it, a write
// may fall in the same tick of the file system's clock as the last one.
func (s Stamp) Settles() time.Time {
	tick := 20 * time.Millisecond // twice the longest Linux timer tick, and exFAT's resolution
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second // FAT's resolution, the coarsest in use
	}
	return time.Unix(0, s.Changed).Add(tick)
}

// Settle waits for that time, unless the file system's clock is so far ahead that it is over a tick away.
func (s Stamp) Settle() {
	if wait := time.Until(s.Settles()); wait <= s.Settles().Sub(time.Unix(0, s.Changed)) {
		time.Sleep(wait)
	}
}

// Vouches reports whether s, the stamp of f, will change if f's bytes do from now on. It may not while someone has
// f open for writing, because the kernel notes only the first write to each page of a shared mapping. The test for
// that is a read lease, which fcntl(2) refuses while there is a writer; so f itself must be open only for reading.
func (s Stamp) Vouches(f *os.File) bool {
	settled := time.Now().After(s.Settles())
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // releasing what is held cannot fail
	}
	return settled && !errors.Is(err, unix.EAGAIN)
}
