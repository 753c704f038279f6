package supervise_test

import (
	"bytes"
	"cmp"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

// asker puts questions to the host verifier.
type asker struct {
	w      *world
	client *client.Client
	token  string
}

func (w *world) asker(agent *sdk.Agent) asker {
	token, err := agent.Token(w.t.Context())
	w.must(err)
	own, err := credential.Parse(agent.Credential())
	w.must(err)
	return asker{w, w.admin.As(own.Key), token}
}

func (a asker) question(tool string) api.Evaluation {
	return api.NewEvaluation(a.client.Key.DID().String(), tool, api.CallProperties{}, api.ToolProperties{})
}

func (a asker) expect(want, what string, question api.Evaluation) api.Ruling {
	a.w.t.Helper()
	verdict, err := a.client.Evaluate(a.w.t.Context(), a.token, question)
	if got := cmp.Or(verdict.Context.Reason, "ok"); err != nil || got != want || verdict.Allowed != (want == "ok") {
		a.w.t.Errorf("%s: want %s, got %+v: %v", what, want, verdict, err)
	}
	return verdict.Context
}

func TestARepeatedQuestionIsChargedOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		lead, err := sdk.Load(w.AddLead("lead", "tools: {host/a: {}, host/b: {}, host/pay: {approvals: 1}}"))
		w.must(err)

		agent := w.child(lead, "once", "budget: {calls: 1}")
		a := w.asker(agent)
		question := a.question("a")
		var copies sync.WaitGroup
		var rulings [8]api.Ruling
		for i := range rulings {
			copies.Go(func() { rulings[i] = a.expect("ok", "a copy", question) })
		}
		copies.Wait()
		for _, ruling := range rulings {
			if ruling.Decision != rulings[0].Decision {
				t.Errorf("one question has the decisions %s and %s", ruling.Decision, rulings[0].Decision)
			}
		}
		a.expect("budget", "the same call under a new key", a.question("a"))
		for what, change := range map[string]func(*api.Evaluation){
			"another tool":    func(e *api.Evaluation) { e.Resource.ID = "b" },
			"other arguments": func(e *api.Evaluation) { e.Action.Properties.Args = []byte(`{"x":1}`) },
			"other labels":    func(e *api.Evaluation) { e.Resource.Properties.Labels = api.Labels },
		} {
			other := question
			change(&other)
			a.expect("budget", what+" under the same key", other)
		}
		below := w.asker(w.child(agent, "below", "{}"))
		borrowed := below.question("a")
		borrowed.Context = question.Context
		below.expect("budget", "another agent under the same key", borrowed)
		w.Revoke(agent.DID().String())
		a.expect("revoked", "a copy after the stop", question)

		a = w.asker(w.child(lead, "keyless", "budget: {calls: 1}"))
		question = a.question("a")
		question.Context.IdempotencyKey = ""
		a.expect("ok", "a question without a key", question)
		a.expect("budget", "and the same again", question)

		a = w.asker(w.child(lead, "payer", "{}"))
		w.approve(w.admin, a.expect(api.ReasonApproval, "before the approval", a.question("pay")).Approval)
		question = a.question("pay")
		a.expect("ok", "after the approval", question)
		a.expect("ok", "its copy", question)
		a.expect(api.ReasonApproval, "the next call", a.question("pay"))
	})
}

func TestANewDenialOverridesAnEarlierYes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := writeFile(t, dir, "policy.yaml", "rules: [{name: never, when: 'false', verdict: deny}]")
	w := newWorld(t, func(c *issuer.Config) { c.PolicyFile = file })
	a := w.asker(w.Lead("lead", "tools: {host/a: {}}"))
	question := a.question("a")
	a.expect("ok", "at first", question)
	writeFile(t, dir, "policy.yaml", "rules: [{name: from-now-on, when: 'true', verdict: deny}]")
	testenv.Eventually(t, "the new policy", func() bool {
		verdict, err := a.client.Evaluate(t.Context(), a.token, a.question("a"))
		return err == nil && !verdict.Allowed
	})
	a.expect(api.ReasonPolicy, "a copy", question)
}

func TestEachCopyNeedsItsOwnProofForTheToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.asker(w.Lead("lead", "tools: {host/a: {}}"))
	body, err := json.Marshal(a.question("a"))
	w.must(err)
	prove := func(token string) string {
		proof, err := a.client.Prover.Prove(dpop.Request{Method: http.MethodPost, URL: w.URL + api.EvaluationPath, TokenHash: dpop.Hash([]byte(token))}, time.Now())
		w.must(err)
		return proof
	}
	good := prove(a.token)
	for _, c := range []struct {
		what, proof string
		status      int
	}{{"a proof", good, 200}, {"the same again", good, 401}, {"one for another token", prove("another"), 401}} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, w.URL+api.EvaluationPath, bytes.NewReader(body))
		w.must(err)
		req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"DPoP " + a.token}, "Dpop": {c.proof}}
		resp, err := http.DefaultClient.Do(req)
		w.must(err)
		if w.must(resp.Body.Close()); resp.StatusCode != c.status {
			t.Errorf("%s: got %d, want %d", c.what, resp.StatusCode, c.status)
		}
	}
}
