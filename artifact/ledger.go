package artifact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"modelc.dev/modelc/cache/digest"
	"modelc.dev/modelc/cache/disk"
)

// These two files hold the folder's history, so that the artifact's own files depend on none of it.
const (
	// previousFile lists the files that only the build before the manifest's needs, if there are any.
	previousFile = ".modelc-previous"
	// pendingFile is there from when a build starts to write until one has cleared up. It has a claim on each line.
	pendingFile = ".modelc-pending"
)

// contentNamed matches the paths that hold a digest.
var contentNamed = regexp.MustCompile(`[0-9a-f]{16}\.[a-z]+$`)

// A claim is what a build knows to be modelc's before it writes. It outlasts the lists that the build replaces.
type claim struct {
	Ours []string
	// Planned files are modelc's only if they have this content. The build may never get to one, and the user may.
	Planned map[string]digest.Digest
}

// A ledger tells the files that builds wrote to a folder from the user's. Its paths are relative to the folder.
type ledger struct {
	dir               string
	name              string // of the artifact that is there, if any
	current, previous []string
	ours              map[string]bool
}

func readLedger(dir string) (*ledger, error) {
	l := &ledger{dir: dir, ours: map[string]bool{}}
	var manifest struct {
		Format int      `json:"modelc_format"`
		Name   string   `json:"name"`
		Files  []string `json:"files"`
	}
	switch text, err := disk.ReadFile(l.path(ManifestFile)); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(text, &manifest) != nil || manifest.Format == 0:
		return nil, fmt.Errorf("%s is damaged, or modelc did not write it; move it, or choose another folder", l.path(ManifestFile))
	}
	l.name, l.current = manifest.Name, manifest.Files

	previous, err := disk.ReadFile(l.path(previousFile))
	if unlessGone(err) != nil {
		return nil, err
	}
	if err == nil {
		l.own(previousFile)
		_ = json.Unmarshal(previous, &l.previous) // Without the list, some old files stay.
	}
	l.own(slices.Concat([]string{ManifestFile}, l.current, l.previous)...)
	return l, l.readClaims()
}

func (l *ledger) readClaims() error {
	pending, err := disk.ReadFile(l.path(pendingFile))
	for line := range bytes.Lines(pending) {
		var c claim
		if json.Unmarshal(line, &c) != nil { // Its build stopped before it wrote anything else.
			continue
		}
		l.own(c.Ours...)
		for file, planned := range c.Planned {
			data, err := disk.ReadFile(l.path(file))
			if unlessGone(err) != nil {
				return err
			}
			if err == nil && digest.Of(data) == planned {
				l.own(file)
			}
		}
	}
	return unlessGone(err)
}

func (l *ledger) path(file string) string { return filepath.Join(l.dir, file) }

func (l *ledger) own(files ...string) {
	for _, file := range files {
		if filepath.IsLocal(file) && filepath.Clean(file) != "." {
			l.ours[file] = true
		}
	}
}

// previousAfter returns the previous files once a build consists of the given ones, which are sorted.
// A build that changes nothing is no generation. Files with plain names, such as another model's header, are never
// kept: no loader needs them, and the user may take the name.
func (l *ledger) previousAfter(files []string) []string {
	before := l.current
	if slices.Equal(files, l.current) {
		before = l.previous
	}
	return slices.DeleteFunc(slices.Clone(before), func(file string) bool {
		_, current := slices.BinarySearch(files, file)
		return current || !contentNamed.MatchString(file)
	})
}

// announce records that files are about to be written.
func (l *ledger) announce(files []file) error {
	c := claim{Planned: map[string]digest.Digest{}}
	for _, o := range files {
		if l.own(o.temporary()); !l.ours[o.path] {
			c.Planned[o.path] = digest.Of(o.data)
		}
	}
	for file := range l.ours {
		c.Ours = append(c.Ours, file)
	}
	line, err := json.Marshal(c)
	if err != nil {
		return err
	}
	out, err := disk.OpenFile(l.path(pendingFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "\n%s", line)
	return cmp.Or(err, out.Close())
}

// settle forgets the claims, once the manifest and previousFile list all that builds have left.
func (l *ledger) settle() { _ = disk.Remove(l.path(pendingFile)) }

func encodeList(files []string) []byte {
	text, _ := json.MarshalIndent(files, "", "  ") // Strings always encode.
	return append(text, '\n')
}
