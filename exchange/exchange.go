// Package exchange serves the OAuth endpoints: the token endpoint with its
// grant types, on fosite, and revocation and introspection.
//
// It exists for package issuer. Its API names internal types, and is outside
// the compatibility promise; the endpoints' behaviour is inside it.
package exchange

import (
	"context"
	"net/http"
	"net/url"

	"github.com/ory/fosite"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/wire/api"
)

// Endpoints are one authority's OAuth endpoints.
type Endpoints struct {
	authority *authority.Authority
	providers *provider.Set
	grants    map[string]grantFunc
	oauth     fosite.OAuth2Provider
}

// grantFunc serves one grant type.
type grantFunc func(context.Context, authority.Requester, url.Values) (api.TokenReply, error)

// New returns the endpoints.
func New(a *authority.Authority, providers *provider.Set) *Endpoints {
	e := &Endpoints{authority: a, providers: providers}
	e.grants = map[string]grantFunc{
		api.GrantClientCredentials: e.clientCredentials,
		api.GrantTokenExchange:     e.tokenExchange,
		api.GrantRefreshToken:      e.refresh,
	}
	config := &fosite.Config{ClientAuthenticationStrategy: e.fositeClient}
	for grantType, serve := range e.grants {
		// Append would keep only one handler of a Go type.
		config.TokenEndpointHandlers = append(config.TokenEndpointHandlers, handler{grantType, serve})
	}
	// The authority keeps the records, so fosite needs no storage.
	e.oauth = fosite.NewOAuth2Provider(nil, config)
	return e
}

// Token serves the token endpoint.
func (e *Endpoints) Token(w http.ResponseWriter, r *http.Request) error {
	bodyHash, err := readForm(r)
	if err != nil {
		return err
	}
	if grantType := r.PostForm.Get("grant_type"); grantType == "" {
		return api.InvalidRequest.Errorf("grant_type is missing")
	} else if e.grants[grantType] == nil {
		return api.UnsupportedGrantType.Errorf("unknown grant_type").
			WithHint("use %s, %s or %s", api.GrantClientCredentials, api.GrantTokenExchange, api.GrantRefreshToken)
	}
	ctx := context.WithValue(r.Context(), bodyHashKey{}, bodyHash)
	request, err := e.oauth.NewAccessRequest(ctx, r, &fosite.DefaultSession{})
	if err != nil {
		return err
	}
	response, err := e.oauth.NewAccessResponse(ctx, request)
	if err != nil {
		return err
	}
	w.Header().Set("Pragma", "no-cache")
	api.Write(w, http.StatusOK, response.GetExtra(wholeReply))
	return nil
}

type bodyHashKey struct{}

// wholeReply carries an [api.TokenReply] through fosite, whose own writer would
// encode the grant twice.
const wholeReply = "reply"

// client is fosite's view of a caller.
type client struct {
	fosite.DefaultClient
	caller authority.Requester
}

func (e *Endpoints) fositeClient(ctx context.Context, r *http.Request, _ url.Values) (fosite.Client, error) {
	bodyHash, _ := ctx.Value(bodyHashKey{}).(string)
	caller, err := e.authenticate(r, api.TokenPath, bodyHash)
	if err != nil {
		return nil, err
	}
	return &client{fosite.DefaultClient{ID: caller.DID.String()}, caller}, nil
}

// handler is the fosite.TokenEndpointHandler of one grant type.
type handler struct {
	grantType string
	serve     grantFunc
}

func (h handler) CanSkipClientAuth(context.Context, fosite.AccessRequester) bool { return false }

func (h handler) CanHandleTokenEndpointRequest(_ context.Context, request fosite.AccessRequester) bool {
	return request.GetRequestForm().Get("grant_type") == h.grantType
}

// HandleTokenEndpointRequest leaves all to PopulateTokenEndpointResponse: the
// checks and the issue must share one transaction.
func (h handler) HandleTokenEndpointRequest(context.Context, fosite.AccessRequester) error {
	return nil
}

func (h handler) PopulateTokenEndpointResponse(ctx context.Context, request fosite.AccessRequester, response fosite.AccessResponder) error {
	c, authenticated := request.GetClient().(*client)
	if !authenticated || !h.CanHandleTokenEndpointRequest(ctx, request) {
		return fosite.ErrUnknownRequest
	}
	reply, err := h.serve(ctx, c.caller, request.GetRequestForm())
	if err != nil {
		return err
	}
	response.SetAccessToken(reply.AccessToken)
	response.SetTokenType(reply.TokenType)
	response.SetExtra(wholeReply, &reply)
	return nil
}
