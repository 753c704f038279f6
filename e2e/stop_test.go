package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
)

// fleet is an authority, gateways in front of one API, and a lead that may call them.
type fleet struct {
	*e2etest.Authority
	t        *testing.T
	gateways []*e2etest.Gateway
	lead     *sdk.Agent
}

func startFleet(t *testing.T, gateways int, lease string, flags ...string) *fleet {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(upstream.Close)
	f := &fleet{Authority: e2etest.Serve(t, append([]string{"--lease", lease}, flags...)...), t: t}
	ceiling := "tools:\n"
	for i := range gateways {
		name := fmt.Sprint("api", i)
		f.gateways = append(f.gateways, f.Gateway(name, append([]string{"--http", upstream.URL}, flags...)...))
		ceiling += "  " + name + "/GET: {}\n"
	}
	f.lead = f.Lead("lead", ceiling)
	return f
}

// chain delegates along "a→b" below the lead, and returns the last agent.
func (f *fleet) chain(names string) *sdk.Agent {
	agent := f.lead
	for name := range strings.SplitSeq(names, "→") {
		var err error
		if agent, err = agent.Delegate(f.t.Context(), sdk.Request{Name: name}); err != nil {
			f.t.Fatal(err)
		}
	}
	return agent
}

func (f *fleet) await(agent *sdk.Agent, outcome string) {
	f.t.Helper()
	for _, g := range f.gateways {
		testenv.Eventually(f.t, outcome+" at "+g.URL, func() bool { return e2etest.Outcome(agent, g.URL) == outcome })
	}
}

func withAndWithoutRedis(t *testing.T, test func(t *testing.T, flags ...string)) {
	t.Parallel()
	t.Run("without Redis", func(t *testing.T) { t.Parallel(); test(t) })
	t.Run("with Redis", func(t *testing.T) { t.Parallel(); test(t, "--redis", testenv.Redis(t).URL) })
}

// hammer calls every gateway while a stop runs. It keeps the token that it began
// with, as an agent that ignores the stop would.
func (f *fleet) hammer(agent *sdk.Agent, stop func()) {
	const callsAfter = 10
	var returned atomic.Bool
	var admitted atomic.Int32
	var callers sync.WaitGroup
	defer callers.Wait()
	defer returned.Store(true)
	call := e2etest.Stubborn(f.t, agent)
	for i := range 2 * len(f.gateways) {
		callers.Go(func() {
			for late := 0; late < callsAfter; {
				after := returned.Load()
				outcome := call(f.gateways[i/2].URL)
				if outcome == e2etest.Admitted {
					admitted.Add(1)
				}
				if after {
					if late++; outcome != "revoked" && outcome != "unavailable" {
						f.t.Errorf("a call begun after revoke returned: %s", outcome)
					}
				}
			}
		})
	}
	testenv.Eventually(f.t, "calls to flow", func() bool { return admitted.Load() > 30 })
	stop()
}

func TestNoCallIsAdmittedAfterRevokeReturns(t *testing.T) {
	withAndWithoutRedis(t, func(t *testing.T, flags ...string) {
		f := startFleet(t, 3, "2s", flags...)
		sibling := f.chain("sibling")
		for round := range 5 {
			name := fmt.Sprint("a", round)
			f.hammer(f.chain(name+"→b→c"), func() { f.Revoke(name) })
		}
		f.hammer(f.chain("typed→b"), func() { f.Run("revoke", "typed") })
		// Now no verifier can acknowledge, so the stop must outlast their leases.
		f.hammer(f.chain("unheard→b"), func() {
			f.Link.Silence()
			for _, v := range f.Revoke("unheard").Verifiers {
				if v.Acknowledged {
					t.Errorf("%s acknowledged through a silent network", v.Verifier)
				}
			}
		})
		f.Link.Heal()
		f.await(sibling, e2etest.Admitted)
	})
}

func TestCutOffVerifierHearsRedis(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 2, "6s", "--redis", testenv.Redis(t).URL)
	stopped, sibling := e2etest.Stubborn(t, f.chain("a→b")), f.chain("sibling")
	f.await(sibling, e2etest.Admitted)
	f.Link.Cut()
	var revoking sync.WaitGroup
	defer revoking.Wait()
	revoking.Go(func() { f.Revoke("a") })
	for _, g := range f.gateways {
		testenv.Eventually(t, "the stop to arrive", func() bool { return stopped(g.URL) == "revoked" })
		if got := e2etest.Outcome(sibling, g.URL); got != e2etest.Admitted {
			t.Errorf("the stop came no sooner than the lease's end: the sibling is %s", got)
		}
	}
	revoking.Wait()
	for _, g := range f.gateways {
		if got := e2etest.Outcome(sibling, g.URL); got != "unavailable" {
			t.Errorf("after the lease, the sibling is %s", got)
		}
	}
	f.Link.Heal()
	f.await(sibling, e2etest.Admitted)
}

func TestKilledAuthorityLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 1, "2s")
	type made struct {
		agent              *sdk.Agent
		stopAsked, stopped bool
	}
	acknowledged := make(chan made, 1<<16)
	for range 2 {
		var workers sync.WaitGroup
		for worker := range 8 {
			workers.Go(func() {
				for {
					agent, err := f.lead.Delegate(t.Context(), sdk.Request{})
					if err != nil {
						return
					}
					m := made{agent: agent, stopAsked: worker%2 == 0}
					if m.stopAsked {
						_, err := client.Call(t.Context(), f.Client, api.Revoke, api.StopRequest{Target: api.Target{Name: agent.DID().String()}})
						m.stopped = err == nil
					}
					acknowledged <- m
				}
			})
		}
		enough := len(acknowledged) + 100
		testenv.Eventually(t, "work to be under way", func() bool { return len(acknowledged) > enough })
		f.Kill()
		workers.Wait()
		f.Start()
		f.await(f.lead, e2etest.Admitted)
	}
	close(acknowledged)
	var live, stopped int
	for m := range acknowledged {
		seen, err := client.Call(t.Context(), f.Client, api.Inspect, api.Target{Name: m.agent.DID().String()})
		if err != nil || len(seen.Chain) != 2 {
			t.Fatalf("an acknowledged delegation is gone: %v", err)
		}
		_, err = m.agent.Delegate(t.Context(), sdk.Request{})
		switch state := seen.Chain[1].State; {
		case m.stopped && state == api.Stopped && err != nil:
			stopped++
		case !m.stopAsked && state == api.Live && err == nil:
			live++
		case m.stopped || !m.stopAsked:
			t.Errorf("stopped is %v, but the delegation is %s, and delegating gives %v", m.stopped, state, err)
		}
	}
	if t.Logf("%d delegations and %d stops were kept", live, stopped); live == 0 || stopped == 0 {
		t.Error("the test made too little to tell")
	}
}

func TestCleanShutdownHoldsUpNoStop(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt")
	}
	t.Parallel()
	f := startFleet(t, 2, "1m")
	f.chain("a")
	f.gateways[0].Signal(os.Interrupt)
	if err := f.gateways[0].Wait(); err != nil {
		t.Error(err)
	}
	if got := f.Revoke("a").Verifiers; len(got) != 1 || !got[0].Acknowledged {
		t.Errorf("the stop waited for %+v", got)
	}
	f.Signal(os.Interrupt)
	if err := f.Wait(); err != nil {
		t.Error(err)
	}
}
