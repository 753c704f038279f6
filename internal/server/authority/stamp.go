package authority

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/mandat/mandat/internal/server/store"
)

// StampAll is Stamp for every stop so far.
func (a *Authority) StampAll(ctx context.Context) error { return a.Stamp(ctx, math.MaxInt64) }

// stampBriefly is StampAll for an operator, who would rather have an inexact list than wait long.
func (a *Authority) stampBriefly(ctx context.Context) error {
	briefly, cancel := context.WithTimeout(ctx, stampPatience)
	defer cancel()
	if err := a.StampAll(briefly); err != nil && briefly.Err() == nil {
		return err
	}
	return nil
}

// Stamp notes on each delegation the stop that halted it, up to a stop's number.
// It works in small transactions, since a tree can be large. Stamps serve lists
// and counts, and never admit a call.
func (a *Authority) Stamp(ctx context.Context, through uint64) error {
	r := a.Store.Read(ctx)
	state, err := r.State()
	if through = min(through, state.Head); err != nil || state.Stamped >= through {
		return err
	}
	if err := a.stamping.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.stamping.Release(1)
	for {
		if state, err = r.State(); err != nil || state.Stamped >= through {
			return err
		}
		stops, err := r.Stops(state.Stamped, through, math.MinInt64, stampBatch)
		if err != nil {
			return err
		}
		if err := a.stampSome(ctx, stops); err != nil {
			return err
		}
	}
}

// stampSome makes progress on the stops, in order.
func (a *Authority) stampSome(ctx context.Context, stops []store.Stop) error {
	const maxInMemory = 50_000
	if len(stops) == 0 {
		return errors.New("the revocation log has a gap")
	}
	type stamps struct {
		ids  []string
		stop uint64
	}
	var due []stamps
	var held int
	var complete uint64
	for _, stop := range stops {
		ids, err := a.Store.Read(ctx).Unstamped(stop, maxInMemory)
		if err != nil {
			return err
		}
		for some := range slices.Chunk(ids, stampBatch) {
			due = append(due, stamps{some, stop.Number})
		}
		if held += len(ids); held >= maxInMemory {
			break
		}
		complete = stop.Number
	}
	for last := false; !last; {
		err := a.Store.Control(ctx, func(tx *store.Tx) error {
			for count := 0; count < stampBatch && len(due) > 0; due = due[1:] {
				if err := tx.Stamp(due[0].ids, due[0].stop); err != nil {
					return err
				}
				count += len(due[0].ids)
			}
			if last = len(due) == 0; !last {
				return nil
			}
			return tx.SetStamped(complete)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
