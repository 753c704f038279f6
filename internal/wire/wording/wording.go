// Package wording says in plain words what a grant allows, for the command line
// and the console. Nothing here decides a call. The words hold the grant's own
// text, which whoever shows them must make safe.
package wording

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/grant"
)

// Limits is what a grant demands of a tool's call.
type Limits struct {
	// Always holds for every call.
	Always []string
	// Cases are the alternatives, of which one must hold too.
	Cases [][]string
}

// LimitsOf describes an entry that is not excluded.
func LimitsOf(entry grant.ToolEntry) Limits {
	limits := Limits{Always: demands(entry)}
	for _, c := range entry.Cases {
		lines := demands(c)
		if len(c.Args) == 0 && c.OtherArgs {
			lines = slices.Insert(lines, 0, "any arguments")
		}
		limits.Cases = append(limits.Cases, lines)
	}
	return limits
}

func demands(entry grant.ToolEntry) (lines []string) {
	for _, name := range sortedKeys(entry.Args) {
		lines = append(lines, member(name, entry.Args[name]))
	}
	switch named := len(entry.Args) > 0; {
	case named && entry.OtherArgs:
		lines = append(lines, "any other arguments")
	case named:
		lines = append(lines, "no other arguments")
	case !entry.OtherArgs:
		lines = append(lines, "no arguments")
	}
	switch {
	case entry.Confirm:
		lines = append(lines, "confirmation by the person at the host, or else 1 approval")
	case entry.Approvals == 1:
		lines = append(lines, "1 approval")
	case entry.Approvals > 1:
		lines = append(lines, fmt.Sprintf("%d approvals", entry.Approvals))
	}
	for _, budget := range sortedKeys(entry.Cost) {
		lines = append(lines, fmt.Sprintf("a charge of %s to the budget %s", entry.Cost[budget], budget))
	}
	if len(entry.Onward) > 0 {
		span := "during the call"
		if entry.OnwardTTL > 0 {
			span = "for " + entry.OnwardTTL.String()
		}
		lines = append(lines, fmt.Sprintf("onward calls of %s, %s", strings.Join(entry.Onward, ", "), span))
	}
	return lines
}

// A Group is tools with the same limits.
type Group struct {
	IDs []string
	Limits
}

// Tools returns the tools that a grant holds, grouped so that each set of
// limits is said once, and words for each that it excludes.
func Tools(g grant.Grant) (held []Group, excluded []string) {
	places := map[string]int{}
	for _, id := range g.Tools() {
		entry, _ := g.Entry(id)
		if IsExcluded(entry) {
			excluded = append(excluded, id)
			continue
		}
		limits := LimitsOf(entry)
		key := fmt.Sprintf("%q", limits)
		if _, seen := places[key]; !seen {
			places[key], held = len(held), append(held, Group{Limits: limits})
		}
		held[places[key]].IDs = append(held[places[key]].IDs, id)
	}
	// A longer id or pattern wins over an excluded pattern.
	for i, id := range excluded {
		prefix, isPattern := strings.CutSuffix(id, "*")
		beneath := func(g Group) bool {
			return slices.ContainsFunc(g.IDs, func(other string) bool { return strings.HasPrefix(other, prefix) })
		}
		if isPattern && slices.ContainsFunc(held, beneath) {
			excluded[i] += " (but for those listed)"
		}
	}
	return held, excluded
}

// IsExcluded reports `cases: []`: the grant names the tool only to withhold it.
func IsExcluded(entry grant.ToolEntry) bool { return entry.Cases != nil && len(entry.Cases) == 0 }

// member quotes a name that could pass for words of the description.
func member(name string, keywords map[string]string) string {
	if name == "" || strings.ContainsAny(name, " :;,()\"\n") {
		name = strconv.Quote(name)
	}
	return name + ": " + rule(keywords)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
