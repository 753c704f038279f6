package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk"
	"github.com/mandat/mandat/sdk/mandattest"
	"github.com/mandat/mandat/verify"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refusedAs returns the id of the approval that the refusal waits for, if any.
func refusedAs(t *testing.T, want verify.Reason, err error) string {
	t.Helper()
	e, refused := errors.AsType[*sdk.Error](err)
	if !refused || e.Reason != want {
		t.Fatalf("got %v, want the reason %q", err, want)
	}
	return e.Approval
}

// anew loads a credential as a new process would.
func anew(t *testing.T, path string, options ...sdk.Option) *sdk.Agent {
	t.Helper()
	agent, err := sdk.Load(path, options...)
	ok(t, err)
	return agent
}

func idOf(t *testing.T, agent *sdk.Agent) string {
	t.Helper()
	d, err := agent.Delegation(t.Context())
	ok(t, err)
	return d.ID
}

func operate[In, Out any](t *testing.T, operator, url string, route api.Route[In, Out], in In, transport http.RoundTripper) {
	t.Helper()
	own, err := credential.Load(operator)
	ok(t, err)
	c, err := client.New(url, own.Key, client.Options{Transport: transport})
	ok(t, err)
	_, err = client.Call(t.Context(), c, route, in)
	ok(t, err)
}

func TestAResumedAgentMakesItsApprovedCallOnce(t *testing.T) {
	a := mandattest.New(t)
	lead, journal := a.AddLead("lead", "tools: {host/pay: {approvals: 1}}"), filepath.Join(t.TempDir(), "journal")
	payer, pay := sdk.Request{Name: "payer", Resume: "会话-1"}, sdk.Call{Tool: "pay", Args: []byte(`{"amount":5}`)}
	asked := refusedAs(t, verify.ReasonApproval, delegate(t, anew(t, lead), payer).Ask(t.Context(), pay))
	operate(t, a.Operator, a.URL, api.Answer, api.ApprovalAnswer{ID: asked, Approve: true}, nil)

	other := delegate(t, anew(t, lead), sdk.Request{Name: "payer", Resume: "会话-2"})
	refusedAs(t, verify.ReasonApproval, other.Ask(t.Context(), pay))
	resumed := delegate(t, anew(t, lead, sdk.WithJournal(journal)), payer)
	ok(t, resumed.Ask(t.Context(), pay))
	_, err := resumed.Check(t.Context(), pay)
	ok(t, err)
	_, err = resumed.Check(t.Context(), pay)
	refusedAs(t, verify.ReasonApproval, err)
	if kept, err := os.ReadFile(journal); err != nil || bytes.Count(kept, []byte(`"allowed"`)) != 1 {
		t.Errorf("the journal should have one allowed call: %s%v", kept, err)
	}

	ok(t, resumed.Close())
	_, err = anew(t, lead).Delegate(t.Context(), payer)
	refusedAs(t, verify.ReasonRevoked, err)
}

func TestResumeOutlastsALostReply(t *testing.T) {
	a, network := mandattest.New(t), &lossy{}
	var tools []string
	for i := range 1000 { // so that the grant goes by hash
		tools = append(tools, fmt.Sprintf("host/a_tool_with_the_number_%d: {args: {n: {max: %d}}}", i, i))
	}
	lead := anew(t, a.AddLead("lead", "tools: {"+strings.Join(tools, ", ")+"}"), sdk.WithTransport(network))
	idOf(t, lead)
	network.armed.Store(true)
	first, second := delegate(t, lead, sdk.Request{Resume: "7"}), delegate(t, lead, sdk.Request{Resume: "7"})
	if idOf(t, first) != idOf(t, second) {
		t.Errorf("got %s and %s", idOf(t, first), idOf(t, second))
	}
	_, err := second.Check(t.Context(), sdk.Call{Tool: "a_tool_with_the_number_9", Args: []byte(`{"n":9}`)})
	ok(t, err)
}

func TestOnlyDelegateTakesAResumeID(t *testing.T) {
	lead := mandattest.New(t).Lead("lead", "tools: {host/a: {}}")
	_, rootErr := lead.Root(t.Context(), sdk.Request{Resume: "7"})
	_, handoverErr := lead.DelegateTo(t.Context(), "a consent", sdk.Request{Resume: "7"})
	for _, err := range []error{rootErr, handoverErr} {
		if err == nil || !strings.Contains(err.Error(), "Resume") {
			t.Errorf("got %v", err)
		}
	}
}

// inProcess serves requests with a handler.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestARestoreRevivesNoStoppedID(t *testing.T) {
	a := mandattest.New(t)
	lead, place := a.AddLead("lead", "tools: {host/a: {}}"), datadir.Place{Dir: filepath.Dir(a.Operator)}
	early, late := delegate(t, anew(t, lead), sdk.Request{Resume: "early"}), delegate(t, anew(t, lead), sdk.Request{Resume: "late"})
	ok(t, early.Close())
	backup := filepath.Join(t.TempDir(), "backup")
	_, err := place.BackupTo(t.Context(), backup)
	ok(t, err)
	ok(t, late.Close()) // which the backup lacks

	secret, err := os.ReadFile(filepath.Join(place.Dir, "secret"))
	ok(t, err)
	saved, err := os.ReadFile(backup)
	ok(t, err)
	place = datadir.Place{Dir: t.TempDir(), Secret: bytes.TrimSpace(secret)}
	_, err = place.Restore(t.Context(), bytes.NewReader(saved), nil)
	ok(t, err)
	server, err := issuer.Open(t.Context(), issuer.Config{URL: a.URL, DataDir: place.Dir, Secret: place.Secret})
	ok(t, err)
	defer server.Close()
	operate(t, a.Operator, a.URL, api.Resume, api.ResumeRequest{Target: api.Target{All: true}}, inProcess{server})

	restored := anew(t, lead, sdk.WithTransport(inProcess{server}))
	for _, id := range []string{"early", "late"} {
		_, err := restored.Delegate(t.Context(), sdk.Request{Resume: id})
		if refusedAs(t, verify.ReasonRevoked, err); !strings.Contains(err.Error(), "restored") {
			t.Errorf("the refusal does not name its cause: %v", err)
		}
	}
	delegate(t, restored, sdk.Request{Resume: "new"})
}

func TestWatchEndsWithTheDelegation(t *testing.T) {
	a := mandattest.New(t)
	worker := delegate(t, a.Lead("lead", "tools: {host/a: {}}"), sdk.Request{Name: "worker"})
	finished, cancel := worker.Watch(t.Context())
	if cancel(); !errors.Is(context.Cause(finished), context.Canceled) {
		t.Errorf("after cancel: %v", context.Cause(finished))
	}
	working, cancel := worker.Watch(t.Context())
	defer cancel()
	_, err := worker.Check(working, sdk.Call{Tool: "a"})
	ok(t, err)
	a.Revoke("worker")
	<-working.Done()
	refusedAs(t, verify.ReasonRevoked, context.Cause(working))
}
