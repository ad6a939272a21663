package tests

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"modelc.dev/modelc/cache/disk"
	"modelc.dev/modelc/host"
	"modelc.dev/modelc/internal/testenv"
)

// childEnv gives a child that inChild starts the folder that its parent prepared.
const childEnv = "MODELC_TEST_FOLDER"

// inChild returns the command that runs the calling test again, in a process of its own.
func inChild(t *testing.T, dir string) []string {
	return []string{"env", childEnv + "=" + dir, "TMPDIR=" + t.TempDir(), os.Args[0], "-test.run=^" + t.Name() + "$"}
}

// coldFiles returns what a build of model leaves when nothing goes wrong.
func coldFiles(t *testing.T, model string) map[string][]byte {
	ownCache(t)
	dir := t.TempDir()
	rebuild(t, model, dir)
	answer(t, model, dir)
	return readTree(t, dir)
}

// Eight builds share a cache, and in pairs an output folder.
func TestEightBuildsAndOneIsKilled(t *testing.T) {
	if home := os.Getenv(childEnv); home != "" {
		t.Setenv("MODELC_CACHE_DIR", filepath.Join(home, "cache"))
		var torn atomic.Bool
		disk.Intercept(disk.Hooks{Before: func(op, path string) error {
			if torn.Load() {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
				select {}
			}
			if op == "write" && strings.Contains(path, "blobs") {
				torn.Store(true)
				return syscall.EINTR
			}
			return nil
		}})
		attempt(t, host.Options{Model: filepath.Join(home, "model.onnx"), Output: filepath.Join(home, "0")})
		return
	}
	home := t.TempDir()
	model := newNetwork(1, "Neg", "Abs").save(t, home)
	want := coldFiles(t, model)
	t.Setenv("MODELC_CACHE_DIR", writeTree(t, filepath.Join(home, "cache"), runtimeOnly))
	var builds sync.WaitGroup
	for _, folder := range "0112233" {
		command := modelc(t, "build", model, "-o", filepath.Join(home, string(folder)))
		builds.Go(func() {
			if out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil || bytes.Contains(out, []byte("warning")) {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	killed := execute(t, nil, inChild(t, home)...)
	builds.Wait()
	if torn, _ := filepath.Glob(filepath.Join(home, "cache/v1/blobs/*/*.tmp")); killed.status != -1 || len(torn) == 0 {
		t.Errorf("no build was killed as it wrote: %+v", killed)
	}
	for _, folder := range "0123" {
		wantFiles(t, filepath.Join(home, string(folder)), want)
		if r := rebuild(t, model, filepath.Join(home, string(folder))); r.Compiled != 0 {
			t.Errorf("the next build compiled %d partitions", r.Compiled)
		}
	}
	succeed(t, nil, modelc(t, "cache", "verify")...)
}

func TestDamagedEntriesAndBlobsHeal(t *testing.T) {
	model := newNetwork(1, "Neg").save(t, t.TempDir())
	want, cacheDir := coldFiles(t, model), os.Getenv("MODELC_CACHE_DIR")
	for _, kind := range []string{"actions", "blobs"} {
		for name, damage := range map[string]func([]byte) []byte{
			"truncated": func(data []byte) []byte { return data[:len(data)/2] },
			"flipped":   func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
		} {
			for path, data := range readTree(t, cacheDir) {
				if strings.Contains(path, kind) && runtimeOnly[path] == nil && len(data) > 0 {
					rewrite(t, filepath.Join(cacheDir, path), damage(data))
				}
			}
			dir := t.TempDir()
			if r := attempt(t, host.Options{Model: model, Output: dir}); r.Compiled != 1 || len(r.warnings) != 1 {
				t.Errorf("%s %s: %d compiles, %q %s", name, kind, r.Compiled, r.warnings, r.Error)
			}
			wantFiles(t, dir, want)
			wantHit(t, model, dir)
		}
	}
}

// A volume is a folder that can be made full or read-only, for root too.
type volume interface {
	// refuse makes writes fail with ENOSPC or EROFS, until restore is called.
	refuse(t *testing.T, dir string, errno syscall.Errno) (restore func())
}

// A simulated volume serves where a process cannot have mounts of its own, as in most containers.
type simulated struct{}

func (simulated) refuse(_ *testing.T, dir string, errno syscall.Errno) func() {
	refused := map[syscall.Errno]string{syscall.ENOSPC: "write", syscall.EROFS: "open rename remove chtimes"}[errno]
	return disk.Intercept(disk.Hooks{Before: func(op, path string) error {
		if strings.HasPrefix(path, dir) && strings.Contains(refused, op) {
			return errno
		}
		return nil
	}})
}

// A mounted volume is a small file system that only this process sees.
type mounted struct{}

func (mounted) refuse(t *testing.T, dir string, errno syscall.Errno) func() {
	if errno == syscall.EROFS {
		succeed(t, nil, "mount", "-o", "remount,bind,ro", dir)
		return func() { succeed(t, nil, "mount", "-o", "remount,bind,rw", dir) }
	}
	filler := filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); err == nil {
		t.Fatal("the disk is not full")
	}
	return func() { must(t, os.Remove(filler)) }
}

func TestFullAndReadOnlyDisks(t *testing.T) {
	if home := os.Getenv(childEnv); home != "" {
		checkRefusingDisks(t, home, mounted{})
		return
	}
	home := t.TempDir()
	writeTree(t, filepath.Join(home, "want"), coldFiles(t, newNetwork(2, "Abs").save(t, home)))
	writeTree(t, filepath.Join(home, "seed"), runtimeOnly)
	for _, dir := range []string{"cache", "out"} {
		must(t, os.Mkdir(filepath.Join(home, dir), 0o700))
	}
	private := []string{
		testenv.Tool(t, "unshare"), "--map-root-user", "--mount", "sh", "-ec",
		`for dir in cache out; do mount -t tmpfs -o size=4m tmpfs "$0/$dir"; done; exec "$@"`, home,
	}
	if r := execute(t, nil, append(private, "true")...); r.status != 0 {
		t.Log("simulating the disks, because", r.stderr)
		checkRefusingDisks(t, home, simulated{})
	} else if r := execute(t, nil, append(private, inChild(t, home)...)...); r.status != 0 {
		t.Fatal(r.stdout, r.stderr)
	}
}

func checkRefusingDisks(t *testing.T, home string, v volume) {
	cacheDir, dir, model := filepath.Join(home, "cache"), filepath.Join(home, "out"), filepath.Join(home, "model.onnx")
	t.Setenv("MODELC_CACHE_DIR", writeTree(t, cacheDir, readTree(t, filepath.Join(home, "seed"))))
	want, errnos := readTree(t, filepath.Join(home, "want")), []syscall.Errno{syscall.ENOSPC, syscall.EROFS}

	// Such a cache costs a warning, and still gives what it has.
	for _, compiles := range []int{1, 0} {
		for _, errno := range errnos {
			restore, out := v.refuse(t, cacheDir, errno), t.TempDir()
			r := attempt(t, host.Options{Model: model, Output: out})
			restore()
			if r.Compiled != compiles || len(r.warnings) != 1 || !strings.Contains(r.warnings[0], errno.Error()) {
				t.Errorf("with %v in the cache: %d compiles, %q %s", errno, r.Compiled, r.warnings, r.Error)
			}
			wantFiles(t, out, want)
		}
		rebuild(t, model, t.TempDir())
	}

	// Such an output folder fails the build, whether it has to write weights or only a library, and stays as it was.
	for _, old := range []network{newNetwork(1, "Abs"), newNetwork(2, "Neg")} {
		rebuild(t, old.save(t, t.TempDir()), dir)
		before := readTree(t, dir)
		for _, errno := range errnos {
			restore := v.refuse(t, dir, errno)
			r := attempt(t, host.Options{Model: model, Output: dir})
			restore()
			if !strings.Contains(r.Error, errno.Error()) {
				t.Errorf("with %v in the output: got %q", errno, r.Error)
			}
			must(t, os.RemoveAll(filepath.Join(dir, ".modelc-pending")))
			wantFiles(t, dir, before)
		}
		rebuild(t, model, dir)
		wantFiles(t, dir, want)
		wantHit(t, model, dir)
	}
}
