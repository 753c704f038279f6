package compat

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
)

// shipDenials records many decisions of a new verifier.
func shipDenials(t *testing.T, a *e2etest.Authority, name string, count int) {
	verifier, err := credential.Load(a.AddVerifier(name, "https://"+name+".example"))
	must(t, err)
	agent := did.NewKey().DID().String()
	for count > 0 {
		batch := event.Batch{ID: event.BatchID.New(time.Now())}
		for ; count > 0 && len(batch.Decisions) < 200; count-- {
			text, err := json.Marshal(event.Decision{
				ID: api.DecisionID.New(time.Now()), Time: time.Now().UTC(), Verifier: name, Delegation: api.DelegationID.New(time.Now()),
				Agent: agent, Lead: agent, Subject: agent, Tool: fmt.Sprint(name, "/tool", count%100), Verdict: event.Denied, Reason: "tool",
			})
			must(t, err)
			batch.Decisions = append(batch.Decisions, text)
		}
		_, err := client.Call(t.Context(), a.Client.As(verifier.Key), event.Ship, batch)
		must(t, err)
	}
}

func countRows(t *testing.T, driver, source, table string) (count int) {
	db, err := sql.Open(driver, source)
	must(t, err)
	defer db.Close()
	must(t, db.QueryRowContext(t.Context(), `SELECT count(*) FROM `+table).Scan(&count))
	return count
}

func TestAReleasedRecordIsPackedInPlaceAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"sqlite", "pgx"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			const decisions = 10_000
			var flags []string
			if driver == "pgx" {
				flags = postgres(t)
			}
			a := e2etest.Released(t).Serve(t, flags...)
			source := filepath.Join(a.Dir, "mandat.db") + "?_pragma=busy_timeout(30000)"
			if driver == "pgx" {
				source = flags[1]
			}
			s := newSite(t, a)
			shipDenials(t, a, "bulk", decisions)
			before := s.verifiedExport()
			id := regexp.MustCompile(`dec_\w+`).FindString(string(read(t, before)))
			reads := func() string {
				return s.Run("audit", "receipt", id) + fmt.Sprint(strings.Count(s.Run("audit", "list", "--tool", "bulk/tool7", "--limit", "200"), "bulk/tool7"))
			}
			want := reads()

			a.Kill()
			a.Server = e2etest.Today(t)
			a.Start()
			testenv.Eventually(t, "a word of progress", func() bool { return strings.Contains(a.Output(), "packing the record") })
			a.Kill()
			a.Start()
			s.admitted("lead", "/docs/a")
			testenv.Eventually(t, "the rest is packed", func() bool { return countRows(t, driver, source, "packed") > decisions-128 })

			lines, after := string(read(t, before)), string(read(t, s.verifiedExport("--earlier", before)))
			if !strings.HasPrefix(after, lines[:strings.LastIndex(lines, `{"version":1,"checkpoint"`)]) {
				t.Error("the export has changed")
			}
			entry := func(reads string) string {
				head, _, _ := strings.Cut(reads, `"inclusion"`)
				return head + reads[len(reads)-3:]
			}
			if got := reads(); entry(got) != entry(want) || !strings.HasSuffix(got, "100") {
				t.Errorf("got %s\nwant %s", got, want)
			}
		})
	}
}

func TestNothingIsPackedWhileAReleasedReplicaRuns(t *testing.T) {
	t.Parallel()
	flags, addr := postgres(t), testenv.FreeAddr(t)
	a := e2etest.Released(t).Serve(t, flags...)
	s := newSite(t, a)
	shipDenials(t, a, "early", 300)
	newer := e2etest.Today(t).Start(t, addr, append([]string{"serve", "--listen", addr, "--url", a.URL}, flags...)...)
	testenv.Eventually(t, "the new replica says why it waits", func() bool { return strings.Contains(newer.Output(), "may be an older replica's") })
	shipDenials(t, a, "late", 300)
	s.verifiedExport()
	if packed := countRows(t, "pgx", flags[1], "packed"); packed > 0 {
		t.Errorf("%d entries are out of the released replica's sight", packed)
	}
	a.Kill()
	testenv.Eventually(t, "the record is packed", func() bool { return countRows(t, "pgx", flags[1], "packed") > 600-128 })
}
