package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/audience"
	"github.com/mandat/mandat/internal/wire/sized"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	knownGrants     = 1024
	knownGrantBytes = 8 << 20
)

// A probe asks grants about one tool.
type probe struct {
	tool, verifier, url string
	tier                grant.Tier
	// open has the tool with no limit.
	open grant.Grant
	// known has what grants said, by their text, which delegations often share.
	known *sized.Cache[string, *access]
}

// access is what a grant says of the tool, as yet under no lead.
type access struct {
	api.Access
	bytes int
	// hash tells it from others. By order, those with the fewest limits come first.
	hash, order string
}

func (p Reporter) newProbe(r store.Reader, tool string, tier grant.Tier) (probe, error) {
	b := probe{tool: tool, url: p.a.Issuer, tier: cmp.Or(tier, grant.Read), known: sized.New[string, *access](knownGrants, knownGrantBytes)}
	verifier, name, _ := strings.Cut(tool, "/")
	switch b.verifier = verifier; {
	case verifier == "" || name == "" || strings.HasPrefix(name, "/"):
		return b, api.InvalidRequest.Errorf("%.100q is not a tool's id, which has a verifier's name, a slash and the tool", tool).
			WithHint("write it as in a grant, such as files/read_text_file")
	case strings.Contains(tool, "*"):
		return b, api.InvalidRequest.Errorf("%.100q is a pattern, and the tools under it can have different limits", tool).
			WithHint("name one tool; the grants that hold it by a pattern are found too")
	case verifier != authority.HostVerifier:
		enrolled, err := r.PartyNamed(api.Verifier, verifier)
		if found, err := store.Found(err); !found {
			return b, cmp.Or(err, unknownVerifier(r, verifier))
		}
		b.url = enrolled.Audience
	}
	var err error
	if b.open, err = (grant.Request{}).WithTools(tool).WithAudience(verifier, b.url).Ceiling(); err != nil {
		return b, authority.GrantError(err)
	}
	return b, nil
}

func unknownVerifier(r store.Reader, name string) error {
	hint := "a tool's id starts with its verifier's name"
	if name != strings.ToLower(name) {
		hint += ", which is in lower case"
	}
	if r.Subject() == "" {
		hint += `; "mandat verifier list" shows them`
	}
	return api.NotFound.Errorf("no verifier is named %.100q", name).WithHint("%s", hint)
}

// ofText returns nil unless a stored grant allows the tool.
func (b probe) ofText(text string) (*access, error) {
	if found, known := b.known.Get(text); known {
		return found, nil
	}
	var g grant.Grant // not from token's cache, which a survey would flush
	if err := g.UnmarshalJSON([]byte(text)); err != nil {
		return nil, err
	}
	found, err := b.of(g)
	b.known.Add(text, found, len(text))
	return found, err
}

// of returns nil unless a grant allows the tool.
func (b probe) of(g grant.Grant) (*access, error) {
	if !b.offeredBy(g) {
		return nil, nil
	}
	entry, _ := g.Entry(b.tool)
	limits := wording.LimitsOf(entry)
	if len(entry.Args) == 0 && entry.OtherArgs && entry.Cases == nil {
		limits.Always = slices.Insert(limits.Always, 0, "any arguments")
	}
	found := api.Access{Match: entry.Key, Tier: g.Tier(), Limits: limits.Always, Cases: limits.Cases}
	for _, caller := range g.Tools() {
		if request, calls := g.Onward(caller); calls {
			if hop, err := g.Narrow(request); err == nil && b.offeredBy(hop) {
				found.Through = append(found.Through, caller)
			}
		}
	}
	var written struct {
		Tools map[string]jsontext.Value `json:"tools"`
	}
	text, err := g.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &written)
	}
	if found.Entry = written.Tools[entry.Key]; err == nil {
		text, err = json.Marshal(found)
	}
	sum := sha256.Sum256(text)
	hash := base64.RawURLEncoding.EncodeToString(sum[:15])
	return &access{found, len(text), hash, fmt.Sprintf("%08d %s", len(found.Entry), hash)}, err
}

func (b probe) offeredBy(g grant.Grant) bool {
	return g.Offers(b.tool, b.tier) && slices.ContainsFunc(g.Audience(), b.isVerifier)
}

func (b probe) isVerifier(nameOrURL string) bool { return b.byName(nameOrURL) == b.verifier }

// byName spells the tool's verifier one way, so that two audiences can meet.
func (b probe) byName(nameOrURL string) string {
	if u, err := audience.Parse(nameOrURL); err == nil && u.String() == b.url {
		return b.verifier
	}
	return nameOrURL
}

// ofPermission returns what a permission alone gives under a ceiling. Limits that name a user's
// claims cannot be set against the ceiling's without a user, so they are returned as they are.
func (b probe) ofPermission(ceiling grant.Grant, template *provider.Template) (found *access, perUser bool, err error) {
	request, claims, err := template.Blank()
	if err != nil {
		return nil, false, err
	}
	under := func(g grant.Grant) (*access, error) {
		shared, _ := g.MapAudience(b.byName).Intersect(request.MapAudience(b.byName)) // an error leaves nothing allowed
		return b.of(shared)
	}
	if found, err = under(b.open); found == nil || err != nil {
		return nil, false, err
	}
	if claims.Replace(string(found.Entry)) == string(found.Entry) {
		if exact, err := under(ceiling); exact != nil || err != nil || !template.NamesClaims() {
			return exact, false, err
		}
		// A stand-in that the ceiling refuses for another tool takes the pattern above it along.
		one, _ := ceiling.Root(grant.Request{}.WithTools(b.tool))
		if possible, err := under(one); possible == nil {
			return nil, false, err
		}
	}
	for _, lines := range append([][]string{found.Limits}, found.Cases...) {
		for i := range lines {
			lines[i] = claims.Replace(lines[i])
		}
	}
	found.Entry, found.Tier = nil, min(found.Tier, ceiling.Tier())
	return found, true, nil
}

// under returns the access with what is so of its lead.
func (a *access) under(lead api.Access) api.Access {
	placed := a.Access
	placed.Lead, placed.Stopped, placed.Policy, placed.RuleOfTwo = lead.Lead, lead.Stopped, lead.Policy, lead.RuleOfTwo
	return placed
}
