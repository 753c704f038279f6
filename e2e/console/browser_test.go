package console

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// markup would add an element, or leave an attribute, if it were not escaped.
const markup = `"><b class=injected>x</b>`

type browser struct {
	t   *testing.T
	ctx context.Context
}

// chromium is started by the first test that needs it.
var chromium struct {
	sync.Mutex
	ctx  context.Context
	stop func()
}

func TestMain(m *testing.M) {
	if m.Run(); chromium.stop != nil {
		chromium.stop()
	}
}

func sharedChromium(t *testing.T) context.Context {
	path := testenv.Chromium(t)
	chromium.Lock()
	defer chromium.Unlock()
	if chromium.ctx == nil {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
		ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
		chromium.ctx, _ = chromedp.NewContext(ctx)
		chromium.stop = stop
		must(0, chromedp.Do(chromium.ctx))
	}
	return chromium.ctx
}

// newBrowser has cookies of its own. It fails the test on a script's error or a breach of the content policy.
func newBrowser(t *testing.T) browser {
	ctx, expire := context.WithTimeout(sharedChromium(t), 3*time.Minute)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithNewBrowserContext())
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || (m.Type == "error" && m.Source != "network" && !strings.Contains(m.Text, "blocked by CORS policy")) {
				t.Errorf("the browser says: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		expire()
		<-done
	})
	return browser{t, ctx}
}

// load returns the status of the page that the steps lead to.
func (b browser) load(steps ...chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	resp, err := chromedp.RunResponse(b.ctx, steps...)
	if err != nil {
		b.t.Fatal(err)
	}
	return int(resp.Status)
}

func (b browser) open(url string) int { return b.load(chromedp.Navigate(url)) }

// press uses a control by keyboard.
func (b browser) press(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))`, selector))
	b.load(chromedp.KeyEvent(kb.Enter))
}

func (b browser) await(condition string) {
	b.t.Helper()
	testenv.Eventually(b.t, condition, func() bool {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](condition)) // a page may be loading
		return holds
	})
}

// shows waits for texts, and checks that no markup took effect and nothing
// reaches past the screen's edge.
func (b browser) shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf(`document.body.innerText.includes(%q)`, text))
	}
	b.await(`!document.querySelector(".injected") && document.documentElement.scrollWidth <= innerWidth`)
}

func (b browser) signIn(link string) {
	b.open(link)
	b.press("#sign-in")
}

// signInAs goes through the company's provider, and ends on the console's first page.
func (b browser) signInAs(c *company, sub string) {
	b.t.Helper()
	b.open(c.URL + "/sign-in?provider=corp")
	b.press(fmt.Sprintf(`button[value=%q]`, sub))
}

// shot saves the page at a desktop's and a phone's width, if MANDAT_TEST_SCREENSHOTS names a folder.
func (b browser) shot(name string) {
	dir := os.Getenv("MANDAT_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	must(0, os.MkdirAll(dir, 0o750))
	was := must(chromedp.Run(b.ctx, chromedp.Evaluate[[2]int64](`[innerWidth, innerHeight]`)))
	for _, width := range []int64{1280, 375} {
		must(0, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 700)))
		image := must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))
		must(0, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), image, 0o600))
	}
	must(0, chromedp.Do(b.ctx, chromedp.EmulateViewport(was[0], was[1])))
}

func TestBrowser(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), newSite(t)
	base := s.URL + api.ConsolePath
	worker := must(s.lead.Delegate(t.Context(), sdk.Request{Name: "name" + markup, Intent: "intent" + markup}))
	sibling := s.delegate(s.lead, "sibling")
	args := fmt.Sprintf(`{"amount":5,%q:%q,"file":"a\u202efdp.exe\u200b"}`, "key"+markup, "value"+markup)
	request := s.call(worker, "send", args).Approval
	must(0, chromedp.Do(b.ctx, chromedp.EmulateViewport(390, 800)))

	t.Log("the webhook's link needs a session, and a role with the right")
	if status := b.open(base + "/approvals/" + request); status != http.StatusUnauthorized {
		t.Fatalf("without a session the status is %d", status)
	}
	b.shows("mandat console " + request)
	auditor := s.operator("audit", api.Auditor)
	b.signIn(s.link(auditor, request))
	b.shows(`may not answer`)
	b.open(base + "/stop?kind=all")
	b.shows(`may not stop`)
	_, answerErr := client.Call(t.Context(), auditor, api.Answer, api.ApprovalAnswer{ID: request, Approve: true})
	_, stopErr := client.Call(t.Context(), auditor, api.Revoke, api.StopRequest{Target: api.Target{All: true}})
	if !api.AccessDenied.Is(answerErr) || !api.AccessDenied.Is(stopErr) {
		t.Fatalf("the API let an auditor act: %v, %v", answerErr, stopErr)
	}

	t.Log("an admin approves the call")
	admin := s.operator("duty", api.Admin)
	b.signIn(s.link(admin, ""))
	b.press(`#menu a[href$="/approvals"]`)
	b.shows("name"+markup, "U+202E")
	b.press("#inbox a.button")
	b.shows("name"+markup, "intent"+markup, "key"+markup, "value"+markup, "aU+202Efdp.exeU+200B")
	must(0, chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS(`[name="note"]`), "Enter approves nothing"+kb.Enter)))
	s.expect(worker, "send", args, verify.ReasonApproval)
	b.press("#approve")
	s.expect(worker, "send", args, "")
	b.shows("used", "The arguments were deleted")

	t.Log("the tree follows a new delegation, and keeps the focus")
	b.open(base)
	stopButton := fmt.Sprintf(`a[href$="stop?target=%s"]`, s.id(worker))
	must(0, chromedp.Do(b.ctx, chromedp.Focus(chromedp.CSS(stopButton))))
	helper := s.delegate(worker, "helper")
	b.shows("name"+markup, "intent"+markup, "helper", "995 / 1000 usd")

	t.Log("the admin stops the chain")
	b.load(chromedp.KeyEvent(kb.Enter))
	b.shows("It will halt 2 delegations", "helper")
	s.expect(helper, "list", `{}`, "")
	b.load(chromedp.SendKeys(chromedp.CSS(`[name="reason"]`), "reason"+markup+kb.Enter))
	b.shows("The stop is final", "confirmed", "by duty", "reason"+markup)
	s.expect(helper, "list", `{}`, verify.ReasonRevoked)
	s.expect(sibling, "list", `{}`, "")

	for _, path := range []string{"/delegations/" + s.id(worker), "/stops", "/record", "/record/stop_1", "/approvals?show=all", "?show=all&q=injected"} {
		b.open(base + path)
		b.shows("name" + markup)
	}

	t.Log("both actions are recorded in the admin's name")
	var recorded []string
	for _, e := range must(client.Call(t.Context(), s.admin, event.List, event.Query{})).Entries {
		if e.Event.By == admin.Key.DID().String() {
			recorded = append(recorded, string(e.Kind))
		}
	}
	if got := strings.Join(recorded, " "); got != "stop approval" {
		t.Errorf("the record has %q by the admin", got)
	}

	t.Log("an open page ends with its operator")
	b.open(base)
	must(client.Call(t.Context(), s.admin, api.Remove, api.PartyName{Kind: api.Operator, Name: "duty"}))
	b.shows("Sign in from your terminal")
}

func TestBrowserSignsInThroughAProvider(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b := newBrowser(t)
		c.expect(c.agentFor("ann", "errands"), "list", "{}", "")
		must(0, chromedp.Do(b.ctx, chromedp.EmulateViewport(375, 800)))
		b.signInAs(c, "ann")
		b.shows("Ann" + markup)
		b.press(`form[action$="sign-out"] button`)

		b.open(c.URL + api.ConsolePath + "/stops")
		b.press(`a[href$="provider=corp"]`)
		b.press(`button[value="sam"]`)
		b.shows("Sam", "Latest stops")
		b.shot("stops-empty")

		t.Log("on a phone the header breaks no word, and hides no item of the menu")
		for _, path := range []string{"", "/mine"} {
			b.open(c.URL + api.ConsolePath + path)
			b.await(`document.querySelector(".brand").offsetHeight < 30 &&
				[...document.querySelectorAll(".top a, .top button")].every(e => e.getBoundingClientRect().right <= innerWidth)`)
			b.shot("header" + strings.ReplaceAll(path, "/", "-"))
		}
	})
}
