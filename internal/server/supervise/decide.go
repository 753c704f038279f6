package supervise

import (
	"cmp"
	"context"
	"slices"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
)

// waiter is a prepared call that waits for its ruling.
type waiter struct {
	*call
	ctx context.Context
	by  authority.Requester

	ruling api.Ruling
	err    error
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
	w := &waiter{call: c, ctx: ctx, by: by}
	if c.withdrawn { // the ruling that it changes must be stored already
		err = s.ruleWaiting([]*waiter{w})
	} else {
		err = s.queues.Do(ctx, c.queue(), w)
	}
	if err = cmp.Or(err, w.err); err != nil {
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

// ruleWaiting rules on calls in one sitting. If that is undone, as by one call's replayed
// proof, each gets a sitting of its own, so that only the call at fault fails.
func (s *Supervisor) ruleWaiting(waiting []*waiter) error {
	if len(waiting) > 1 {
		ctx, cancel := whileAnyWaits(waiting)
		defer cancel()
		if undone, err := s.sit(ctx, waiting); !undone {
			return err
		}
	}
	for _, w := range waiting {
		if _, err := s.sit(w.ctx, []*waiter{w}); err != nil {
			w.err = err
		}
	}
	return nil
}

// whileAnyWaits returns a context that no one caller can end for the others.
func whileAnyWaits(waiting []*waiter) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for _, w := range waiting {
			select {
			case <-w.ctx.Done():
			case <-ctx.Done():
			}
		}
	}()
	return ctx, cancel
}

// sit rules on calls in one transaction, which uses up their proofs and which no stop can
// overlap. It reports whether that is certainly undone: a commit that fails may be stored.
func (s *Supervisor) sit(ctx context.Context, waiting []*waiter) (undone bool, err error) {
	var all authority.Requester
	for _, w := range waiting {
		all.Spent = append(all.Spent, w.by.Spent...)
	}
	undone = true
	err = s.a.Act(ctx, all, func(tx *store.Tx) error {
		t, err := s.newSitting(tx, waiting)
		if err != nil {
			return err
		}
		for _, w := range waiting {
			if w.err = w.ctx.Err(); w.err != nil { // nobody is left to run the call, so it is not charged
				continue
			}
			if w.ruling, err = t.rule(w.by, w.clone()); err != nil {
				return err
			}
		}
		err = t.save()
		undone = err != nil
		return err
	})
	return undone, err
}

// clone leaves the prepared call as it is, for another sitting.
func (c *call) clone() *call {
	copied := *c
	copied.demands, copied.why = slices.Clone(c.demands), slices.Clone(c.why)
	return &copied
}
