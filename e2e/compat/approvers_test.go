package compat

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

// The released replica cannot load a rule with approvers, so it asks operators about the same calls.
func TestAReleasedReplicaReleasesNothingThatOthersMustApprove(t *testing.T) {
	t.Parallel()
	var serving atomic.Value
	balancer := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", serving.Load().(string) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(balancer.Close)
	flags, newer := append(postgres(t), "--url", "http://"+balancer.Listener.Addr().String()), testenv.FreeAddr(t)
	a := e2etest.Released(t).Serve(t, flags...)
	older := a.Addr
	a.Commands = e2etest.Today(t)
	// Nobody signs in, so the provider is never asked for anything.
	config := file(t, fmt.Sprintf("providers: [{name: corp, issuer: %q, audience: mandat, client_id: mandat}]", "http://"+balancer.Listener.Addr().String()+"/corp"))
	policy := file(t, `rules: [{name: legal, when: 'has(args.body.contract)', verdict: ask, approvers: [group:legal]}]`)
	a.Commands.Start(t, newer, append([]string{"serve", "--listen", newer, "--config", config, "--policy", policy}, flags...)...)
	serving.Store(newer)
	balancer.Start()
	s := newSite(t, a)
	const contract = `{"contract":"secret"}`

	restricted := s.askToPay("lead", contract)
	serving.Store(older)
	if all := s.Run("approvals", "list", "--all", "--json"); strings.Contains(all, "secret") {
		t.Errorf("the released replica shows the arguments: %s", all)
	}
	wantText(t, s.exits(3, "", "approvals", "approve", restricted, "--as", s.Operator), "can no longer be answered")
	s.askToPay("lead", contract)

	t.Log("its own request means operators, who do not count for the group")
	plain := s.askToPay("lead", `{"contract":2}`)
	s.Run("approvals", "approve", plain)
	serving.Store(newer)
	wantText(t, s.Run("approvals", "list", "--all", "--json"), `"operators"`)
	if again := s.askToPay("lead", `{"contract":2}`); again != plain {
		t.Errorf("the call has the request %s, want %s", again, plain)
	}
	serving.Store(older)
	s.askToPay("lead", `{"contract":2}`)

	t.Log("it takes a standing approval for one subject for no other's, and can withdraw it")
	serving.Store(newer)
	standing := regexp.MustCompile(`sta_\w+`).FindString(s.Run("approvals", "approve", s.askToPay("lead", `{"n":1}`), "--always", "--for", "1h", "--subject-only", "--json"))
	s.admitted("lead", "/pay", `--body={"n":2}`)
	serving.Store(older)
	s.askToPay("lead", `{"n":3}`)
	wantText(t, s.Run("approvals", "list"), "only for did:key:")
	s.Run("approvals", "withdraw", standing)
	serving.Store(newer)
	s.askToPay("lead", `{"n":4}`)

	t.Log("filters find every step, whichever replica moved it into the record")
	if all, found := s.Run("audit", "list", "--kind", "approval"), s.Run("audit", "list", "--kind", "approval", "--agent", "lead", "--verifier", "api"); found != all {
		t.Errorf("of\n%s\nthey find\n%s", all, found)
	}
	s.verifiedExport()
}
