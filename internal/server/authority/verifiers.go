package authority

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
)

// HostVerifier is the authority's own name as a verifier.
const HostVerifier = "host"

// verifiers relates names to audience URLs. Grants hold a verifier's name, so
// that its two spellings compare equal; tokens' aud holds URLs.
type verifiers struct {
	urls  map[string]string // by name
	names map[string]string // by URL
	byDID map[string]store.Party
	// forBearers says, by name, which accept bearer tokens.
	forBearers map[string]bool
}

func newVerifiers(issuer string, enrolled []store.Party) verifiers {
	v := verifiers{
		urls:       map[string]string{HostVerifier: issuer},
		names:      map[string]string{issuer: HostVerifier},
		byDID:      map[string]store.Party{},
		forBearers: map[string]bool{},
	}
	for _, p := range enrolled {
		v.urls[p.Name], v.names[p.Audience], v.byDID[p.DID] = p.Audience, p.Name, p
		v.forBearers[p.Name] = p.AcceptBearer
	}
	return v
}

// canonical returns the name for a verifier's URL, and any other URL in normal form.
func (v verifiers) canonical(nameOrURL string) string {
	if !isURL(nameOrURL) {
		return nameOrURL
	}
	u, err := audience.Parse(nameOrURL)
	if err != nil {
		return nameOrURL
	}
	if name, enrolled := v.names[u.String()]; enrolled {
		return name
	}
	return u.String()
}

// serving is canonical for an RFC 8707 resource, which may lie below an audience.
func (v verifiers) serving(resource string) string {
	exact := v.canonical(resource)
	for u := exact; isURL(u); u = u[:strings.LastIndexByte(u, '/')] {
		if name, enrolled := v.names[u]; enrolled {
			return name
		}
	}
	return exact
}

// audience returns the URLs for a token. A removed verifier's name has none.
func (v verifiers) audience(namesOrURLs []string) ([]string, error) {
	var urls []string
	for _, a := range namesOrURLs {
		if isURL(a) {
			urls = append(urls, a)
		} else if u, enrolled := v.urls[a]; enrolled {
			urls = append(urls, u)
		}
	}
	if len(urls) == 0 {
		return nil, api.InvalidTarget.Errorf("the token would have no audience").WithHint("ask for at least one enrolled verifier")
	}
	slices.Sort(urls)
	return slices.Compact(urls), nil
}

func isURL(audience string) bool { return strings.Contains(audience, "://") }

// enrolled returns the caller's enrolment if it is a verifier.
func (v verifiers) enrolled(by Requester) (store.Party, error) {
	p, ok := v.byDID[by.DID.String()]
	if !ok {
		return p, api.InvalidClient.Errorf("%s is not an enrolled verifier", by.DID).
			WithHint("use the credential from \"mandat verifier add\"")
	}
	return p, nil
}

// Audiences returns each verifier's URL by its name. The map must not be changed.
func (a *Authority) Audiences(r store.Reader) (map[string]string, error) {
	v, err := a.current(r)
	if err != nil {
		return nil, err
	}
	return v.verifiers.urls, nil
}

// Serving returns the verifier at or above an RFC 8707 resource.
func (a *Authority) Serving(ctx context.Context, resource string) (store.Party, error) {
	v, err := a.current(a.Store.Read(ctx))
	if err != nil {
		return store.Party{}, err
	}
	name := v.verifiers.serving(resource)
	if name == HostVerifier {
		return store.Party{Name: name}, nil
	}
	verifier, err := a.Store.Read(ctx).PartyNamed(api.Verifier, name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.InvalidTarget.Errorf("no verifier is enrolled at %.300q", resource).
			WithHint("check the server's address in the app; \"mandat verifier list\" shows an operator the enrolled ones")
	}
	return verifier, err
}
