package wording

import (
	"fmt"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
)

// OfAccess returns the limits that the authority put in words.
func OfAccess(a api.Access) Limits { return Limits{a.Limits, a.Cases} }

// Caveats says what else bears on a call of the tool, beside its arguments.
func Caveats(a api.Access) (lines []string) {
	if strings.HasSuffix(a.Match, "*") {
		lines = append(lines, "held as "+a.Match)
	}
	if a.Tier < grant.Critical {
		lines = append(lines, "only if the tool's tier is at most "+a.Tier.String())
	}
	if len(a.Through) > 0 {
		lines = append(lines, "also called onward by "+strings.Join(a.Through, ", "))
	}
	if a.Policy {
		lines = append(lines, "policy may still refuse a call, or ask for approval")
	}
	if a.RuleOfTwo {
		lines = append(lines, "the Rule of Two may ask for approval")
	}
	return lines
}

// ActsFor says for whom a lead may act.
func ActsFor(lead api.LeadAccess) string {
	var whom []string
	if lead.Itself {
		whom = append(whom, "itself")
	}
	if len(lead.Providers) > 0 {
		whom = append(whom, "users of "+strings.Join(lead.Providers, ", "))
	}
	if whom == nil {
		return "nobody yet: no provider lists it"
	}
	return strings.Join(whom, " and ")
}

// Unapprovable says which users lose calls of the tool under a lead.
func Unapprovable(lead api.LeadAccess) (lines []string) {
	for _, whom := range lead.NoSharedApprover {
		lines = append(lines, "the permission for "+whom+" shares no approver with this lead, so it gives no call that needs approval")
	}
	return lines
}

// Grantees says whom a permission is for.
func Grantees(p api.PermissionAccess) string {
	if p.Group+p.Scope == "" {
		return "every user of " + p.Provider
	}
	whom := "users of " + p.Provider
	if p.Group != "" {
		whom += fmt.Sprintf(" in the group %q", p.Group)
	}
	if p.Scope != "" {
		whom += fmt.Sprintf(" with the scope %q", p.Scope)
	}
	return whom
}

// OfStanding describes the calls that a standing approval covers.
func OfStanding(st api.Standing) Limits {
	if len(st.Limit) == 0 {
		return Limits{}
	}
	var limit grant.Grant
	if limit.UnmarshalJSON(st.Limit) != nil { // a newer authority's still shows
		return Limits{Always: []string{string(st.Limit)}}
	}
	entry, _ := limit.Entry(st.Tool)
	return LimitsOf(entry)
}
