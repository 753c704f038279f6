package authority

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/revocation"
)

// A person ends their own delegations as an agent closes one: behind operators'
// stops, as finally as those, and without blocking anybody.

// A person's stops have a budget, since each takes the exclusive lock. One of all their agents
// also wakes every verifier.
const (
	ownStopsASecond, ownStopsAtOnce = 2, 100
	costOfAll                       = 10
)

// revokeOwn is Revoke for the person to whom a reader is confined.
func (a *Authority) revokeOwn(ctx context.Context, r store.Reader, by Requester, request api.StopRequest) (api.Stop, error) {
	if request.DryRun {
		t, head, err := a.aimOwn(ctx, r, request)
		if err != nil {
			return api.Stop{}, err
		}
		report, err := a.preview(ctx, r, t, head)
		report.Own = true
		return report, err
	}
	report, l, err := a.commitOwn(ctx, r, by, request, "")
	if err != nil {
		return api.Stop{}, err
	}
	if report.Verifiers, err = l.wait(ctx); err != nil {
		return api.Stop{}, err
	}
	a.firstCause(ctx, r, &report)
	stop, err := r.Stop(report.Number)
	if seen, err := store.Found(err); !seen {
		return report, err
	}
	err = a.listHalted(r, stop, &report)
	return report, err
}

// aimOwn returns one of the person's delegations or their subject, and the log's head.
func (a *Authority) aimOwn(ctx context.Context, r store.Reader, request api.StopRequest) (t target, head uint64, err error) {
	if err := CheckText(api.InvalidRequest, "the reason", request.Reason, maxNoteBytes); err != nil {
		return t, 0, err
	}
	v, err := a.trusted(a.Store.Read(ctx))
	if err != nil {
		return t, 0, err
	}
	switch t, err = resolve(r, request.Target, a.liveByName); {
	case err != nil:
	case t.kind == revocation.Agent:
		t, err = a.heldBy(r, t.id)
	case t.kind == revocation.Delegation:
		t, err = withKeylessRoot(r, t)
	case t.id != r.Subject(): // an operator who has lost their role must not take "all" for everything
		err = api.AccessDenied.Errorf("%s may stop only their own agents", r.Subject()).
			WithHint("to stop all of those, name the subject %s", r.Subject())
	}
	return t, v.Head, err
}

// heldBy narrows a key, which may also act for others, to its one live delegation for the person, or else its last.
func (a *Authority) heldBy(r store.Reader, agent string) (target, error) {
	rows, err := r.LiveHeld(agent, a.Now().Unix(), pageSize)
	if err != nil {
		return target{}, err
	}
	rows = slices.DeleteFunc(rows, func(row store.Delegation) bool { return a.isStopped(row) || (row.Parent != "" && !broughtKey(row)) })
	if len(rows) > 1 {
		var ids []string
		for _, row := range rows[:min(len(rows), maxCandidates)] {
			ids = append(ids, row.ID)
		}
		return target{}, api.Conflict.Errorf("that agent holds several delegations that act for you").
			WithHint("stop all your agents, or give a delegation's id, such as: %s", strings.Join(ids, " "))
	}
	if len(rows) == 0 {
		last, err := r.LastHeld(agent)
		if held, err := store.Found(err); !held {
			return target{}, cmp.Or(err, error(api.NotFound.Errorf("%s holds no delegation", agent)))
		}
		rows = append(rows, last)
	}
	return withKeylessRoot(r, target{kind: revocation.Delegation, id: rows[0].ID, name: rows[0].Name})
}

// withKeylessRoot takes in the root that was made with a link, as a close does.
func withKeylessRoot(r store.Reader, t target) (target, error) {
	c, err := closingOf(r, t.id)
	if err == nil && len(c.Chain) == 2 {
		err = c.widenToKeylessRoot(r)
	}
	t.id = c.row.ID
	return t, err
}

func closingOf(r store.Reader, delegation string) (c closing, err error) {
	if c.row, err = r.Delegation(delegation); err == nil {
		c.Delegation, err = chainOf(c.row)
	}
	return c, err
}

// commitOwn commits a person's stop, and sends it on its way to the verifiers.
func (a *Authority) commitOwn(ctx context.Context, r store.Reader, by Requester, request api.StopRequest, form string) (api.Stop, *landing, error) {
	t, _, err := a.aimOwn(ctx, r, request)
	if err != nil {
		return api.Stop{}, nil, err
	}
	c, cost := closing{subject: t.id}, costOfAll
	if t.kind == revocation.Delegation {
		if c, err = closingOf(r, t.id); err != nil {
			return api.Stop{}, nil, err
		}
		cost = 1
	}
	budget, _ := a.ownStops.LoadOrStore(r.Subject(), rate.NewLimiter(ownStopsASecond, ownStopsAtOnce))
	if !budget.(*rate.Limiter).AllowN(time.Now(), cost) {
		return api.Stop{}, nil, api.LimitExceeded.Errorf("you have asked for very many stops just now, so this one stopped nothing").
			WithHint("try again in %d seconds", costOfAll/ownStopsASecond)
	}
	if c.by, c.why, c.form = by, request.Reason, form; len(by.Spent) == 0 { // a browser's repeat must write too
		c.by.Spent = []SingleUse{{ID: [16]byte([]byte(rand.Text())), Until: a.Now()}}
	}
	if err := a.closeTogether(ctx, &c); err != nil || c.refusal != nil {
		return api.Stop{}, nil, cmp.Or(err, c.refusal)
	}
	if !c.isFirst { // an operator's stop of a key is theirs to see once it is stamped
		err = a.stampBriefly(ctx)
	}
	return api.Stop{Number: c.awaited.Number, Kind: t.kind, Target: t.id, Name: t.name, Repeated: !c.isFirst, Own: true}, c.landing, err
}

// closeSubject ends all that acts for a person, and what they have allowed but no app has fetched yet.
// It is a new stop even if nothing seems live: a root's own stop may not be final yet, and a failover may have lost a row.
func (a *Authority) closeSubject(tx *store.Tx, c *closing) error {
	again, err := a.sentBefore(tx, c.form, c.subject)
	if err != nil {
		return err
	} else if again {
		return a.closeSubjectAgain(tx, c)
	}
	if err := tx.ForgetCodesOf(c.subject); err != nil {
		return err
	}
	c.isFirst = true
	if c.awaited, err = a.appendStop(tx, c.by, target{kind: revocation.Subject, id: c.subject, isClose: true, chainsOnly: true}, c.why); err != nil {
		return err
	}
	return tx.AddLandings(c.awaited.Number)
}

// closeSubjectAgain answers a form that was sent before with its stop, and ends nothing more.
func (a *Authority) closeSubjectAgain(tx *store.Tx, c *closing) error {
	live, err := tx.MayHaveLiveRoot(c.subject, a.compacted())
	if err != nil {
		return err
	} else if live {
		c.refusal = api.Conflict.Errorf("this form was sent before, and the agents that are live now started after its stop")
	}
	c.awaited, err = tx.LastStop(revocation.Subject, c.subject)
	return err
}
