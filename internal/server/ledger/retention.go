package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
)

// Prune removes the entries from before a time, and the delegations that had
// ended by then and that nothing kept refers to. It keeps every hash, every
// enrolment, the revocation log and what a collector is yet to get. It records what it removed.
func (l *Ledger) Prune(ctx context.Context, before, now time.Time) error {
	// A queued event may need a delegation.
	if err := l.CatchUp(ctx); err != nil {
		return err
	}
	r := l.store.Read(ctx)
	if _, err := l.sweep(ctx, r.Old, before, now); err != nil {
		return err
	}
	if _, err := l.sweep(ctx, r.OldPacked, before, now); err != nil {
		return err
	}
	// Each sweep takes leaves, and so may leave their parents as leaves.
	for again := true; again; {
		var err error
		if again, err = l.sweep(ctx, r.Unneeded, before, now); err != nil {
			return err
		}
	}
	for forgotten := int64(runLength); forgotten == runLength; {
		err := l.store.Background(ctx, func(tx *store.Tx) (err error) {
			forgotten, err = tx.ForgetBatches(before.UnixMilli(), runLength)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sweep removes all that find returns, and reports whether there was any.
func (l *Ledger) sweep(ctx context.Context, find func(fromMS, beforeMS int64, limit int) ([]store.Entry, error), before, now time.Time) (bool, error) {
	unsent, err := l.store.Read(ctx).FirstUnsent(now)
	if err != nil {
		return false, err
	}
	for fromMS, found := int64(0), false; ; found = true {
		old, err := find(fromMS, before.UnixMilli(), runLength)
		old = slices.DeleteFunc(old, func(e store.Entry) bool { return e.Position >= unsent })
		if err != nil || len(old) == 0 {
			return found, err
		}
		for _, turn := range store.InTurns(old) {
			if err := l.store.Background(ctx, func(tx *store.Tx) error { return remove(tx, turn, before, now) }); err != nil {
				return found, err
			}
		}
		fromMS = old[0].TimeMS
	}
}

func remove(tx *store.Tx, old []store.Entry, before, now time.Time) error {
	positions := make([]int64, len(old))
	for i, e := range old {
		positions[i] = e.Position
	}
	removed, err := tx.RemoveEntries(positions)
	if err != nil || len(removed) == 0 { // another replica was first
		return err
	}
	removal := event.Removal{Before: before.UTC(), Ranges: store.Runs(removed)}
	for _, e := range old {
		if e.Delegation != "" {
			if err := tx.RemoveDelegation(e.Delegation); err != nil {
				return err
			}
		}
	}
	return tx.Record(event.Event{Time: now.UTC().Truncate(time.Millisecond), Removal: &removal})
}
