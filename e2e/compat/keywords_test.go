package compat

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	keyword     = `"keyword": "path_under"`
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	traceparent = "traceparent: 00-" + traceID + "-00f067aa0ba902b7-01"
)

// traced makes calls with a trace: one that the gateway decides, and one that the authority does.
func (s *site) traced() {
	s.t.Helper()
	s.Run("agent", "add", "traced", "--grant", file(s.t, "tools: [api/GET]"), "--out", s.credential("traced"))
	s.delegate("traced", "supervised", "budget: {calls: 10}")
	for _, agent := range []string{"traced", "supervised"} {
		s.Run("call", "--as", s.credential(agent), "-H", traceparent, s.gateway.URL)
	}
	testenv.Eventually(s.t, "both decisions", func() bool { return s.decisions("api --verdict allowed") == 2 })
}

func TestATraceIsKeptOnlyByAnAuthorityThatKnowsIt(t *testing.T) {
	t.Parallel()
	for authority, traces := range map[e2etest.Program]int{e2etest.Released(t): 0, e2etest.Today(t): 2} {
		a := authority.Serve(t)
		a.Commands = e2etest.Today(t)
		s := newSite(t, a)
		s.traced()
		if export := string(read(t, s.verifiedExport())); strings.Count(export, traceID) != traces {
			t.Errorf("want %d traces in:\n%s", traces, export)
		}
	}
}

func (s *site) denials() string { return s.Run("audit", "list", "--json", "--verdict", "denied") }

// A new gateway is killed with a denial in its spool, and a released one ships that.
func TestAReleasedGatewayShipsANewSpool(t *testing.T) {
	t.Parallel()
	released, today := e2etest.Released(t), e2etest.Today(t)
	for name, authority := range map[string]e2etest.Program{"released authority": released, "new authority": today} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := authority.Serve(t)
			a.Commands = today
			s := newSite(t, a)
			stubborn := s.stubborn("lead")
			a.Link.Silence()
			wantText(t, stubborn("/private"), "argument")
			s.gateway.Kill()
			a.Link.Cut()
			a.Link.Heal()
			addr := strings.TrimPrefix(s.gateway.URL, "http://")
			released.Start(t, addr, "gateway", "--as", s.gateway.Credential, "--listen", addr, "--http", s.api)
			testenv.Eventually(t, "the spooled denial", func() bool { return s.decisions("api --verdict denied") == 1 })
			if got := s.denials(); strings.Contains(got, keyword) != (authority == today) || strings.Contains(got, "trace_id") != (authority == today) {
				t.Errorf("the record has:\n%s", got)
			}
			s.verifiedExport()
		})
	}
}

// A new replica gives the lease, and a released one gets the decisions.
func TestAReleasedReplicaTakesANewGatewaysDenial(t *testing.T) {
	t.Parallel()
	var old string
	newer := testenv.FreeAddr(t)
	balancer := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			if r.Out.URL.Scheme, r.Out.URL.Host = "http", newer; r.In.URL.Path == event.Ship.Path {
				r.Out.URL.Host = old
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(balancer.Close)
	flags := append(postgres(t), "--url", "http://"+balancer.Listener.Addr().String())
	a := e2etest.Released(t).Serve(t, flags...)
	old, a.Commands = a.Addr, e2etest.Today(t)
	a.Commands.Start(t, newer, append([]string{"serve", "--listen", newer}, flags...)...)
	balancer.Start()
	s := newSite(t, a)
	s.refused("argument", "lead", "/private")
	testenv.Eventually(t, "the denial", func() bool { return s.decisions("api --verdict denied") == 1 })
	s.traced()
}
