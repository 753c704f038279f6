package console

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/sdk"
)

func TestOneUserCannotFillWhatAllShare(t *testing.T) {
	t.Parallel()
	d := newCompany(t, withDesk(t, "")).desk()
	db := must(sql.Open("sqlite", filepath.Join(d.config.DataDir, "mandat.db")+"?_pragma=busy_timeout(30000)"))
	defer db.Close()
	const copies = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) INSERT INTO %s SELECT %s || i, %s FROM n, %[2]s WHERE %[3]s = $1`

	t.Log("requests: past the lead's limit, other users still ask")
	must(db.ExecContext(t.Context(), fmt.Sprintf(copies, 1999, "approvals", "id", `plan, state, delegation, root, lead, tool, definition, scope, i, sealed_args,
		why, needed, approved_by, denied_by, note, created_ms, expires_ms, 0, 0`), d.asks(d.agentOf("bob"), "send", `{}`)))
	d.expect(d.agentOf("bob"), "send", `{}`, api.ReasonDeferred)
	own := d.asks(d.agentOf("ann"), "own", `{}`)
	d.signIn(d.admin).get("").says("100+ waiting")

	t.Log("standing approvals")
	ann := d.as("ann")
	first := d.always(ann, own, api.Always{Seconds: 60})
	must(db.ExecContext(t.Context(), fmt.Sprintf(copies, 499, "standing_approvals", "id", `lead, tool, definition, scope, limit_grant, operator, expires_ms`), first.ID))
	must(db.ExecContext(t.Context(), fmt.Sprintf(copies, 499, "standing_terms", "standing", `giver, given_as, for_tool, subject, i, passkey, until_ms`), first.ID))
	another := api.ApprovalAnswer{ID: own, Approve: true, Always: &api.Always{Seconds: 61}}
	if err := d.answers(ann, another); !api.InvalidRequest.Is(err) {
		t.Errorf("one too many: %v", err)
	}
	must(0, d.withdraws(ann, first.ID))
	must(0, d.answers(ann, another))
}

func TestAWorkloadIsNobodysAgent(t *testing.T) {
	t.Parallel()
	d, dir := newCompany(t, withDesk(t, "")).desk(), t.TempDir()
	must(client.Call(t.Context(), d.admin, api.Enrol, api.Enrolment{
		Kind: api.Lead, Name: "job", Workload: &api.Workload{Provider: "corp", Claims: map[string]string{"sub": "bob"}},
		Grant: []byte(`{"tools": {"pay/own": {"approvals": 1, "approvers": ["subject"]}, "pay/send": {"approvals": 1, "approvers": ["operators", "subject"]}}}`),
	}))
	must(0, os.WriteFile(filepath.Join(dir, "token"), []byte(d.tokenOf("bob")), 0o600))
	must(0, os.WriteFile(filepath.Join(dir, "job.json"), fmt.Appendf(nil, `{"version": 1, "issuer": %q, "token_file": "token"}`, d.URL), 0o600))
	job := must(sdk.Load(filepath.Join(dir, "job.json")))
	if got := d.call(job, "own", `{}`); got.Reason != api.ReasonPolicy || !strings.Contains(got.Message, "acts for no user") {
		t.Errorf("a call that asks the subject: %+v", got)
	}
	id := d.asks(job, "send", `{}`)
	d.hidden("a person with the workload's sub", d.as("bob"), id)
	d.approves(d.admin, id)
	d.expect(job, "send", `{}`, "")
}
