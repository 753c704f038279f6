// Package console tests the console's pages over HTTP, and in Chromium.
package console

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

const ceiling = `
budget: {usd: 1000}
tools:
  pay/list: {}
  pay/send: {cost: {usd: amount}, approvals: 1}`

// site is an authority with the verifier "pay" and the lead "boss".
type site struct {
	*mandattest.Authority
	t     testing.TB
	admin *client.Client
	pay   string
	lead  *sdk.Agent
}

func newSite(t testing.TB, configure ...func(*issuer.Config)) *site {
	t.Helper()
	s := &site{Authority: mandattest.New(t, configure...), t: t}
	own := must(credential.Load(s.Operator))
	s.admin = must(client.New(own.Issuer, own.Key, client.Options{}))
	s.pay = s.Tool("pay", guard)
	s.lead = s.Lead("boss", ceiling)
	return s
}

func guard(v *verify.Verifier) http.Handler {
	return v.Guard(func(r *http.Request) (verify.Call, error) {
		args, err := io.ReadAll(r.Body)
		return verify.Call{Tool: r.URL.Path[1:], Tier: grant.Read, Args: args}, err
	})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) operator(name string, role api.Role) *client.Client {
	key := did.NewKey()
	must(client.Call(s.t.Context(), s.admin, api.Enrol, api.Enrolment{Kind: api.Operator, Name: name, DID: key.DID(), Roles: []api.Role{role}}))
	return must(client.New(s.URL, key, client.Options{}))
}

func (s *site) delegate(parent *sdk.Agent, name string) *sdk.Agent {
	return must(parent.Delegate(s.t.Context(), sdk.Request{Name: name}))
}

func (s *site) id(agent *sdk.Agent) string { return must(agent.Delegation(s.t.Context())).ID }

// call returns the tool's refusal, which is zero if the call was allowed.
func (s *site) call(agent *sdk.Agent, tool, args string) (refusal verify.Error) {
	s.t.Helper()
	resp := must(agent.Client().Post(s.pay+"/"+tool, "application/json", strings.NewReader(args)))
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		if err := json.UnmarshalRead(resp.Body, &refusal); err != nil || refusal.Reason == "" {
			s.t.Fatalf("the tool answered %s: %v", resp.Status, err)
		}
	}
	return refusal
}

func (s *site) expect(agent *sdk.Agent, tool, args string, want verify.Reason) {
	s.t.Helper()
	if got := s.call(agent, tool, args); got.Reason != want {
		s.t.Fatalf("%s %s: the refusal is %q (%s), want %q", tool, args, got.Reason, got.Message, want)
	}
}

func (s *site) link(operator *client.Client, to string) string {
	return must(client.Call(s.t.Context(), operator, api.SignIn, api.SignInRequest{Approval: to})).URL
}

// visitor is a browser without scripts.
type visitor struct {
	*http.Client
	t     testing.TB
	base  string
	token string
}

func (s *site) stranger() *visitor {
	return &visitor{Client: &http.Client{Jar: must(cookiejar.New(nil))}, t: s.t, base: s.URL + api.ConsolePath}
}

func codeOf(link string) string { return must(url.Parse(link)).Query().Get("code") }

func (s *site) signIn(operator *client.Client) *visitor {
	s.t.Helper()
	v := s.stranger()
	v.token = v.post("/sign-in", "code", codeOf(s.link(operator, ""))).is(http.StatusOK).find(`name="token" value="(\w+)"`)
	return v
}

func (v *visitor) get(path string) reply {
	return v.do(must(http.NewRequest(http.MethodGet, v.base+path, nil)))
}

// form takes names and values in turn, and adds the session's token.
func (v *visitor) form(path string, fields ...string) *http.Request {
	form := url.Values{"token": {v.token}}
	for ; len(fields) > 0; fields = fields[2:] {
		form.Set(fields[0], fields[1])
	}
	r := must(http.NewRequest(http.MethodPost, v.base+path, strings.NewReader(form.Encode())))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (v *visitor) post(path string, fields ...string) reply { return v.do(v.form(path, fields...)) }

func (v *visitor) do(r *http.Request) reply {
	resp := must(v.Do(r))
	defer resp.Body.Close()
	return reply{resp, v.t, string(must(io.ReadAll(resp.Body)))}
}

type reply struct {
	*http.Response
	t    testing.TB
	html string
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.StatusCode != status {
		r.t.Fatalf("%s %s: status %d, want %d: %s", r.Request.Method, r.Request.URL, r.StatusCode, status, r.text())
	}
	return r
}

var tags = regexp.MustCompile(`<[^>]*>`)

func (r reply) text() string {
	return strings.Join(strings.Fields(tags.ReplaceAllString(r.html, "")), " ")
}

func (r reply) says(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.text(), text) {
			r.t.Fatalf("%s lacks %q: %s", r.Request.URL, text, r.text())
		}
	}
	return r
}

func (r reply) lacks(text string) reply {
	r.t.Helper()
	if strings.Contains(r.text(), text) {
		r.t.Fatalf("%s has %q: %s", r.Request.URL, text, r.text())
	}
	return r
}

func (r reply) find(pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(r.html)
	if match == nil {
		r.t.Fatalf("%s has nothing like %s: %s", r.Request.URL, pattern, r.html)
	}
	return match[1]
}
