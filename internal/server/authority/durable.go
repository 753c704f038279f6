package authority

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/revocation"
)

// errOvertaken says that a durable key's delegation changed, or ended, since it was read.
var errOvertaken = errors.New("the durable delegation has changed")

// durableTries is enough to see a delegation end, and then lose the race for the next.
const durableTries = 3

// DelegateDurably is Delegate for a key that has one delegation at a time. While
// that lives the key gets it back, after its end a new one, and after a stop nothing.
func (a *Authority) DelegateDurably(ctx context.Context, by Requester, parent *token.Token, child Child, ask Ask) (api.TokenReply, error) {
	if child.DID == parent.Holder {
		return api.TokenReply{}, api.InvalidRequest.Errorf("a durable delegation needs a key other than its parent's")
	}
	if err := a.MayDelegate(by, parent); err != nil {
		return api.TokenReply{}, err
	}
	parent, err := a.Tokens.complete(ctx, parent)
	if err != nil {
		return api.TokenReply{}, err
	}
	n := a.below(parent, by, child, ask)
	for range durableTries {
		if reply, err := a.tryDurably(ctx, n); !errors.Is(err, errOvertaken) {
			return reply, err
		}
	}
	return api.TokenReply{}, api.Unavailable.Errorf("%v during the request", errOvertaken).WithHint("try again")
}

func (a *Authority) tryDurably(ctx context.Context, n newborn) (api.TokenReply, error) {
	r := a.Store.Read(ctx)
	last, err := findDurable(r, n.Holder.String())
	switch {
	case errors.Is(err, store.ErrNotFound):
		return a.issueDurable(ctx, n, nil)
	case err != nil:
		return api.TokenReply{}, err
	case !last.belongsUnder(&n.Delegation):
		return api.TokenReply{}, api.InvalidRequest.Errorf("the key is that of a durable delegation under other agents, or for another subject").
			WithHint("resume under another id")
	}
	// A stopped key hears that, whatever else is wrong with the request.
	if err := last.checkNeverStopped(r); err != nil {
		return api.TokenReply{}, err
	}
	if a.Now().Before(last.Ends()) {
		return a.reissue(ctx, n, last)
	}
	return a.issueDurable(ctx, n, last)
}

// issueDurable makes a key's first delegation, or the one that follows an ended one.
func (a *Authority) issueDurable(ctx context.Context, n newborn, ended *durable) (api.TokenReply, error) {
	n.stored = func(tx *store.Tx, row store.Delegation) error {
		var previous string
		if ended != nil {
			if err := ended.checkNeverStopped(tx.Reader); err != nil {
				return err
			}
			previous = ended.ID()
		}
		won, err := tx.PutDurable(store.Durable{
			Agent: row.Agent, Delegation: row.ID, Subject: row.Subject, Chain: row.Chain, Generation: row.Generation, Secret: []byte(rand.Text()),
		}, previous)
		if err == nil && !won {
			return errOvertaken
		}
		return err
	}
	return a.issue(ctx, n)
}

// durable is as much of a key's latest delegation as a stop can name.
type durable struct {
	token.Delegation
	secret []byte
}

func findDurable(r store.Reader, agent string) (*durable, error) {
	row, err := r.Durable(agent)
	if err != nil {
		return nil, err
	}
	d, err := chainOf(store.Delegation{ID: row.Delegation, Subject: row.Subject, Chain: row.Chain, Generation: row.Generation})
	return &durable{d, row.Secret}, err
}

// belongsUnder reports whether a parent acts for the same subject, through the same
// keys, as the one that made the delegation. A lead's later root does.
func (d *durable) belongsUnder(parent *token.Delegation) bool {
	sameKey := func(x, y token.Link) bool { return x.Agent == y.Agent }
	return d.Subject == parent.Subject && slices.EqualFunc(d.Chain[:len(d.Chain)-1], parent.Chain, sameKey)
}

// checkNeverStopped asks SQL, which keeps every stop, and not the cache, which forgets
// one once all that it killed has ended. A restore counts too: it may have lost a stop.
func (d *durable) checkNeverStopped(r store.Reader) error {
	state, err := r.State()
	if err != nil {
		return err
	}
	if d.Generation != state.Generation {
		return api.InvalidRequest.Errorf("the durable delegation %s is from before the authority's database was restored, which may have lost its stop", d.ID()).
			WithReason(api.ReasonRevoked).WithHint("new work needs a new id")
	}
	targets := []string{"", d.Subject} // a stop of all has the empty one
	for _, link := range d.Chain {
		targets = append(targets, link.ID, link.Agent)
	}
	stops, err := r.StopsNaming(targets, d.Chain[0].Epoch)
	if err != nil {
		return err
	}
	covering := stop.NewSet(state.Generation)
	for _, s := range stops {
		if d.couldBeCoveredBy(s.Entry, store.Time(s.CreatedMS)) {
			covering.Add(s.Entry)
		}
	}
	if number := covering.Killer(d.Marks(stop.Forever)); number != 0 {
		return api.InvalidRequest.Errorf("the durable delegation %s was closed or revoked, or one above it was", d.ID()).
			WithReason(api.ReasonRevoked).WithHint("a stopped id stays stopped, so new work needs a new id; \"mandat inspect %s\" shows the stop", event.StopID(number))
	}
	return nil
}

// couldBeCoveredBy leaves out the stops of others that came after the delegation's end.
func (d *durable) couldBeCoveredBy(e revocation.Entry, at time.Time) bool {
	own := d.Chain.Last()
	return at.Before(d.Ends()) || e.Target == own.ID || e.Target == own.Agent
}
