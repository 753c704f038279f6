package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
)

func countingUpstream(t *testing.T) (string, *atomic.Int64) {
	reached := new(atomic.Int64)
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	t.Cleanup(upstream.Close)
	return upstream.URL, reached
}

func TestSiblingsSpendExactlyTheirParentsBudget(t *testing.T) {
	t.Parallel()
	const siblings, budget = 200, 1000
	upstream, reached := countingUpstream(t)
	a := e2etest.Serve(t, "--lease", "1m")
	gateways := []*e2etest.Gateway{a.Gateway("east", "--http", upstream), a.Gateway("west", "--http", upstream)}
	limit, err := grant.Parse(fmt.Appendf(nil, "budget: {calls: %d}", budget))
	if err != nil {
		t.Fatal(err)
	}
	parent, err := a.Lead("lead", "tools: [east/*, west/*]").Delegate(t.Context(), sdk.Request{Grant: limit})
	if err != nil {
		t.Fatal(err)
	}
	agents := make([]*sdk.Agent, siblings)
	for i := range agents {
		if agents[i], err = parent.Delegate(t.Context(), sdk.Request{}); err != nil {
			t.Fatal(err)
		}
	}
	round := func(calls int) map[string]int {
		var mu sync.Mutex
		var calling sync.WaitGroup
		outcomes := map[string]int{}
		for i, agent := range agents {
			calling.Go(func() {
				for call := range calls {
					outcome := e2etest.Outcome(agent, gateways[(i+call)%2].URL)
					mu.Lock()
					outcomes[outcome]++
					mu.Unlock()
				}
			})
		}
		calling.Wait()
		return outcomes
	}

	before := round(3)
	a.Kill()
	if got := e2etest.Outcome(agents[0], gateways[0].URL); got != "unavailable" {
		t.Errorf("a supervised call while the authority is down: %s", got)
	}
	a.Start()
	after := round(4)
	if before[e2etest.Admitted] != 600 || after[e2etest.Admitted] != 400 || after["budget"] != 400 || reached.Load() != budget {
		t.Errorf("before the restart %v, after it %v; %d calls reached the tool", before, after, reached.Load())
	}
}

func TestApprovalsOnTheCommandLine(t *testing.T) {
	t.Parallel()
	upstream, reached := countingUpstream(t)
	a := e2etest.Serve(t)
	pay := a.Gateway("pay", "--http", upstream)
	lead := a.AddLead("lead", "tools: {pay/POST: {approvals: 1}}")
	start := func(args ...string) *testenv.Process {
		return testenv.Start(t, e2etest.Command(t, append(args, "--as", lead)...))
	}
	call := func(amount string, flags ...string) *testenv.Process {
		return start(append(flags, "call", pay.URL+"/transfer", "-d", `{"amount":`+amount+`}`)...)
	}
	idIn := func(p *testenv.Process) (id string) {
		t.Helper()
		testenv.Eventually(t, "an id", func() bool {
			id = regexp.MustCompile(`(apr|pln)_\w+`).FindString(p.Output())
			return id != ""
		})
		return id
	}
	ends := func(p *testenv.Process, want string, calls int64) {
		t.Helper()
		if err := p.Wait(); fmt.Sprint(err) != want || reached.Load() != calls {
			t.Fatalf("%v, and %d calls reached the tool:\n%s", err, reached.Load(), p.Output())
		}
	}
	const ok, refused = "<nil>", "exit status 3"

	// A lead's approval outlasts the command that asked for it.
	first := call("5")
	ends(first, refused, 0)
	if listed := a.Run("approvals", "list"); !strings.Contains(listed, idIn(first)) || !strings.Contains(listed, `{"amount":5}`) {
		t.Errorf("the list:\n%s", listed)
	}
	a.Run("approvals", "approve", idIn(first))
	ends(call("5"), ok, 1)

	waiting := call("6", "--wait", "1m")
	a.Run("approvals", "deny", idIn(waiting), "--note", "too much")
	ends(waiting, refused, 1)
	ends(call("7", "--wait", "200ms"), refused, 1)

	plan := start("approvals", "request", "--wait", "1m", "--plan", tempFile(t, "calls: [{tool: pay/POST, args: {path: /transfer, body: {amount: 8}}}]"))
	a.Run("approvals", "approve", idIn(plan))
	ends(plan, ok, 1)
	ends(call("8"), ok, 2)

	waiting = call("9", "--wait", "1m")
	limit := tempFile(t, "tools: {pay/POST: {args: {path: {}, body: {fields: {amount: {max: 10}}}}}}")
	standing := regexp.MustCompile(`sta_\w+`).FindString(a.Run("approvals", "approve", idIn(waiting), "--always", "--for", "1h", "--limit", limit))
	ends(waiting, ok, 3)
	ends(call("10"), ok, 4)
	ends(call("11"), refused, 4)
	a.Run("approvals", "withdraw", standing)
	ends(call("10"), refused, 4)
}

func TestAPlansAnswersOnTheCommandLine(t *testing.T) {
	t.Parallel()
	upstream, reached := countingUpstream(t)
	a := e2etest.Serve(t)
	pay, lead := a.Gateway("pay", "--http", upstream), a.AddLead("lead", "tools: [pay/POST]")
	refused := func(args ...string) *testenv.Process {
		t.Helper()
		p := testenv.Start(t, e2etest.Command(t, append(args, "--as", lead)...))
		if err := p.Wait(); fmt.Sprint(err) != "exit status 3" {
			t.Fatalf("%v:\n%s", err, p.Output())
		}
		return p
	}
	calls := tempFile(t, "calls: [{tool: pay/POST, args: {path: /transfer, body: {amount: 1}}}, {tool: pay/POST, args: {path: /transfer, body: {amount: 2}}}]")
	plan := regexp.MustCompile(`pln_\w+`).FindString(exits(t, 0, "", "approvals", "request", "--plan", calls, "--as", lead))
	ids := regexp.MustCompile(`apr_\w+`).FindAllString(a.Run("approvals", "list", plan), -1)

	wantText(t, a.Run("approvals", "deny", ids[1], "--note", "wrong account"), "denial not final", "mandat revoke dlg_")
	wantText(t, a.Run("approvals", "list"), "of 2 calls: 1 pending, 1 denial not final", "0 of 1 by operators")
	wantText(t, refused("approvals", "wait", plan, "--for", "200ms").Output(), "not every call was answered")
	a.Run("approvals", "approve", plan)
	wantText(t, refused("approvals", "wait", plan).Output(), ids[0], "only partly approved", "call 2 is denied", "wrong account")
	wantText(t, refused("approvals", "wait", plan, "--json").Stdout(), `"error": "access_denied"`, `"state": "approved"`, `"note": "wrong account"`)

	refused("call", pay.URL+"/transfer", "-d", `{"amount":2}`)
	exits(t, 0, "", "call", pay.URL+"/transfer", "-d", `{"amount":1}`, "--as", lead)
	if reached.Load() != 1 {
		t.Errorf("%d calls reached the tool", reached.Load())
	}

	t.Log("the released program does not take the plan for approved, and is refused too")
	for says, args := range map[string][]string{
		"call 2 is denied": {"approvals", "wait", plan}, "denied this call": {"call", pay.URL + "/transfer", "-d", `{"amount":2}`},
	} {
		if out, err := e2etest.Released(t).Command(t, append(args, "--as", lead)...).CombinedOutput(); err == nil || !strings.Contains(string(out), says) {
			t.Errorf("%v: %v: %s", args, err, out)
		}
	}
}

func TestPolicyTestCommand(t *testing.T) {
	t.Parallel()
	const rules = "rules: [{name: r, when: 'args.n > 1', verdict: deny}]\ntests: [{args: {n: 2}, expect: %s}]"
	for expect, want := range map[string]string{"deny": "1 test, 0 failed", "allow": "1 test, 1 failed"} {
		p := testenv.Start(t, e2etest.Command(t, "policy", "test", tempFile(t, fmt.Sprintf(rules, expect))))
		if err := p.Wait(); (err == nil) != (expect == "deny") || !strings.Contains(p.Stdout(), want) {
			t.Errorf("expect %s: %v\n%s", expect, err, p.Output())
		}
	}
}
