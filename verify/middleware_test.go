package verify_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

func TestAReaderThatInheritedAScopeCannotWriteWithIt(t *testing.T) {
	s := newSite(t)
	reader, writer := s.delegate(s.lead, sdk.Request{Tier: grant.Read}), s.lead
	require := s.Require("read") //nolint:staticcheck // released programs use it
	guard := s.Guard(func(*http.Request) (verify.Call, error) { return needsRead, nil })
	for _, c := range []struct {
		middleware func(http.Handler) http.Handler
		agent      *sdk.Agent
		methods    string
		admitted   bool
	}{
		{require, reader, "PUT PATCH DELETE", false},
		{require, reader, "GET HEAD POST", true},
		{require, writer, "PUT PATCH DELETE POST", true},
		{guard, reader, "PUT PATCH DELETE", false},
		{s.RequireTier(grant.Write, "read"), reader, "GET POST DELETE", false},
		{s.RequireTier(grant.Write, "read"), writer, "GET POST DELETE", true},
		{s.RequireTier(grant.Read, "read"), reader, "GET POST DELETE", true},
		{s.RequireTier(grant.Critical, "read"), writer, "GET", false},
		{s.RequireTier(0, "read"), writer, "GET", false},
	} {
		for method := range strings.FieldsSeq(c.methods) {
			d, w := s.draft(c.agent), httptest.NewRecorder()
			d.method = method
			c.middleware(http.NotFoundHandler()).ServeHTTP(w, d.request())
			if admitted := w.Code == 404; admitted != c.admitted || (!admitted && !strings.Contains(w.Body.String(), `"reason":"tier"`)) {
				t.Errorf("%s of %s: got %d %s", method, c.methods, w.Code, w.Body)
			}
		}
	}
}

func TestARefusalWithNoReasonDenies(t *testing.T) {
	s := newSite(t)
	_, err := s.CheckFunc(s.draft(s.lead).request(), func(verify.Sender) (verify.Call, error) { return needsRead, &verify.Error{} })
	wantReason(t, err, verify.ReasonArgument, "not allowed")
	s.ok(s.Close())
	if got := s.recorded(); len(got) != 1 || got[0].Verdict != event.Denied {
		t.Errorf("recorded %+v", got)
	}
}
