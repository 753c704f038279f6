package stop

import (
	"context"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/mandat/mandat/revocation"
)

// sweepEvery spaces out the walks over the whole set, which block admission.
const sweepEvery = time.Minute

// maxAbsence is a token's life in seconds. The authority hands out an entry for
// longer, so a replica that was away for less has missed none.
const maxAbsence = 300

// Replica is a verifier's copy of the log under a lease. Entries are applied
// under the lock that Check takes, so once Apply returns, no chain that they
// kill is admitted. It is safe for concurrent use.
type Replica struct {
	now func() time.Time

	mu      sync.RWMutex
	set     *Set
	renewed time.Time
	lease   time.Duration
	swept   time.Time
	moved   bool
	closed  bool

	callsMu sync.Mutex
	calls   map[*call]struct{}
	// admitted holds the chains that somebody may still ask to watch.
	admittedMu sync.Mutex
	admitted   []weak.Pointer[Chain]
}

// call is an admitted call that may still be running.
type call struct {
	ctx    context.Context
	chain  *Chain
	ends   time.Time
	cancel context.CancelCauseFunc
}

// New returns a replica without a lease, which admits nothing.
func New(now func() time.Time) *Replica {
	return &Replica{now: now, set: NewSet(0), calls: map[*call]struct{}{}}
}

// Update is what one sync with the authority brought.
type Update struct {
	Generation uint64
	Entries    []revocation.Entry
	Compacted  int64
	// Lease runs from Asked, the local time at which the sync was sent. It is
	// zero while more entries are to come.
	Asked time.Time
	Lease time.Duration
	// Moved ends the lease, since its URL may now be another verifier's.
	Moved bool
}

// Apply takes in a sync. A higher generation starts from nothing.
func (r *Replica) Apply(u Update) {
	r.mu.Lock()
	changed := len(u.Entries) > 0
	if u.Generation > r.set.generation {
		r.set, r.lease, changed = NewSet(u.Generation), 0, true
	}
	if u.Generation == r.set.generation {
		r.set.Add(u.Entries...)
		if u.Compacted-r.set.compacted > maxAbsence {
			r.settle(func(*Chain) error { return ErrStale }, u.Compacted)
		}
		r.set.Compact(u.Compacted)
		if r.moved = u.Moved; u.Moved {
			r.lease, changed = 0, true
		} else if u.Lease > 0 {
			r.renewed, r.lease = u.Asked, u.Lease
		}
	}
	if u.Asked.Sub(r.swept) > sweepEvery {
		r.settle(r.set.match, r.set.compacted)
		r.set.Sweep()
		r.swept = u.Asked
	}
	r.mu.Unlock()
	if changed {
		r.CancelStopped()
	}
}

// Add takes in an entry from the stream. It can stop chains, but extends no
// lease, and another generation's entries wait for a sync.
func (r *Replica) Add(generation uint64, entry revocation.Entry) {
	r.mu.Lock()
	if generation == r.set.generation {
		r.set.Add(entry)
	}
	r.mu.Unlock()
	r.CancelStopped()
}

// Close gives up the lease for good.
func (r *Replica) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.CancelStopped()
}

// Check returns nil if the chain is not stopped and the lease is current.
func (r *Replica) Check(c *Chain) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if err := r.set.Check(c); err != nil {
		return err
	}
	if !c.tracked.Load() && !c.tracked.Swap(true) {
		r.admittedMu.Lock()
		r.admitted = append(r.admitted, weak.Make(c))
		r.admittedMu.Unlock()
	}
	return r.checkLease()
}

// settle notes on the chains that had expired by a time what stands against them.
// An entry is kept only for a token's life, but a watch may begin long after that.
// It needs exclusive access.
func (r *Replica) settle(judge func(*Chain) error, expiredBy int64) {
	r.admitted = slices.DeleteFunc(r.admitted, func(held weak.Pointer[Chain]) bool {
		c := held.Value()
		if c == nil || c.expires > expiredBy {
			return c == nil
		}
		err := judge(c)
		return err != nil && c.over.CompareAndSwap(nil, &err)
	})
}

func (r *Replica) checkLease() error {
	if r.moved {
		return ErrMoved
	}
	if r.closed || r.age() >= r.lease {
		return ErrStale
	}
	return nil
}

// age is the larger of monotonic and wall time since the lease began, because
// the monotonic clock stands still while a machine sleeps.
func (r *Replica) age() time.Duration {
	now := r.now()
	return max(now.Sub(r.renewed), now.Round(0).Sub(r.renewed.Round(0)), 0)
}

// Status describes a replica at one moment.
type Status struct {
	Current  bool
	LeaseAge time.Duration
	Stops    int
}

// Status reports on the lease and the set.
func (r *Replica) Status() Status {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return Status{Current: r.checkLease() == nil, LeaseAge: r.age(), Stops: r.set.Len()}
}

// KeyRevoked reports whether a signing key has been revoked.
func (r *Replica) KeyRevoked(keyID string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.set.KeyRevoked(keyID)
}

// Watch returns a context that ends with parent, and also when the chain is
// stopped, its delegation ends or the lease runs out. The cause says which.
func (r *Replica) Watch(parent context.Context, c *Chain, ends time.Time) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	running := &call{ctx, c, ends, cancel}
	r.callsMu.Lock()
	r.calls[running] = struct{}{}
	r.callsMu.Unlock()
	// An entry may have arrived between the admission and now.
	r.cancelIfStopped(running)
	return ctx
}

// CancelStopped ends the watched calls that may no longer run, and forgets
// those that are over. New entries trigger it; the passing of time needs a
// caller with a ticker.
func (r *Replica) CancelStopped() {
	r.callsMu.Lock()
	defer r.callsMu.Unlock()
	for running := range r.calls {
		if running.ctx.Err() == nil {
			r.cancelIfStopped(running)
		}
		if running.ctx.Err() != nil {
			delete(r.calls, running)
		}
	}
}

// cancelIfStopped lets a call outlive its token, but not its delegation.
func (r *Replica) cancelIfStopped(c *call) {
	r.mu.RLock()
	err := r.set.match(c.chain)
	if err == nil {
		err = r.checkLease()
	}
	if err == nil && (!r.now().Before(c.ends) || c.ends.Unix() <= r.set.compacted) {
		err = ErrEnded
	}
	if over := c.chain.over.Load(); err == nil && over != nil {
		err = *over
	}
	r.mu.RUnlock()
	if err != nil {
		c.cancel(err)
	}
}
