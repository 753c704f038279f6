package issuer

import (
	"context"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/gate"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is an authority whose gates a test can fill.
type site struct {
	*Server
	t               *testing.T
	admin, verifier *client.Client
}

const toolURL = "https://tool.example"

func newSite(t *testing.T, configure ...func(*Config)) *site {
	listener, dir := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")), t.TempDir()
	config := Config{URL: "http://" + listener.Addr().String(), DataDir: dir}
	for _, change := range configure {
		change(&config)
	}
	s := &site{Server: must(Open(t.Context(), config)), t: t}
	var serving sync.WaitGroup
	serving.Go(func() { _ = errors.Join(s.Serve(t.Context(), listener), s.Close()) })
	t.Cleanup(serving.Wait)
	s.admin = must(client.New(s.URL(), must(credential.Load(filepath.Join(dir, operatorFile))).Key, client.Options{}))
	s.verifier = s.enrol(api.Enrolment{Kind: api.Verifier, Name: "tool", Audience: toolURL})
	return s
}

func (s *site) enrol(e api.Enrolment) *client.Client {
	key := did.NewKey()
	e.DID = key.DID()
	must(client.Call(s.t.Context(), s.admin, api.Enrol, e))
	return s.admin.As(key)
}

// subAgent returns a new lead's DID, and a sub-agent of it.
func (s *site) subAgent(name string) (string, *client.Client, api.TokenReply) {
	lead, key := s.enrol(api.Enrolment{Kind: api.Lead, Name: name, Grant: []byte(`{"tools":["host/*","tool/*"]}`)}), did.NewKey()
	root := must(lead.Token(s.t.Context(), url.Values{"grant_type": {api.GrantClientCredentials}}))
	return lead.Key.DID().String(), lead.As(key), must(lead.Token(s.t.Context(), url.Values{
		"grant_type": {api.GrantTokenExchange}, "subject_token": {root.AccessToken}, "subject_token_type": {api.TypeAccessToken},
		"actor_token": {must(token.SignConsent(key, s.URL(), lead.Key.DID(), time.Now()))}, "actor_token_type": {api.TypeJWT},
	}))
}

// fill takes all the places that an owner can get, while during runs.
func fill(g gate.Gate, owner string, during func()) {
	never, cancel := context.WithCancel(context.Background())
	cancel()
	if g.Pass(never, owner, func() error { fill(g, owner, during); return nil }) != nil {
		during()
	}
}

func TestEachRouteCountsAgainstTheLeadAlone(t *testing.T) {
	s := newSite(t)
	_, honest, honestHeld := s.subAgent("honest")
	type request func(context.Context, *client.Client, api.TokenReply) error
	for _, c := range []struct {
		name string
		gate gate.Gate
		send request
	}{
		{"refresh", s.gates.Tokens, func(ctx context.Context, c *client.Client, held api.TokenReply) error {
			_, err := c.Token(ctx, url.Values{"grant_type": {api.GrantRefreshToken}, "refresh_token": {held.RefreshToken}})
			return err
		}},
		{"host", s.gates.Decisions, func(ctx context.Context, c *client.Client, held api.TokenReply) error {
			_, err := c.Evaluate(ctx, held.AccessToken, api.NewEvaluation(c.Key.DID().String(), "a", api.CallProperties{}, api.ToolProperties{}))
			return err
		}},
		{"supervise", s.gates.Decisions, func(ctx context.Context, c *client.Client, held api.TokenReply) error {
			proof := must(c.Prover.Prove(dpop.Request{Method: "GET", URL: toolURL, TokenHash: dpop.Hash([]byte(held.AccessToken))}, time.Now()))
			_, err := client.Call(ctx, s.verifier, api.Supervise, api.Supervision{Decision: api.DecisionID.New(time.Now()), Token: held.AccessToken, Proof: proof, Tool: "a"})
			return err
		}},
		{"await", s.gates.Held, func(ctx context.Context, c *client.Client, _ api.TokenReply) error {
			if _, err := client.Call(ctx, c, api.AwaitApproval, api.ApprovalRef{ID: "none"}); !api.NotFound.Is(err) {
				return err
			}
			return nil
		}},
		{"watch", s.gates.Tokens, func(ctx context.Context, c *client.Client, held api.TokenReply) error {
			_, err := client.Call(ctx, c, api.Watch, api.WatchRequest{Delegation: held.Delegation})
			return err
		}},
		{"close", s.gates.Closes, func(ctx context.Context, c *client.Client, held api.TokenReply) error {
			return c.Revoke(ctx, held.RefreshToken)
		}},
	} {
		lead, greedy, greedyHeld := s.subAgent(c.name) // the last one may still have a request under way
		fill(c.gate, lead, func() {
			if err := c.send(t.Context(), honest, honestHeld); err != nil {
				t.Errorf("%s by another lead's agent: %v", c.name, err)
			}
			brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			if err := c.send(brief, greedy, greedyHeld); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s beyond the lead's share did not wait: %v", c.name, err)
			}
		})
	}
}

func TestLeasesAndOperatorsPassNoGateOfTheAgents(t *testing.T) {
	s := newSite(t)
	_, agent, held := s.subAgent("lead")
	// shut fills gates to their last place.
	var shut func(during func(), gates ...gate.Gate)
	shut = func(during func(), gates ...gate.Gate) {
		never, cancel := context.WithCancel(t.Context())
		cancel()
		if len(gates) == 0 {
			during()
			return
		}
		owner := api.DecisionID.New(time.Now())
		if gates[0].Pass(never, owner, func() error { shut(during, gates...); return nil }) != nil {
			shut(during, gates[1:]...)
		}
	}
	g := s.gates
	shut(func() {
		if err := agent.Revoke(t.Context(), held.RefreshToken); err != nil {
			t.Errorf("a close needed another's place: %v", err)
		}
		shut(func() {
			_, stopErr := client.Call(t.Context(), s.admin, api.Revoke, api.StopRequest{Target: api.Target{Name: "lead"}})
			_, syncErr := client.Call(t.Context(), s.verifier, api.Sync, api.SyncRequest{Instance: "i", Nonce: "n"})
			if err := errors.Join(stopErr, syncErr); err != nil {
				t.Error(err)
			}
		}, g.Closes)
	}, g.Tokens, g.Decisions, g.Shipments, g.Held, g.Public)
}
