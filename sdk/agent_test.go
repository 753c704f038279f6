package sdk_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

const readFiles = "{audience: [files], scope: [files:read]}"

// wire is an agent's network, on which the authority can be down.
type wire struct {
	down       atomic.Bool
	tokenCalls atomic.Int32
}

func (w *wire) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == "/token" {
		if w.tokenCalls.Add(1); w.down.Load() {
			return nil, io.ErrClosedPipe
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}

func wiredLead(t *testing.T) (a *mandattest.Authority, files string, lead *sdk.Agent, w *wire) {
	a, w = mandattest.New(t), new(wire)
	files = a.Tool("files", whoAmI)
	lead, err := sdk.Load(a.AddLead("lead", readFiles), sdk.WithTransport(w))
	if err != nil {
		t.Fatal(err)
	}
	return a, files, lead, w
}

func wantAnswer(t *testing.T, agent *sdk.Agent, url, want string) {
	t.Helper()
	if status, body := get(t, agent, url); !strings.Contains(body, want) {
		t.Errorf("got %d %s, want %s", status, body, want)
	}
}

func TestRenewal(t *testing.T) {
	a, files, lead, w := wiredLead(t)
	child := delegate(t, lead, sdk.Request{Name: "child"})
	callTogether := func(wantTokenCalls int32) {
		t.Helper()
		w.tokenCalls.Store(0)
		var calls sync.WaitGroup
		for range 16 {
			calls.Go(func() { wantAnswer(t, child, files, "child") })
		}
		if calls.Wait(); w.tokenCalls.Load() != wantTokenCalls {
			t.Errorf("%d requests for a token, want %d", w.tokenCalls.Load(), wantTokenCalls)
		}
	}
	callTogether(0)
	child.Age(250 * time.Second)
	callTogether(1)

	w.down.Store(true)
	child.Age(250 * time.Second)
	callTogether(4) // one renewal's attempts; the old token still works
	child.Age(time.Minute)
	_, err := child.Client().Get(files)
	if _, refused := errors.AsType[*sdk.Error](err); err == nil || refused {
		t.Errorf("an outage past the token's end: %v", err)
	}
	w.down.Store(false)
	callTogether(1)

	a.Revoke("child")
	wantAnswer(t, child, files, `"revoked"`)
	_, err = child.Client().Get(files)
	if e, _ := errors.AsType[*sdk.Error](err); e == nil || e.Reason != "revoked" {
		t.Errorf("after the stop: %v", err)
	}
}

func TestLeadTakesAFreshRootWhenItMust(t *testing.T) {
	a, files, lead, _ := wiredLead(t)
	root := func() string {
		held, err := lead.Delegation(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return held.ID
	}
	var children []*sdk.Agent
	for _, c := range []struct {
		age, ttl time.Duration // a root lasts 8h
		fresh    bool
	}{{0, 24 * time.Hour, false}, {3 * time.Hour, 6 * time.Hour, true}, {3 * time.Hour, 0, false}, {5 * time.Hour, 0, true}, {7 * time.Hour, 30 * time.Minute, false}} {
		before := root()
		lead.Age(c.age)
		children = append(children, delegate(t, lead, sdk.Request{Name: "child", TTL: c.ttl}))
		if fresh := root() != before; fresh != c.fresh {
			t.Errorf("%+v: fresh is %v", c, fresh)
		}
	}
	a.Revoke(root()) // the root alone, and not the lead
	children = append(children, delegate(t, lead, sdk.Request{Name: "child"}))
	wantAnswer(t, children[0], files, "child")

	if err := errors.Join(lead.Close(), lead.Close()); err != nil {
		t.Fatal(err)
	}
	for _, child := range children {
		wantAnswer(t, child, files, `"revoked"`)
	}
	if _, err := lead.Delegate(t.Context(), sdk.Request{}); !errors.Is(err, sdk.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestTokenStaysWithItsAudiences(t *testing.T) {
	var strangerCalls atomic.Int32
	redirect := func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusTemporaryRedirect)
	}
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strangerCalls.Add(1); r.Header.Get("Authorization")+r.Header.Get("DPoP") != "" {
			t.Error("a stranger got the token or a proof")
		}
		redirect(w, r)
	}))
	defer stranger.Close()
	a := mandattest.New(t)
	files := a.Tool("files", func(v *verify.Verifier) http.Handler {
		mux := http.NewServeMux()
		mux.HandleFunc("/go", redirect)
		mux.Handle("/echo", v.RequireTier(grant.Read, "files:read")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })))
		return mux
	}, func(c *verify.Config) { c.RequireBodyHash = true })
	other := a.Tool("other", func(*verify.Verifier) http.Handler { return http.HandlerFunc(redirect) })
	client := a.Lead("lead", "{audience: [files, other], scope: [files:read]}").Client()

	for url, want := range map[string]string{
		other + "/?to=" + files + "/echo":                            "invalid_token", // one tool must not spend the agent's rights at another
		files + "/go?to=/echo":                                       "the body",
		files + "/go?to=" + stranger.URL + "/?to=" + files + "/echo": "invalid_token",
	} {
		resp, err := client.Post(url, "text/plain", strings.NewReader("the body"))
		if err != nil {
			t.Fatal(err)
		}
		if body, _ := io.ReadAll(resp.Body); !strings.Contains(string(body), want) {
			t.Errorf("%s: %s", url, body)
		}
	}
	for _, url := range []string{stranger.URL, a.URL + "/healthz"} {
		_, err := client.Get(url)
		if e, _ := errors.AsType[*sdk.Error](err); e == nil || e.Code != "invalid_target" {
			t.Errorf("%s: %v", url, err)
		}
	}
	if strangerCalls.Load() != 1 {
		t.Errorf("the stranger got %d requests, want the redirect alone", strangerCalls.Load())
	}
}

func TestABodyOfAnotherLengthIsNotSent(t *testing.T) {
	_, files, lead, _ := wiredLead(t)
	for _, length := range []int64{3, 5} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, files, strings.NewReader("1000"))
		req.ContentLength = length
		if resp, err := lead.Client().Do(req); err == nil {
			t.Errorf("4 bytes were sent as %d: %s", length, resp.Status)
			_ = resp.Body.Close()
		}
	}
}

func TestConsentAndHandover(t *testing.T) {
	a, files, lead, _ := wiredLead(t)
	key := did.NewKey()
	consent, err := sdk.Consent(key, a.URL+"/", lead.DID())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := delegate(t, lead, sdk.Request{}).DelegateTo(t.Context(), consent, sdk.Request{}); err == nil {
		t.Error("another parent used the consent")
	}
	sent, err := lead.DelegateTo(t.Context(), consent+"\r\n", sdk.Request{Name: "remote"})
	var received sdk.Handover
	text, _ := json.Marshal(sent)
	if err := errors.Join(err, json.Unmarshal(text, &received)); err != nil {
		t.Fatal(err)
	}
	for _, spent := range []string{consent, " "} {
		if _, err := lead.DelegateTo(t.Context(), spent, sdk.Request{}); err == nil {
			t.Error("delegated without a fresh consent")
		}
	}
	if _, err := sdk.Accept(did.NewKey(), received); err == nil {
		t.Error("another key accepted the handover")
	}
	child, err := sdk.Accept(key, received)
	path := filepath.Join(t.TempDir(), "child.json")
	if err != nil || child.Save(path) != nil {
		t.Fatal(err)
	}
	t.Setenv("MANDAT_CREDENTIAL", path)
	if child, err = sdk.Load(""); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, child, files, "remote")
	if shown := fmt.Sprintf("%v %+v", child, child); strings.Contains(shown, sent.RefreshToken) {
		t.Error("printing an agent shows its refresh token")
	}
}

func TestPlainHTTPIssuerOffLoopback(t *testing.T) {
	text := credential.Credential{Issuer: "http://mandat.example", Key: did.NewKey()}.Marshal()
	if _, err := sdk.Parse(text); err == nil || !strings.Contains(err.Error(), "plain HTTP") {
		t.Errorf("by default: %v", err)
	}
	if _, err := sdk.Parse(text, sdk.AllowHTTP()); err != nil {
		t.Errorf("when allowed: %v", err)
	}
}

// TestFanOut has sub-agents come, call and go at once. MANDAT_TEST_FANOUT=10000
// tries the default limits, and leaves all but a few of them live.
func TestFanOut(t *testing.T) {
	size := 64
	_, _ = fmt.Sscan(os.Getenv("MANDAT_TEST_FANOUT"), &size)
	a := mandattest.New(t)
	files, lead := a.Tool("files", whoAmI), a.Lead("lead", readFiles)
	children := make([]*sdk.Agent, size)
	var workers sync.WaitGroup
	const atOnce = 64
	for worker := range atOnce {
		workers.Go(func() {
			for i := worker; i < size; i += atOnce {
				name := fmt.Sprint("child", i)
				child, err := lead.Delegate(t.Context(), sdk.Request{Name: name})
				if err == nil {
					children[i] = child
					wantAnswer(t, child, files, name)
				}
				if err == nil && i < atOnce/2 {
					err = child.Close()
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	if workers.Wait(); t.Failed() {
		return
	}
	a.Revoke("lead")
	for _, child := range children[atOnce/2:] {
		wantAnswer(t, child, files, `"revoked"`)
	}
}
