package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
)

const maxSecretBytes = 4 << 10

// OperatorGroup gives operators' roles to a group's members when they sign in.
type OperatorGroup struct {
	Group string     `yaml:"group"`
	Roles []api.Role `yaml:"roles"`
}

// addSignIn checks a provider's settings for sign-in, and reads its secret.
func (s *Set) addSignIn(p *provider) error {
	if p.ClientID == "" {
		if p.ClientSecretFile != "" || len(p.Scopes)+len(p.Operators) > 0 || p.SkipUserinfo || p.GroupApprovers {
			return errors.New("client_id is missing: client_secret_file, scopes, skip_userinfo, operators and group_approvers are for sign-in")
		}
		return nil
	}
	for i, o := range p.Operators {
		if o.Group == "" || len(o.Roles) == 0 || slices.ContainsFunc(o.Roles, func(role api.Role) bool { return !slices.Contains(api.Roles, role) }) {
			return fmt.Errorf("entry %d of operators needs a group, and roles from %v", i+1, api.Roles)
		}
	}
	if p.ClientSecretFile != "" {
		secret, err := textfile.Read(p.path(p.ClientSecretFile), maxSecretBytes)
		if err != nil {
			return fmt.Errorf("client_secret_file: %w", err)
		}
		if p.secret = strings.TrimSpace(string(secret)); p.secret == "" {
			return errors.New("client_secret_file is empty: a public client leaves the setting out")
		}
	}
	s.signIn = append(s.signIn, p.Name)
	return nil
}

// SignInProviders names those that people can sign in with, in the file's order.
func (s *Set) SignInProviders() []string { return s.signIn }

// SignsIn reports whether a provider is one of them.
func (s *Set) SignsIn(name string) bool { return slices.Contains(s.signIn, name) }

// SignsInApps reports whether a provider's people can allow apps.
func (s *Set) SignsInApps(name string) bool { return s.SignsIn(name) && s.named[name].SignInLead != "" }

// SignsInFor reports whether a provider's people can allow apps that act under a lead.
func (s *Set) SignsInFor(name, lead string) bool {
	return s.SignsIn(name) && s.named[name].SignInLead == lead
}

// Roles returns a person's roles as an operator, under today's settings.
func (s *Set) Roles(id *Identity) (roles []api.Role) {
	for _, o := range s.named[id.Provider].Operators {
		if slices.Contains(id.Groups, o.Group) {
			roles = append(roles, o.Roles...)
		}
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

// ApproverGroups returns those of a person's groups that `approvers` can mean. A second
// provider, such as a partner's, must not gain approvals by naming a group alike.
func (s *Set) ApproverGroups(id *Identity) []string {
	if slices.Index(s.signIn, id.Provider) == 0 || s.named[id.Provider].GroupApprovers {
		return id.Groups
	}
	return nil
}

// GivesRole reports whether any group has a role.
func (s *Set) GivesRole(role api.Role) bool {
	return slices.ContainsFunc(s.signIn, func(name string) bool {
		return slices.ContainsFunc(s.named[name].Operators, func(o OperatorGroup) bool { return slices.Contains(o.Roles, role) })
	})
}

// Trip is what must be kept, secret and unchanged, while a browser is at a provider.
type Trip struct {
	Provider string `json:"provider"`
	State    string `json:"-"`
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	// RedirectURI and NeedsIssuer say how the answer will show whom it is from. They are
	// fixed at the start, since a provider can change its metadata.
	RedirectURI string `json:"redirect_uri"`
	NeedsIssuer bool   `json:"iss,omitzero"`
}

// relyingParty is the authority as one provider's client.
type relyingParty struct {
	oauth2.Config
	discovered  *oidc.Provider
	sendsIssuer bool
}

func (s *Set) relyingParty(ctx context.Context, name string) (*relyingParty, error) {
	if !s.SignsIn(name) {
		return nil, api.NotFound.Errorf("nobody signs in here with a provider named %.70q", name)
	}
	p := s.named[name]
	discovered, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	var metadata struct {
		Scopes      []string `json:"scopes_supported"`
		SendsIssuer bool     `json:"authorization_response_iss_parameter_supported"`
	}
	err = discovered.Claims(&metadata)
	endpoint := discovered.Endpoint()
	urls := []string{endpoint.AuthURL, endpoint.TokenURL, cmp.Or(discovered.UserInfoEndpoint(), p.Issuer)}
	if err != nil || slices.ContainsFunc(urls, func(u string) bool { return !mayLead(p.Issuer, u) }) {
		return nil, p.failed("lacks an https endpoint for sign-in", cmp.Or(err, fmt.Errorf("its discovery document has %.200q", urls)))
	}
	if p.secret == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	scopes := strings.Fields(strings.Join(p.Scopes, " "))
	if p.Scopes == nil {
		// Some providers give groups only under this scope, and others refuse it.
		if scopes = []string{"profile", "email"}; slices.Contains(metadata.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	if !slices.Contains(scopes, oidc.ScopeOpenID) {
		scopes = append([]string{oidc.ScopeOpenID}, scopes...)
	}
	return &relyingParty{oauth2.Config{ClientID: p.ClientID, ClientSecret: p.secret, Endpoint: endpoint, Scopes: scopes}, discovered, metadata.SendsIssuer}, nil
}

// BeginSignIn returns where to send a browser. With otherAccount the provider is
// asked not to use the session that it has.
func (s *Set) BeginSignIn(ctx context.Context, name, callback string, otherAccount bool) (trip Trip, location string, err error) {
	rp, err := s.relyingParty(ctx, name)
	if err != nil {
		return trip, "", err
	}
	// Against mix-up (RFC 9700, 4.4): of the providers that share a redirect URI, only
	// the first may answer without naming itself.
	if rp.RedirectURL = callback; !rp.sendsIssuer && name != s.signIn[0] {
		rp.RedirectURL += "/" + name
	}
	trip = Trip{name, rand.Text(), rand.Text(), oauth2.GenerateVerifier(), rp.RedirectURL, rp.sendsIssuer}
	options := []oauth2.AuthCodeOption{oidc.Nonce(trip.Nonce), oauth2.S256ChallengeOption(trip.Verifier)}
	if otherAccount {
		options = append(options, oauth2.SetAuthURLParam("prompt", "login"))
	}
	return trip, rp.AuthCodeURL(trip.State, options...), nil
}

// FinishSignIn takes the answer that came to a redirect URI with the trip's state.
// The provider's tokens go no further than this.
func (s *Set) FinishSignIn(ctx context.Context, trip Trip, redirectURI string, answer url.Values) (*Identity, error) {
	rp, err := s.relyingParty(ctx, trip.Provider)
	if err != nil {
		return nil, err
	}
	p := s.named[trip.Provider]
	if redirectURI != trip.RedirectURI || ((trip.NeedsIssuer || answer.Has("iss")) && !slices.Equal(answer["iss"], []string{p.Issuer})) {
		return nil, api.InvalidRequest.Errorf("the answer does not show that it is from %s, where this sign-in began", p.Name)
	}
	if answer.Has("error") || answer.Get("code") == "" {
		return nil, refusal(p.Name, answer)
	}
	ctx, rp.RedirectURL = oidc.ClientContext(ctx, p.client), redirectURI
	tokens, err := rp.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(trip.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if refused.ErrorCode == "invalid_grant" {
			return nil, api.InvalidRequest.Errorf("%s no longer accepts this sign-in: it was used already, or came too late", p.Name)
		}
		// The rest of the reply could quote the request.
		return nil, p.failed("refused the authority's request for tokens", fmt.Errorf("%s: %.60s", refused.Response.Status, refused.ErrorCode))
	} else if err != nil {
		return nil, p.failed("gave no tokens", err)
	}
	compact, _ := tokens.Extra("id_token").(string)
	if compact == "" {
		return nil, p.failed("gave no ID token", nil)
	}
	claims, err := p.verify(ctx, compact, oidc.Config{ClientID: p.ClientID})
	if err != nil {
		return nil, err
	}
	nonce, _ := claims.Text("nonce")
	if party, _ := claims.Text("azp"); nonce != trip.Nonce || cmp.Or(party, p.ClientID) != p.ClientID {
		return nil, api.InvalidRequest.Errorf("the ID token from %s is for another sign-in", p.Name)
	}
	if rp.discovered.UserInfoEndpoint() != "" && !p.SkipUserinfo {
		// To go on without it could drop a group, and with it a permission's lower limit.
		if claims, err = rp.addUserinfo(ctx, tokens, claims); err != nil {
			return nil, p.failed("gave no usable answer at its userinfo_endpoint", err)
		}
	}
	delete(claims, "scp")
	if claims["scope"], err = json.Marshal(rp.granted(tokens)); err != nil {
		return nil, err
	}
	return s.Identify(p.Name, claims)
}

// addUserinfo adds what the ID token leaves out, which is often the groups and the email.
func (rp *relyingParty) addUserinfo(ctx context.Context, tokens *oauth2.Token, signed Claims) (claims Claims, err error) {
	info, err := rp.discovered.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, fmt.Errorf("%.300s", strings.ReplaceAll(err.Error(), tokens.AccessToken, "(the token)"))
	}
	if sub, _ := signed.Text("sub"); info.Subject != sub || sub == "" {
		return nil, errors.New("its sub is not the ID token's")
	}
	if err := info.Claims(&claims); err != nil {
		return nil, err
	}
	maps.Copy(claims, signed)
	return claims, nil
}

// granted returns the scopes that the authority asked for and that the provider says it
// gave. Neither alone would do: a person can edit the request in their browser.
func (rp *relyingParty) granted(tokens *oauth2.Token) string {
	given, _ := tokens.Extra("scope").(string)
	return strings.Join(slices.DeleteFunc(strings.Fields(given), func(scope string) bool { return !slices.Contains(rp.Scopes, scope) }), " ")
}

// refusal words an answer that has no code.
func refusal(name string, answer url.Values) error {
	said := strings.TrimSuffix(fmt.Sprintf("%.60s: %.300s", cmp.Or(answer.Get("error"), "no code"), answer.Get("error_description")), ": ")
	switch answer.Get("error") {
	case "access_denied":
		return api.AccessDenied.Errorf("you were not signed in at %s (%s)", name, said).
			WithHint("If you did not cancel, ask whoever runs %s to let your account use Mandat.", name)
	case "server_error", "temporarily_unavailable":
		return api.Unavailable.Errorf("the provider %s cannot sign you in just now (%s)", name, said).WithHint("Try again in a moment.")
	}
	return api.InvalidRequest.Errorf("the provider %s refused the request (%s)", name, said).
		WithHint("If it does so again, show this page to an operator of Mandat.")
}

// failed logs a cause that only an operator can mend, at a pace, since a stranger's code can bring it about.
func (p *provider) failed(what string, cause error) error {
	p.complaints.Do(func() { p.Log.Error("a sign-in failed: the provider "+what, "provider", p.Name, "error", cause) })
	return api.Unavailable.Errorf("the provider %s %s", p.Name, what).
		WithHint("Try again. If it stays so, tell an operator of Mandat: the authority's log has the cause.")
}

// Name returns what to call a person on a page. They may have chosen it themselves.
func (id *Identity) Name() string {
	for _, claim := range []string{"email", "preferred_username", "name"} {
		if text, _ := id.Claims.Text(claim); text != "" {
			return fmt.Sprintf("%.100s", text)
		}
	}
	return id.Sub
}
