// Package exchange serves the OAuth endpoints: the token endpoint with its
// grant types and the OAuth side of a sign-in, on fosite, and revocation and introspection.
//
// It exists for package issuer. Its API names internal types, and is outside
// the compatibility promise; the endpoints' behaviour is inside it.
package exchange

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ory/fosite"

	"github.com/mandat/mandat/internal/server/apps"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/gate"
	"github.com/mandat/mandat/internal/server/mandate"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// Endpoints are one authority's OAuth endpoints.
type Endpoints struct {
	authority *authority.Authority
	gates     *gate.Gates
	providers *provider.Set
	apps      *apps.Registry
	oauth     fosite.OAuth2Provider
}

// New returns the endpoints. Without a registry nobody signs in to an app.
func New(a *authority.Authority, gates *gate.Gates, providers *provider.Set, registry *apps.Registry) *Endpoints {
	e := &Endpoints{authority: a, gates: gates, providers: providers, apps: registry}
	// The authority keeps the records, so fosite needs no storage.
	e.oauth = fosite.NewOAuth2Provider(nil, &fosite.Config{
		ClientAuthenticationStrategy: client,
		TokenEndpointHandlers: fosite.TokenEndpointHandlers{
			clientCredentials{grantType{api.GrantClientCredentials, a}},
			tokenExchange{grantType{api.GrantTokenExchange, a}, gates, providers},
			refresh{grantType{api.GrantRefreshToken, a}},
			authorizationCode{grantType{api.GrantAuthorizationCode, a}, providers, registry},
		},
	})
	return e
}

// GrantTypes are those that the token endpoint serves.
func (e *Endpoints) GrantTypes() []string {
	if e.apps == nil {
		return api.GrantTypes
	}
	return append(slices.Clip(api.GrantTypes), api.GrantAuthorizationCode)
}

// Token serves the token endpoint.
func (e *Endpoints) Token(w http.ResponseWriter, r *http.Request) error {
	c, err := e.receive(w, r, api.TokenPath)
	defer c.release()
	if err != nil {
		return err
	}
	// To an unknown grant type fosite would say only invalid_request.
	if name := r.PostForm.Get("grant_type"); name == "" {
		return api.InvalidRequest.Errorf("grant_type is missing")
	} else if !slices.Contains(e.GrantTypes(), name) {
		return api.UnsupportedGrantType.Errorf("unknown grant_type").WithHint("use one of: %s", strings.Join(e.GrantTypes(), " "))
	}
	found := &findings{by: c.by}
	err = e.gates.Tokens.Pass(r.Context(), c.from.Owner, func() error {
		request, err := e.oauth.NewAccessRequest(r.Context(), r, found)
		if err == nil {
			_, err = e.oauth.NewAccessResponse(r.Context(), request)
		}
		return err
	})
	if err != nil {
		return err
	}
	w.Header().Set("Pragma", "no-cache")
	api.Write(w, http.StatusOK, &found.reply)
	return nil
}

// findings is fosite's session: what a handler has established of a request in
// its first step, and issues on in its second.
type findings struct {
	fosite.DefaultSession
	by  authority.Requester
	ask authority.Ask
	// An exchange has a user, a workload, or else a parent and a child.
	user     *provider.User
	workload *authority.Workload
	parent   *token.Token
	child    authority.Child
	// A code comes with its user.
	code mandate.Code

	reply api.TokenReply
}

func findingsOf(request fosite.Requester) *findings { return request.GetSession().(*findings) }

// client tells fosite who was authenticated. Any key is a client.
func client(ctx context.Context, _ *http.Request, _ url.Values) (fosite.Client, error) {
	return &fosite.DefaultClient{ID: findingsOf(ctx.Value(fosite.AccessRequestContextKey).(fosite.Requester)).by.DID.String()}, nil
}
