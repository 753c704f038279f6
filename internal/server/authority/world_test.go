package authority_test

import (
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/keys"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/token"
)

// world is an authority with an admin, the verifier "files" and the lead "lead".
type world struct {
	*authority.Authority
	t                  *testing.T
	driver, source     string
	admin, files, lead authority.Requester
	hops               map[string]hop
	lease              time.Duration // of the next replica
	noBearers          bool          // at the next replica
	providers          *provider.Set // of the next replica
	ahead              *atomic.Int64 // of the real clock
}

// hop is a delegation as its holder has it.
type hop struct {
	by    authority.Requester
	reply api.TokenReply
}

// onBothDatabases runs each test in a new world on SQLite and on Postgres.
func onBothDatabases(t *testing.T, tests map[string]func(*testing.T, *world)) {
	t.Run("sqlite", func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				test(t, newWorld(t, "sqlite", filepath.Join(t.TempDir(), "mandat.db")))
			})
		}
	})
	t.Run("postgres", func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				test(t, newWorld(t, "pgx", testenv.Database(t)))
			})
		}
	})
}

func stranger() authority.Requester { return authority.Requester{DID: did.NewKey().DID()} }

func newWorld(t *testing.T, driver, source string) *world {
	w := world{
		t: t, driver: driver, source: source, admin: stranger(), files: stranger(), lead: stranger(),
		hops: map[string]hop{}, ahead: new(atomic.Int64), lease: 300 * time.Millisecond,
	}.replica()
	_, err := w.EnrolFirstOperator(t.Context(), func() (did.DID, error) { return w.admin.DID, nil })
	w.ok(err)
	_, err = w.Enrol(t.Context(), w.admin, api.Enrolment{Kind: api.Verifier, Name: "files", DID: w.files.DID, Audience: "https://files.example"})
	w.ok(err)
	_, err = w.Enrol(t.Context(), w.admin, api.Enrolment{Kind: api.Lead, Name: "lead", DID: w.lead.DID, Grant: []byte(`{"audience":["files"],"scope":["read"]}`)})
	w.ok(err)
	return w
}

// replica returns the same world, as served by another process.
func (w world) replica() *world {
	open := store.OpenSQLite
	if w.driver == "pgx" {
		open = store.OpenPostgres
	}
	s, err := open(w.t.Context(), w.source)
	w.ok(err)
	vault, err := keys.NewVault(make([]byte, keys.MinSecretBytes))
	w.ok(err)
	w.Authority, err = authority.New(w.t.Context(), authority.Config{
		Issuer: "https://mandat.example", Store: s, Vault: vault, Lease: w.lease, Limits: authority.DefaultLimits, Bearers: !w.noBearers,
		Providers: w.providers,
		Log:       slog.New(slog.NewTextHandler(w.t.Output(), nil)),
		Now:       func() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())) },
	})
	w.ok(err)
	w.t.Cleanup(func() {
		w.Close()
		w.ok(s.Close())
	})
	return &w
}

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// sql changes the database behind the authority's back, in one transaction.
func (w *world) sql(statements ...string) {
	w.t.Helper()
	db, err := sql.Open(w.driver, w.source+map[string]string{"sqlite": "?_pragma=busy_timeout(10000)&_txlock=immediate"}[w.driver])
	w.ok(err)
	defer db.Close()
	tx, err := db.Begin()
	w.ok(err)
	for _, statement := range statements {
		_, err := tx.Exec(statement)
		w.ok(err)
	}
	w.ok(tx.Commit())
}

// refused wants an error of a kind whose message or hint holds some text.
func (w *world) refused(err error, code api.Code, text string) {
	w.t.Helper()
	if e, _ := errors.AsType[*api.Error](err); !code.Is(err) || !strings.Contains(e.Message+" "+e.Hint, text) {
		w.t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

// grow makes chains drawn as "lead→a→b". A hop that exists is reused, and what
// follows a "#" tells apart hops of one name.
func (w *world) grow(chains ...string) {
	w.t.Helper()
	for _, chain := range chains {
		var parent hop
		for i, label := range strings.Split(chain, "→") {
			h, exists := w.hops[label]
			name, _, _ := strings.Cut(label, "#")
			var err error
			if !exists && i == 0 {
				h.by = w.lead
				h.reply, err = w.Root(w.t.Context(), w.lead, nil, authority.Ask{Name: name})
			} else if !exists {
				h, err = w.delegate(parent, stranger(), name)
			}
			w.ok(err)
			w.hops[label], parent = h, h
		}
	}
}

func (w *world) token(h hop) *token.Token {
	t, _ := w.Tokens.Open(w.t.Context(), h.reply.AccessToken, w.Now())
	return t
}

func (w *world) delegate(parent hop, to authority.Requester, name string) (hop, error) {
	reply, err := w.Delegate(w.t.Context(), parent.by, w.token(parent), authority.Child{DID: to.DID}, authority.Ask{Name: name})
	return hop{to, reply}, err
}

func (w *world) renews(h hop) bool {
	w.t.Helper()
	_, err := w.Refresh(w.t.Context(), h.by, h.reply.RefreshToken, authority.Ask{})
	if e, _ := errors.AsType[*api.Error](err); e == nil || e.Reason != api.ReasonRevoked {
		w.ok(err)
	}
	return err == nil
}

// wantLive names, in order, all the hops that can still renew and act.
func (w *world) wantLive(want string) {
	w.t.Helper()
	var live []string
	for label, h := range w.hops {
		active, err := w.Active(w.t.Context(), w.files, h.reply.AccessToken)
		if w.ok(err); active != w.renews(h) {
			w.t.Errorf("%s: introspection and refresh disagree", label)
		}
		if active {
			live = append(live, label)
		}
	}
	if slices.Sort(live); strings.Join(live, " ") != want {
		w.t.Errorf("live: %q, want %q", live, want)
	}
}

func (w *world) revoke(target api.Target) api.Stop {
	w.t.Helper()
	stop, err := w.Revoke(w.t.Context(), w.admin, api.StopRequest{Target: target})
	w.ok(err)
	return stop
}

func named(name string) api.Target { return api.Target{Name: name} }

func haltNames(halts []api.Halt) string {
	var names []string
	for _, h := range halts {
		names = append(names, h.Name)
	}
	return strings.Join(names, " ")
}
