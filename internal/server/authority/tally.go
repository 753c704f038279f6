package authority

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// ackPoll is how soon an acknowledgement at another replica is seen.
const ackPoll = 10 * time.Millisecond

// tally is a replica's one view of the acknowledgements, for all stops that wait.
//
// A sync commits its row before it reads the log, and a landing's first count
// reads the rows after the entry's commit. So a lease that lacks the entry belongs
// to one of these rows, and began before the landing did: once each has acknowledged,
// or outlasted its lease from then, the stop is final.
type tally struct {
	changed chan struct{} // a landing has begun, or a process has synced

	mu      sync.Mutex
	arrived []*landing
	// followed counts, by stop, the unfinished landings that will confirm it.
	followed map[uint64]int
}

// keepTally counts until ctx ends. A failed count fails every landing: unsure means no.
func (a *Authority) keepTally(ctx context.Context) {
	var open []*landing
	for {
		var poll <-chan time.Time
		if len(open) > 0 {
			poll = time.After(max(ackPoll, time.Since(open[len(open)-1].began)/20))
		}
		select {
		case <-a.tally.changed:
		case <-poll:
		case <-ctx.Done():
			return
		}
		if open = append(open, a.tally.takeArrived()...); len(open) == 0 {
			continue
		}
		rows, err := a.readInstances(ctx)
		latest := make(map[[2]string]store.Instance, len(rows))
		for _, row := range rows {
			latest[instanceKey(row)] = row
		}
		open = slices.DeleteFunc(open, func(l *landing) bool {
			if err == nil && !a.count(l, rows, latest) {
				return false
			}
			l.counted <- err
			return true
		})
	}
}

func (a *Authority) readInstances(ctx context.Context) ([]store.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, sharedTimeout)
	defer cancel()
	r := a.Store.Read(ctx)
	rows, err := r.Instances()
	if err == nil { // last, in case they came from a database that has lost the stop
		_, err = a.trusted(r)
	}
	return rows, err
}

// count brings a landing up to the rows, and reports whether its stop is final.
func (a *Authority) count(l *landing, rows []store.Instance, latest map[[2]string]store.Instance) bool {
	if !l.listed {
		l.listed, l.waiting = true, Concerned(l.stop, rows)
	}
	elapsed := time.Since(l.began)
	l.waiting = slices.DeleteFunc(l.waiting, func(was store.Instance) bool {
		now, present := latest[instanceKey(was)]
		acknowledged := present && now.Has(l.generation, max(l.stop.Number, l.also[was.Audience]))
		if present && !acknowledged && elapsed < a.Outlasted(was) {
			return false
		}
		if Predates(was, l.stop) {
			millis := float64((l.late + elapsed).Microseconds()) / 1000
			l.verifiers = append(l.verifiers, api.Confirmation{Verifier: was.Name, Instance: was.ID, Acknowledged: acknowledged, Millis: millis})
		}
		return true
	})
	if len(l.waiting) > 0 {
		return false
	}
	slices.SortFunc(l.verifiers, func(x, y api.Confirmation) int {
		return cmp.Or(cmp.Compare(x.Verifier, y.Verifier), cmp.Compare(x.Instance, y.Instance))
	})
	return true
}

// Outlasted is an instance's lease, and a tenth for clocks that run unevenly.
func (a *Authority) Outlasted(i store.Instance) time.Duration {
	if i.Verifier == store.Unknown {
		i.LeaseMS = max(i.LeaseMS, a.Lease.Milliseconds())
	}
	return time.Duration(i.LeaseMS) * time.Millisecond * 11 / 10
}

func instanceKey(i store.Instance) [2]string { return [2]string{i.Verifier, i.ID} }

// follow has a landing counted, until forget is called.
func (t *tally) follow(l *landing) (forget func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.arrived = append(t.arrived, l)
	if nudge(t.changed); l.confirm == nil {
		return func() {}
	}
	t.followed[l.stop.Number]++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.followed[l.stop.Number]--; t.followed[l.stop.Number] == 0 {
			delete(t.followed, l.stop.Number)
		}
	}
}

func (t *tally) follows(stop uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.followed[stop] > 0
}

func (t *tally) takeArrived() []*landing {
	t.mu.Lock()
	defer t.mu.Unlock()
	arrived := t.arrived
	t.arrived = nil
	return arrived
}
