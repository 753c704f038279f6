package sdks

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

// loseFirstReplies stands in front of the authority as a replica that fails at
// the worst moment: it serves an agent's request, and then says nothing, or for
// an exchange drops the connection. The same request's next copy is answered.
func loseFirstReplies(t *testing.T, a *e2etest.Authority) {
	to, err := url.Parse(a.URL)
	must(t, err)
	proxy := &httputil.ReverseProxy{Transport: a.Client.Transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(to) }}
	var seen sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		form, _ := url.ParseQuery(string(body))
		parent := form.Get("subject_token")
		if _, again := seen.Swap(cmp.Or(parent, string(body)), true); again || (r.URL.Path != api.TokenPath && r.URL.Path != api.EvaluationPath) {
			proxy.ServeHTTP(w, r)
			return
		}
		proxy.ServeHTTP(httptest.NewRecorder(), r)
		if parent != "" {
			panic(http.ErrAbortHandler)
		}
		<-r.Context().Done()
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	a.Link.Redirect(server.Listener.Addr().String())
}

// outlastsSilence has a script from testdata renew, delegate, call and ask. Its
// budget is two calls, so the guard says no if its question is charged twice.
func outlastsSilence(t *testing.T, script func(args ...string) *exec.Cmd) {
	t.Parallel()
	a, files := e2etest.Serve(t), t.TempDir()
	url := a.Gateway("api", "--http", upstream(t)).URL + "/echo"
	budget, err := grant.Parse([]byte("budget: {calls: 2}"))
	must(t, err)
	agent, err := a.Lead("lead", "{tools: [api/GET, host/echo]}").Delegate(t.Context(), sdk.Request{Grant: budget})
	must(t, err)
	must(t, agent.Save(filepath.Join(files, "own")))
	loseFirstReplies(t, a)
	link(t, script(filepath.Join(files, "own"), filepath.Join(files, "child"), url))("once", "admitted admitted")
	if got := e2etest.Outcome(agent, url); got != api.ReasonBudget {
		t.Errorf("the call after two: %s", got)
	}
}

func TestHookOutlastsSilence(t *testing.T) {
	t.Parallel()
	a, home := e2etest.Serve(t), t.TempDir()
	lead := a.AddLead("lead", "{tools: [host/WebSearch], budget: {calls: 2}}")
	ask := func() *testenv.Process {
		cmd := e2etest.Command(t, "hook", "claude-code", "--as", lead)
		cmd.Env = append(cmd.Env, "HOME="+home)
		cmd.Stdin = strings.NewReader(`{"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "WebSearch", "tool_input": {}}`)
		return testenv.Start(t, cmd)
	}
	must(t, ask().Wait())
	loseFirstReplies(t, a)
	must(t, ask().Wait())
	if third := ask(); third.Wait() == nil || !strings.Contains(third.Output(), "budget") {
		t.Errorf("the call after two: %v: %s", third.Wait(), third.Output())
	}
}
