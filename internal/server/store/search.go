package store

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// Search selects entries. What is zero does not filter.
type Search struct {
	event.Topic // but for its time and id
	// Under is an agent's DID or a delegation's id, as UnderKind says.
	Under     string
	UnderKind revocation.Kind
	// AgentName and UnderName are Agent and Under for all who have had a name.
	AgentName, UnderName Name
	// SubjectLead is Subject for all the leads that have had a name.
	SubjectLead string
	About       About
	By          Actor
	SinceMS     int64
	// Only entries that sort before this time and position are selected.
	BeforeMS, BeforePosition int64
	// Size bounds the positions. With From, entries come in the log's order from
	// there, and otherwise newest first.
	Size  int64
	From  *int64
	Limit int
}

// Search returns one page, and whether more may match.
func (r Reader) Search(s Search) (found []Entry, more bool, err error) {
	if s.Verdict != event.Denied || s.Kind != "" {
		return r.search(s)
	}
	// People's denials have no verdict in their column, by which an older
	// replica tells decisions. So there are two lists to merge.
	order := func(x, y Entry) int {
		return cmp.Or(cmp.Compare(y.TimeMS, x.TimeMS), cmp.Compare(y.Position, x.Position))
	}
	if s.From != nil {
		order = func(x, y Entry) int { return cmp.Compare(x.Position, y.Position) }
	}
	var cuts []Entry // what follows one of these may lack entries
	for _, s.Kind = range []event.Kind{event.KindDecision, event.KindApproval} {
		part, cut, err := r.search(s)
		if err != nil {
			return nil, false, err
		}
		if found = append(found, part...); cut {
			if cuts = append(cuts, part[len(part)-1]); s.From == nil {
				s.SinceMS = part[len(part)-1].TimeMS
			}
		}
	}
	found = slices.DeleteFunc(found, func(e Entry) bool { return len(cuts) > 0 && order(e, slices.MinFunc(cuts, order)) > 0 })
	slices.SortFunc(found, order)
	return found[:min(len(found), s.Limit)], len(cuts) > 0 || len(found) > s.Limit, nil
}

func (r Reader) search(s Search) (found []Entry, more bool, err error) {
	// Without statistics SQLite may pick any index, so the query leaves it only
	// one: an expression in place of a column hides the others.
	q, person := &conditions{chosen: s.From != nil}, r.Subject()
	if person != "" && cmp.Or(s.SubjectLead, s.Subject, person) != person { // it would read them all, to show none
		return nil, false, nil
	}
	if err := r.narrow(q, &s); err != nil {
		return nil, false, err
	}
	if person != "" && !q.chosen && s.Delegation == "" && s.Subject == "" && s.About.ID == "" { // only stops are sought so
		q.chosen = true
		q.add(`e.id <> '' AND e.id IN (SELECT 'stop_' || number FROM (` + ownStops(q.arg(person)) + `) own)`)
	}
	at, order := "e.time_ms + 0", "e.time_ms + 0 DESC, e.position DESC"
	if !q.chosen {
		at, order = "e.time_ms", "e.time_ms DESC, e.position DESC"
	}
	if person != "" && s.Delegation == "" { // of all else, little is theirs
		q.equal("subject", s.Subject, "")
		s.Subject = ""
	}
	q.filter(s)
	before := q.arg(cmp.Or(s.BeforeMS, math.MaxInt64))
	q.add(at + " >= " + q.arg(s.SinceMS) + " AND " + at + " <= " + before)
	q.add("(e.time_ms + 0 < " + before + " OR e.position + 0 < " + q.arg(s.BeforePosition) + ")")
	if s.From != nil {
		order = "e.position"
		q.add("e.position >= " + q.arg(*s.From) + " AND e.position < " + q.arg(s.Size))
	} else {
		q.add("e.position + 0 < " + q.arg(s.Size))
	}
	query := selectEntries + "WHERE " + strings.Join(q.all, " AND ") + " ORDER BY " + order + " LIMIT " + q.arg(s.Limit+1)
	found, cut, err := page(r, entryFields, query, q.args...)
	return found[:min(len(found), s.Limit)], cut || len(found) > s.Limit, err
}

// filter adds the conditions on single columns, the one that narrows the most first.
func (c *conditions) filter(s Search) {
	c.equal("delegation", s.Delegation, "")
	c.equal("agent", s.Agent, "")
	if s.Kind != event.KindDecision {
		c.equal("kind", string(s.Kind), "<> 'decision'")
	} else {
		c.add("e.verdict || '' <> ''")
	}
	if s.Kind == event.KindApproval && s.Verdict == event.Denied {
		s.Verdict = ""
		c.add(`e.body LIKE '%"approval":{"id":"' || e.id || '","step":"denied"%'`)
	}
	c.equal("tool", s.Tool, "<> ''")
	if s.About.Root == "" {
		c.equal("tool", s.About.Tool, "<> ''")
	}
	if s.Verdict != event.Allowed { // the rarer verdicts narrow a search the most
		c.equal("verdict", string(s.Verdict), "<> ''")
	}
	c.equal("subject", s.Subject, "")
	c.equal("verifier", s.Verifier, "<> ''")
	if s.Verdict == event.Allowed {
		c.equal("verdict", string(s.Verdict), "<> ''")
	}
	if s.SubjectLead != "" {
		c.add("e.subject || '' IN (" + partiesNamed(api.Lead, c.arg(s.SubjectLead)) + ")")
	}
	if s.By.Person != "" || len(s.By.Keys) > 0 {
		s.By.filter(c)
	}
	if !c.chosen {
		c.add("e.kind <> ''") // for entries_time
	}
}

// conditions is a WHERE clause in the making. Values are always arguments.
type conditions struct {
	all    []string
	args   []any
	chosen bool // an earlier condition picks the index
}

func (c *conditions) add(condition string) { c.all = append(c.all, condition) }

func (c *conditions) arg(value any) string {
	c.args = append(c.args, value)
	return "$" + strconv.Itoa(len(c.args))
}

// equal filters by a column, whose index may be partial, unless value is empty.
func (c *conditions) equal(column, value, partial string) {
	switch {
	case value == "":
		return
	case c.chosen:
		column += " || ''"
	case partial != "":
		c.add("e." + column + " " + partial)
	}
	c.chosen = true
	c.add("e." + column + " = " + c.arg(value))
}
