package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/server/pack"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/revocation"
)

func TestAConfinedReaderDeniesByDefault(t *testing.T) {
	for name, catalogue := range map[string]string{
		"sqlite":   `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'`,
		"postgres": `SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()`,
	} {
		t.Run(name, func(t *testing.T) {
			s := opener(func(ctx context.Context) (*Store, error) {
				if name == "sqlite" {
					return OpenSQLite(ctx, filepath.Join(t.TempDir(), "db"))
				}
				return OpenPostgres(ctx, testenv.Database(t))
			}).must(t)
			noError(t, s.Shared(t.Context(), func(tx *Tx) error {
				return errors.Join(tx.PutLastClaims(Vouched{Subject: "ann"}), e(tx.LockAccounts(Account{ID: "a"}, Account{ID: "b"}, Account{ID: "lead:boss"})),
					tx.AddBlock(Block{Kind: revocation.Agent, Target: "hers"}), tx.AddBlock(Block{Kind: revocation.Agent, Target: "his"}),
					tx.AddDelegation(Delegation{ID: "a", Path: "a", Agent: "hers", Subject: "ann", RefreshHash: []byte{1}}),
					tx.AddDelegation(Delegation{ID: "b", Path: "b", Agent: "his", Subject: "bob", RefreshHash: []byte{1}}))
			}))
			ann := s.ReadFor(t.Context(), "ann")
			existing, err := all(s.Read(t.Context()), single[string], catalogue)
			noError(t, err)
			for _, table := range existing {
				if table != versionTable && !slices.Contains(tables(), table) {
					t.Errorf("%s would be read whole", table)
				}
				noError(t, e(one(ann, single[int], `SELECT count(*) FROM `+table)))
			}
			for query, want := range map[string]int{
				`SELECT count(*) FROM last_claims`: 0,
				`SELECT count(*) FROM accounts`:    1,
				`SELECT count(*) FROM blocks`:      1,
				`SELECT count(*) FROM DELEGATIONS`: 1,
				`WITH RECURSIVE up (id) AS (SELECT id FROM delegations UNION ALL SELECT id FROM up WHERE false) SELECT count(*) FROM up`: 1,
				`SELECT (WITH inside AS (SELECT 1 FROM delegations) SELECT count(*) FROM inside)`:                                        1,
			} {
				if got, err := one(ann, single[int], query); got != want || err != nil {
					t.Errorf("%s: %d, %v", query, got, err)
				}
			}
			if _, err := ann.Person("ann"); err == nil || errors.Is(err, ErrNotFound) {
				t.Errorf("a table without a rule gave %v", err)
			}
			if _, err := s.ReadFor(t.Context(), "").HasDelegation("a"); err == nil {
				t.Error("a reader for nobody reads")
			}
		})
	}
}

func TestSlowQueriesLeavePlacesToOthers(t *testing.T) {
	s := opener(func(ctx context.Context) (*Store, error) { return OpenSQLite(ctx, filepath.Join(t.TempDir(), "db")) }).must(t)
	// hold runs a query that lasts until the test's end, and reports whether it got a place at once.
	hold := func(r Reader) bool {
		placed := make(chan bool, 1)
		impatient, cancel := context.WithCancel(t.Context())
		cancel()
		go func() {
			err := r.run.(confined).inTurn(impatient, func(context.Context) error { placed <- true; <-t.Context().Done(); return nil })
			if api.Unavailable.Is(err) {
				placed <- false
			}
		}()
		return <-placed
	}
	of := func(subject string) Reader { return s.ReadFor(t.Context(), subject) }
	if !hold(of("ann").Searching()) || hold(of("ann").Searching()) || !hold(of("bob").Searching()) || hold(of("cy").Searching()) {
		t.Error("two may search, with one query each")
	}
	noError(t, e(of("ann").HasDelegation("a")))
	if !hold(of("cy")) || hold(of("cy")) {
		t.Error("nobody gets both places that are left")
	}
	noError(t, e(of("di").HasDelegation("a")))
	noError(t, e(s.Read(t.Context()).Searching().HasDelegation("a")))
}

// crowd has ROWS live delegations of one lead and one name, in pairs of a root and its child, each with an entry and a close.
// Every person has one pair, and "me" the first.
const crowd = `
INSERT INTO state VALUES (1, 1, ROWS, '', 1, ROWS, '');
INSERT INTO parties (did, kind, name, owner, ceiling, audience, roles, created_ms) SELECT 'lead' || i, 'lead', 'lead' || i, '', '', '', '', 0 FROM n WHERE i < 5;
INSERT INTO delegations SELECT 'd' || k, CASE WHEN i % 2 = 1 THEN '' ELSE 'd' || k - 1 || '/' END || 'd' || k,
	CASE WHEN i % 2 = 1 THEN '' ELSE 'd' || k - 1 END, 'lead1', CASE WHEN i % 2 = 1 THEN 'lead1' ELSE 'a' || k END,
	CASE WHEN i < 3 THEN 'me' ELSE 'user' || (i + 1) / 2 END, 'worker', '', repeat('g', 200), '', 0, 1, 0, i * 1000, 100 + i, 'h', 0 FROM n;
INSERT INTO stops (number, kind, target, until, mark, created_ms) SELECT i, 'delegation', 'd' || k, i, '', i * 1000 FROM n;
INSERT INTO entries SELECT i, i * 1000, CASE WHEN i % 2 = 1 THEN 'decision' ELSE 'stop' END, 'stop_' || i, 'd' || k, 'lead1',
	CASE WHEN i < 3 THEN 'me' ELSE 'user' || (i + 1) / 2 END, 'files', 'files/read', CASE WHEN i % 2 = 1 THEN 'denied' ELSE '' END, 1, repeat('b', 200) FROM n;
INSERT INTO packed SELECT i, i * 1000, i, i, LEAD, CASE WHEN i < 3 THEN ME ELSE i END, 1, READ, 1, 'denied', 'd' || k, '' FROM n;
INSERT INTO packs SELECT i, i + 1, 1, 'p' FROM n`

// ownWork is what a person's pages ask.
func ownWork(rows int64) map[string]func(Reader) error {
	const root, now = "d10000001", 50
	search := func(s Search) func(Reader) error {
		if s.Size, s.Limit = rows+1, 50; s.Kind != event.KindStop {
			s.Subject = "me"
		}
		return func(r Reader) error { _, _, err := r.Search(s); return err }
	}
	all := Stop{Entry: revocation.Entry{Number: uint64(rows) + 1, Kind: revocation.Subject, Target: "me"}, CreatedMS: now * 1000}
	ofLead := Stop{Entry: revocation.Entry{Number: uint64(rows) + 1, Kind: revocation.Agent, Target: "lead1"}, CreatedMS: now * 1000}
	return map[string]func(Reader) error{
		"Level":       func(r Reader) error { return e(r.Level(Level{EndsAfter: now}, "", 50)) },
		"Level below": func(r Reader) error { return e(r.Level(Level{Parent: root, EndsAfter: now}, "", 50)) },
		"CountLevel":  func(r Reader) error { return e(r.CountLevel(Level{})) },
		"Delegation":  func(r Reader) error { return e(r.Delegation(root)) },
		"Walk":        func(r Reader) error { _, _, err := r.Walk(Walk{EndsAfter: now, Limit: 1000}); return err },
		"EachLabel":   func(r Reader) error { return r.EachLabel(0, true, func(*Label) error { return nil }) },
		"EachHolding": func(r Reader) error {
			return r.EachHolding("lead1", "files", now, func(*Delegation) error { return nil })
		},
		"LiveNamed":   func(r Reader) error { return e(r.LiveNamed("worker", now, [2]string{}, 1000)) },
		"LastNamed":   func(r Reader) error { return e(r.LastNamed("worker")) },
		"LiveHeld":    func(r Reader) error { return e(r.LiveHeld("lead1", now, 1000)) },
		"CountLive":   func(r Reader) error { return e(r.CountLive("lead1", now)) },
		"Parties":     func(r Reader) error { return e(r.Parties(api.Lead, "", 100)) },
		"Stop":        func(r Reader) error { return e(r.Stop(1)) },
		"StopEntries": func(r Reader) error { return e(r.StopEntries([]uint64{1, 2})) },
		"LatestStops": func(r Reader) error { return e(r.LatestStops(true, rows, 21)) },
		"Blocking":    func(r Reader) error { return e(r.BlockingStops(rows, 21)) },
		"Halted":      func(r Reader) error { return e(r.Halted(all, 51, func(Halt) bool { return false })) },
		"CountHalted": func(r Reader) error { return e(r.CountHalted(ofLead)) },
		"EntriesOf":   func(r Reader) error { return e(r.EntriesOf("stop_1", 16)) },
		"Search":      search(Search{}), "Search under": search(Search{Under: root, UnderKind: revocation.Delegation}),
		"Search kind": search(Search{Topic: event.Topic{Kind: event.KindStop}}), "Search tool": search(Search{Topic: event.Topic{Tool: "files/read"}}),
		"Search verdict": search(Search{Topic: event.Topic{Verdict: event.Denied}}), "Search lead": search(Search{Topic: event.Topic{Agent: "lead1"}}),
		"SharesName": func(r Reader) error { return e(r.SharesName("worker", "lead1")) },
	}
}

// counted is a backend whose queries go through a pageCounter.
type counted struct {
	backend
	counter *pageCounter
}

func (c counted) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return c.counter.QueryContext(ctx, query, args...)
}

func TestAPersonsCostDoesNotGrowWithOthers(t *testing.T) {
	const fewPages = 150
	url, rows := testenv.Database(t), int64(*historyRows/2)
	s := opener(func(ctx context.Context) (*Store, error) { return OpenPostgres(ctx, url) }).must(t)
	conn, err := s.backend.(*postgres).Conn(t.Context())
	noError(t, err)
	defer conn.Close()
	fill := strings.NewReplacer("ROWS", fmt.Sprint(rows), "LEAD", fmt.Sprint(tag("lead1")), " ME ", fmt.Sprintf(" %d ", tag("me")), "READ", fmt.Sprint(tag("files/read")))
	run := func(statement string) {
		t.Helper()
		noError(t, e(conn.ExecContext(t.Context(), fill.Replace(statement))))
	}
	run(`CREATE TEMP VIEW n AS SELECT i, 10000000 + i AS k FROM generate_series(1, ROWS) i;` + crowd)
	for _, statistics := range []string{"without", "with"} {
		for _, plan := range []string{"custom", "generic"} {
			run(`BEGIN; SET LOCAL plan_cache_mode = force_` + plan + `_plan`)
			for name, work := range ownWork(rows) {
				counter := &pageCounter{Conn: conn}
				if err := work(newStore(counted{s.backend, counter}, s.schema).ReadFor(t.Context(), "me")); err != nil && !errors.Is(err, pack.ErrDamaged) {
					t.Fatalf("%s: %v", name, err)
				}
				if counter.pages > fewPages {
					t.Errorf("%s read %d pages with a %s plan, %s statistics: %s", name, counter.pages, plan, statistics, counter.indexes)
				}
			}
			run(`ROLLBACK`)
		}
		run(`ANALYZE`)
	}
}
