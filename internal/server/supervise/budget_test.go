package supervise_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

const paying = `
tools:
  pay/balance: {}
  pay/transfer: {args: {amount: {}}, cost: {usd: amount}}
`

func TestBudgetsAreExactAndChargedToEveryAncestor(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		// lead (1) → team (0.3) → a, b
		lead := w.Lead("lead", paying+"budget: {usd: 1}")
		team := w.child(lead, "team", "budget: {usd: 0.3}")
		a, b := w.child(team, "a", "{}"), w.child(team, "b", "budget: {usd: 0.25}")

		w.expect("budget", b, "transfer", `{"amount":0.26}`)
		w.expect("ok", a, "transfer", `{"amount":0.1}`)
		w.expect("ok", b, "transfer", `{"amount":0.2}`) // as doubles, 0.1 + 0.2 is over 0.3
		w.expect("budget", b, "transfer", `{"amount":0.000000000000000000001}`)
		w.expect("ok", b, "balance", `{}`)
		w.expect("argument", lead, "transfer", `{"amount":-1}`)
		w.expect("argument", lead, "transfer", `{"amount":1e999999999}`)

		held, err := b.Delegation(t.Context())
		w.must(err)
		list, err := client.Call(t.Context(), w.admin, api.Budgets, api.BudgetQuery{Delegations: []string{held.ID}})
		if got := list.Budgets[held.ID]["usd"]; err != nil || got != (api.Budget{Limit: "0.25", Left: "0"}) {
			t.Errorf("b's budget: %+v, %v", got, err)
		}

		fresh, err := lead.Root(t.Context(), sdk.Request{})
		w.must(err)
		w.expect("budget", fresh, "transfer", `{"amount":0.71}`)
		if got := w.race(40, "transfer", `{"amount":0.1}`, fresh, lead); got != 7 {
			t.Errorf("%d calls of 0.1 were admitted with 0.7 left", got)
		}
	})
}

func TestOnlyALeadsBudgetRefills(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	w := newWorld(t, func(c *issuer.Config) {
		c.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		c.Lease = time.Minute
	})
	lead := w.Lead("lead", paying+"budget: {calls: 2}\nperiod: 20s")
	child := w.child(lead, "child", "budget: {calls: 1}")
	w.expect("ok", child, "balance", `{}`)
	w.expect("ok", lead, "balance", `{}`)
	w.expect("budget", lead, "balance", `{}`)

	ahead.Store(int64(21 * time.Second))
	w.expect("ok", lead, "balance", `{}`)
	w.expect("budget", child, "balance", `{}`)
}

func TestARepeatedAttemptIsChargedOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		own, err := credential.Load(w.AddVerifier("bank", "https://bank.example"))
		w.must(err)
		bank := w.admin.As(own.Key)
		path := w.AddLead("lead", "{tools: {bank/t: {}}, budget: {calls: 1}}")
		lead, err := sdk.Load(path)
		w.must(err)
		token, err := lead.Token(t.Context())
		w.must(err)
		holder, err := credential.Load(path)
		w.must(err)
		signed := dpop.Request{Method: "POST", URL: "https://bank.example/t", TokenHash: dpop.Hash([]byte(token))}
		proof, err := dpop.NewProver(holder.Key).Prove(signed, time.Now())
		w.must(err)

		attempt := api.Supervision{Decision: api.DecisionID.New(time.Now()), Token: token, Proof: proof, Tool: "t", Args: []byte(`{}`)}
		for range 3 {
			if ruling, err := client.Call(t.Context(), bank, api.Supervise, attempt); err != nil || ruling.Reason != "" {
				t.Fatalf("the same attempt: %+v, %v", ruling, err)
			}
		}
		other := attempt
		other.Args = []byte(`{"x":1}`)
		if _, err := client.Call(t.Context(), bank, api.Supervise, other); !api.Conflict.Is(err) {
			t.Errorf("another call under the same id: %v", err)
		}
		other.Decision = api.DecisionID.New(time.Now())
		if ruling, err := client.Call(t.Context(), bank, api.Supervise, other); err != nil || ruling.Reason != "budget" {
			t.Errorf("a second attempt: %+v, %v", ruling, err)
		}
		if other.Proof, err = bank.Prover.Prove(signed, time.Now()); err != nil {
			t.Fatal(err)
		}
		if _, err := client.Call(t.Context(), bank, api.Supervise, other); !api.InvalidRequest.Is(err) {
			t.Errorf("a proof that the verifier signed itself: %v", err)
		}
		if _, err := client.Call(t.Context(), w.admin, api.Supervise, attempt); !api.InvalidClient.Is(err) {
			t.Errorf("a caller that is no verifier: %v", err)
		}
	})
}
