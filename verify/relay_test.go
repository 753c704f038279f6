package verify_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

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
