package verify_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/verify"
)

func TestAMovedVerifierAdmitsNothingAtItsOldURL(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var own credential.Credential
	s := newSite(t, func(c *verify.Config) {
		own, err = credential.Load(c.Credential)
		c.Logger = slog.New(slog.NewTextHandler(log, nil))
	})
	s.ok(err)
	enrol := func(name string, key did.DID, url string) {
		party := api.Enrolment{Kind: api.Verifier, Name: name, DID: key, Audience: url}
		_, err := client.Call(t.Context(), s.operator(), api.Apply, api.Roster{Parties: []api.Enrolment{party}})
		s.ok(err)
	}
	earlier := s.draft(s.lead)
	running, err := s.Check(earlier.request(), needsRead)
	s.ok(err)

	second := did.NewKey().DID()
	enrol("svc", own.Key.DID(), "https://new.example")
	enrol("second", second, siteURL)
	testenv.Eventually(t, "the verifier to say why", func() bool {
		logged, _ := os.ReadFile(log.Name())
		return strings.Contains(string(logged), "at https://new.example")
	})
	if s.Status().Ready {
		t.Error("it is still ready")
	}
	seconds := s.draft(s.authority.Lead("seconds", "{audience: [second], scope: [read]}"))
	wantReason(t, s.try(seconds.request()), verify.ReasonUnavailable, "moved")
	wantReason(t, s.try(earlier.request()), verify.ReasonUnavailable, "moved")
	wantReason(t, verify.Stopped(running.Context()), verify.ReasonUnavailable, "moved")

	enrol("second", second, "https://second.example")
	enrol("svc", own.Key.DID(), siteURL)
	testenv.Eventually(t, "a lease, once it is moved back", func() bool { return s.Status().Ready })
	wantReason(t, s.try(earlier.request()), "", "")
}
