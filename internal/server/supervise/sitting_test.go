package supervise_test

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
)

// signed returns a function that sends a question with the same proof each time.
func (a asker) signed(question api.Evaluation) func() string {
	body, err := json.Marshal(question)
	a.w.must(err)
	url := a.w.URL + api.EvaluationPath
	proof, err := a.client.Prover.Prove(dpop.Request{Method: "POST", URL: url, TokenHash: dpop.Hash([]byte(a.token)), BodyHash: dpop.Hash(body)}, time.Now())
	a.w.must(err)
	return func() string {
		r, _ := http.NewRequestWithContext(a.w.t.Context(), http.MethodPost, url, bytes.NewReader(body))
		r.Header = http.Header{"Authorization": {"DPoP " + a.token}, "Dpop": {proof}, "Content-Type": {"application/json"}}
		resp, err := a.client.Transport.RoundTrip(r)
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		var verdict api.Verdict
		if reply, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK || json.Unmarshal(reply, &verdict) != nil {
			return resp.Status
		}
		return cmp.Or(verdict.Context.Reason, "ok")
	}
}

func TestCallsThatShareABudgetDoNotShareTheirFate(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		// Each round has three calls that cost one each, and the frugal agent's adds one in all.
		const rounds, spare = 20, 2
		lead := w.Lead("lead", "{tools: {host/a: {}, host/pay: {approvals: 1}}, budget: {calls: 63}}")
		a, frugal := w.asker(w.child(lead, "a", "{}")), w.asker(w.child(lead, "frugal", "budget: {calls: 1}"))
		frugal.expect("ok", "its one call", frugal.question("a"))

		var calls sync.WaitGroup
		for range rounds {
			copied, twice := a.question("a"), a.signed(a.question("a"))
			for want, send := range map[string]func() string{
				"ok": a.signed(a.question("a")), "budget": frugal.signed(frugal.question("a")), "approval_required": a.signed(a.question("pay")),
			} {
				calls.Go(func() {
					if got := send(); got != want {
						t.Errorf("got %s, want %s", got, want)
					}
				})
			}
			calls.Go(func() { a.expect("ok", "an attempt", copied) })
			calls.Go(func() { a.expect("ok", "its copy", copied) })
			calls.Go(func() {
				other := make(chan string)
				go func() { other <- twice() }()
				if one, two := twice(), <-other; max(one, two) != "ok" || min(one, two) != "401 Unauthorized" {
					t.Errorf("one proof, sent twice, got %s and %s", one, two)
				}
			})
		}
		calls.Wait()
		for range spare {
			a.expect("ok", "what is left", a.question("a"))
		}
		a.expect("budget", "one more", a.question("a"))
	})
}

func TestACallIsTakenBackInTheSittingThatAllowsIt(t *testing.T) {
	onBothStores(t, func(_ *testing.T, w *world) {
		a := w.asker(w.Lead("lead", "tools: {host/a: {}}"))
		var calls sync.WaitGroup
		for range 20 {
			question := a.question("a")
			withdrawal := question
			withdrawal.Context.Refused = "policy"
			calls.Go(func() {
				var yes api.Ruling
				var asking sync.WaitGroup
				asking.Go(func() { yes = a.expect("ok", "the call", question) })
				no := a.expect("policy", "its withdrawal", withdrawal)
				if asking.Wait(); no.Decision == yes.Decision { // unless the withdrawal came first
					a.expect("policy", "a late copy", question)
				}
			})
		}
		calls.Wait()
	})
}
