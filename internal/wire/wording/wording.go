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
	limits := Limits{Always: demands(entry, entry.Approvers)}
	for _, c := range entry.Cases {
		lines := demands(c, entry.Approvers)
		if len(c.Args) == 0 && c.OtherArgs {
			lines = slices.Insert(lines, 0, "any arguments")
		}
		limits.Cases = append(limits.Cases, lines)
	}
	return limits
}

// Demand says what people must do, which is not nothing.
func Demand(d grant.Demand, approvers grant.Approvers) string {
	words := "1 approval"
	if d.Approvals() > 1 {
		words = fmt.Sprintf("%d approvals", d.Approvals())
	}
	switch {
	case approvers != nil:
		return words + " by " + Approvers(approvers)
	case d == grant.Confirm:
		return "confirmation by the person at the host, or else " + words
	}
	return words
}

// Approvers says who may approve, as in `the group "finance" or the agent's user`.
func Approvers(approvers grant.Approvers) string {
	if len(approvers) == 0 {
		return "operators"
	}
	words := slices.Clone(approvers)
	for i, name := range approvers {
		if group, isGroup := strings.CutPrefix(name, "group:"); isGroup {
			words[i] = "the group " + strconv.Quote(group)
		} else if name == "subject" {
			words[i] = "the agent's user"
		}
	}
	return strings.Join(words, " or ")
}

// On returns the lines that limit an argument, which is given by its dotted path.
func (l Limits) On(argument string) (lines []string) {
	all := slices.Concat(l.Always, slices.Concat(l.Cases...))
	for _, line := range all {
		if name, _, limits := strings.Cut(line, ": "); limits && strings.HasPrefix(argument+".", strings.Trim(name, `"`)+".") && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, unnamed := range []string{"no other arguments", "no arguments"} {
		if len(lines) == 0 && slices.Contains(all, unnamed) {
			lines = []string{unnamed}
		}
	}
	return lines
}

func demands(entry grant.ToolEntry, approvers grant.Approvers) (lines []string) {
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
	if entry.Confirm {
		lines = append(lines, Demand(grant.Confirm, approvers))
	} else if entry.Approvals > 0 {
		lines = append(lines, Demand(grant.Approvals(entry.Approvals), approvers))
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
