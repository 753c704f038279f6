package grant

import (
	"cmp"
	"slices"
)

// filledByHook lists the arguments that a hook adds to a call wherever the grant
// names them, so that it can judge what the call touches.
var filledByHook = map[string][]string{
	"host/Bash": filledForShell, "host/Monitor": filledForShell, "host/PowerShell": filledForShell,
	"host/Glob": {"path"}, "host/Grep": {"path"},
}

var filledForShell = []string{"reads", "writes", "unusual"}

// keepsFilled compares the cases of those tools as a hook applies them. A case
// inherits nothing, so by leaving out an optional one it would escape its limits.
func (s toolSet) keepsFilled(parent toolSet, w *work) *Error {
	for _, id := range asSet(slices.Concat(sortedKeys(filledByHook), s.regions(parent))) {
		own, found := s.best(id)
		if !found || verifierOf(id) != "host" {
			continue
		}
		held, _ := parent.best(id)
		filled := append([]string{"mentions", "tampers"}, filledByHook[id]...) // those two for every tool
		own, held = own.requiring(filled), held.requiring(filled)
		if err := cmp.Or(own.casesWithin(held, w), own.approversWithin(held, w)); err != nil {
			return explainWider(id, err)
		}
	}
	return nil
}

// requiring returns t with these arguments required in each case that names them.
func (t tool) requiring(names []string) tool {
	t.cases = slices.Clone(t.cases)
	for i, c := range t.cases {
		members := slices.Clone(c.args.members)
		for j, m := range members {
			if slices.Contains(names, m.name) {
				members[j].optional, members[j].absent = off, false
			}
		}
		t.cases[i].args.members = members
	}
	return t
}
