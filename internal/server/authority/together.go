package authority

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
)

// signing is a request for a token that reads a few rows, and stores at most a delegation.
// Those that wait at once share a transaction, with the same few statements for all of them.
type signing struct {
	by      Requester
	footing store.Footing
	// grantBytes is the length of the token's grant.
	grantBytes int
	// sign checks and signs, as act's function does. It may be called twice.
	sign func(store.Reader, view, time.Time) (*birth, error)

	ctx     context.Context
	refusal error
}

// signingPatience is the most that a crowd's tokens wait, to share a commit with more.
const signingPatience = 20 * time.Millisecond

var errApart = errors.New("a batch was undone")

// signTogether is act for a signing. Its token may leave only if this returns nil.
func (a *Authority) signTogether(ctx context.Context, s signing) error {
	s.ctx = ctx
	err := errApart
	if s.grantBytes < a.Limits.TokenBytes { // a longer one takes milliseconds, which others need not wait for
		err = a.signings.Do(ctx, "", &s)
	}
	if errors.Is(err, errApart) {
		err = a.signAll(ctx, []*signing{&s})
	}
	return cmp.Or(err, s.refusal)
}

// signBatch outlasts a caller that hangs up, unless it is the only one.
func (a *Authority) signBatch(batch []*signing) error {
	ctx := context.WithoutCancel(batch[0].ctx)
	if len(batch) == 1 {
		ctx = batch[0].ctx
	}
	ctx, cancel := context.WithTimeout(ctx, sharedTimeout)
	defer cancel()
	return a.signAll(ctx, batch)
}

// signAll stores nothing of a request that it refuses, and uses up none of its ids. A write that
// fails, as for a replay, undoes them all. Each then tries alone, so that only its cause fails.
func (a *Authority) signAll(ctx context.Context, batch []*signing) error {
	return a.act(ctx, Requester{}, func(tx *store.Tx, v view, now time.Time) error {
		err := a.signEach(tx, v, now, batch)
		if err != nil && len(batch) > 1 {
			return errApart
		}
		return err
	})
}

func (a *Authority) signEach(tx *store.Tx, v view, now time.Time, batch []*signing) error {
	footings := make([]store.Footing, len(batch))
	for i, s := range batch {
		footings[i] = s.footing
	}
	r, err := tx.Foresee(footings)
	if err != nil {
		return err
	}
	var (
		all    Requester
		rows   []store.Delegation
		events []event.Event
	)
	for _, s := range batch {
		var born *birth
		if s.refusal = s.ctx.Err(); s.refusal == nil {
			born, s.refusal = s.sign(r, v, now)
		}
		if s.refusal != nil {
			continue
		}
		if all.Spent = append(all.Spent, s.by.Spent...); born != nil {
			rows, events = append(rows, born.row), append(events, born.event)
		}
	}
	if err := all.spend(tx); err != nil {
		return err
	}
	if err := tx.AddDelegation(rows...); err != nil {
		return err
	}
	return tx.Record(events...)
}
