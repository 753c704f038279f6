package console

import (
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

func TestOnlyThoseWhoDeniedACallTakeItBack(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, c *company) {
		d := c.desk()
		agent, ann, lee := d.agentOf("ann"), d.as("ann"), d.as("lee")
		plan := func(by *sdk.Agent, tool string) string {
			return must(by.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: tool}}))
		}

		t.Log("no operator overrules the user, in a plan from before her denial or after it")
		spare, denied := plan(agent, "pay/send"), plan(agent, "pay/send")
		d.approves(d.admin, spare)
		must(0, d.answers(ann, api.ApprovalAnswer{ID: denied}))
		again := plan(agent, "pay/send")
		d.approves(d.admin, again)
		d.stands(ann, again, api.Pending, "operator")
		d.expect(agent, "send", `{}`, api.ReasonPolicy)
		d.approves(ann, again)
		d.expect(agent, "send", `{}`, "")
		d.expect(agent, "send", `{}`, api.ReasonPolicy)

		t.Log("an agent cannot choose other approvers to ask")
		free := must(c.Lead("assistants", "tools: [pay/*]").RootFor(t.Context(), d.tokenOf("ann"), sdk.Request{}))
		must(0, d.answers(d.admin, api.ApprovalAnswer{ID: plan(free, "pay/list")}))
		child := must(free.Delegate(t.Context(), sdk.Request{Grant: must(grant.Parse([]byte("tools: {pay/list: {approvals: 1, approvers: [group:legal]}}")))}))
		again = plan(child, "pay/list")
		d.approves(lee, again)
		d.expect(child, "list", `{}`, api.ReasonPolicy)
		d.approves(d.admin, again)
		d.expect(child, "list", `{}`, "")
	}, withDesk(t, ""))
}
