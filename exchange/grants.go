package exchange

import (
	"context"
	"errors"
	"net/url"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/stop"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// clientCredentials gives a lead a root for itself.
func (e *Endpoints) clientCredentials(ctx context.Context, by authority.Requester, form url.Values) (api.TokenReply, error) {
	ask, err := parseAsk(form)
	if err != nil {
		return api.TokenReply{}, err
	}
	return e.authority.Root(ctx, by, nil, ask)
}

// refresh gives a holder a new token for the same delegation.
func (e *Endpoints) refresh(ctx context.Context, by authority.Requester, form url.Values) (api.TokenReply, error) {
	if !form.Has("refresh_token") {
		return api.TokenReply{}, api.InvalidRequest.Errorf("refresh_token is missing")
	}
	if form.Has("authorization_details") {
		return api.TokenReply{}, api.InvalidDetails.Errorf("a refresh narrows only by scope, audience and resource").
			WithHint("to narrow further, exchange the token without an actor_token")
	}
	ask, err := parseAsk(form)
	if err != nil {
		return api.TokenReply{}, err
	}
	return e.authority.Refresh(ctx, by, form.Get("refresh_token"), ask)
}

// tokenExchange adds a hop below a Mandat token, or starts a chain from a user's
// token (RFC 8693).
func (e *Endpoints) tokenExchange(ctx context.Context, by authority.Requester, form url.Values) (api.TokenReply, error) {
	if err := checkTokenTypes(form); err != nil {
		return api.TokenReply{}, err
	}
	ask, err := parseAsk(form)
	if err != nil {
		return api.TokenReply{}, err
	}
	parent, err := e.authority.Tokens.Open(ctx, form.Get("subject_token"), e.authority.Now())
	switch {
	case errors.Is(err, token.ErrExpired), errors.Is(err, stop.ErrKeyRevoked):
		return api.TokenReply{}, api.InvalidRequest.Errorf("subject_token has expired").WithReason(api.ReasonExpired).WithHint("refresh it first")
	case api.Unavailable.Is(err):
		return api.TokenReply{}, err
	case err != nil:
		if issuer := provider.IssuerInsecure(form.Get("subject_token")); issuer != "" && issuer != e.authority.Issuer {
			return e.userRoot(ctx, by, form, ask)
		}
		return api.TokenReply{}, api.InvalidRequest.Errorf("subject_token: %v", err)
	}
	child := authority.Child{DID: by.DID, Consent: form.Get("actor_token")}
	if child.Consent != "" {
		consent, err := token.CheckConsent(child.Consent, e.authority.Issuer, by.DID, e.authority.Now())
		if err != nil {
			return api.TokenReply{}, api.InvalidRequest.Errorf("actor_token is not a valid consent: %v", err)
		}
		child.DID = consent.Signer
		by.Spent = append(by.Spent, singleUse(consent, "the consent in actor_token", api.InvalidRequest))
	}
	return e.authority.Delegate(ctx, by, parent, child, ask)
}

// userRoot gives a lead a root for the user whom a provider's token names.
func (e *Endpoints) userRoot(ctx context.Context, by authority.Requester, form url.Values, ask authority.Ask) (api.TokenReply, error) {
	if form.Has("actor_token") {
		return api.TokenReply{}, api.InvalidRequest.Errorf("a user's token is exchanged without an actor_token").
			WithHint("the lead takes the root, and delegates from that")
	}
	lead, err := e.authority.Lead(ctx, by)
	if api.InvalidClient.Is(err) {
		return api.TokenReply{}, api.InvalidRequest.Errorf("subject_token is not this authority's, and only a lead can exchange a user's token")
	} else if err != nil {
		return api.TokenReply{}, err
	}
	user, err := e.providers.User(ctx, provider.Lead{Name: lead.Name, DID: by.DID}, form.Get("subject_token"))
	if err != nil {
		return api.TokenReply{}, err
	}
	return e.authority.Root(ctx, by, user, ask)
}

func checkTokenTypes(form url.Values) error {
	subject, requested := form.Get("subject_token_type"), form.Get("requested_token_type")
	switch {
	case !form.Has("subject_token"):
		return api.InvalidRequest.Errorf("subject_token is missing")
	case subject != api.TypeAccessToken && subject != api.TypeJWT && subject != api.TypeIDToken:
		return api.InvalidRequest.Errorf("subject_token_type must be %s, or the type for jwt or id_token", api.TypeAccessToken)
	case form.Has("actor_token") && form.Get("actor_token_type") != api.TypeJWT:
		return api.InvalidRequest.Errorf("actor_token_type must be %s", api.TypeJWT)
	case form.Has("actor_token_type") && !form.Has("actor_token"):
		return api.InvalidRequest.Errorf("actor_token_type is given without an actor_token")
	case requested != "" && requested != api.TypeAccessToken && requested != api.TypeJWT:
		return api.InvalidRequest.Errorf("requested_token_type must be %s", api.TypeAccessToken)
	}
	return nil
}
