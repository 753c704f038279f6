package console

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
)

func TestAHostSignsIn(t *testing.T) {
	t.Parallel()
	c := newAppSite(t, appSettings)
	a := c.newAttempt("scope=openid offline_access", "prompt=consent")
	page := a.open().is(http.StatusOK).
		says("Editor unverified", "Alice corp:alice", "on this computer", loopback, "files/*", "a path under", "files/secret", "8 hours", "bearer token", "cannot hand").
		lacks("mail/send").lacks("admin")
	if h := page.Header; !strings.Contains(h.Get("Content-Security-Policy"), "frame-ancestors 'none'") || h.Get("Cache-Control") != "no-store" {
		t.Errorf("the page may be framed or kept: %v", h)
	}
	code := a.codeIn(a.answer(page))
	recorded := c.mandates()
	r := a.redeem(code, noKey).is(t, "", "")
	held := c.held(r)
	if r.TokenType != "Bearer" || r.Scope != "files:read files:write" || held.Depth() != 0 || !slices.Equal(held.Audience(), []string{"files"}) {
		t.Errorf("the host got %+v", r)
	}
	if len(recorded) != 1 || !recorded[0].Bearer || recorded[0].ClientName != "Editor" || string(recorded[0].Grant) != string(must(held.MarshalJSON())) {
		t.Errorf("the record has %+v", recorded)
	}
	a.refresh(r, noKey).is(t, "", "")

	a.answer(page, "answer=deny").is(http.StatusConflict).says("Deny does not take that back")

	t.Log("consent is never remembered, and a denial reaches the app")
	denied := a.answer(a.open().is(http.StatusOK), "answer=deny").is(http.StatusSeeOther)
	if heard := a.heard(denied.Header.Get("Location")); heard.Get("error") != "access_denied" || heard.Has("code") || len(c.mandates()) != 1 {
		t.Errorf("after Deny the app hears %v", heard)
	}

	t.Log("a scope that the lead knows narrows, even one that the person lacks")
	for asked, want := range map[string]string{"": "files:read files:write", "files:read offline_access": "files:read", "admin": ""} {
		a := c.newAttempt("scope="+asked, "state=")
		if got := a.redeem(a.allow(), noKey).is(t, "", "").Scope; got != want {
			t.Errorf("scope %q gives %q, want %q", asked, got, want)
		}
	}
}

func TestAKeySignsIn(t *testing.T) {
	t.Parallel()
	c, key, other := newAppSite(t, appSettings), did.NewKey(), did.NewKey()
	for _, changes := range [][]string{
		{"client_id=" + key.DID().String(), "resource="},
		{"dpop_jkt=" + key.DID().Thumbprint()},
	} {
		a := c.newAttempt(changes...)
		code := a.codeIn(a.answer(a.open().says("only with the app").lacks("bearer")))
		a.redeem(code, noKey).is(t, "invalid_grant", "DPoP")
		a.redeem(code, other, "client_id=").is(t, "invalid_grant", "")
		r := a.redeem(code, key).is(t, "", "")
		if held := c.held(r); r.TokenType != "DPoP" || held.Depth() != 3 || held.Offers("mail/send", grant.Read) == a.query.Has("resource") {
			t.Errorf("%v: the key got %+v", changes, r)
		}
		a.refresh(r, key).is(t, "", "")
	}

	t.Log("the request can hold a grant of some size")
	var tools []string
	for i := range 55 {
		tools = append(tools, fmt.Sprintf(`"files/tool_%d":{"args":{"path":{"path_under":["/home/alice/%d"]}}}`, i, i))
	}
	a := c.newAttempt("client_id="+key.DID().String(), `authorization_details=[{"type":"mandat","tools":{`+strings.Join(tools, ",")+`}}]`)
	if held := c.held(a.redeem(a.allow(), key)); len(held.Tools()) != len(tools) {
		t.Errorf("the key holds %v", held.Tools())
	}

	t.Log("an app that named no key gets a bearer only where the page said so")
	for why, a := range map[string]*attempt{
		"--accept-bearer":       c.newAttempt("resource=" + mailURL),
		"exactly one resource":  c.newAttempt("resource="),
		"sign_in.bearer is off": newAppSite(t, "{lead: assistants}").newAttempt(),
	} {
		code := a.codeIn(a.answer(a.open().says("only if the app holds a key", why)))
		a.redeem(code, noKey).is(t, "invalid_grant", "no bearer")
		again := url.Values{
			"grant_type": {"refresh_token"}, "refresh_token": {a.redeem(code, key).is(t, "", "").RefreshToken},
			"client_id": a.query["client_id"], "scope": {"openid files:read"}, // as an app repeats them
		}
		if got := a.token(again, key).is(t, "", "").Scope; got != "files:read" {
			t.Errorf("the refresh has the scope %q", got)
		}
	}
}

func TestACodeWorksOnce(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { testCodes(t, newAppSite(t, appSettings)) })
	t.Run("two replicas on Postgres", func(t *testing.T) {
		database := testenv.Database(t)
		replica := func(c *issuer.Config) { c.Postgres, c.Secret = database, []byte(strings.Repeat("s", 32)) }
		testCodes(t, newAppSite(t, appSettings, replica, replica))
	})
}

func testCodes(t *testing.T, c *appSite) {
	a := c.newAttempt()
	code := a.allow()
	refuseWrong := func() {
		for change, want := range map[string]string{
			"code=" + code + "A": "invalid_grant",
			"code=":              "invalid_request",
			"code_verifier=":     "invalid_grant",
			"code_verifier=" + oauth2.GenerateVerifier():     "invalid_grant",
			"code_verifier=" + a.query.Get("code_challenge"): "invalid_grant",
			"redirect_uri=": "invalid_grant",
			"redirect_uri=http://localhost:4712/callback":        "invalid_grant",
			"client_id=" + c.newAttempt().query.Get("client_id"): "invalid_grant",
			"client_id=someone":                 "invalid_client",
			"client_id=":                        "invalid_client",
			"resource=" + mailURL:               "invalid_target",
			"resource=" + filesURL + ".example": "invalid_target",
		} {
			t.Log(change)
			a.redeem(code, noKey, change).is(t, want, "")
		}
	}
	refuseWrong()
	r := a.redeem(code, noKey, "resource="+filesURL).is(t, "", "")
	refuseWrong()
	r = a.refresh(r, noKey).is(t, "", "") // a code in a log has stopped nobody
	a.redeem(code, noKey).is(t, "invalid_grant", "a second time")
	a.refresh(r, noKey).is(t, "invalid_grant", "")

	t.Log("of racing redemptions one wins, and is stopped")
	code = a.allow()
	won := race(6, func(int) oauthReply { return a.redeem(code, noKey) })
	if won = slices.DeleteFunc(won, func(r oauthReply) bool { return r.Error == "invalid_grant" }); len(won) != 1 {
		t.Fatalf("the winners are %+v", won)
	}
	a.refresh(won[0].is(t, "", ""), noKey).is(t, "invalid_grant", "")

	t.Log("a double click makes one mandate and one tree, which lives")
	page, before := a.open(), len(c.mandates())
	clicks := race(2, func(int) reply { return a.answer(page) })
	a.answer(page, "tier=read").is(http.StatusConflict)
	won = race(2, func(i int) oauthReply { return a.redeem(a.codeIn(clicks[i]), noKey) })
	if won = slices.DeleteFunc(won, func(r oauthReply) bool { return r.Error == "invalid_grant" }); len(won) != 1 || len(c.mandates()) != before+1 {
		t.Fatalf("%d mandates, and the winners are %+v", len(c.mandates())-before, won)
	}
	a.answer(page).is(http.StatusConflict).says("Already answered").lacks("Return to the app")
	a.refresh(won[0], noKey).is(t, "", "")

	t.Log("a stop of the person ends their codes for good")
	code = a.allow()
	must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: api.Target{Subject: "corp:alice"}}))
	must(client.Call(t.Context(), c.admin, api.Resume, api.ResumeRequest{Target: api.Target{Subject: "corp:alice"}}))
	a.redeem(code, noKey).is(t, "invalid_grant", "unknown")

	c.auditPasses()

	t.Log("codes and pages expire")
	c.idp.SignInAs("bob")
	code, page = a.allow(), a.open()
	c.ahead.Store(int64(5 * time.Minute))
	a.redeem(code, noKey).is(t, "invalid_grant", "expired")
	c.ahead.Store(int64(15 * time.Minute))
	a.answer(page).is(http.StatusBadRequest).says("too long", "Start again")
}

func race[T any](n int, run func(int) T) []T {
	results := make([]T, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { results[i] = run(i) })
	}
	all.Wait()
	return results
}

func TestAPersonAllowsLess(t *testing.T) {
	t.Parallel()
	c := newAppSite(t, appSettings)
	a := c.newAttempt()
	// The tools are files/* and files/delete, in that order.
	held := c.held(a.redeem(a.allow("tool=0", "scope=files:read", "tier=write", "ttl=3600s"), noKey))
	if !held.Offers("files/list", grant.Write) || held.Offers("files/delete", grant.Read) || held.Offers("files/secret", grant.Read) ||
		held.Tier() != grant.Write || held.TTL() != time.Hour || !slices.Equal(held.Scope(), []string{"files:read"}) {
		t.Errorf("the app holds %s", must(held.MarshalJSON()))
	}
	held = c.held(a.redeem(a.allow("tool=1", "scope=admin"), noKey))
	remove := func(path string) error {
		return held.Allows(grant.Call{Tool: "files/delete", Args: fmt.Appendf(nil, `{"path":%q}`, path)})
	}
	if held.Offers("files/list", grant.Read) || remove("/tmp/a") != nil || remove("/etc/a") == nil || len(held.Scope()) != 0 {
		t.Errorf("the app holds %s", must(held.MarshalJSON()))
	}

	page := a.open()
	a.answer(page, "ttl=86400s").is(http.StatusBadRequest).says("that the page offered")
	a.answer(page, "token=0").is(http.StatusForbidden)
	a.answer(page, "ticket=00").is(http.StatusBadRequest).says("nothing was allowed")
	page = a.answer(page, "tool=", "scope=", "tier=read").is(http.StatusBadRequest).says("nothing is left")
	if held = c.held(a.redeem(a.codeIn(a.answer(page, "tool=1")), noKey)); held.Tier() != grant.Read {
		t.Errorf("the page forgot the tier: %s", must(held.MarshalJSON()))
	}

	t.Log("what the lead gains later is not given")
	page, code := a.open(), a.allow()
	c.setCeiling(strings.Replace(appCeiling, "ttl: 8h", "ttl: 9h", 1))
	a.answer(page).is(http.StatusBadRequest).says("has changed", "Start again")
	if held = c.held(a.redeem(code, noKey)); held.TTL() != 8*time.Hour {
		t.Errorf("the app holds %s", must(held.MarshalJSON()))
	}
	code = a.allow()
	c.setCeiling(strings.Replace(appCeiling, "ttl: 8h", "tier: read", 1))
	a.redeem(code, noKey).is(t, "invalid_grant", "changed")
}

func TestOnePersonsCodesAreBounded(t *testing.T) {
	t.Parallel()
	c := newAppSite(t, appSettings)
	a := c.newAttempt()
	page := a.open()
	for range 64 {
		a.codeIn(a.answer(page))
	}
	a.answer(a.open()).is(http.StatusTooManyRequests).says("wait five minutes")
	c.idp.SignInAs("bob")
	a.redeem(a.allow(), noKey).is(t, "", "")
}

func TestEveryErrorIsAPage(t *testing.T) {
	t.Parallel()
	c, key := newAppSite(t, appSettings), did.NewKey().DID()
	for _, bad := range []struct{ change, says, told string }{
		{"client_id=", "client_id is missing", ""},
		{"client_id=someone", "add it again", ""},
		{"client_id=https://app.example/client.json", "client_metadata_hosts", ""},
		{"redirect_uri=https://evil.example/callback", "sign_in.redirect_uris", ""},
		{"redirect_uri=https://host.example/callback?tenant=1", "not one that the app registered", ""},
		{"redirect_uri=http://localhost:4711/other", "not one that the app registered", ""},
		{"state=" + strings.Repeat("s", 9000), "bytes", ""},
		{"state=" + noise(5000), "too long", "access_denied"},
		{"response_type=token", "response_type", "unsupported_response_type"},
		{"response_mode=form_post", "response_mode", "unsupported_response_mode"},
		{"code_challenge=", "code_challenge", "invalid_request"},
		{"code_challenge=short", "SHA-256", "invalid_request"},
		{"code_challenge_method=plain", "S256", "invalid_request"},
		{"code_challenge_method=", "S256", "invalid_request"},
		{"dpop_jkt=" + key.String(), "thumbprint", "invalid_request"},
		{"resource=https://other.example/mcp", "no verifier is enrolled", "invalid_target"},
		{"resource=files", "absolute", "invalid_target"},
		{`authorization_details=[{"type":"mandat","scope":["admin"]}]`, "admin", "invalid_scope"},
		{`authorization_details=[{"type":"mandat","name":"did:key:z"}]`, "DID", "invalid_authorization_details"},
	} {
		t.Logf("%.80s", bad.change)
		a := c.newAttempt(bad.change)
		page := a.open().says(bad.says)
		if page.StatusCode < http.StatusBadRequest {
			t.Errorf("the status is %d", page.StatusCode)
		}
		if bad.told == "" {
			page.lacks("Return to the app")
		} else if told := a.back(page).Get("error"); told != bad.told {
			t.Errorf("the app hears %q", told)
		}
	}
	a := c.newAttempt()
	a.browser.get(a.link() + "&redirect_uri=" + loopback).is(http.StatusBadRequest).says("repeated").lacks("Return to the app")
	c.newAttempt("client_id="+key.String(), "dpop_jkt="+did.NewKey().DID().Thumbprint()).open().says("different keys")
	c.newAttempt("client_id="+key.String(), "redirect_uri=cursor://app/callback").open().says("only a loopback")
	c.idp.SignInAs("guest")
	a.back(a.open().says("maps to a permission"))
	c.idp.SignInAs("alice")
	c.setCeiling("tools: [mail/send]")
	a.back(a.open().says("do not reach"))
	must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: api.Target{Name: "assistants"}}))
	a.back(a.open().says("is stopped"))
	c.idp.SignInAs("bob")
	must(client.Call(t.Context(), c.admin, api.Revoke, api.StopRequest{Target: api.Target{Subject: "corp:bob"}}))
	a.back(a.open().says("Signing in did not work", "corp:bob is stopped"))
	c.idp.SignInAs("alice")
	must(client.Call(t.Context(), c.admin, api.Remove, api.PartyName{Kind: api.Lead, Name: "assistants"}))
	a.back(a.open().says("mandat agent add assistants"))
	if len(c.mandates()) != 0 {
		t.Error("a refusal left a mandate")
	}
}
