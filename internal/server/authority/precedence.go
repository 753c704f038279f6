package authority

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mandat/mandat/internal/server/batch"
	"github.com/mandat/mandat/internal/server/store"
)

const (
	// maxPause is above a stop's usual time. One that takes longer is waiting out a
	// lease, and closes need not wait with it.
	maxPause = 250 * time.Millisecond
	// A script's stream of stops leaves closes at least half the time.
	pausesASecond, pausesAtOnce = 2, 10
)

// precedence gives an operator's stop the processor, the database and the verifiers
// to itself. Closes pause until it is final. Held syncs pause until it is committed,
// so that they bring it with the closes before it, and not in a round after theirs.
type precedence struct {
	pauses *rate.Limiter
	latest atomic.Pointer[pause]
}

type pause struct{ committed, final <-chan struct{} }

// begin starts a pause, each part of which ends when its function is called, or in time.
func (p *precedence) begin(lease time.Duration) (committed, final func()) {
	if !p.pauses.Allow() {
		return func() {}, func() {}
	}
	landing, final := context.WithTimeout(context.Background(), maxPause)
	committing, committed := context.WithTimeout(landing, lease/10)
	p.latest.Store(&pause{committing.Done(), landing.Done()})
	return committed, final
}

func (p *precedence) awaitCommit() {
	if last := p.latest.Load(); last != nil {
		<-last.committed
	}
}

// YieldToOperators waits out the pause of closes, if there is one.
func (a *Authority) YieldToOperators() {
	if last := a.operators.latest.Load(); last != nil {
		<-last.final
	}
}

// inBatches returns the way to have work done for one item. Its batches yield to operators.
func inBatches[T any](a *Authority, work func(context.Context, []T) error) func(context.Context, T) error {
	batches := batch.New(store.MaxBatch, 0, func(items []T) error {
		a.YieldToOperators()
		ctx, cancel := context.WithTimeout(a.upkeep, sharedTimeout)
		defer cancel()
		return work(ctx, items)
	})
	return func(ctx context.Context, item T) error { return batches.Do(ctx, "", item) }
}
