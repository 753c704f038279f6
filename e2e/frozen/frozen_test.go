package frozen

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

func TestEveryReleasesFilesStillOpen(t *testing.T) {
	releases := must(os.ReadDir("testdata"))(t)
	if len(releases) == 0 {
		t.Fatal("nothing is frozen")
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { stillOpens(t, filepath.Join("testdata", release.Name())) })
	}
}

func stillOpens(t *testing.T, original string) {
	read := func(name string) []byte { return must(os.ReadFile(filepath.Join(original, name)))(t) }
	var known facts
	ok(t, json.Unmarshal(read("facts.json"), &known))
	// The clock runs on from the moment of freezing, so the tokens are still valid.
	then := func() func() time.Time {
		behind := time.Since(known.Frozen)
		return func() time.Time { return time.Now().Add(-behind) }
	}
	copied := func(t *testing.T) string {
		dir := t.TempDir()
		ok(t, os.CopyFS(dir, os.DirFS(original)))
		expandDatabase(t, dir)
		return dir
	}
	hasSchema12 := exists(original, "mandat.yaml")

	t.Run("database, credentials, tokens and spool", func(t *testing.T) {
		s := open(t, copied(t), then())
		operator, _ := s.load("data/operator.json")
		s.exportsTheSame(known.Entries)
		v := s.verifier()
		for _, c := range []struct {
			holder, args string
			want         verify.Reason
		}{
			{"reader", `{"path":"/srv/c"}`, ""},
			{"reader", `{"path":"/etc"}`, "argument"},
			{"stopped", `{}`, "revoked"},
			{"payer", `{}`, ""},
			{"payer", `{}`, "budget"}, // one of its two calls was spent before
		} {
			if got := s.call(v, c.holder+".json", string(read(c.holder+".jwt")), "read", c.args); got.Reason != c.want {
				t.Errorf("%s %s: got %q (%s), want %q", c.holder, c.args, got.Reason, got.Message, c.want)
			}
		}
		was, is := must(token.PeekInsecure(string(read("reader.jwt"))))(t), must(token.PeekInsecure(s.renew("reader.json")))(t)
		if !reflect.DeepEqual(was.Chain, is.Chain) {
			t.Errorf("the chain was %+v, and is %+v", was.Chain, is.Chain)
		}
		s.expect(v, "reader.json", "read", `{"path":"/srv/d"}`, "")
		s.expect(v, "reader.json", "read", `{"path":"/etc"}`, "argument")
		lead, _ := s.load("lead.json")
		must(lead.Token(t.Context(), url.Values{"grant_type": {"client_credentials"}}))(t)

		pending := must(client.Call(t.Context(), operator, api.Approvals, api.ApprovalQuery{ID: known.Approval}))(t).Approvals[0]
		if pending.State != api.Pending || string(pending.Args) != `{"item":7}` {
			t.Errorf("the pending request: %+v", pending)
		}
		ok(t, v.Close())
		for _, id := range []string{known.Recorded, known.Spooled} {
			if receipt := ask(s, event.Receipt, event.Reference{ID: id}); hasSchema12 {
				s.has(string(receipt.Entry), traceID)
			}
		}
	})

	if exists(original, "durable.json") { // the first releases had none
		t.Run("a durable delegation", func(t *testing.T) {
			s := open(t, copied(t), then())
			_, own := s.load("durable.json")
			s.renew("durable.json")
			lead, _ := s.load("lead.json")
			root := must(lead.Token(t.Context(), url.Values{"grant_type": {"client_credentials"}}))(t)
			key := must(credential.DurableKey(lead.Key, lead.Key.DID().String(), durableID))(t)
			request := api.DurableRequest{Token: root.AccessToken, Consent: must(token.SignConsent(key, issuerURL, lead.Key.DID(), s.now()))(t)}
			if got := must(client.Call(t.Context(), lead, api.Durable, request))(t).Delegation; got != own.Delegation {
				t.Errorf("%s was resumed as %s", own.Delegation, got)
			}
		})
	}

	if hasSchema12 {
		t.Run("people and hooks", func(t *testing.T) {
			s := open(t, copied(t), then())
			s.known = &known
			s.usePeople()
			s.useSessions()
		})
		t.Run("settings, journal and followers", func(t *testing.T) {
			dir := copied(t)
			collect(t, dir, then(), known.Sent)
			s := open(t, dir, time.Now) // commands have no other clock
			s.known = &known
			s.useCursor()
			s.useSettings()
			s.has(s.mandat("why", "--calls", s.path("journal.jsonl")), `path = "/etc"`, "/srv")
		})
	}

	t.Run("export and receipt", func(t *testing.T) {
		for _, name := range []string{"export.jsonl", "receipt.json"} {
			report := must(audit.Verify(t.Context(), bytes.NewReader(read(name)), audit.Options{}))(t)
			if len(report.Problems) > 0 || report.Size != known.Entries || report.Signatures == 0 {
				t.Errorf("%s: %+v", name, report)
			}
			if hasSchema12 && name == "export.jsonl" && report.ReleasedSigned == 0 {
				t.Errorf("no passkey's signature released a call: %+v", report)
			}
		}
	})

	restores := func(t *testing.T, postgres string) {
		dir := copied(t)
		place := datadir.Place{Dir: t.TempDir(), Postgres: postgres, Secret: bytes.TrimSpace(read("data/secret"))}
		must(place.Restore(t.Context(), bytes.NewReader(read("backup")), nil))(t)
		s := open(t, dir, time.Now, func(c *issuer.Config) { c.DataDir, c.Postgres, c.Secret = place.Dir, place.Postgres, place.Secret })
		ask(s, event.Receipt, event.Reference{ID: known.Recorded})
		s.exportsTheSame(known.Entries)
		_, reader := s.load("reader.json")
		s.has(s.mandat("inspect", reader.Delegation), "/srv")
		if s.known = &known; hasSchema12 { // a restore ends chains, sign-ins, links and passkeys
			s.useCursor()
			ask(s, api.Resume, api.ResumeRequest{Target: api.Target{All: true}})
			s.useSettings()
			s.signIn().consent(known.App.link())
		}
	}
	t.Run("backup to SQLite", func(t *testing.T) { restores(t, "") })
	t.Run("backup to Postgres", func(t *testing.T) { restores(t, testenv.Database(t)) })
}
