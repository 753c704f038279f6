package console

import (
	"slices"

	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

// previewRunes is how much of the arguments the inbox shows. It has no button
// that approves: that is only where they are shown whole.
const previewRunes = 160

// inboxRow is a request, or a plan under the earliest of its calls on this page.
type inboxRow struct {
	api.Approval
	// Asks is whom the request asks, or the plan's calls on this page.
	Asks []string
}

func (r inboxRow) Preview() string              { return terminal.Shorten(string(r.Args), previewRunes) }
func (r inboxRow) User() string                 { return userOf(r.Approval) }
func (r inboxRow) States() []wording.StateCount { return wording.PlanStates(r.Approval) }
func (r inboxRow) Waits() bool                  { return r.State == api.Pending || r.PlanStates[api.Pending] > 0 }

// userOf is empty for an agent that acts for its lead.
func userOf(a api.Approval) string {
	if !isUser(a.Subject) {
		return ""
	}
	return a.Subject
}

func inboxRows(requests []api.Approval) (rows []inboxRow) {
	for _, a := range requests {
		if a.Plan == "" {
			rows = append(rows, inboxRow{a, wording.Demands(a)})
			continue
		}
		i := slices.IndexFunc(rows, func(row inboxRow) bool { return row.Plan == a.Plan })
		if i < 0 {
			i, rows = len(rows), append(rows, inboxRow{Approval: a})
		}
		if a.Created.Before(rows[i].Created) {
			rows[i].Approval = a
		}
		for _, demand := range a.Demands {
			if asked := "needs " + wording.Asked(demand); !slices.Contains(rows[i].Asks, asked) {
				rows[i].Asks = append(rows[i].Asks, asked)
			}
		}
	}
	return rows
}

type standingRow struct {
	api.Standing
	Limits wording.Limits
}

func (c *Console) inbox(v *visit) error {
	query := api.ApprovalQuery{Ended: v.field("show") == "all", Before: v.field("after")}
	list, err := c.s.Approvals(v.ctx, v.by, query)
	if err != nil {
		return err
	}
	standing := make([]standingRow, len(list.Standing))
	for i, st := range list.Standing {
		standing[i] = standingRow{st, wording.OfStanding(st)}
	}
	p := page{Name: "inbox", Title: "Approvals", Section: "approvals", Refresh: usualRefresh}
	if v.by.Own {
		p.Title = "Requests"
	}
	return c.show(v, p, struct {
		All      bool
		Rows     []inboxRow
		Standing []standingRow
		Pager    pager
	}{query.Ended, inboxRows(list.Approvals), standing, newPager(v, list.Next)})
}
