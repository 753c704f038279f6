package console

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/server/report"
	"github.com/mandat/mandat/internal/wire/api"
)

// hop is a delegation as the pages show it.
type hop struct {
	api.Delegation
	LeadName string
	Terms    display.Terms
	Losses   []display.Loss
	Budgets  []meter
	// SpentDepth is false for a root, as a rule, and for the link that is made with one.
	SpentDepth bool
	// AboveUnknown says that there is no grant to compare with, as for a root in a person's view.
	AboveUnknown bool

	// The rest is for a row of the tree.
	ParentName string
	// Purpose is what the hop added to the intent of the row above.
	Purpose string
	// Guides has the class of the line to draw at each level of indentation.
	Guides []string
	// Unlisted counts the children without a row, and Listed those with one.
	Unlisted, Listed int
}

// narrowings has a page's hops by their parent's grant and their own, which
// siblings often share, and which can be large.
type narrowings map[[2]string]hop

func (known narrowings) newHop(d api.Delegation, leadName string, parentGrant []byte) (*hop, error) {
	key := [2]string{string(parentGrant), string(d.Grant)}
	h, found := known[key]
	if !found {
		parent, parentErr := display.ParseTerms(parentGrant)
		own, err := display.ParseTerms(d.Grant)
		if err := cmp.Or(parentErr, err); err != nil {
			return nil, err
		}
		h = hop{Terms: own, Losses: display.Losses(parent, own), SpentDepth: own.Depth() < parent.Depth()}
		if len(parentGrant) == 0 {
			h.Losses, h.SpentDepth, h.AboveUnknown = nil, false, true
		}
		known[key] = h
	}
	h.Delegation, h.LeadName = d, leadName
	return &h, nil
}

// Kinds sums up the losses.
func (h *hop) Kinds() (kinds []display.Loss) {
	for _, l := range h.Losses {
		if last := len(kinds) - 1; last >= 0 && kinds[last].What == l.What {
			kinds[last].Detail += "; " + l.Detail
		} else {
			kinds = append(kinds, l)
		}
	}
	return kinds
}

// meter is one budget of a hop.
type meter struct {
	api.Budget
	Name string
}

// Percent is how much is left, for drawing only.
func (m meter) Percent() int {
	left, _ := strconv.ParseFloat(m.Left, 64)
	if limit, _ := strconv.ParseFloat(m.Limit, 64); limit > 0 {
		return int(100 * left / limit)
	}
	return 0
}

func (c *Console) addBudgets(v *visit, hops []*hop) error {
	var query api.BudgetQuery
	for _, h := range hops {
		if h.State == api.Live && len(h.Terms.Budget()) > 0 {
			query.Delegations = append(query.Delegations, h.ID)
		}
	}
	list, err := c.s.Budgets(v.ctx, v.by, query)
	for _, h := range hops {
		for _, name := range slices.Sorted(maps.Keys(list.Budgets[h.ID])) {
			h.Budgets = append(h.Budgets, meter{list.Budgets[h.ID][name], name})
		}
	}
	return err
}

// outline is a page of the tree, flattened into rows.
type outline struct {
	report.OutlineQuery
	Show  string
	Rows  []*hop
	Count int
	Pager pager
	Leads api.Listing[report.FoundLead]
	known narrowings
}

func (c *Console) outline(v *visit, query report.OutlineQuery, intentAbove string) (outline, error) {
	show := v.field("show")
	query.After, query.WithEnded = v.field("after"), query.WithEnded || show == "all"
	query.WithStopped = query.WithEnded || show == "stopped"
	found, err := c.reports.Outline(v.ctx, v.by, query)
	o := outline{OutlineQuery: query, Show: show, Count: found.Count, Leads: found.Leads, Pager: newPager(v, found.Next), known: narrowings{}}
	for i := 0; i < len(found.Top) && err == nil; i++ {
		err = o.add(found.Top[i], intentAbove, nil)
	}
	if err != nil {
		return o, err
	}
	return o, c.addBudgets(v, o.Rows)
}

func (o *outline) add(b *report.Branch, intentAbove string, guides []string) error {
	row, err := o.known.newHop(b.Delegation, b.LeadName, b.ParentGrant)
	if err != nil {
		return err
	}
	row.ParentName, row.Guides, row.Listed, row.Unlisted = b.ParentName, guides, len(b.Children), b.ChildCount-len(b.Children)
	row.Purpose = strings.TrimPrefix(strings.TrimPrefix(b.Intent, intentAbove), " > ")
	o.Rows = append(o.Rows, row)
	below := slices.Clone(guides)
	if last := len(below) - 1; last >= 0 {
		below[last] = map[string]string{"fork": "pass", "last": "none"}[below[last]]
	}
	for i, child := range b.Children {
		guide := "fork"
		if i == len(b.Children)-1 {
			guide = "last"
		}
		if err := o.add(child, b.Intent, append(slices.Clip(below), guide)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Console) tree(v *visit) error {
	o, err := c.outline(v, report.OutlineQuery{Text: strings.TrimSpace(v.field("q"))}, "")
	if err != nil {
		return err
	}
	p := page{Name: "tree", Title: "Delegations", Section: "tree"}
	if v.by.Own {
		p.Title = "My agents"
	}
	if o.Text == "" { // a search reads every delegation
		p.Refresh = usualRefresh
	}
	data := struct {
		Outline outline
		Steps   *firstSteps
	}{Outline: o}
	if o.Text == "" && o.Count == 0 && !v.by.Own {
		if data.Steps, err = c.firstSteps(v); err != nil {
			return err
		}
	}
	return c.show(v, p, data)
}

// chain is a lead and the hops below it.
type chain struct {
	Lead    api.Party
	Ceiling display.Terms
	// Former is the ceiling when the root was made, if it was another.
	Former    *display.Terms
	Hops      []*hop
	StartedBy string
}

func (c *Console) chain(v *visit, found api.Inspection) (shown chain, err error) {
	shown.Lead, shown.StartedBy = found.Lead, found.StartedBy
	if shown.Ceiling, err = display.ParseTerms(found.Lead.Grant); err != nil || len(found.Chain) == 0 {
		return shown, err
	}
	above, err := c.reports.CeilingAbove(v.ctx, v.by, found.Chain[0])
	if err == nil && len(above) > 0 && !bytes.Equal(above, found.Lead.Grant) {
		shown.Former = new(display.Terms)
		*shown.Former, err = display.ParseTerms(above)
	}
	if err != nil {
		return shown, err
	}
	for _, d := range found.Chain {
		h, err := narrowings{}.newHop(d, found.Lead.Name, above)
		if err != nil {
			return shown, err
		}
		shown.Hops, above = append(shown.Hops, h), d.Grant
	}
	return shown, c.addBudgets(v, shown.Hops)
}

func (c *Console) delegation(v *visit) error {
	id := v.r.PathValue("id")
	if !api.DelegationID.Matches(id) {
		return api.NotFound.Errorf("%.40q is not a delegation's id", id)
	}
	found, err := c.reports.Inspect(v.ctx, v.by, api.Target{Name: id})
	if err != nil {
		return err
	}
	var data struct {
		Own     *hop
		Chain   chain
		Outline outline
	}
	if data.Chain, err = c.chain(v, found); err != nil {
		return err
	}
	data.Own = data.Chain.Hops[len(data.Chain.Hops)-1]
	// Below a delegation that is over, nothing is live.
	over := data.Own.State != api.Live
	data.Outline, err = c.outline(v, report.OutlineQuery{Parent: id, WithEnded: over}, data.Own.Intent)
	if err != nil {
		return err
	}
	return c.show(v, page{Name: "delegation", Title: "Delegation", Section: "tree", Refresh: usualRefresh}, data)
}
