package provider

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Terms has, by provider, a line for each setting that decides who gets what.
// They are stored and recorded, so their wording stays.
type Terms map[string][]string

// Terms returns those of the set.
func (s *Set) Terms() Terms {
	terms := Terms{}
	for name, p := range s.named {
		if terms[name] = p.terms(); p.ClientID != "" && p.SignInLead != "" {
			terms[name] = append(terms[name], "sign_in "+p.SignInLead)
		}
	}
	return terms
}

func (c Config) terms() []string {
	lines := []string{
		"issuer " + c.Issuer,
		fmt.Sprintf("audience %q in %q", c.Audience, cmp.Or(c.AudienceClaim, "aud")),
		fmt.Sprintf("subject_claim %q", cmp.Or(c.SubjectClaim, "sub")),
		fmt.Sprintf("groups_claim %q", c.groupsClaims()),
	}
	if c.KeysURL != "" {
		lines = append(lines, "jwks_uri "+c.KeysURL)
	}
	if c.Sum != "" {
		lines = append(lines, "sum "+c.Sum)
	}
	if c.OutliveToken != 0 {
		lines = append(lines, "outlive_token "+time.Duration(c.OutliveToken).String())
	}
	for _, path := range slices.Sorted(maps.Keys(c.RequiredClaims)) {
		lines = append(lines, fmt.Sprintf("required_claim %q %q", path, slices.Sorted(slices.Values(c.RequiredClaims[path]))))
	}
	for _, lead := range slices.Sorted(slices.Values(c.Leads)) {
		lines = append(lines, "lead "+lead)
	}
	for _, o := range c.Operators {
		lines = append(lines, fmt.Sprintf("operators group %q %q", o.Group, o.Roles))
	}
	if c.GroupApprovers {
		lines = append(lines, "group_approvers true")
	}
	for _, p := range c.Permissions { // in their order, which can matter
		lines = append(lines, p.term())
	}
	return lines
}

// term names the grant by a hash, since it can be long.
func (p Permission) term() string {
	line := "permission"
	if p.Scope != "" {
		line += fmt.Sprintf(" scope %q", p.Scope)
	}
	if p.Group != "" {
		line += fmt.Sprintf(" group %q", p.Group)
	}
	if p.Everyone {
		line += " everyone"
	}
	sample, _ := p.Grant.sample.MarshalJSON() // it was parsed
	hash := sha256.Sum256(fmt.Appendf(sample, "%q", p.Grant.claims))
	return fmt.Sprintf("%s grant %x", line, hash[:12])
}

// Since returns the lines of a provider that are new, and those that are gone.
func (t Terms) Since(earlier Terms, name string) (added, removed []string) {
	return without(t[name], earlier[name]), without(earlier[name], t[name])
}

func without(lines, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}

// Withdrawn returns a line that changed since earlier terms, and may have taken
// something from a lead's root for an unknown user of a provider. It is "" if there is none.
func (t Terms) Withdrawn(earlier Terms, name, lead string) string {
	if earlier[name] == nil {
		return ""
	}
	added, removed := t.Since(earlier, name)
	for i, line := range append(added, removed...) {
		key, value, _ := strings.Cut(line, " ")
		isNew := i < len(added)
		switch {
		case key == "audience", key == "jwks_uri", key == "operators", key == "sign_in": // no such root holds anything by them
		case key == "lead" && (isNew || value != lead):
		case isNew && (key == "permission" || key == "sum" || key == "outlive_token"):
		case !isNew && key == "required_claim":
		default:
			return line
		}
	}
	return ""
}
