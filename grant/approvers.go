package grant

import (
	"slices"
	"strings"
)

// Approvers says who may give an approval. It is sorted, and has "operators",
// "subject" for the user whom the chain acts for, or "group:NAME". Without any it
// means operators.
type Approvers []string

const (
	operators   = "operators"
	subject     = "subject"
	groupPrefix = "group:"
)

// String lists the approvers, as in "group:finance, subject".
func (a Approvers) String() string { return strings.Join(a.orDefault(), ", ") }

// Approvers returns who may give the approvals that g demands for a tool. It is
// nil if g's entry names none.
func (g Grant) Approvers(tool string) Approvers {
	t, _ := g.terms.tools.best(tool)
	return slices.Clone(t.approvers)
}

func (a Approvers) orDefault() []string {
	if a == nil {
		return []string{operators}
	}
	return a
}

// within reports whether parent's admit everyone whom a's do. To name none is
// wider than to name operators, since a host's user may then answer a `confirm`.
func (a Approvers) within(parent Approvers) bool {
	return (a != nil || parent == nil) && subset("", a.orDefault(), parent.orDefault()) == nil
}

// demands reports whether any call of t can need a person.
func (t tool) demands() bool {
	return t.demand > 0 || slices.ContainsFunc(t.cases, func(c toolCase) bool { return c.demand > 0 })
}

// unattended returns the part of t that needs nobody.
func (t tool) unattended() tool {
	if t.demand > 0 {
		return tool{hasCases: true}
	}
	t.cases = slices.DeleteFunc(slices.Clone(t.cases), func(c toolCase) bool { return c.demand > 0 })
	return t
}

// approversWithin lets t name others than operators under a parent that names none
// only if that would ask nobody about any call of t's. Whoever t names can then only
// take away. Approvers that a parent names always bind, since a hook that has a
// doubt asks them about any call.
func (t tool) approversWithin(parent tool, w *work) *Error {
	if t.isExcluded() || t.approvers.within(parent.approvers) {
		return nil
	}
	if free := parent.unattended(); parent.approvers == nil && !free.isExcluded() && t.casesWithin(free, w) == nil {
		return nil
	}
	return wider().hint("the parent's approvals come from %s; pick from those, or leave approvers out", listing(parent.approvers.orDefault())).in("approvers")
}

// agreeOnApprovers returns t and a permission's entry with the approvers whom both
// accept. If there are none, each keeps only the calls that need nobody.
func (t tool) agreeOnApprovers(other tool) (tool, tool) {
	both := common(t.approvers.orDefault(), other.approvers.orDefault())
	switch {
	case other.approvers == nil && (t.approvers == nil || !other.demands()):
	case t.approvers == nil && !t.demands():
		t.approvers = other.approvers
	case len(both) > 0:
		t.approvers = both
	default:
		t, other = t.unattended(), other.unattended()
	}
	other.approvers = t.approvers
	return t, other
}

// lostForApprovers lists the tools that s and a permission both hold, and of which no
// call is left because they share no approver.
func (s toolSet) lostForApprovers(other toolSet) []string {
	return slices.DeleteFunc(s.regions(other), func(id string) bool {
		ours, _ := s.best(id)
		theirs, found := other.best(id)
		a, b := ours.agreeOnApprovers(theirs)
		return !found || ours.isExcluded() || theirs.isExcluded() || (!a.isExcluded() && !b.isExcluded())
	})
}

// approverWarnings points at approvers who are never asked, and at a pattern's that
// seem to hold for a tool with an entry of its own.
func (s toolSet) approverWarnings() (warnings []Warning) {
	for _, id := range s.held() {
		t, field := s[id], "tools."+id+".approvers"
		if t.approvers != nil && !t.demands() {
			warnings = append(warnings, Warning{field, "the tool demands no approval, so its calls run without these approvers", "add approvals: 1 to the tool, or to a case"})
		}
		name := strings.TrimSuffix(id, "*")
		if name != id {
			name = name[:len(name)-1] // or the pattern would find itself
		}
		if pattern, _ := s.bestKey(name + "*"); t.approvers == nil && t.demands() && s[pattern].approvers != nil {
			warnings = append(warnings, Warning{
				field, "operators approve this tool, and not the approvers of " + pattern, "only the best match applies; name its approvers here",
			})
		}
	}
	return warnings
}

func readApprovers(n node) (Approvers, *Error) {
	for _, item := range slices.Concat([]node{n}, n.children) {
		if item.kind == mappingKind {
			return nil, problem("expected a name, found a mapping").hint("write [group:NAME], with no space after the colon").at(item.line)
		}
	}
	if n.kind == nullKind || n.kind == listKind && len(n.children) == 0 {
		return nil, problem("names nobody").hint("write [operators], [subject] or [group:NAME], or leave the key out")
	}
	set, err := readSet(n, checkApprover)
	if len(set) > maxApprovers {
		return nil, problem("more than %d entries", maxApprovers).hint("put the people in one group")
	}
	return set, err
}

func checkApprover(name string) *Error {
	group, isGroup := strings.CutPrefix(name, groupPrefix)
	switch {
	case name == operators || name == subject:
		return nil
	case !isVisible(name) || !isVisible(group):
		return problem("%s has a stray space or an invisible character", quote(name)).hint("remove it")
	case isGroup && len(group) > maxGroupBytes:
		return problem("a group's name is longer than %d bytes", maxGroupBytes)
	case isGroup && strings.Contains(group, "*"):
		return problem("%s has a *, and groups have no patterns", quote(name)).hint("list each group")
	case isGroup && group != "":
		return nil
	}
	err := problem("%s is not an approver", quote(name)).hint("write operators, subject or group:NAME")
	if kind, rest, _ := strings.Cut(name, ":"); rest != "" && strings.EqualFold(kind+":", groupPrefix) {
		return err.hint("did you mean %s?", printable(groupPrefix+rest))
	}
	return err.suggest(name, operators, subject)
}
