package compat

import (
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
)

// Its policy would take the ambiguous path for a plain null, which the rule does not match.
func TestAReleasedAuthorityAllowsNoAmbiguousCall(t *testing.T) {
	t.Parallel()
	a := e2etest.Released(t).Serve(t, "--policy", file(t, `rules: [{name: keys, when: 'args.path == "/admin/keys"', verdict: deny}]`))
	a.Commands = e2etest.Today(t)
	s := newSite(t, a)
	s.Run("agent", "add", "open", "--owner", "the tests", "--grant", file(t, "tools: [api/*]"), "--out", s.credential("open"))
	s.admitted("open", "/admin/other")
	s.refused("policy", "open", "/admin/keys")
	if out, err := s.Commands.Command(t, "call", "--as", s.credential("open"), s.gateway.URL+"/admin//keys").CombinedOutput(); err == nil {
		t.Fatalf("the call was allowed: %s", out)
	} else {
		wantText(t, string(out), "the authority cannot rule on the call")
	}
}
