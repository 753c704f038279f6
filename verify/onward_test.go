package verify_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

const pay5 = `b/pay?args={"amount":5}`

func TestAHopHasItsCallersLimitsAndEndsWithTheCall(t *testing.T) {
	r := newRelay(t, relayGrant)
	hop, endCall := r.hop(r.child("worker", `tools: [a/report, b/pay, b/refund]`).Client(), "a/report")
	r.expect("ok", hop, `b/pay?args={"amount":50}`)
	r.expect("argument", hop, `b/pay?args={"amount":5000}`)
	r.expect("tool", hop, "b/refund")        // the caller's, but not onward
	r.expect("not sent: tool", hop, "c/log") // onward, but not the caller's
	r.expect("not sent: tool", hop, "a/plain")
	for name, want := range map[string]string{"a": "", "b": r.urls["b"], "c": "", "host": ""} {
		if got, ok := hop.URL(name); got != want || ok != (want != "") {
			t.Errorf("the URL of %s is %q", name, got)
		}
	}
	r.hops("a live")

	endCall()
	<-hop.Done()
	r.expect("not sent: expired", hop, pay5)
	r.hops("a stopped")
}

func TestAHopSpendsItsCallersBudget(t *testing.T) {
	r := newRelay(t, `{budget: {usd: 1000}, tools: {a/report: {onward: b/pay}, b/pay: {cost: {usd: amount}}}}`)
	worker := r.child("worker", `budget: {usd: 50}`)
	hop, _ := r.hop(worker.Client(), "a/report")
	r.expect("ok", hop, `b/pay?args={"amount":48}`)
	r.expect("budget", hop, pay5)
	if got := send(t.Context(), worker.Client(), r.url(pay5)); got != "budget" {
		t.Errorf("the caller's own payment: %s", got)
	}
}

func TestAHopsApprovalIsItsCallersAndOutlastsTheCall(t *testing.T) {
	r := newRelay(t, `tools: {a/report: {onward: b/pay}, b/pay: {approvals: 1}}`)
	caller, sibling := r.child("caller", `{}`), r.child("sibling", `{}`)
	first, endCall := r.hop(caller.Client(), "a/report")
	r.expect("approval_required", first, pay5)
	endCall()
	r.hops("a stopped")

	asked := get(client.Call(t.Context(), r.admin, api.Approvals, api.ApprovalQuery{})).Approvals[0]
	if asked.Name != "caller" || !strings.Contains(asked.Why, "the verifier a asks") {
		t.Errorf("the approver sees %+v", asked)
	}
	get(client.Call(t.Context(), r.admin, api.Answer, api.ApprovalAnswer{ID: asked.ID, Approve: true}))
	if err := caller.AwaitApproval(t.Context(), asked.ID); err != nil {
		t.Fatal(err)
	}
	other, _ := r.hop(sibling.Client(), "a/report")
	r.expect("approval_required", other, pay5)
	second, _ := r.hop(caller.Client(), "a/report")
	r.expect("ok", second, pay5)
	r.expect("approval_required", second, pay5)
}

func TestACallThatPolicyModifiedGivesAHop(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(rules, []byte(`rules: [{name: cap, when: 'tool == "a/report"', verdict: modify, set: {rows: '10'}}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRelay(t, relayGrant, func(c *issuer.Config) { c.PolicyFile = rules })
	caller, _ := r.begin(r.lead.Client(), "a/report")
	if string(caller.Args) != `{"rows":10}` {
		t.Fatalf("the tool got %s", caller.Args)
	}
	r.expect("ok", get(caller.Onward(t.Context())), pay5)
}

func TestAGrantThatGoesByHashGivesAHop(t *testing.T) {
	r := newRelay(t, `{"tools":{"a/report":{"onward":"b/*"},"b/pay":{},`+testenv.LimitedTools("b", 100)+`}}`)
	hop, _ := r.hop(r.lead.Client(), "a/report")
	r.expect("ok", hop, pay5)
}

func TestTheRecordHasTheCallOnceAndTheHopUnderItsCaller(t *testing.T) {
	for name, ceiling := range map[string]string{"plain": relayGrant, "supervised": relayGrant + "budget: {calls: 9}"} {
		t.Run(name, func(t *testing.T) {
			r := newRelay(t, ceiling)
			hop, _ := r.hop(r.child("worker", `{}`).Client(), "a/report")
			r.expect("ok", hop, pay5)
			for _, v := range r.verifiers {
				_ = v.Close() // which ships its spool
			}
			var got []string
			for _, e := range get(client.Call(t.Context(), r.admin, event.List, event.Query{Under: "worker"})).Entries {
				got = append(got, strings.TrimSpace(fmt.Sprint(e.Name, " ", e.Kind, " ", e.Tool)))
			}
			want := []string{"a decision b/pay", "a delegation", "a stop", "worker decision a/report", "worker delegation"}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestWithoutOnwardTheAuthorityIsNotAsked(t *testing.T) {
	r := newRelay(t, relayGrant)
	for tool, agent := range map[string]*sdk.Agent{
		"a/plain":  r.lead,
		"a/report": r.child("picky", `tools: [a/report]`),
		"a/later":  r.child("idle", `tools: {a/later: {onward: [b/pay]}}`),
	} {
		caller, _ := r.begin(agent.Client(), tool)
		if _, err := caller.Onward(t.Context()); !errors.Is(err, verify.ErrNoOnward) || r.asked.Load() != 0 {
			t.Errorf("%s: %v, after %d requests", tool, err, r.asked.Load())
		}
	}
}

func TestACallHasOneHop(t *testing.T) {
	r := newRelay(t, relayGrant)
	caller, _ := r.begin(r.lead.Client(), "a/report")
	r.cut.Store(true)
	_, err := caller.Onward(t.Context())
	wantRefusal(t, err, verify.ReasonUnavailable, "cannot reach the authority")
	r.cut.Store(false)
	r.asked.Store(0)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = caller.Onward(impatient) // which must not lose the hop
	hops := make([]*verify.Onward, 8)
	var asking sync.WaitGroup
	for i := range hops {
		asking.Go(func() { hops[i] = get(caller.Onward(t.Context())) })
	}
	asking.Wait()
	hops[0].Close()
	for _, hop := range slices.Concat(hops, []*verify.Onward{get(caller.Onward(t.Context()))}) {
		if hop != hops[0] || r.asked.Load() != 1 {
			t.Fatalf("another hop, after %d requests", r.asked.Load())
		}
	}
	r.expect("not sent: expired", hops[0], pay5)
	r.hops("a stopped")
}

func TestACallThatIsOverGivesNoHop(t *testing.T) {
	r := newRelay(t, relayGrant)
	caller, endCall := r.begin(r.lead.Client(), "a/report")
	endCall()
	<-caller.Context().Done()
	_, err := caller.Onward(t.Context())
	wantRefusal(t, err, verify.ReasonExpired, "has ended")
}

func TestOnwardTTLLetsWorkOutlastTheCall(t *testing.T) {
	r := newRelay(t, relayGrant)
	caller, endCall := r.begin(r.lead.Client(), "a/later")
	endCall()
	<-caller.Context().Done()
	hop := get(caller.Onward(t.Context()))
	r.expect("ok", hop, pay5)

	before := hop.Age(time.Hour)
	r.expect("ok", hop, pay5)
	if hop.Age(0) == before {
		t.Error("the token was not renewed")
	}

	brief, _ := r.hop(r.lead.Client(), "a/brief")
	<-brief.Done()
	r.expect("not sent: expired", brief, pay5)
	r.hops("a live, a ended")

	if err := r.verifiers["a"].Close(); err != nil {
		t.Fatal(err)
	}
	r.expect("not sent: unavailable", hop, pay5)
	r.hops("a stopped, a ended")
}

func TestAChainOfThreeTools(t *testing.T) {
	r := newRelay(t, relayGrant)
	worker := r.child("worker", `depth: 2`)
	first, _ := r.hop(worker.Client(), "a/report")
	second, _ := r.hop(first.Client(), "b/relay")
	r.expect("not sent: tool", second, pay5)
	caller, _ := r.begin(second.Client(), "c/log")
	if chain := caller.Chain(); len(chain) != 4 || chain[1].Agent != worker.DID() || caller.Name != "b" || caller.Subject != r.lead.DID().String() {
		t.Errorf("c was called by %q for %s, under %v", caller.Name, caller.Subject, chain)
	}
	first.Close()
	<-second.Done()
	<-caller.Context().Done()
	r.expect("not sent: revoked", second, "c/log")
}

func TestAHopNeedsDepthAndAnAudience(t *testing.T) {
	r := newRelay(t, relayGrant)
	for narrower, want := range map[string]string{`depth: 0`: "depth is used up", `audience: [a]`: "audience has no verifier"} {
		caller, _ := r.begin(r.child("", narrower).Client(), "a/report")
		_, err := caller.Onward(t.Context())
		wantRefusal(t, err, verify.ReasonTool, want)
	}
}

func TestWhatEndsAHop(t *testing.T) {
	r := newRelay(t, relayGrant)
	// A stop is final at b once Revoke returns, whether or not a has heard of it.
	over := func(hop *verify.Onward) {
		t.Helper()
		if got := send(t.Context(), hop.Client(), r.url(pay5)); !strings.HasSuffix(got, "revoked") && got != "not sent: unavailable" {
			t.Errorf("after the stop: %s", got)
		}
		<-hop.Done()
	}
	worker := r.child("worker", `{}`)
	ofWorker, _ := r.hop(worker.Client(), "a/later")
	late, _ := r.begin(worker.Client(), "a/later")
	closed, _ := r.hop(r.lead.Client(), "a/later")
	other, _ := r.hop(r.lead.Client(), "a/later")

	r.Revoke("worker")
	over(ofWorker)
	_, err := late.Onward(t.Context())
	wantRefusal(t, err, verify.ReasonRevoked, "revoked")

	closed.Close()
	r.hops("a stopped, a stopped, a live")
	r.expect("ok", other, pay5)

	r.Revoke("a") // every hop of the verifier, whose tools go on
	over(other)
	caller, _ := r.begin(r.lead.Client(), "a/later")
	_, err = caller.Onward(t.Context())
	wantRefusal(t, err, verify.ReasonRevoked, "is stopped")
	get(client.Call(t.Context(), r.admin, api.Resume, api.ResumeRequest{Target: api.Target{Name: "a"}}))
	resumed := get(caller.Onward(t.Context()))
	r.expect("ok", resumed, pay5)
}

func TestARekeyOfTheVerifierEndsItsHops(t *testing.T) {
	r := newRelay(t, relayGrant, func(c *issuer.Config) { c.Lease = 2 * time.Second })
	hop, _ := r.hop(r.lead.Client(), "a/later")
	get(client.Call(t.Context(), r.admin, api.Rekey, api.NewKey{PartyName: api.PartyName{Kind: api.Verifier, Name: "a"}, DID: did.NewKey().DID()}))
	r.hops("a stopped")
	<-hop.Done()
}

// The hop has the verifier's key, with which the authority must get nothing that a tool's code chose.
func TestAHopSignsNothingForTheAuthority(t *testing.T) {
	r := newRelay(t, relayGrant, func(c *issuer.Config) { c.URL += "/auth" })
	above, below := strings.TrimSuffix(r.URL, "/auth"), r.URL+"/tools"
	r.AddVerifier("above", above)
	r.AddVerifier("below", below)
	lead := r.Lead("wide", `tools: {a/report: {onward: [host/*, above/*, below/*]}, host/*: {}, above/*: {}, below/*: {}}`)
	hop, _ := r.hop(lead.Client(), "a/report")
	for _, url := range []string{above + "/x", below + "/x"} {
		if got := send(t.Context(), hop.Client(), url); strings.HasPrefix(got, "not sent") {
			t.Errorf("%s: %s", url, got)
		}
	}
	for _, base := range []string{r.URL, below + "/..", above + "/x/../%61uth"} {
		if got := send(t.Context(), hop.Client(), base+api.Leave.Path); got != "not sent: tool" {
			t.Errorf("%s: %s", base, got)
		}
	}
	if _, ok := hop.URL("host"); ok {
		t.Error("the hop may call the host verifier")
	}
}
