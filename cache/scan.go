package cache

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"modelc.dev/modelc/cache/disk"
)

// The cache may share its folder with the user's files, so it knows its own by their whole paths, and follows no
// links. Every format version must keep to these names, or the others will not clear it away.
var (
	versionName = regexp.MustCompile(`^v[0-9]+$`)
	bucketName  = regexp.MustCompile(`^[0-9a-f]{2}$`)
	fileName    = regexp.MustCompile(`^[0-9a-f]{64}(\.[A-Z2-7]{26,}\.tmp)?$`)
)

// A file is one that the cache wrote.
type file struct {
	path      string
	kind      string // entriesDir or blobsDir
	temporary bool
	bytes     int64 // in whole blocks
	used      time.Time
}

// scan lists the cache's files in the folder of one format version. Others may add and remove some meanwhile.
func scan(dir string) (files []file, buckets []string, err error) {
	kinds, err := folders(dir)
	for _, kind := range kinds {
		if kind != entriesDir && kind != blobsDir {
			continue
		}
		names, listErr := folders(filepath.Join(dir, kind))
		err = errors.Join(err, listErr)
		for _, name := range names {
			if bucketName.MatchString(name) {
				bucket := filepath.Join(dir, kind, name)
				found, listErr := scanBucket(bucket, kind)
				files, buckets, err = append(files, found...), append(buckets, bucket), errors.Join(err, listErr)
			}
		}
	}
	return files, buckets, err
}

func scanBucket(dir, kind string) ([]file, error) {
	var files []file
	entries, err := disk.ReadDir(dir)
	for _, e := range entries {
		name := e.Name()
		if !e.Type().IsRegular() || !fileName.MatchString(name) || !strings.HasPrefix(name, filepath.Base(dir)) {
			continue
		}
		if info, err := e.Info(); err == nil {
			files = append(files, file{filepath.Join(dir, name), kind, filepath.Ext(name) != "", blocks(info.Size()) * blockBytes, info.ModTime()})
		}
	}
	return files, unlessGone(err)
}

// folders returns the names of the folders in dir.
func folders(dir string) ([]string, error) {
	var names []string
	entries, err := disk.ReadDir(dir)
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, unlessGone(err)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// A Version is the folder of another format version.
type Version struct {
	Dir      string    `json:"dir"`
	Bytes    int64     `json:"bytes"`
	LastUsed time.Time `json:"last_used"`

	files   []file
	buckets []string
}

func (c *Cache) otherVersions() ([]Version, error) {
	versions := []Version{}
	names, err := folders(c.root())
	for _, name := range names {
		if name == formatVersion || !versionName.MatchString(name) {
			continue
		}
		v := Version{Dir: filepath.Join(c.root(), name)}
		usage, statErr := disk.Lstat(filepath.Join(v.Dir, usageFile))
		if statErr != nil {
			continue
		}
		if v.files, v.buckets, statErr = scan(v.Dir); statErr != nil {
			continue // It is another user's, and may be in use.
		}
		v.LastUsed = usage.ModTime()
		for _, f := range v.files {
			if v.Bytes += f.bytes; f.used.After(v.LastUsed) {
				v.LastUsed = f.used
			}
		}
		versions = append(versions, v)
	}
	return versions, err
}

func (c *Cache) root() string { return filepath.Dir(c.dir) }

// Info describes a cache. Sizes count each file in whole blocks.
type Info struct {
	Dir     string         `json:"dir"`
	Format  string         `json:"format"`
	Bytes   int64          `json:"bytes"`
	Entries int            `json:"entries"`
	Blobs   int            `json:"blobs"`
	Actions map[string]int `json:"actions"` // entries by their kind of action
	Others  []Version      `json:"other_formats"`
}

// Info looks at all of the cache, and changes nothing.
func (c *Cache) Info() (Info, error) {
	info := Info{Dir: c.root(), Format: formatVersion, Actions: map[string]int{}}
	files, _, err := scan(c.dir)
	if err != nil {
		return info, err
	}
	for _, f := range files {
		switch info.Bytes += f.bytes; {
		case f.temporary:
		case f.kind == blobsDir:
			info.Blobs++
		default:
			info.Entries++
			entry, _ := disk.ReadFile(f.path)
			if kind := actionLine.FindSubmatch(entry); kind != nil {
				info.Actions[string(kind[1])]++
			}
		}
	}
	info.Others, err = c.otherVersions()
	return info, err
}

var actionLine = regexp.MustCompile(`^\w+\naction "([\w -]+)"\n`)
