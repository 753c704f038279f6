package e2etest

import (
	"crypto/rand"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/wire/api"
)

// BearerConfig starts a provider at which alice is signed in. It returns the --config of an
// authority at a URL that gives her bearers, with all that the lead "hosts" has.
func BearerConfig(t testing.TB, issuer string) (path string) {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	provider := idp.New(idp.Config{
		Issuer: "http://" + server.Listener.Addr().String(), ClientID: "mandat", RedirectURI: issuer + "/sign-in/callback",
		People: []idp.Person{{Sub: "alice", Groups: []string{"staff"}}},
	})
	provider.SignInAs("alice")
	server.Config.Handler = provider
	server.Start()
	t.Cleanup(server.Close)
	path = filepath.Join(t.TempDir(), "mandat.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `
version: 1
sign_in: {lead: hosts, bearer: true}
providers:
  - {name: corp, issuer: %q, audience: mandat, client_id: mandat, leads: [hosts], permissions: [{group: staff, grant: {}}]}`, server.URL), 0o600))
	return path
}

// ServeBearers is [Serve] with a [BearerConfig].
func ServeBearers(t testing.TB, flags ...string) *Authority {
	t.Helper()
	a := newAuthority(t, Today(t))
	a.serve(append([]string{"--config", BearerConfig(t, a.URL)}, flags...))
	return a
}

// A Host holds no key, and has signed in for a bearer.
type Host struct {
	api.TokenReply
	ID string // its client_id
	// Client reaches the authority.
	Client *http.Client

	t      testing.TB
	issuer string
}

// hostRedirect is only ever compared. Nothing connects to it.
const hostRedirect = "http://localhost:4711/callback"

var chosenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"|name="(\w+)" value="([^"]*)" checked|<select name="(\w+)".*?<option value="(\w+)" selected`)

// Allow returns the form that allows what a consent page offers.
func Allow(page string) url.Values {
	answer := url.Values{"answer": {"allow"}}
	for _, m := range chosenField.FindAllStringSubmatch(page, -1) {
		answer.Add(m[1]+m[3]+m[5], html.UnescapeString(m[2]+m[4]+m[6]))
	}
	return answer
}

// NewHost registers, and allows what the consent page offers for a resource. The transport may be nil.
func NewHost(t testing.TB, issuer, resource string, transport http.RoundTripper) *Host {
	t.Helper()
	jar, err := cookiejar.New(nil)
	must(t, err)
	h := &Host{t: t, issuer: issuer, Client: &http.Client{Transport: transport, Jar: jar, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(r.URL.String(), hostRedirect) {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
	var app struct {
		ID string `json:"client_id"`
	}
	registration := `{"redirect_uris":["` + hostRedirect + `"],"token_endpoint_auth_method":"none"}`
	_, text := h.read(h.Client.Post(issuer+"/register", "application/json", strings.NewReader(registration)))
	must(t, json.Unmarshal([]byte(text), &app))
	h.ID = app.ID

	verifier := oauth2.GenerateVerifier()
	resp, page := h.read(h.Client.Get(issuer + "/authorize?" + url.Values{
		"client_id": {h.ID}, "response_type": {"code"}, "redirect_uri": {hostRedirect}, "state": {rand.Text()}, "resource": {resource},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}.Encode()))
	resp, text = h.read(h.Client.PostForm(resp.Request.URL.String(), Allow(page)))
	back, err := resp.Location()
	if err != nil {
		t.Fatalf("the consent was answered with %s:\n%s\nafter:\n%s", resp.Status, text, page)
	}
	refused := h.token(url.Values{"grant_type": {"authorization_code"}, "code": back.Query()["code"], "code_verifier": {verifier}, "redirect_uri": {hostRedirect}})
	if refused != "" {
		t.Fatal(refused)
	}
	return h
}

// Refresh replaces the host's tokens, or returns the refusal.
func (h *Host) Refresh() (refusal string) {
	return h.token(url.Values{"grant_type": {"refresh_token"}, "refresh_token": {h.RefreshToken}})
}

func (h *Host) token(form url.Values) (refusal string) {
	status, text := h.Post(api.TokenPath, form)
	if status != http.StatusOK {
		return text
	}
	h.TokenReply = api.TokenReply{}
	must(h.t, json.Unmarshal([]byte(text), &h.TokenReply))
	return ""
}

// Post sends the authority a form with the host's client_id, and no proof.
func (h *Host) Post(path string, form url.Values) (status int, body string) {
	form.Set("client_id", h.ID)
	resp, body := h.read(h.Client.PostForm(h.issuer+path, form))
	return resp.StatusCode, body
}

// read returns a copy of the response, whose body it has read and closed.
func (h *Host) read(resp *http.Response, err error) (http.Response, string) {
	h.t.Helper()
	must(h.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(h.t, err)
	return *resp, string(body)
}

// AsBearer sends a GET with a token under the Bearer scheme, and returns the [Outcome].
func AsBearer(token, url string) string {
	req, err := http.NewRequest(http.MethodGet, url, http.NoBody)
	if err != nil {
		return err.Error()
	}
	req.Header.Set("Authorization", "Bearer "+token)
	return outcome(http.DefaultClient.Do(req))
}
