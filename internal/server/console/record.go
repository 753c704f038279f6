package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// line is an entry of the record, in a few words.
type line struct {
	event.Entry
	// Badge is the verdict of a decision, the step of an approval, or else the kind.
	Badge        string
	What, Detail string
}

func linesOf(entries []event.Entry) []line {
	lines := make([]line, len(entries))
	for i, e := range entries {
		what, detail := e.Line()
		lines[i] = line{e, cmp.Or(string(e.Verdict), string(e.Kind)), what, detail}
		if step := e.Event.Approval; step != nil {
			lines[i].Badge, lines[i].What = step.Step, cmp.Or(e.Tool, step.ID)
		}
	}
	return lines
}

// JSON is the event as the record has it, but for its proofs.
func (l line) JSON() (string, error) {
	text, err := json.Marshal(l.Event, jsontext.WithIndent("  "))
	return string(text), err
}

func recordQuery(v *visit) (q event.Query, err error) {
	field := func(name string) string { return strings.TrimSpace(v.field(name)) }
	q = event.Query{
		Kind: event.Kind(field("kind")), Verdict: event.Verdict(field("verdict")), Agent: field("agent"), Under: field("under"),
		Subject: field("subject"), Verifier: field("verifier"), Tool: field("tool"), About: field("about"), By: field("by"), After: field("after"),
	}
	for name, bound := range map[string]*time.Time{"since": &q.Since, "until": &q.Until} {
		if text := field(name); text != "" {
			if *bound, err = time.Parse("2006-01-02T15:04", text); err != nil {
				return q, api.InvalidRequest.Errorf("%.40q is not a time", text).WithHint("write it in UTC, as 2030-01-31T09:00")
			}
		}
	}
	return q, nil
}

// heading says in words what a list answers.
func heading(q event.Query) string {
	text := "Everything"
	switch {
	case q.Verdict == event.Denied && q.Kind == event.KindApproval:
		text = "What people denied"
	case q.Verdict == event.Denied && q.Kind == "":
		text = "What was refused"
	case q.Verdict == "" && q.Kind == event.KindApproval:
		text = "Requests and answers"
	case q.Verdict != "" || q.Kind != "":
		text = "Entries: " + strings.Trim(string(q.Kind)+", "+string(q.Verdict), ", ")
	}
	for _, part := range [][2]string{
		{"%s", q.Agent}, {"%s and all below", q.Under}, {"for %s", q.Subject}, {"by %s", q.By}, {"at %s", q.Verifier}, {"%s", q.Tool}, {"about %s", q.About},
	} {
		if part[1] != "" {
			text += " · " + fmt.Sprintf(part[0], part[1])
		}
	}
	if !q.Since.IsZero() || !q.Until.IsZero() {
		text += " · in the time chosen"
	}
	return text
}

func isUser(who string) bool { return strings.Contains(who, ":") && !strings.HasPrefix(who, "did:") }

func (c *Console) record(v *visit) error {
	switch id, who := strings.TrimSpace(v.field("id")), strings.TrimSpace(v.field("who")); {
	case id != "":
		return c.redirect(v, "/record/"+url.PathEscape(id))
	case isUser(who):
		return c.redirect(v, "/record?subject="+url.QueryEscape(who))
	case who != "":
		return c.redirect(v, "/record?under="+url.QueryEscape(who))
	}
	data := struct {
		Form      url.Values
		Heading   string
		Who       string
		User      string // whose own acts are not listed
		Kinds     []event.Kind
		Verdicts  []event.Verdict
		Lines     []line
		Unindexed int
		Pager     pager
	}{Form: v.r.Form, Kinds: event.Kinds, Verdicts: event.Verdicts}
	p := page{Name: "record", Title: "Record", Section: "record", Refresh: usualRefresh}
	var found event.Page
	query, err := recordQuery(v)
	if err == nil {
		found, err = c.reports.Entries(v.ctx, v.by, query)
	}
	if problem, ok := mistake(err); ok {
		p.Problem = problem
	} else if err != nil {
		return err
	}
	data.Heading, data.Who = heading(query), cmp.Or(query.Under, query.Subject)
	if isUser(query.Subject) && query.By == "" {
		data.User = query.Subject
	}
	data.Lines, data.Unindexed, data.Pager = linesOf(found.Entries), int(found.Unindexed), newPager(v, found.Next)
	return c.show(v, p, data)
}

// story is an entry in full.
type story struct {
	line
	event.Account
}

// Path is the console's page for what a fact refers to.
func (story) Path(ref string) string {
	if api.DelegationID.Matches(ref) {
		return "/delegations/" + ref
	}
	return "/record/" + ref
}

func (c *Console) entry(v *visit) error {
	type list struct {
		Title string
		Lines []line
	}
	data := struct {
		ID                     string
		Stories                []story
		Lists                  []list
		MoreCalls, MoreEntries bool
		Chain                  chain
	}{ID: strings.TrimSpace(v.r.PathValue("id"))}
	found, err := c.reports.Explain(v.ctx, v.by, event.Reference{ID: data.ID})
	if err == nil && found.Inspection != nil {
		data.Chain, err = c.chain(v, *found.Inspection)
	}
	if err != nil {
		return err
	}
	told, listed := found.Parts(data.ID)
	for _, l := range linesOf(told) {
		data.Stories = append(data.Stories, story{l, found.Account(l.Entry)})
	}
	for _, l := range listed {
		data.Lists = append(data.Lists, list{l.Title, linesOf(l.Entries)})
	}
	if data.MoreCalls, data.MoreEntries = found.MoreCalls, found.MoreEntries; len(told) > 0 {
		data.ID = told[0].Reference()
	}
	return c.show(v, page{Name: "entry", Title: "Entry", Section: "record"}, data)
}
