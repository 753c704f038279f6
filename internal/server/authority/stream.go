package authority

import (
	"context"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/revocation"
)

const (
	// refillEvery is how soon a flushed stream is noticed.
	refillEvery   = time.Second
	streamTimeout = 5 * time.Second
)

// publish keeps the stream level with SQL. It is the same work for a new entry
// as after a flush, and no revocation waits for it.
func (a *Authority) publish(ctx context.Context) {
	var level [2]revocation.Position
	for failing := false; ctx.Err() == nil; {
		advanced := a.advanced.next()
		err := a.fill(ctx, &level)
		switch {
		case err != nil && !failing && ctx.Err() == nil:
			a.Log.Warn("cannot publish to the revocation stream; stops travel by sync alone", "error", err)
		case err == nil && failing:
			a.Log.Info("the revocation stream is filled again")
		}
		failing = err != nil
		select {
		case <-advanced:
		case <-time.After(refillEvery):
		case <-ctx.Done():
		}
	}
}

// fill appends what the stream lacks. Level remembers a last position and a head
// with nothing live between them, to spare SQL the same question every second.
func (a *Authority) fill(ctx context.Context, level *[2]revocation.Position) error {
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	r := a.Store.Read(ctx)
	v, err := a.trusted(r)
	if err != nil {
		return err
	}
	last, err := a.Stream.Last(ctx, a.Issuer)
	now := [2]revocation.Position{last, {Generation: v.Generation, Number: v.Head}}
	if err != nil || now == *level {
		return err
	}
	if last.Generation != v.Generation {
		last.Number = 0
	}
	entries, _, err := a.entries(r, last.Number, v.Head, a.compacted())
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		*level = now
	}
	for _, entry := range entries {
		signed, err := v.stopSigner.Sign(api.SignedStop{Issuer: a.Issuer, Generation: v.Generation, Entry: entry})
		if err != nil {
			return err
		}
		if err := a.Stream.Append(ctx, a.Issuer, revocation.Position{Generation: v.Generation, Number: entry.Number}, signed); err != nil {
			return err
		}
	}
	return nil
}

// listen takes each entry on the stream as a cue to read SQL, which wakes the
// syncs that this replica holds. Without it, poll does the same a little later.
func (a *Authority) listen(ctx context.Context) {
	for ; ctx.Err() == nil; client.Sleep(ctx, pollEvery) {
		if v, err := a.current(a.Store.Read(ctx)); err == nil {
			after := revocation.Position{Generation: v.Generation, Number: v.Head}
			// Failures are logged where publish and poll meet them too.
			_ = a.Stream.Follow(ctx, a.Issuer, after, func(string) { _ = a.poll(ctx) })
		}
	}
}
