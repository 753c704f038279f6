package display

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/wording"
)

// Terms is a grant, for showing. Nothing here decides a call.
type Terms struct {
	grant.Grant
	ToolList func() toolList
}

// ParseTerms reads a stored grant.
func ParseTerms(text []byte) (t Terms, err error) {
	if len(text) > 0 { // a person is not shown a lead's ceiling
		err = t.UnmarshalJSON(text)
	}
	t.ToolList = sync.OnceValue(t.listTools)
	return t, err
}

// maxShown is how many tools, or groups of them, show before the rest is folded or counted.
const maxShown = 20

// toolList is a grant's tools as a page shows them.
type toolList struct {
	Excluded      []string
	First, Folded []toolGroup
	// Held counts the tools that are not excluded, and HeldFolded those in Folded.
	Held, HeldFolded int
}

type toolGroup struct {
	wording.Limits
	IDs, MoreIDs []string
}

func (t Terms) listTools() (list toolList) {
	held, excluded := wording.Tools(t.Grant)
	for i, g := range held {
		shown := min(len(g.IDs), maxShown)
		group := toolGroup{g.Limits, g.IDs[:shown], g.IDs[shown:]}
		if list.Held += len(g.IDs); i < maxShown {
			list.First = append(list.First, group)
		} else {
			list.Folded, list.HeldFolded = append(list.Folded, group), list.HeldFolded+len(g.IDs)
		}
	}
	list.Excluded = excluded
	return list
}

// Loss is one way in which a grant is narrower than its parent's.
type Loss struct{ What, Detail string }

// Losses lists what a child gave up, apart from the one hop that every child does.
func Losses(parent, child Terms) (all []Loss) {
	add := func(what string, details ...string) {
		if len(details) > 0 {
			all = append(all, Loss{what, strings.Join(details, ", ")})
		}
	}
	if child.Tier() != parent.Tier() {
		add("tier", parent.Tier().String()+" → "+child.Tier().String())
	}
	add("scope", without(parent.Scope(), child.Scope())...)
	add("audience", without(parent.Audience(), child.Audience())...)
	dropped, tighter := toolLosses(parent, child)
	add("tools", some(dropped)...)
	for _, line := range some(tighter) {
		add("limits", line)
	}
	for _, name := range slices.Sorted(maps.Keys(child.Budget())) {
		if was, is := cmp.Or(parent.Budget()[name], "unlimited"), child.Budget()[name]; was != is {
			add("budget", fmt.Sprintf("%s %s → %s", name, was, is))
		}
	}
	if child.Depth() < parent.Depth()-1 {
		add("depth", fmt.Sprintf("%d → %d", parent.Depth(), child.Depth()))
	}
	if child.TTL() < parent.TTL() {
		add("time", Span(parent.TTL())+" → "+Span(child.TTL()))
	}
	return all
}

// toolLosses returns the tools that a child lacks, and a line for each way in
// which it limits others further.
func toolLosses(parent, child Terms) (dropped, tighter []string) {
	var changes []string
	changed, inPart := map[string][]string{}, map[string]bool{}
	for _, tool := range child.Tools() {
		was, _ := parent.Entry(tool)
		switch is, _ := child.Entry(tool); {
		case wording.IsExcluded(was):
		case wording.IsExcluded(is):
			dropped = append(dropped, tool)
		default:
			inPart[was.Key] = true
			for _, change := range limitChanges(wording.LimitsOf(was), wording.LimitsOf(is)) {
				if changed[change] == nil {
					changes = append(changes, change)
				}
				changed[change] = append(changed[change], tool)
			}
		}
	}
	for _, tool := range without(parent.Tools(), child.Tools()) {
		if was, _ := parent.Entry(tool); inPart[tool] {
			dropped = append(dropped, tool+" (in part)")
		} else if !wording.IsExcluded(was) {
			dropped = append(dropped, tool)
		}
	}
	for _, change := range changes {
		subject := changed[change][0]
		if len(changed[change]) > 1 {
			subject = "each of " + strings.Join(some(changed[change]), ", ")
		}
		tighter = append(tighter, subject+" "+change)
	}
	slices.Sort(dropped)
	return dropped, tighter
}

func limitChanges(was, is wording.Limits) (changes []string) {
	if added := without(is.Always, was.Always); len(added) > 0 {
		changes = append(changes, "needs "+strings.Join(added, "; "))
	} else if removed := without(was.Always, is.Always); len(removed) > 0 {
		changes = append(changes, "loses "+strings.Join(removed, "; "))
	}
	before, after := inBrackets(was.Cases), inBrackets(is.Cases)
	if len(without(after, before)) > 0 {
		return append(changes, "needs the case "+strings.Join(some(after), " or "))
	}
	if lost := without(before, after); len(lost) > 0 {
		changes = append(changes, "loses the case "+strings.Join(some(lost), " and "))
	}
	return changes
}

func inBrackets(cases [][]string) (texts []string) {
	for _, lines := range cases {
		texts = append(texts, "["+strings.Join(lines, "; ")+"]")
	}
	return texts
}

// some cuts a long list, and counts the rest.
func some(items []string) []string {
	if len(items) <= maxShown+1 {
		return items
	}
	return append(items[:maxShown:maxShown], "… "+Number(len(items)-maxShown)+" more")
}

func without(from, others []string) []string {
	sorted := slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(from), func(item string) bool {
		_, found := slices.BinarySearch(sorted, item)
		return found
	})
}
