package provider

import (
	"slices"

	"github.com/mandat/mandat/grant"
)

// WarnOfApprovers logs each tool for which a permission and a lead's ceiling share no
// approver, since its users lose the calls that need one. It looks at a ceiling once.
func (s *Set) WarnOfApprovers(lead, ceilingText string, ceiling grant.Grant) {
	if last, _ := s.ceilings.Swap(lead, ceilingText); last == ceilingText {
		return
	}
	for _, c := range s.Serving(lead) {
		for _, p := range c.Permissions {
			alone, _ := p.Grant.sample.Ceiling() // an empty grant has no entry
			tools := slices.Concat(ceiling.Tools(), alone.Tools())
			slices.Sort(tools)
			if tools = slices.DeleteFunc(slices.Compact(tools), func(tool string) bool { return !clash(ceiling, alone, tool) }); len(tools) > 0 {
				s.named[c.Name].Log.Warn("a permission and a lead's grant share no approver, so the permission gives no call that needs approval; name the same approvers in both",
					"provider", c.Name, "line", p.Grant.line, "lead", lead, "tools", tools)
			}
		}
	}
}

// SharesNoApprover reports whether the permission loses, under a ceiling, the calls of a tool that need approval.
func (t *Template) SharesNoApprover(ceiling grant.Grant, tool string) bool {
	alone, _ := t.sample.Ceiling()
	return clash(ceiling, alone, tool)
}

func clash(a, b grant.Grant, tool string) bool {
	if !a.Offers(tool, grant.Read) || !b.Offers(tool, grant.Read) {
		return false
	}
	x, _ := a.Entry(tool)
	y, _ := b.Entry(tool)
	ours, theirs := accepted(x), accepted(y)
	return (asks(x) || asks(y)) && ours != nil && theirs != nil &&
		!slices.ContainsFunc(ours, func(approver string) bool { return slices.Contains(theirs, approver) })
}

// accepted returns whose approvals an entry takes, or nil for anyone's.
func accepted(e grant.ToolEntry) grant.Approvers {
	if e.Approvers == nil && asks(e) {
		return grant.Approvers{"operators"}
	}
	return e.Approvers
}

func asks(e grant.ToolEntry) bool {
	return e.Approvals > 0 || e.Confirm || slices.ContainsFunc(e.Cases, asks)
}
