package authority

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Revoke stops a target, and returns once no verifier can admit it.
func (a *Authority) Revoke(ctx context.Context, by Requester, request api.StopRequest) (api.Stop, error) {
	t, head, err := a.aim(ctx, by, request)
	if err != nil {
		return api.Stop{}, err
	}
	if request.DryRun {
		return a.preview(ctx, t, head)
	}
	stop, repeated, err := a.commitStop(ctx, by, t, request.Reason)
	if err != nil {
		return api.Stop{}, err
	}
	report := api.Stop{Number: stop.Number, Kind: t.kind, Target: t.id, Name: t.name, Repeated: repeated}
	if report.Verifiers, err = a.land(ctx, stop.Number, !repeated); err != nil {
		return api.Stop{}, err
	}
	err = a.listHalted(ctx, stop, &report)
	return report, err
}

// BeginRevoke is Revoke for someone who watches: it returns the stop's number
// once that is committed. The stop is not final until report.Progress finds no one
// waiting, or the record has its confirmation.
func (a *Authority) BeginRevoke(ctx context.Context, by Requester, request api.StopRequest) (uint64, error) {
	t, _, err := a.aim(ctx, by, request)
	if err != nil {
		return 0, err
	}
	stop, repeated, err := a.commitStop(ctx, by, t, request.Reason)
	if err != nil {
		return 0, err
	}
	a.running.Go(func() {
		if _, err := a.land(a.upkeep, stop.Number, !repeated); err != nil && a.upkeep.Err() == nil {
			a.Log.Error("cannot wait for the verifiers to confirm a stop", "stop", stop.Number, "error", err)
		}
	})
	return stop.Number, nil
}

// aim checks a request, and returns its target and the log's head.
func (a *Authority) aim(ctx context.Context, by Requester, request api.StopRequest) (target, uint64, error) {
	r, err := a.ReadAs(ctx, by, MayStop)
	if err != nil {
		return target{}, 0, err
	}
	if err := CheckText(api.InvalidRequest, "the reason", request.Reason, maxNoteBytes); err != nil {
		return target{}, 0, err
	}
	v, err := a.trusted(r)
	if err != nil {
		return target{}, 0, err
	}
	t, err := resolve(r, request.Target, a.liveByName)
	return t, v.Head, err
}

func (a *Authority) commitStop(ctx context.Context, by Requester, t target, reason string) (stop store.Stop, repeated bool, err error) {
	err = a.Change(ctx, by, MayStop, func(tx *store.Tx) (err error) {
		stop, repeated, err = a.addStop(tx, by, t, reason)
		return err
	})
	return stop, repeated, err
}

// addStop appends an entry, unless one for the target still stands.
func (a *Authority) addStop(tx *store.Tx, by Requester, t target, reason string) (added store.Stop, repeated bool, err error) {
	blocks := t.kind != revocation.Delegation && t.kind != revocation.SigningKey
	added, err = tx.LastStop(t.kind, t.id)
	if repeated, err = store.Found(err); repeated && blocks {
		// After a resume there may be new chains to stop.
		_, err = tx.Block(t.kind, t.id)
		repeated, err = store.Found(err)
	}
	if err != nil || repeated {
		return added, repeated, err
	}
	state, err := tx.State()
	if err != nil {
		return added, false, err
	}
	entry := revocation.Entry{Number: state.Head + 1, Kind: t.kind, Target: t.id, Until: stop.Forever}
	if t.kind != revocation.SigningKey {
		if entry.Until, err = tx.LastEnd(t.kind, t.id); err != nil {
			return added, false, err
		}
	}
	added = store.Stop{Entry: entry, Mark: rand.Text(), CreatedMS: a.Now().UnixMilli()}
	if err := tx.AddStop(added); err != nil {
		return added, false, err
	}
	if blocks {
		if err := tx.AddBlock(store.Block{Kind: t.kind, Target: t.id, Name: t.name, Stop: entry.Number}); err != nil {
			return added, false, err
		}
	}
	return added, false, a.Record(tx, by, event.Event{Stop: &event.Stop{Entry: entry, Name: t.name, Reason: reason}})
}

// End stops the delegation of an access or refresh token at the wish of its
// holder or an agent above it. As RFC 7009 has it, an unknown token is no error.
func (a *Authority) End(ctx context.Context, by Requester, text string) error {
	r := a.Store.Read(ctx)
	if _, err := a.trusted(r); err != nil {
		return err
	}
	d, err := refreshed(r, text)
	if errors.Is(err, store.ErrNotFound) {
		d, err = onceSigned(r, text)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if !d.Chain.Names(by.DID.String()) {
		return api.UnauthorizedClient.Errorf("only the token's holder, or an agent above it, can revoke it")
	}
	if err := a.cache.check(d.Marks(d.Chain.Last().Ends)); errors.Is(err, stop.ErrRevoked) || errors.Is(err, stop.ErrEnded) {
		// Whatever killed it may not have landed yet.
		v, err := a.trusted(r)
		if err == nil {
			_, err = a.land(ctx, v.Head, false)
		}
		return err
	}
	var stop store.Stop
	var repeated bool
	err = a.Store.Exclusive(ctx, func(tx *store.Tx) (err error) {
		if err = by.spend(tx); err == nil {
			stop, repeated, err = a.addStop(tx, by, target{revocation.Delegation, d.ID(), d.Name}, "")
		}
		return err
	})
	if err == nil {
		_, err = a.land(ctx, stop.Number, !repeated)
	}
	return err
}

// Resume allows new delegations to a stopped target. It revives no chain.
func (a *Authority) Resume(ctx context.Context, by Requester, request api.Target) (result api.Resumption, err error) {
	err = a.Change(ctx, by, MayStop, func(tx *store.Tx) error {
		t, err := resolve(tx.Reader, request, a.blockedByName)
		if err != nil {
			return err
		}
		if t.kind == revocation.Delegation {
			return api.InvalidRequest.Errorf("a delegation cannot be resumed: its stop is final").
				WithHint("have its parent delegate again")
		}
		if err := refuseBanned(tx.Reader, t); err != nil {
			return err
		}
		result = api.Resumption{Kind: t.kind, Target: t.id, Name: t.name}
		if result.WasStopped, err = tx.RemoveBlock(t.kind, t.id); err != nil || !result.WasStopped {
			return err
		}
		return a.Record(tx, by, event.Event{Resumption: &result})
	})
	return result, err
}
