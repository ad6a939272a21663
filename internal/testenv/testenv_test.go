package testenv

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// An ending records how a test was ended.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Fatalf(format string, args ...any) { e.end("failed: "+format, args) }
func (e *ending) Skipf(format string, args ...any)  { e.end("skipped: "+format, args) }

func (e *ending) end(format string, args []any) {
	e.how = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMissingToolSkipsExceptInCI(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for ci, want := range map[string]string{"": "skipped: clang is not on PATH", "true": "failed: clang is not on PATH"} {
		t.Setenv("CI", ci)
		e, done := &ending{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			Tool(e, "clang")
		}()
		<-done
		if !strings.HasPrefix(e.how, want) {
			t.Errorf("CI=%s: got %q, want %q", ci, e.how, want)
		}
	}
}
