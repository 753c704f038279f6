// Package roster reads the file that "mandat apply" takes, and words the
// difference that applying it makes.
package roster

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// file has a section for each kind of party, keyed by name.
type file struct {
	Version   int `yaml:"version"`
	Verifiers map[string]struct {
		DID      string `yaml:"did"`
		Audience string `yaml:"audience"`
	} `yaml:"verifiers"`
	Leads     map[string]lead `yaml:"leads"`
	Operators map[string]struct {
		DID   string     `yaml:"did"`
		Roles []api.Role `yaml:"roles"`
	} `yaml:"operators"`
}

type lead struct {
	DID       string          `yaml:"did"`
	Owner     string          `yaml:"owner"`
	Grant     *yamlfile.Grant `yaml:"grant"`
	GrantFile string          `yaml:"grant_file"`
	RuleOfTwo bool            `yaml:"rule_of_two"`
}

// Parse reads a roster whose grant files are named relative to dir. Its Prune
// lists the kinds that the file has a section for.
func Parse(data []byte, dir string) (roster api.Roster, err error) {
	var f file
	if err := yamlfile.Decode(data, &f); err != nil {
		return roster, err
	}
	if err := yamlfile.CheckVersion(f.Version); err != nil {
		return roster, err
	}
	var problems []error
	add := func(e api.Enrolment, id string, problem error) {
		if problem == nil {
			e.DID, problem = parseDID(id)
		}
		if problem != nil {
			problems = append(problems, fmt.Errorf("the %s %q: %w", e.Kind, e.Name, problem))
		}
		roster.Parties = append(roster.Parties, e)
	}
	for _, name := range section(&roster, api.Verifier, f.Verifiers) {
		v := f.Verifiers[name]
		add(api.Enrolment{Kind: api.Verifier, Name: name, Audience: strings.TrimSpace(v.Audience)}, v.DID, need("audience", v.Audience != ""))
	}
	for _, name := range section(&roster, api.Lead, f.Leads) {
		l := f.Leads[name]
		ceiling, err := l.ceiling(dir)
		add(api.Enrolment{Kind: api.Lead, Name: name, Owner: strings.TrimSpace(l.Owner), Grant: ceiling, RuleOfTwo: l.RuleOfTwo}, l.DID, err)
	}
	for _, name := range section(&roster, api.Operator, f.Operators) {
		o := f.Operators[name]
		add(api.Enrolment{Kind: api.Operator, Name: name, Roles: o.Roles}, o.DID, need("roles", len(o.Roles) > 0))
	}
	if len(problems) > 0 {
		return roster, problems[0]
	}
	return roster, need("verifiers, leads or operators", len(roster.Prune) > 0)
}

// section returns a section's names in order, and notes that the file has it.
func section[T any](roster *api.Roster, kind api.PartyKind, parties map[string]T) []string {
	if parties != nil {
		roster.Prune = append(roster.Prune, kind)
	}
	return slices.Sorted(maps.Keys(parties))
}

func need(what string, present bool) error {
	if !present {
		return errors.New("it has no " + what)
	}
	return nil
}

func parseDID(text string) (did.DID, error) {
	if text = api.Bare(text); text == "" {
		return did.DID{}, need("did", false)
	}
	return did.Parse(text)
}

func (l lead) ceiling(dir string) ([]byte, error) {
	path := filepath.FromSlash(strings.TrimSpace(l.GrantFile))
	if (l.Grant == nil) == (path == "") {
		return nil, errors.New("it needs exactly one of grant and grant_file")
	}
	if l.Grant != nil {
		return l.Grant.MarshalJSON()
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	request, err := yamlfile.ReadGrant(path)
	if err != nil {
		return nil, err
	}
	return request.MarshalJSON()
}
