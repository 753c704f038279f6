package authority

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// reissue hands a live durable delegation out again, in place of the newborn. It stays
// below the parent that made it, with that chain's end, budgets and labels.
func (a *Authority) reissue(ctx context.Context, n newborn, last *durable) (reply api.TokenReply, err error) {
	row, err := a.Store.Read(ctx).Delegation(last.ID())
	if err != nil {
		return reply, err
	}
	d, err := fromRow(row)
	if err != nil {
		return reply, err
	}
	d.Grant = d.Grant.MapAudience(a.cache.latest().verifiers.canonical)
	if err := a.checkRequest(ctx, n, &d, row.Grant); err != nil {
		return reply, err
	}
	d.Supervised = d.Supervised || n.Supervised
	err = a.act(ctx, n.by, func(tx *store.Tx, v view, now time.Time) (err error) {
		if err := n.admit(tx.Reader); err != nil {
			return err
		}
		if !now.Before(d.Ends()) || a.cache.check(d.Marks(d.Chain.Last().Ends)) != nil {
			return errOvertaken
		}
		if n.Supervised && !row.Supervised {
			if err := tx.Supervise(row.ID); err != nil {
				return err
			}
		}
		if reply, _, err = a.mint(tx.Reader, v, &d, now, n.refusal); err != nil {
			return err
		}
		return a.Record(tx, n.by, event.Event{Reissue: &event.Reissue{
			Delegation: row.ID, Agent: row.Agent, Subject: row.Subject, Under: n.ID(), Consent: n.consent,
		}})
	})
	if err != nil {
		return api.TokenReply{}, err
	}
	reply.RefreshToken = last.newRefreshToken()
	return reply, nil
}

// checkRequest refuses a request that is not for this delegation, whose grant has a text.
func (a *Authority) checkRequest(ctx context.Context, n newborn, d *token.Delegation, text string) error {
	if name := strings.TrimSpace(n.ask.Name); name != "" && name != d.Name {
		return api.InvalidDetails.Errorf("this id belongs to the durable delegation %s, which is named %q", d.ID(), d.Name).
			WithHint("give each sub-agent an id of its own")
	}
	asked, err := a.narrow(ctx, source{n.Grant, n.parentKey}, nextHop, n.ask)
	if err != nil {
		return err
	}
	if asked.key == text {
		return nil // the usual case: the parent would give this very grant again
	}
	if err := a.checkWithin(d, n.Grant); err != nil || alike(asked.Grant, d.Grant) {
		return err
	}
	return a.checkUnderFirstParent(ctx, d, n.ask)
}

// checkWithin refuses a delegation that a parent could not give now. Of its ttl only
// what is left counts, roughly: programs work a root's ttl out from a deadline.
func (a *Authority) checkWithin(d *token.Delegation, parent grant.Grant) error {
	parent, err := parent.MapAudience(a.cache.latest().verifiers.canonical).Narrow(grant.Request{})
	if err != nil {
		return GrantError(err)
	}
	left, err := cutTo(d.Grant, max(d.Ends().Sub(a.Now())-clockMargin, time.Second))
	if err != nil {
		return err
	}
	if err := left.Within(parent); err != nil {
		refusal := GrantError(err)
		if e, ok := errors.AsType[*api.Error](refusal); ok {
			e.Message = "the durable delegation " + d.ID() + " does not lie within this parent: " + e.Message
		}
		return refusal
	}
	return nil
}

// checkUnderFirstParent refuses a request that would not have yielded the delegation's
// grant then either. What it leaves out is inherited, and a later root may hold more.
func (a *Authority) checkUnderFirstParent(ctx context.Context, d *token.Delegation, ask Ask) error {
	first, err := a.Store.Read(ctx).Delegation(d.Chain[len(d.Chain)-2].ID)
	if err != nil {
		return err
	}
	held, err := token.ParseGrant(first.Grant)
	if err != nil {
		return err
	}
	if asked, err := a.narrow(ctx, source{held, first.Grant}, nextHop, ask); err == nil && alike(asked.Grant, d.Grant) {
		return nil
	}
	return api.InvalidDetails.Errorf("this id belongs to the durable delegation %s, which was made with another grant", d.ID()).
		WithHint("ask for the same grant, or use a new id; \"mandat inspect %s\" shows the first", d.ID())
}

// alike reports whether two grants allow the same, apart from their ttl.
func alike(x, y grant.Grant) bool {
	x, errX := cutTo(x, time.Second)
	y, errY := cutTo(y, time.Second)
	return errX == nil && errY == nil && x.Within(y) == nil && y.Within(x) == nil
}

func cutTo(g grant.Grant, ttl time.Duration) (grant.Grant, error) {
	return g.Root(grant.Request{}.WithTTL(min(ttl, g.TTL())))
}
