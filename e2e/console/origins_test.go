package console

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
)

func TestOnlyAnAllowedOriginsPageCallsAGateway(t *testing.T) {
	t.Parallel()
	serve := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Access-Control-Allow-Origin", "*") // a browser refuses two
			if m, err := mcpwire.Parse(must(io.ReadAll(r.Body))); err == nil && m.IsRequest() {
				w.Header().Set(mcpwire.HeaderSession, "upstream")
				_, _ = w.Write(mcpwire.NewResult(m.ID, mcpwire.Hello()).Bytes())
			} else {
				_, _ = io.WriteString(w, "<p>a page")
			}
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	b, a, addr, config := newBrowser(t), e2etest.Serve(t), testenv.FreeAddr(t), filepath.Join(t.TempDir(), "gateway.yaml")
	allowed, other, upstream, url := serve(), serve(), serve(), "http://"+addr
	must(0, os.WriteFile(config, fmt.Appendf(nil, "origins: [%q]\nservers: {api: {as: %q, http: %q}, srv: {as: %q, mcp: %[3]q}}",
		allowed, a.AddVerifier("api", url+"/api"), upstream, a.AddVerifier("srv", url+"/srv")), 0o600))
	a.Commands.Start(t, addr, "gateway", "--config", config, "--listen", addr)
	agent := must(a.Lead("lead", "tools: [api/*, srv/*]").Root(t.Context(), sdk.Request{}))
	prover, token := dpop.NewProver(must(credential.Parse(agent.Credential())).Key), must(agent.Token(t.Context()))
	signed := func(method, path string) string {
		proof := must(prover.Prove(dpop.Request{Method: method, URL: url + path, TokenHash: dpop.Hash([]byte(token))}, time.Now()))
		return fmt.Sprintf(`fetch(%q, {method: %q, body: %q, headers: {Authorization: %q, DPoP: %q, "Content-Type": "application/json", "Mcp-Protocol-Version": %q}})`,
			url+path, method, mcpwire.NewRequest(mcpwire.Initialize, mcpwire.Hello()).Bytes(), "DPoP "+token, proof, mcpwire.SessionRevision)
	}
	want := func(outcome, call, header string) {
		t.Helper()
		b.await(fmt.Sprintf(`(window.got = "", %s.then(r => got = r.status + " " + r.headers.has(%q), () => got = "blocked"), true)`, call, header))
		b.await(`got !== ""`)
		if got := must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("got"))); got != outcome {
			t.Errorf("%.60s: got %s, want %s", call, got, outcome)
		}
	}
	b.open(allowed)
	want("200 true", signed(http.MethodPut, "/api/x"), "Mandat-Decision")
	want("200 true", signed(http.MethodPost, "/srv/mcp"), "Mcp-Session-Id")
	want("401 true", fmt.Sprintf(`fetch(%q, {method: "DELETE"})`, url+"/srv/mcp"), "WWW-Authenticate")
	for _, server := range []string{"api", "srv"} {
		want("200 true", fmt.Sprintf(`fetch(%q, {headers: {"Mcp-Protocol-Version": "1"}})`, url+"/.well-known/oauth-protected-resource/"+server), "Content-Type")
	}
	b.open(other)
	want("blocked", signed(http.MethodPut, "/api/x"), "")
	want("blocked", signed(http.MethodPost, "/srv/mcp"), "")
}
