package store

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

// conditions is a WHERE clause in the making, on the entry e. Values are always arguments.
//
// The first condition that has an index picks it. The others are tests, which the planner
// is not shown: it would take another index, or guess that few rows pass and read them all.
type conditions struct {
	sought, tests []string
	args          []any
	packed        bool // e is a row of packed, and not of entries
}

// byTime is the order of a search that reads back along an index.
const byTime = "e.time_ms DESC"

// conditionsOf puts a search in SQL.
func (r Reader) conditionsOf(s Search, packed bool) (q *conditions, order string, err error) {
	q = &conditions{packed: packed}
	if s.From != nil {
		q.seek("e.position >= " + q.arg(*s.From) + " AND e.position < " + q.arg(s.Size))
	}
	if err := r.narrow(q, &s); err != nil {
		return nil, "", err
	}
	person := r.Subject()
	if person != "" && !q.chosen() && s.Delegation+s.Subject+s.About.ID == "" && !packed { // only stops are sought so
		q.seek(`e.id <> '' AND e.id IN (SELECT 'stop_' || number FROM (` + ownStops(q.arg(person)) + `) own)`)
	}
	alongTime := !q.chosen()
	if person != "" && s.Delegation == "" { // of all else, little is theirs
		q.equal("subject", s.Subject)
		s.Subject = ""
	}
	q.filter(s)
	before := q.arg(cmp.Or(s.BeforeMS, math.MaxInt64))
	span := "e.time_ms >= " + q.arg(s.SinceMS) + " AND e.time_ms <= " + before
	q.test("(e.time_ms < " + before + " OR e.position < " + q.arg(s.BeforePosition) + ") AND e.position < " + q.arg(s.Size))
	if alongTime {
		q.sought = append(q.sought, span)
		return q, byTime, nil
	}
	if q.test(span); s.From != nil {
		return q, "e.position", nil
	}
	return q, "e.time_ms + 0 DESC, e.position DESC", nil
}

// filter adds the conditions on single columns, the one that narrows the most first.
func (c *conditions) filter(s Search) {
	c.equal("delegation", s.Delegation)
	c.equal("agent", s.Agent)
	switch {
	case s.Kind == event.KindDecision:
		c.test("e.verdict <> ''")
	case s.Kind == event.KindDelegation && c.packed:
		c.seek("e.verdict = '' AND e.verdict <> 'allowed'")
	default:
		c.equal("kind", string(s.Kind))
	}
	if s.Kind == event.KindApproval && s.Verdict == event.Denied {
		s.Verdict = ""
		c.test(`e.body LIKE '%"approval":{"id":"' || e.id || '","step":"denied"%'`)
	}
	c.equal("tool", s.Tool)
	if s.About.Root == "" {
		c.equal("tool", s.About.Tool)
	}
	if s.Verdict != event.Allowed { // the rarer verdicts narrow a search the most
		c.equal("verdict", string(s.Verdict))
	}
	c.equal("subject", s.Subject)
	c.equal("verifier", s.Verifier)
	if s.Verdict == event.Allowed {
		c.test("e.verdict = 'allowed'")
	}
	if s.SubjectLead != "" {
		c.test(c.text("subject") + " IN (" + partiesNamed(api.Lead, c.arg(s.SubjectLead)) + ")")
	}
	if s.By.given() {
		s.By.filter(c)
	}
	if !c.chosen() {
		c.seek(c.either("e.kind <> ''", "e.pack >= 0")) // the index of times
	}
}

// equal filters by a column, unless value is empty. It repeats the condition of a partial index.
func (c *conditions) equal(column, value string) {
	if value == "" {
		return
	}
	arg := any(value)
	if c.packed && slices.Contains([]string{"agent", "subject", "verifier", "tool"}, column) {
		arg = tag(value)
	}
	condition := "e." + column + " = " + c.arg(arg)
	switch column {
	case "kind":
		condition += " AND e.kind <> 'decision'"
	case "verdict":
		condition += " AND e.verdict <> " + c.either("''", "'allowed'")
	case "verifier", "tool":
		condition += " AND e." + column + " <> " + c.either("''", "0")
	}
	c.seek(condition)
}

// text is e's agent or subject, for comparing with another table's. A packed entry has its delegation's.
func (c *conditions) text(column string) string {
	return c.either("e."+column, "(SELECT its."+column+" FROM delegations its WHERE its.id = e.delegation)")
}

func (c *conditions) table() string { return c.either("entries", "packed") }

func (c *conditions) either(loose, packed string) string {
	if c.packed {
		return packed
	}
	return loose
}

func (c *conditions) chosen() bool { return len(c.sought) > 0 }

// seek adds a condition that has an index.
func (c *conditions) seek(condition string) {
	if c.chosen() {
		c.test(condition)
	} else {
		c.sought = []string{condition}
	}
}

// test adds a condition before the others, since the dearest are added first.
func (c *conditions) test(condition string) { c.tests = slices.Insert(c.tests, 0, condition) }

func (c *conditions) arg(value any) string {
	c.args = append(c.args, value)
	return "$" + strconv.Itoa(len(c.args))
}

// query returns a whole query and its arguments. With at, it is kept to that millisecond.
func (c *conditions) query(order string, limit int, at *int64) (string, []any) {
	c = &conditions{c.sought, c.tests, slices.Clone(c.args), c.packed}
	sought := strings.Join(c.sought, " AND ")
	if at != nil {
		sought += " AND e.time_ms = " + c.arg(*at)
	}
	query := c.either(selectEntries, selectPacked) + "WHERE " + sought + " AND CASE WHEN " + strings.Join(c.tests, " AND ") +
		" THEN true ELSE false END ORDER BY " + order + " LIMIT " + c.arg(limit)
	return query, c.args
}
