package exchange

import (
	"context"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Durable is the token exchange for a child that can be resumed. It has a route of
// its own, since an older authority would ignore a parameter and make a second child.
func (e *Endpoints) Durable(ctx context.Context, by authority.Requester, request api.DurableRequest) (reply api.TokenReply, err error) {
	a := e.authority
	parent, err := a.Held(ctx, by, request.Token)
	if err != nil {
		return reply, err
	}
	consent, err := token.CheckConsent(request.Consent, a.Issuer, by.DID, a.Now())
	if err != nil {
		return reply, api.InvalidRequest.Errorf("consent is not a valid consent: %v", err)
	}
	by.Spent = append(by.Spent, singleUse(consent, "the consent", api.InvalidRequest))
	var ask authority.Ask
	if request.Details != nil {
		if ask, err = parseDetails("[" + string(request.Details) + "]"); err != nil {
			return reply, err
		}
	}
	if reply, err = a.DelegateDurably(ctx, by, parent, authority.Child{DID: consent.Signer, Consent: request.Consent}, ask); err == nil {
		e.gates.Remember(consent.Signer, parent.Lead())
	}
	return reply, err
}
