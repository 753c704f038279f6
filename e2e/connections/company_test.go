package connections

import (
	"fmt"
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

const settings = `
providers:
  - name: corp
    issuer: CORP
    audience: mandat
    client_id: mandat
    leads: [assistant, hosts]
    permissions: [{everyone: true, grant: {tools: [api/*, mcp/*, stdio/*, other/*]}}]
sign_in: {lead: hosts, bearer: true}
connections:
  hub: &hub
    authorize_url: HUB/authorize?access_type=offline
    token_url: HUB/token
    client_id: app
    client_secret_file: hub.secret
    scopes: [repo, user]
    verifiers: [api, mcp, stdio]
  second: *hub
`

// A company has an identity provider, and a connection to a hub.
type company struct {
	t                       *testing.T
	hub                     *hub
	corp                    *idp.Provider
	corpURL, issuer, config string
}

func newCompany(t *testing.T, issuer string, with habits) *company {
	server, dir := httptest.NewUnstartedServer(nil), t.TempDir()
	c := &company{t: t, hub: newHub(t, with), corpURL: "http://" + server.Listener.Addr().String(), issuer: issuer}
	c.corp = idp.New(idp.Config{
		Issuer: c.corpURL, ClientID: "mandat", RedirectURI: issuer + "/sign-in/callback", People: []idp.Person{{Sub: "alice"}, {Sub: "bob"}},
	})
	server.Config.Handler = c.corp
	server.Start()
	t.Cleanup(server.Close)
	write(dir, "hub.secret", "\uFEFF"+secretMark+"client\r\n")
	c.config = write(dir, "mandat.yaml", strings.NewReplacer("CORP", c.corpURL, "HUB", c.hub.URL).Replace(settings))
	return c
}

func write(dir, name, text string) string {
	path := filepath.Join(dir, name)
	return must(path, os.WriteFile(path, []byte(text), 0o600))
}

func (c *company) agentOf(lead *sdk.Agent, sub string, request sdk.Request) *sdk.Agent {
	now := time.Now().Unix()
	token := c.corp.Sign("", map[string]any{"iss": c.corpURL, "aud": "mandat", "sub": sub, "iat": now, "exp": now + 3600})
	return must(lead.RootFor(c.t.Context(), token, request))
}

// A browser is one person's, and is signed in.
type browser struct {
	*http.Client
	page string
}

func (c *company) signIn(sub string) browser {
	c.corp.SignInAs(sub)
	b := browser{&http.Client{Jar: must(cookiejar.New(nil))}, c.issuer + api.ConnectionsPath}
	want(c.t, b.open(b.page), "Your connections")
	return b
}

func (b browser) open(url string) string { return answer(b.Get(url)) }

func answer(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(resp.StatusCode, " ", resp.Header, " ", body(resp))
}

func find(text, pattern string) string {
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		panic("no " + pattern + " in " + text)
	}
	return html.UnescapeString(found[1])
}

// callback starts to link an account at the hub, and returns where the hub sends the browser.
func (b browser) callback(account string) string {
	start := find(b.open(b.page), `href="([^"]*/authorize\?[^"]*)"`) + "&login=" + account
	resp := must(http.DefaultTransport.RoundTrip(must(http.NewRequest(http.MethodGet, start, http.NoBody))))
	defer resp.Body.Close()
	return resp.Header.Get("Location")
}

func (b browser) link(account string) string { return b.open(b.callback(account)) }

func (b browser) unlink() string {
	page := b.open(b.page)
	return answer(b.PostForm(b.page+"/hub/unlink", url.Values{
		"token": {find(page, `name="token" value="(\w+)"`)}, "account": {find(page+`name="account" value="none"`, `name="account" value="(\w+)"`)},
	}))
}

// want also holds every text that it sees to having none of the hub's secrets.
func want(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in: %.3000s", part, text)
		}
	}
	if at := strings.Index(text, secretMark); at >= 0 {
		t.Errorf("a secret got out: %.300s", text[max(at-200, 0):])
	}
}
