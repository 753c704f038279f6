package verify_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/verify"
	"github.com/mandat/mandat/verify/metrics"
)

func (s *site) operator() *client.Client {
	own, err := credential.Load(s.authority.Operator)
	s.ok(err)
	operator, err := client.New(own.Issuer, own.Key, client.Options{})
	s.ok(err)
	return operator
}

// recorded returns the decisions that have reached the authority, newest first.
func (s *site) recorded() []event.Entry {
	page, err := client.Call(s.t.Context(), s.operator(), event.List, event.Query{Kind: event.KindDecision, Limit: 1000})
	s.ok(err)
	return page.Entries
}

func TestEachIdentifiedCallIsRecorded(t *testing.T) {
	for _, durability := range []verify.Durability{"", verify.Synced, verify.Shipped} {
		s := newSite(t, func(c *verify.Config) { c.Recording.Durability = durability })
		d, args := s.draft(s.lead), []byte(`{"amount":5}`)
		caller, err := s.Check(d.request(), verify.Call{Tool: "pay", Tier: grant.Write, Args: args})
		s.ok(err)
		_, err = s.Check(d.request(), verify.Call{Tool: "pay\x00\xff"})
		wantReason(t, err, verify.ReasonTool, "")
		wantReason(t, s.try(httptest.NewRequest(http.MethodGet, "/", nil)), verify.ReasonInvalidToken, "")
		s.ok(s.Close())

		got := s.recorded()
		if len(got) != 2 || got[0].Event.Decision.Reason != "tool" || got[1].ID != caller.Decision || got[1].Verdict != event.Allowed ||
			got[1].Delegation != caller.Delegation || got[1].Event.Decision.ArgsHash != event.HashArgs(caller.Decision, args) {
			t.Errorf("%q: got %+v", durability, got)
		}
	}
}

func TestARefusalAtTheLastLookOverrulesTheRecord(t *testing.T) {
	var s *site
	var stopping sync.Once
	s = newSite(t, func(c *verify.Config) {
		c.Recording.Durability = verify.Shipped
		c.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == event.Ship.Path { // the stop lands while the call is being recorded
				stopping.Do(func() { s.authority.Revoke("lead") })
			}
			return client.Transport.RoundTrip(r)
		})
	})
	wantReason(t, s.try(s.draft(s.lead).request()), verify.ReasonRevoked, "")
	got := s.recorded()
	if len(got) != 2 || got[0].ID != got[1].ID || got[1].Verdict != event.Overruled || !got[0].Event.Decision.Overrules {
		t.Errorf("got %+v", got)
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestNoRecordNoAction(t *testing.T) {
	for _, recording := range []verify.Recording{{MaxBytes: 8 << 10}, {Durability: verify.Shipped}} {
		s := newSite(t, func(c *verify.Config) { c.Recording = recording })
		d, admitted := s.draft(s.lead), 0
		s.cut.Store(true)
		var err error
		for ; err == nil && admitted < 100; admitted++ {
			err = s.try(d.request())
		}
		wantReason(t, err, verify.ReasonUnavailable, "cannot record")
		_, err = s.Check(d.request(), verify.Call{Scope: []string{"write"}})
		wantReason(t, err, verify.ReasonScope, "")

		s.cut.Store(false)
		testenv.Eventually(t, "calls to be admitted again", func() bool { return s.try(d.request()) == nil })
		s.ok(s.Close())
		if got := len(s.recorded()); got != admitted { // all but the refused one, and one more
			t.Errorf("%+v: %d calls were admitted, and %d recorded", recording, admitted, got)
		}
	}
}

func TestTheSpoolFindsAFolder(t *testing.T) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	var config verify.Config
	var beside string
	s := newSite(t, func(c *verify.Config) {
		config, beside = *c, strings.TrimSuffix(c.Credential, ".json")+".spool"
		if err := os.WriteFile(beside, nil, 0o600); err != nil { // stops even root
			t.Fatal(err)
		}
	})
	d := s.draft(s.lead)
	s.cut.Store(true)
	s.ok(s.try(d.request()))
	if s.Close() == nil || len(s.recorded()) != 0 {
		t.Fatal("the decision left a verifier that was cut off")
	}
	s.cut.Store(false)

	config.Recording.Dir = beside
	if _, err := verify.New(t.Context(), config); err == nil || !strings.Contains(err.Error(), filepath.Base(beside)) {
		t.Errorf("with no folder: %v", err)
	}
	// The next process can write beside the credential, and still looks in the other place.
	config.Recording.Dir = ""
	s.ok(os.Remove(beside))
	next, err := verify.New(t.Context(), config)
	s.ok(err)
	defer next.Close()
	testenv.Eventually(t, "the decision to be shipped", func() bool { return len(s.recorded()) == 1 })
}

func TestMetrics(t *testing.T) {
	s := newSite(t, func(c *verify.Config) { c.Observe = metrics.Observe })
	defer metrics.Watch(s.Verifier)()
	_, err := s.Check(s.draft(s.lead).request(), verify.Call{Tool: "pay", Tier: grant.Write, Args: []byte(`{"amount":1}`)})
	if _, refused := errors.AsType[*verify.Error](s.try(httptest.NewRequest(http.MethodGet, "/", nil))); err != nil || !refused {
		t.Fatal(err, refused)
	}
	page := httptest.NewRecorder()
	metrics.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text, _ := io.ReadAll(page.Body)
	for _, series := range []string{
		`decisions_total{reason="none",verdict="allowed",verifier="svc"}`, `decisions_total{reason="invalid_token",verdict="denied",verifier="svc"}`,
		`check_duration_seconds_count{lead="` + s.lead.DID().String() + `",tool="svc/pay"}`,
		`ready{verifier="svc"} 1`, `lease_age_seconds{`, `spool_bytes{`,
	} {
		if !strings.Contains(string(text), "mandat_verifier_"+series) {
			t.Errorf("no %s", series)
		}
	}
}
