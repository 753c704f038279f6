package provider

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// Serving returns the settings of the providers for whose users a lead may act, in order of name.
func (s *Set) Serving(lead string) (configs []Config) {
	for _, name := range slices.Sorted(maps.Keys(s.named)) {
		if p := s.named[name]; slices.Contains(p.Leads, lead) {
			configs = append(configs, p.Config)
		}
	}
	return configs
}

// NamesClaims reports whether the grant differs from user to user.
func (t *Template) NamesClaims() bool { return t.tree != nil }

// firstStandIn begins the numbers that stand for claims. It fits every place of a number.
const firstStandIn = 1_907_310_000

// Blank returns the grant with stand-ins for its claims, for showing. In words about
// that grant, the replacer puts ${user.CLAIM} back.
func (t *Template) Blank() (grant.Request, *strings.Replacer, error) {
	if t.tree == nil {
		return t.sample, strings.NewReplacer(), nil
	}
	var pairs []string
	filled, err := fill(t.tree, top, func(claim string, at place) (*yaml.Node, error) {
		standIn := sampleOf(claim, at)
		if at == number {
			standIn.Value = strconv.Itoa(firstStandIn + len(pairs))
		}
		pairs = append(pairs, standIn.Value, "${user."+claim+"}")
		return standIn, nil
	})
	var parsed yamlfile.Grant
	if err == nil {
		err = parsed.UnmarshalYAML(filled)
	}
	return parsed.Request, strings.NewReplacer(pairs...), err
}
