package authority

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxPause is above a stop's usual time. One that takes longer is waiting out a
	// lease, and closes need not wait with it.
	maxPause = 250 * time.Millisecond
	// A script's stream of stops leaves closes at least half the time.
	pausesASecond, pausesAtOnce = 2, 10
)

// precedence pauses closes during an operator's stop, which then has the
// processor, the database and the verifiers to itself.
type precedence struct {
	pauses *rate.Limiter
	latest atomic.Value // the last pause's end, a <-chan struct{}
}

func newPrecedence() *precedence {
	return &precedence{pauses: rate.NewLimiter(pausesASecond, pausesAtOnce)}
}

// pause lasts until resume, or for maxPause.
func (p *precedence) pause() (resume func()) {
	if !p.pauses.Allow() {
		return func() {}
	}
	paused, resume := context.WithTimeout(context.Background(), maxPause)
	p.latest.Store(paused.Done())
	return resume
}

// yield waits out a pause.
func (p *precedence) yield() {
	if ends, ok := p.latest.Load().(<-chan struct{}); ok {
		<-ends
	}
}
