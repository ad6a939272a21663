package display

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"modelc.dev/modelc/host"
)

const (
	// liveDelay keeps a rebuild from drawing at all. Under about a fifth of a second a bar is only a flicker.
	liveDelay   = 200 * time.Millisecond
	liveRefresh = 80 * time.Millisecond
	barWidth    = 24
)

// Live returns a display for when progress is a terminal. It is Plain with one line, redrawn in place and gone at
// the end, instead of a line for each compile.
func Live(results, progress io.Writer) func(host.Event) {
	l := &live{terminal: progress, plain: Plain(results, progress), began: time.Now()}
	l.show()
	return l.handle
}

type live struct {
	terminal io.Writer
	plain    func(host.Event)
	began    time.Time
	hide     func() // returns once the line is erased

	mu          sync.Mutex // guards what follows
	phases      []string   // under way, as are labels
	labels      []string
	done, total int
}

func (l *live) handle(event host.Event) {
	if l.note(event) {
		return
	}
	l.hide()
	l.plain(event)
	if _, last := event.(host.Summary); !last {
		l.show()
	}
}

// note takes in an event that changes only the line, and reports whether it was one.
func (l *live) note(event host.Event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := event.(type) {
	case host.Phase:
		if e.Ended {
			l.phases = remove(l.phases, e.Name)
		} else {
			l.phases = append(l.phases, e.Name)
		}
	case host.Compiling:
		l.labels, l.total = append(l.labels, e.Label), e.Total
	case host.Compiled:
		if l.labels, l.done = remove(l.labels, e.Label), e.Done; e.Done == e.Total {
			l.done, l.total = 0, 0
		}
	default:
		return false
	}
	return true
}

func remove(list []string, item string) []string {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

// show starts to draw after liveDelay. Until then it costs one timer.
func (l *live) show() {
	hidden, erased := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(liveDelay, func() {
		defer close(erased)
		p := mpb.New(mpb.WithOutput(l.terminal), mpb.WithRefreshRate(liveRefresh))
		bar, err := p.Add(0, l.filler(),
			mpb.BarWidth(barWidth),
			mpb.PrependDecorators(decor.Spinner(nil), decor.Any(func(decor.Statistics) string {
				return fmt.Sprintf(" %.1f s", time.Since(l.began).Seconds())
			})),
			mpb.AppendDecorators(decor.Any(l.status)))
		<-hidden
		if err == nil {
			bar.Abort(true)
		}
		p.Wait()
		fmt.Fprint(l.terminal, "\r\x1b[K") // An echoed ^C has moved the line to the right of where it began.
	})
	l.hide = func() {
		if !timer.Stop() {
			close(hidden)
			<-erased
		}
	}
}

// filler draws a bar while there are compiles to count.
func (l *live) filler() mpb.BarFiller {
	bar := mpb.BarStyle().Build()
	return mpb.BarFillerFunc(func(w io.Writer, s decor.Statistics) error {
		l.mu.Lock()
		s.Current, s.Total = int64(l.done), int64(l.total)
		l.mu.Unlock()
		if s.Total == 0 {
			return nil
		}
		return bar.Fill(w, s)
	})
}

func (l *live) status(s decor.Statistics) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := strings.Join(slices.Compact(slices.Sorted(slices.Values(l.phases))), ", ")
	if l.total > 0 {
		text = fmt.Sprintf("%d/%d %s: %s", l.done, l.total, text, strings.Join(l.labels, "; "))
	}
	// The bar gets only the room that this leaves. The margin keeps an echoed ^C from wrapping the line.
	const margin = 6
	return fmt.Sprintf("%.*s", max(0, s.AvailableWidth-barWidth-margin), text)
}
