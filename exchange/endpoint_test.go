package exchange_test

import (
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk/mandattest"
)

const (
	filesURL = "https://files.example/api"
	mailURL  = "https://mail.example"
	formType = "application/x-www-form-urlencoded"
)

// endpoint speaks raw HTTP to an authority whose lead holds files and mail, but
// not billing.
type endpoint struct {
	*mandattest.Authority
	t           *testing.T
	lead, files did.Key
	// The clock stands still, but for a step that each reading adds.
	clock, step atomic.Int64
}

func newEndpoint(t *testing.T, configure ...func(*issuer.Config)) *endpoint {
	e := &endpoint{t: t}
	e.clock.Store(int64(time.Duration(time.Now().Unix()) * time.Second))
	e.Authority = mandattest.New(t, append(configure, func(c *issuer.Config) {
		c.Now = func() time.Time { return time.Unix(0, e.clock.Add(e.step.Load())) }
	})...)
	e.files = e.keyIn(e.AddVerifier("files", filesURL))
	e.AddVerifier("mail", mailURL)
	e.AddVerifier("billing", "https://billing.example")
	e.lead = e.keyIn(e.AddLead("lead", `{audience: [files, mail], scope: [repo:read, mail:send], tools: {"files/*": {}}, tier: write, depth: 16}`))
	return e
}

func (e *endpoint) ok(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

func (e *endpoint) now() time.Time { return time.Unix(0, e.clock.Load()) }

func (e *endpoint) keyIn(path string) did.Key {
	own, err := credential.Load(path)
	e.ok(err)
	return own.Key
}

// answer is any reply of the OAuth endpoints.
type answer struct {
	api.TokenReply
	status      int
	Error       string `json:"error"`
	Description string `json:"error_description"`
	Reason      string `json:"reason"`
	Active      bool   `json:"active"`
}

// is wants a refusal with a code and some text, or with no code a success.
func (a answer) is(t *testing.T, code, text string) {
	t.Helper()
	if a.Error != code || !strings.Contains(a.Description, text) || a.status >= 500 || (code == "") != (a.status == 200) {
		t.Errorf("got %d %s %q, want %s with %q", a.status, a.Error, a.Description, code, text)
	}
}

func (e *endpoint) proof(key did.Key, path string) string {
	proof, err := dpop.NewProver(key).Prove(dpop.Request{Method: "POST", URL: e.URL + path}, e.now())
	e.ok(err)
	return proof
}

func (e *endpoint) send(path, contentType, body string, proofs ...string) (a answer) {
	req, err := http.NewRequest(http.MethodPost, e.URL+path, strings.NewReader(body))
	e.ok(err)
	req.Header = http.Header{"Content-Type": {contentType}, "Dpop": proofs}
	resp, err := http.DefaultClient.Do(req)
	e.ok(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	e.ok(err)
	e.ok(json.Unmarshal(text, &a))
	if a.status = resp.StatusCode; resp.Header.Get("Cache-Control") != "no-store" {
		e.t.Errorf("a reply from %s may be cached", path)
	}
	return a
}

// ask posts a form to the token endpoint. The changes, such as "scope=a", each
// replace a parameter.
func (e *endpoint) ask(key did.Key, form url.Values, changes ...string) answer {
	form = maps.Clone(form)
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		form.Set(name, value)
	}
	return e.send(api.TokenPath, formType, form.Encode(), e.proof(key, api.TokenPath))
}

// holder is a key, and the answer that gave it a delegation.
type holder struct {
	answer
	key did.Key
}

var rootForm = url.Values{"grant_type": {api.GrantClientCredentials}}

func (e *endpoint) root(changes ...string) holder {
	return holder{e.ask(e.lead, rootForm, changes...), e.lead}
}

func (e *endpoint) exchangeForm(parent holder, child did.Key) url.Values {
	consent, err := token.SignConsent(child, e.URL, parent.key.DID(), e.now())
	e.ok(err)
	return url.Values{
		"grant_type": {api.GrantTokenExchange}, "subject_token": {parent.AccessToken}, "subject_token_type": {api.TypeAccessToken},
		"actor_token": {consent}, "actor_token_type": {api.TypeJWT},
	}
}

func (e *endpoint) delegate(parent holder, changes ...string) holder {
	child := did.NewKey()
	return holder{e.ask(parent.key, e.exchangeForm(parent, child), changes...), child}
}

func (e *endpoint) refresh(h holder, changes ...string) answer {
	return e.ask(h.key, url.Values{"grant_type": {api.GrantRefreshToken}, "refresh_token": {h.RefreshToken}}, changes...)
}

func details(fields string) string { return `authorization_details=[{"type":"mandat",` + fields + `}]` }

// statement signs a consent or an assertion, with some claims replaced.
func (e *endpoint) statement(key did.Key, typ string, changes map[string]any) string {
	claims := map[string]any{
		"iss": key.DID(), "sub": key.DID(), "aud": e.URL, "parent": e.lead.DID(),
		"jti": rand.Text(), "iat": e.now().Unix(), "exp": e.now().Unix() + 60,
	}
	maps.Copy(claims, changes)
	signed, err := jws.NewSigner(key.PrivateKey(), jws.Header{Type: typ}).Sign(claims)
	e.ok(err)
	return signed
}

func (e *endpoint) claims(a answer) token.Claims {
	e.t.Helper()
	a.is(e.t, "", "")
	claims, err := token.PeekInsecure(a.AccessToken)
	e.ok(err)
	return claims
}

func (e *endpoint) countDelegations() int {
	admin, err := client.New(e.URL, e.keyIn(e.Operator), client.Options{Now: e.now})
	e.ok(err)
	page, err := client.Call(e.t.Context(), admin, api.Delegations, api.DelegationQuery{Ended: true})
	e.ok(err)
	return len(page.Delegations)
}
