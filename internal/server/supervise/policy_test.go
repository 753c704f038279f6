package supervise_test

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
)

const rules = `
rules:
  - {name: frozen, when: 'args.?to.orValue("") == "frozen"', verdict: deny}
  - {name: later, when: 'tool == "pay/batch"', verdict: defer}
  - {name: cap, when: 'tool.endsWith("/list")', verdict: modify, set: {limit: 'math.least(args.limit, 10)'}}
  - {name: widen, when: 'tool == "pay/small"', verdict: modify, set: {amount: '1000'}}
  - {name: large, when: 'tool == "pay/transfer" && args.amount > 100', verdict: ask}
  - {name: trial, when: 'true', verdict: deny, observe: true}
`

type countErrors struct{ *atomic.Int32 }

func (c countErrors) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "reload the policy") {
		c.Add(1)
	}
	return len(line), nil
}

func TestPolicyAtAVerifier(t *testing.T) {
	t.Parallel()
	dir, logged := t.TempDir(), new(atomic.Int32)
	file := writeFile(t, dir, "policy.yaml", rules)
	w := newWorld(t, func(c *issuer.Config) {
		c.PolicyFile, c.Logger = file, slog.New(slog.NewTextHandler(countErrors{logged}, nil))
	})
	lead := w.Lead("lead", "tools: {pay/*: {}, pay/small: {args: {amount: {max: 5}}}}")

	w.expect("ok", lead, "transfer", `{"amount":100}`)
	w.expect("policy", lead, "transfer", `{"amount":1,"to":"frozen"}`)
	w.expect("policy", lead, "transfer", `{}`) // the rule errs
	w.expect("deferred", lead, "batch", `{}`)
	w.expect(asked, lead, "transfer", `{"amount":101}`)
	w.expect("argument", lead, "small", `{"amount":1}`) // modified beyond the grant
	w.expect("policy", lead, "list?fixed", `{"limit":500}`)
	if got := w.expect("ok", lead, "list", `{"limit":500,"id":12345678901234567890}`).args; got != `{"id":12345678901234567890,"limit":10}` {
		t.Errorf("the tool got %s", got)
	}

	writeFile(t, dir, "policy.yaml", "rules: [{name: broken, when: 'tool ==', verdict: deny}]")
	testenv.Eventually(t, "the bad file is reported", func() bool { return logged.Load() > 0 })
	w.expect("deferred", lead, "batch", `{}`)
	writeFile(t, dir, "policy.yaml", "rules: []")
	testenv.Eventually(t, "the new rules apply", func() bool { return post(lead, w.pay+"/batch", `{}`).Reason == "ok" })
}

func TestACallThatCannotBeModifiedCostsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(c *issuer.Config) { c.PolicyFile = writeFile(t, t.TempDir(), "policy.yaml", rules) })
	lead := w.Lead("lead", "{tools: [pay/list], budget: {calls: 1}}")
	w.expect("policy", lead, "list?fixed", `{"limit":500}`)
	w.expect("ok", lead, "list", `{"limit":500}`)
}

func TestTheHostVerifier(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(c *issuer.Config) { c.PolicyFile = writeFile(t, t.TempDir(), "policy.yaml", rules) })
	lead := w.Lead("lead", "tools: {host/list: {}, host/Read: {args: {path: {path_under: [/w]}}}, pay/*: {}}")
	reader, payer := w.child(lead, "reader", "tier: read"), w.child(lead, "payer", "audience: [pay]")
	check := func(agent *sdk.Agent, tool string, tier grant.Tier, args string) string {
		final, err := agent.Check(t.Context(), sdk.Call{Tool: tool, Tier: tier, Args: []byte(args)})
		if e, ok := errors.AsType[*sdk.Error](err); ok {
			return string(e.Reason)
		}
		w.must(err)
		return string(final)
	}
	for _, c := range []struct{ got, want string }{
		{check(reader, "Read", grant.Read, `{"path":"/w/a"}`), `{"path":"/w/a"}`},
		{check(reader, "host/Read", grant.Read, `{"path":"/etc"}`), "argument"},
		{check(reader, "Read", 0, `{"path":"/w/a"}`), "tier"},
		{check(reader, "Write", grant.Read, `{}`), "tool"},
		{check(reader, "pay/transfer", grant.Read, `{}`), "tool"},
		{check(reader, "list", grant.Read, `{"limit":99}`), `{"limit":10}`},
		{check(payer, "list", grant.Read, `{"limit":1}`), "tool"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}

	token, err := reader.Token(t.Context())
	w.must(err)
	question := api.NewEvaluation(reader.DID().String(), "list", api.CallProperties{}, api.ToolProperties{})
	if _, err := w.admin.Evaluate(t.Context(), token, question); !api.InvalidProof.Is(err) {
		t.Errorf("a token with another key's proof: %v", err)
	}
	own, err := credential.Parse(reader.Credential())
	w.must(err)
	question.Subject.ID = lead.DID().String()
	if _, err := w.admin.As(own.Key).Evaluate(t.Context(), token, question); !api.InvalidRequest.Is(err) {
		t.Errorf("asking in another's name: %v", err)
	}
	var discovery map[string]string
	w.must(w.admin.Do(t.Context(), client.Request{Path: api.AuthZENPath}, &discovery))
	resp, err := http.Post(discovery["access_evaluation_endpoint"], "application/json", strings.NewReader("{}"))
	w.must(err)
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("without a token: %d %s", resp.StatusCode, body)
	}

	stopped := make(chan error, 1)
	go func() { stopped <- reader.Wait(t.Context()) }()
	w.Revoke("reader")
	if got := check(reader, "Read", grant.Read, `{"path":"/w/a"}`); got != "revoked" {
		t.Errorf("after the stop: %s", got)
	}
	if e, ok := errors.AsType[*sdk.Error](<-stopped); !ok || e.Reason != "revoked" {
		t.Errorf("Wait returned %v", e)
	}
}
