package console

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

func TestLinkSignsInOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	code := codeOf(s.link(s.admin, ""))
	previewer := s.stranger()
	previewer.get("/sign-in?code=" + code).is(http.StatusOK)
	previewer.get("").is(http.StatusUnauthorized).says("mandat console")

	var racing sync.WaitGroup
	var signedIn atomic.Int32
	for range 8 {
		racing.Go(func() {
			if s.stranger().post("/sign-in", "code", code).StatusCode == http.StatusOK {
				signedIn.Add(1)
			}
		})
	}
	if racing.Wait(); signedIn.Load() != 1 {
		t.Fatalf("the link signed %d browsers in", signedIn.Load())
	}
	previewer.get("/sign-in?code=" + code).is(http.StatusUnauthorized).says("used or has expired")
}

func TestOnlyOperatorsGetALink(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	own := must(credential.Parse(s.lead.Credential()))
	_, err := client.Call(t.Context(), must(client.New(s.URL, own.Key, client.Options{})), api.SignIn, api.SignInRequest{})
	if !api.AccessDenied.Is(err) {
		t.Fatalf("a lead asked for a link: %v", err)
	}
}

func TestSessionsEnd(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	s := newSite(t, func(c *issuer.Config) {
		c.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})

	leaving, kept := s.signIn(s.admin), s.stranger()
	base := must(url.Parse(leaving.base))
	kept.Jar.SetCookies(base, leaving.Jar.Cookies(base))
	kept.get("").is(http.StatusOK)
	leaving.post("/sign-out").is(http.StatusUnauthorized)
	kept.get("").is(http.StatusUnauthorized)

	removed := s.signIn(s.operator("temp", api.Approver))
	must(client.Call(t.Context(), s.admin, api.Remove, api.PartyName{Kind: api.Operator, Name: "temp"}))
	removed.get("").is(http.StatusUnauthorized)

	idle, late := s.signIn(s.admin), codeOf(s.link(s.admin, ""))
	ahead.Store(int64(6 * time.Minute))
	s.stranger().post("/sign-in", "code", late).is(http.StatusUnauthorized)
	idle.get("").is(http.StatusOK)
	ahead.Store(int64(8*time.Hour + time.Minute))
	idle.get("").is(http.StatusUnauthorized)
}

func TestFormsNeedTheirSessionAndSite(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	worker := s.delegate(s.lead, "worker")
	request := s.call(worker, "send", `{"amount":5}`).Approval
	v, other := s.signIn(s.admin), s.signIn(s.admin)
	fields := []string{"target", "worker", "answer", "approve"}
	for _, path := range []string{"/stop", "/resume", "/withdraw", "/sign-out", "/approvals/" + request} {
		for _, token := range []string{"", other.token} {
			v.post(path, append(fields, "token", token)...).is(http.StatusForbidden).says("not from this sign-in")
		}
		for name, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": s.pay} {
			r := v.form(path, fields...)
			r.Header.Set(name, value)
			v.do(r).is(http.StatusForbidden).says("Mandat", "another site")
		}
	}
	r := v.form("/sign-in", "code", codeOf(s.link(s.admin, "")))
	r.Header.Set("Origin", s.pay)
	v.do(r).is(http.StatusForbidden)

	v.get("/approvals/" + request + "?answer=approve&token=" + v.token).is(http.StatusOK)
	s.expect(worker, "send", `{"amount":5}`, verify.ReasonApproval)
	v.post("/stop", "reason", strings.Repeat("x", 1<<18)).is(http.StatusBadRequest)
}

func TestRoles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for role, may := range map[api.Role]struct{ stop, approve, audit bool }{
		api.Admin: {true, true, true}, api.OnCall: {true, false, true}, api.Approver: {false, true, false}, api.Auditor: {false, false, true},
	} {
		operator := s.operator("the-"+string(role), role)
		v, worker := s.signIn(operator), s.delegate(s.lead, "for-"+string(role))
		request, target := s.call(worker, "send", `{"amount":5}`).Approval, s.id(worker)
		home := v.get("").is(http.StatusOK)
		v.get("/verifiers").is(http.StatusOK)
		v.get("/delegations/" + target).is(http.StatusOK)

		check := func(what string, allowed bool, link string, apiErr error, replies ...reply) {
			if allowed == api.AccessDenied.Is(apiErr) || allowed != strings.Contains(home.html, link) {
				t.Errorf("%s, %s: allowed is %v, but the API says %v, or the menu disagrees", role, what, allowed, apiErr)
			}
			for _, r := range replies {
				r.is(map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[allowed])
			}
		}
		_, err := client.Call(t.Context(), operator, event.List, event.Query{})
		check("audit", may.audit, "/console/record", err, v.get("/record"), v.get("/record/"+target), v.get("/stops"))

		_, err = client.Call(t.Context(), operator, api.Approvals, api.ApprovalQuery{ID: request})
		check("approve", may.approve, "/console/approvals", err,
			v.get("/approvals"), v.get("/approvals/"+request), v.post("/approvals/"+request, "answer", "approve"))
		s.expect(worker, "send", `{"amount":5}`, map[bool]verify.Reason{false: verify.ReasonApproval}[may.approve])

		_, err = client.Call(t.Context(), operator, api.Revoke, api.StopRequest{Target: api.Target{Name: target}, DryRun: true})
		check("stop", may.stop, "/console/stop?", err, v.get("/stop?target="+target), v.post("/stop", "target", target), v.post("/resume", "kind", "all"))
		testenv.Eventually(t, "the stop to hold exactly if it was allowed", func() bool {
			return may.stop == (s.call(worker, "list", `{}`).Reason == verify.ReasonRevoked)
		})
	}
}

func TestHTTPSBelowAPath(t *testing.T) {
	t.Parallel()
	front := httptest.NewUnstartedServer(nil)
	config := issuer.Config{URL: "https://" + front.Listener.Addr().String() + "/auth", DataDir: t.TempDir()}
	server := must(issuer.Open(t.Context(), config))
	defer server.Close()
	front.Config.Handler = server
	front.StartTLS()
	defer front.Close()
	own := must(credential.Load(filepath.Join(config.DataDir, "operator.json")))
	admin := must(client.New(own.Issuer, own.Key, client.Options{Transport: front.Client().Transport}))
	link := must(client.Call(t.Context(), admin, api.SignIn, api.SignInRequest{})).URL

	v := &visitor{Client: front.Client(), t: t, base: front.URL}
	v.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	offer := v.get(strings.TrimPrefix(link, front.URL)).is(http.StatusOK)
	v.get(offer.find(`stylesheet" href="(/auth/[^"]+)"`)).is(http.StatusOK)
	if policy := offer.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	done := v.post(offer.find(`action="([^"]+)"`), "code", codeOf(link), "to", "//elsewhere.example").is(http.StatusSeeOther)
	if to := done.Header.Get("Location"); to != "/auth/console" {
		t.Errorf("signing in leads to %q", to)
	}
	if c := done.Cookies()[0]; !c.Secure || !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Path != "/auth/console" {
		t.Errorf("the cookie is %v", c)
	}
}

func TestReplicasShareSessionsAndStops(t *testing.T) {
	t.Parallel()
	shared := issuer.Config{Postgres: testenv.Database(t), Secret: []byte(strings.Repeat("0123456789abcdef", 2))}
	s := newSite(t, func(c *issuer.Config) { c.Postgres, c.Secret = shared.Postgres, shared.Secret })
	shared.URL, shared.DataDir = s.URL, t.TempDir()
	second := must(issuer.Open(t.Context(), shared))
	defer second.Close()
	front := httptest.NewServer(second)
	defer front.Close()
	worker := s.delegate(s.lead, "Worker_1")
	s.call(s.delegate(worker, "helper"), "send", `{"amount":5}`)

	v := s.signIn(s.admin)
	v.get("").says("Worker_1", "helper", "Approvals 1 waiting")
	v.get("?q=worker_").says("1 match")
	v.post("/stop", "target", "Worker_1").is(http.StatusOK)
	v.base = front.URL + api.ConsolePath
	testenv.Eventually(t, "the other replica to show the stop", func() bool { return strings.Contains(v.get("/stops/1").text(), "is final") })
	v.get("/stops").says("Resume Worker_1")
	v.get("?show=all").says("helper")
	v.post("/sign-out")
	v.base = s.URL + api.ConsolePath
	v.get("").is(http.StatusUnauthorized)
}

func TestAStrangersFormIsNotRead(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// Whoever parsed this form would refuse it as malformed.
	for path, want := range map[string]string{"/stop": "mandat console", "/sign-in": "over 1024 bytes"} {
		resp := must(http.Post(s.URL+api.ConsolePath+path, "application/x-www-form-urlencoded", strings.NewReader(strings.Repeat("%", 2000))))
		if page := string(must(io.ReadAll(resp.Body))); !strings.Contains(page, want) {
			t.Errorf("%s: got %s %s", path, resp.Status, page)
		}
	}
}
