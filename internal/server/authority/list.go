package authority

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// look returns a reader for an operator, with every stop so far labelled.
func (a *Authority) look(ctx context.Context, by Requester) (store.Reader, error) {
	r := a.Store.Read(ctx)
	if _, err := Operator(r, by, MayLook); err != nil {
		return r, err
	}
	return r, a.labelAll(ctx)
}

// Delegations lists the tree, or part of it.
func (a *Authority) Delegations(ctx context.Context, by Requester, q api.DelegationQuery) (page api.DelegationPage, err error) {
	r, err := a.look(ctx, by)
	if err != nil {
		return page, err
	}
	if err := CheckText(api.InvalidRequest, "after", q.After, maxNoteBytes); err != nil {
		return page, err
	}
	now := a.Now()
	walk := store.Walk{After: q.After, EndsAfter: now.Unix(), Limit: pageSize}
	if q.Limit > 0 {
		walk.Limit = min(q.Limit, pageSize)
	}
	if q.Ended {
		walk.EndsAfter = 0
	}
	if q.Under != "" {
		if err := a.restrict(r, &walk, q.Under); err != nil {
			return page, err
		}
	}
	rows, err := r.Walk(walk)
	for _, row := range rows {
		page.Delegations = append(page.Delegations, describe(row, now))
	}
	if len(rows) == walk.Limit {
		page.Next = rows[len(rows)-1].Path
	}
	return page, err
}

func (a *Authority) restrict(r store.Reader, walk *store.Walk, under string) error {
	t, err := resolve(r, api.Target{Name: under}, a.liveByName)
	if err != nil || t.kind == revocation.Agent {
		walk.Through = t.id
		return err
	}
	top, err := r.Delegation(t.id)
	walk.Under = top.Path
	return err
}

// Inspect returns a delegation with its chain. For an agent it is the one that
// ends last, and for a lead that has none, the chain is empty.
func (a *Authority) Inspect(ctx context.Context, by Requester, request api.Target) (result api.Inspection, err error) {
	r, err := a.look(ctx, by)
	if err != nil {
		return result, err
	}
	t, err := resolve(r, api.Target{Name: request.Name}, a.liveByName)
	if err != nil {
		return result, err
	}
	find := r.Delegation
	if t.kind == revocation.Agent {
		find = r.LastHeld
	}
	row, err := find(t.id)
	if errors.Is(err, store.ErrNotFound) {
		row.Lead = t.id
	} else if err != nil {
		return result, err
	}
	for id := range strings.FieldsFuncSeq(row.Path, func(r rune) bool { return r == '/' }) {
		hop, err := r.Delegation(id)
		if err != nil {
			return result, err
		}
		result.Chain = append(result.Chain, describe(hop, a.Now()))
	}
	lead, err := r.Party(row.Lead)
	if errors.Is(err, store.ErrNotFound) {
		return result, api.NotFound.Errorf("%s holds no delegation", t.id)
	} else if err != nil {
		return result, err
	}
	result.Lead, err = describeWithBlock(r, lead)
	return result, err
}

func describe(row store.Delegation, now time.Time) api.Delegation {
	d := api.Delegation{
		ID: row.ID, Parent: row.Parent, Depth: strings.Count(row.Path, "/"), Name: row.Name, Agent: row.Agent,
		Lead: row.Lead, Subject: row.Subject, Intent: row.Intent, Grant: jsontext.Value(row.Grant),
		Created: timeOf(row.CreatedMS), Ends: time.Unix(row.Ends, 0).UTC(), State: api.Live, Stop: row.Stop,
	}
	if row.Stop != 0 {
		d.State = api.Stopped
	} else if !now.Before(d.Ends) {
		d.State = api.Ended
	}
	return d
}
