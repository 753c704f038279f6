package exchange

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/ory/fosite"
	"github.com/ory/fosite/storage"

	"github.com/mandat/mandat/internal/server/apps"
	"github.com/mandat/mandat/internal/server/mandate"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
)

// authorizationCode redeems a code. Fosite's own handler would mint its own tokens,
// and let anyone who has seen a used code end what it gave.
type authorizationCode struct {
	grantType
	providers *provider.Set
	apps      *apps.Registry
}

// HandleTokenEndpointRequest checks all that the code is bound to. A failure leaves the code as it was.
func (h authorizationCode) HandleTokenEndpointRequest(ctx context.Context, request fosite.AccessRequester) (err error) {
	f, form := findingsOf(request), request.GetRequestForm()
	if !form.Has("code") {
		return api.InvalidRequest.Errorf("code is missing")
	}
	if f.code, err = mandate.On(h.authority).FindCode(ctx, hash(form.Get("code"))); err != nil {
		return err
	}
	scratch := storage.NewMemoryStore()
	scratch.PKCES[string(hash(form.Get("code")))] = &fosite.Request{
		Form: url.Values{"code_challenge": {f.code.Challenge}, "code_challenge_method": {"S256"}},
	}
	if err := pkceHandler(scratch).HandleTokenEndpointRequest(ctx, request); err != nil {
		return fromFosite(err)
	}
	switch m := f.code.Mandate; {
	case cmp.Or(form.Get("client_id"), f.by.DID.String()) != m.Client:
		return api.InvalidGrant.Errorf("the code is for another client_id")
	case form.Get("redirect_uri") != m.RedirectURI && (form.Has("redirect_uri") || !f.code.RedirectImplied):
		return api.InvalidGrant.Errorf("redirect_uri is not the one that the code was sent to")
	case m.Key != "" && m.Key != f.by.DID.Thumbprint():
		return api.InvalidGrant.Errorf("the code needs a DPoP proof by the key that the sign-in named")
	case f.by.DID.IsZero() && !m.Bearer:
		return api.InvalidGrant.Errorf("this sign-in gives no bearer token, so its code needs a DPoP proof").
			WithHint("use \"mandat login\" and \"mandat connect\", or ask the operator to allow bearers")
	}
	if err := h.checkResources(ctx, form, f.code.Mandate); err != nil {
		return err
	}
	person, err := h.providers.Identify(f.code.Provider, f.code.Claims)
	if err == nil {
		f.user, err = h.providers.Permit(person, h.apps.Lead)
	}
	if err != nil || person.Subject != f.code.Mandate.Subject {
		return api.InvalidGrant.Errorf("the provider's settings have changed since the consent").WithHint(api.HintSignIn)
	}
	return nil
}

// checkResources refuses a resource that the person did not allow.
func (h authorizationCode) checkResources(ctx context.Context, form url.Values, m event.Mandate) error {
	ask, err := parseAsk(url.Values{"resource": form["resource"]})
	if err != nil {
		return err
	}
	allowed, err := token.ParseGrant(string(m.Grant))
	if err != nil {
		return err
	}
	for _, resource := range ask.Resources {
		verifier, err := h.authority.Serving(ctx, resource)
		if err != nil {
			return err
		}
		if !slices.Contains(allowed.Audience(), verifier.Name) {
			return api.InvalidTarget.Errorf("the code is not for the resource %.300q", resource)
		}
	}
	return nil
}

func (h authorizationCode) PopulateTokenEndpointResponse(ctx context.Context, request fosite.AccessRequester, response fosite.AccessResponder) error {
	return h.issue(request, response, func(f *findings) (api.TokenReply, error) {
		return mandate.On(h.authority).Redeem(ctx, f.by, f.code, f.user)
	})
}
