package console

import (
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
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

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

const corpUsers = `    leads: [boss]
    permissions: [{group: staff, grant: {tools: ["pay/*"]}}]
`

const corpSettings = `
  - name: corp
    issuer: %s
    audience: mandat
    client_id: mandat
    client_secret_file: corp.secret
` + corpUsers + `    operators:
      - {group: sre, roles: [on-call]}
      - {group: finance, roles: [approver]}
      - {group: root, roles: [admin]}
`

// company is a site whose people sign in at the provider "corp".
type company struct {
	*site
	corp   *accounts
	config issuer.Config
	ahead  atomic.Int64 // of the authority's clock
}

// accounts is a provider whose answers a test can add to.
type accounts struct {
	*idp.Provider
	url string
	// more has members by path. The provider itself has nothing at /userinfo.
	more atomic.Pointer[map[string]map[string]any]
}

// corpKey spares each test the making of one.
var corpKey = sync.OnceValue(idp.NewKey)

func newAccounts(t testing.TB, key *rsa.PrivateKey, secret, redirectURI string) *accounts {
	server := httptest.NewUnstartedServer(nil)
	a := &accounts{url: "http://" + server.Listener.Addr().String()}
	a.Provider = idp.New(idp.Config{Issuer: a.url, Key: key, ClientID: "mandat", ClientSecret: secret, RedirectURI: redirectURI, People: []idp.Person{
		{Sub: "ann", Name: "Ann" + markup}, {Sub: "bob", Name: "Bob"}, {Sub: "sam", Name: "Sam", Groups: []string{"sre"}}, {Sub: "ruth", Groups: []string{"root"}},
		{Sub: "fay", Groups: []string{"finance"}}, {Sub: "finn", Groups: []string{"finance"}},
	}})
	a.add(nil)
	server.Config.Handler = a
	server.Start()
	t.Cleanup(server.Close)
	return a
}

const discovery = "/.well-known/openid-configuration"

func (a *accounts) add(more map[string]map[string]any) { a.more.Store(&more) }

func (a *accounts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	more := (*a.more.Load())[r.URL.Path]
	if more == nil {
		a.Provider.ServeHTTP(w, r)
		return
	}
	own, members := httptest.NewRecorder(), map[string]any{}
	a.Provider.ServeHTTP(own, r)
	_ = json.Unmarshal(own.Body.Bytes(), &members)
	maps.Copy(members, more)
	w.Header().Set("Content-Type", "application/json")
	must(0, json.NewEncoder(w).Encode(members))
}

func newCompany(t testing.TB, configure ...func(*issuer.Config)) *company {
	return companyAt(t, func(*issuer.Config) {}, configure)
}

// companyAt lets place choose the authority's URL, which the provider must know.
func companyAt(t testing.TB, place func(*issuer.Config), configure []func(*issuer.Config)) *company {
	c := &company{}
	c.site = newSite(t, func(config *issuer.Config) {
		place(config)
		c.corp = newAccounts(t, corpKey(), "s3cret/+", config.URL+"/sign-in/callback")
		config.File = settingsFile(t, fmt.Sprintf(corpSettings, c.corp.url))
		config.Now = func() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }
		for _, change := range configure {
			change(config)
		}
		c.config = *config
	})
	return c
}

func settingsFile(t testing.TB, providers string) string {
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "corp.secret"), []byte("\ufeffs3cret/+\r\n"), 0o600))
	must(0, os.WriteFile(filepath.Join(dir, "mandat.yaml"), []byte("version: 1\nproviders:"+providers), 0o600))
	return filepath.Join(dir, "mandat.yaml")
}

// also adds to the end of the settings. Its leads and permissions replace the usual ones.
func also(t testing.TB, settings func(issuerURL string) string) func(*issuer.Config) {
	return func(c *issuer.Config) {
		_, providers, _ := strings.Cut(string(must(os.ReadFile(c.File))), "providers:")
		more := settings(c.URL)
		if strings.Contains(more, "\n    permissions:") && !strings.Contains(more, "- name:") {
			providers = strings.Replace(providers, corpUsers, "", 1)
		}
		c.File = settingsFile(t, providers+more)
	}
}

// agentFor returns a root of the lead boss that acts for a person.
func (c *company) agentFor(sub, name string) *sdk.Agent {
	return must(c.lead.RootFor(c.t.Context(), c.tokenOf(sub), sdk.Request{Name: name}))
}

func (c *company) tokenOf(sub string) string {
	now := c.config.Now().Unix()
	return c.corp.Sign("JWT", map[string]any{"iss": c.corp.url, "aud": "mandat", "sub": sub, "groups": []string{"staff"}, "iat": now, "exp": now + 3600})
}

// person returns a new browser that is signed in.
func (c *company) person(sub string) *visitor {
	c.t.Helper()
	v := c.stranger()
	v.token = v.open(c.answer(v, sub, "")).is(http.StatusOK).find(`name="token" value="(\w+)"`)
	return v
}

// answer begins a sign-in, and returns the callback that the provider would send the browser to.
func (c *company) answer(v *visitor, sub, to string) string {
	c.t.Helper()
	return v.next(v.next(c.URL+"/sign-in?provider=corp&to="+url.QueryEscape(to)) + "&login_hint=" + sub)
}

func (v *visitor) open(url string) reply {
	return v.do(must(http.NewRequest(http.MethodGet, url, nil)))
}

// next returns where a URL redirects to.
func (v *visitor) next(url string) string {
	v.t.Helper()
	v.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	defer func() { v.CheckRedirect = nil }()
	return v.open(url).is(http.StatusSeeOther).Header.Get("Location")
}

// with returns a URL with other values in its query. An empty one removes the name.
func with(address string, fields ...string) string {
	u := must(url.Parse(address))
	query := u.Query()
	for ; len(fields) > 0; fields = fields[2:] {
		if query.Set(fields[0], fields[1]); fields[1] == "" {
			query.Del(fields[0])
		}
	}
	u.RawQuery = query.Encode()
	return u.String()
}
