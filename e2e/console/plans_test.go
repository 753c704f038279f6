package console

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// plan asks for a call of pay/TOOL with each of the arguments, and returns the ids of the plan and its calls.
func (s *site) plan(agent *sdk.Agent, tool string, args ...string) (plan string, ids []string) {
	var calls []sdk.PlannedCall
	for _, one := range args {
		calls = append(calls, sdk.PlannedCall{Tool: "pay/" + tool, Args: []byte(one)})
	}
	plan = must(agent.RequestPlan(s.t.Context(), calls))
	for _, a := range must(client.Call(s.t.Context(), s.admin, api.Approvals, api.ApprovalQuery{ID: plan})).Approvals {
		ids = append(ids, a.ID)
	}
	return plan, ids
}

func (b browser) mark(id, answer string) {
	must(0, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS(fmt.Sprintf(`[name="answer-%s"][value=%q]`, id, answer)))))
}

func (b browser) fill(selector, text string) {
	b.await(fmt.Sprintf(`(document.querySelector(%q).value = "", true)`, selector))
	must(0, chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS(selector), text)))
}

func TestPlansInABrowser(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, base := newBrowser(t), c.URL+api.ConsolePath
		b.signInAs(c, "fay")

		t.Log("one call is denied and the rest approved")
		payer := c.agentFor("ann", "payroll")
		payments := []string{`{"amount":1,"to":"acct-1"}`, `{"amount":2,"to":"acct-2"}`, `{"amount":3,"to":"acct-3"}`}
		plan, ids := c.plan(payer, "send", payments...)
		heard := make(chan []sdk.Answer, 1)
		go func() {
			answers, _ := payer.AwaitPlan(t.Context(), plan)
			heard <- answers
		}()
		b.open(base + "/approvals/" + plan)
		b.mark(ids[0], "approve")
		b.mark(ids[1], "deny")
		b.fill(`[name="note-`+ids[1]+`"]`, "wrong account")
		b.shot("plan")
		b.press("#each")
		b.shows("You approved 1 call and denied 1 call. 1 call still waits", "Denied by corp:fay. Note: wrong account")
		b.shot("plan-mixed")
		b.open(base + "/approvals")
		b.shows("A plan of 3 calls", "1 pending", "1 approved", "1 denied", "for corp:ann", "needs 1 by operators")
		b.shot("inbox")
		b.press("#inbox a.button")
		b.press("#approve")
		b.shows("You approved 1 call.")
		want := []sdk.Answer{
			{ID: ids[0], Tool: "pay/send", State: "approved"},
			{ID: ids[1], Tool: "pay/send", State: "denied", Note: "wrong account"},
			{ID: ids[2], Tool: "pay/send", State: "approved"},
		}
		if got := <-heard; !slices.Equal(got, want) {
			t.Errorf("the agent heard %v", got)
		}
		if err := payer.AwaitApproval(t.Context(), plan); err == nil || !strings.Contains(err.Error(), "partly") {
			t.Errorf("waiting for the whole plan: %v", err)
		}
		c.expect(payer, "send", payments[0], "")
		c.expect(payer, "send", payments[1], verify.ReasonPolicy)
		c.expect(payer, "send", payments[2], "")

		t.Log("a denied call that needs no approval is refused, though the token was not supervised")
		free := c.Lead("free", "tools: [pay/send]")
		asker := c.delegate(free, "asker")
		plan, ids = c.plan(asker, "send", payments[:2]...)
		b.open(base + "/approvals/" + plan)
		b.mark(ids[1], "deny")
		b.press("#approve")
		b.shows("The denial is final at", "denial not final")
		b.shot("plan-not-final")
		c.expect(asker, "send", payments[1], verify.ReasonPolicy)
		c.expect(c.delegate(free, "sibling"), "send", payments[1], verify.ReasonPolicy)
		c.expect(asker, "send", payments[0], "")
		b.shows("1 used")
		c.ahead.Store(int64(6 * time.Minute))
		b.shows("1 denied")
		c.ahead.Store(0)
	})
}

func TestAPlansFormAndItsSizeAcrossPages(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		fay, ann, agent := c.person("fay"), c.person("ann"), c.agentFor("ann", "errands")
		var many []string
		for i := range 60 {
			many = append(many, fmt.Sprintf(`{"amount":%d}`, i+1))
		}
		plan, ids := c.plan(agent, "send", many...)
		c.plan(agent, "send", many[:50]...)
		page := "/approvals/" + plan

		t.Log("the user is not asked, and can only deny")
		if shown := ann.get(page).says("Others approve this"); strings.Contains(shown.html, `value="approve`) {
			t.Error("the user is offered an approval")
		}
		ann.post(page, "answer", "each", "call", ids[0], "answer-"+ids[0], "deny").says("You denied 1 call")

		t.Log("a form answers only the calls that it showed, and none if one has changed")
		fay.post(page, "answer", "approve-all", "call", ids[0], "approvable", ids[0]).is(http.StatusConflict).says("denied")
		fay.post(page, "answer", "each", "call", ids[1]).is(http.StatusBadRequest).says("no call was answered")
		for range 2 {
			fay.post(page, "answer", "approve-all", "call", ids[1], "approvable", ids[1]).says("You approved 1 call. 58 calls still wait")
		}

		t.Log("she has the same on a command line")
		file := filepath.Join(t.TempDir(), "ann.json")
		must(0, os.WriteFile(file, credential.Credential{Issuer: c.URL, Key: c.commandLineOf("ann").Key}.Marshal(), 0o600))
		for _, step := range [][]string{
			{"approve", ids[2], "not among its approvers"}, {"deny", ids[2], "denied"}, {"list", "--all", "of 60 calls: 57 pending, 1 approved, 2 denied"},
		} {
			if out, _ := e2etest.Command(t, "approvals", step[0], step[1], "--as", file).CombinedOutput(); !strings.Contains(string(out), step[2]) {
				t.Errorf("%v: %.1000s", step, out)
			}
		}

		t.Log("each page of the inbox has the whole plan's size and states")
		b := newBrowser(t)
		b.signIn(c.link(c.admin, ""))
		b.open(c.URL + api.ConsolePath + "/approvals")
		mixed := []string{"A plan of 60 calls", "57 pending", "1 approved", "2 denied"}
		b.shows(append(mixed, "A plan of 50 calls")...)
		b.press(`a[rel="next"]`)
		b.shows(append(mixed, "First page")...)

		t.Log("a refused answer says that none of it counted, names the call and keeps the marks")
		b.open(c.URL + api.ConsolePath + page)
		b.mark(ids[4], "deny")
		fay.post(page, "answer", "each", "call", ids[3], "answer-"+ids[3], "deny")
		b.updates(`/corp:ann and corp:fay said no to 3 calls/.test(held.innerText)`)
		b.press("#deny")
		b.shows("was approved or denied: call 4 can no longer be answered", "Send your answers again", "56 pending")
		b.shot("plan-refused")
		b.press("#each")
		b.shows("You denied 1 call.", "55 pending")

		t.Log("an answer after the sign-in's end leads back to its request")
		unsent := c.stranger().post(page, "answer", "deny").is(http.StatusUnauthorized).says("nothing was done")
		unsent.find(`to=%2Fapprovals%2F(` + plan + `)`)
	})
}
