package frozen

import (
	"crypto/rand"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/mandat/mandat/internal/agent/login"
	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/softkey"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

const (
	consoleURL = issuerURL + api.ConsolePath
	// appRedirect is only ever compared.
	appRedirect = "http://localhost/callback"
	appVerifier = "the-code-verifier-of-a-frozen-app-that-guards-nothing"
)

// app is what a registered app without a key keeps.
type app struct {
	ID           string `json:"client_id"`
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"`
	Code         string `json:"code"` // not yet redeemed
}

func (a app) link() string {
	return issuerURL + api.AuthorizePath + "?" + url.Values{
		"client_id": {a.ID}, "response_type": {"code"}, "redirect_uri": {appRedirect}, "state": {rand.Text()}, "resource": {filesURL},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(appVerifier)}, "code_challenge_method": {"S256"},
	}.Encode()
}

func (s *site) freezePeople(v *verify.Verifier) {
	t, ctx, known, alice := s.t, s.t.Context(), s.known, s.signIn()
	start := must(url.Parse(alice.find(alice.get(issuerURL+api.ConnectionsPath), `href="(`+hubURL+`[^"]*)"`)))(t).Query()
	s.has(alice.get(start.Get("redirect_uri")+"?code=granted&state="+url.QueryEscape(start.Get("state"))), "Unlink")

	known.Passkey = softkey.New(issuerURL)
	alice.post("/passkeys", url.Values{"name": {"laptop"}, "created": {known.Passkey.Create(alice.prompt("/passkeys", url.Values{"name": {"laptop"}}))}})

	desk := must(sdk.Load(s.path("desk.json")))(t)
	s.write("errand.json", must(desk.RootFor(ctx, s.tokenOf("alice"), sdk.Request{Name: "errand"}))(t).Credential())
	asks := func(tool, args string) string {
		return s.expect(v, "errand.json", tool, args, verify.ReasonApproval).Approval
	}
	alice.sign(asks("post", `{"n":1}`), url.Values{"answer": {"always"}, "seconds": {"3600"}})
	s.expect(v, "errand.json", "post", `{"n":1}`, "")
	known.Requests = []string{asks("send", `{}`), asks("sign", `{}`)}

	anyone, _ := s.load("lead.json")
	for name, flow := range map[string]*login.Flow{
		"signed-in.json": must(login.Begin(ctx, anyone, credential.SignIn{}))(t), "on-call.json": must(login.BeginAsOperator(ctx, anyone))(t),
	} {
		ok(t, flow.Paste(alice.consent(flow.Link).String()))
		ok(t, flow.Finish(ctx, func(own credential.Credential) error { _, err := login.Save(s.path(name), own); return err }))
	}

	host := e2etest.NewHost(t, issuerURL, filesURL, &network)
	known.App = app{ID: host.ID, AccessToken: host.AccessToken, RefreshToken: host.RefreshToken}
	known.App.Code = alice.consent(known.App.link()).Query().Get("code")

	now := s.now().Unix()
	must(desk.RootFor(ctx, s.tokenOf("bob"), sdk.Request{}))(t)
	alice.read(alice.PostForm(issuerURL+"/v1/signals", url.Values{"logout_token": {provider().Sign("logout+jwt", map[string]any{
		"iss": providerURL, "aud": "mandat", "sub": "bob", "jti": "frozen", "iat": now, "exp": now + 60,
		"events": map[string]any{"http://schemas.openid.net/event/backchannel-logout": struct{}{}},
	})}}))

	known.Cookies = map[string]string{}
	for _, cookie := range alice.Jar.Cookies(must(url.Parse(consoleURL))(t)) {
		known.Cookies[cookie.Name] = cookie.Value
	}
}

func (s *site) usePeople() {
	t, ctx, known, alice, v := s.t, s.t.Context(), s.known, s.browser(), s.verifier()
	for name, value := range known.Cookies {
		alice.Jar.SetCookies(must(url.Parse(consoleURL))(t), []*http.Cookie{{Name: name, Value: value, Path: "/"}})
	}

	provider().SignInAs("") // so that she cannot sign in anew
	defer provider().SignInAs("alice")

	t.Log("her browser and passkey answer what waited, and her standing approval holds")
	for i, tool := range []string{"send", "sign"} {
		alice.sign(known.Requests[i], url.Values{"answer": {"approve"}})
		s.expect(v, "errand.json", tool, `{}`, "")
	}
	s.expect(v, "errand.json", "post", `{"n":2}`, "")

	t.Log("policy reads the lead's attributes and her groups, and the grant's cases hold")
	s.has(s.expect(v, "errand.json", "wipe", `{}`, verify.ReasonPolicy).Message, "trust")
	s.expect(v, "errand.json", "run", `{"command":"git push","note":null}`, "")
	s.expect(v, "errand.json", "run", `{"command":"git push --force","note":null}`, verify.ReasonApproval)

	t.Log("what mandat login wrote")
	s.expect(v, "signed-in.json", "read", `{}`, "")
	onCall, _ := s.load("on-call.json")
	must(client.Call(ctx, onCall, api.Parties, api.PartyQuery{Kind: api.Lead}))(t)
	must(login.Earlier(s.path("signed-in.json"), false))(t)
	must(login.Earlier(s.path("on-call.json"), true))(t)

	t.Log("an app's bearer, refresh token, code and client_id")
	bearers := []string{known.App.AccessToken}
	for _, form := range []url.Values{
		{"grant_type": {"refresh_token"}, "refresh_token": {known.App.RefreshToken}},
		{"grant_type": {"authorization_code"}, "code": {known.App.Code}, "code_verifier": {appVerifier}, "redirect_uri": {appRedirect}},
	} {
		form.Set("client_id", known.App.ID)
		bearers = append(bearers, alice.find(alice.read(alice.PostForm(issuerURL+api.TokenPath, form)), `"access_token": ?"([^"]+)"`))
	}
	for _, bearer := range bearers {
		r := httptest.NewRequest(http.MethodPost, filesURL+"/call", nil)
		r.Header.Set("Authorization", "Bearer "+bearer)
		must(v.Check(r, verify.Call{Tool: "read"}))(t)
	}
	provider().SignInAs("alice") // a consent always asks her provider
	alice.consent(known.App.link())

	t.Log("both sealed tokens of her linked account")
	files, _ := s.load("files.json")
	errand, _ := s.load("errand.json")
	request := api.HandOutRequest{Connection: "hub", Token: s.renew("errand.json")}
	for _, want := range []string{"hub-first", "hub-second"} {
		request.Proof = must(errand.Prover.Prove(dpop.Request{Method: http.MethodGet, URL: filesURL + "/", TokenHash: dpop.Hash([]byte(request.Token))}, s.now()))(t)
		if got := must(client.Call(ctx, files, api.HandOut, request))(t); got.AccessToken != want {
			t.Errorf("the linked account gives %q (%+v), want %s", got.AccessToken, got.Refusal, want)
		}
		request.Refused = dpop.Hash([]byte(want))
	}

	t.Log("a sign-out still refuses the tokens from before it")
	desk, _ := s.load("desk.json")
	exchange := func(sub string) error {
		earlier := known.Frozen.Add(-10 * time.Minute).Unix()
		token := provider().Sign("JWT", map[string]any{"iss": providerURL, "aud": "mandat", "sub": sub, "groups": []string{"staff"}, "iat": earlier, "exp": earlier + 3600})
		_, err := desk.Token(ctx, url.Values{"grant_type": {api.GrantTokenExchange}, "subject_token": {token}, "subject_token_type": {api.TypeJWT}})
		return err
	}
	if ok(t, exchange("carol")); exchange("bob") == nil {
		t.Error("bob's token gave a root")
	}
}

// A browser is Alice's. It follows no redirect to an app.
type browser struct {
	*site
	*http.Client
}

func (s *site) browser() *browser {
	b := &browser{site: s}
	b.Client = &http.Client{Jar: must(cookiejar.New(nil))(s.t), CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if origin := "https://" + r.URL.Host; origin == issuerURL || origin == providerURL {
			return nil
		}
		return http.ErrUseLastResponse
	}}
	return b
}

func (s *site) signIn() *browser {
	b := s.browser()
	b.get(issuerURL + "/sign-in?provider=corp")
	return b
}

func (b *browser) read(resp *http.Response, err error) string {
	b.t.Helper()
	ok(b.t, err)
	defer resp.Body.Close()
	text := must(io.ReadAll(resp.Body))(b.t)
	if resp.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: %s\n%s", resp.Request.URL, resp.Status, text)
	}
	return string(text)
}

func (b *browser) get(url string) string { return b.read(b.Get(url)) }

func (b *browser) find(text, pattern string) string {
	b.t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		b.t.Fatalf("no %s in:\n%s", pattern, text)
	}
	return html.UnescapeString(found[1])
}

func (b *browser) post(path string, form url.Values) string {
	form.Set("token", b.find(b.get(issuerURL+api.ConnectionsPath), `name="token" value="(\w+)"`))
	return b.read(b.PostForm(consoleURL+path, form))
}

func (b *browser) prompt(path string, form url.Values) *passkey.Prompt {
	var p passkey.Prompt
	ok(b.t, json.Unmarshal([]byte(b.post(path+"/challenge", form)), &p))
	return &p
}

// sign answers a request with her passkey.
func (b *browser) sign(request string, form url.Values) {
	form.Set("assertion", b.known.Passkey.Sign(b.prompt("/approvals/"+request, form)))
	b.post("/approvals/"+request, form)
}

// consent allows what a link asks for, and returns where she is sent.
func (b *browser) consent(link string) *url.URL {
	b.t.Helper()
	page := must(b.Get(link))(b.t)
	answer := must(b.PostForm(page.Request.URL.String(), e2etest.Allow(b.read(page, nil))))(b.t)
	back, err := answer.Location()
	if err != nil {
		b.t.Fatalf("no redirect: %s", b.read(answer, nil))
	}
	b.has(back.RawQuery, "code=")
	return back
}
