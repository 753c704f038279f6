package authority

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// ackPoll is how soon an acknowledgement at another replica is seen.
const ackPoll = 10 * time.Millisecond

// land publishes a committed entry and waits until no verifier can admit what
// it kills.
//
// A sync commits its row before it reads the log, and land reads the rows after
// the entry's commit. So a lease that lacks the entry belongs to one of these
// rows and began before now: once each has acknowledged, or outlasted its lease
// from now, the stop is final.
func (a *Authority) land(ctx context.Context, number uint64, record bool) ([]api.Confirmation, error) {
	start, r := time.Now(), a.Store.Read(ctx)
	v, err := a.trusted(r) // wakes the held syncs and the publisher
	if err != nil {
		return nil, err
	}
	var done []api.Confirmation
	var waiting []store.Instance
	for first := true; ; first = false {
		synced := a.synced.next()
		rows, err := r.Instances()
		if err != nil {
			return nil, err
		}
		if first {
			waiting = rows
		}
		latest, elapsed := byInstance(rows), time.Since(start)
		waiting = slices.DeleteFunc(waiting, func(was store.Instance) bool {
			now, present := latest[instanceKey(was)]
			acknowledged := present && now.Has(v.Generation, number)
			if present && !acknowledged && elapsed < a.Outlasted(was) {
				return false
			}
			done = append(done, api.Confirmation{
				Verifier: was.Name, Instance: was.ID, Acknowledged: acknowledged, Millis: float64(elapsed.Microseconds()) / 1000,
			})
			return true
		})
		if len(waiting) == 0 {
			break
		}
		select {
		case <-synced:
		case <-time.After(max(ackPoll, elapsed/20)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	slices.SortFunc(done, func(x, y api.Confirmation) int {
		return cmp.Or(cmp.Compare(x.Verifier, y.Verifier), cmp.Compare(x.Instance, y.Instance))
	})
	if record {
		a.recordLanding(ctx, number, done)
	}
	return done, nil
}

// recordLanding only logs a failure: the stop has landed all the same.
func (a *Authority) recordLanding(ctx context.Context, number uint64, verifiers []api.Confirmation) {
	err := a.Store.Control(ctx, func(tx *store.Tx) error {
		return a.Record(tx, Requester{}, event.Event{Confirmation: &event.Confirmation{Stop: number, Verifiers: verifiers}})
	})
	if err != nil {
		a.Log.Error("cannot record who confirmed a stop", "stop", number, "error", err)
	}
}

// Outlasted is an instance's lease, and a tenth for clocks that run unevenly.
func (a *Authority) Outlasted(i store.Instance) time.Duration {
	if i.Verifier == store.Unknown {
		i.LeaseMS = max(i.LeaseMS, a.Lease.Milliseconds())
	}
	return time.Duration(i.LeaseMS) * time.Millisecond * 11 / 10
}

func instanceKey(i store.Instance) [2]string { return [2]string{i.Verifier, i.ID} }

func byInstance(rows []store.Instance) map[[2]string]store.Instance {
	keyed := make(map[[2]string]store.Instance, len(rows))
	for _, row := range rows {
		keyed[instanceKey(row)] = row
	}
	return keyed
}

// newJanitor returns upkeep that removes the rows whose lease has surely ended.
// It times each row's silence on its own monotonic clock, and so compares no
// two machines' clocks.
func (a *Authority) newJanitor() func(context.Context) error {
	since := map[store.Instance]time.Time{}
	return func(ctx context.Context) error {
		rows, err := a.Store.Read(ctx).Instances()
		if err != nil {
			return err
		}
		before := since
		since = make(map[store.Instance]time.Time, len(rows))
		for _, row := range rows {
			if since[row] = before[row]; since[row].IsZero() {
				since[row] = time.Now()
			}
		}
		for _, row := range rows {
			if time.Since(since[row]) > a.Outlasted(row) {
				if err := a.Store.Control(ctx, func(tx *store.Tx) error { return tx.RemoveSilent(row) }); err != nil {
					return err
				}
			}
		}
		return nil
	}
}
