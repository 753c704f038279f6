package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/journal"
)

// An edit is what allow would do to one file.
type edit struct {
	File string `json:"file"`
	Diff string `json:"diff"`

	before, after []byte // before is nil for a new file
}

// propose works out what allow would add, or why it adds nothing. It reports
// whether that explains the call.
func (e *explanation) propose(ctx context.Context, f grantFile) bool {
	awaitsApproval := e.Reason == api.ReasonApproval
	if e.Omitted != "" || e.Verdict != journal.Confirmed && (!e.source.isSetUp() || !e.DeniedByGrant() && !awaitsApproval) {
		return false
	}
	if e.RefusedBeforeItsTier() && !strings.HasPrefix(e.Tool, "host/") {
		defer func() { e.Tier = 0 }()
		e.Tier = grant.Read
	}
	var err error
	if e.source.project != nil && e.Subagent != "" {
		err = e.proposeForSubagent(ctx, f)
	} else {
		_, err = e.proposeKind(ctx, f)
	}
	switch {
	case err != nil:
		e.Adds, e.edits = nil, nil
		e.note("There is nothing to add: %v.", err)
	case e.edits != nil:
		e.Change = e.edits[0].Diff
	default:
		e.passes = true
		e.note("As it is written now, the grant has nothing against this call.")
		if e.source.apply != "" {
			e.note("If you edited it yourself, apply it with %q.", e.source.apply)
		}
	}
	if awaitsApproval {
		e.note("To let this one call run, run \"mandat approvals approve %s\", and have the agent repeat it.", terminal.Word(cmp.Or(e.Approval, "ID")))
	}
	// A gateway's grant may still get the smallest change by hand.
	return err == nil || !e.DeniedByGrant() || strings.HasPrefix(e.Tool, "host/")
}

// judge asks as the hook would, which follows links and looks at files. It returns the call as g sees it.
func (e *explanation) judge(ctx context.Context, g grant.Grant) (journal.Call, grant.Demand, error) {
	call := e.Call
	if p := e.source.project; p != nil && strings.HasPrefix(call.Tool, "host/") {
		return p.Replay(ctx, g, call)
	}
	demand, err := try(g, call.GrantCall())
	return call, demand, err
}

// proposeKind widens the lead's grant until the call is seen to pass, and returns that grant.
func (e *explanation) proposeKind(ctx context.Context, f grantFile) (grant.Grant, error) {
	home, _ := os.UserHomeDir() // without one, the usual places of homes are still known
	a, err := draft.Allow(f.text, func(g grant.Grant) (journal.Call, grant.Demand, error) { return e.judge(ctx, g) }, home)
	if d := a.Denial; d != nil {
		e.Argument, e.Keyword, e.Value, e.Rule = d.Argument, d.Keyword, a.Value, f.ruleAt(denialOf(d).Rule.Pointer)
	}
	if e.Causes, e.Adds = a.Causes, a.Adds; err == nil && a.Adds != nil {
		e.edits = []edit{newEdit(f.path, f.text, a.Text)}
	}
	return a.Grant, err
}

func newEdit(path string, before, after []byte) edit {
	old, _ := textfile.Decode(before) // both have been read as grants
	now, _ := textfile.Decode(after)
	return edit{path, draft.Diff(string(old), string(now)), before, after}
}

// allowLine names the decision, since the agent may have made a newer call by the time that it is typed.
func (a *app) allowLine(decision, calls string) string {
	line := "mandat allow"
	if api.DecisionID.Matches(decision) {
		line += " " + decision
	}
	if calls != "" {
		line += " --calls " + terminal.Word(calls)
	}
	if a.data != "" && a.data != os.Getenv("MANDAT_DATA") {
		line += " --data " + terminal.Word(a.data)
	}
	return line
}
