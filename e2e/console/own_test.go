package console

import (
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

func TestAPersonSeesAndStopsTheirOwnAgents(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		ctx, b := t.Context(), newBrowser(t)
		b.signInAs(c, "ann")
		b.shows("My agents", "No agent acts for you now")
		b.shot("own-empty")

		root, bobs := c.agentFor("ann", "assistant"), c.delegate(c.agentFor("bob", "assistant"), "mailer")
		mailer, booker := c.delegate(root, "mailer"), must(root.Delegate(ctx, sdk.Request{Name: "booker", Intent: "book a trip", Tools: []string{"pay/list"}}))
		c.expect(booker, "list", `{}`, "")
		b.shows("mailer", "book a trip", "1 tree")
		b.shot("own-tree")
		b.open(c.URL + "/console/delegations/" + c.id(booker))
		b.shows("pay/list", "corp:ann")
		b.await(`!/Ceiling|Stop the lead|Stop this key/.test(document.body.innerText)`)
		b.shot("own-delegation")

		t.Log("a name that Bob's agent has too means hers")
		b.open(c.URL + "/console/stop?target=mailer")
		b.shot("own-stop")
		b.press("#stop")
		b.shows("You stopped mailer", "The stop is final", "corp:ann")
		b.shot("own-landing")
		c.expect(mailer, "list", `{}`, verify.ReasonRevoked)
		c.expect(booker, "list", `{}`, "")

		b.open(c.URL + "/console")
		b.press("#stop-mine")
		b.shows("Stop all my agents?", "It will halt 2 delegations")
		b.shot("own-stop-all")
		b.press("#stop")
		b.shows("The stop is final", "Halted 2 delegations of yours")
		c.expect(booker, "list", `{}`, verify.ReasonRevoked)
		c.expect(bobs, "list", `{}`, "")

		t.Log("that blocked nobody; an operator's block she sees, and cannot lift")
		again := c.agentFor("ann", "again")
		c.expect(again, "list", `{}`, "")
		stop := must(client.Call(ctx, c.admin, api.Revoke, api.StopRequest{Target: api.Target{Name: "boss"}, Reason: "maintenance"}))
		b.open(c.URL + "/console/stops")
		b.shows("Only an operator can resume", "maintenance", "mailer")
		b.shot("own-stops")
		ann := c.person("ann")
		ann.get("/stops/3").says("Halted 1 delegation of yours", "operator", "maintenance").lacks("bob")
		ann.post("/resume", "kind", "agent", "target", stop.Target, "stop", "3", "repeats", "0").is(http.StatusForbidden).says("for operators")
		for _, page := range []string{"record", "approvals", "connections"} {
			b.open(c.URL + "/console/" + page)
			b.shows("My agents")
			b.shot("own-" + page)
		}
		if made := must(client.Call(ctx, c.admin, event.List, event.Query{Kind: event.KindStop, Subject: "corp:ann"})).Entries; len(made) != 2 ||
			made[0].Event.Person != "corp:ann" || made[1].Event.Person != "corp:ann" {
			t.Errorf("her stops are on record as %+v", made)
		}
	})
}

func TestAnOperatorsOwnView(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	sams, bobs, sam := c.agentFor("sam", "sams-agent"), c.agentFor("bob", "bobs-agent"), c.person("sam")
	sam.get("").says("sams-agent", "bobs-agent").find(`id="view"[^>]* href="(/console/mine)"`)
	mine := sam.get("/mine").says("My agents", "sams-agent").lacks("bobs-agent")
	for _, link := range regexp.MustCompile(`(?:href|action)="(/console[^"]*)"`).FindAllStringSubmatch(strings.Replace(mine.html, `href="/console">Everyone`, "", 1), -1) {
		if !strings.HasPrefix(link[1], "/console/mine") {
			t.Errorf("%s leaves the view", link[1])
		}
	}
	sam.get("/mine/verifiers").is(http.StatusForbidden)
	sam.post("/mine/stop", "target", c.id(bobs)).is(http.StatusNotFound)
	sam.post("/mine/stop", "kind", "all").is(http.StatusForbidden).says("only their own")
	if page := sam.post("/mine/stop", "kind", "subject", "target", "corp:sam").says("You stopped"); page.Request.URL.Path != "/console/mine/stops/1" {
		t.Errorf("the stop led to %s", page.Request.URL)
	}
	testenv.Eventually(t, "the stop", func() bool { return c.call(sams, "list", `{}`).Reason == verify.ReasonRevoked })
	c.expect(c.agentFor("sam", "next"), "list", `{}`, "")

	t.Log("where a role ends, an operator has what is their own")
	fays := c.agentFor("fay", "fays-agent")
	fay := c.person("fay")
	fay.get("/record").says("My agents", "fays-agent").lacks("bobs-agent")
	fay.post("/stop", "target", c.id(bobs)).is(http.StatusNotFound)
	fay.post("/stop", "target", c.id(fays)).says("You stopped fays-agent")
	c.expect(bobs, "list", `{}`, "")

	t.Log("a sign-in by link has no view of its own, and a sign-in returns to the view")
	c.signIn(c.admin).get("/mine").is(http.StatusUnauthorized)
	back := c.stranger()
	back.open(c.answer(back, "sam", "/mine/stops")).says("Stop all my agents")
}

func TestAPersonsStopsAreBounded(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	key, all := c.commandLineOf("ann").Client, api.StopRequest{Target: api.Target{Subject: "corp:ann"}}
	c.agentFor("ann", "only")
	for tries := 0; ; tries++ {
		stop, err := client.Call(t.Context(), key, api.Revoke, all)
		if api.LimitExceeded.Is(err) && tries >= 10 {
			break
		} else if err != nil || tries == 100 {
			t.Fatalf("after %d tries: stop %d, %v", tries, stop.Number, err)
		}
	}
	must(client.Call(t.Context(), c.commandLineOf("bob").Client, api.Revoke, api.StopRequest{Target: api.Target{Subject: "corp:bob"}}))
}

func TestAPersonsStopEndsTheirApps(t *testing.T) {
	t.Parallel()
	c := newAppSite(t, appSettings)
	a := c.newAttempt()
	first, second, code := a.redeem(a.allow(), noKey).is(t, "", ""), a.redeem(a.allow(), noKey).is(t, "", ""), a.allow()
	v := &visitor{Client: &http.Client{Jar: a.browser.Jar}, t: t, base: c.url + api.ConsolePath}
	page := v.get("").says("2 trees")
	v.token = page.find(`name="token" value="(\w+)"`)

	t.Log("the stop of an app takes the root that nobody holds")
	app := regexp.MustCompile(`stop\?target=(dlg_\w+)`).FindAllStringSubmatch(page.html, -1)[1][1]
	v.post("/stop", "target", app).says("Halted 2 delegations")
	a.refresh(first, noKey).is(t, "invalid_grant", "")
	second = a.refresh(second, noKey).is(t, "", "")

	v.post("/stop", "kind", "subject", "target", "corp:alice").says("Halted 2 delegations")
	a.refresh(second, noKey).is(t, "invalid_grant", "")
	a.redeem(code, noKey).is(t, "invalid_grant", "withdrawn")
	v.get("").says("mandat login --issuer " + c.url)
	a.redeem(a.allow(), noKey).is(t, "", "")
	c.auditPasses()
}

func TestAnAgentOpensNoPageAndAnswersNoRequest(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	ctx, agent := t.Context(), c.delegate(c.agentFor("ann", "assistant"), "worker")
	request, token := c.call(agent, "send", `{"amount":5}`).Approval, must(agent.Token(ctx))
	key := c.admin.As(must(credential.ParseAgent(agent.Credential())).Key)
	for _, r := range operations() {
		if path := strings.TrimPrefix(r.name, "POST "); regexp.MustCompile(`/(list|inspect|answer|withdraw|link|explain)$|/stops/`).MatchString(path) {
			if err := key.Do(ctx, client.Request{Path: path, ContentType: "application/json", Body: []byte(`{}`), AccessToken: token}, nil); err == nil ||
				(!api.AccessDenied.Is(err) && !api.InvalidProof.Is(err)) {
				t.Errorf("%s with an agent's token: %v", path, err)
			}
			if err := key.Do(ctx, client.Request{Path: path, ContentType: "application/json", Body: []byte(`{}`)}, nil); !api.AccessDenied.Is(err) {
				t.Errorf("%s with an agent's key: %v", path, err)
			}
		}
	}
	v, base := c.stranger(), must(url.Parse(c.URL+api.ConsolePath))
	v.Jar.SetCookies(base, []*http.Cookie{{Name: c.person("ann").Jar.Cookies(base)[0].Name, Value: token}})
	for _, r := range []*http.Request{must(http.NewRequest(http.MethodGet, v.base, nil)), v.form("/approvals/"+request, "answer", "approve")} {
		r.Header.Set("Authorization", "Bearer "+token)
		v.do(r).is(http.StatusUnauthorized)
	}
	c.expect(agent, "send", `{"amount":5}`, verify.ReasonApproval)
}

func TestAPersonsCommandLine(t *testing.T) {
	t.Parallel()
	c, me := newCompany(t), filepath.Join(t.TempDir(), "me.json")
	worker, bobs := c.delegate(c.agentFor("ann", "assistant"), "worker"), c.delegate(c.agentFor("bob", "bobs-assistant"), "worker")
	login, link := testenv.Start(t, e2etest.Command(t, "login", "--issuer", c.URL, "--operator", "--no-browser", "--out", me)), regexp.MustCompile(`(http\S+/authorize\S+)\s`)
	testenv.Eventually(t, "a link", func() bool { return link.MatchString(login.Output()) })
	v := c.stranger()
	v.open(c.answerPage(v, "ann", link.FindStringSubmatch(login.Output())[1], "allow"))
	if err := login.Wait(); err != nil || !strings.Contains(login.Output(), "to answer for your own agents") {
		t.Fatalf("%v: %s", err, login.Output())
	}
	for _, step := range []struct {
		line, says string
		ok         bool
	}{
		{"tree", "worker", true}, {"inspect worker", "corp:ann", true}, {"inspect boss", "assistant", true}, {"audit list", "worker", true},
		{"approvals list", "", true}, {"console", "sign in as corp:ann", true},
		{"revoke --all", "only their own", false}, {"resume boss", "for operators", false}, {"audit export", "for operators", false},
		{"agent list", "for operators", false},
		{"revoke worker", "to stop it too: mandat revoke dlg_", true}, {"revoke worker", "already revoked", true},
		{"inspect stop_1", "corp:ann", true}, {"revoke boss", "can start again for you", true},
	} {
		p := testenv.Start(t, e2etest.Command(t, append(strings.Fields(step.line), "--as", me)...))
		err := p.Wait()
		if said := p.Output(); (err == nil) != step.ok || !strings.Contains(said, step.says) || strings.Contains(said, "corp:bob") || strings.Contains(said, "mandat login") {
			t.Errorf("%s: %v: %s", step.line, err, said)
		}
	}
	c.expect(worker, "list", `{}`, verify.ReasonRevoked)
	c.expect(bobs, "list", `{}`, "")
}
