package issuer_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

const (
	caep = "https://schemas.openid.net/secevent/caep/event-type/"
	risc = "https://schemas.openid.net/secevent/risc/event-type/"
)

type claims = map[string]any

// signer is a provider or a transmitter.
type signer struct {
	*idp.Provider
	url string
}

func newSigner(t *testing.T) signer {
	server := httptest.NewUnstartedServer(nil)
	s := signer{url: "http://" + server.Listener.Addr().String()}
	s.Provider = idp.New(idp.Config{Issuer: s.url})
	server.Config.Handler = s
	server.Start()
	t.Cleanup(server.Close)
	return s
}

// company is an authority with two providers. The subjects of entra are made of oid,
// and its events come from a transmitter with an issuer, audience and keys of its own.
type company struct {
	t                        *testing.T
	corp, entra, transmitter signer
	signals                  http.Handler // on Postgres, another replica than the agents'
	lead                     *sdk.Agent
	operator                 *client.Client
	tool                     string
	// clock is the providers'. It starts in the past, and each token takes a second.
	clock time.Time
}

func inCompanies(t *testing.T, tests map[string]func(*company)) {
	c := company{corp: newSigner(t), entra: newSigner(t), transmitter: newSigner(t), clock: time.Now().Add(-time.Hour)}
	file := filepath.Join(t.TempDir(), "mandat.yaml")
	const rest = "audience: mandat, leads: [lead], permissions: [{group: staff, grant: {}}]"
	settings := fmt.Sprintf("version: 1\nproviders:\n- {name: corp, issuer: %q, %s}\n- {name: entra, issuer: %q, subject_claim: oid, %[2]s,\n"+
		"   signals: {issuer: %[4]q, audience: stream, jwks_uri: %[4]s/jwks}}\n", c.corp.url, rest, c.entra.url, c.transmitter.url)
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(t *testing.T, postgres string) {
		c := c.start(t, file, postgres)
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			t.Run(name, func(t *testing.T) {
				c.t = t
				tests[name](c)
			})
		}
	}
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); run(t, "") })
	t.Run("postgres", func(t *testing.T) { t.Parallel(); run(t, testenv.Database(t)) })
}

func (c company) start(t *testing.T, file, postgres string) *company {
	c.t = t
	var config issuer.Config
	a := mandattest.New(t, func(set *issuer.Config) {
		set.File, set.Postgres, set.Secret = file, postgres, make([]byte, 32)
		config = *set
	})
	target, err := url.Parse(a.URL)
	c.ok(err)
	c.signals = httputil.NewSingleHostReverseProxy(target)
	if postgres != "" {
		replica, err := issuer.Open(t.Context(), config)
		c.ok(err)
		t.Cleanup(func() { _ = replica.Close() })
		c.signals = replica
	}
	c.tool = a.Tool("files", func(v *verify.Verifier) http.Handler {
		return v.Guard(func(*http.Request) (verify.Call, error) { return verify.Call{Tool: "read"}, nil })(http.NotFoundHandler())
	})
	c.lead = a.Lead("lead", `{tools: {files/read: {}}}`)
	own, err := credential.Load(a.Operator)
	c.ok(err)
	c.operator, err = client.New(own.Issuer, own.Key, client.Options{})
	c.ok(err)
	return &c
}

func (c *company) ok(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// sign fills in the usual claims. A nil one is left out.
func (c *company) sign(by signer, typ string, sets ...claims) string {
	c.clock = c.clock.Add(time.Second)
	all := claims{"iss": by.url, "aud": "mandat", "iat": c.clock.Unix(), "jti": rand.Text()}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return by.Sign(typ, all)
}

func (c *company) userToken(by signer, who claims) string {
	return c.sign(by, "at+jwt", claims{"exp": time.Now().Add(time.Hour).Unix(), "groups": "staff"}, who)
}

func (c *company) logoutToken(by signer, who claims) string {
	return c.sign(by, "logout+jwt", claims{"events": claims{"http://schemas.openid.net/event/backchannel-logout": claims{}}}, who)
}

func (c *company) eventToken(eventType string, details, subject claims) string {
	return c.sign(c.corp, "secevent+jwt", claims{"events": claims{eventType: details}, "sub_id": subject})
}

func (c *company) issSub(sub string) claims {
	return claims{"format": "iss_sub", "iss": c.corp.url, "sub": sub}
}

func (c *company) root(by signer, who claims) *sdk.Agent {
	c.t.Helper()
	agent, err := c.lead.RootFor(c.t.Context(), c.userToken(by, who), sdk.Request{})
	c.ok(err)
	return agent
}

func (c *company) wantNoRoot(token, why string) {
	c.t.Helper()
	if _, err := c.lead.RootFor(c.t.Context(), token, sdk.Request{}); err == nil || !strings.Contains(err.Error(), why) {
		c.t.Errorf("got %v, want a refusal with %q", err, why)
	}
}

func (c *company) post(mediaType, body string, status int, text string) {
	c.t.Helper()
	r, w := httptest.NewRequest(http.MethodPost, "/v1/signals", strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", mediaType)
	c.signals.ServeHTTP(w, r)
	if w.Code != status || !strings.Contains(w.Body.String(), text) || w.Header().Get("Cache-Control") != "no-store" {
		c.t.Errorf("got %d %s %v, want %d with %q", w.Code, w.Body, w.Header(), status, text)
	}
}

func (c *company) logout(token string) {
	c.t.Helper()
	c.post("application/x-www-form-urlencoded", "logout_token="+token, http.StatusOK, "")
}

func (c *company) push(token string) {
	c.t.Helper()
	c.post("application/secevent+jwt", token, http.StatusAccepted, "")
}

// wantLive asks the authority, which must know as soon as a signal is answered.
func (c *company) wantLive(want bool, agents ...*sdk.Agent) {
	c.t.Helper()
	for i, agent := range agents {
		_, err := agent.Delegate(c.t.Context(), sdk.Request{})
		if (err == nil) != want || (err != nil && !strings.Contains(err.Error(), "revoked")) {
			c.t.Errorf("agent %d: got %v, want live: %v", i, err, want)
		}
	}
}

// recorded returns a subject's entries of a kind, or with no subject all, newest first.
func (c *company) recorded(kind event.Kind, subject string) (events []event.Event) {
	c.t.Helper()
	page, err := client.Call(c.t.Context(), c.operator, event.List, event.Query{Kind: kind, Subject: subject})
	c.ok(err)
	for _, entry := range page.Entries {
		events = append(events, entry.Event)
	}
	return events
}

func (c *company) revoke(subject string) api.Stop {
	c.t.Helper()
	stop, err := client.Call(c.t.Context(), c.operator, api.Revoke, api.StopRequest{Target: api.Target{Subject: subject}})
	c.ok(err)
	return stop
}

func (c *company) resume(subject string) {
	c.t.Helper()
	_, err := client.Call(c.t.Context(), c.operator, api.Resume, api.ResumeRequest{Target: api.Target{Subject: subject}})
	c.ok(err)
}
