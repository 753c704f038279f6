package authority

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mandat/mandat/internal/server/batch"
	"github.com/mandat/mandat/internal/server/store"
)

// A Sitting serves requests in turn within one transaction, which no stop can overlap.
type Sitting[T any] interface {
	// Serve must have changed nothing if it refuses. An error undoes the whole sitting.
	Serve(item T) (refusal, err error)
	// Save stores what is left to store of all that were served.
	Save() error
}

// A Crowd is [Authority.Act] for requests that share a transaction if they wait at once.
// They do not share their fate: a refusal, a replay or a hang-up is one request's own, and
// after any other failure before the commit each request is tried alone.
type Crowd[T any] struct {
	a       *Authority
	begin   func(*store.Tx, []T) (Sitting[T], error)
	batches *batch.Batcher[*member[T]]
}

type member[T any] struct {
	ctx     context.Context
	by      Requester
	item    T
	refusal error
}

var (
	errApart      = errors.New("a shared transaction was undone")
	errNoneServed = errors.New("every request was refused")
)

// NewCrowd returns a crowd whose items may each be in two sittings, of which the first is undone.
// For patience, see [batch.Batcher].
func NewCrowd[T any](a *Authority, patience time.Duration, begin func(*store.Tx, []T) (Sitting[T], error)) *Crowd[T] {
	c := &Crowd[T]{a: a, begin: begin}
	c.batches = batch.New(store.MaxBatch, patience, func(members []*member[T]) error {
		ctx, cancel := whileAnyWaits(members)
		defer cancel()
		return c.sit(ctx, members)
	})
	return c
}

// Join serves a request with others of its queue. It returns nil only once that is committed.
func (c *Crowd[T]) Join(ctx context.Context, queue string, by Requester, item T) error {
	m := &member[T]{ctx: ctx, by: by, item: item}
	err := c.batches.Do(ctx, queue, m)
	if errors.Is(err, errApart) {
		return c.Alone(ctx, by, item)
	}
	return cmp.Or(err, m.refusal)
}

// Alone is Join in a transaction of the request's own.
func (c *Crowd[T]) Alone(ctx context.Context, by Requester, item T) error {
	m := &member[T]{ctx: ctx, by: by, item: item}
	err := c.sit(ctx, []*member[T]{m})
	return cmp.Or(err, m.refusal)
}

// whileAnyWaits returns a context that no one member can end for the others, or keep for long.
func whileAnyWaits[T any](members []*member[T]) (context.Context, context.CancelFunc) {
	if len(members) == 1 {
		return context.WithTimeout(members[0].ctx, sharedTimeout)
	}
	ctx, cancel := context.WithTimeout(context.Background(), sharedTimeout)
	go func() {
		defer cancel()
		for _, m := range members {
			select {
			case <-m.ctx.Done():
			case <-ctx.Done():
			}
		}
	}()
	return ctx, cancel
}

// sit never returns errApart for a commit that failed, since that may be stored.
func (c *Crowd[T]) sit(ctx context.Context, members []*member[T]) error {
	err := c.a.Act(ctx, Requester{}, func(tx *store.Tx) (err error) {
		if len(members) > 1 {
			defer func() { // the cause of a panic has it again, alone
				if recover() != nil || (err != nil && !errors.Is(err, errNoneServed)) {
					err = errApart
				}
			}()
		}
		return c.serve(tx, members)
	})
	if errors.Is(err, errNoneServed) {
		return nil
	}
	return err
}

// serve uses up the single-use ids of those whom it serves, and no others.
func (c *Crowd[T]) serve(tx *store.Tx, members []*member[T]) error {
	var uses []store.SingleUse
	items := make([]T, len(members))
	for i, m := range members {
		uses, items[i] = append(uses, m.by.uses()...), m.item
	}
	fresh, err := tx.UseAll(uses)
	if err != nil {
		return err
	}
	sitting, err := c.begin(tx, items)
	if err != nil {
		return err
	}
	served := false
	for _, m := range members {
		if m.refusal = m.ctx.Err(); m.refusal != nil { // nobody is left to use a token, or to run a call
			continue
		}
		if m.refusal = m.by.takeFrom(fresh); m.refusal != nil {
			continue
		}
		if m.refusal, err = sitting.Serve(m.item); err != nil {
			return err
		}
		if m.refusal != nil {
			putBack(fresh, m.by.Spent)
		}
		served = served || m.refusal == nil
	}
	if !served {
		return errNoneServed // which spares the commit
	}
	if err := tx.Unuse(fresh); err != nil {
		return err
	}
	return sitting.Save()
}
