package connections

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
)

// A site is an authority in the test's process, whose clock can be put ahead. The test is its verifiers.
type site struct {
	*company
	*mandattest.Authority
	settings  issuer.Config
	ahead     atomic.Int64
	verifiers map[string]*client.Client
	lead      *sdk.Agent
	alice     *sdk.Agent
}

func newSite(t *testing.T, with habits) *site {
	t.Parallel()
	s := &site{verifiers: map[string]*client.Client{}}
	s.Authority = mandattest.New(t, func(config *issuer.Config) {
		s.company = newCompany(t, config.URL, with)
		config.File, config.Now, config.Secret = s.config, s.now, []byte(rand.Text()+rand.Text())
		s.settings = *config
	})
	for _, name := range []string{"api", "mcp", "other"} {
		own := must(credential.Load(s.AddVerifier(name, "https://"+name+".example")))
		s.verifiers[name] = must(client.New(s.URL, own.Key, client.Options{Now: s.now}))
	}
	s.lead = s.Lead("assistant", "tools: [api/*, other/*]")
	s.alice = s.agentOf(s.lead, "alice", sdk.Request{})
	return s
}

func (s *site) now() time.Time         { return time.Now().Add(time.Duration(s.ahead.Load())) }
func (s *site) pass(seconds int) *site { s.ahead.Add(int64(seconds) * int64(time.Second)); return s }

// request is what a gateway would send for an agent's call to a verifier.
func (s *site) request(agent *sdk.Agent, verifier string) api.HandOutRequest {
	token := must(agent.Token(s.t.Context()))
	signed := dpop.Request{Method: http.MethodGet, URL: "https://" + verifier + ".example/", TokenHash: dpop.Hash([]byte(token))}
	proof := must(dpop.NewProver(must(credential.Parse(agent.Credential())).Key).Prove(signed, s.now()))
	return api.HandOutRequest{Connection: "hub", Token: token, Proof: proof}
}

// outcome is the account that a hand-out opens at the hub, or why there is none.
func (s *site) outcome(by *client.Client, request api.HandOutRequest) string {
	switch reply, err := client.Call(s.t.Context(), by, api.HandOut, request); {
	case err != nil:
		return err.Error()
	case reply.Refusal != nil:
		return reply.Refusal.Reason
	default:
		return "as " + s.hub.accountOf(reply.AccessToken) + "."
	}
}

func (s *site) expect(outcome string, refreshes int) {
	t := s.t
	t.Helper()
	want(t, s.outcome(s.verifiers["api"], s.request(s.alice, "api")), outcome)
	if n := s.hub.count(s.hub.refreshes, "alice"); n != refreshes {
		t.Errorf("%d refreshes, want %d", n, refreshes)
	}
}

func TestOnlyAListedVerifierOfALiveCallGetsTheToken(t *testing.T) {
	s := newSite(t, habits{})
	s.signIn("alice").link("alice")
	listed, good := s.verifiers["api"], s.request(s.alice, "api")
	agent := listed.As(must(credential.Parse(s.alice.Credential())).Key)
	want(t, s.outcome(listed, good), "as alice.")
	want(t, s.outcome(agent, good), "verifier")
	want(t, s.outcome(s.verifiers["other"], s.request(s.alice, "other")), "among its verifiers")
	want(t, s.outcome(s.verifiers["mcp"], s.request(s.alice, "mcp")), "not one of this authority's for the verifier")
	want(t, s.outcome(listed, s.request(s.alice, "other")), "not for a URL of the verifier")
	want(t, s.outcome(listed, api.HandOutRequest{Connection: "hub", Token: good.Token}), "the call's proof")
	want(t, s.outcome(listed, api.HandOutRequest{Connection: "second", Token: good.Token, Proof: good.Proof}), api.ReasonConnection)
	want(t, s.outcome(listed, s.request(s.agentOf(s.lead, "bob", sdk.Request{}), "api")), api.ReasonConnection)
	if _, err := client.Call(t.Context(), s.verifiers["other"], api.LiveAccounts, api.Accounts{Connection: "hub"}); !api.AccessDenied.Is(err) {
		t.Errorf("an unlisted verifier asked about links: %v", err)
	}
	s.Revoke("assistant")
	want(t, s.outcome(listed, good), "revoked")
	s.pass(600)
	want(t, s.outcome(listed, good), "expired")
}

func TestLinkingStartsAndEndsUnderOneSignIn(t *testing.T) {
	s := newSite(t, habits{})
	alice, elsewhere, bob := s.signIn("alice"), s.signIn("alice"), s.signIn("bob")
	const foreign = "not started under your present sign-in"
	want(t, alice.open(bob.callback("bob")), foreign)
	want(t, alice.open(elsewhere.callback("bob")), foreign)
	want(t, alice.open(strings.Replace(alice.callback("bob"), "/hub/", "/second/", 1)), foreign)
	// Bob's code, under a state of Alice's.
	want(t, alice.open(strings.Split(bob.callback("bob"), "&")[0]+"&"+strings.Split(alice.callback("alice"), "&")[1]), "gave no token")
	want(t, alice.open(alice.callback("alice")+"&error=access_denied"), "did not allow the link")
	s.expect(api.ReasonConnection, 0)

	callback, late := alice.callback("alice"), alice.callback("bob")
	want(t, alice.open(callback), "Unlink")
	want(t, alice.open(callback), "is linked") // a double click; the provider is asked once
	want(t, answer(alice.PostForm(alice.page+"/hub/unlink", url.Values{})), "403 ")
	alice.open(alice.page + "/hub/unlink")
	bob.unlink()
	s.expect("as alice.", 0)
	s.pass(31 * 60)
	want(t, alice.open(late), "more than 30 minutes ago")
}

func TestProvidersDiffer(t *testing.T) {
	for name, c := range map[string]struct {
		habits
		outcome   string
		refreshes int
	}{
		"rotates":             {habits{life: 40}, "as alice.", 2},
		"keeps its token":     {habits{life: 40, reuses: true}, "as alice.", 2},
		"never expires":       {habits{noRefresh: true}, "as alice.", 0},
		"ends the grant":      {habits{life: 40, refusal: "invalid_grant"}, api.ReasonConnection, 1},
		"ends it with 200":    {habits{life: 40, refusal: "bad_refresh_token", status: 200}, api.ReasonConnection, 1},
		"doubts the client":   {habits{life: 40, refusal: "invalid_client", status: 401}, api.ReasonUnavailable, 2},
		"is down, and misled": {habits{life: 40, refusal: "invalid_grant", status: 503}, api.ReasonUnavailable, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.habits)
			s.signIn("alice").link("alice")
			s.expect("as alice.", 0)
			s.pass(41).expect(c.outcome, min(c.refreshes, 1))
			s.pass(41).expect(c.outcome, c.refreshes)
		})
	}
}

func TestAnOutageLosesNothing(t *testing.T) {
	s := newSite(t, habits{life: 40, refusal: "server_error", status: 500})
	s.signIn("alice").link("alice")
	s.pass(31).expect("as alice.", 1) // the old token has some life left
	s.pass(10).expect(api.ReasonUnavailable, 2)
	s.hub.behave(habits{life: 40})
	s.pass(3).expect("as alice.", 3)
}

// stall has the hub's next refresh wait at one of its hooks.
func (s *site) stall(with func(hook func()) habits) (reached <-chan struct{}, release func()) {
	entered, leave := make(chan struct{}), make(chan struct{})
	s.hub.behave(with(func() { s.hub.behave(habits{life: 40}); close(entered); <-leave }))
	release = sync.OnceFunc(func() { close(leave) })
	s.t.Cleanup(release)
	return entered, release
}

// hangUp asks for Alice's token, and gives up once the refresh has stalled.
func (s *site) hangUp(stalled <-chan struct{}) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() { <-stalled; cancel() }()
	_, _ = client.Call(ctx, s.verifiers["api"], api.HandOut, s.request(s.alice, "api"))
}

func afterRotating(hook func()) habits { return habits{life: 40, after: hook} }

func TestARefreshOutlivesItsRequestAndHoldsUpNoStop(t *testing.T) {
	s := newSite(t, habits{life: 40})
	s.signIn("alice").link("alice")
	stalled, release := s.pass(41).stall(afterRotating)
	s.hangUp(stalled)
	s.Lead("idle", "tools: [api/*]")
	s.Revoke("idle")
	release()
	s.expect("as alice.", 1)
}

func TestARefreshBringsNoUnlinkedTokenBack(t *testing.T) {
	s := newSite(t, habits{life: 40})
	alice := s.signIn("alice")
	alice.link("alice")
	stalled, release := s.pass(41).stall(afterRotating)
	s.hangUp(stalled)
	alice.unlink()
	s.expect(api.ReasonConnection, 1)
	alice.link("ally")
	release()
	s.another(s.settings, func() { s.expect("as ally.", 1) })
}

func TestASilentReplicasClaimRunsOut(t *testing.T) {
	s := newSite(t, habits{life: 40})
	s.signIn("alice").link("alice")
	stalled, _ := s.pass(41).stall(func(hook func()) habits { return habits{before: hook, refusal: "server_error"} })
	s.hangUp(stalled)
	s.pass(46).expect("as alice.", 1)
}

func TestRefusalsForceFewRefreshes(t *testing.T) {
	s := newSite(t, habits{life: 3600})
	s.signIn("alice").link("alice")
	refuse := func() {
		request := s.request(s.alice, "api")
		request.Refused = dpop.Hash([]byte(must(client.Call(t.Context(), s.verifiers["api"], api.HandOut, request)).AccessToken))
		want(t, s.outcome(s.verifiers["api"], request), "as alice.")
	}
	refuse()
	refuse()
	s.expect("as alice.", 1)
	s.pass(31)
	refuse()
	s.expect("as alice.", 2)
}

type toHandler struct{ http.Handler }

func (h toHandler) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return w.Result(), nil
}

// another has the verifier ask an authority with these settings, for a while.
func (s *site) another(settings issuer.Config, while func()) {
	server := must(issuer.Open(s.t.Context(), settings))
	defer server.Close()
	s.verifiers["api"].Transport = toHandler{server}
	while()
}

func TestResealKeepsLinksAndARestoreOrAnotherClientDoesNot(t *testing.T) {
	s := newSite(t, habits{})
	s.signIn("alice").link("alice")
	place, settings := datadir.Place{Dir: s.settings.DataDir, Secret: s.settings.Secret}, s.settings
	var backup bytes.Buffer
	must(place.Backup(t.Context(), &backup))

	settings.File = write(filepath.Dir(s.config), "moved.yaml", strings.Replace(string(must(os.ReadFile(s.config))), "/token", "/moved", 1))
	s.another(settings, func() { s.expect(api.ReasonConnection, 0) })

	settings.File, settings.Secret = s.config, []byte(rand.Text()+rand.Text())
	must(place.Reseal(t.Context(), settings.Secret, false))
	s.another(settings, func() { s.expect("as alice.", 0) })

	place.Dir = t.TempDir()
	must(place.Restore(t.Context(), &backup, nil))
	records, _, err := place.Open(t.Context())
	defer must(records, err).Close()
	if links := must(records.Read(t.Context()).LinkedAccounts("corp:alice")); len(links) != 0 {
		t.Error("a restore brought a link back")
	}
}
