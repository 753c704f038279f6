package compat

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/sdk"
)

// work takes a site through a day: delegations, calls, a budget, an approval,
// a hook, an MCP server, a rotation and a stop.
func (s *site) work() {
	// Without a limit, the released program begins with the newest 50 entries.
	follower := testenv.Start(s.t, s.Commands.Command(s.t, "audit", "list", "--follow", "--since", "1h", "--limit", "1000", "--json", "--as", s.Operator))
	s.delegate("lead", "worker", "budget: {calls: 50}")
	s.delegate("worker", "frugal", "budget: {calls: 1}")
	s.delegate("lead", "reader", "{tools: [api/GET]}")
	s.admitted("reader", "/docs/a")
	s.refused("argument", "reader", "/private")
	s.admitted("frugal", "/docs/a")
	s.refused("budget", "frugal", "/docs/a")
	s.Run("approvals", "approve", s.askToPay("worker", `{"amount":5}`))
	s.admitted("worker", "/pay", `--body={"amount":5}`)

	for path, code := range map[string]int{"/srv/a": 0, "/etc/a": 2} {
		event := fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/srv","tool_name":"Read","tool_input":{"file_path":%q}}`, path)
		s.exits(code, event, "hook", "claude-code", "--as", s.credential("worker"))
	}

	mcp := s.Gateway("mcp", "--mcp", mcpServer(s.t)).URL + "/mcp"
	host := s.AddLead("host", "tools: [mcp/echo]")
	for tool, code := range map[string]int{"echo": 0, "other": 3} {
		s.exits(code, "", "call", "--as", host, mcp, "-d", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q}}`, tool))
	}

	s.Run("key", "rotate")
	stubborn := s.stubborn("reader")
	wantText(s.t, stubborn("/docs/a"), e2etest.Admitted)
	wantText(s.t, s.Run("revoke", "reader"), "verifier api confirmed")
	wantText(s.t, stubborn("/docs/a"), "revoked")
	s.admitted("worker", "/docs/a")
	wantText(s.t, s.Run("tree"), "frugal")

	testenv.Eventually(s.t, "the gateway's decisions", func() bool { return s.decisions("api") >= 9 })
	size := strings.Count(string(read(s.t, s.verifiedExport())), "\n") - 1
	testenv.Eventually(s.t, "the follower's lines", func() bool { return strings.Count(follower.Stdout(), "\n") >= size })
	for i := range size {
		if count := strings.Count("\n"+follower.Stdout(), fmt.Sprintf("\n{\"index\":%d,", i)); count != 1 {
			s.t.Errorf("the follower printed entry %d %d times", i, count)
		}
	}
}

func mcpServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if m, err := mcpwire.Parse(body); err == nil && m.IsRequest() {
			_, _ = w.Write(mcpwire.NewResult(m.ID, mcpwire.Object{}).Bytes())
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheLinkAndAttributesSurviveTheReleasedProgram(t *testing.T) {
	t.Parallel()
	a := e2etest.Serve(t)
	a.Commands = e2etest.Released(t)
	s := newSite(t, a)
	link := " " + a.URL + "/console/approvals/apr_"
	wantText(t, s.refused("approval_required", "lead", "/pay", "--body={}"), link)
	mcp := s.Gateway("mcp", "--mcp", mcpServer(t)).URL + "/mcp"
	host := s.AddLead("host", "tools: {mcp/echo: {approvals: 1}}")
	wantText(t, s.exits(3, "", "call", "--as", host, mcp, "-d", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}`), "Hint: an approver can answer at"+link)

	a.Commands = e2etest.Today(t)
	s.Run("agent", "update", "lead", "--attribute", "score=0.5")
	a.Commands = e2etest.Released(t)
	lead, err := sdk.Load(s.credential("lead"))
	must(t, err)
	wantText(t, s.Run("apply", "-f", file(t, fmt.Sprintf(`leads: {lead: {did: %q, grant: {tools: [api/GET]}}}`, lead.DID()))), "made 1 change")
	s.verifiedExport()
	a.Commands = e2etest.Today(t)
	wantText(t, s.Run("agent", "list"), "score=0.5")
}

func TestGatewaysAndCommandsWorkWithTheOtherAuthority(t *testing.T) {
	t.Parallel()
	released, today := e2etest.Released(t), e2etest.Today(t)
	for name, pair := range map[string][2]e2etest.Program{"released authority": {released, today}, "new authority": {today, released}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := pair[0].Serve(t, "--lease", "3s")
			a.Commands = pair[1]
			newSite(t, a).work()
		})
	}
}

// A new replica starts beside a released one that is in use. Requests then take turns.
func TestReplicasServeSideBySide(t *testing.T) {
	t.Parallel()
	var addrs [2]string
	var turn, replicas atomic.Uint32
	var served [2]atomic.Uint32
	balancer := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			i := turn.Add(1) % replicas.Load()
			served[i].Add(1)
			r.Out.URL.Scheme, r.Out.URL.Host = "http", addrs[i]
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(balancer.Close)
	flags := append(postgres(t), "--lease", "6s", "--url", "http://"+balancer.Listener.Addr().String())
	a := e2etest.Released(t).Serve(t, flags...)
	addrs = [2]string{a.Addr, testenv.FreeAddr(t)}
	replicas.Store(1)
	balancer.Start()
	s := newSite(t, a)

	lead, err := sdk.Load(s.credential("lead"))
	must(t, err)
	var traffic sync.WaitGroup
	var upgraded atomic.Bool
	traffic.Go(func() {
		for calls := 0; calls < 20 || !upgraded.Load(); calls++ {
			child, err := lead.Delegate(t.Context(), sdk.Request{})
			if err != nil {
				t.Errorf("a delegation during the upgrade: %v", err)
				return
			}
			if got := e2etest.Outcome(child, s.gateway.URL+"/docs/a"); got != e2etest.Admitted {
				t.Errorf("a call during the upgrade: %s", got)
			}
		}
	})
	e2etest.Today(t).Start(t, addrs[1], append([]string{"serve", "--listen", addrs[1]}, flags...)...)
	replicas.Store(2)
	upgraded.Store(true)
	traffic.Wait()

	s.work()
	if served[1].Load() < 20 {
		t.Errorf("the new replica served only %d requests", served[1].Load())
	}
}
