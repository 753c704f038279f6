package report

import (
	"context"
	"errors"
	"strings"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// Delegations lists the tree, or part of it.
func (p Reporter) Delegations(ctx context.Context, by authority.Requester, q api.DelegationQuery) (page api.DelegationPage, err error) {
	r, err := p.look(ctx, by, q.After)
	if err != nil {
		return page, err
	}
	now := p.a.Now()
	walk := store.Walk{After: q.After, EndsAfter: now.Unix(), Limit: pageSize}
	if q.Limit > 0 {
		walk.Limit = min(q.Limit, pageSize)
	}
	if q.Ended {
		walk.EndsAfter = 0
	}
	if q.Under != "" {
		if err := p.restrict(r, &walk, q.Under); err != nil {
			return page, err
		}
	}
	rows, more, err := r.Walk(walk)
	for _, row := range rows {
		page.Delegations = append(page.Delegations, authority.Describe(row, now))
	}
	if more {
		page.Next = rows[len(rows)-1].Path
	}
	return page, err
}

func (p Reporter) restrict(r store.Reader, walk *store.Walk, under string) error {
	kind, id, err := p.a.Find(r, under)
	if err != nil || kind == revocation.Agent {
		walk.Through = id
		return err
	}
	top, err := r.Delegation(id)
	walk.Under = top.Path
	return err
}

// Inspect returns a delegation with its chain. For an agent it is the one that
// ends last, and for a lead that has none, the chain is empty.
func (p Reporter) Inspect(ctx context.Context, by authority.Requester, request api.Target) (result api.Inspection, err error) {
	r, err := p.look(ctx, by)
	if err != nil {
		return result, err
	}
	kind, id, err := p.a.Find(r, request.Name)
	if err != nil {
		return result, err
	}
	find := r.Delegation
	if kind == revocation.Agent {
		find = r.LastHeld
	}
	row, err := find(id)
	if errors.Is(err, store.ErrNotFound) {
		row.Lead = id
	} else if err != nil {
		return result, err
	}
	for id := range strings.FieldsFuncSeq(row.Path, func(r rune) bool { return r == '/' }) {
		hop, err := r.Delegation(id)
		if err != nil {
			return result, err
		}
		result.Chain = append(result.Chain, authority.Describe(hop, p.a.Now()))
	}
	lead, err := r.Party(row.Lead)
	if errors.Is(err, store.ErrNotFound) {
		return result, api.NotFound.Errorf("%s holds no delegation", id)
	} else if err != nil {
		return result, err
	}
	if result.Lead, err = authority.DescribeParty(r, lead); err == nil && lead.Keyless() && len(result.Chain) > 0 {
		result.StartedBy, err = p.startedBy(ctx, r, result.Chain[0].ID)
	}
	return result, err
}

// startedBy reads a root's origin from its entry.
func (p Reporter) startedBy(ctx context.Context, r store.Reader, root string) (string, error) {
	rows, err := p.firstEntry(ctx, r, root)
	if err != nil {
		return "", err
	}
	entries, err := describeEntries(r, rows)
	if len(entries) == 0 || entries[0].Event.Delegation == nil || entries[0].Event.Delegation.Origin == nil {
		return "", err
	}
	return entries[0].Event.Delegation.Origin.Words(), nil
}

// Parties lists the parties of one kind.
func (p Reporter) Parties(ctx context.Context, by authority.Requester, q api.PartyQuery) (page api.PartyPage, err error) {
	r, err := p.readWhole(ctx, by, authority.MayLook, string(q.Kind), q.After)
	if err != nil {
		return page, err
	}
	const limit = pageSize / 10 // ceilings can be long
	parties, err := r.Parties(q.Kind, q.After, limit)
	if err != nil {
		return page, err
	}
	size := 0
	for _, party := range parties {
		described, err := authority.DescribeParty(r, party)
		if err != nil {
			return page, err
		}
		page.Parties = append(page.Parties, described)
		if size += len(party.Ceiling); size > pageBytes || len(page.Parties) == limit {
			page.Next = party.Name
			break
		}
	}
	return page, nil
}

// Keys lists the authority's keys.
func (p Reporter) Keys(ctx context.Context, by authority.Requester, _ api.None) (list api.KeyList, err error) {
	r, err := p.a.ReadWhole(ctx, by, authority.MayLook)
	if err != nil {
		return list, err
	}
	stored, err := r.AllKeys()
	for _, key := range stored {
		described, err := authority.DescribeKey(key)
		if err != nil {
			return list, err
		}
		list.Keys = append(list.Keys, described)
	}
	return list, err
}
