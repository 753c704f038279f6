package authority

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

const (
	// adoptAfter leaves the usual stop to the replica that made it.
	adoptAfter = time.Second
	// maxAdopted bounds the unconfirmed stops that are looked at each second.
	maxAdopted = 5000
)

var errClosed = errors.New("the authority is shutting down")

// landing is the wait until no verifier can admit what a committed stop kills.
// It goes on if its caller hangs up.
type landing struct {
	generation uint64
	stop       store.Stop
	// also holds, by a process's audience, a later stop that it must acknowledge too.
	also map[string]uint64
	// confirm, if set, records the outcome.
	confirm func(context.Context, *landing) error
	began   time.Time     // after the commit
	late    time.Duration // how long after, if it was adopted

	// The tally's, until it sends on counted.
	listed    bool
	waiting   []store.Instance
	verifiers []api.Confirmation
	counted   chan error

	done chan struct{}
	err  error
}

// landAll waits until every stop up to a commit is final. A change may have found
// a chain closed already, and added no stop of its own.
func (a *Authority) landAll(ctx context.Context, committed store.State) ([]api.Confirmation, error) {
	if err := a.publishCommit(ctx, committed); err != nil {
		return nil, err
	}
	last := store.Stop{Entry: revocation.Entry{Number: a.cache.newestForAll()}}
	return a.beginLanding(&landing{generation: committed.Generation, stop: last, also: a.cache.newestOfEach(), confirm: a.confirmAlone}).wait(ctx)
}

// publishCommit brings the cache up to a commit, which wakes the syncs that it
// concerns. From then on, to lose it suspends the authority.
func (a *Authority) publishCommit(ctx context.Context, committed store.State) error {
	r := a.Store.Read(ctx)
	v, err := a.trusted(r)
	if err != nil {
		return err
	}
	kept, err := holds(r, v.State, headOf(committed))
	if err == nil && (!kept || v.Generation != committed.Generation) {
		return api.Unavailable.Errorf("the database has lost the stop").WithHint("try again")
	}
	return err
}

func (a *Authority) beginLanding(l *landing) *landing {
	l.began, l.counted, l.done = time.Now(), make(chan error, 1), make(chan struct{})
	forget := a.tally.follow(l)
	a.running.Go(func() {
		defer close(l.done)
		defer forget()
		select {
		case l.err = <-l.counted:
		case <-a.upkeep.Done():
			l.err = errClosed
		}
		if l.err != nil || l.confirm == nil {
			return
		}
		// The stop has landed all the same, and adopt will try again.
		if err := l.confirm(a.upkeep, l); err != nil && a.upkeep.Err() == nil {
			a.Log.Error("cannot record who confirmed a stop", "stop", l.stop.Number, "error", err)
		}
	})
	return l
}

func (l *landing) wait(ctx context.Context) ([]api.Confirmation, error) {
	select {
	case <-l.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.err != nil {
		return nil, l.err
	}
	return l.verifiers, nil
}

// confirmAlone is for an operator's stop, which does not queue behind closes.
func (a *Authority) confirmAlone(ctx context.Context, l *landing) error {
	ctx, cancel := context.WithTimeout(ctx, sharedTimeout)
	defer cancel()
	return a.confirm(ctx, []*landing{l})
}

// confirm records how stops became final, unless that is on record.
func (a *Authority) confirm(ctx context.Context, landed []*landing) error {
	numbers := make([]uint64, len(landed))
	for i, l := range landed {
		numbers[i] = l.stop.Number
	}
	return a.Store.Control(ctx, func(tx *store.Tx) error {
		unconfirmed, err := tx.RemoveLandings(numbers)
		if err != nil {
			return err
		}
		var events []event.Event
		for _, number := range unconfirmed {
			confirmation := event.Confirmation{Stop: number, Verifiers: landed[slices.Index(numbers, number)].verifiers}
			events = append(events, a.NewEvent(Requester{}, event.Event{Confirmation: &confirmation}))
		}
		return tx.Record(events...)
	})
}

// adopt sees to the stops that are still unconfirmed, in case the replica that
// made them has died. Whoever finishes first records the outcome.
func (a *Authority) adopt(ctx context.Context) error {
	r := a.Store.Read(ctx)
	stops, err := r.Landings(maxAdopted)
	if err != nil || len(stops) == 0 {
		return err
	}
	v, err := a.trusted(r)
	for _, s := range stops {
		if late := a.Now().Sub(store.Time(s.CreatedMS)); err == nil && late.Abs() > adoptAfter && !a.tally.follows(s.Number) {
			a.beginLanding(&landing{generation: v.Generation, stop: s, late: max(late, 0), confirm: a.confirmTogether})
		}
	}
	return err
}
