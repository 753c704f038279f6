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

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// file has a section for each kind of party, keyed by name.
type file struct {
	Version   int `yaml:"version"`
	Verifiers map[string]struct {
		DID          string `yaml:"did"`
		Audience     string `yaml:"audience"`
		AcceptBearer bool   `yaml:"accept_bearer"`
	} `yaml:"verifiers"`
	Leads     map[string]lead `yaml:"leads"`
	Operators map[string]struct {
		DID   string     `yaml:"did"`
		Roles []api.Role `yaml:"roles"`
	} `yaml:"operators"`
}

type lead struct {
	DID        string          `yaml:"did"`
	Owner      string          `yaml:"owner"`
	Grant      *yamlfile.Grant `yaml:"grant"`
	GrantFile  string          `yaml:"grant_file"`
	RuleOfTwo  bool            `yaml:"rule_of_two"`
	UsersOnly  bool            `yaml:"users_only"`
	SignIn     bool            `yaml:"sign_in"`
	Attributes yamlfile.Object `yaml:"attributes"`
	// Workload is a provider's name.
	Workload string                   `yaml:"workload"`
	Claims   map[string]yamlfile.Text `yaml:"claims"`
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
		if problem == nil && (id != "" || !e.Keyless()) {
			e.DID, problem = parseDID(id)
		}
		if problem != nil {
			problems = append(problems, fmt.Errorf("the %s %q: %w", e.Kind, e.Name, problem))
		}
		roster.Parties = append(roster.Parties, e)
	}
	for _, name := range section(&roster, api.Verifier, f.Verifiers) {
		v := f.Verifiers[name]
		e := api.Enrolment{Kind: api.Verifier, Name: name, Audience: strings.TrimSpace(v.Audience), AcceptBearer: v.AcceptBearer}
		add(e, v.DID, need("audience", v.Audience != ""))
	}
	for _, name := range section(&roster, api.Lead, f.Leads) {
		e, err := f.Leads[name].enrolment(name, dir)
		add(e, f.Leads[name].DID, err)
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

func (l lead) enrolment(name, dir string) (e api.Enrolment, err error) {
	e = api.Enrolment{Kind: api.Lead, Name: name, Owner: strings.TrimSpace(l.Owner), RuleOfTwo: l.RuleOfTwo, UsersOnly: l.UsersOnly, SignIn: l.SignIn}
	if (l.Workload == "") != (len(l.Claims) == 0) {
		return e, errors.New("workload, which names a provider, and claims go together")
	}
	if l.Workload != "" {
		e.Workload = &api.Workload{Provider: strings.TrimSpace(l.Workload), Claims: map[string]string{}}
		for name, value := range l.Claims {
			e.Workload.Claims[name] = strings.TrimSpace(string(value))
		}
	}
	if l.Attributes != nil {
		if err := json.Unmarshal(l.Attributes, &e.Attributes); err != nil {
			return e, err
		}
	}
	e.Grant, err = l.ceiling(dir)
	return e, err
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
