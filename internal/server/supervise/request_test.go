package supervise_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

func (w *world) answer(answer api.ApprovalAnswer) {
	w.t.Helper()
	_, err := client.Call(w.t.Context(), w.admin, api.Answer, answer)
	w.must(err)
}

// The API hides an ended request's arguments in any case, so this looks at SQL.
func TestHoweverARequestEndsItsArgumentsAreDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	brief := newWorld(t, func(c *issuer.Config) { c.File = writeFile(t, t.TempDir(), "mandat.yaml", "approvals: {expire: 1ms}") })
	stored := func(w *world) func(id string) string {
		s, err := store.OpenSQLite(t.Context(), filepath.Join(filepath.Dir(w.Operator), "mandat.db"))
		w.must(err)
		t.Cleanup(func() { w.must(s.Close()) })
		return func(id string) string {
			sealed, err := s.Read(t.Context()).SealedArgs(id)
			w.must(err)
			return string(sealed)
		}
	}
	args := stored(w)
	for how, end := range map[string]func(*sdk.Agent, string){
		"used":    func(agent *sdk.Agent, id string) { w.approve(w.admin, id); w.expect("ok", agent, "transfer", five) },
		"denied":  func(_ *sdk.Agent, id string) { w.answer(api.ApprovalAnswer{ID: id}) },
		"stopped": func(*sdk.Agent, string) { w.Revoke("stopped") },
	} {
		agent := w.child(w.Lead("lead-"+how, asking), how, "{}") // a denial holds in its whole tree
		id := w.expect(asked, agent, "transfer", five).Approval
		if got := args(id); got == "" || strings.Contains(got, "acct-1") {
			t.Errorf("an open request's arguments are stored as %q", got)
		}
		end(agent, id)
		testenv.Eventually(t, "the arguments to go once "+how, func() bool { return args(id) == "" })
	}
	id, args := brief.expect(asked, brief.Lead("lead", asking), "transfer", five).Approval, stored(brief)
	testenv.Eventually(t, "the arguments to go once expired", func() bool { return args(id) == "" })
}

func TestADeniedPlanRefusesItsCalls(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead := w.Lead("lead", asking)
		plan, err := lead.RequestPlan(t.Context(), []sdk.PlannedCall{{Tool: "pay/transfer", Args: []byte(five)}})
		w.must(err)
		w.answer(api.ApprovalAnswer{ID: plan})
		w.expect("policy", lead, "transfer?definition=first-seen", five)
	})
}

func TestAPlansArgumentsAreBoundedTogether(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lead, calls := w.Lead("lead", asking), make([]sdk.PlannedCall, 5)
	for i := range calls {
		calls[i] = sdk.PlannedCall{Tool: "pay/transfer", Args: fmt.Appendf(nil, `{"memo":%q}`, strings.Repeat("x", 250<<10))}
	}
	if _, err := lead.RequestPlan(t.Context(), calls); err == nil || !strings.Contains(err.Error(), "together") {
		t.Errorf("got %v", err)
	}
	_, err := lead.RequestPlan(t.Context(), calls[:4])
	w.must(err)
}

func TestAnotherApprovalDoesNotProlongOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.expect(asked, w.Lead("lead", asking), "transfer", five).Approval
	w.approve(w.admin, id)
	expires := w.request(id).Expires
	time.Sleep(2 * time.Millisecond)
	if w.approve(w.operator("second", api.Approver), id); !w.request(id).Expires.Equal(expires) {
		t.Errorf("it expired at %v, and now at %v", expires, w.request(id).Expires)
	}
}

func TestNoStandingApprovalCoversItsGiversOwnCalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lead := w.Lead("lead", asking)
	own, err := credential.Load(w.Operator)
	w.must(err)
	consent, err := sdk.Consent(own.Key, w.URL, lead.DID())
	w.must(err)
	handover, err := lead.DelegateTo(t.Context(), consent, sdk.Request{Name: "operator"})
	w.must(err)
	operator, err := sdk.Accept(own.Key, handover)
	w.must(err)
	w.operator("second", api.Approver)
	w.answer(api.ApprovalAnswer{ID: w.expect(asked, lead, "transfer", five).Approval, Approve: true, Always: &api.Always{Seconds: 60}})
	w.expect("ok", lead, "transfer", `{}`)
	w.expect(asked, operator, "transfer", `{}`)
}

func TestAnApprovalUnderAReplacedKeyIsNotShownAsCounting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	second, lead := w.operator("second", api.Approver), w.Lead("lead", asking)
	id := w.expect(asked, lead, "close", `{}`).Approval
	w.approve(second, id)
	key := did.NewKey()
	_, err := client.Call(t.Context(), w.admin, api.Rekey, api.NewKey{PartyName: api.PartyName{Kind: api.Operator, Name: "second"}, DID: key.DID()})
	w.must(err)
	if got := w.request(id).Approved; len(got) > 0 { // the console offers them no button
		t.Errorf("approved by %v", got)
	}
	w.approve(second.As(key), id)
	w.expect(asked, lead, "close", `{}`)
	w.approve(w.admin, id)
	w.expect("ok", lead, "close", `{}`)
}
