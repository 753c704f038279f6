package compat

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
)

// Requests take turns at a released replica and two new ones.
func TestReplicasSpendABudgetExactly(t *testing.T) {
	t.Parallel()
	var addrs [3]string
	var turn, replicas, failed atomic.Uint32
	balancer := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", addrs[turn.Add(1)%replicas.Load()]
		},
		ModifyResponse: func(r *http.Response) error {
			if r.StatusCode >= http.StatusInternalServerError { // which a client's retry would hide
				failed.Add(1)
			}
			return nil
		},
	})
	t.Cleanup(balancer.Close)
	flags := append(postgres(t), "--url", "http://"+balancer.Listener.Addr().String())
	a := e2etest.Released(t).Serve(t, flags...)
	addrs = [3]string{a.Addr, testenv.FreeAddr(t), testenv.FreeAddr(t)}
	replicas.Store(1)
	balancer.Start()
	for _, addr := range addrs[1:] {
		e2etest.Today(t).Start(t, addr, append([]string{"serve", "--listen", addr}, flags...)...)
		replicas.Add(1)
	}

	asking := func(name, narrower string) sdk.Request {
		g, err := grant.Parse([]byte(narrower))
		must(t, err)
		return sdk.Request{Name: name, Grant: g}
	}
	child := func(parent *sdk.Agent, narrower string) *sdk.Agent {
		made, err := parent.Delegate(t.Context(), asking("", narrower))
		must(t, err)
		return made
	}
	const shared, own, callsEach = 40, 12, 30
	root, err := a.Lead("root", "tools: [host/a]").Root(t.Context(), asking("", "budget: {calls: 40}"))
	must(t, err)
	for name, holder := range map[string]*sdk.Agent{
		"a lead":   a.Lead("lead", "{tools: [host/a], budget: {calls: 40}}"),
		"a root":   root,
		"a parent": child(a.Lead("parent", "tools: [host/a]"), "budget: {calls: 40}"),
	} {
		agents := []*sdk.Agent{child(holder, "budget: {calls: 12}"), child(holder, "budget: {calls: 12}"), child(holder, "{}")}
		var admitted [3]atomic.Int32
		var calls sync.WaitGroup
		for i := range callsEach * len(agents) {
			calls.Go(func() {
				if _, err := agents[i%len(agents)].Check(t.Context(), sdk.Call{Tool: "a"}); err == nil {
					admitted[i%len(agents)].Add(1)
				}
			})
		}
		calls.Wait()
		if first, second, third := admitted[0].Load(), admitted[1].Load(), admitted[2].Load(); first > own || second > own || first+second+third != shared {
			t.Errorf("the budget of %s admitted %d, %d and %d calls", name, first, second, third)
		}
	}
	if failed.Load() > 0 {
		t.Errorf("%d requests failed", failed.Load())
	}
}
