package supervise_test

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/sdk"
)

// foresee is expect for the uncharged question.
func (a asker) foresee(want, what string, question api.Evaluation) api.Ruling {
	a.w.t.Helper()
	verdict, err := a.client.Question(a.w.t.Context(), a.token, question)
	if got := cmp.Or(verdict.Context.Reason, "ok"); err != nil || got != want || verdict.Allowed != (want == "ok") {
		a.w.t.Errorf("%s: want %s, got %+v: %v", what, want, verdict, err)
	}
	return verdict.Context
}

func TestAQuestionChargesAndReleasesNothing(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a := w.asker(w.child(w.Lead("lead", "tools: {host/a: {}, host/pay: {approvals: 1}}"), "asker", "budget: {calls: 2}"))
		for range 3 {
			a.foresee("ok", "within the budget", a.question("a"))
		}
		a.foresee("tool", "outside the grant", a.question("b"))

		id := a.foresee("approval_required", "before the approval", a.question("pay")).Approval
		if again := a.expect("approval_required", "the call itself", a.question("pay")).Approval; id == "" || again != id {
			t.Fatalf("the question opened %q, and the call %q", id, again)
		}
		w.approve(w.admin, id)
		for range 2 {
			a.foresee("ok", "once approved", a.question("pay"))
		}
		a.expect("ok", "the approved call", a.question("pay"))
		if next := a.foresee("approval_required", "after its use", a.question("pay")).Approval; next == id {
			t.Error("the used request was found again")
		}

		a.expect("ok", "the budget's last call", a.question("a"))
		a.foresee("budget", "with the budget spent", a.question("a"))
		w.Revoke("asker")
		a.foresee("revoked", "after the stop", a.question("a"))
	})
}

func TestAQuestionIsNoCopyOfACall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.asker(w.child(w.Lead("lead", "tools: {host/a: {}}"), "asker", "budget: {calls: 1}"))
	same := a.question("a")
	ask := func() (verdict api.Verdict) { // with the key, which Client.Question leaves out
		body, err := json.Marshal(same)
		w.must(err)
		w.must(a.client.Do(t.Context(), client.Request{Path: api.QuestionPath, ContentType: "application/json", Body: body, AccessToken: a.token}, &verdict))
		return verdict
	}
	if asked, made := ask(), a.expect("ok", "the call", same); !asked.Allowed || asked.Context.Decision == made.Decision {
		t.Errorf("the question got %+v, and the call %+v", asked, made)
	}
	if got := ask(); got.Context.Reason != "budget" {
		t.Errorf("after the call: %+v", got)
	}
}

func TestAQuestionAddsNoLabel(t *testing.T) {
	t.Parallel()
	w, key := newWorld(t), did.NewKey()
	_, err := client.Call(t.Context(), w.admin, api.Enrol, api.Enrolment{
		Kind: api.Lead, Name: "lead", DID: key.DID(), RuleOfTwo: true, Grant: []byte(`{"tools":{"host/a":{}}}`),
	})
	w.must(err)
	lead, err := sdk.Parse(credential.Credential{Issuer: w.URL, Key: key}.Marshal())
	w.must(err)
	a := w.asker(lead)
	labelled := func(label string) api.Evaluation {
		question := a.question("a")
		question.Resource.Properties.Labels = []string{label}
		return question
	}
	for _, label := range api.Labels {
		a.foresee("ok", label, labelled(label))
	}
	a.expect("ok", "a first label", labelled(api.Labels[0]))
	a.expect("ok", "a second", labelled(api.Labels[1]))
	a.foresee("approval_required", "the third", labelled(api.Labels[2]))
}

func TestAQuestionIsRecordedAsNoCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.asker(w.child(w.Lead("lead", "tools: {host/a: {}}"), "asker", "budget: {calls: 5}"))
	yes, no := a.foresee("ok", "a yes", a.question("a")), a.foresee("tool", "a no", a.question("b"))
	for verdict, want := range map[event.Verdict]string{
		event.Allowed: "", event.Asked: yes.Decision + " only a question", event.Denied: no.Decision + " by its grant: tool; only a question",
	} {
		page, err := client.Call(t.Context(), w.admin, event.List, event.Query{Verdict: verdict})
		w.must(err)
		var got string
		for _, e := range page.Entries {
			_, detail := e.Event.Summary()
			if got += e.ID + " " + detail; len(e.Event.Decision.Supervision.Charged) > 0 {
				t.Errorf("%s is recorded as charged", e.ID)
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", verdict, got, want)
		}
	}

	health, err := client.Call(t.Context(), w.admin, event.Health, event.HealthQuery{})
	w.must(err)
	var counted []string
	for _, verifier := range health.Verifiers {
		for _, tool := range verifier.Tools {
			counted = append(counted, tool.Tool)
		}
	}
	if len(counted) != 1 || counted[0] != "host/b" {
		t.Errorf("health counts %v, and should count only the denial", counted)
	}
	resp, err := http.Get(w.URL + "/metrics")
	w.must(err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	w.must(err)
	if strings.Contains(string(page), `verdict="allowed"`) || !strings.Contains(string(page), `verdict="denied"`) {
		t.Errorf("the metrics should count only the denial:\n%s", page)
	}
}
