package provider

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Config is one trusted OpenID Connect provider, as the authority's file has it.
type Config struct {
	// Name qualifies the provider's subjects, as in "corp:alice".
	Name     string `yaml:"name"`
	Issuer   string `yaml:"issuer"`
	Audience string `yaml:"audience"`
	// KeysURL takes the place of the one in the discovery document.
	KeysURL string `yaml:"jwks_uri"`
	// CA has certificates to trust for this provider alone.
	CA string `yaml:"ca"`
	// DiscoveryTokenFile holds a bearer token for the discovery document and the keys.
	DiscoveryTokenFile string `yaml:"discovery_token_file"`
	// The paths of claims: "sub", "aud" and "groups" if empty.
	SubjectClaim  string    `yaml:"subject_claim"`
	AudienceClaim string    `yaml:"audience_claim"`
	GroupsClaim   oneOrMore `yaml:"groups_claim"`
	// RequiredClaims has, by a claim's path, the values of which every token needs one.
	RequiredClaims map[string]oneOrMore `yaml:"required_claims"`
	// ClientID and ClientSecretFile are the authority's own at the provider, for sign-in.
	ClientID         string `yaml:"client_id"`
	ClientSecretFile string `yaml:"client_secret_file"`
	// Scopes are asked for at sign-in, beside openid.
	Scopes oneOrMore `yaml:"scopes"`
	// SkipUserinfo takes a person's claims from the ID token alone.
	SkipUserinfo bool            `yaml:"skip_userinfo"`
	Operators    []OperatorGroup `yaml:"operators"`
	// GroupApprovers lets this provider's groups be those of `approvers`, as the first with sign-in's are.
	GroupApprovers bool `yaml:"group_approvers"`
	// Signals is needed only if they come from another issuer, audience or keys than the tokens.
	Signals Transmitter `yaml:"signals"`
	// Leads may act for this provider's users. One for workloads or operators alone has none.
	Leads       []string     `yaml:"leads"`
	Permissions []Permission `yaml:"permissions"`
	// Sum is "exact" if unrelated limits on one tool are to add up as cases.
	// Otherwise the first applies.
	Sum string `yaml:"sum"`
	// OutliveToken lets a root last this long from now, past the user's token.
	OutliveToken yamlfile.Span `yaml:"outlive_token"`
}

// Permission gives a grant to the users whose token has a scope, a group, or both.
type Permission struct {
	Scope    string    `yaml:"scope"`
	Group    string    `yaml:"group"`
	Everyone bool      `yaml:"everyone"`
	Grant    *Template `yaml:"grant"`
}

// oneOrMore is a list in which a single item needs no brackets.
type oneOrMore []string

func (l *oneOrMore) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = oneOrMore{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

// A name has no colon, so no two providers' subjects can be spelled alike.
var validName = lazy.Regexp(`^[a-z0-9][a-z0-9._-]{0,62}$`)

func (c Config) check() error {
	switch {
	case !validName().MatchString(c.Name) || c.Name == "did":
		return errors.New(`name must be lower-case letters, digits, dots, dashes or underscores, and not "did"`)
	case !client.IsProtected(c.Issuer):
		return errors.New("issuer must be an https URL, or http on loopback")
	case c.KeysURL != "" && !client.IsProtected(c.KeysURL):
		return errors.New("jwks_uri must be an https URL, or http on loopback")
	case c.Signals.KeysURL != "" && !client.IsProtected(c.Signals.KeysURL):
		return errors.New("signals: jwks_uri must be an https URL, or http on loopback")
	case c.Audience == "":
		return errors.New("audience is missing: it is the aud that its tokens must have")
	case len(c.Leads) == 0 && len(c.Permissions) > 0:
		return errors.New("leads is missing: list the leads that may act for this provider's users")
	case len(c.Permissions) == 0 && len(c.Leads) > 0:
		return errors.New("permissions is missing: map a scope or a group to a grant")
	case c.Sum != "" && c.Sum != sumExact:
		return errors.New(`sum must be "exact", or be left out`)
	}
	for path, values := range c.RequiredClaims {
		if len(values) == 0 || slices.Contains(values, "") {
			return fmt.Errorf("required_claims: %q needs a value, or a list of values", path)
		}
	}
	for i, p := range c.Permissions {
		if p.Grant == nil || p.Everyone == (p.Scope != "" || p.Group != "") {
			return fmt.Errorf("permission %d needs a grant, and either a scope, a group or \"everyone: true\"", i+1)
		}
	}
	return nil
}

func (c Config) groupsClaims() []string {
	if cmp.Or(c.GroupsClaim...) == "" {
		return []string{"groups"}
	}
	return c.GroupsClaim
}

// warnOfStrangers is for providers at which anyone can get a token for any audience.
func (c Config) warnOfStrangers(log *slog.Logger) {
	if len(c.RequiredClaims) == 0 && slices.ContainsFunc(c.Permissions, func(p Permission) bool { return p.Everyone }) {
		log.Warn(`"everyone: true" without required_claims admits whoever can get a token from the provider: at Google or GitHub, any stranger`, "provider", c.Name)
	}
}
