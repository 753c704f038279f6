package exchange

import (
	"context"

	"github.com/ory/fosite"

	"github.com/mandat/mandat/internal/server/apps"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/api"
)

// grantType is what the fosite.TokenEndpointHandlers share.
type grantType struct {
	name      string
	authority *authority.Authority
}

func (g grantType) CanSkipClientAuth(context.Context, fosite.AccessRequester) bool { return false }

func (g grantType) CanHandleTokenEndpointRequest(_ context.Context, request fosite.AccessRequester) bool {
	return request.GetGrantTypes().ExactOne(g.name)
}

// issue fills in the response to a request of this type. Fosite offers it to every handler.
func (g grantType) issue(request fosite.AccessRequester, response fosite.AccessResponder, mint func(*findings) (api.TokenReply, error)) (err error) {
	if !request.GetGrantTypes().ExactOne(g.name) {
		return fosite.ErrUnknownRequest
	}
	f := findingsOf(request)
	if f.reply, err = mint(f); err != nil {
		return err
	}
	response.SetAccessToken(f.reply.AccessToken)
	response.SetTokenType(f.reply.TokenType)
	return nil
}

// clientCredentials gives a lead a root for itself.
type clientCredentials struct{ grantType }

func (h clientCredentials) HandleTokenEndpointRequest(ctx context.Context, request fosite.AccessRequester) (err error) {
	f := findingsOf(request)
	if _, err := h.authority.Lead(ctx, f.by); err != nil {
		return err
	}
	f.ask, err = parseAsk(request.GetRequestForm())
	return err
}

func (h clientCredentials) PopulateTokenEndpointResponse(ctx context.Context, request fosite.AccessRequester, response fosite.AccessResponder) error {
	return h.issue(request, response, func(f *findings) (api.TokenReply, error) { return h.authority.Root(ctx, f.by, nil, f.ask) })
}

// refresh gives a holder a new token for the same delegation. Fosite's own
// handler would ignore the narrowing.
type refresh struct{ grantType }

func (h refresh) HandleTokenEndpointRequest(_ context.Context, request fosite.AccessRequester) (err error) {
	form := request.GetRequestForm()
	if !form.Has("refresh_token") {
		return api.InvalidRequest.Errorf("refresh_token is missing")
	}
	if form.Has("authorization_details") {
		return api.InvalidDetails.Errorf("a refresh narrows only by scope, audience and resource").
			WithHint("to narrow further, exchange the token without an actor_token")
	}
	findingsOf(request).ask, err = parseAsk(form) // which then has no grant to parse
	return err
}

func (h refresh) PopulateTokenEndpointResponse(ctx context.Context, request fosite.AccessRequester, response fosite.AccessResponder) error {
	return h.issue(request, response, func(f *findings) (api.TokenReply, error) {
		form := request.GetRequestForm()
		if text := bearerIn(api.TokenPath, form); text != "" {
			return h.authority.RefreshBearer(ctx, text, form.Get("client_id"), f.ask)
		}
		f.ask.ByApp = apps.Names(form.Get("client_id"))
		return h.authority.Refresh(ctx, f.by, form.Get("refresh_token"), f.ask)
	})
}
