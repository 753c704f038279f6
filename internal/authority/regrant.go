package authority

import (
	"context"
	"errors"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/api"
	"github.com/mandat/mandat/internal/event"
	"github.com/mandat/mandat/internal/store"
	"github.com/mandat/mandat/revocation"
)

// Regrant replaces a lead's ceiling. It stops the roots that exceed the new one,
// and returns once no verifier can admit them.
func (a *Authority) Regrant(ctx context.Context, by Caller, request api.RegrantRequest) (reply api.RegrantReply, err error) {
	var state store.State
	err = a.change(ctx, by, MayEnrol, func(tx *store.Tx) (err error) {
		if reply.Stopped, err = a.regrant(tx, by, request); err == nil {
			state, err = tx.State()
		}
		return err
	})
	if err == nil { // a repeated request waits too
		_, err = a.land(ctx, state.Head, len(reply.Stopped) > 0)
	}
	return reply, err
}

func (a *Authority) regrant(tx *store.Tx, by Caller, request api.RegrantRequest) ([]api.Halt, error) {
	lead, err := tx.Party(request.Lead.String())
	if errors.Is(err, store.ErrNotFound) || (err == nil && (lead.Kind != api.Lead || lead.RemovedMS != 0)) {
		return nil, api.NotFound.Errorf("%s is not an enrolled lead", request.Lead)
	}
	if err != nil {
		return nil, err
	}
	enrolled, err := tx.Parties(api.Verifier, "", maxVerifiers)
	if err != nil {
		return nil, err
	}
	known, old := newVerifiers(a.Issuer, enrolled), lead.Ceiling
	if lead.Ceiling, err = newCeiling(request.Grant, known); err != nil || lead.Ceiling == old {
		return nil, err
	}
	if err := tx.SetCeiling(lead.DID, lead.Ceiling); err != nil {
		return nil, err
	}
	described, err := describeParty(lead)
	if err != nil {
		return nil, err
	}
	if err := a.record(tx, by, event.Event{Enrolment: &described.Enrolment}); err != nil {
		return nil, err
	}
	return a.stopExcess(tx, by, lead, known)
}

// stopExcess stops each live root that its lead's ceiling does not contain.
func (a *Authority) stopExcess(tx *store.Tx, by Caller, lead store.Party, known verifiers) (stopped []api.Halt, err error) {
	var ceiling grant.Grant
	if err := ceiling.UnmarshalJSON([]byte(lead.Ceiling)); err != nil {
		return nil, err
	}
	for after := ""; ; {
		roots, err := tx.LiveRoots(lead.DID, a.Now().Unix(), after, pageSize)
		if err != nil || len(roots) == 0 {
			return stopped, err
		}
		for _, root := range roots {
			var held grant.Grant
			if held.UnmarshalJSON([]byte(root.Grant)) == nil && held.MapAudience(known.canonical).Within(ceiling) == nil {
				continue
			}
			_, repeated, err := a.addStop(tx, by, target{revocation.Delegation, root.ID, root.Name}, "it exceeds its lead's new grant")
			if err != nil {
				return nil, err
			}
			if !repeated {
				stopped = append(stopped, api.Halt{ID: root.ID, Name: root.Name, Agent: root.Agent})
			}
		}
		after = roots[len(roots)-1].ID
	}
}
