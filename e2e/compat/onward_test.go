package compat

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// A hop's token has no new key, so only the tool that calls onward needs the upgrade.
func TestAReleasedVerifierAdmitsAnOnwardHop(t *testing.T) {
	t.Parallel()
	a := e2etest.Serve(t)
	a.Commands = e2etest.Released(t)
	s := newSite(t, a)
	a.Commands = e2etest.Today(t)

	desk := httptest.NewUnstartedServer(nil)
	defer desk.Close()
	s.Run("verifier", "add", "desk", "--audience", "http://"+desk.Listener.Addr().String(), "--out", s.credential("desk"))
	v, err := verify.New(t.Context(), verify.Config{Credential: s.credential("desk"), Recording: verify.Recording{Dir: filepath.Join(s.dir, "spool")}})
	must(t, err)
	defer v.Close()
	callers := make(chan *verify.Caller, 1)
	desk.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		caller, _ := v.Check(r, verify.Call{Tool: "report"})
		callers <- caller
	})
	desk.Start()

	const tools = `tools: {desk/report: {onward: api/GET, onward_ttl: 1h}, api/GET: {args: {path: {path_under: [/docs]}}}}`
	s.Run("agent", "add", "boss", "--grant", file(t, tools), "--out", s.credential("boss"))
	boss, err := sdk.Load(s.credential("boss"))
	must(t, err)
	status := func(c *http.Client, url string) int {
		resp, err := c.Get(url)
		must(t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	status(boss.Client(), desk.URL)
	hop, err := (<-callers).Onward(t.Context())
	must(t, err)
	if docs, other := status(hop.Client(), s.gateway.URL+"/docs/a"), status(hop.Client(), s.gateway.URL+"/keys"); docs != 200 || other != 403 {
		t.Errorf("the released gateway answered %d and %d", docs, other)
	}
	wantText(t, s.Run("tree"), "desk")
	wantText(t, s.Run("audit", "list", "--under", "boss"), "onward, for the call dec_")
	wantText(t, s.Run("inspect", "boss"), "onward calls of api/GET, for 1h")
	s.Run("revoke", "boss")
	if resp, err := hop.Client().Get(s.gateway.URL + "/docs/a"); err == nil {
		if resp.Body.Close(); resp.StatusCode != http.StatusUnauthorized {
			t.Errorf("after the stop: %s", resp.Status)
		}
	}
	s.Run("audit", "verify", file(t, s.Run("audit", "export")))
}
