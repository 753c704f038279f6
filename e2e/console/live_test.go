package console

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/verify"
)

// updates has the page's script run now, rather than at its next turn, until a condition holds.
func (b browser) updates(condition string) {
	b.t.Helper()
	testenv.Eventually(b.t, condition, func() bool {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`refresh().then(() => !!(`+condition+`))`, chromedp.EvalAwaitPromise))
		return holds
	})
}

func TestALiveUpdateMovesNoRowUnderThePointer(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b := newBrowser(t)
		above := c.delegate(c.lead, "above")
		stop := fmt.Sprintf(`a[href$="stop?target=%s"]`, c.id(c.delegate(c.lead, "aimed-at")))
		c.delegate(c.lead, "below")
		b.do(chromedp.EmulateViewport(1280, 800))
		b.signIn(c.link(c.admin, ""))
		x, y := b.middleOf(stop)
		isAimed := func() string { return fmt.Sprintf(`document.elementFromPoint(%f, %f).closest(%q)`, x, y, stop) }

		b.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y))
		c.delegate(above, "pushes-down")
		b.updates(`!held.hidden && performance.now() - pointer.timeStamp > 1600`) // also once it rests
		b.await(`!!` + isAimed())
		b.shows("held back")

		t.Log("the page gets current when the pointer leaves, and keeps its outcome")
		b.do(chromedp.MouseEvent(chromedp.MouseMoved, 5, 5))
		b.updates(`held.hidden && document.body.innerText.includes("pushes-down")`)
		b.within("#outcome", "You are signed in")

		t.Log("what is not the console's page, such as a proxy's, is no update")
		b.await(`!history.pushState(null, "", "/console/static/console.css")`)
		b.updates(`!stale.hidden`)
		b.await(`!history.replaceState(null, "", "/console")`)
		b.updates(`stale.hidden`)

		t.Log("a touch holds it too")
		b.do(chromedp.EmulateViewport(1280, 800, chromedp.EmulateTouch))
		x, y = b.middleOf(stop)
		touch := func(typ input.DispatchTouchEventType, points ...*input.TouchPoint) chromedp.Action[chromedp.Void] {
			return devtools(input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: typ, TouchPoints: append([]*input.TouchPoint{}, points...)})
		}
		c.delegate(above, "pushes-again")
		b.do(touch("touchStart", &input.TouchPoint{X: x, Y: y}))
		b.updates(`!held.hidden && ` + isAimed())
		b.do(touch("touchCancel"))

		t.Log("a page that is held back still says that a stop is final")
		wire := testenv.Proxy(t, strings.TrimPrefix(c.URL, "http://"))
		c.Tool("far", guard, func(config *verify.Config) {
			config.Transport = &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: wire.Addr})}
		})
		wire.Cut()
		b.open(c.URL + api.ConsolePath + "/stop?kind=all")
		b.press("#stop")
		b.await(`(getSelection().selectAllChildren(verdict), verdict.innerText.includes("Not final yet"))`)
		wire.Heal()
		b.within("#held", "The stop is final.")
	})
}

func TestALiveUpdateLosesNothingTyped(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, duty, worker := newBrowser(t), c.operator("duty", api.Admin), c.delegate(c.lead, "worker")
		const filledIn = `document.querySelector("[name=note]").value === "not this one" && document.querySelector("#answer details").open &&
			document.querySelector("[name=seconds]").value === "86400" && document.activeElement.name === "note"`
		fillIn := func(args string) (request string) {
			request = c.call(worker, "send", args).Approval
			b.signIn(c.link(duty, request))
			b.do(chromedp.Click(chromedp.CSS("#answer summary")), chromedp.SendKeys(chromedp.CSS(`[name="seconds"]`), "1 d"),
				chromedp.SendKeys(chromedp.CSS(`[name="note"]`), "not this one"), chromedp.MouseEvent(chromedp.MouseMoved, 5, 5))
			b.updates(filledIn)
			return request
		}

		t.Log("someone else denies the request, while the pointer is on Approve")
		request := fillIn(`{"amount":5,"memo":"a\nb\nc"}`)
		x, y := b.middleOf("#approve")
		b.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y))
		must(client.Call(t.Context(), c.admin, api.Answer, api.ApprovalAnswer{ID: request}))
		b.updates(`!held.hidden && /operator said no/.test(held.innerText) && ` + filledIn)
		b.shot("held-back")

		t.Log("a plan's radio buttons stay as they are, untouched or chosen")
		plan, calls := c.plan(c.delegate(c.lead, "planner"), "send", `{"amount":1}`, `{"amount":2}`)
		b.signIn(c.link(duty, plan))
		mark := func(value string) string { return fmt.Sprintf(`[name="answer-%s"][value=%q]`, calls[1], value) }
		x, y = b.middleOf(mark("deny"))
		b.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y))
		must(client.Call(t.Context(), c.admin, api.Answer, api.ApprovalAnswer{ID: calls[0]}))
		b.updates(fmt.Sprintf(`!held.hidden && /operator said no/.test(held.innerText) && document.querySelector(%q).checked`, mark("")))
		b.do(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(2, 2))
		b.updates(fmt.Sprintf(`!held.hidden && document.querySelector(%q).checked`, mark("deny")))
		b.shot("plan-held-back")

		t.Log("the sign-in ends, and after another in a new tab the note is sent")
		fillIn(`{"amount":6}`)
		b.do(devtools(network.ClearBrowserCookies, cdp.Empty{}))
		b.updates(`!ended.hidden && ` + filledIn)
		b.shot("sign-in-ended")
		ctx, closeTab := chromedp.NewContext(b.ctx, chromedp.WithExistingBrowserContext(chromedp.FromContext(b.ctx).BrowserContextID))
		browser{t, ctx}.signIn(c.link(duty, ""))
		closeTab()
		b.updates(`ended.hidden && ` + filledIn)
		b.press("#deny")
		if refusal := c.call(worker, "send", `{"amount":6}`); !strings.Contains(refusal.Hint, "not this one") {
			t.Errorf("the agent hears %q", refusal.Hint)
		}
	})
}
