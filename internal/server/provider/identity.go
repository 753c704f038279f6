package provider

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
)

// Identity is whom a provider's token names: a person or a workload.
type Identity struct {
	Provider string
	// Sub is the token's sub. Subject is "corp:alice", from the provider's subject claim.
	Sub, Subject string
	// Session is the provider's sid, if it gives one.
	Session         string
	Groups          []string
	Issued, Expires time.Time
	Claims          Claims

	groupsLeftOut bool
}

// Identify reads claims that were verified, now or before they were stored.
func (s *Set) Identify(name string, claims Claims) (*Identity, error) {
	p := s.named[name]
	if p == nil {
		return nil, api.InvalidRequest.Errorf("the provider %q is not in the authority's --config file", name)
	}
	if iss, stated := claims.Text("iss"); stated && s.withIssuer(iss) != p {
		return nil, api.InvalidRequest.Errorf("the provider %q has another issuer than the token", name)
	}
	if err := p.checkRequired(claims); err != nil {
		return nil, err
	}
	subject, err := p.subject(claims)
	if err != nil {
		return nil, err
	}
	id := &Identity{Provider: name, Subject: subject, Issued: claims.time("iat"), Expires: claims.time("exp"), Claims: claims}
	if id.Sub, _ = claims.Text("sub"); id.Sub == "" {
		return nil, api.InvalidRequest.Errorf("the token has no sub")
	}
	id.Session, _ = claims.Text("sid")
	for _, path := range p.groupsClaims() {
		id.Groups = append(id.Groups, claims.texts(path)...)
		id.groupsLeftOut = id.groupsLeftOut || claims.leftOut(path)
	}
	return id, nil
}

func (p *provider) subject(claims Claims) (string, error) {
	path := cmp.Or(p.SubjectClaim, "sub")
	text, _ := claims.Text(path)
	if text == "" {
		return "", api.InvalidRequest.Errorf("the token has no %s, or marks it as unverified", path)
	}
	return p.Name + ":" + text, nil
}

func (p *provider) checkRequired(claims Claims) error {
	for _, path := range slices.Sorted(maps.Keys(p.RequiredClaims)) {
		held := claims.texts(path)
		if text, single := claims.Text(path); single {
			held = []string{text}
		}
		wanted := func(text string) bool { return slices.Contains(p.RequiredClaims[path], text) }
		if claims.unverified(path) || !slices.ContainsFunc(held, wanted) {
			return api.InvalidRequest.Errorf("the token's claim %q is missing, unverified, or not what provider %q requires", path, p.Name).
				WithHint("use another account, or see required_claims in the authority's --config file")
		}
	}
	return nil
}

// CheckGroups refuses if Groups may lack some of the user's.
func (id *Identity) CheckGroups() error {
	if !id.groupsLeftOut {
		return nil
	}
	return api.InvalidRequest.Errorf("the provider left the user's groups out of the token, as Entra does when there are too many").
		WithHint("have the provider send only the groups that are assigned to the application, or use its roles with groups_claim")
}

// Ends returns the latest that a root which is exchanged for the identity's token may end.
func (s *Set) Ends(id *Identity) time.Time { return s.EndsIfMade(id, s.now()) }

// EndsIfMade is Ends for an exchange at another time.
func (s *Set) EndsIfMade(id *Identity, at time.Time) time.Time {
	if longer := at.Add(time.Duration(s.named[id.Provider].OutliveToken)); longer.After(id.Expires) {
		return longer
	}
	return id.Expires
}

// Lead is the agent that presents a token.
type Lead struct {
	Name string
	// DID is the key that signed the request.
	DID did.DID
}

// MayBeUsedBy honours what the token says about who may use it. A claim in a
// form that is not understood refuses.
func (id *Identity) MayBeUsedBy(lead Lead) error {
	if actor, present := id.Claims["may_act"]; present {
		if sub := member(actor, "sub"); sub != lead.DID.String() && sub != lead.Name {
			return api.InvalidRequest.Errorf("the may_act claim of the token does not name the lead %q", lead.Name).
				WithHint("its sub must be the lead's name or DID")
		}
	}
	if bound, present := id.Claims["cnf"]; present && member(bound, "jkt") != lead.DID.Thumbprint() {
		return api.InvalidRequest.Errorf("the token is bound to another key than the lead's")
	}
	return nil
}

func member(object []byte, name string) (text string) {
	var members Claims
	if json.Unmarshal(object, &members) != nil || json.Unmarshal(members[name], &text) != nil {
		return ""
	}
	return text
}
