package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
)

// terms is a grant, for showing. Nothing here decides a call.
type terms struct{ grant.Grant }

func parseTerms(text []byte) (t terms, err error) {
	err = t.UnmarshalJSON(text)
	return t, err
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// Limits returns a line for each thing that the grant demands of a tool's call.
func (t terms) Limits(tool string) (lines []string) {
	entry, held := t.Entry(tool)
	if !held {
		return nil
	}
	for _, name := range sortedKeys(entry.Args) {
		lines = append(lines, name+": "+cmp.Or(pairs(entry.Args[name]), "any value"))
	}
	switch named := len(entry.Args) > 0; {
	case named && entry.OtherArgs:
		lines = append(lines, `other_args "allow"`)
	case !named && !entry.OtherArgs:
		lines = append(lines, "no arguments")
	}
	if entry.Approvals > 0 {
		lines = append(lines, fmt.Sprint("approvals ", entry.Approvals))
	}
	if len(entry.Cost) > 0 {
		lines = append(lines, "cost {"+pairs(entry.Cost)+"}")
	}
	return lines
}

func pairs(values map[string]string) string {
	var words []string
	for _, name := range sortedKeys(values) {
		words = append(words, name+" "+values[name])
	}
	return strings.Join(words, ", ")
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
	if child.Tier() != parent.Tier() {
		add("tier", parent.Tier().String()+" → "+child.Tier().String())
	}
	add("scope", without(parent.Scope(), child.Scope())...)
	add("audience", without(parent.Audience(), child.Audience())...)
	dropped := without(parent.Tools(), child.Tools())
	var tighter []string
	for _, tool := range child.Tools() {
		from, _ := parent.Entry(tool)
		if i := slices.Index(dropped, from.Key); i >= 0 {
			dropped[i] = from.Key + " (in part)"
		}
		was, is := parent.Limits(tool), child.Limits(tool)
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
	for _, name := range sortedKeys(child.Budget()) {
		if was, is := cmp.Or(parent.Budget()[name], "unlimited"), child.Budget()[name]; was != is {
			add("budget", fmt.Sprintf("%s %s → %s", name, was, is))
		}
	}
	if child.Depth() < parent.Depth()-1 {
		add("depth", fmt.Sprintf("%d → %d", parent.Depth(), child.Depth()))
	}
	if child.TTL() < parent.TTL() {
		add("time", span(parent.TTL())+" → "+span(child.TTL()))
	}
	return all
}

func without(from, others []string) []string {
	return slices.DeleteFunc(slices.Clone(from), func(item string) bool { return slices.Contains(others, item) })
}
