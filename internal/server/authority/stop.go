package authority

import (
	"context"
	"errors"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Revoke stops a target, and returns once no verifier can admit it.
func (a *Authority) Revoke(ctx context.Context, by Requester, request api.StopRequest) (api.Stop, error) {
	r, err := a.ReadAs(ctx, by, MayStop)
	if err != nil {
		return api.Stop{}, err
	}
	if r.Subject() != "" {
		return a.revokeOwn(ctx, r, by, request)
	}
	if request.DryRun {
		t, head, err := a.aim(r, request)
		if err != nil {
			return api.Stop{}, err
		}
		return a.preview(ctx, r, t, head)
	}
	committed, final := a.operators.begin(a.Lease)
	defer final()
	report, l, err := a.commitStop(ctx, by, request, "")
	if committed(); err != nil {
		return api.Stop{}, err
	}
	if report.Verifiers, err = l.wait(ctx); err != nil {
		return api.Stop{}, err
	}
	a.firstCause(ctx, r, &report)
	err = a.listHalted(r, l.stop, &report)
	return report, err
}

// BeginRevoke is Revoke for someone who watches: it returns once the stop is committed.
// The stop is not final until report.Progress finds no one waiting, or the record has its confirmation.
//
// However old its preview, a form stops. But sent again, under the same id, it does not undo a resume.
func (a *Authority) BeginRevoke(ctx context.Context, by Requester, request api.StopRequest, form string) (api.Stop, error) {
	r, err := a.ReadAs(ctx, by, MayStop)
	if err != nil {
		return api.Stop{}, err
	}
	if r.Subject() != "" {
		report, _, err := a.commitOwn(ctx, r, by, request, form)
		a.firstCause(ctx, r, &report)
		return report, err
	}
	committed, _ := a.operators.begin(a.Lease) // the landing outlasts this call
	report, _, err := a.commitStop(ctx, by, request, form)
	committed()
	a.firstCause(ctx, r, &report)
	return report, err
}

// aim checks a request, and returns its target and the log's head.
func (a *Authority) aim(r store.Reader, request api.StopRequest) (target, uint64, error) {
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

// commitStop commits an operator's stop, and sends it on its way to the verifiers.
func (a *Authority) commitStop(ctx context.Context, by Requester, request api.StopRequest, form string) (api.Stop, *landing, error) {
	t, _, err := a.aim(a.Store.Read(ctx), request)
	if err != nil {
		return api.Stop{}, nil, err
	}
	var s store.Stop
	var repeated bool
	committed, err := a.changeStops(ctx, by, MayStop, func(tx *store.Tx, state store.State) (err error) {
		if t.kind == revocation.Delegation {
			row, err := tx.Delegation(t.id)
			if err != nil {
				return err
			}
			t.audiences = a.audiencesOf(row, state)
		}
		if s, repeated, err = a.order(tx, by, t, request.Reason); err != nil {
			return err
		}
		if again, err := a.sentBefore(tx, form, t.id); !again || repeated || err != nil {
			return err
		}
		return api.Conflict.Errorf("this form was sent before, and its stop has been resumed since")
	})
	if err == nil {
		err = a.publishCommit(ctx, committed)
	}
	if err != nil {
		return api.Stop{}, nil, err
	}
	report := api.Stop{Number: s.Number, Kind: t.kind, Target: t.id, Name: t.name, Repeated: repeated, Repeats: s.Repeats()}
	return report, a.beginLanding(&landing{generation: committed.Generation, stop: s, confirm: a.confirmAlone}), nil
}

// changeStops is Change for one that may add stops, of which the last is then due
// to be confirmed. It returns the state that it committed. Even a repeat writes,
// so that it waits for a synchronous standby as the first attempt did.
func (a *Authority) changeStops(ctx context.Context, by Requester, right Right, fn func(*store.Tx, store.State) error) (after store.State, err error) {
	err = a.Change(ctx, by, right, func(tx *store.Tx) error {
		before, err := tx.State()
		if err != nil {
			return err
		}
		if err := fn(tx, before); err != nil {
			return err
		}
		if after, err = tx.State(); err != nil {
			return err
		}
		if after.Head == before.Head {
			return tx.Touch(a.Now())
		}
		return tx.AddLandings(after.Head)
	})
	return after, err
}

// addStop appends an entry, unless one for the target still stands.
func (a *Authority) addStop(tx *store.Tx, by Requester, t target, reason string) (added store.Stop, repeated bool, err error) {
	blocks := t.blocks()
	if t.kind == revocation.Subject {
		if err := errors.Join(tx.EndSignIns(t.id), a.forgetLeaver(tx, by, t.id)); err != nil {
			return added, false, err
		}
	}
	added, err = tx.LastStop(t.kind, t.id)
	if repeated, err = store.Found(err); repeated && blocks {
		// After a resume there may be new chains to stop.
		_, err = tx.Block(t.kind, t.id)
		repeated, err = store.Found(err)
	}
	if err != nil || repeated {
		return added, repeated, err
	}
	if added, err = a.appendStop(tx, by, t, reason); err == nil && blocks {
		err = tx.AddBlock(store.Block{Kind: t.kind, Target: t.id, Name: t.name, Stop: added.Number})
	}
	return added, false, err
}

// appendStop kills a target's chains, and blocks nothing.
func (a *Authority) appendStop(tx *store.Tx, by Requester, t target, reason string) (added store.Stop, err error) {
	state, err := tx.State()
	if err != nil {
		return added, err
	}
	lastEnd, err := tx.LastEnd(t.kind, t.id)
	if err != nil {
		return added, err
	}
	added = a.newStop(state.Head+1, t, lastEnd)
	if !t.isClose {
		added.Orders = 1
	}
	if err := tx.AddStops(added); err != nil {
		return added, err
	}
	return added, a.Record(tx, by, event.Event{Stop: &event.Stop{Entry: added.Entry, Name: t.name, Reason: reason, ChainsOnly: t.chainsOnly}})
}
