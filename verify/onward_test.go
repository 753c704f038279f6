package verify_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

const relayGrant = `
tools:
  a/report: {onward: [b/pay, b/relay, c/log]}
  a/later: {onward: [b/pay], onward_ttl: 1h}
  a/brief: {onward: [b/pay], onward_ttl: 2s}
  a/plain: {}
  b/pay: {args: {amount: {max: 50}}}
  b/relay: {onward: [c/log]}
  b/refund: {}
  c/log: {}
`

// relay is the verifiers a, b and c, and a lead. A tool answers "ok" at once or,
// if its URL says "hold", hands its caller to the test and waits.
type relay struct {
	*mandattest.Authority
	t         *testing.T
	urls      map[string]string
	verifiers map[string]*verify.Verifier
	lead      *sdk.Agent
	admin     *client.Client
	held      chan *verify.Caller
	asked     atomic.Int32 // for hops
	cut       atomic.Bool  // from the route for hops
}

func newRelay(t *testing.T, ceiling string, configure ...func(*issuer.Config)) *relay {
	t.Parallel()
	r := &relay{
		Authority: mandattest.New(t, configure...), t: t,
		urls: map[string]string{}, verifiers: map[string]*verify.Verifier{}, held: make(chan *verify.Caller, 1),
	}
	describe := func(req *http.Request) (verify.Call, error) {
		return verify.Call{Tool: req.URL.Path[1:], Args: []byte(req.URL.Query().Get("args")), Modifiable: true}, nil
	}
	for _, name := range []string{"a", "b", "c"} {
		r.urls[name] = r.Tool(name, func(v *verify.Verifier) http.Handler {
			r.verifiers[name] = v
			return v.Guard(describe)(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
				if caller, _ := verify.FromContext(req.Context()); req.URL.Query().Has("hold") {
					r.held <- caller
					<-req.Context().Done()
				}
			}))
		}, func(c *verify.Config) { c.Transport = r })
	}
	r.lead = r.Lead("lead", ceiling)
	own := get(credential.Load(r.Operator))
	r.admin = get(client.New(own.Issuer, own.Key, client.Options{}))
	return r
}

func get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *relay) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Path == api.Onward.Path {
		if r.asked.Add(1); r.cut.Load() {
			return nil, io.ErrClosedPipe
		}
	}
	return client.Transport.RoundTrip(req)
}

func (r *relay) url(tool string) string {
	verifier, name, _ := strings.Cut(tool, "/")
	return r.urls[verifier] + "/" + name
}

func (r *relay) child(name, narrower string) *sdk.Agent {
	return get(r.lead.Delegate(r.t.Context(), sdk.Request{Name: name, Grant: get(grant.Parse([]byte(narrower)))}))
}

// begin makes a call that runs until end.
func (r *relay) begin(c *http.Client, tool string) (caller *verify.Caller, end func()) {
	r.t.Helper()
	ctx, end := context.WithCancel(r.t.Context())
	answered := make(chan string, 1)
	go func() { answered <- send(ctx, c, r.url(tool)+"?hold") }()
	select {
	case caller = <-r.held:
	case got := <-answered:
		r.t.Fatalf("%s: %s", tool, got)
	}
	return caller, end
}

func (r *relay) hop(c *http.Client, tool string) (hop *verify.Onward, endCall func()) {
	r.t.Helper()
	caller, endCall := r.begin(c, tool)
	return get(caller.Onward(r.t.Context())), endCall
}

// send returns "ok", the tool's reason, or "not sent: " and the client's.
func send(ctx context.Context, c *http.Client, url string) string {
	resp, err := c.Do(get(http.NewRequestWithContext(ctx, http.MethodPost, url, http.NoBody)))
	if e, ok := errors.AsType[*verify.Error](err); ok {
		return "not sent: " + string(e.Reason)
	} else if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	refusal := verify.Error{Reason: "ok"}
	_ = json.UnmarshalRead(resp.Body, &refusal)
	return string(refusal.Reason)
}

func (r *relay) expect(want string, hop *verify.Onward, tool string) {
	r.t.Helper()
	if got := send(r.t.Context(), hop.Client(), r.url(tool)); got != want {
		r.t.Errorf("%s: got %q, want %q", tool, got, want)
	}
}

// hops waits until the hops, oldest first, are in these states at the authority.
func (r *relay) hops(want string) {
	r.t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		var states []string
		for _, d := range get(client.Call(r.t.Context(), r.admin, api.Delegations, api.DelegationQuery{Ended: true})).Delegations {
			if r.urls[d.Name] != "" {
				states = append(states, d.Name+" "+string(d.State))
			}
		}
		if got := strings.Join(states, ", "); got == want {
			return
		} else if time.Since(began) > time.Minute {
			r.t.Fatalf("the hops are %q, want %q", got, want)
		}
	}
}

func wantRefusal(t *testing.T, err error, reason verify.Reason, text string) {
	t.Helper()
	if e, ok := errors.AsType[*verify.Error](err); !ok || e.Reason != reason || !strings.Contains(e.Message, text) {
		t.Errorf("got %#v, want %s: %s", err, reason, text)
	}
}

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
	for _, hop := range append(hops, get(caller.Onward(t.Context()))) {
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
	get(client.Call(t.Context(), r.admin, api.Resume, api.Target{Name: "a"}))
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
	r := newRelay(t, `tools: {a/report: {onward: [host/*, b/*]}, host/*: {}, b/*: {}}`)
	hop, _ := r.hop(r.lead.Client(), "a/report")
	if got := send(t.Context(), hop.Client(), r.URL+api.Leave.Path); got != "not sent: tool" {
		t.Errorf("got %s", got)
	}
	if _, ok := hop.URL("host"); ok {
		t.Error("the hop may call the host verifier")
	}
}
