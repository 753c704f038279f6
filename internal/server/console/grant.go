package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// terms is a resolved grant, for showing. Nothing here decides a call.
type terms struct {
	Audience []string                  `json:"audience"`
	Scope    []string                  `json:"scope"`
	Tier     string                    `json:"tier"`
	Depth    int                       `json:"depth"`
	TTL      int64                     `json:"ttl"`
	Tools    map[string]toolTerms      `json:"tools"`
	Budget   map[string]jsontext.Value `json:"budget"`
}

type toolTerms struct {
	Args map[string]map[string]jsontext.Value `json:"args"`
	// Rest shows whatever else a grant says of a tool.
	Rest map[string]jsontext.Value `json:",embed"` //nolint:staticcheck // it does not know this option of json v2
}

func parseTerms(grant []byte) (t terms, err error) {
	err = json.Unmarshal(grant, &t)
	return t, err
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Limits returns a line for each thing that the grant demands of a call.
func (t toolTerms) Limits() (lines []string) {
	for _, name := range sortedKeys(t.Args) {
		lines = append(lines, name+": "+cmp.Or(strings.Join(keywords(t.Args[name]), ", "), "any value"))
	}
	if t.Args != nil && string(t.Rest["other_args"]) != `"allow"` && len(lines) == 0 {
		lines = append(lines, "no arguments")
	}
	return append(lines, keywords(t.Rest)...)
}

func keywords(rule map[string]jsontext.Value) (words []string) {
	for _, keyword := range sortedKeys(rule) {
		words = append(words, keyword+" "+string(rule[keyword]))
	}
	return words
}

// bestMatch returns the id or the longest pattern under which t holds a tool.
func (t terms) bestMatch(tool string) (best string) {
	if _, exact := t.Tools[tool]; exact {
		return tool
	}
	for key := range t.Tools {
		if prefix, pattern := strings.CutSuffix(key, "*"); pattern && strings.HasPrefix(tool, prefix) && len(key) > len(best) {
			best = key
		}
	}
	return best
}

// loss is one way in which a grant is narrower than its parent's.
type loss struct{ What, Detail string }

// losses lists what a child gave up, apart from the one hop that every child does.
func losses(parent, child terms) (all []loss) {
	add := func(what string, details ...string) {
		if len(details) > 0 {
			all = append(all, loss{what, strings.Join(details, ", ")})
		}
	}
	if child.Tier != parent.Tier {
		add("tier", parent.Tier+" → "+child.Tier)
	}
	add("scope", without(parent.Scope, child.Scope)...)
	add("audience", without(parent.Audience, child.Audience)...)
	dropped := without(sortedKeys(parent.Tools), sortedKeys(child.Tools))
	var tighter []string
	for _, tool := range sortedKeys(child.Tools) {
		from := parent.bestMatch(tool)
		if i := slices.Index(dropped, from); i >= 0 {
			dropped[i] = from + " (in part)"
		}
		was, is := parent.Tools[from].Limits(), child.Tools[tool].Limits()
		if added := without(is, was); len(added) > 0 {
			tighter = append(tighter, tool+" needs "+strings.Join(added, "; "))
		} else if removed := without(was, is); len(removed) > 0 {
			tighter = append(tighter, tool+" loses "+strings.Join(removed, "; "))
		}
	}
	add("tools", dropped...)
	for _, line := range tighter {
		add("limits", line)
	}
	for _, name := range sortedKeys(child.Budget) {
		if was, is := cmp.Or(string(parent.Budget[name]), "unlimited"), string(child.Budget[name]); was != is {
			add("budget", fmt.Sprintf("%s %s → %s", name, was, is))
		}
	}
	if child.Depth < parent.Depth-1 {
		add("depth", fmt.Sprintf("%d → %d", parent.Depth, child.Depth))
	}
	if child.TTL < parent.TTL {
		add("time", span(time.Duration(parent.TTL)*time.Second)+" → "+span(time.Duration(child.TTL)*time.Second))
	}
	return all
}

func without(from, others []string) []string {
	return slices.DeleteFunc(slices.Clone(from), func(item string) bool { return slices.Contains(others, item) })
}
