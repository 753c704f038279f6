package verify_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/mandat/mandat/grant"
)

func TestChallenges(t *testing.T) {
	s := newSite(t)
	const algs = `algs="EdDSA Ed25519"`
	for name, c := range map[string]struct {
		change    func(http.Header)
		scope     string
		status    int
		challenge string
	}{
		"no credentials":  {func(h http.Header) { clear(h) }, "read", 401, "DPoP " + algs},
		"another scheme":  {func(h http.Header) { h.Set("Authorization", "Basic YTpi") }, "read", 401, "DPoP " + algs},
		"a bad token":     {func(h http.Header) { h.Set("Authorization", "DPoP junk") }, "read", 401, `DPoP error="invalid_token", ` + algs},
		"no proof":        {func(h http.Header) { h.Del("Dpop") }, "read", 401, `DPoP error="invalid_dpop_proof", ` + algs},
		"a missing scope": {func(http.Header) {}, "pay:write", 403, `DPoP error="insufficient_scope", scope="pay:write", ` + algs},
		"an unsafe scope": {func(http.Header) {}, `a"\`, 403, `DPoP error="insufficient_scope", scope="a'?", ` + algs},
		"an allowed call": {func(http.Header) {}, "read", 404, ""},
	} {
		r, w := s.draft(s.lead).request(), httptest.NewRecorder()
		c.change(r.Header)
		s.RequireTier(grant.Read, c.scope)(http.NotFoundHandler()).ServeHTTP(w, r)
		if got := w.Header().Get("WWW-Authenticate"); w.Code != c.status || got != c.challenge {
			t.Errorf("%s: got %d with %s", name, w.Code, got)
		}
	}
}
