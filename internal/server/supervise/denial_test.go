package supervise_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/token"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

func (w *world) plan(agent *sdk.Agent, tool, args string) string {
	w.t.Helper()
	id, err := agent.RequestPlan(w.t.Context(), []sdk.PlannedCall{{Tool: tool, Args: []byte(args)}})
	w.must(err)
	return id
}

func (w *world) deny(id string) {
	w.t.Helper()
	_, err := client.Call(w.t.Context(), w.admin, api.Answer, api.ApprovalAnswer{ID: id})
	w.must(err)
}

func (w *world) supervised(agent *sdk.Agent) bool {
	w.t.Helper()
	compact, err := agent.Token(w.t.Context())
	w.must(err)
	claims, err := token.PeekInsecure(compact)
	w.must(err)
	return claims.Supervised
}

func TestADenialHoldsInItsWholeTree(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead := w.Lead("lead", "tools: [pay/*]")
		payer, older := w.child(lead, "payer", "{}"), w.child(lead, "older", "{}")
		plan := w.plan(payer, "pay/transfer", five)
		w.deny(plan)
		for _, agent := range []*sdk.Agent{payer, w.child(payer, "child", "{}"), w.child(lead, "sibling", "{}")} {
			if got := w.expect("policy", agent, "transfer?definition=v2", five); got.Message != "operator denied this call" {
				t.Errorf("the refusal says: %s", got.Message)
			}
			w.expect("ok", agent, "transfer", `{"amount":6}`)
		}
		otherTree, err := lead.Root(t.Context(), sdk.Request{})
		w.must(err)
		if w.supervised(otherTree) {
			t.Error("another tree is supervised")
		}

		t.Log("the request says until when an older token gets past it")
		if until := w.request(plan).UnsupervisedUntil; w.supervised(older) || time.Until(until) < token.Lifetime-time.Minute {
			t.Errorf("it is final at %v", until)
		}

		t.Log("only an approval of the call in a new plan takes it back, once")
		again := w.plan(payer, "pay/transfer", five)
		w.expect("policy", payer, "transfer", five)
		w.approve(w.admin, again)
		w.expect("ok", payer, "transfer", five)
		w.expect("policy", payer, "transfer", five)
	})
}

func TestADenialHoldsHoweverTheCallIsSpeltOrModified(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(c *issuer.Config) {
		c.PolicyFile = writeFile(t, t.TempDir(), "policy.yaml", `rules: [{name: sign, when: 'tool == "pay/mail"', verdict: modify, set: {from: name}}]`)
	})
	lead := w.Lead("lead", "tools: [pay/*]")
	w.deny(w.plan(lead, "pay/transfer", five))
	for _, spelling := range []string{`{"\u0061mount": 0.5e1, "to": "acct-1"}`, `{"to":"acct-1","amount":` + strings.Repeat(" ", 300<<10) + `5}`} {
		if got := post(lead, w.pay+"/transfer", spelling); got.Reason != "policy" {
			t.Errorf("%.30s: %s", spelling, got.Reason)
		}
	}
	w.expect("ok", lead, "transfer", `{"amount":12345678901234567890}`)
	w.expect("ok", lead, "transfer", `{"memo":"`+strings.Repeat("x", 300<<10)+`"}`)

	w.deny(w.plan(lead, "pay/mail", five))
	child := w.child(lead, "child", "{}")
	w.expect("policy", child, "mail", five)
	w.expect("ok", child, "mail", `{"amount":6}`)
	w.approve(w.admin, w.plan(child, "pay/mail", five))
	w.expect("ok", child, "mail", five)
}

func TestADenialThatIsTakenBackAsksWhomItsPlanCouldNotKnow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(c *issuer.Config) {
		c.PolicyFile = writeFile(t, t.TempDir(), "policy.yaml", `rules: [{name: two, when: '"external_effect" in labels', verdict: ask, approvals: 2}]`)
	})
	lead, second := w.Lead("lead", "tools: [pay/*]"), w.operator("second", api.Approver)
	const labelled = "transfer?label=external_effect"
	w.deny(w.plan(lead, "pay/transfer", five))
	w.approve(w.admin, w.plan(lead, "pay/transfer", five))
	w.approve(second, w.expect(asked, lead, labelled, five).Approval)
	w.expect("ok", lead, labelled, five)
	w.expect("policy", lead, labelled, five)
}

func TestADenialOutranksAStandingApprovalAndTheHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lead := w.Lead("lead", "tools: {pay/transfer: {approvals: 1}, host/push: {confirm: true}}")
	first := w.expect(asked, lead, "transfer", `{"amount":1}`).Approval
	plan := w.plan(lead, "pay/transfer", five)
	w.deny(plan)
	if until := w.request(plan).UnsupervisedUntil; !until.IsZero() {
		t.Errorf("in a supervised tree the denial is final only at %v", until)
	}
	_, err := client.Call(t.Context(), w.admin, api.Answer, api.ApprovalAnswer{ID: first, Approve: true, Always: &api.Always{Seconds: 3600}})
	w.must(err)
	sibling := w.child(lead, "child", "{}")
	w.expect("ok", sibling, "transfer", `{"amount":2}`)
	w.expect("policy", sibling, "transfer", five)
	again := w.plan(lead, "pay/transfer", five)
	w.expect("policy", lead, "transfer", five)
	if state := w.request(again).State; state != api.Pending {
		t.Errorf("planned again, the denied call is %s without anyone's answer", state)
	}

	host := w.asker(lead)
	question := host.question("push")
	question.Context.CanConfirm, question.Context.IdempotencyKey = true, ""
	host.expect("confirm", "before the plan", question)
	args := string(question.Action.Properties.Args)
	w.approve(w.admin, w.plan(lead, "host/push", args))
	host.expect("ok", "an approved plan", question)
	host.expect("confirm", "once that is used", question)
	w.deny(w.plan(lead, "host/push", args))
	host.expect("policy", "after the denial", question)
}

func TestAPlannedCallThatNeedsNoApprovalIsUsedWhenMade(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead := w.Lead("lead", "tools: [pay/*]")
		approved, unanswered := w.plan(lead, "pay/transfer", five), w.plan(lead, "pay/refund", five)
		w.approve(w.admin, approved)
		w.expect("ok", lead, "transfer", five)
		w.expect("ok", w.child(lead, "child", "{}"), "refund", five)
		for _, plan := range []string{approved, unanswered} {
			if state := w.request(plan).State; state != api.Used {
				t.Errorf("the request is %s", state)
			}
			if _, err := client.Call(t.Context(), w.admin, api.Answer, api.ApprovalAnswer{ID: plan}); !api.Conflict.Is(err) {
				t.Errorf("denying a call that was made: %v", err)
			}
		}
		w.expect("ok", lead, "transfer", five)
	})
}

func TestAPlannedDenialOutlastsTheRequest(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	w := newWorld(t, func(c *issuer.Config) {
		c.File = writeFile(t, t.TempDir(), "mandat.yaml", "approvals: {expire: 10s}")
		c.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	lead := w.Lead("lead", "tools: [host/*]")
	plan := w.plan(lead, "host/transfer", five)
	w.deny(plan)
	if until := w.request(plan).UnsupervisedUntil; !until.IsZero() {
		t.Errorf("the denial of a host's tool is final only at %v", until)
	}
	ahead.Store(int64(15 * time.Second))
	if _, err := lead.Check(t.Context(), sdk.Call{Tool: "transfer", Args: []byte(five)}); err == nil || !strings.Contains(err.Error(), "denied this call") {
		t.Errorf("after the request's time: %v", err)
	}
}
