package store

import (
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

// A subset with fewer entries than this is read whole and sorted. A larger one is
// common enough to be met by reading back in time. A name's may lie far back, as
// those of last night's many workers do.
const (
	fewUnder = 2000
	fewNamed = 100_000
)

// planSpanMS is how long after About.FromMS a plan's requests have all been made.
const planSpanMS = 10 * 60_000

// Name means every lead and every delegation that has had it, and Key if that is set.
type Name struct{ Text, Key string }

// About selects the steps of a request, a plan or a standing approval, and the
// decisions that name it. They lie between two times, and under Root or else at Tool.
type About struct {
	ID              string
	IsPlan          bool
	Root, Tool      string
	FromMS, UntilMS int64
}

// A subset is some entries, described twice: as a query of their positions, and as a test of the entry e.
type subset func(*conditions) (positions, test string)

// narrow adds the first conditions of a search, which keep it to its subsets.
func (r Reader) narrow(q *conditions, s *Search) (err error) {
	if s.About.ID != "" {
		about(q, s)
	}
	if s.Under != "" {
		err = r.within(q, under(s.UnderKind, s.Under), fewUnder)
	}
	if s.UnderName.Text != "" && err == nil {
		err = r.within(q, s.UnderName.subset(true), fewNamed)
	}
	if s.AgentName.Text != "" && err == nil {
		err = r.within(q, s.AgentName.subset(false), fewNamed)
	}
	return err
}

func (r Reader) within(q *conditions, set subset, few int) error {
	if !q.chosen() {
		counting := conditions{packed: q.packed}
		positions, _ := set(&counting)
		query := `SELECT count(*) FROM (` + positions + ` LIMIT ` + counting.arg(few) + `) counted`
		count, err := one(r, single[int], query, counting.args...)
		if err != nil {
			return err
		}
		if count < few {
			positions, _ = set(q)
			q.seek(`e.position IN (` + positions + `)`)
			return nil
		}
	}
	_, test := set(q)
	q.test(test)
	return nil
}

// ofTrees selects the entries of the delegations d that a condition finds below some top,
// and those that concern their keys or the further keys, as a stop or an enrolment does.
// A delegation with no entry in this table gives a null, so that a count's limit also ends the walk.
func (c *conditions) ofTrees(below, keys string) string {
	return `SELECT x.position + 0 FROM delegations top CROSS JOIN delegations d LEFT JOIN ` + c.table() + ` x ON x.delegation = d.id || '' WHERE ` + below +
		c.either(` UNION ALL SELECT position FROM entries WHERE delegation || '' = '' AND agent <> '' AND agent || delegation IN
		(SELECT d.agent FROM delegations top CROSS JOIN delegations d WHERE `+below+` UNION ALL `+keys+`)`, ``)
}

// under is the subtrees of an agent or a delegation.
func under(kind revocation.Kind, target string) subset {
	return func(q *conditions) (positions, test string) {
		top := q.arg(target)
		below := ` AND` + inChain(top) + `)`
		test = `EXISTS (SELECT 1 FROM delegations d WHERE d.id = e.delegation` + below
		return q.ofTrees(strings.ReplaceAll(named[kind], `$1`, top)+underTop, `SELECT `+top), q.either(`CASE WHEN e.delegation <> '' THEN `+test+
			` ELSE e.agent = `+top+` OR EXISTS (SELECT 1 FROM delegations d WHERE d.agent = e.agent AND d.agent <> ''`+below+` END`, test)
	}
}

// subset is what the agents of a name did themselves, or with all below them.
func (n Name) subset(below bool) subset {
	return func(q *conditions) (positions, test string) {
		name, key := q.arg(n.Text), q.arg(n.Key)
		keys := partiesNamed(api.Lead, name) + ` UNION ALL SELECT ` + key + ` WHERE ` + key + ` <> ''`
		trees := `top.name = ` + name + ` AND top.name <> '' AND top.agent || '' NOT IN (` + keys + `)` + underTop
		held := `top.agent IN (` + keys + `) AND top.agent <> ''`
		ofKeys, holder := q.ofTrees(held+underTop, keys), ``
		if !below {
			trees += `AND d.agent || '' = top.agent || ''`
			ofKeys = q.either(`SELECT position FROM entries WHERE agent IN (`+keys+`)`, q.ofTrees(held+` AND d.id = top.id || ''`, keys))
			holder = ` AND up.agent = ` + q.text("agent")
		}
		above := func(start string) string {
			return `EXISTS (WITH RECURSIVE up (parent, name, agent) AS (SELECT parent, name, agent FROM delegations WHERE ` + start + `
				UNION ALL SELECT d.parent, d.name, d.agent FROM up CROSS JOIN delegations d WHERE d.id = up.parent)
				SELECT 1 FROM up WHERE (up.name = ` + name + ` OR up.agent IN (` + keys + `))` + holder + `)`
		}
		return ofKeys + ` UNION ALL ` + q.ofTrees(trees, keys), q.either(`CASE WHEN e.agent || '' IN (`+keys+`) THEN true
			WHEN e.delegation <> '' THEN `+above(`id = e.delegation`)+` ELSE `+above(`agent = e.agent AND agent <> ''`)+` END`, above(`id = e.delegation`))
	}
}

func partiesNamed(kind api.PartyKind, name string) string {
	return `SELECT did FROM parties WHERE kind = '` + string(kind) + `' AND name = ` + name + ` AND removed_ms = 0
		UNION ALL SELECT did FROM parties WHERE kind || '' = '` + string(kind) + `' AND name = ` + name + ` AND removed_ms <> 0`
}

// EverNamed returns the DIDs of the parties that have had a name, the present one first.
func (r Reader) EverNamed(kind api.PartyKind, name string) ([]string, error) {
	return all(r, single[string], partiesNamed(kind, `$1`), name)
}

// SharesName reports whether a delegation has had a name without being held by one key.
func (r Reader) SharesName(name, key string) (bool, error) {
	_, err := one(r.fromRoots(0), single[int], `SELECT 1 FROM delegations WHERE name = $1 AND name <> '' AND agent || '' <> $2 LIMIT 1`, name, key)
	return Found(err)
}

// about looks into the entries of a span of time, which spares every decision an index.
func about(q *conditions, s *Search) {
	a := s.About
	if s.SinceMS = max(s.SinceMS, a.FromMS); s.BeforeMS == 0 || s.BeforeMS > a.UntilMS {
		s.BeforeMS, s.BeforePosition = a.UntilMS, 0
	}
	if a.Root != "" && !q.chosen() {
		q.seek(`e.position IN (SELECT x.position + 0 FROM delegations top CROSS JOIN delegations d CROSS JOIN ` + q.table() + ` x WHERE top.id = ` + q.arg(a.Root) +
			underTop + `AND x.delegation = d.id || '' AND x.time_ms >= ` + q.arg(a.FromMS) + ` AND x.time_ms < ` + q.arg(a.UntilMS) + `)`)
	}
	names := func(id string) string {
		return q.either(`e.body LIKE '%"supervision":{%"' || `+id+` || '"%'`, `e.approvals LIKE '%' || `+id+` || '%'`)
	}
	id := q.arg(a.ID)
	step, decision := `e.id || '' = `+id, names(id)
	if a.IsPlan {
		step = inPlan("e", id)
		decision = q.either(`e.body LIKE '%"supervision":{"approval":%'`, `e.approvals <> ''`) + ` AND EXISTS (SELECT 1 FROM entries s WHERE s.kind = 'approval' AND s.kind <> 'decision'
			AND s.time_ms >= ` + q.arg(a.FromMS) + ` AND s.time_ms < ` + q.arg(a.FromMS+planSpanMS) + ` AND ` + inPlan("s", id) + ` AND ` + names("s.id") + `)`
	}
	q.test(q.either(`CASE e.kind WHEN 'approval' THEN `+step+` WHEN 'decision' THEN `+decision+` ELSE false END`, decision))
}

// Actor is whoever acted: a person who signed in, or some keys.
type Actor struct {
	Person string
	Keys   []string
}

func (a Actor) given() bool { return a.Person != "" || len(a.Keys) > 0 }

// Did reports whether an event is the actor's. A search also finds those that only quote one, as a grant can.
func (a Actor) Did(e event.Event) bool {
	return (a.Person != "" && e.Person == a.Person) || slices.Contains(a.Keys, e.By)
}

// filter looks into the bodies of the kinds that people make, which spares every decision a column.
func (a Actor) filter(c *conditions) {
	if !c.chosen() {
		c.seek(`e.kind <> 'decision' AND e.kind IN ('approval', 'stop', 'repeat', 'resumption', 'enrolment', 'change', 'key', 'passkey', 'connection')`)
	}
	var tests []string
	if a.Person != "" { // JSON puts a backslash before these two
		tests = append(tests, `e.body LIKE `+c.arg(`%"person":"`+strings.NewReplacer(`\`, `__`, `"`, `__`).Replace(a.Person)+`"%`))
	}
	for _, key := range a.Keys {
		tests = append(tests, `e.body LIKE `+c.arg(`%"by":"`+key+`"%`))
	}
	c.test(`(` + strings.Join(tests, ` OR `) + `)`)
}

func inPlan(entry, plan string) string {
	return entry + `.body LIKE '%"plan":"' || ` + plan + ` || '"%'`
}
