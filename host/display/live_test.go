package display

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"modelc.dev/modelc/host"
)

func TestLiveAddsNoTimeAndKeepsWarnings(t *testing.T) {
	for _, compile := range []time.Duration{liveDelay / 2, 10 * liveDelay} {
		synctest.Test(t, func(t *testing.T) { // which also fails if a goroutine is left
			var results, terminal bytes.Buffer
			began := time.Now()
			show := Live(&results, &terminal)
			show(host.Compiling{Total: 1, Label: "neg"})
			time.Sleep(compile)
			show(host.Warning{Text: "beware"})
			show(host.Compiled{Done: 1, Total: 1, Label: "neg"})
			show(host.Summary{OK: true, Library: "libm.so"})
			if waited := time.Since(began) - compile; waited != 0 {
				t.Errorf("the display waited %v", waited)
			}
			if drew := strings.Contains(terminal.String(), "\x1b["); drew != (compile > liveDelay) {
				t.Errorf("a compile of %v left %q", compile, &terminal)
			}
			if !strings.HasSuffix(terminal.String(), "modelc: warning: beware\n") || !strings.HasPrefix(results.String(), "Built libm.so") {
				t.Errorf("got %q and %q", &terminal, &results)
			}
		})
	}
}
