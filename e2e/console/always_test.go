package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/verify"
)

// pressTwice is a double click whose first request has arrived before the second is sent.
func (b browser) pressTwice(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(button => {
		const first = new XMLHttpRequest();
		first.open("POST", button.form.action, false);
		first.send(new URLSearchParams(new FormData(button.form, button)));
		return first.status === 200;
	})(document.querySelector(%q))`, selector))
	b.press(selector)
}

func TestAlwaysAllowInABrowser(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		b, inbox := newBrowser(t), c.URL+api.ConsolePath+"/approvals"
		b.signInAs(c, "fay")
		anns, bobs := c.agentFor("ann", "errands"), c.agentFor("bob", "errands")
		pay := func(amount int) string { return fmt.Sprintf(`{"amount":%d,"to":"acct-1"}`, amount) }
		standing := func(want int) {
			t.Helper()
			if got := must(client.Call(t.Context(), c.admin, api.Approvals, api.ApprovalQuery{})).Standing; len(got) != want {
				t.Fatalf("the standing approvals are %v, want %d", got, want)
			}
		}
		shown, waiting, covered := c.call(anns, "send", pay(5)).Approval, c.call(anns, "send", pay(6)).Approval, c.call(anns, "send", pay(7)).Approval
		careful := must(anns.Delegate(t.Context(), sdk.Request{Name: "careful", Grant: must(grant.Parse([]byte(`tools: {pay/send: {approvals: 2}}`)))}))
		needsTwo := c.call(careful, "send", pay(8)).Approval

		t.Log("the limits start from the call, and must allow it")
		b.open(inbox + "/" + shown)
		must(0, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS("summary"))))
		b.await(`document.querySelector("textarea").value === 'amount: {equals: 5}\nto: {equals: "acct-1"}'`)
		b.shot("always")
		b.fill("textarea", "amount: {max: 10}")
		b.press("#always")
		b.await(`/"to"/.test(document.querySelector(".notice[role=alert]").innerText) && document.querySelector("textarea").value === "amount: {max: 10}"`)
		b.shot("always-refused")
		standing(0)
		c.expect(anns, "send", pay(5), verify.ReasonApproval)

		t.Log("a double click makes one, which covers only this user")
		b.fill("textarea", "amount: {max: 10}\nto: {}")
		b.pressTwice("#always")
		b.shows("You approved 1 call.", "that acts for corp:ann")
		standing(1)
		c.expect(bobs, "send", pay(5), verify.ReasonApproval)

		t.Log("it releases a call that was waiting, and counts as one of two")
		must(0, anns.AwaitApproval(t.Context(), waiting))
		c.expect(anns, "send", pay(6), "")
		b.open(inbox + "/" + covered)
		b.shows("approved", "1 of 1 by operators: corp:fay (standing approval)")
		b.open(inbox + "/" + needsTwo)
		b.shows("pending", "1 of 2 by operators: corp:fay (standing approval)")
		b.shot("standing-counts")
		c.person("finn").post("/approvals/"+needsTwo, "answer", "approve").says("2 of 2 by operators")

		t.Log("once it is withdrawn, by a double click, both wait again")
		b.open(inbox)
		b.shows("only for corp:ann", "amount: at most 10")
		b.shot("inbox-standing")
		b.pressTwice("#standing button")
		b.shows("of pay/send is withdrawn", "No standing approvals", "1 of 2 by operators: corp:finn")
		b.open(inbox + "/" + covered)
		b.shows("pending", "0 of 1 by operators")
		c.expect(anns, "send", pay(7), verify.ReasonApproval)
		c.expect(careful, "send", pay(8), verify.ReasonApproval)
	})
}
