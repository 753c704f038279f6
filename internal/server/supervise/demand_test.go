package supervise_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/sdk"
)

func TestACallThatNobodyCouldAnswerIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i, c := range []struct{ demand, cause string }{
		{"approvals: 1, approvers: [subject]", "acts for no user"},
		{"approvals: 1, approvers: [group:legal]", "no group's members can sign in"},
		{"approvals: 2, approvers: [operators, subject]", "not that many approvers"},
	} {
		lead := w.Lead(fmt.Sprint("lead", i), "tools: {pay/transfer: {"+c.demand+"}}")
		if got := w.expect(api.ReasonPolicy, lead, "transfer", five); !strings.Contains(got.Message, c.cause) {
			t.Errorf("%s: %s", c.demand, got.Message)
		}
	}
	either := w.Lead("either", "tools: {pay/transfer: {approvals: 1, approvers: [operators, subject]}}")
	w.approve(w.admin, w.expect(asked, either, "transfer", five).Approval)
	w.expect("ok", either, "transfer", five)

	free := w.Lead("free", "tools: {pay/transfer: {approvers: [subject], cases: [{args: {}}, {other_args: allow, approvals: 1}]}}")
	_, err := free.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/transfer"}})
	w.must(err)
}

func TestADemandThatLinksRaiseAsksTheToolsApprovers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.asker(w.Lead("lead", "tools: {host/read: {approvers: [subject], cases: [{args: {}}, {other_args: allow, approvals: 1}]}}"))
	question := a.question("read")
	a.expect("ok", "as it is spelled", question)
	question = a.question("read")
	question.Context.Demand = api.NewDemand(grant.Approvals(1))
	if got := a.expect(api.ReasonPolicy, "through a link", question); !strings.Contains(got.Message, "the agent's user") {
		t.Errorf("got %+v", got)
	}
}
