package authority

import (
	"cmp"
	"context"
	"errors"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

var errUnseenStop = errors.New("another stop is in force than the one that was seen")

// Resume allows new delegations to a stopped target. It revives no chain.
func (a *Authority) Resume(ctx context.Context, by Requester, request api.ResumeRequest) (result api.Resumption, err error) {
	r, err := a.ReadWhole(ctx, by, MayStop)
	if err != nil {
		return result, err
	}
	if request.Stop == 0 && request.Repeats != 0 {
		return result, api.InvalidRequest.Errorf("the repeats are those of a stop: give its number too")
	}
	// The cache will not tell this stop's chains from those of the target's next.
	if err := a.stampBriefly(ctx); err != nil {
		return result, err
	}
	var inForce store.Stop
	err = a.Change(ctx, by, MayStop, func(tx *store.Tx) error {
		t, err := resolve(tx.Reader, request.Target, a.blockedByName)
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
		block, err := tx.Block(t.kind, t.id)
		if result.WasStopped, err = store.Found(err); !result.WasStopped {
			return err
		}
		if request.Stop != 0 {
			if inForce, err = tx.Stop(block.Stop); err != nil {
				return err
			} else if inForce.Number != request.Stop || inForce.Repeats() != request.Repeats {
				return errUnseenStop
			}
		}
		if _, err := tx.RemoveBlock(t.kind, t.id); err != nil {
			return err
		}
		return a.Record(tx, by, event.Event{Resumption: &result})
	})
	if errors.Is(err, errUnseenStop) {
		return api.Resumption{}, a.nameUnseenStop(ctx, r, inForce, cmp.Or(result.Name, result.Target, "everything"))
	}
	return result, err
}

// nameUnseenStop refuses a resume with the last word on the stop that is in force.
func (a *Authority) nameUnseenStop(ctx context.Context, r store.Reader, s store.Stop, what string) error {
	how := "made"
	if s.Repeats() > 0 {
		how = "repeated"
	}
	if causes := a.causesSoon(ctx, r, s.Number); len(causes) > 0 && causes[len(causes)-1].Repeat == (s.Repeats() > 0) {
		how += " " + causes[len(causes)-1].String()
	} else {
		how += " by someone whom the record does not show now"
	}
	return api.Conflict.Errorf("nothing was resumed: %s is now under stop %d, %s", what, s.Number, how).
		WithHint("to lift that, resume with --stop %d --repeats %d", s.Number, s.Repeats())
}
