package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/internal/wire/journal"
)

// An explanation is a call as it was kept, and what follows from it.
type explanation struct {
	journal.Call
	Journal  string         `json:"journal,omitzero"` // FILE:LINE
	Argument string         `json:"argument,omitzero"`
	Keyword  string         `json:"keyword,omitzero"`
	Value    jsontext.Value `json:"value,omitzero"`
	Rule     rule           `json:"rule,omitzero"`
	// Change is the smallest one that allows the call, as a diff of the rule's grant.
	Change string `json:"change,omitzero"`
	// Causes say in plain words what kept the call from passing.
	Causes []string `json:"causes,omitempty"`
	// Adds is what the change lets the agent do, and Command makes the change.
	Adds    []string `json:"adds,omitempty"`
	Command string   `json:"command,omitzero"`
	Notes   []string `json:"notes,omitempty"`

	source whySource
	edits  []edit
	// passes says that the files, as they are, allow the call.
	passes bool
}

func (e *explanation) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// complete judges the call again: by the grant's file, if there is one, and where
// that does not explain a denial, by the part of the grant that the journal kept.
func (e *explanation) complete(files grantFiles, apply string) {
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
	kept, err := grantFiles{}.with("", []byte(grantYAML(e.Grant)))
	switch known := e.Grant != nil && err == nil; {
	case known && !e.judgeBy(kept[0]):
		e.note("As text the call is within its grant. It was refused for something else, such as where a path leads or how the request was sent.")
	case known && files != nil:
		e.note("%s allows this call. The agent held an older grant, or as a sub-agent a narrower one.", files[0].path)
	case files != nil:
		e.note("%s allows this call as text. The agent held another grant, or was refused for something else, such as where a path leads.", files[0].path)
	default:
		e.note("Give --grant FILE to see the line and the change in the grant's own file.")
	}
}

// judgeBy fills in the rule and the change, and reports whether the grant denies the call.
func (e *explanation) judgeBy(f grantFile) bool {
	call := e.Call
	if call.RefusedBeforeItsTier() {
		call.Tier = grant.Read
	}
	demand, err := try(f.grant, call.GrantCall())
	if err == nil {
		if entry, found := f.grant.Entry(call.Tool); found && e.Verdict != journal.Denied {
			e.Rule = f.ruleAt(jsontext.Pointer("/tools").AppendToken(entry.Key))
		}
		if demand != 0 && f.path != "" {
			e.note("Under %s it needs %s.", f.path, describeDemand(demand, f.grant.Approvers(call.Tool)))
		}
		return false
	}
	d := denialOf(err)
	if e.Verdict == "" || (e.Verdict == journal.Denied && e.Message == "") {
		e.Verdict, e.Reason, e.Message, e.Hint = journal.Denied, d.Reason, d.Message, d.Hint
	} else if f.path != "" && d.Message != e.Message && !bytes.Equal(e.Grant, journal.Excerpt(f.grant, e.Tool)) {
		e.note("As it is now, %s denies the call: %s.", f.path, d.Message)
	}
	if d.Reason == "tier" && call.Tier == 0 {
		e.note("The call states no tier, so it counts as critical.")
	}
	e.Argument, e.Keyword, e.Value, e.Rule = d.Argument, d.Keyword, call.Value(d.Argument), f.ruleAt(d.Rule.Pointer)
	if f.path == "" && d.Rule.Pointer == "/tools" { // an excerpt would seem to list none
		e.Rule = rule{}
	}
	if _, e.Change, err = draft.Widen(f.text, call); err != nil {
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

// explainRecorded takes an answer whose last entry, which overrules any other, is a decision.
func explainRecorded(found event.Explanation, missing string) *explanation {
	d := found.Entries[len(found.Entries)-1].Event.Decision
	e := &explanation{Argument: d.Argument, Keyword: d.Keyword, Call: journal.Call{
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

func (a *app) printExplanation(e *explanation) {
	a.printCall(e)
	switch {
	case e.Command != "":
		a.printAdds("One change lets the agent, without asking:", e)
		a.printf("\nTo see that change and make it, run:\n  %s\n", e.Command)
	case e.Change != "":
		a.printf("\nThe smallest change to %s that allows it:\n", cmp.Or(e.Rule.File, "this tool's part of the agent's grant"))
		a.printIndented("", e.Change)
	case e.Grant != nil && e.Rule.File == "" && e.Causes == nil && !e.passes:
		a.printf("\nWhat the agent's grant says of this tool:\n")
		a.printYAML("  ", e.Grant)
	}
	a.printNotes(e)
}

// printCall leaves out what the causes say more plainly.
func (a *app) printCall(e *explanation) {
	facts := []string{"decision", e.Decision}
	if !e.Time.IsZero() {
		facts = append(facts, "time", e.Time.UTC().Format(timeLayout))
	}
	facts = append(facts, "journal", e.Journal, "call", strings.TrimSpace(e.Tool+" "+showArguments(e.Call)), "sub-agent", e.Subagent,
		"tier", e.Tier.String(), "scope", joinWords(e.Scope), "verdict", e.showVerdict())
	if e.Causes == nil {
		facts = append(facts, "reason", withReason(e.Message, e.Reason), "hint", e.Hint)
		if e.Value == nil {
			facts = append(facts, "argument", e.Argument)
		}
		facts = append(facts, "value", showValue(e.Argument, e.Value), "keyword", e.Keyword)
	}
	a.printFacts(append(facts, "rule", e.Rule.String())...)
	if e.Causes != nil {
		a.printf("\n")
	}
	for _, cause := range e.Causes {
		a.printf("%s\n", cause)
	}
}

func (e *explanation) showVerdict() string {
	switch {
	case e.Verdict == journal.Confirmed:
		return "left to you, at the host's prompt"
	case e.Reason == api.ReasonApproval && e.Causes != nil:
		return "denied until you approve it"
	}
	return e.Verdict
}

// showArguments shortens each of a host's arguments, lest a file's contents hide its path, and leaves out the hook's own.
func showArguments(call journal.Call) string {
	var args map[string]jsontext.Value
	if !strings.HasPrefix(call.Tool, "host/") || json.Unmarshal(call.Args, &args) != nil {
		return terminal.Shorten(string(call.Args), 2*maxShown)
	}
	var shown []string
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if !slices.Contains([]string{"reads", "writes", "unusual", "mentions", "tampers"}, name) || args[name].Kind() != '[' {
			shown = append(shown, showValue(name, args[name]))
		}
	}
	return terminal.Shorten(strings.Join(shown, ", "), 4*maxShown)
}

func (a *app) printAdds(heading string, e *explanation) {
	a.printf("\n%s\n", heading)
	for _, what := range e.Adds {
		a.printf("  - %s\n", what)
	}
}

func (a *app) printNotes(e *explanation) {
	for _, note := range e.Notes {
		a.printf("\n%s\n", note)
	}
}
