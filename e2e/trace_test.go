package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/verify"
)

func TestACallersTraceIsInItsDecision(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Got", r.Header.Get("traceparent")) }))
	defer upstream.Close()
	a := e2etest.Serve(t)
	echo, _ := echoServer(t, "echo")
	web, tools := a.Gateway("web", "--http", upstream.URL), a.Gateway("tools", "--mcp", echo)
	trace := api.Trace{TraceID: "4bf92f3577b34da6a3ce929d0e0e4736", SpanID: "00f067aa0ba902b7"}
	want := func(id string, trace api.Trace) {
		t.Helper()
		if got := sure(client.Call(t.Context(), a.Client, event.Explain, event.Reference{ID: id})).Entries[0].Event.Decision; got.Trace != trace {
			t.Errorf("want the trace %v: %+v", trace, got)
		}
	}

	desk := httptest.NewUnstartedServer(nil)
	defer desk.Close()
	v := sure(verify.New(t.Context(), verify.Config{Credential: a.AddVerifier("desk", "http://"+desk.Listener.Addr().String())}))
	defer v.Close()
	desk.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := sure(v.Check(r, verify.Call{Tool: "report", Traceparent: trace.Traceparent()}))
		sure(caller.Onward(r.Context())) // which may record the decision before the spool does
		w.Header().Set("Mandat-Decision", caller.Decision)
	})
	desk.Start()

	for i, budget := range []string{"", ", budget: {calls: 100}"} {
		lead := a.Lead(fmt.Sprint("lead", i), "{tools: {web/GET: {}, desk/report: {onward: web/GET}}"+budget+"}")
		send := func(method, url, traceparent string) *http.Response {
			req := sure(http.NewRequest(method, url, http.NoBody))
			req.Header.Set("traceparent", traceparent)
			resp := sure(lead.Client().Do(req))
			must(t, resp.Body.Close())
			return resp
		}
		for traceparent, read := range map[string]api.Trace{trace.Traceparent(): trace, strings.ToUpper(trace.Traceparent()): {}} {
			resp := send(http.MethodGet, web.URL, traceparent)
			if resp.StatusCode != http.StatusOK || resp.Header.Get("Got") != traceparent {
				t.Errorf("%s: %s, and the upstream got %q", traceparent, resp.Status, resp.Header.Get("Got"))
			}
			want(resp.Header.Get("Mandat-Decision"), read)
		}
		want(send(http.MethodDelete, web.URL, trace.Traceparent()).Header.Get("Mandat-Decision"), trace)
		want(send(http.MethodGet, desk.URL, "").Header.Get("Mandat-Decision"), trace)
	}

	transport := &mcp.CommandTransport{Command: e2etest.Command(t, "connect", "--as", a.AddLead("host", "tools: [tools/*]"), tools.URL+"/mcp")}
	session := sure(mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), transport, nil))
	defer session.Close()
	sure(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "echo", Meta: mcp.Meta{"traceparent": trace.Traceparent()}}))
	var found []event.Entry
	testenv.Eventually(t, "the tool's call", func() bool {
		found = sure(client.Call(t.Context(), a.Client, event.List, event.Query{Tool: "tools/echo"})).Entries
		return len(found) == 1
	})
	want(found[0].ID, trace)
	wantText(t, a.Run("audit", "show", found[0].ID), trace.TraceID, "unsigned")
}
