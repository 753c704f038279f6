package verify_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

func TestALongBodyIsReadOnlyIfItMatters(t *testing.T) {
	s := newSite(t)
	long := strings.Repeat("x", 1<<20)
	reader, stopped := s.draft(s.delegate(s.lead, sdk.Request{Tier: grant.Read})), s.draft(s.delegate(s.lead, sdk.Request{Name: "stopped"}))
	s.authority.Revoke("stopped")
	var seen string
	look := func(r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		seen += string(got)
	}
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { look(r) })
	plain := s.RequireTier(grant.Write, "read")(handler)
	curious := s.Guard(func(r *http.Request) (verify.Call, error) {
		look(r)
		return needsRead, nil
	})(handler)
	for name, c := range map[string]struct {
		handler      http.Handler
		from         draft
		signed, want string
		read         bool
	}{
		"allowed":               {plain, s.draft(s.lead), long, "", true},
		"swapped":               {plain, s.draft(s.lead), "other", "invalid_proof", true},
		"above the tier":        {plain, reader, long, `"tier"`, false},
		"described":             {curious, s.draft(s.lead), long, "", true},
		"described and swapped": {curious, s.draft(s.lead), "other", "invalid_proof", true},
		"described and stopped": {curious, stopped, long, "revoked", false},
	} {
		c.from.body, c.from.signedBody, seen = long, &c.signed, ""
		r, w, source := c.from.request(), httptest.NewRecorder(), strings.NewReader(long)
		r.Body = io.NopCloser(source)
		c.handler.ServeHTTP(w, r)
		if allowed := c.want == ""; !strings.Contains(w.Body.String(), c.want) || (w.Code == 200) != allowed || (seen != "") != allowed || (source.Len() < len(long)) != c.read {
			t.Errorf("%s: got %d %s; %d bytes were seen, and %d left", name, w.Code, w.Body, len(seen), source.Len())
		}
	}
}

func TestChecksGiveTheirRoomBack(t *testing.T) {
	s := newSite(t)
	d := s.draft(s.lead)
	d.body = strings.Repeat("x", 8<<20)
	d.signedBody = &d.body
	for range 8 {
		s.ok(s.try(d.request()))
	}
}

func TestRepeatedRefusalsOfADeadTokenAreOnlyCounted(t *testing.T) {
	observed := 0
	s := newSite(t, func(c *verify.Config) { c.Observe = func(verify.Observation) { observed++ } })
	live, stopped := s.draft(s.lead), s.draft(s.delegate(s.lead, sdk.Request{Name: "stopped"}))
	s.authority.Revoke("stopped")
	for range 30 {
		wantReason(t, s.try(stopped.request()), verify.ReasonRevoked, "")
		_, err := s.Check(live.request(), verify.Call{Tool: "other"})
		wantReason(t, err, verify.ReasonTool, "")
	}
	s.ok(s.Close())
	entries := map[string]int{}
	for _, entry := range s.recorded() {
		entries[entry.Event.Decision.Reason]++
	}
	if entries["revoked"] != 10 || entries["tool"] != 30 || observed != 60 {
		t.Errorf("recorded %v, and observed %d", entries, observed)
	}
}
