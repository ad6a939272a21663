package digest

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// A Snapshot holds the stamp that each of some paths led to. The zero Stamp stands for no file.
type Snapshot map[string]Stamp

// TakeSnapshot stamps the given paths, following links.
func TakeSnapshot(paths ...string) Snapshot {
	s := make(Snapshot, len(paths))
	for _, path := range paths {
		s[path] = stampAt(path)
	}
	return s
}

// Check returns an error that names a path whose file has since changed, appeared or gone, if there is one.
func (s Snapshot) Check() error {
	for path, stamp := range s {
		if stampAt(path) != stamp {
			return fmt.Errorf("%s changed during the build; build again", path)
		}
	}
	return nil
}

func stampAt(path string) Stamp {
	var s unix.Stat_t
	if unix.Stat(path, &s) != nil {
		return Stamp{}
	}
	return newStamp(&s)
}
