package console

import (
	"maps"
	"net/url"
	"strings"

	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

// A list has whoCanFirst rows beside the others, and whoCanPage on pages of its own.
const (
	whoCanFirst = 10
	whoCanPage  = 50
)

// whoCan is the page's data. Its methods put the reply in words.
type whoCan struct {
	api.WhoCanReply
	Query api.WhoCanQuery
	Pager pager
	form  url.Values
}

func (c *Console) whoCan(v *visit) error {
	q := api.WhoCanQuery{Tool: v.field("tool"), List: v.field("list"), Group: v.field("group"), After: v.field("after"), Limit: whoCanFirst}
	if q.List != "" {
		q.Limit = whoCanPage
	}
	if q.Tier.UnmarshalText([]byte(v.field("tier"))) != nil {
		return api.InvalidRequest.Errorf("the tier must be read, write or critical")
	}
	p := page{Name: "who-can", Title: "Who can", Section: "who-can"}
	data := whoCan{Query: q, form: url.Values{"tool": {q.Tool}, "tier": {q.Tier.String()}}}
	if strings.TrimSpace(q.Tool) == "" {
		return c.show(v, p, data)
	}
	found, err := report.Tools{Reporter: c.reports, Supervisor: c.s}.WhoCan(v.ctx, v.by, q)
	if problem, mendable := mistake(err); mendable {
		p.Problem = problem
	} else if err != nil {
		return err
	} else if data.WhoCanReply = found; q.List != "" { // so all but one are empty
		data.Pager = newPager(v, found.Leads.Next+found.Permissions.Next+found.Chains.Next+found.Standing.Next+found.Delegations.Next)
	}
	return c.show(v, p, data)
}

// Shows reports whether the page has a list.
func (w whoCan) Shows(list string) bool {
	return w.Query.List == list || (w.Query.List == "" && list != api.ListDelegations)
}

// Link leads to one list's pages, or with none to the start of all.
func (w whoCan) Link(list, group string) string {
	query := maps.Clone(w.form)
	query.Set("list", list)
	query.Set("group", group)
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return "?" + query.Encode()
}

// Others counts a group's delegations for the subjects that it does not name.
func (whoCan) Others(g api.ChainGroup) int {
	for _, share := range g.For {
		g.Count -= share.Count
	}
	return g.Count
}

// shownAccess is an api.Access for the template "access".
type shownAccess struct {
	wording.Limits
	Caveats []string
}

func (whoCan) Words(a api.Access) shownAccess {
	return shownAccess{wording.OfAccess(a), wording.Caveats(a)}
}

func (whoCan) Covers(st api.Standing) shownAccess { return shownAccess{Limits: wording.OfStanding(st)} }

func (whoCan) ActsFor(lead api.LeadAccess) string { return wording.ActsFor(lead) }

func (whoCan) Unapprovable(lead api.LeadAccess) []string { return wording.Unapprovable(lead) }

func (whoCan) Grantees(p api.PermissionAccess) string { return wording.Grantees(p) }
