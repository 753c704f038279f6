// Package provider turns a trusted OpenID Connect provider's token into a user
// with permissions.
package provider

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
)

// Set is the trusted providers. It is safe for concurrent use.
type Set struct {
	providers map[string]*provider // by issuer
	named     map[string]*provider
	signIn    []string // the names of those with a client_id
	client    *http.Client
	now       func() time.Time
	ceilings  sync.Map // by lead, the last that WarnOfApprovers looked at
}

type provider struct {
	Config
	Options
	*keyring
	secret          string   // the authority's, as its client
	transmitterKeys *keyring // nil if they are the tokens'
	client          *http.Client
}

// Options are what all providers share.
type Options struct {
	// Dir is where a relative path in a Config starts.
	Dir string
	// CAFile has certificates to trust beside the system's.
	CAFile string
	// SignInLead is the one that apps' sign-ins act under, if there are any.
	SignInLead string
	Log        *slog.Logger
	Now        func() time.Time
}

// NewSet checks the settings. It makes no request, so that the authority starts
// while a provider is down.
func NewSet(configs []Config, options Options) (_ *Set, err error) {
	s := &Set{providers: map[string]*provider{}, named: map[string]*provider{}, now: options.Now}
	if s.client, err = newClient(options.CAFile); err != nil {
		return nil, err
	}
	for _, c := range configs {
		p, err := newProvider(c, options)
		if err == nil {
			err = s.addSignIn(p)
		}
		if err != nil {
			return nil, fmt.Errorf("provider %q: %w", c.Name, err)
		}
		if s.Has(c.Name) || s.providers[c.Issuer] != nil {
			return nil, fmt.Errorf("provider %q: another has the same name or issuer", c.Name)
		}
		s.named[c.Name], s.providers[c.Issuer] = p, p
		c.warnOfUnrelatedLimits(options.Log)
		c.warnOfStrangers(options.Log)
	}
	return s, nil
}

func newProvider(c Config, options Options) (p *provider, err error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	p = &provider{Config: c, Options: options}
	if p.client, err = newClient(options.CAFile, p.path(c.CA)); err != nil {
		return nil, fmt.Errorf("ca: %w", err)
	}
	if c.DiscoveryTokenFile != "" {
		if _, err := readToken(p.path(c.DiscoveryTokenFile)); err != nil {
			return nil, err
		}
	}
	p.keyring = p.newKeyring(c.Issuer, c.KeysURL, p.path(c.DiscoveryTokenFile))
	if c.Signals.KeysURL != "" {
		p.transmitterKeys = p.newKeyring(c.Signals.Issuer, c.Signals.KeysURL, "")
	}
	return p, nil
}

// path finds a file that the settings name.
func (o Options) path(file string) string {
	if file == "" || filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(o.Dir, file)
}

// Client is for whatever else the authority fetches. It trusts the authority's CA,
// bounds time and size, takes only https or loopback, and follows no redirect.
func (s *Set) Client() *http.Client { return s.client }

// Has reports whether a provider has a name.
func (s *Set) Has(name string) bool { return s.named[name] != nil }

func (s *Set) withIssuer(iss string) *provider {
	if iss == "accounts.google.com" { // Google documents both spellings
		iss = "https://" + iss
	}
	return s.providers[iss]
}

// User is a person whom a provider vouches for.
type User struct {
	*Identity
	Permissions []grant.Request
	// ExactSum says that the permissions add up by [grant.Grant.IntersectExact].
	ExactSum bool
	// Ends is the latest that a root which is exchanged for the user's token may end.
	Ends time.Time
}

// User checks a user's token on behalf of a lead.
func (s *Set) User(ctx context.Context, lead Lead, compact string) (*User, error) {
	id, err := s.Verify(ctx, compact)
	if err != nil {
		return nil, err
	}
	if err := id.MayBeUsedBy(lead); err != nil {
		return nil, err
	}
	return s.Permit(id, lead.Name)
}

// Verify checks a user's or a workload's token.
func (s *Set) Verify(ctx context.Context, compact string) (*Identity, error) {
	if err := checkShape(compact); err != nil {
		return nil, api.InvalidRequest.Errorf("subject_token: %v", err)
	}
	claimed := peek(compact)
	if claimed.isEvent() {
		return nil, api.InvalidRequest.Errorf("subject_token is a logout token or another security event, which proves nobody").
			WithHint("send an access token or an ID token")
	}
	p := s.withIssuer(claimed.Issuer)
	if p == nil {
		return nil, api.InvalidRequest.Errorf("subject_token is from neither this authority nor a provider that it trusts").
			WithHint("providers are listed in the authority's --config file, by their exact issuer")
	}
	claims, err := p.verify(ctx, compact, oidc.Config{SkipClientIDCheck: true})
	if err != nil {
		return nil, err
	}
	if at := cmp.Or(p.AudienceClaim, "aud"); !slices.Contains(claims.texts(at), p.Audience) {
		return nil, api.InvalidRequest.Errorf("the provider's token is for another audience: its %s must have %q", at, p.Audience).
			WithHint("see audience and audience_claim of provider %q in the authority's --config file", p.Name)
	}
	return s.Identify(p.Name, claims)
}

// Permit returns what a lead may do for someone, under today's settings.
func (s *Set) Permit(id *Identity, lead string) (*User, error) {
	p := s.named[id.Provider]
	if p == nil || !slices.Contains(p.Leads, lead) {
		return nil, api.UnauthorizedClient.Errorf("the lead %q may not act for users of %q", lead, id.Provider).
			WithHint("add it to the provider's leads in the authority's --config file")
	}
	templates, err := p.permissions(id)
	if err != nil {
		return nil, err
	}
	user := &User{Identity: id, ExactSum: p.Sum == sumExact, Ends: s.Ends(id)}
	for _, template := range templates {
		// To skip the permission could widen the rest: the lowest tier and budget apply.
		permission, err := template.Fill(id.Claims)
		if err != nil {
			return nil, api.InvalidRequest.Errorf("the user's token: %v", err).
				WithHint("a permission of provider %q in the authority's --config file needs it", p.Name)
		}
		user.Permissions = append(user.Permissions, permission)
	}
	if len(user.Permissions) == 0 {
		return nil, api.InvalidScope.Errorf("no scope or group in the user's token maps to a permission").
			WithHint("see the permissions of provider %q in the authority's --config file", p.Name)
	}
	return user, nil
}

func (p *provider) permissions(id *Identity) (granted []*Template, err error) {
	var scopes []string
	for _, text := range append(id.Claims.texts("scope"), id.Claims.texts("scp")...) {
		scopes = append(scopes, strings.Fields(text)...)
	}
	for _, permission := range p.Permissions {
		switch {
		case permission.Scope != "" && !slices.Contains(scopes, permission.Scope):
		case permission.Group == "" || slices.Contains(id.Groups, permission.Group):
			granted = append(granted, permission.Grant)
		case id.groupsLeftOut: // the user may be in it, and it may lower the tier or a budget
			return nil, id.CheckGroups()
		}
	}
	return granted, nil
}
