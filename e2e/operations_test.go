package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

func writeSecret(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func idleUpstream(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	return server.URL
}

// serveAt starts an authority, and returns once it is ready.
func serveAt(t *testing.T, addr string, flags ...string) *testenv.Process {
	t.Helper()
	p := testenv.Start(t, e2etest.Command(t, append([]string{"serve", "--listen", addr}, flags...)...))
	testenv.Eventually(t, "the authority to be ready", func() bool { return statusOf("http://"+addr+"/readyz", "") == http.StatusOK })
	return p
}

func statusOf(url, token string) int {
	request, _ := http.NewRequest(http.MethodGet, url, http.NoBody)
	request.Header.Set("Authorization", "DPoP "+token)
	resp, err := http.DefaultClient.Do(request)
	if err != nil || resp.Body.Close() != nil {
		return 0
	}
	return resp.StatusCode
}

func subAgent(t *testing.T, parent *sdk.Agent, name string) *sdk.Agent {
	t.Helper()
	child, err := parent.Delegate(t.Context(), sdk.Request{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	return child
}

func wantCall(t *testing.T, who string, agent *sdk.Agent, url, want string) {
	t.Helper()
	if got := e2etest.Outcome(agent, url); got != want {
		t.Errorf("%s: %s, want %s", who, got, want)
	}
}

// twoReplicas returns an authority whose URL takes turns between two processes.
func twoReplicas(t *testing.T) *e2etest.Authority {
	var addrs [2]string
	var turn atomic.Uint32
	balancer := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", addrs[turn.Add(1)%2] },
		ModifyResponse: func(resp *http.Response) error {
			if resp.Request.URL.Path == api.Sync.Path { // so that a token can overtake a lease
				time.Sleep(300 * time.Millisecond)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(balancer.Close)
	flags := []string{
		"--postgres", testenv.Database(t), "--secret-file", writeSecret(t), "--lease", "6s", "--url", "http://" + balancer.Listener.Addr().String(),
	}
	first := e2etest.Serve(t, flags...)
	addrs = [2]string{first.Link.Addr, testenv.FreeAddr(t)}
	serveAt(t, addrs[1], flags...)
	balancer.Start()
	return first
}

func TestRotationFailsNoCall(t *testing.T) {
	t.Parallel()
	a, upstream := twoReplicas(t), idleUpstream(t)
	urls := []string{a.Gateway("one", "--http", upstream).URL, a.Gateway("two", "--http", upstream).URL}
	lead := a.Lead("lead", "tools: [one/*, two/*, host/*]")
	steady, unseen, guarded, parent := subAgent(t, lead, "steady"), subAgent(t, lead, "unseen"), subAgent(t, lead, "guarded"), subAgent(t, lead, "parent")

	// Unknown key ids use up each gateway's allowance for fetching keys.
	stranger := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"EdDSA","typ":"at+jwt","kid":"unknown"}`)) + ".e30." +
		base64.RawURLEncoding.EncodeToString(make([]byte, 64))
	var calling sync.WaitGroup
	var done atomic.Bool
	var calls atomic.Int32
	for _, url := range urls {
		calling.Go(func() {
			for last := false; !last; calls.Add(2) {
				last = done.Load()
				statusOf(url, stranger)
				fresh, err := lead.Delegate(t.Context(), sdk.Request{})
				if err != nil {
					t.Error(err)
					return
				}
				wantCall(t, "a new token", fresh, url, e2etest.Admitted)
				wantCall(t, "an old token", steady, url, e2etest.Admitted)
			}
		})
	}
	a.Run("key", "rotate")
	done.Store(true)
	calling.Wait()
	t.Logf("%d calls during the rotation", calls.Load())

	leaked, _ := steady.Token(t.Context())
	a.Run("key", "rotate", "--compromised")
	wantCall(t, "a token that the gateway has seen", steady, urls[0], e2etest.Admitted)
	wantCall(t, "one that it has not", unseen, urls[1], e2etest.Admitted)
	wantCall(t, "a child of one", subAgent(t, parent, "child"), urls[1], e2etest.Admitted)
	if _, err := guarded.Check(t.Context(), sdk.Call{Tool: "read"}); err != nil {
		t.Errorf("a check at the authority: %v", err)
	}
	if now, _ := steady.Token(t.Context()); now == leaked {
		t.Error("a token under the revoked key is still in use")
	}
}

func TestRestoreBringsNoStoppedChainBack(t *testing.T) {
	for name, flagsOf := range map[string]func(*testing.T) (from, to []string){
		"SQLite": func(*testing.T) (from, to []string) { return nil, nil },
		"SQLite to Postgres": func(t *testing.T) (from, to []string) {
			return nil, []string{"--postgres", testenv.Database(t)}
		},
		"Postgres": func(t *testing.T) (from, to []string) {
			server := testenv.Postgres(t)
			return []string{"--postgres", server.URL}, []string{"--postgres", server.NewDatabase(t)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := flagsOf(t)
			testRestore(t, from, to)
		})
	}
}

func testRestore(t *testing.T, from, to []string) {
	secret, file := writeSecret(t), filepath.Join(t.TempDir(), "backup")
	a := e2etest.Serve(t, append(from, "--secret-file", secret, "--lease", "3s")...)
	gateway := a.Gateway("files", "--http", idleUpstream(t))
	lead := a.Lead("lead", "tools: [files/*]")
	stopped, other := subAgent(t, lead, "stopped"), subAgent(t, lead, "other")
	a.Run(append([]string{"backup", file, "--data", a.Dir}, from...)...)
	later := subAgent(t, lead, "later")
	wantCall(t, "before the stop", stopped, gateway.URL, e2etest.Admitted)
	credential := stopped.Credential()
	a.Revoke("stopped")
	// The gateway will take no lease under the key that the backup holds.
	a.Run("key", "rotate", "--compromised")
	a.Kill()

	to = append(to, "--secret-file", secret, "--data", t.TempDir())
	a.Run(append([]string{"restore", file}, to...)...)
	serveAt(t, a.Addr, append(to, "--url", a.URL, "--lease", "3s")...)
	if _, err := lead.Root(t.Context(), sdk.Request{}); err == nil {
		t.Error("a root was issued before the resume")
	}
	a.Run("resume", "--all")
	fresh := subAgent(t, lead, "fresh")
	testenv.Eventually(t, "the gateway to admit a new chain", func() bool { return e2etest.Outcome(fresh, gateway.URL) == e2etest.Admitted })

	reloaded, err := sdk.Parse(credential)
	if err != nil {
		t.Fatal(err)
	}
	for who, agent := range map[string]*sdk.Agent{"stopped": stopped, "its credential": reloaded, "other": other, "later": later} {
		if _, err := agent.Delegate(t.Context(), sdk.Request{}); err == nil || e2etest.Outcome(agent, gateway.URL) == e2etest.Admitted {
			t.Errorf("%s can still act", who)
		}
	}
	record := filepath.Join(t.TempDir(), "record.jsonl")
	if err := os.WriteFile(record, []byte(a.Run("audit", "export")), 0o600); err != nil {
		t.Fatal(err)
	}
	a.Run("audit", "verify", record)
}
