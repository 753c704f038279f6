package ledger

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

var (
	logKey = did.NewKey()
	epoch  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

// world is a database and a ledger on it.
type world struct {
	*Ledger
	t    testing.TB
	open func(context.Context) (*store.Store, error)
}

func onSQLite(t testing.TB) *world {
	path := filepath.Join(t.TempDir(), "log.db")
	return (&world{t: t, open: func(ctx context.Context) (*store.Store, error) { return store.OpenSQLite(ctx, path) }}).replica()
}

func onPostgres(t testing.TB) *world {
	url := testenv.Database(t)
	return (&world{t: t, open: func(ctx context.Context) (*store.Store, error) { return store.OpenPostgres(ctx, url) }}).replica()
}

func onEach(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *world{"sqlite": onSQLite, "postgres": onPostgres} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, open(t)) })
	}
}

// onBoth is onEach with long runs packed, and SQLite once more with every entry loose.
// TestPackingChangesNoAnswer has the loose entries of Postgres.
func onBoth(t *testing.T, test func(*testing.T, *world)) {
	onEach(t, func(t *testing.T, w *world) { w.packs.Store(true); test(t, w) })
	t.Run("loose", func(t *testing.T) { t.Parallel(); test(t, onSQLite(t)) })
}

func (w *world) replica() *world {
	s, err := w.open(w.t.Context())
	w.ok(err)
	w.t.Cleanup(func() { w.ok(s.Close()) })
	l, err := New(s, logKey.PrivateKey(), nil)
	w.ok(err)
	return &world{l, w.t, w.open}
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) record(events ...event.Event) {
	w.t.Helper()
	w.ok(w.store.Shared(w.t.Context(), func(tx *store.Tx) error { return tx.Record(events...) }))
}

// delegate stores a delegation that lives for an hour, and returns its row.
func (w *world) delegate(parent store.Delegation, agent string, at time.Time) store.Delegation {
	d := store.Delegation{ID: api.DelegationID.New(at), Parent: parent.ID, Agent: agent, Ends: at.Add(time.Hour).Unix(), RefreshHash: []byte{}}
	d.Path, d.Chain = d.ID, parent.Chain+fmt.Sprintf(`{"id":%q,"agent":%q}`, d.ID, agent)
	if parent.ID != "" {
		d.Path = parent.Path + "/" + d.ID
	}
	w.ok(w.store.Shared(w.t.Context(), func(tx *store.Tx) error { return tx.AddDelegation(d) }))
	w.record(event.Event{Time: at, Delegation: &event.Delegation{Delegation: api.Delegation{ID: d.ID, Agent: agent, Grant: []byte("{}")}}})
	return d
}

func denial(under store.Delegation, at time.Time) event.Event {
	return event.Event{Time: at, Decision: &event.Decision{
		ID: api.DecisionID.New(at), Time: at, Verifier: "files", Delegation: under.ID, Agent: under.Agent, Verdict: event.Denied, Reason: "tool",
	}}
}

func (w *world) export(to io.Writer) error {
	for q := new(event.ExportQuery); q != nil; {
		page, err := w.Export(w.t.Context(), *q)
		for i := 0; err == nil && i < len(page.Lines); i++ {
			_, err = to.Write(lineOf(page.Lines[i]))
		}
		if q = page.Next; err != nil {
			return err
		}
	}
	return nil
}

func lineOf(line event.Line) []byte {
	text, _ := json.Marshal(line)
	return append(text, '\n')
}

// audit exports and verifies. The events here are unsigned, so it fails the
// test only for a fault in the file or the tree.
func (w *world) audit(earlier *audit.Checkpoint) (audit.Report, *audit.Checkpoint) {
	w.t.Helper()
	var file bytes.Buffer
	w.ok(w.export(&file))
	checkpoint, err := audit.LastCheckpoint(bytes.NewReader(file.Bytes()))
	w.ok(err)
	report, err := audit.Verify(w.t.Context(), &file, audit.Options{Key: logKey.DID(), Earlier: earlier})
	w.ok(err)
	for _, p := range report.Problems {
		var index int
		if _, err := fmt.Sscanf(p.Message, "entry %d:", &index); err != nil {
			w.t.Fatal(p)
		}
	}
	return report, &checkpoint
}
