package console

import (
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
)

func TestAPersonsSecretIsNoOperators(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	c.stranger().get("/stops").is(http.StatusUnauthorized).says("Sign in with corp", "mandat console")
	ann := c.person("ann")
	base := must(url.Parse(ann.base))
	cookie, other := ann.Jar.Cookies(base)[0], c.stranger()
	other.Jar.SetCookies(base, []*http.Cookie{{Name: strings.TrimSuffix(cookie.Name, "-person"), Value: cookie.Value}})
	other.get("").is(http.StatusUnauthorized)
}

func TestACallbackThatCannotCountOffersANewStart(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	v := c.stranger()
	failed := func(callback string, status int, says string) reply {
		t.Helper()
		page := v.open(callback).is(status).says(says, "Start again")
		v.get("").is(http.StatusUnauthorized)
		return page
	}
	failed(c.answer(c.stranger(), "sam", ""), http.StatusBadRequest, "another browser")
	failed(with(c.answer(v, "sam", ""), "state", ""), http.StatusBadRequest, "not in the middle")
	failed(with(c.answer(v, "sam", ""), "iss", ""), http.StatusBadRequest, "does not show that it is from corp")
	failed(with(c.answer(v, "sam", ""), "iss", "https://other.example"), http.StatusBadRequest, "does not show that it is from corp")
	failed(with(c.answer(v, "sam", ""), "error", "access_denied", "error_description", "not assigned"), http.StatusForbidden, "not assigned")
	failed(with(c.answer(v, "sam", ""), "error", "temporarily_unavailable"), http.StatusServiceUnavailable, "Try again")

	t.Log("another trip's code fails PKCE, and another nonce fails the ID token")
	code := codeOf(c.answer(c.stranger(), "ruth", ""))
	failed(with(c.answer(v, "sam", ""), "code", code), http.StatusBadRequest, "no longer accepts")
	failed(v.next(with(v.next(c.URL+"/sign-in"), "nonce", "other", "login_hint", "sam")), http.StatusBadRequest, "for another sign-in")

	t.Log("a late one starts again towards the same page")
	late := c.answer(v, "sam", "/stops")
	c.ahead.Store(int64(16 * time.Minute))
	again := html.UnescapeString(failed(late, http.StatusBadRequest, "more than 15 minutes").find(`id="again"[^>]*href="([^"]+)"`))
	callback := v.next(v.next(again) + "&login_hint=sam")
	if page := v.open(callback).is(http.StatusOK); page.Request.URL.Path != "/console/stops" {
		t.Errorf("the new start ended at %s", page.Request.URL)
	}
	t.Log("the second click of a double click ends as the first, and a later return does not")
	v.open(callback).is(http.StatusOK).says("You are signed in.", "Latest stops")
	c.ahead.Store(int64(17 * time.Minute))
	v.open(callback).is(http.StatusBadRequest).says("finished already")
}

func TestASignInEndsInTheConsole(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	v := c.stranger()
	for to, want := range map[string]string{
		"/record?kind=stop&agent=%C3%A9": "/record?kind=stop&agent=%C3%A9", "?q=a": "?q=a", "//elsewhere.example": "//elsewhere.example",
		"https://elsewhere.example": "", "/..//elsewhere.example": "", "/%2e%2e/authorize": "", "/\r\nX: y": "", `/..\..\x`: "/..%5C..%5Cx",
		"/a%2fb/../../authorize": "", "%2fx": "",
	} {
		if got := v.next(c.answer(v, "sam", to)); got != api.ConsolePath+want {
			t.Errorf("%q ends at %q", to, got)
		}
	}
	v.open(c.URL + "/sign-in?to=/" + noise(5000)).is(http.StatusBadRequest).says("too long")
}

// Another host under the same domain can set any cookie but one named __Host-.
func TestAnotherHostSignsNobodyIn(t *testing.T) {
	t.Parallel()
	front := httptest.NewUnstartedServer(nil)
	issuerURL := "https://" + front.Listener.Addr().String() + "/auth"
	corp := newAccounts(t, corpKey(), "s3cret/+", issuerURL+"/sign-in/callback")
	server := must(issuer.Open(t.Context(), issuer.Config{URL: issuerURL, DataDir: t.TempDir(), File: settingsFile(t, fmt.Sprintf(corpSettings, corp.url))}))
	defer server.Close()
	front.Config.Handler = server
	front.StartTLS()
	defer front.Close()
	browser := func() *visitor {
		return &visitor{Client: &http.Client{Transport: front.Client().Transport, Jar: must(cookiejar.New(nil))}, t: t, base: issuerURL + api.ConsolePath}
	}
	answer := func(v *visitor, sub string) string {
		return v.next(v.next(issuerURL+"/sign-in") + "&login_hint=" + sub)
	}
	ann, victim := browser(), browser()
	plant := func(address string) {
		for _, cookie := range ann.Jar.Cookies(must(url.Parse(address))) {
			if !strings.HasPrefix(cookie.Name, "__Host-") {
				cookie.Path = must(url.Parse(address)).Path
				victim.Jar.SetCookies(must(url.Parse(address)), []*http.Cookie{cookie})
			}
		}
	}
	callback := answer(ann, "ann")
	plant(callback)
	victim.open(callback).is(http.StatusBadRequest).says("another browser")
	ann.open(callback).is(http.StatusOK).says("corp:ann")
	plant(ann.base + "/stops")
	victim.get("/stops").is(http.StatusUnauthorized)
	victim.open(answer(victim, "sam")).is(http.StatusOK)
	victim.get("/stops").is(http.StatusOK).says("Sam on-call")

	for _, cookie := range ann.Jar.Cookies(must(url.Parse(front.URL + "/other"))) {
		if !strings.HasPrefix(cookie.Name, "__Host-") {
			t.Errorf("the host's other paths get %v", cookie)
		}
	}
}

func TestSeveralTabs(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	v, base := c.stranger(), must(url.Parse(c.URL+api.ConsolePath))
	first, second := c.answer(v, "sam", "/stops"), c.answer(v, "sam", "/verifiers")
	v.token = v.open(second).is(http.StatusOK).find(`name="token" value="(\w+)"`)
	replaced := c.stranger()
	replaced.Jar.SetCookies(base, v.Jar.Cookies(base))
	v.open(first).is(http.StatusOK)
	replaced.get("").is(http.StatusUnauthorized)
	v.post("/resume", "kind", "all").is(http.StatusOK)
	v.post("/resume", "kind", "all", "token", c.person("ruth").token).is(http.StatusForbidden)

	t.Log("trips that were given up do not pile up")
	for range 40 {
		v.next(c.URL + "/sign-in")
	}
	if size := len(fmt.Sprint(v.Jar.Cookies(must(url.Parse(c.URL + "/sign-in"))))); size > 7200 {
		t.Errorf("the browser sends %d bytes of cookies", size)
	}
}

func TestAPersonsSignInsEnd(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	leaving, kept := c.person("sam"), c.stranger()
	base := must(url.Parse(leaving.base))
	kept.Jar.SetCookies(base, leaving.Jar.Cookies(base))
	leaving.post("/sign-out", "token", "").is(http.StatusForbidden)
	kept.get("").is(http.StatusOK)
	leaving.post("/sign-out").is(http.StatusUnauthorized)
	kept.post("/stop", "kind", "all").is(http.StatusUnauthorized).says("Nothing was stopped")

	t.Log("a stop of the subject ends them, and a resume brings none back")
	stopped, subject := c.person("sam"), api.Target{Subject: "corp:sam"}
	must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: subject}))
	stopped.get("").is(http.StatusUnauthorized)
	stopped.open(c.answer(stopped, "sam", "")).is(http.StatusForbidden).says("is stopped")
	must(client.Call(t.Context(), c.admin, api.Resume, api.ResumeRequest{Target: subject}))
	stopped.get("").is(http.StatusUnauthorized)

	t.Log("a person has at most 20")
	oldest := c.person("sam")
	c.ahead.Store(int64(time.Second))
	for range 19 {
		c.person("sam")
	}
	oldest.get("").is(http.StatusOK)
	newest := c.person("sam")
	oldest.get("").is(http.StatusUnauthorized)

	c.ahead.Store(int64(8*time.Hour + time.Minute))
	newest.get("").is(http.StatusUnauthorized)
	c.ahead.Store(0)
	newest.get("").is(http.StatusOK)

	t.Log("a restore ends them, and whoever is on call can sign in to resume")
	must(0, datadir.Place{Dir: c.config.DataDir}.Change(t.Context(), func(o authority.Offline) error {
		_, err := o.Renew(time.Time{})
		return err
	}))
	newest.get("").is(http.StatusUnauthorized)
	c.person("sam").get("").says("Everything is stopped", "you resume")
}

func TestClaimsFromUserinfo(t *testing.T) {
	t.Parallel()
	c := newCompany(t, also(t, func(string) string { return "    groups_claim: teams\n" }))
	answers := func(userinfo map[string]any) {
		c.corp.add(map[string]map[string]any{
			discovery: {"userinfo_endpoint": c.corp.url + "/userinfo", "scopes_supported": []string{"openid", "groups"}}, "/userinfo": userinfo,
		})
	}
	answers(map[string]any{"sub": "ann", "teams": []string{"sre"}, "email": "ann@corp.example"})
	c.person("ann").get("").says("ann@corp.example on-call")

	v := c.stranger()
	if scope := must(url.Parse(v.next(c.URL + "/sign-in"))).Query().Get("scope"); scope != "openid profile email groups" {
		t.Errorf("the authority asks for %q", scope)
	}
	v.open(c.answer(v, "sam", "")).is(http.StatusServiceUnavailable).says("userinfo") // which is about Ann
	answers(nil)
	v.open(c.answer(v, "sam", "")).is(http.StatusServiceUnavailable).says("userinfo")
}

func TestStrangersCodesDoNotFillTheLog(t *testing.T) {
	t.Parallel()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	c := newCompany(t, func(c *issuer.Config) { c.Logger = slog.New(slog.NewTextHandler(log, nil)) })
	c.corp.add(map[string]map[string]any{"/token": {"error": "invalid_request"}})
	v := c.stranger()
	for range 10 {
		v.open(with(c.answer(v, "sam", ""), "code", "made-up")).is(http.StatusServiceUnavailable)
	}
	if lines := strings.Count(string(must(os.ReadFile(log.Name()))), "a sign-in failed"); lines == 0 || lines == 10 {
		t.Errorf("10 failures made %d lines", lines)
	}
}

func TestAScopeCountsIfItWasAskedForAndGranted(t *testing.T) {
	t.Parallel()
	c := newCompany(t, also(t, func(string) string {
		return `    scopes: [list, send]
    leads: [apps]
    permissions:
      - {scope: list, grant: {scope: [], tools: [pay/list]}}
      - {scope: send, grant: {scope: [], tools: [pay/send]}}
      - {scope: wipe, grant: {scope: [], tools: [pay/wipe]}}
sign_in: {lead: apps}`
	}))
	must(client.Call(t.Context(), c.admin, api.Enrol, api.Enrolment{Kind: api.Lead, Name: "apps", SignIn: true, Grant: []byte(`{"tools":["pay/*"]}`)}))
	c.corp.SignInAs("ann")
	consent := with(c.newCommandLine().link, "authorization_details", "")
	c.stranger().open(consent).says("no scope or group") // the provider does not say what it granted
	c.corp.add(map[string]map[string]any{"/token": {"scope": "openid list wipe"}})
	c.stranger().open(consent).is(http.StatusOK).says("pay/list").lacks("pay/send").lacks("pay/wipe")
}

func TestSeveralProvidersAreNotMixedUp(t *testing.T) {
	t.Parallel()
	var partner *accounts
	c := newCompany(t, also(t, func(issuerURL string) string {
		partner = newAccounts(t, idp.NewKey(), "", issuerURL+"/sign-in/callback/partner")
		return fmt.Sprintf("  - {name: partner, issuer: %q, audience: mandat, client_id: mandat}\n", partner.url)
	}))
	for _, a := range []*accounts{c.corp, partner} {
		a.add(map[string]map[string]any{discovery: {"authorization_response_iss_parameter_supported": false}})
	}
	v := c.stranger()
	v.open(c.URL+"/sign-in").is(http.StatusOK).says("Sign in with corp", "Sign in with partner")
	v.open(c.URL + "/sign-in?provider=nobody").is(http.StatusNotFound)

	t.Log("partner sends the browser on to corp, whose code must not go to partner")
	asked := must(url.Parse(with(v.next(c.URL+"/sign-in?provider=partner"), "redirect_uri", c.URL+"/sign-in/callback", "login_hint", "ruth")))
	v.open(with(v.next(c.corp.url+asked.RequestURI()), "iss", "")).is(http.StatusBadRequest).says("does not show that it is from partner")

	t.Log("each works without iss, and a group counts only at its own provider")
	v.open(with(c.answer(v, "ruth", ""), "iss", "")).says("ruth admin")
	v.open(with(v.next(v.next(c.URL+"/sign-in?provider=partner")+"&login_hint=ruth"), "iss", "")).says("partner:ruth", "You see what is your own")
}

func TestBadSettingsForSignIn(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"operators: [{group: a, roles: [admin]}]":               "client_id is missing",
		"client_id: m, operators: [{group: a, roles: [Admin]}]": "roles from [admin on-call",
		"client_id: m, operators: [{roles: [admin]}]":           "needs a group",
		"client_id: m, client_secret_file: lost":                "client_secret_file",
	} {
		file := settingsFile(t, " [{name: corp, issuer: 'https://login.example', audience: m, "+settings+"}]")
		if _, err := issuer.Open(t.Context(), issuer.Config{URL: "http://127.0.0.1:1", DataDir: t.TempDir(), File: file}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", settings, err)
		}
	}
}
