package remote

import (
	"sync"
	"time"
)

// patience is a time limit that runs down only while somebody waits, and no faster when several do. A limit for
// each request would let a slow server delay a build by a multiple of it, and a deadline would count compiles too.
type patience struct {
	exhausted func() // must end all waiting

	mu      sync.Mutex
	left    time.Duration // as of since, if there are waiters
	since   time.Time
	waiters int
	timer   *time.Timer
}

// spend counts the time that wait takes.
func (p *patience) spend(wait func()) {
	p.mu.Lock()
	if p.waiters++; p.waiters == 1 {
		p.since, p.timer = time.Now(), time.AfterFunc(p.left, p.exhausted)
	}
	p.mu.Unlock()

	wait()

	p.mu.Lock()
	if p.waiters--; p.waiters == 0 {
		p.timer.Stop()
		p.left -= time.Since(p.since)
	}
	p.mu.Unlock()
}
