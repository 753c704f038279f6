package supervise_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

const (
	deskURL   = "https://tools.example/desk"
	deskTools = `tools: {desk/report: {args: {rows: {max: 9}}, onward: pay/transfer}, desk/plain: {}, inner/x: {}, pay/transfer: {}`
)

// desk is a verifier that the test plays itself, with another enrolled below its URL.
type desk struct {
	*world
	self, inner *client.Client
}

func (w *world) desk() desk {
	enrol := func(name, url string) *client.Client {
		own, err := credential.Load(w.AddVerifier(name, url))
		w.must(err)
		return w.admin.As(own.Key)
	}
	return desk{w, enrol("desk", deskURL), enrol("inner", deskURL+"/inner")}
}

func (d desk) prove(agent *sdk.Agent, accessToken, url string, age time.Duration) string {
	own, err := credential.Parse(agent.Credential())
	d.must(err)
	proof, err := dpop.NewProver(own.Key).Prove(dpop.Request{Method: "POST", URL: url, TokenHash: dpop.Hash([]byte(accessToken))}, time.Now().Add(-age))
	d.must(err)
	return proof
}

// call is an agent's call of desk/report.
func (d desk) call(agent *sdk.Agent) api.OnwardRequest {
	text, err := agent.Token(d.t.Context())
	d.must(err)
	return api.OnwardRequest{
		Decision: api.DecisionID.New(time.Now()), Token: text, Proof: d.prove(agent, text, deskURL+"/report", 0),
		Tool: "report", Args: []byte(`{"rows":1}`),
	}
}

func (d desk) hop(call api.OnwardRequest) token.Claims {
	d.t.Helper()
	reply, err := client.Call(d.t.Context(), d.self, api.Onward, call)
	d.must(err)
	claims, err := token.PeekInsecure(reply.AccessToken)
	d.must(err)
	return claims
}

func (d desk) noHop(by *client.Client, call api.OnwardRequest, want string) {
	d.t.Helper()
	if _, err := client.Call(d.t.Context(), by, api.Onward, call); err == nil || !strings.Contains(err.Error(), want) {
		d.t.Errorf("got %v, want %q", err, want)
	}
}

func TestOnlyAnAllowedCallToThisVerifierGivesAHop(t *testing.T) {
	onBothStores(t, func(_ *testing.T, w *world) {
		d := w.desk()
		lead, other := w.Lead("lead", deskTools+"}"), w.Lead("other", deskTools+"}")
		type call = api.OnwardRequest
		for _, c := range []struct {
			want   string
			change func(*call)
		}{
			{"no onward", func(c *call) { c.Tool, c.Args = "plain", nil }},
			{"is not allowed", func(c *call) { c.Args = []byte(`{"rows":10}`) }},
			{"is not allowed", func(c *call) { c.Tool = "" }},
			{"too late", func(c *call) { c.Proof = d.prove(lead, c.Token, deskURL, api.OnwardWithin) }},
			{"ahead of", func(c *call) { c.Proof = d.prove(lead, c.Token, deskURL, -time.Hour) }},
			{"not for a URL", func(c *call) { c.Proof = d.prove(lead, c.Token, w.pay+"/report", 0) }},
			{"not for a URL", func(c *call) { c.Proof = d.prove(lead, c.Token, deskURL+"top", 0) }},
			{"not for a URL", func(c *call) { c.Proof = d.prove(lead, c.Token, deskURL+"/inner/x", 0) }},
			{"not for a URL", func(c *call) { c.Proof = d.prove(lead, c.Token, w.URL+api.EvaluationPath, 0) }},
			{"its ath", func(c *call) { c.Proof = d.prove(lead, "another token", deskURL, 0) }},
			{"not that of the holder", func(c *call) { c.Proof = d.prove(other, c.Token, deskURL, 0) }},
			{"the call's proof", func(c *call) { c.Proof = "" }},
			{"the token is not", func(c *call) { c.Token += "x" }},
			{"the token is not", func(c *call) { *c = d.call(w.child(lead, "", `audience: [pay]`)) }},
			{"decision's id", func(c *call) { c.Decision = "x" }},
		} {
			asked := d.call(lead)
			c.change(&asked)
			d.noHop(d.self, asked, c.want)
		}
		asked := d.call(lead)
		d.noHop(d.inner, asked, "not for a URL")
		d.noHop(w.admin, asked, "not an enrolled verifier")
		d.noHop(w.admin.As(did.NewKey()), asked, "not an enrolled verifier")

		d.hop(asked)
		again := d.call(lead)
		again.Proof = asked.Proof
		d.noHop(d.self, again, "its proof was used before")
		again = d.call(lead)
		again.Decision = asked.Decision
		d.noHop(d.self, again, "its decision was used before")

		asked = d.call(lead)
		w.Revoke("lead")
		d.noHop(d.self, asked, "revoked")
	})
}

func TestWhenAHopEnds(t *testing.T) {
	t.Parallel()
	d := newWorld(t).desk()
	lead := d.Lead("lead", deskTools+", desk/job: {onward: pay/transfer, onward_ttl: 2h}}")
	life := func(agent *sdk.Agent, tool string, age time.Duration) time.Duration {
		asked := d.call(agent)
		asked.Tool, asked.Proof = tool, d.prove(agent, asked.Token, deskURL, age)
		claims := d.hop(asked)
		return claims.Chain.Last().Ends.Time().Sub(claims.IssuedAt.Time())
	}
	for _, c := range []struct{ got, most time.Duration }{
		{life(lead, "report", -50*time.Second), 5 * time.Minute},
		{life(lead, "report", 3*time.Minute), 2 * time.Minute},
		{life(lead, "job", 3*time.Minute), 2 * time.Hour},
		{life(d.child(lead, "", `ttl: 10m`), "job", 0), 10 * time.Minute},
	} {
		if c.got > c.most || c.got < c.most-time.Minute {
			t.Errorf("a hop lasts %v, want about %v", c.got, c.most)
		}
	}
}

func TestATokenMayExpireDuringItsCall(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	d := newWorld(t, func(c *issuer.Config) { c.Now = now }).desk()
	d.self.Now = now
	lead := d.Lead("lead", deskTools+"}")
	inTime, late := d.call(lead), d.call(lead)
	ahead.Store(int64(token.Lifetime + 65*time.Second))
	inTime.Proof = d.prove(lead, inTime.Token, deskURL, -4*time.Minute)
	late.Proof = d.prove(lead, late.Token, deskURL, -time.Duration(ahead.Load()))
	d.hop(inTime)
	d.noHop(d.self, late, "expired")
}

func TestASupervisedCallGivesAHopOnlyAfterItsYes(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		d := w.desk()
		lead := w.Lead("lead", strings.Replace(deskTools, "onward:", "approvals: 1, onward:", 1)+"}")
		rule := func(c api.OnwardRequest) api.Ruling {
			ruling, err := client.Call(t.Context(), d.self, api.Supervise, api.Supervision{Decision: c.Decision, Token: c.Token, Proof: c.Proof, Tool: c.Tool, Args: c.Args})
			w.must(err)
			return ruling
		}
		const refusal = "the authority has not allowed it"
		waiting := d.call(lead)
		d.noHop(d.self, waiting, refusal)
		approval := rule(waiting).Approval
		d.noHop(d.self, waiting, refusal)
		w.approve(w.admin, approval)
		d.noHop(d.self, waiting, refusal) // the agent has to call again

		allowed := d.call(lead)
		rule(allowed)
		swapped := allowed
		swapped.Args = []byte(`{"rows":2}`)
		d.noHop(d.self, swapped, refusal)
		swapped = d.call(w.child(lead, "", `{}`))
		swapped.Decision = allowed.Decision
		d.noHop(d.self, swapped, refusal)
		if !d.hop(allowed).Supervised {
			t.Error("the hop is not supervised")
		}
	})
}

func (d desk) ship(call api.OnwardRequest) {
	claims, err := token.PeekInsecure(call.Token)
	d.must(err)
	text, err := json.Marshal(event.Decision{
		ID: call.Decision, Time: time.Now(), Verifier: "desk", Delegation: claims.Chain.Last().ID, Agent: claims.ClientID,
		Tool: "desk/report", Verdict: event.Allowed, Onward: true,
	})
	d.must(err)
	_, err = client.Call(d.t.Context(), d.self, event.Ship, event.Batch{ID: event.BatchID.New(time.Now()), Decisions: []jsontext.Value{text}})
	d.must(err)
}

func (d desk) wantOneEntry(decision string) {
	d.t.Helper()
	found, err := client.Call(d.t.Context(), d.admin, event.Explain, event.Reference{ID: decision})
	if err != nil || len(found.Entries) != 1 {
		d.t.Errorf("%d entries, %v", len(found.Entries), err)
	}
}

func TestAHopsCallIsRecordedOnceWhicheverComesFirst(t *testing.T) {
	onBothStores(t, func(_ *testing.T, w *world) {
		d := w.desk()
		lead := w.Lead("lead", deskTools+"}")
		shippedLate, shippedEarly := d.call(lead), d.call(lead)
		d.hop(shippedLate)
		d.wantOneEntry(shippedLate.Decision)
		d.ship(shippedLate)
		d.wantOneEntry(shippedLate.Decision)
		d.ship(shippedEarly)
		d.hop(shippedEarly)
		d.wantOneEntry(shippedEarly.Decision)
	})
}

// direct hands requests to a replica that has no port.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestReplicasGiveOneHopBetweenThem(t *testing.T) {
	t.Parallel()
	var config issuer.Config
	url := testenv.Database(t)
	d := newWorld(t, func(c *issuer.Config) { c.Postgres, c.Secret = url, bytes.Repeat([]byte("s"), 32); config = *c }).desk()
	second, err := issuer.Open(t.Context(), config)
	d.must(err)
	t.Cleanup(func() { d.must(second.Close()) })
	viaSecond, err := client.New(d.URL, d.self.Key, client.Options{Transport: direct{second}})
	d.must(err)
	lead := d.Lead("lead", deskTools+"}")
	_, err = client.Call(t.Context(), viaSecond, api.Onward, d.call(lead))
	d.must(err)
	for range 5 {
		asked := d.call(lead)
		var hops atomic.Int32
		var racing sync.WaitGroup
		for _, via := range []*client.Client{d.self, viaSecond, d.self, viaSecond} {
			racing.Go(func() {
				if _, err := client.Call(t.Context(), via, api.Onward, asked); err == nil {
					hops.Add(1)
				} else if !strings.Contains(err.Error(), "used before") {
					t.Error(err)
				}
			})
		}
		d.ship(asked)
		if racing.Wait(); hops.Load() != 1 {
			t.Errorf("one call gave %d hops", hops.Load())
		}
		d.wantOneEntry(asked.Decision)
	}
}
