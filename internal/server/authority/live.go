package authority

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Act runs fn in a transaction that uses up the caller's proof and that no stop
// can overlap. Within it, Stopped is exact.
func (a *Authority) Act(ctx context.Context, by Requester, fn func(*store.Tx) error) error {
	return a.act(ctx, by, func(tx *store.Tx, _ view, _ time.Time) error { return fn(tx) })
}

// act reads the clock before the log. A token that counts its life from then expires
// within a token's life of any stop that the view lacks, however long fn takes.
func (a *Authority) act(ctx context.Context, by Requester, fn func(*store.Tx, view, time.Time) error) error {
	return a.Store.Shared(ctx, func(tx *store.Tx) error {
		now := a.Now()
		v, err := a.trusted(tx.Reader)
		if err != nil {
			return err
		}
		if err := by.spend(tx); err != nil {
			return err
		}
		return fn(tx, v, now)
	})
}

// Stopped returns one of package stop's errors if a chain may no longer act.
func (a *Authority) Stopped(marks *stop.Chain) error { return a.cache.check(marks) }

// Verifier returns the caller's enrolment if it is a verifier.
func (a *Authority) Verifier(ctx context.Context, by Requester) (store.Party, error) {
	v, err := a.trusted(a.Store.Read(ctx))
	if err != nil {
		return store.Party{}, err
	}
	return v.verifiers.enrolled(by)
}

// StateOf says how a stored delegation stands, as of the last look at the log.
func (a *Authority) StateOf(row store.Delegation) api.State {
	switch {
	case a.isStopped(row):
		return api.Stopped
	case a.Now().Unix() >= row.Ends:
		return api.Ended
	}
	return api.Live
}

// InChain reports whether a DID holds a delegation, or one above it.
func InChain(row store.Delegation, agent string) bool {
	d, err := chainOf(row)
	return err == nil && d.Chain.Names(agent)
}

// Watch tells an agent how its delegation stands, as soon as that changes. A
// stop does not wait for watchers: they are not verifiers.
func (a *Authority) Watch(ctx context.Context, by Requester, request api.WatchRequest) (api.WatchReply, error) {
	r := a.Store.Read(ctx)
	row, err := store.Delegation{}, store.ErrNotFound
	if api.DelegationID.Matches(request.Delegation) {
		row, err = r.Delegation(request.Delegation)
	}
	var d token.Delegation
	if err == nil {
		d, err = chainOf(row)
	}
	if errors.Is(err, store.ErrNotFound) || (err == nil && !d.Chain.Names(by.DID.String())) {
		return api.WatchReply{}, api.NotFound.Errorf("the caller holds no such delegation")
	}
	if err == nil {
		_, err = a.trusted(r)
	}
	if err == nil && request.Wait {
		topics := []any{revision{}} // which a restore makes
		for _, name := range d.Marks(0).Names() {
			topics = append(topics, name)
		}
		err = a.hold(ctx, min(a.Lease/5, d.Ends().Sub(a.Now())), topics, func() bool { return a.StateOf(row) != api.Live })
	}
	if err != nil {
		return api.WatchReply{}, err
	}
	return api.WatchReply{State: a.StateOf(row), Millis: a.Lease.Milliseconds()}, nil
}

// Draining is closed when held requests should be answered, for a shutdown.
func (a *Authority) Draining() <-chan struct{} { return a.draining.Done() }

// markSupervised sets the mark that sends a delegation's calls to the authority.
// It is worked out for every token, so that a lead's new policy reaches its
// running agents. A delegation that is made with it keeps it.
func (a *Authority) markSupervised(r store.Reader, v view, d *token.Delegation) (err error) {
	lead, known := v.leads.Get(d.Lead())
	if !known {
		p, err := r.Party(d.Lead())
		if err != nil {
			return err
		}
		lead = leadSettings{p.Name, p.RuleOfTwo}
		v.leads.Add(p.DID, lead)
	}
	d.Supervised = d.Supervised || d.Grant.Supervised() || lead.ruleOfTwo || (a.HasPolicy != nil && a.HasPolicy(lead.name))
	if !d.Supervised { // only the authority can refuse a planned call that a person denies
		d.Supervised, err = r.HasPlan(d.Chain[0].ID, a.Now().UnixMilli())
	}
	return err
}

type leadSettings struct {
	name      string
	ruleOfTwo bool
}

// Describe returns a stored delegation as operators see it.
func Describe(row store.Delegation, now time.Time) api.Delegation {
	d := api.Delegation{
		ID: row.ID, Parent: row.Parent, Depth: strings.Count(row.Path, "/"), Name: row.Name, Agent: row.Agent,
		Lead: row.Lead, Subject: row.Subject, Intent: row.Intent, Grant: jsontext.Value(row.Grant),
		Created: store.Time(row.CreatedMS), Ends: time.Unix(row.Ends, 0).UTC(), State: api.Live, Stop: row.Stop,
		Bearer: strings.Contains(row.Chain, `"bearer":true`), // only a last link has it, and lists parse no chains
	}
	if row.Stop != 0 {
		d.State = api.Stopped
	} else if !now.Before(d.Ends) {
		d.State = api.Ended
	}
	return d
}
