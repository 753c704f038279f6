package audit_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/audit"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

// The entries of the record that newOnwardRecord makes.
const (
	deskAt = 1
	callAt = 4
	hopAt  = 5
)

// newOnwardRecord exports a run in which the verifier "desk" takes a hop for a lead's call.
func newOnwardRecord(t *testing.T) (r record) {
	a := mandattest.New(t)
	var desk *verify.Verifier
	url := a.Tool("desk", func(v *verify.Verifier) http.Handler {
		desk = v
		return http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			must(must(v.Check(req, verify.Call{Tool: "report"})).Onward(req.Context()))
		})
	})
	must(a.Lead("lead", "tools: {desk/report: {onward: desk/read}, desk/read: {}, desk/wipe: {}}").Client().Get(url))
	must(0, desk.Close()) // which ships the decision a second time

	own := must(credential.Load(a.Operator))
	for _, line := range must(client.Call(t.Context(), must(client.New(own.Issuer, own.Key, client.Options{})), event.Export, event.ExportQuery{})).Lines {
		r.lines = append(r.lines, string(audit.ASCII(must(json.Marshal(line)))))
	}
	return r
}

func TestAnOnwardHopIsHeldToItsCall(t *testing.T) {
	r, none := newOnwardRecord(t), audit.Options{}
	if got := check(t, none, r.lines...); len(got.Problems) > 0 || got.Hops != 2 || got.Decisions != 1 || got.Repeated+got.Unsigned != 0 {
		t.Fatalf("the export: %+v", got)
	}
	widen := func(e []event.Event) { replace(&e[hopAt].Delegation.Grant, `"desk/read"`, `"desk/wipe"`) }
	restore := func(e []event.Event) { e[callAt] = event.Event{Version: 1, Restore: &event.Restore{}} }
	rewrite := func(change func([]event.Event)) audit.Report {
		return check(t, none, r.rewritten(did.NewKey(), func(e []event.Event) []event.Event { change(e); return e })...)
	}
	for name, c := range map[string]struct {
		change func([]event.Event)
		text   string
	}{
		"a tool that is not onward": {widen, "more than the onward"},
		"the same, its call lost":   {func(e []event.Event) { widen(e); restore(e) }, "more than the onward"},
		"a longer life":             {func(e []event.Event) { replace(&e[hopAt].Delegation.Grant, `"ttl":300`, `"ttl":301`) }, "more than the onward"},
		"a denied call":             {func(e []event.Event) { e[callAt].Decision.Verdict = event.Denied }, "was not allowed"},
		"a tool without onward":     {func(e []event.Event) { e[callAt].Decision.Tool = "desk/wipe" }, "has no onward"},
		"another verifier's call":   {func(e []event.Event) { e[callAt].Decision.Verifier = "other" }, "was not allowed"},
		"no call":                   {func(e []event.Event) { e[hopAt].Delegation.Onward = "" }, "not made by its parent's holder"},
		"a key that is no verifier": {func(e []event.Event) { e[deskAt].Enrolment.DID = did.NewKey().DID() }, "no enrolled verifier"},
	} {
		t.Run(name, func(t *testing.T) { wantProblem(t, rewrite(c.change), c.text, hopAt+1) })
	}
	if got := rewrite(restore); len(got.Problems) > 0 {
		t.Errorf("with its call lost: %v", got.Problems)
	}
	wantProblem(t, check(t, none, r.rewritten(did.NewKey(), func(e []event.Event) []event.Event {
		second := e[hopAt]
		second.Delegation = new(*second.Delegation)
		second.Delegation.ID = api.DelegationID.New(time.Now())
		return slices.Insert(e, hopAt+1, second)
	})...), "gave a hop before", hopAt+2)
}
