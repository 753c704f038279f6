package console

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"html"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
)

// These audiences and redirects are only ever compared. Nothing connects to them.
const (
	filesURL = "https://files.example"
	mailURL  = "https://mail.example"
	loopback = "http://localhost:4711/callback"

	appSettings = `{lead: assistants, bearer: true, redirect_uris: ["https://host.example/callback?tenant=1", "cursor://app/callback"]}`
	appCeiling  = `
scope: [files:read, files:write, admin]
ttl: 8h
tools:
  files/*: {}
  files/delete: {args: {path: {path_under: [/tmp]}}}
  files/secret: {cases: []}
  mail/send: {}`
)

// appSite is an authority with sign-in, and its provider. Requests go to its replicas in turn.
type appSite struct {
	t     *testing.T
	url   string
	admin *client.Client
	idp   *idp.Provider
	ahead atomic.Int64 // of the real clock

	provider string // the idp's URL
}

// newAppSite starts a replica for each function, or else one. The verifier files accepts bearers, and mail does not.
func newAppSite(t *testing.T, signIn string, replicas ...func(*issuer.Config)) *appSite {
	t.Helper()
	front, provider := httptest.NewUnstartedServer(nil), httptest.NewUnstartedServer(nil)
	c, dir := &appSite{t: t, url: "http://" + front.Listener.Addr().String()}, t.TempDir()
	c.idp = idp.New(idp.Config{
		Issuer: "http://" + provider.Listener.Addr().String(), Key: corpKey(), ClientID: "mandat", RedirectURI: c.url + "/sign-in/callback",
		People: []idp.Person{{Sub: "alice", Name: "Alice", Groups: []string{"staff"}}, {Sub: "bob", Groups: []string{"staff"}}, {Sub: "guest"}},
	})
	c.idp.SignInAs("alice")
	provider.Config.Handler = c.idp
	provider.Start()
	t.Cleanup(provider.Close)
	c.provider = provider.URL
	must(0, os.WriteFile(filepath.Join(dir, "mandat.yaml"), fmt.Appendf(nil, `
version: 1
sign_in: %s
providers:
  - name: corp
    issuer: %s
    audience: mandat
    client_id: mandat
    leads: [assistants]
    permissions: [{group: staff, grant: {scope: [files:read, files:write]}}]`, signIn, provider.URL), 0o600))

	var servers []*issuer.Server
	for i := range max(len(replicas), 1) {
		config := issuer.Config{
			URL: c.url, DataDir: dir, File: filepath.Join(dir, "mandat.yaml"), Now: c.now,
			Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		}
		if i < len(replicas) {
			replicas[i](&config)
		}
		server := must(issuer.Open(t.Context(), config))
		t.Cleanup(func() { must(0, server.Close()) })
		servers = append(servers, server)
	}
	var turn atomic.Int64
	front.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		servers[int(turn.Add(1))%len(servers)].ServeHTTP(w, r)
	})
	front.Start()
	t.Cleanup(front.Close)

	c.admin = must(client.New(c.url, must(credential.Load(filepath.Join(dir, "operator.json"))).Key, client.Options{Now: c.now}))
	c.enrol(api.Enrolment{Kind: api.Verifier, Name: "files", DID: did.NewKey().DID(), Audience: filesURL, AcceptBearer: true})
	c.enrol(api.Enrolment{Kind: api.Verifier, Name: "mail", DID: did.NewKey().DID(), Audience: mailURL})
	c.setCeiling(appCeiling)
	return c
}

func (c *appSite) now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

func (c *appSite) enrol(e api.Enrolment) { must(client.Call(c.t.Context(), c.admin, api.Enrol, e)) }

func (c *appSite) setCeiling(ceiling string) {
	lead := api.Enrolment{Kind: api.Lead, Name: "assistants", SignIn: true, Grant: must(must(grant.Parse([]byte(ceiling))).MarshalJSON())}
	must(client.Call(c.t.Context(), c.admin, api.Apply, api.Roster{Parties: []api.Enrolment{lead}}))
}

func (c *appSite) mandates() (all []*event.Mandate) {
	for _, entry := range must(client.Call(c.t.Context(), c.admin, event.List, event.Query{Kind: event.KindMandate})).Entries {
		all = append(all, entry.Event.Mandate)
	}
	return all
}

func (c *appSite) auditPasses() {
	var export bytes.Buffer
	for _, line := range must(client.Call(c.t.Context(), c.admin, event.Export, event.ExportQuery{})).Lines {
		export.Write(append(audit.ASCII(must(json.Marshal(line))), '\n'))
	}
	if report, err := audit.Verify(c.t.Context(), &export, audit.Options{}); err != nil || len(report.Problems) > 0 || report.Hops == 0 {
		c.t.Errorf("audit verify: %+v, %v", report, err)
	}
}

// oauthReply is what the token and registration endpoints answer.
type oauthReply struct {
	api.TokenReply
	ID        string   `json:"client_id"`
	Secret    string   `json:"client_secret"`
	Method    string   `json:"token_endpoint_auth_method"`
	Redirects []string `json:"redirect_uris"`
	Error     string   `json:"error"`
	Message   string   `json:"message"`
}

func (r oauthReply) is(t *testing.T, code, text string) oauthReply {
	t.Helper()
	if r.Error != code || !strings.Contains(r.Message, text) {
		t.Fatalf("the answer is %q (%s), want %q (%s)", r.Error, r.Message, code, text)
	}
	return r
}

func (c *appSite) send(path, mediaType, body string, prepare func(*http.Request)) (r oauthReply) {
	request := must(http.NewRequest(http.MethodPost, c.url+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", mediaType)
	prepare(request)
	resp := must(http.DefaultClient.Do(request))
	defer resp.Body.Close()
	must(0, json.Unmarshal(must(io.ReadAll(resp.Body)), &r))
	return r
}

func (c *appSite) register(metadata string) oauthReply {
	return c.send("/register", "application/json", metadata, func(*http.Request) {})
}

var noKey did.Key

// token posts a form, with a proof if there is a key.
func (c *appSite) token(form url.Values, key did.Key) oauthReply {
	return c.send(api.TokenPath, "application/x-www-form-urlencoded", form.Encode(), func(r *http.Request) {
		if !key.DID().IsZero() {
			r.Header.Set("DPoP", must(dpop.NewProver(key).Prove(dpop.Request{Method: r.Method, URL: r.URL.String()}, c.now())))
		}
	})
}

// noise returns text that does not compress.
func noise(length int) (text string) {
	for len(text) < length {
		text += rand.Text()
	}
	return text
}

// changed returns a form with NAME=VALUE set, or without NAME if the value is empty.
func changed(form url.Values, changes ...string) url.Values {
	form = maps.Clone(form)
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		if form.Set(name, value); value == "" {
			form.Del(name)
		}
	}
	return form
}

// attempt is one sign-in of an app, in a browser without scripts that goes nowhere but to the site.
type attempt struct {
	*appSite
	browser  *visitor
	query    url.Values
	verifier string
}

// newAttempt registers an app as an MCP host does, unless a change names one.
func (c *appSite) newAttempt(changes ...string) *attempt {
	a := &attempt{appSite: c, verifier: oauth2.GenerateVerifier()}
	a.browser = &visitor{t: c.t, Client: &http.Client{Jar: must(cookiejar.New(nil)), CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if r.URL.Hostname() != "127.0.0.1" {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
	a.query = changed(url.Values{
		"client_id":     {c.register(`{"client_name":"Editor","redirect_uris":["http://localhost:1/callback"]}`).is(c.t, "", "").ID},
		"response_type": {"code"}, "redirect_uri": {loopback}, "state": {rand.Text()}, "resource": {filesURL + "/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(a.verifier)}, "code_challenge_method": {"S256"},
	}, changes...)
	return a
}

func (a *attempt) link() string { return a.url + "/authorize?" + a.query.Encode() }

func (a *attempt) open() reply { return a.browser.get(a.link()) }

var chosen = regexp.MustCompile(`name="(token|ticket|mandate)" value="(\w+)"|name="(tool|scope)" value="([^"]*)" checked|<select name="(\w+)".*?<option value="(\w+)" selected`)

// answer sends a page's form as it stands, but for the changes.
func (a *attempt) answer(page reply, changes ...string) reply {
	a.t.Helper()
	form := url.Values{"answer": {"allow"}}
	for _, m := range chosen.FindAllStringSubmatch(page.html, -1) {
		form.Add(m[1]+m[3]+m[5], html.UnescapeString(m[2]+m[4]+m[6]))
	}
	r := must(http.NewRequest(http.MethodPost, page.Request.URL.String(), strings.NewReader(changed(form, changes...).Encode())))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return a.browser.do(r)
}

// heard returns what a URL tells the app, having checked what the app would.
func (a *attempt) heard(location string) url.Values {
	a.t.Helper()
	query := must(url.Parse(location)).Query()
	if !strings.HasPrefix(location, cmp.Or(a.query.Get("redirect_uri"), "http://localhost:1/callback")) || query.Get("iss") != a.url || query.Get("state") != a.query.Get("state") {
		a.t.Fatalf("the browser goes to %s", location)
	}
	return query
}

func (a *attempt) back(page reply) url.Values {
	a.t.Helper()
	return a.heard(html.UnescapeString(page.find(`id="back" class="button" href="([^"]*)"`)))
}

func (a *attempt) codeIn(r reply) string {
	a.t.Helper()
	return a.heard(r.is(http.StatusSeeOther).Header.Get("Location")).Get("code")
}

func (a *attempt) allow(changes ...string) string {
	a.t.Helper()
	return a.codeIn(a.answer(a.open().is(http.StatusOK), changes...))
}

func (a *attempt) redemption(code string) url.Values {
	return url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {a.verifier},
		"client_id": a.query["client_id"], "redirect_uri": a.query["redirect_uri"], "resource": a.query["resource"],
	}
}

func (a *attempt) redeem(code string, key did.Key, changes ...string) oauthReply {
	return a.token(changed(a.redemption(code), changes...), key)
}

func (a *attempt) refresh(r oauthReply, key did.Key) oauthReply {
	return a.token(url.Values{"grant_type": {"refresh_token"}, "refresh_token": {r.RefreshToken}, "client_id": a.query["client_id"]}, key)
}

// held returns the grant of a reply's delegation, as the authority has it.
func (c *appSite) held(r oauthReply) (g grant.Grant) {
	c.t.Helper()
	chain := must(client.Call(c.t.Context(), c.admin, api.Inspect, api.Target{Name: r.is(c.t, "", "").Delegation})).Chain
	must(0, g.UnmarshalJSON(chain[1].Grant))
	return g
}
