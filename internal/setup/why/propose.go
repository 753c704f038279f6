package why

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/draft/trial"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/journal"
)

// An Edit is what allow would do to one file.
type Edit struct {
	File string `json:"file"`
	Diff string `json:"diff"`

	before, after []byte // before is nil for a new file
}

// propose works out what allow would add, or why it adds nothing. It reports
// whether that explains the call.
func (e *Explanation) propose(ctx context.Context, f trial.File) bool {
	awaitsApproval := e.Reason == api.ReasonApproval
	if e.Omitted != "" || e.Verdict != journal.Confirmed && (!e.Source.IsSetUp() || !e.DeniedByGrant() && !awaitsApproval) {
		return false
	}
	if e.RefusedBeforeItsTier() && !strings.HasPrefix(e.Tool, "host/") {
		defer func() { e.Tier = 0 }()
		e.Tier = grant.Read
	}
	var err error
	if e.Source.project != nil && e.Subagent != "" {
		err = e.proposeForSubagent(ctx, f)
	} else {
		_, err = e.proposeKind(ctx, f)
	}
	switch {
	case err != nil:
		e.Adds, e.Edits = nil, nil
		e.note("There is nothing to add: %v.", err)
	case e.Edits != nil:
		e.Change = e.Edits[0].Diff
	default:
		e.Passes = true
		e.note("As it is written now, the grant has nothing against this call.")
		if e.Source.apply != "" {
			e.note("If you edited it yourself, apply it with %q.", e.Source.apply)
		}
	}
	if awaitsApproval {
		e.note("To let this one call run, run \"mandat approvals approve %s\", and have the agent repeat it.", terminal.Word(cmp.Or(e.Approval, "ID")))
	}
	// A gateway's grant may still get the smallest change by hand.
	return err == nil || !e.DeniedByGrant() || strings.HasPrefix(e.Tool, "host/")
}

// judge asks as the hook would, which follows links and looks at files. It returns the call as g sees it.
func (e *Explanation) judge(ctx context.Context, g grant.Grant) (journal.Call, grant.Demand, error) {
	call := e.Call
	if p := e.Source.project; p != nil && strings.HasPrefix(call.Tool, "host/") {
		return p.Replay(ctx, g, call)
	}
	demand, err := trial.Try(g, call.GrantCall())
	return call, demand, err
}

// proposeKind widens the lead's grant until the call is seen to pass, and returns that grant.
func (e *Explanation) proposeKind(ctx context.Context, f trial.File) (grant.Grant, error) {
	home, _ := os.UserHomeDir() // without one, the usual places of homes are still known
	a, err := draft.Allow(f.Text, func(g grant.Grant) (journal.Call, grant.Demand, error) { return e.judge(ctx, g) }, home)
	if d := a.Denial; d != nil {
		e.Argument, e.Keyword, e.Value, e.Rule = d.Argument, d.Keyword, a.Value, f.RuleAt(trial.DenialOf(d).Rule.Pointer)
	}
	if e.Causes, e.Adds = a.Causes, a.Adds; err == nil && a.Adds != nil {
		e.Edits = []Edit{newEdit(f.Path, f.Text, a.Text)}
	}
	return a.Grant, err
}

func newEdit(path string, before, after []byte) Edit {
	old, _ := textfile.Decode(before) // both have been read as grants
	now, _ := textfile.Decode(after)
	return Edit{path, draft.Diff(string(old), string(now)), before, after}
}

// proposeForSubagent also judges the call by the grant of the sub-agent's type. A type
// whose tier is too low gets a grant of its own, and is then asked whatever its session is.
func (e *Explanation) proposeForSubagent(ctx context.Context, f trial.File) (err error) {
	lead := f.Grant
	if _, _, denial := e.judge(ctx, lead); denial != nil || e.Reason != "tier" {
		if lead, err = e.proposeKind(ctx, f); err != nil {
			return err
		}
	}
	p := e.Source.project
	grants, err := p.Grants()
	if err != nil {
		return err
	}
	own, canOwn := project.SubagentFile(e.Subagent)
	name := own
	if _, has := grants[own]; !has {
		name = project.DefaultFile
	}
	held := trial.File{Path: p.Path(name), Text: []byte(grants[name])}
	files, err := trial.Files{{Grant: lead}}.With(held.Path, held.Text)
	if tier := cmp.Or(e.Tier, grant.Critical); err == nil && files.Last().Tier() < tier {
		e.Rule, e.Argument, e.Keyword, e.Value = held.RuleAt("/tier"), "", "", nil
		e.Causes = slices.Insert(e.Causes, 0, fmt.Sprintf("The call has tier %s, and sub-agents of type %q reach only %s.", tier, e.Subagent, files.Last().Tier()))
		if !canOwn {
			return fmt.Errorf("the sub-agent has no type that could name a file. To raise the tier of all sub-agents, edit %s", held.Path)
		}
		files, err = e.raiseTier(files, p.Path(own), tier)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", held.Path, err)
	}
	call, demand, denial := e.judge(ctx, files.Last())
	if denial != nil {
		e.Rule = files.Blame(call.GrantCall())
		e.Causes = append(e.Causes, fmt.Sprintf("Sub-agents of type %q have a narrower grant of their own: %v.", e.Subagent, denial))
		return fmt.Errorf("that type is meant to do less. Have the main agent make this call, or edit %s", held.Path)
	}
	if demand > 0 {
		e.note("Such a sub-agent's call is still left to you, as the session's would be. After that prompt, run \"mandat why\" again.")
	}
	return nil
}

// raiseTier proposes the last of the files, with another tier, as the type's own.
func (e *Explanation) raiseTier(files trial.Files, own string, tier grant.Tier) (trial.Files, error) {
	held := files[len(files)-1]
	raised, err := draft.WithTier(held.Text, tier)
	if err != nil {
		return nil, err
	}
	if held.Path != own {
		held.Text = nil
	}
	what := "edit files"
	if tier == grant.Critical {
		what += " and run commands"
	}
	e.Adds = append(e.Adds, fmt.Sprintf("start sub-agents of type %q with tier %s: they can %s as it can", e.Subagent, tier, what))
	e.Edits = append(e.Edits, newEdit(own, held.Text, raised))
	return files[:len(files)-1].With(own, raised)
}
