package frozen

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
)

const database = "data/mandat.db"

// freezeRecord packs the record so far, lets a collector and a follower read it, and returns the authority, started anew.
func (s *site) freezeRecord() *site {
	t, ctx := s.t, s.t.Context()
	s.mandat("audit", "list", "--json", "--since", "1h", "--cursor-file", s.path("cursor"))
	_, s.known.Sent = s.export(0)
	ok(t, s.Close())

	// This is the upkeep's own step. The authority would wait for more entries.
	records := must(store.OpenSQLite(ctx, s.path(database)))(t)
	ok(t, records.Pack(ctx, must(records.Read(ctx).NextLoose(int(s.known.Sent)))(t)))
	ok(t, records.Close())

	collect(t, s.dir, time.Now, 0)
	next := open(t, s.dir, time.Now)
	next.known = s.known
	return next
}

// collect runs an authority until a collector has all entries from a position on, each once.
func collect(t *testing.T, dir string, now func() time.Time, from int64) {
	var received atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(body); err == nil {
			received.Add(int64(logs.LogRecordCount()))
		}
		w.Header().Set("Content-Type", "application/x-protobuf")
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	sender := open(t, dir, now, func(c *issuer.Config) { c.OpenTelemetry = true })
	_, size := sender.export(0)
	testenv.Eventually(t, "the collector to have it all", func() bool {
		health := ask(sender, event.Health, event.HealthQuery{}).OTLP
		return health != nil && health.Sent == size
	})
	if ok(t, sender.Close()); size <= from || received.Load() != size-from {
		t.Errorf("the collector got %d entries, want those from %d to %d", received.Load(), from, size)
	}
}

func (s *site) useCursor() {
	var first event.Entry
	listed := s.mandat("audit", "list", "--json", "--cursor-file", s.path("cursor"))
	line, _, _ := strings.Cut(listed, "\n")
	if err := json.Unmarshal([]byte(line), &first); err != nil || first.Index != s.known.Sent {
		s.t.Errorf("the follower does not go on at %d: %v: %.500s", s.known.Sent, err, listed)
	}
}

// export returns the first entries, or with 0 all of them.
func (s *site) export(until int64) (text []byte, entries int64) {
	for query := (&event.ExportQuery{Until: until}); query != nil; {
		page := ask(s, event.Export, *query)
		for _, line := range page.Lines {
			if text = append(append(text, must(json.Marshal(line))(s.t)...), '\n'); line.Index != nil {
				entries++
			}
		}
		query = page.Next
	}
	return text, entries
}

func (s *site) exportsTheSame(entries int64) {
	s.t.Helper()
	text, _ := s.export(entries)
	was, is := bytes.Split(s.read("export.jsonl"), []byte("\n")), bytes.Split(text, []byte("\n"))
	for i := range was { // the last is empty in both
		if i >= len(is) || !bytes.Equal(was[i], is[i]) {
			s.t.Fatalf("line %d of the export was\n%s\nand is\n%s", i+1, was[i], is[min(i, len(is)-1)])
		}
	}
}

// fillsEveryTable makes whoever adds a table freeze a row of it.
func (s *site) fillsEveryTable() {
	db := must(sql.Open("sqlite", s.path(database)))(s.t)
	defer db.Close()
	var tables string
	ok(s.t, db.QueryRow(`SELECT group_concat(name, ' ') FROM sqlite_schema WHERE type = 'table'`).Scan(&tables))
	forms := []string{"packed WHERE verdict = ''", "packed WHERE verdict <> ''", "entries WHERE kind = 'decision'", "delegations WHERE instr(chain, char(10))"}
	for _, rows := range append(strings.Fields(tables), forms...) {
		var found bool
		if ok(s.t, db.QueryRow(fmt.Sprintf("SELECT EXISTS (SELECT 1 FROM %s)", rows)).Scan(&found)); !found && !slices.Contains(fleeting, rows) {
			s.t.Errorf("nothing is frozen of %s", rows)
		}
	}
}

// fleeting tables hold only work that is under way, and the sessions of "mandat console".
var fleeting = []string{"events", "instances", "landings", "sessions"}

func (s *site) compressDatabase() {
	var small bytes.Buffer
	w := gzip.NewWriter(&small)
	must(w.Write(s.read(database)))(s.t)
	ok(s.t, w.Close())
	s.write(database+".gz", small.Bytes())
	ok(s.t, os.Remove(s.path(database)))
}

func expandDatabase(t *testing.T, dir string) {
	if exists(dir, database+".gz") { // the first ones are kept as they were
		path := filepath.Join(dir, database)
		r := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path + ".gz"))(t))))(t)
		ok(t, os.WriteFile(path, must(io.ReadAll(r))(t), 0o600))
	}
}
