package authority

import (
	"context"
	"errors"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Root starts a chain for the calling lead, on behalf of a user if one is given.
func (a *Authority) Root(ctx context.Context, by Requester, user *provider.User, ask Ask) (api.TokenReply, error) {
	lead, err := a.Lead(ctx, by)
	if err != nil {
		return api.TokenReply{}, err
	}
	if lead.UsersOnly && user == nil {
		return api.TokenReply{}, api.UnauthorizedClient.Errorf("the lead %q acts only for users, and gets no root of its own", lead.Name).
			WithHint("exchange a user's token, as \"mandat delegate --user-token-file\" and the SDKs' RootFor do")
	}
	n, err := a.rootOf(lead, user)
	if err != nil {
		return api.TokenReply{}, err
	}
	if n.by, n.ask, n.Holder = by, ask, by.DID; user != nil {
		n.latest = user.Ends
	}
	return a.issue(ctx, n)
}

// rootOf returns the most that a lead's root can hold, for a user or else for itself.
func (a *Authority) rootOf(lead store.Party, user *provider.User) (n newborn, err error) {
	n = newborn{lead: lead.DID, user: user, step: sameHop, refusal: api.UnauthorizedClient}
	n.Subject, n.Name = lead.DID, lead.Name
	if n.Grant, err = token.ParseGrant(lead.Ceiling); err == nil && user != nil {
		n.Subject, n.identity, n.refusal = user.Subject, user.Identity, api.InvalidRequest
		a.Providers.WarnOfApprovers(lead.Name, lead.Ceiling, n.Grant)
		n.Grant, err = a.forUser(n.Grant, user)
	}
	n.stillHolds = func(r store.Reader) error {
		now, err := r.Party(lead.DID)
		if err == nil && !now.SameButForAttributes(lead) {
			return api.Unavailable.Errorf("the lead's enrolment changed during the request").WithHint("try again")
		}
		return err
	}
	return n, err
}

// Lead returns the caller's enrolment if it is a lead.
func (a *Authority) Lead(ctx context.Context, by Requester) (store.Party, error) {
	lead, err := a.Store.Read(ctx).Party(by.DID.String())
	if errors.Is(err, store.ErrNotFound) || (err == nil && (lead.Kind != api.Lead || lead.RemovedMS != 0)) {
		return lead, api.InvalidClient.Errorf("%s is not an enrolled lead", by.DID).
			WithHint("use the credential from \"mandat agent add\", or one that a parent delegated")
	}
	return lead, err
}

func (a *Authority) forUser(ceiling grant.Grant, user *provider.User) (grant.Grant, error) {
	if err := CheckSubject(user.Subject); err != nil {
		return grant.Grant{}, err
	}
	canonical := a.cache.latest().verifiers.canonical
	permissions := make([]grant.Request, len(user.Permissions))
	for i, permission := range user.Permissions {
		permissions[i] = permission.MapAudience(canonical)
	}
	intersect := grant.Grant.Intersect
	if user.ExactSum {
		intersect = grant.Grant.IntersectExact
	}
	shared, err := intersect(ceiling.MapAudience(canonical), permissions...)
	if err != nil {
		return grant.Grant{}, GrantError(err)
	}
	return shared, nil
}
