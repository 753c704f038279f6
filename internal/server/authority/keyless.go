package authority

import (
	"context"
	"errors"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// A lead without a key still has a DID, and each of its trees starts with a link
// for it. So a stop of the lead is an entry that every verifier understands. The
// holder's own link is made in the same transaction, with the same grant and end.

// keylessRoot is the first of those two links.
type keylessRoot struct {
	lead   store.Party
	origin event.Origin
	// redeem, if set, uses up what proved the lead.
	redeem func(tx *store.Tx, root string) error
}

// belowKeyless returns the holder's link below a new root of such a lead.
func (a *Authority) belowKeyless(root keylessRoot, user *provider.User, by Requester, ask Ask) (newborn, error) {
	n, err := a.rootOf(root.lead, user)
	n.by, n.ask, n.keyless = by, ask, &root
	n.Holder, n.Name = by.DID, defaultName(by.DID)
	return n, err
}

// addKeylessRoot stores the root above a holder's link, and returns its chain.
func (a *Authority) addKeylessRoot(tx *store.Tx, v view, holder newborn, now time.Time) (_ token.Chain, err error) {
	n, keyless := holder, holder.keyless
	n.Chain, n.Name, n.bearer = nil, keyless.lead.Name, false
	if n.Holder, err = did.Parse(keyless.lead.DID); err != nil {
		return nil, err
	}
	if err := n.checkUnblocked(tx.Reader); err != nil {
		return nil, err
	}
	d := n.linked(v, now)
	if keyless.redeem != nil {
		if err := keyless.redeem(tx, d.ID()); err != nil {
			return nil, err
		}
	}
	granted, err := d.Grant.MarshalJSON()
	if err := errors.Join(err, a.markSupervised(tx.Reader, v, &d)); err != nil {
		return nil, err
	}
	row, err := newRow(&d, granted, now)
	if err != nil {
		return nil, err
	}
	_, row.RefreshHash = newRefreshToken(row.ID) // which nobody gets
	if err := tx.AddDelegation(row); err != nil {
		return nil, err
	}
	return d.Chain, a.Record(tx, Requester{}, event.Event{Delegation: &event.Delegation{Delegation: Describe(row, now), Origin: &keyless.origin}})
}

// SignIn is a person's mandate, as its code is redeemed.
type SignIn struct {
	Lead string // its name
	User *provider.User
	Ask  Ask
	// Mandate is the id of the event.
	Mandate string
	// Bearer is for a host without a key. Its refresh token is bound to Client, its client_id.
	Bearer bool
	Client string
	// Redeem uses up the code in the issuing transaction, and is told the id of the tree's root.
	Redeem func(tx *store.Tx, root string) error
}

// SignInLead returns the lead of a name if a sign-in proves it.
func (a *Authority) SignInLead(ctx context.Context, name string) (store.Party, error) {
	lead, err := a.Store.Read(ctx).PartyNamed(api.Lead, name)
	if found, err := store.Found(err); err != nil || (found && lead.SignIn) {
		return lead, err
	}
	return lead, api.InvalidRequest.Errorf("no lead named %q is enrolled for sign-in", name).
		WithHint("an operator enrols it with: mandat agent add %s --grant FILE --sign-in", name)
}

// Offer returns what a user's sign-in would get now.
func (a *Authority) Offer(ctx context.Context, lead string, user *provider.User, ask Ask) (grant.Grant, error) {
	enrolled, err := a.SignInLead(ctx, lead)
	if err != nil {
		return grant.Grant{}, err
	}
	n, err := a.rootOf(enrolled, user)
	if err != nil {
		return grant.Grant{}, err
	}
	if n.Holder, err = did.Parse(enrolled.DID); err != nil {
		return grant.Grant{}, err
	}
	if err := n.checkUnblocked(a.Store.Read(ctx)); err != nil {
		return grant.Grant{}, err
	}
	narrowed, err := a.narrow(ctx, source{Grant: n.Grant}, sameHop, ask)
	return narrowed.Grant, err
}

// RootForSignIn starts a tree for a person. It lasts for its grant's ttl.
func (a *Authority) RootForSignIn(ctx context.Context, by Requester, s SignIn) (api.TokenReply, error) {
	lead, err := a.SignInLead(ctx, s.Lead)
	if err != nil {
		return api.TokenReply{}, err
	}
	if s.Bearer {
		by.DID = did.NewKey().DID() // nobody keeps the key
	}
	n, err := a.belowKeyless(keylessRoot{lead, event.Origin{Mandate: s.Mandate}, s.Redeem}, s.User, by, s.Ask)
	if err != nil {
		return api.TokenReply{}, err
	}
	if n.refusal = api.InvalidGrant; s.Bearer {
		return a.issueBearer(ctx, n, s.Client)
	}
	return a.issue(ctx, n)
}
