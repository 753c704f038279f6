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
	advanced, leave := a.bells.listen(anyStop{})
	defer leave()
	for failing := false; ctx.Err() == nil; {
		err := a.fill(ctx)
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

// fill appends what the stream lacks.
func (a *Authority) fill(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	v, err := a.trusted(a.Store.Read(ctx))
	if err != nil {
		return err
	}
	last, err := a.Stream.Last(ctx, a.Issuer)
	if err != nil {
		return err
	}
	if last.Generation != v.Generation {
		last.Number = 0
	}
	p, current := a.cache.page(v.State, anyAudience, last.Number, a.compacted())
	if !current {
		return nil
	}
	for _, entry := range p.entries {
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

// listen takes entries on the stream as a cue to read SQL, which wakes the syncs
// that this replica holds. Without it, poll does the same a little later.
func (a *Authority) listen(ctx context.Context) {
	cue := make(chan struct{}, 1) // one read serves all that came meanwhile
	defer close(cue)
	a.running.Go(func() {
		for range cue {
			_ = a.poll(ctx)
		}
	})
	for ; ctx.Err() == nil; client.Sleep(ctx, pollEvery) {
		if v, err := a.current(a.Store.Read(ctx)); err == nil {
			after := revocation.Position{Generation: v.Generation, Number: v.Head}
			// Failures are logged where publish and poll meet them too.
			_ = a.Stream.Follow(ctx, a.Issuer, after, func(string) { nudge(cue) })
		}
	}
}
