package verify_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// wantReason wants a refusal that holds some text, or with no reason no error.
func wantReason(t *testing.T, err error, reason verify.Reason, text string) {
	t.Helper()
	refusal, ok := errors.AsType[*verify.Error](err)
	if (reason == "" && err != nil) || (reason != "" && (!ok || refusal.Reason != reason || !strings.Contains(refusal.Message, text))) {
		t.Errorf("got %#v, want %q with %q", err, reason, text)
	}
}

func (s *site) try(r *http.Request) error {
	_, err := s.Check(r, needsRead)
	return err
}

func TestIdentity(t *testing.T) {
	s := newSite(t, func(c *verify.Config) { c.MaxBody = 8 })
	agent := s.delegate(s.lead, sdk.Request{})
	keyID, key := s.signingKey(false)
	tampered := func(change func(*token.Claims)) func(*draft) {
		return func(d *draft) { d.token = s.resign(d.token, keyID, key, change) }
	}
	elsewhere := s.draft(s.delegate(s.lead, sdk.Request{Audience: []string{"other"}}))
	const badProof, badToken = verify.ReasonInvalidProof, verify.ReasonInvalidToken
	for name, c := range map[string]struct {
		change func(*draft)
		reason verify.Reason
		text   string
	}{
		"behind a proxy that strips the path": {func(*draft) {}, "", ""},
		"with the whole path":                 {func(d *draft) { d.path = "/svc/mcp?page=2" }, "", ""},
		"spelled differently":                 {func(d *draft) { d.path = "/x/../%6dcp" }, "", ""},
		"a trailing slash":                    {func(d *draft) { d.url += "/" }, badProof, "htu"},
		"more path after a #":                 {func(d *draft) { d.path += "#/../admin" }, badProof, "htu"},
		"a # that is signed":                  {func(d *draft) { d.url, d.path = d.url+"%23a", d.path+"#a" }, "", ""},
		"the forwarded host":                  {func(d *draft) { d.url = "https://forged.example/svc/mcp" }, badProof, "htu"},
		"a neighbour's proof":                 {func(d *draft) { d.url, d.path = "https://api.example/other", "/%2e%2e/other" }, badProof, "leads out"},
		"59 s ahead":                          {func(d *draft) { d.ahead = 59 * time.Second }, "", ""},
		"far ahead":                           {func(d *draft) { d.ahead = 90 * time.Second }, badProof, "s ahead"},
		"a stolen token":                      {func(d *draft) { d.prover = dpop.NewProver(did.NewKey()) }, badProof, "holder"},
		"a signed body":                       {func(d *draft) { d.body, d.signedBody = "a", new("a") }, "", ""},
		"a swapped body":                      {func(d *draft) { d.body, d.signedBody = "b", new("a") }, badProof, "body"},
		"a long body":                         {func(d *draft) { d.body, d.signedBody = "123456789", new("123456789") }, verify.ReasonTooLarge, "8 bytes"},
		"junk":                                {func(d *draft) { d.token = "junk" }, badToken, "JWT"},
		"another audience":                    {func(d *draft) { *d = elsewhere }, badToken, "not for"},
		"signed again, unchanged":             {tampered(func(*token.Claims) {}), "", ""},
		"a wider link":                        {tampered(func(c *token.Claims) { c.Chain[1].Scope = new("read write") }), badToken, "wider"},
		"a link left out":                     {tampered(func(c *token.Claims) { c.Chain = c.Chain[:1] }), badToken, "agents"},
		"expired":                             {tampered(func(c *token.Claims) { c.Expires = c.IssuedAt }), verify.ReasonExpired, ""},
		"an earlier generation":               {tampered(func(c *token.Claims) { c.Generation-- }), verify.ReasonRevoked, ""},
		"a later generation":                  {tampered(func(c *token.Claims) { c.Generation++ }), verify.ReasonUnavailable, ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := s.draft(agent)
			c.change(&d)
			wantReason(t, s.try(d.request()), c.reason, c.text)
		})
	}
	r := s.draft(agent).request()
	r.Header.Set("Authorization", "DPoP "+s.resign(s.draft(agent).token, keyID, key, func(c *token.Claims) { c.ID = "another" }))
	wantReason(t, s.try(r), badProof, "ath")

	r = s.draft(agent).request()
	wantReason(t, s.try(r), "", "")
	wantReason(t, s.try(r), badProof, "used before")
	r.Header.Set("Authorization", "Bearer "+s.draft(agent).token)
	wantReason(t, s.try(r), badToken, "bearer")
}

func TestSigningKeysAreFetchedSparingly(t *testing.T) {
	s := newSite(t)
	d, unchanged := s.draft(s.lead), func(*token.Claims) {}
	good, before := d.token, s.keyFetches.Load()
	keyID, key := s.signingKey(true)
	d.token = s.resign(good, keyID, key, unchanged)
	wantReason(t, s.try(d.request()), "", "")
	if got := s.keyFetches.Load() - before; got != 1 {
		t.Errorf("%d fetches for a new key", got)
	}
	start := time.Now()
	for range 1000 {
		d.token = s.resign(good, rand.Text(), key, unchanged)
		wantReason(t, s.try(d.request()), verify.ReasonInvalidToken, "signing key")
	}
	if got := s.keyFetches.Load() - before - 1; got > 1+int32(time.Since(start)/(10*time.Second)) {
		t.Errorf("%d fetches for unknown keys", got)
	}
}

func TestRefusalsOverHTTP(t *testing.T) {
	s := newSite(t, func(c *verify.Config) { c.RequireBodyHash = true })
	pay := func(tier grant.Tier, args string) verify.Call {
		return verify.Call{Tool: "pay", Tier: tier, Args: []byte(args)}
	}
	serve := func(d draft, call verify.Call) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		s.Guard(func(*http.Request) (verify.Call, error) { return call, nil })(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(w, r.Body)
		})).ServeHTTP(w, d.request())
		return w
	}
	d := s.draft(s.lead)
	d.body, d.signedBody = "the body", new("the body")
	for _, c := range []struct {
		call   verify.Call
		status int
		body   string
	}{
		{pay(grant.Write, `{"amount":5}`), 200, "the body"},
		{pay(grant.Write, `{"amount":6}`), 403, `"reason":"argument"`},
		{pay(grant.Write, `{"amount":6,"amount":5}`), 403, `"reason":"argument"`},
		{pay(0, `{"amount":5}`), 403, `"reason":"tier"`},
		{verify.Call{Tool: "refund", Tier: grant.Read}, 403, `"reason":"tool"`},
		{verify.Call{Scope: []string{"write"}, Discovery: true}, 403, `"reason":"scope"`},
		{verify.Call{}, 403, `"reason":"scope"`},
	} {
		if w := serve(d, c.call); w.Code != c.status || !strings.Contains(w.Body.String(), c.body) || w.Header().Get("Mandat-Decision") == "" {
			t.Errorf("%+v: %d %s", c.call, w.Code, w.Body)
		}
	}
	d.signedBody = nil
	if w := serve(d, needsRead); w.Code != 401 || !strings.HasPrefix(w.Header().Get("WWW-Authenticate"), `DPoP error="invalid_dpop_proof"`) {
		t.Errorf("an unsigned body: %d %v", w.Code, w.Header())
	}
}

type brokenReplays struct{}

func (brokenReplays) Use(context.Context, [16]byte, time.Time) (bool, error) {
	return true, errors.New("down")
}

func TestUnsureMeansNo(t *testing.T) {
	s := newSite(t, func(c *verify.Config) { c.Replays = brokenReplays{} })
	wantReason(t, s.try(s.draft(s.lead).request()), verify.ReasonUnavailable, "used before")
}

func TestAdmittedCallsAreCancelled(t *testing.T) {
	s := newSite(t)
	admit := func(agent *sdk.Agent) context.Context {
		d := s.draft(agent)
		d.ahead = time.Duration(s.ahead.Load())
		caller, err := s.Check(d.request(), needsRead)
		s.ok(err)
		return caller.Context()
	}
	// lead → a → b, and lead → sibling
	b := s.delegate(s.delegate(s.lead, sdk.Request{Name: "a"}), sdk.Request{})
	sibling := s.delegate(s.lead, sdk.Request{})
	stopped, spared := admit(b), admit(sibling)
	s.authority.Revoke("a")
	wantReason(t, verify.Stopped(stopped), verify.ReasonRevoked, "")
	wantReason(t, spared.Err(), "", "")

	brief := admit(s.delegate(s.lead, sdk.Request{TTL: 5 * time.Second}))
	s.ahead.Store(int64(5 * time.Second))
	testenv.Eventually(t, "the delegation's end to cancel", func() bool { return brief.Err() != nil })
	wantReason(t, verify.Stopped(brief), verify.ReasonExpired, "")

	s.cut.Store(true)
	s.ahead.Store(int64(30 * time.Second))
	testenv.Eventually(t, "the lease's end to cancel", func() bool { return spared.Err() != nil })
	wantReason(t, verify.Stopped(spared), verify.ReasonUnavailable, "lease")
	wantReason(t, s.try(s.draft(sibling).request()), verify.ReasonUnavailable, "lease")

	s.cut.Store(false)
	testenv.Eventually(t, "a new lease", func() bool { return s.Status().Ready })
	running := admit(sibling)
	s.ok(s.Close())
	wantReason(t, verify.Stopped(running), verify.ReasonUnavailable, "")

	for _, begun := range []context.Context{brief, spared} {
		w := httptest.NewRecorder()
		verify.WriteError(w, verify.Stopped(begun))
		if w.Code == 401 || w.Header().Get("Retry-After") != "" || !strings.Contains(w.Body.String(), "before you repeat it") {
			t.Errorf("a call that had begun is invited again: %d %v %s", w.Code, w.Header(), w.Body)
		}
	}
}

func TestAStopDuringTheCheckRefuses(t *testing.T) {
	s := newSite(t)
	agent := s.delegate(s.lead, sdk.Request{Name: "a"})
	w := httptest.NewRecorder()
	s.Guard(func(*http.Request) (verify.Call, error) {
		s.authority.Revoke("a")
		return needsRead, nil
	})(http.NotFoundHandler()).ServeHTTP(w, s.draft(agent).request())
	if w.Code != 401 || !strings.Contains(w.Body.String(), `"revoked"`) {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}
