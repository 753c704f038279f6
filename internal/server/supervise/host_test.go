package supervise_test

import (
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

func TestTheHostAllowsOnlyCallsOfTools(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.asker(w.Lead("lead", "tools: {host/orders: {}}"))
	for _, c := range []struct{ action, resource, want string }{
		{"call", "tool", "ok"}, {"delete", "database", "tool"}, {"delete", "tool", "tool"}, {"call", "database", "tool"},
	} {
		question := a.question("orders")
		question.Action.Name, question.Resource.Type = c.action, c.resource
		a.expect(c.want, c.action+" on a "+c.resource, question)
	}
}

func TestAnAskerCanRefuseItsOwnCall(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead := w.Lead("lead", "tools: {host/a: {}}")
		a, other := w.asker(w.child(lead, "asker", "budget: {calls: 1}")), w.asker(lead)
		refused := func(question api.Evaluation, reason string) api.Evaluation {
			question.Context.Refused = reason
			return question
		}
		verdicts := func(id string) (got []event.Verdict) {
			page, err := client.Call(t.Context(), w.admin, event.List, event.Query{Kind: event.KindDecision})
			w.must(err)
			for _, entry := range page.Entries {
				if entry.ID == id {
					got = append(got, entry.Verdict)
				}
			}
			return got
		}

		a.expect("argument", "refused from the start", refused(a.question("a"), "argument"))
		question := a.question("a")
		yes := a.expect("ok", "which spent nothing", question)

		foreign := refused(other.question("a"), "policy")
		foreign.Context.IdempotencyKey = question.Context.IdempotencyKey
		other.expect("policy", "another agent under the same key", foreign)
		if got := verdicts(yes.Decision); len(got) != 1 || got[0] != event.Allowed {
			t.Errorf("another agent changed the record to %v", got)
		}

		for range 2 {
			if no := a.expect("policy", "refused after the yes", refused(question, "policy")); no.Decision != yes.Decision {
				t.Errorf("the decision %s became %s", yes.Decision, no.Decision)
			}
		}
		a.expect("policy", "a late copy of the question", question)
		a.expect("budget", "the charge stands", a.question("a"))
		if got := verdicts(yes.Decision); len(got) != 2 || got[0] != event.Denied || got[1] != event.Overruled {
			t.Errorf("the record has %v", got)
		}
		if _, err := a.client.Evaluate(t.Context(), a.token, refused(question, "revoked")); !api.InvalidRequest.Is(err) {
			t.Errorf("a reason that is not the asker's to give: %v", err)
		}
	})
}
