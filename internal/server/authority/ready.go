package authority

import (
	"context"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

const (
	// probeEvery bounds the writes that asking can cause, since anyone may ask.
	probeEvery = time.Second
	// probePatience is far above a commit's usual time.
	probePatience = 2 * time.Second
)

// probe is one trial of whether the database can commit. A full disk, or a
// synchronous standby that is down, leaves it able to read.
type probe struct {
	began time.Time
	done  chan struct{}
	err   error
}

// prober shares the latest probe among all who ask.
type prober struct {
	mu   sync.Mutex
	last *probe
}

// Ready returns nil if this replica can issue tokens and leases.
func (a *Authority) Ready(ctx context.Context) error {
	if err := a.Trusted(ctx); err != nil {
		return err
	}
	return a.CanCommit(ctx)
}

// Trusted returns nil unless the database is out of reach or the authority suspended.
func (a *Authority) Trusted(ctx context.Context) error {
	_, err := a.trusted(a.Store.Read(ctx))
	return err
}

// CanCommit returns nil if a small write has just been committed.
func (a *Authority) CanCommit(ctx context.Context) error {
	p := a.latestProbe()
	patience := time.NewTimer(time.Until(p.began.Add(probePatience)))
	defer patience.Stop()
	select {
	case <-p.done:
	case <-patience.C:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !isClosed(p.done) || p.err != nil {
		return api.Unavailable.Errorf("the database cannot commit").WithHint("check its disk, and any synchronous standby")
	}
	return nil
}

func (a *Authority) latestProbe() *probe {
	a.prober.mu.Lock()
	defer a.prober.mu.Unlock()
	last := a.prober.last
	if last != nil && (!isClosed(last.done) || time.Since(last.began) < probeEvery) {
		return last
	}
	p := &probe{began: time.Now(), done: make(chan struct{})}
	a.prober.last = p
	a.running.Go(func() {
		defer close(p.done)
		ctx, cancel := context.WithTimeout(a.upkeep, probePatience)
		defer cancel()
		p.err = a.Store.Control(ctx, func(tx *store.Tx) error { return tx.Touch(a.Now()) })
		if p.err != nil && (last == nil || last.err == nil) && a.upkeep.Err() == nil {
			a.Log.Error("the database cannot commit", "error", p.err)
		}
	})
	return p
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
