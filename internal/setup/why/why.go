// Package why explains a call that did not pass, and makes the change that lets its kind pass.
//
// [Sources] finds the journals and their grants, [Find] judges a call in one again, and
// [Explanation.Apply] is what "mandat allow" does after a yes.
package why

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/draft/trial"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/journal"
)

// An Explanation is a call as it was kept, and what follows from it.
type Explanation struct {
	journal.Call
	Journal  string         `json:"journal,omitzero"` // FILE:LINE
	Argument string         `json:"argument,omitzero"`
	Keyword  string         `json:"keyword,omitzero"`
	Value    jsontext.Value `json:"value,omitzero"`
	Rule     trial.Rule     `json:"rule,omitzero"`
	// Change is the smallest one that allows the call, as a diff of the rule's grant.
	Change string `json:"change,omitzero"`
	// Causes say in plain words what kept the call from passing.
	Causes []string `json:"causes,omitempty"`
	// Adds is what the change lets the agent do, and Command makes the change.
	Adds    []string `json:"adds,omitempty"`
	Command string   `json:"command,omitzero"`
	Notes   []string `json:"notes,omitempty"`

	Source Source `json:"-"`
	// Edits are what [Explanation.Apply] would do.
	Edits []Edit `json:"-"`
	// Passes says that the files, as they are, allow the call.
	Passes bool `json:"-"`
}

func (e *Explanation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// Find explains a decision among a source's calls, or without an id the latest that did not
// pass. It returns nil if there is none. files has the source's grant, if that is known.
func Find(ctx context.Context, calls iter.Seq2[journal.Call, error], id string, s Source, files trial.Files) (*Explanation, error) {
	var e *Explanation
	for call, err := range calls {
		if err != nil {
			return nil, err
		}
		if (id != "" && strings.EqualFold(call.Decision, id)) || (id == "" && isHeldUp(call, files)) {
			e = &Explanation{Call: call}
		}
	}
	if e == nil {
		return nil, nil
	}
	if s.apply != "" && !strings.HasPrefix(e.Tool, "host/") && !slices.Contains(files.Last().Audience(), strings.Split(e.Tool, "/")[0]) {
		files, s = nil, Source{} // the call is not the project's
	}
	e.Journal, e.Source = fmt.Sprintf("%s:%d", e.File, e.Line), s
	if files == nil || !e.propose(ctx, files[0]) {
		e.complete(files, s.apply)
	}
	return e, nil
}

// isHeldUp reports a denial or a prompt. It asks the grant about a call that has no verdict.
func isHeldUp(call journal.Call, files trial.Files) bool {
	if call.Verdict != "" || call.Omitted != "" || files == nil {
		return call.Verdict == journal.Denied || call.Verdict == journal.Confirmed
	}
	_, err := trial.Try(files.Last(), call.GrantCall())
	return err != nil
}

// complete judges the call again: by the grant's file, if there is one, and where
// that does not explain a denial, by the part of the grant that the journal kept.
func (e *Explanation) complete(files trial.Files, apply string) {
	switch {
	case e.Verdict == journal.Denied && e.Reason != "" && !e.DeniedByGrant():
		e.note("%s", adviceOn(e.Call))
		return
	case e.Omitted != "":
		e.note("The journal lacks the arguments (%s), so the call cannot be judged again.", e.Omitted)
		return
	case files != nil && e.judgeBy(files[0]):
		if apply != "" && e.Change != "" {
			e.note("To apply it, edit that file and run %q in the project.", apply)
		}
		return
	case e.Verdict == journal.Confirmed:
		e.note("The host was left to ask its user, whose answer is not known. Give --grant FILE to see what would spare the question.")
		return
	case e.Verdict != journal.Denied:
		return
	}
	kept, err := trial.Files{}.With("", []byte(draft.Readable(e.Grant)))
	switch known := e.Grant != nil && err == nil; {
	case known && !e.judgeBy(kept[0]):
		e.note("As text the call is within its grant. It was refused for something else, such as where a path leads or how the request was sent.")
	case known && files != nil:
		e.note("%s allows this call. The agent held an older grant, or as a sub-agent a narrower one.", files[0].Path)
	case files != nil:
		e.note("%s allows this call as text. The agent held another grant, or was refused for something else, such as where a path leads.", files[0].Path)
	default:
		e.note("Give --grant FILE to see the line and the change in the grant's own file.")
	}
}

// judgeBy fills in the rule and the change, and reports whether the grant denies the call.
func (e *Explanation) judgeBy(f trial.File) bool {
	call := e.Call
	if call.RefusedBeforeItsTier() {
		call.Tier = grant.Read
	}
	demand, err := trial.Try(f.Grant, call.GrantCall())
	if err == nil {
		if entry, found := f.Grant.Entry(call.Tool); found && e.Verdict != journal.Denied {
			e.Rule = f.RuleAt(jsontext.Pointer("/tools").AppendToken(entry.Key))
		}
		if demand != 0 && f.Path != "" {
			e.note("Under %s it needs %s.", f.Path, trial.DescribeDemand(demand, f.Grant.Approvers(call.Tool)))
		}
		return false
	}
	d := trial.DenialOf(err)
	if e.Verdict == "" || (e.Verdict == journal.Denied && e.Message == "") {
		e.Verdict, e.Reason, e.Message, e.Hint = journal.Denied, d.Reason, d.Message, d.Hint
	} else if f.Path != "" && d.Message != e.Message && !bytes.Equal(e.Grant, journal.Excerpt(f.Grant, e.Tool)) {
		e.note("As it is now, %s denies the call: %s.", f.Path, d.Message)
	}
	if d.Reason == "tier" && call.Tier == 0 {
		e.note("The call states no tier, so it counts as critical.")
	}
	e.Argument, e.Keyword, e.Value, e.Rule = d.Argument, d.Keyword, call.Value(d.Argument), f.RuleAt(d.Rule.Pointer)
	if f.Path == "" && d.Rule.Pointer == "/tools" { // an excerpt would seem to list none
		e.Rule = trial.Rule{}
	}
	if _, e.Change, err = draft.Widen(f.Text, call); err != nil {
		e.note("No small change allows it: %v.", err)
	}
	return true
}

// adviceOn says what to do about a denial that no wider limit would lift.
func adviceOn(call journal.Call) string {
	inspect := "mandat inspect " + terminal.Word(cmp.Or(call.Decision, "DECISION"))
	switch call.Reason {
	case api.ReasonRevoked:
		return fmt.Sprintf("A stop denied it, and no grant changes that. %q shows the chain; the agent needs a new delegation.", inspect)
	case api.ReasonExpired:
		return "Its token or its delegation had ended. For longer work, raise the grant's ttl."
	case api.ReasonBudget:
		return fmt.Sprintf("The call is within its limits, but a budget of its chain is used up. %q shows the budgets: raise one, or wait for its next period.", inspect)
	case api.ReasonPolicy, api.ReasonDeferred:
		return fmt.Sprintf("The grant allows it, but policy or an approver did not. %q names the rules.", inspect)
	case api.ReasonConnection:
		return "It needs a person's account at the upstream. The chain must act for one, who links it on the console's page of connections."
	case api.ReasonApproval:
		return fmt.Sprintf("The grant allows it once a person approves. Run \"mandat approvals approve %s\", then repeat the call.", terminal.Word(cmp.Or(call.Approval, "ID")))
	}
	return "This was not the grant's verdict, so no change to the grant would allow it."
}

// FromRecord takes an answer whose last entry, which overrules any other, is a decision. missing says why no journal tells.
func FromRecord(found event.Explanation, missing string) *Explanation {
	d := found.Entries[len(found.Entries)-1].Event.Decision
	e := &Explanation{Argument: d.Argument, Keyword: d.Keyword, Call: journal.Call{
		Time: d.Time, Tool: d.Tool, Scope: d.Scope, Delegation: d.Delegation, Decision: d.ID, Verdict: string(d.Verdict), Reason: d.Reason,
		Omitted: "the record keeps no values",
	}}
	_ = e.Tier.UnmarshalText([]byte(d.Tier)) // it is only shown
	if d.Supervision != nil {
		e.Approval = d.Supervision.Approval
	}
	if e.Verdict == journal.Denied && !e.DeniedByGrant() {
		e.note("%s", adviceOn(e.Call))
	} else if found.Inspection != nil && len(found.Chain) > 0 {
		var held grant.Grant
		if held.UnmarshalJSON(found.Chain[len(found.Chain)-1].Grant) == nil {
			e.Grant = journal.Excerpt(held, d.Tool)
		}
	}
	if d.Question {
		e.note("The agent only asked whether it could make this call. Nothing ran, and nothing was charged.")
	}
	e.note("This is from the record, since %s. The values are only in the journal of whoever checked the call.", missing)
	return e
}
