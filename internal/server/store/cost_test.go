package store

import (
	"context"
	"database/sql"
	"errors"
	goflag "flag"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/pack"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

var historyRows = goflag.Int("history", 20_000, "the rows in each large table of TestCostDoesNotGrowWithHistory")

// history fills the tables as a long run leaves them. Row i ends at the time i,
// so at the time LAST only ten are live. Odd delegations are roots, each with the
// next as its child, and all have one lead and one name. The tables that hold only
// the last minutes, such as used_ids, stay empty.
const history = `
INSERT INTO state VALUES (1, 1, ROWS, '', 1, ROWS, '');
INSERT INTO parties SELECT 'lead' || i, 'lead', 'lead' || i, '', '', '', '', 0, sign(i - 1), 0 FROM n;
INSERT INTO delegations SELECT 'd' || k, CASE WHEN i % 2 = 1 THEN '' ELSE 'd' || k - 1 || '/' END || 'd' || k,
	CASE WHEN i % 2 = 1 THEN '' ELSE 'd' || k - 1 END, 'lead1', CASE WHEN i % 2 = 1 THEN 'lead1' ELSE 'a' || k END,
	CASE WHEN i % 4 < 2 THEN 'lead1' ELSE 'user' || i END, 'worker', '', repeat('g', 200),
	CASE WHEN i % 2 = 1 THEN '"agent":"lead1"' ELSE '"agent":"lead1" "agent":"a' || k || '"' END, 0, 1, 0, i * 1000, i, 'h', 0 FROM n;
INSERT INTO stops SELECT i, 'delegation', 'x' || k, i, '', i * 1000 FROM n;
INSERT INTO landings VALUES (ROWS);
INSERT INTO durables SELECT 'a' || k, 'd' || k, 'lead1', repeat('c', 200), 1, 'h' FROM n;
INSERT INTO people SELECT 's' || k, 'sub', 'n' || k, i * 1000 FROM n;
INSERT INTO logouts SELECT 'n' || k, 'corp', i FROM n;
INSERT INTO root_identities SELECT 'd' || k, 'corp', 'm', i, repeat('c', 200) FROM n;
INSERT INTO blocks SELECT 'agent', 'x' || k, 'worker', i FROM n;
INSERT INTO entries SELECT i, i * 1000, CASE WHEN i % 2 = 1 THEN 'decision' ELSE 'delegation' END, 'e' || k, 'd' || k, 'a' || k, 'lead1',
	CASE WHEN i % 2 = 1 THEN 'files' ELSE '' END, CASE WHEN i % 2 = 1 THEN 'files/read' ELSE '' END,
	CASE WHEN i % 2 = 1 THEN 'allowed' ELSE '' END, i % 2, repeat('b', 200) FROM n;
INSERT INTO packed SELECT i, i * 1000, i - i % 4, i, CASE WHEN i % 2 = 1 THEN LEAD ELSE i END, LEAD, i % 2 * FILES, i % 2 * READ, i % 2,
	CASE WHEN i % 2 = 1 THEN 'allowed' ELSE '' END, 'd' || k, '' FROM n;
INSERT INTO packs SELECT i, i + 4, 4, repeat('p', 500)::bytea FROM generate_series(0, ROWS, 4) i;
INSERT INTO tree SELECT i, i + 1, 'h' FROM n;
INSERT INTO events SELECT i, '' FROM n;
INSERT INTO batches SELECT 'b' || k, 'files', i * 1000 FROM n;
INSERT INTO approvals SELECT 'p' || k, '', CASE WHEN i > LAST THEN 'pending' ELSE 'used' END, 'd' || k, 'd' || k, 'lead1', 'files/read', '', '',
	'c' || k, NULL, '', 1, '', '', '', i * 1000, i * 1000, 0, 0 FROM n;
INSERT INTO approval_terms SELECT 'p' || k, 1, '{}' FROM n;
INSERT INTO approval_viewers SELECT 'p' || k, 'subject:s' || k FROM n`

// usualWork is what requests and upkeep ask of the store, each about a few rows.
func usualWork(rows int64) map[string]func(*Tx) error {
	now, head := rows-10, uint64(rows)
	key := func(prefix string, i int64) string { return prefix + strconv.FormatInt(10_000_000+i, 10) }
	root, child, agent, approval := key("d", rows-1), key("d", rows), key("a", rows), key("p", rows)
	person, names := key("s", rows), []string{key("n", rows), "new"}
	operator, user := Viewer{Operator: true}, Viewer{Subject: person, Groups: []string{"staff"}}
	early := time.Unix(3, 0)
	search := func(s Search) func(*Tx) error {
		s.Size, s.Limit = rows+1, 5
		return func(tx *Tx) error { _, _, err := tx.Search(s); return err }
	}
	work := map[string]func(*Tx) error{
		"ForgetSupervision":   func(tx *Tx) error { return tx.ForgetSupervision(early, early) },
		"ForgetBatches":       func(tx *Tx) error { return e(tx.ForgetBatches(3000, 256)) },
		"PutApproval":         func(tx *Tx) error { return tx.PutApproval(Approval{ID: approval, State: api.Used}) },
		"ApprovalsOf":         func(tx *Tx) error { return e(tx.ApprovalsOf(approval)) },
		"ApprovalsFor":        func(tx *Tx) error { return e(tx.ApprovalsFor("c", "", now*1000)) },
		"Approvals pending":   func(tx *Tx) error { return e(tx.SeenBy(operator).Approvals(false, "~", 100)) },
		"Approvals ended":     func(tx *Tx) error { return e(tx.SeenBy(operator).Approvals(true, "~", 5)) },
		"Approvals own":       func(tx *Tx) error { return e(tx.SeenBy(user).Approvals(false, "~", 100)) },
		"Approvals own ended": func(tx *Tx) error { return e(tx.SeenBy(user).Approvals(true, "~", 100)) },

		"Foresee":            func(tx *Tx) error { return e(tx.Foresee([]Footing{{root, child, agent, "lead1"}})) },
		"Heeded":             func(tx *Tx) error { return e(tx.Heeded(root, "files/read", now*1000)) },
		"Hops":               func(tx *Tx) error { return e(tx.Hops(root + "/" + child)) },
		"HasHeeded":          func(tx *Tx) error { return e(tx.HasHeeded(root, "files/read", now*1000)) },
		"CountOpenFor":       func(tx *Tx) error { return e(tx.CountOpenFor("lead1", person)) },
		"HasPlan":            func(tx *Tx) error { return e(tx.HasPlan(root, now*1000)) },
		"CountOpen":          func(tx *Tx) error { return e(tx.CountOpen("lead1", root)) },
		"Open":               func(tx *Tx) error { return e(tx.SeenBy(operator).Open(now*1000, 200)) },
		"Open own":           func(tx *Tx) error { return e(tx.SeenBy(user).Open(now*1000, 200)) },
		"Lapsed":             func(tx *Tx) error { return e(tx.Lapsed(now*1000, 1000)) },
		"Unnoticed":          func(tx *Tx) error { return e(tx.Unnoticed(now*1000, 100)) },
		"LastDefinition":     func(tx *Tx) error { return e(tx.LastDefinition("files/read")) },
		"LastDefinition new": func(tx *Tx) error { return e(tx.LastDefinition("files/new")) },
		"BindDefinition":     func(tx *Tx) error { return tx.BindDefinition("lead1", root, "files/read", "x") },
		"Party":              func(tx *Tx) error { return e(tx.Party("lead1")) },
		"PartyNamed":         func(tx *Tx) error { return e(tx.PartyNamed(api.Lead, "lead1")) },
		"Parties":            func(tx *Tx) error { return e(tx.Parties(api.Verifier, "", 100)) },
		"HasAdmin":           func(tx *Tx) error { return e(tx.HasAdmin()) },
		"Roots":              func(tx *Tx) error { return e(tx.Roots("lead1", now, "", 1000)) },
		"Delegation":         func(tx *Tx) error { return e(tx.Delegation(child)) },
		"LiveNamed":          func(tx *Tx) error { return e(tx.LiveNamed("worker", now, [2]string{}, 1000)) },
		"LastNamed":          func(tx *Tx) error { return e(tx.LastNamed("worker")) },
		"LastHeld":           func(tx *Tx) error { return e(tx.LastHeld("lead1")) },
		"CountLive":          func(tx *Tx) error { return e(tx.CountLive("lead1", now)) },
		"Walk live":          func(tx *Tx) error { return walk(tx, Walk{EndsAfter: now, Limit: 1000}) },
		"Walk all":           func(tx *Tx) error { return walk(tx, Walk{Limit: 5}) },
		"Walk under":         func(tx *Tx) error { return walk(tx, Walk{Under: root, Limit: 1000}) },
		"Walk through":       func(tx *Tx) error { return walk(tx, Walk{Through: agent, EndsAfter: now, Limit: 1000}) },
		"Level roots":        func(tx *Tx) error { return e(tx.Level(Level{EndsAfter: now}, "", 50)) },
		"Level children":     func(tx *Tx) error { return e(tx.Level(Level{Parent: root, EndsAfter: now}, "", 50)) },
		"EachLabel":          func(tx *Tx) error { return tx.EachLabel(now, false, func(*Label) error { return nil }) },
		"EachHolding": func(tx *Tx) error {
			return tx.EachHolding("lead1", "files", now, func(*Delegation) error { return nil })
		},
		"LeadChanges":          func(tx *Tx) error { return e(tx.LeadChanges(0)) },
		"HasHadCalls":          func(tx *Tx) error { return e(tx.HasHadCalls()) },
		"CountLevel roots":     func(tx *Tx) error { return e(tx.CountLevel(Level{EndsAfter: now})) },
		"CountLevel children":  func(tx *Tx) error { return e(tx.CountLevel(Level{Parent: root, EndsAfter: now})) },
		"Stop":                 func(tx *Tx) error { return e(tx.Stop(head)) },
		"LatestStops":          func(tx *Tx) error { return e(tx.LatestStops(false, rows, 21)) },
		"LatestStops closes":   func(tx *Tx) error { return e(tx.LatestStops(true, rows, 21)) },
		"StopEntries":          func(tx *Tx) error { return e(tx.StopEntries([]uint64{1, head})) },
		"LatestNamedBy":        func(tx *Tx) error { return e(tx.LatestNamedBy(revocation.Agent, agent, 8)) },
		"LastStop":             func(tx *Tx) error { return e(tx.LastStop(revocation.Delegation, child)) },
		"StopsOf":              func(tx *Tx) error { return e(tx.StopsOf([]string{root, child})) },
		"StopsNaming":          func(tx *Tx) error { return e(tx.StopsNaming([]string{"", "lead1", root, child, agent}, 0)) },
		"Durable":              func(tx *Tx) error { return e(tx.Durable(agent)) },
		"BlockedAs":            func(tx *Tx) error { return e(tx.BlockedAs(person, names[0])) },
		"LastLogout":           func(tx *Tx) error { return e(tx.LastLogout("corp", names)) },
		"NamesSince":           func(tx *Tx) error { return e(tx.NamesSince(person, names, early)) },
		"Named":                func(tx *Tx) error { return e(tx.Named(names)) },
		"AddName":              func(tx *Tx) error { return tx.AddName(person, PersonName{"sub", names[1]}, early, 1) },
		"HasSubject":           func(tx *Tx) error { return e(tx.HasSubject("nobody")) },
		"MayHaveLiveRoot":      func(tx *Tx) error { return e(tx.MayHaveLiveRoot("lead1", now)) },
		"RootIdentity":         func(tx *Tx) error { return e(tx.RootIdentity(root)) },
		"Unchecked":            func(tx *Tx) error { return e(tx.Unchecked("m", 100)) },
		"Unchecked all":        func(tx *Tx) error { return e(tx.Unchecked("n", 5)) },
		"SetChecked":           func(tx *Tx) error { return tx.SetChecked([]string{root}, "m") },
		"Unidentified":         func(tx *Tx) error { return e(tx.Unidentified(now, "", 100)) },
		"ForgetRootIdentities": func(tx *Tx) error { return tx.ForgetRootIdentities(3) },
		"Landings":             func(tx *Tx) error { return e(tx.Landings(5000)) },
		"RemoveLandings":       func(tx *Tx) error { return e(tx.RemoveLandings([]uint64{head})) },
		"HasDelegation":        func(tx *Tx) error { return e(tx.HasDelegation(child)) },
		"Stops new":            func(tx *Tx) error { return e(tx.Stops(head-1, head, 0, 100)) },
		"Stops live":           func(tx *Tx) error { return e(tx.Stops(0, head, now, 100)) },
		"Stamp":                func(tx *Tx) error { return tx.Stamp([]string{child}, head) },
		"Blocking":             func(tx *Tx) error { return e(tx.Blocking(agent, "lead1")) },
		"BlockingStops":        func(tx *Tx) error { return e(tx.BlockingStops(rows, 5)) },
		"BlocksNamed":          func(tx *Tx) error { return e(tx.BlocksNamed("other", 8)) },
		"RemoveBlock":          func(tx *Tx) error { return e(tx.RemoveBlock(revocation.Agent, agent)) },
		"Queue":                func(tx *Tx) error { return e(tx.Queue(5)) },
		"QueueBounds":          func(tx *Tx) error { _, _, err := tx.QueueBounds(); return err },
		"Dequeue":              func(tx *Tx) error { return tx.Dequeue([]Queued{{Seq: 1}}) },
		"LogSize":              func(tx *Tx) error { return e(tx.LogSize()) },
		"RunAt":                func(tx *Tx) error { return e(tx.RunAt(now)) },
		"Overrule":             func(tx *Tx) error { return tx.Overrule(Entry{Topic: event.Topic{ID: "e", Verifier: "files"}}) },
		"Bodies":               func(tx *Tx) error { _, _, err := tx.Bodies(now, rows); return err },
		"EntriesOf":            func(tx *Tx) error { return e(tx.EntriesOf(key("e", now), 5)) },
		"Timings":              func(tx *Tx) error { return e(tx.Timings("files", 0, 5)) },
		"Timings idle":         func(tx *Tx) error { return e(tx.Timings("idle", 0, 5)) },
		"Old":                  func(tx *Tx) error { return e(tx.Old(0, 9000, 256)) },
		"OldPacked":            func(tx *Tx) error { return e(tx.OldPacked(0, 9000, 256)) },
		"NextLoose":            func(tx *Tx) error { return e(tx.NextLoose(8)) },
		"Search busy subject":  search(Search{Topic: event.Topic{Subject: "lead1"}}),
		"Search busy tool":     search(Search{Topic: event.Topic{Tool: "files/read", Verdict: event.Allowed}}),
		"Search delegations":   search(Search{Topic: event.Topic{Kind: event.KindDelegation}}),
		"Unneeded":             func(tx *Tx) error { return e(tx.Unneeded(0, 9000, 256)) },
		"Search":               search(Search{}),
		"Search from":          search(Search{From: &now}),
		"Search delegation":    search(Search{Topic: event.Topic{Delegation: key("d", 1)}}),
		"Search agent":         search(Search{Topic: event.Topic{Agent: key("a", 2)}}),
		"Search kind":          search(Search{Topic: event.Topic{Kind: "stop"}}),
		"Search tool":          search(Search{Topic: event.Topic{Tool: "files/new"}}),
		"Search verdict":       search(Search{Topic: event.Topic{Verdict: "denied"}}),
		"Search subject":       search(Search{Topic: event.Topic{Subject: "nobody"}}),
		"Search verifier":      search(Search{Topic: event.Topic{Verifier: "idle"}}),
		"Search name":          search(Search{AgentName: Name{Text: "lead2"}}),
		"Search under name":    search(Search{UnderName: Name{Text: "nobody", Key: key("a", 2)}}),
		"Search from, by name": search(Search{From: &now, UnderName: Name{Text: "worker"}}),
		"Search request":       search(Search{About: About{ID: approval, Root: root, UntilMS: rows * 1000}}),
		"Search plan":          search(Search{About: About{ID: approval, IsPlan: true, Root: root, UntilMS: rows * 1000}}),
		"Search standing":      search(Search{About: About{ID: approval, Tool: "files/read", FromMS: now * 1000, UntilMS: rows * 1000}}),
		"PlanRequest":          func(tx *Tx) error { return e(tx.PlanRequest("plan", 0, rows*1000)) },
		"FirstSince":           func(tx *Tx) error { return e(tx.FirstSince(now*1000, rows)) },
		"EverNamed":            func(tx *Tx) error { return e(tx.EverNamed(api.Lead, "lead2")) },
		"CountEntries":         func(tx *Tx) error { return e(tx.CountEntries(now, rows)) },
		"Search by":            search(Search{By: Actor{Person: person}}),
		"SoleSubject":          func(tx *Tx) error { return e(tx.SoleSubject(agent)) },
		"SoleSubject lead":     func(tx *Tx) error { return e(tx.SoleSubject("lead1")) },
		"Unfiled":              func(tx *Tx) error { _, _, err := tx.Unfiled(now, rows, 5); return err },
		"Search under id":      search(Search{Under: key("d", 1), UnderKind: revocation.Delegation}),
		"Search under DID":     search(Search{Under: key("a", 2), UnderKind: revocation.Agent}),
	}
	for name, entry := range map[string]revocation.Entry{
		"a delegation": {Kind: revocation.Delegation, Target: root},
		"an agent":     {Kind: revocation.Agent, Target: agent},
		"a lead":       {Kind: revocation.Agent, Target: "lead1"},
		"a subject":    {Kind: revocation.Subject, Target: "lead1"},
		"all":          {Kind: revocation.All},
		"a key":        {Kind: revocation.SigningKey, Target: "k"},
	} {
		entry.Number = head + 1
		stop := Stop{Entry: entry, CreatedMS: now * 1000}
		work["LastEnd "+name] = func(tx *Tx) error { return e(tx.LastEnd(stop.Kind, stop.Target)) }
		work["Halted "+name] = func(tx *Tx) error { return e(tx.Halted(stop, 51, func(Halt) bool { return false })) }
		work["CountHalted "+name] = func(tx *Tx) error { return e(tx.CountHalted(stop)) }
		work["Unstamped "+name] = func(tx *Tx) error { return e(tx.Unstamped(stop, 50_000)) }
	}
	return work
}

func e[T any](_ T, err error) error { return err }

// TestCostDoesNotGrowWithHistory counts the pages that Postgres reads, under each
// kind of plan that it may choose for a prepared statement.
func TestCostDoesNotGrowWithHistory(t *testing.T) {
	const fewPages = 120
	url := testenv.Database(t)
	s := opener(func(ctx context.Context) (*Store, error) { return OpenPostgres(ctx, url) }).must(t)
	conn, err := s.backend.(*postgres).Conn(t.Context())
	noError(t, err)
	defer conn.Close()
	run := func(statement string) { t.Helper(); noError(t, e(conn.ExecContext(t.Context(), statement))) }
	fill := strings.NewReplacer("ROWS", strconv.Itoa(*historyRows), "LAST", strconv.Itoa(*historyRows-10),
		"LEAD", fmt.Sprint(tag("lead1")), "FILES", fmt.Sprint(tag("files")), "READ", fmt.Sprint(tag("files/read")))
	run(fill.Replace(`CREATE TEMP VIEW n AS SELECT i, 10000000 + i AS k FROM generate_series(1, ROWS) i`))
	for statement := range strings.SplitSeq(fill.Replace(history), ";") {
		run(`ALTER TABLE ` + strings.Fields(statement)[2] + ` SET (autovacuum_enabled = off);` + statement)
	}
	for _, statistics := range []string{"without", "with"} {
		for _, plan := range []string{"custom", "generic"} {
			run(`SET plan_cache_mode = force_` + plan + `_plan`)
			for name, work := range usualWork(int64(*historyRows)) {
				counter := &pageCounter{Conn: conn}
				run(`BEGIN`)
				if err := work(newTx(t.Context(), counter, control)); err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, pack.ErrDamaged) {
					t.Fatalf("%s: %v", name, err)
				}
				run(`ROLLBACK`)
				if counter.pages > fewPages {
					t.Errorf("%s read %d pages with a %s plan, %s statistics: %s", name, counter.pages, plan, statistics, counter.indexes)
				}
			}
		}
		run(`ANALYZE`)
	}

	t.Log("once all is packed, a search reads neither every close nor every delegation")
	run(fill.Replace(`TRUNCATE entries; INSERT INTO entries SELECT ROWS + i, i * 1000, 'stop', 'stop_' || i, 'x' || k, '', '', '', '', '', 0, repeat('b', 200) FROM n`))
	for most, search := range map[int]Search{
		fewPages:      {Topic: event.Topic{Kind: event.KindDecision}},
		30 * fewUnder: {Under: "lead1", UnderKind: revocation.Agent},
	} {
		counter := &pageCounter{Conn: conn}
		search.Size, search.Limit = math.MaxInt64, 5
		run(`BEGIN`)
		if _, _, err := newTx(t.Context(), counter, control).Search(search); !errors.Is(err, pack.ErrDamaged) || counter.pages > most {
			t.Errorf("%+v read %d pages of %s: %v", search, counter.pages, counter.indexes, err)
		}
		run(`ROLLBACK`)
	}
}

// pageCounter has each statement explained before it runs.
type pageCounter struct {
	*sql.Conn
	pages   int
	indexes []string
}

type planNode struct {
	Hit   int        `json:"Shared Hit Blocks"`
	Read  int        `json:"Shared Read Blocks"`
	Index string     `json:"Index Name"`
	Plans []planNode `json:"Plans"`
}

func (c *pageCounter) explain(ctx context.Context, query string, args []any) error {
	values := ""
	for _, arg := range args {
		values += fmt.Sprintf(", '%v'", arg)
	}
	if values != "" {
		values = "(" + values[1:] + ")"
	}
	if _, err := c.Conn.ExecContext(ctx, `SAVEPOINT unexplained; PREPARE explained AS `+query); err != nil {
		return err
	}
	var text []byte
	var plans []struct{ Plan planNode }
	if err := c.QueryRowContext(ctx, `EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE explained`+values).Scan(&text); err != nil {
		return err
	}
	if err := json.Unmarshal(text, &plans); err != nil {
		return err
	}
	c.pages += plans[0].Plan.Hit + plans[0].Plan.Read
	for nodes := []planNode{plans[0].Plan}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Plans...) {
		if nodes[0].Index != "" {
			c.indexes = append(c.indexes, nodes[0].Index)
		}
	}
	return e(c.Conn.ExecContext(ctx, `ROLLBACK TO unexplained; DEALLOCATE explained`))
}

func (c *pageCounter) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := c.explain(ctx, query, args); err != nil {
		return nil, err
	}
	return c.Conn.ExecContext(ctx, query, args...)
}

func (c *pageCounter) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := c.explain(ctx, query, args); err != nil {
		return nil, err
	}
	return c.Conn.QueryContext(ctx, query, args...)
}

func walk(tx *Tx, w Walk) error {
	_, _, err := tx.Walk(w)
	return err
}
