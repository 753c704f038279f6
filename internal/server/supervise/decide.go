package supervise

import (
	"context"
	"slices"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/api"
)

// waiter is a prepared call that waits for its ruling.
type waiter struct {
	*call
	by     authority.Requester
	ruling api.Ruling
}

// decide returns a ruling once it is recorded, unless it only repeats a refusal.
func (s *Supervisor) decide(ctx context.Context, by authority.Requester, c *call) (ruling api.Ruling, err error) {
	c.labels = slices.Compact(slices.Sorted(slices.Values(c.labels)))
	c.trail.Labels, c.Trace = c.labels, by.Trace
	if err := c.validate(); err != nil {
		return ruling, err
	}
	r := s.a.Store.Read(ctx)
	if !c.verdict.Allowed() && !c.overrules(r) && s.refusals.Repeats(c.token, c.verdict.Refusal(), c.Began) {
		return c.verdict.Ruling(c.ID), nil
	}
	if err := s.prepare(r, c); err != nil {
		return ruling, err
	}
	if c.repeats != "" {
		c.asked = c.hash()
	}
	w := &waiter{call: c, by: by}
	if err := s.waiting.Join(ctx, c.queue(), by, w); err != nil {
		return ruling, err
	}
	if w.ruling.Refusal() == nil {
		w.ruling.Args = c.modified
	}
	return w.ruling, nil
}

// queue names where a call waits: at its top account, or with its lead's calls that lock none.
// In Postgres such a crowd would take every connection and hold up stops, and each call of a
// frozen replica would keep the account until it timed out.
func (c *call) queue() string {
	if accounts := c.accounts(); len(accounts) > 0 {
		return accounts[0].account
	}
	return c.token.Lead()
}

// clone leaves the prepared call as it is, for another sitting.
func (c *call) clone() *call {
	copied := *c
	copied.demands, copied.why = slices.Clone(c.demands), slices.Clone(c.why)
	return &copied
}
