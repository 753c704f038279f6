package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/setup/why"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/journal"
)

func (a *app) printExplanation(e *why.Explanation) {
	a.printCall(e)
	switch {
	case e.Command != "":
		a.printAdds("One change lets the agent, without asking:", e)
		a.printf("\nTo see that change and make it, run:\n  %s\n", e.Command)
	case e.Change != "":
		a.printf("\nThe smallest change to %s that allows it:\n", cmp.Or(e.Rule.File, "this tool's part of the agent's grant"))
		a.printIndented("", e.Change)
	case e.Grant != nil && e.Rule.File == "" && e.Causes == nil && !e.Passes:
		a.printf("\nWhat the agent's grant says of this tool:\n")
		a.printYAML("  ", e.Grant)
	}
	a.printNotes(e)
}

// printCall leaves out what the causes say more plainly.
func (a *app) printCall(e *why.Explanation) {
	facts := []string{"decision", e.Decision}
	if !e.Time.IsZero() {
		facts = append(facts, "time", e.Time.UTC().Format(timeLayout))
	}
	facts = append(facts, "journal", e.Journal, "call", strings.TrimSpace(e.Tool+" "+showArguments(e.Call)), "sub-agent", e.Subagent,
		"tier", e.Tier.String(), "scope", joinWords(e.Scope), "verdict", showVerdict(e))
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

func showVerdict(e *why.Explanation) string {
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

func (a *app) printAdds(heading string, e *why.Explanation) {
	a.printf("\n%s\n", heading)
	for _, what := range e.Adds {
		a.printf("  - %s\n", what)
	}
}

func (a *app) printNotes(e *why.Explanation) {
	for _, note := range e.Notes {
		a.printf("\n%s\n", note)
	}
}
