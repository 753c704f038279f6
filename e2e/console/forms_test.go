package console

import (
	"context"
	"database/sql"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/internal/demo/idp"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/verify"
)

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) { must(0, chromedp.Do(b.ctx, steps...)) }

func devtools[In, Out any](command cdp.Command[In, Out], in In) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, t *chromedp.Target) error {
		_, err := cdp.Call(ctx, t, command, in)
		return err
	})
}

// middleOf scrolls an element into sight, and says where it is.
func (b browser) middleOf(selector string) (x, y float64) {
	at := must(chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(e => {
		e.scrollIntoView({block: "nearest"}); const r = e.getBoundingClientRect(); return [r.x + r.width/2, r.y + r.height/2] })(document.querySelector(%q))`, selector))))
	return at[0], at[1]
}

func (b browser) within(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`document.querySelector(%q)?.innerText.includes(%q)`, selector, text))
}

// doubleClick clicks again when the authority has acted on the first click, but before its
// reply has arrived. The browser then drops that reply, cookies and all.
func (b browser) doubleClick(selector string, acted func() bool) {
	b.t.Helper()
	delay := func(ms float64) chromedp.Action[chromedp.Void] {
		return devtools(network.EmulateNetworkConditionsByRule, network.EmulateNetworkConditionsByRuleParams{
			MatchedNetworkConditions: []*network.Conditions{{Latency: ms, DownloadThroughput: -1, UploadThroughput: -1}},
		})
	}
	x, y := b.middleOf(selector)
	b.do(delay(float64(time.Minute.Milliseconds())), chromedp.MouseClickXY(x, y))
	testenv.Eventually(b.t, "the first click to act", acted)
	posts := chromedp.WaitEvent(network.RequestWillBeSent, func(e network.EventRequestWillBeSent) bool { return e.Request.Method == http.MethodPost },
		chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	must(chromedp.Run(b.ctx, posts))
	b.do(delay(0))
}

func (s *site) entriesOfKind(kind event.Kind) int {
	return len(must(client.Call(s.t.Context(), s.admin, event.List, event.Query{Kind: kind})).Entries)
}

func (s *site) stop(by *client.Client, target api.Target, reason string) api.Stop {
	return must(client.Call(s.t.Context(), by, api.Revoke, api.StopRequest{Target: target, Reason: reason}))
}

func TestADoubleClickIsOneClick(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, base := newBrowser(t), c.URL+api.ConsolePath
		for _, off := range []bool{true, false} {
			b.do(devtools(emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: off}))
			link, other := c.link(c.admin, ""), c.stranger()
			other.open(link).is(http.StatusOK)
			b.open(link)
			b.doubleClick("#sign-in", func() bool { return c.stranger().open(link).StatusCode == http.StatusUnauthorized })
			b.within("#outcome", "You are signed in as operator.")
			for _, second := range []*visitor{other, c.stranger()} { // one that had the button before, and one that never did
				second.post("/sign-in", "code", codeOf(link)).is(http.StatusUnauthorized).says("used or has expired")
			}
		}

		b.open(base + "/stop?target=boss")
		b.doubleClick("#stop", func() bool { return c.entriesOfKind(event.KindStop) == 1 })
		b.within("#outcome", "You stopped boss, as stop 1.")
		b.open(base + "/stops")
		b.await(`!document.querySelector("#outcome")`)
		x, y := b.middleOf(".resume") // a second click that lands on the next page presses nothing
		b.await(`!addEventListener("click", (event) => (window.ignored = event.defaultPrevented))`)
		b.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
		b.await(`ignored`)
		b.doubleClick(".resume", func() bool { return c.entriesOfKind(event.KindResumption) == 1 })
		b.within("#outcome", "Resumed already")
		if got := fmt.Sprint(c.entriesOfKind(event.KindStop), c.entriesOfKind(event.KindRepeat), c.entriesOfKind(event.KindResumption)); got != "1 0 1" {
			t.Errorf("stops, repeats and resumes: %s", got)
		}
		b.press(`form[action$="sign-out"] button`)
		b.within("#outcome", "You are signed out.")
	})
}

func TestStoppingAndResuming(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, base, duty := newBrowser(t), c.URL+api.ConsolePath, c.operator("duty", api.OnCall)
		anns, bobs := c.delegate(c.agentFor("ann", "errands"), "reader"), c.delegate(c.agentFor("bob", "errands"), "reader")
		key := api.Target{Name: anns.DID().String()}
		b.signInAs(c, "sam")

		t.Log("two agents with one name are told apart")
		b.open(base + "/stop?target=reader")
		b.shows("Which reader?", "for corp:ann", "for corp:bob")
		b.shot("stop-which")
		b.press(fmt.Sprintf(`a[href$=%q]`, key.Name[len("did:key:"):]))
		b.within("#whose", "corp:ann")

		t.Log("a stop after the sign-in's end stops nothing, says so, and keeps its reason")
		for _, signIn := range []func(){
			func() { b.signIn(c.link(c.admin, "")) },
			func() { b.press(`a[href$="provider=corp"]`); b.press(`button[value="sam"]`) },
		} {
			b.do(chromedp.SendKeys(chromedp.CSS(`[name="reason"]`), "é&"), devtools(network.ClearBrowserCookies, cdp.Empty{}))
			b.press("#stop")
			b.shows("Nothing was stopped")
			b.shot("stop-signed-out")
			signIn()
			b.shows("Stop reader?", "when you pressed Stop")
		}
		b.await(`document.querySelector("[name=reason]").value === "é&é&"`)
		b.shot("stop-preview")
		c.expect(anns, "list", `{}`, "")

		t.Log("a second operator is told who was first, and their reason is kept")
		c.stop(duty, key, "reads too much"+markup)
		b.press("#stop")
		b.within("#outcome", "had been stopped by duty at")
		b.within("#causes", "reads too much"+markup)
		b.within("#causes", "Repeated by corp:sam")
		b.shows("é&é&", "corp:ann", "The stop is final")
		b.shot("stop-repeated")
		c.expect(anns, "list", `{}`, verify.ReasonRevoked)
		c.expect(bobs, "list", `{}`, "")

		t.Log("Resume lifts neither a newer stop nor a newer repeat")
		b.open(base + "/stops")
		b.within("#blocks", "for corp:ann")
		must(client.Call(t.Context(), duty, api.Resume, api.ResumeRequest{Target: key}))
		c.stop(duty, key, "at it again")
		b.press(".resume")
		b.within(".sentence", "reader is now under stop 2, made by duty at")
		b.within(".sentence", "at it again")
		if again := c.stop(c.admin, key, "the key has leaked"); again.First == nil || again.First.By != "duty" || again.Repeats != 1 {
			t.Errorf("the second operator hears %+v", again)
		}
		b.press(".resume")
		b.within(".sentence", "stop 2, repeated by operator at")
		b.within("#blocks", "the key has leaked")
		b.shot("stops-refused")
		b.press(".resume")
		b.within("#outcome", "Resumed reader")
		if resumes := c.entriesOfKind(event.KindResumption); resumes != 2 {
			t.Errorf("%d resumes", resumes)
		}

		t.Log("an old preview stops, but a form that is sent again undoes no resume")
		v, other := c.person("sam"), c.signIn(c.admin)
		form := func() []string {
			return []string{"kind", "all", "reason", "drill", "form", v.get("/stop?kind=all").find(`name="form" value="(\w+)"`)}
		}
		sent, unsent := form(), form()
		v.post("/stop", append(sent, "token", other.token)...).is(http.StatusForbidden).says("nothing was stopped").find(`value="(drill)"`)
		v.post("/stop", sent...).says("You stopped everything, as stop 3.")
		v.post("/resume", "kind", "all").is(http.StatusConflict)
		v.post("/resume", "kind", "all", "stop", "3").says("Resumed everything")
		v.post("/stop", sent...).is(http.StatusConflict).says("nothing was stopped", "resumed since").lacks("Everything is stopped")
		v.post("/stop", unsent...).says("as stop 4.", "Everything is stopped")
	})
}

func TestClosesDoNotBuryAStop(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, base := newBrowser(t), c.URL+api.ConsolePath
		c.stop(c.admin, api.Target{Name: c.id(c.agentFor("bob", "rogue"))}, "the incident")
		race(21, func(i int) int { return must(0, c.delegate(c.lead, fmt.Sprint("job", i)).Close()) })
		c.agentFor("ann", "errands")
		ann := c.person("ann")
		all := []string{"kind", "subject", "target", "corp:ann", "reason", "done for today", "form", "one"}
		ann.post("/stop", all...).says("as stop 23.")
		ann.post("/stop", all...).says("as stop 23.")
		later := c.agentFor("ann", "later")
		ann.post("/stop", all...).is(http.StatusConflict).says("sent before")
		c.expect(later, "list", `{}`, "")

		b.signInAs(c, "sam")
		b.open(base + "/stops")
		b.within("#stops", "operator: the incident")
		b.within("#stops", "for corp:bob")
		b.within("#closes", "corp:ann: done for today")
		b.await(`document.querySelectorAll("#stops tbody tr").length === 1`)
		b.shot("stops")

		t.Log("nor do 100,000")
		driver, source := "sqlite", filepath.Join(c.config.DataDir, "mandat.db")+"?_pragma=busy_timeout(30000)"
		if c.config.Postgres != "" {
			driver, source = "pgx", c.config.Postgres
		}
		db := must(sql.Open(driver, source))
		defer db.Close()
		must(db.ExecContext(t.Context(), `WITH RECURSIVE n(i) AS (SELECT 24 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
			INSERT INTO stops (number, kind, target, until, mark, created_ms) SELECT i, 'delegation', 'dlg_' || i, 0, '', 0 FROM n`))
		b.open(base + "/stops")
		b.within("#stops", "the incident")
		b.press(`#closes a[href*="show=closes"]`)
		b.within("#closes tbody tr", "99995")
		b.press(`a[rel="next"]`)
		b.within("#closes tbody tr", "99945")
		b.shot("closes")
	})
}

// withHub adds a connection to a service that lets anyone link an account.
func withHub(t *testing.T) func(*issuer.Config) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.Redirect(w, r, with(r.FormValue("redirect_uri"), "code", "c", "state", r.FormValue("state")), http.StatusSeeOther)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"t","token_type":"Bearer"}`)
	}))
	t.Cleanup(hub.Close)
	return also(t, func(string) string {
		return fmt.Sprintf("connections:\n  hub: {authorize_url: %q, token_url: %[1]q, client_id: app, verifiers: [pay]}\n", hub.URL)
	})
}

func TestAnOldUnlinkLeavesANewerLink(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, phone := newBrowser(t), c.person("ann")
		b.signInAs(c, "ann")
		b.open(c.URL + api.ConnectionsPath)
		b.press("#hub a.button")
		b.within("#outcome", "Your account at hub is linked.")
		phone.open(html.UnescapeString(phone.get("/connections").find(`href="([^"]+)">Link again`))).says("is linked.")
		b.press("#hub button")
		b.shows("you linked hub anew")
		b.shot("unlink-refused")
		phone.get("/connections").lacks("not linked")
		b.doubleClick("#hub button", func() bool { return strings.Contains(phone.get("/connections").text(), "not linked") })
		b.within("#outcome", "Your account at hub is unlinked.")
	}, withHub(t))
}

func TestACommandLineGetsTheRolesThatWereShown(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	c.corp.SignInAs("sam")
	v := c.stranger()
	page := v.open(c.newCommandLine().link)
	v.token = page.find(`name="token" value="(\w+)"`)
	c.corp.Put(idp.Person{Sub: "sam", Groups: []string{"root"}})
	c.person("sam")
	v.post("/consent?"+page.Request.URL.RawQuery, "answer", "allow", "roles", page.find(`name="roles" value="([^"]+)"`)).says("your roles have changed")
}
