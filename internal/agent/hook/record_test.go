package hook

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	record "github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
)

// wantRecord wants the decisions so far, oldest first, as "verdict reason".
func (r *rig) wantRecord(want ...string) {
	r.t.Helper()
	page, err := client.Call(r.t.Context(), r.operator, record.List, record.Query{Kind: record.KindDecision})
	must(r.t, err)
	var got []string
	for _, entry := range slices.Backward(page.Entries) {
		got = append(got, string(entry.Verdict)+" "+entry.Event.Decision.Reason)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the record has %q, want %q", got, want)
	}
}

func TestADenialOnlyTheHookCanSeeIsRecordedAndCostsNothing(t *testing.T) {
	r := newRig(t, `{budget: {calls: 1}, tools: {host/Bash: {args: {command: {command: [cat], path_not_match: [.env]}}}}}`)
	must(t, os.Symlink(".env", r.dir+"/notes"))
	r.denies(r.use("", "Bash", object{"command": "cat notes"}), "(argument)")
	r.passes(r.use("", "Bash", object{"command": "cat other"}))
	r.wantRecord("denied argument", "allowed ")
}

func TestADenialAfterTheYesOverrulesIt(t *testing.T) {
	policy := writeFile(t, t.TempDir()+"/policy.yaml", `rules: [{name: brief, when: "true", verdict: modify, set: {timeout: "5"}}]`)
	r := newRig(t, `tools: {host/Bash: {}}`, func(c *issuer.Config) { c.PolicyFile = policy })
	r.config.Host = Cursor
	r.denies(object{"hook_event_name": "beforeShellExecution", "cwd": r.dir, "command": "ls"}, "cannot change them")
	r.wantRecord("overruled ", "denied policy")
}

func TestAYesThatNeverArrivesIsOverruled(t *testing.T) {
	r := newRig(t, anything)
	r.options.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		copied, _ := req.GetBody()
		question, _ := io.ReadAll(copied)
		resp, err := http.DefaultTransport.RoundTrip(req)
		if err != nil || req.URL.Path != api.EvaluationPath || bytes.Contains(question, []byte(`"refused"`)) {
			return resp, err
		}
		<-req.Context().Done()
		return nil, errors.Join(req.Context().Err(), resp.Body.Close())
	})
	r.denies(r.use("", "Read", object{}), "(unavailable)")
	r.wantRecord("overruled ", "denied unavailable")
}
