package draft

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/journal"
)

// maxSteps bounds the changes for one call, each of which has it judged again.
const maxSteps = 32

// A Judge rules on one call as its verifier would, and returns the call as the grant sees it.
type Judge func(grant.Grant) (journal.Call, grant.Demand, error)

// An Allowance is a grant's file, changed so that a kind of call passes unasked.
type Allowance struct {
	// Causes say what keeps the call from passing, in a sentence each. Denial is the first, and Value what it refuses.
	Causes []string
	Denial *grant.Error
	Value  jsontext.Value
	// Adds has a phrase for each thing that the agent may then do. It is empty if the call passes as it is.
	Adds  []string
	Text  []byte
	Grant grant.Grant
}

// Allow is [Widen] for a change that is applied: it adds the kind of call as a careful
// owner would, to a case that does not ask, until the call is seen to pass. It lifts no
// exclusion, no approval and no tier, and no limit that a tool has beside its cases.
// With an error, which says what to do instead, the allowance has no text.
func Allow(grantText []byte, judge Judge, home string) (Allowance, error) {
	w, err := newWidener(grantText, 0)
	if err != nil {
		return Allowance{}, err
	}
	a := allower{widener: w, home: home}
	for range maxSteps {
		call, demand, denial := judge(w.grant)
		if denial == nil && demand == 0 {
			a.Grant = w.grant
			a.Text, err = w.edited()
			return a.Allowance, err
		}
		w.call, w.exact, w.alike = call, !strings.HasPrefix(call.Tool, "host/"), sameUse
		before := w.text
		if denial != nil {
			call.Message = denial.Error()
		}
		if err = a.step(call.Message); err == nil {
			w.reach(call.Tool)
		}
		if err = cmp.Or(err, w.reread()); err != nil || w.text == before {
			break
		}
	}
	return a.Allowance, cmp.Or(err, errByHand)
}

// WithTier returns a sub-agent's grant with another tier.
func WithTier(grantText []byte, tier grant.Tier) ([]byte, error) {
	w, err := editing(grantText)
	if err != nil {
		return nil, err
	}
	w.set(keyPath{"tier"}, encode(tier))
	return w.saved(), w.err
}

type allower struct {
	*widener
	Allowance
	home string
}

func (a *allower) because(format string, args ...any) {
	a.Causes = append(a.Causes, fmt.Sprintf(format, args...))
}

func (a *allower) adds(format string, args ...any) {
	a.Adds = append(a.Adds, fmt.Sprintf(format, args...))
}

// show quotes the agent's text.
func show(text string) string { return strconv.Quote(terminal.Shorten(text, 2*maxSegmentBytes)) }

// What to do where nothing is added.
var (
	errByHand  = errors.New("no entry of the usual kinds would allow it. If you mean to, edit the grant yourself")
	errGuarded = errors.New("this limit holds whatever you answer, and guards your secrets or the hooks. Do this one thing yourself")
)

// refuse says why nothing is added, and what a person can do about this one call.
func (a *allower) refuse(format string, args ...any) error {
	instead := "Answer the prompt each time"
	if a.call.DeniedByGrant() {
		instead = "Do this one thing yourself"
	}
	return fmt.Errorf("%s. %s", fmt.Sprintf(format, args...), instead)
}

// step makes one change. doubt is what the verifier has against the call, whatever its text.
func (a *allower) step(doubt string) error {
	demand, err := a.grant.Demand(a.call.GrantCall())
	denial, _ := errors.AsType[*grant.Error](err) // nil if the grant leaves the call to a person
	entry, held := a.grant.Entry(a.call.Tool)
	own := keyPath{"tools", a.call.Tool}
	needsApproval := func(e grant.ToolEntry) bool { return e.Approvals > 0 || e.Confirm && entry.Approvers != nil }
	switch {
	case err == nil && demand == 0:
		a.because("The hook looks beyond the call's text, and says: %s.", doubt)
		return errors.New("no entry of the grant would change that. Answer the prompt if there is one, or have the agent make a plainer call")
	case !canName("tools", a.call.Tool):
		return errors.New("no grant can name this tool")
	case !held:
		a.blame(&grant.Error{Rule: "/tools"})
		a.because("The grant has no entry for %s.", a.call.Tool)
		return a.addEntry(entry)
	case denial != nil && denial.Field != "argument":
		a.blame(denial)
		a.because("%s.", sentence(denial.Message))
		return errByHand
	case denial != nil && entry.Cases != nil && !slices.Contains(ruleOf(denial)[2:3], "cases"):
		a.blame(denial)
		a.describe(denial)
		return errGuarded
	case needsApproval(entry) || slices.ContainsFunc(entry.Cases, needsApproval):
		a.blame(denial)
		return errors.New("the grant asks for approvals of this tool, and a wider case could spare a call those. If you mean to, edit the grant yourself")
	case entry.Confirm && denial == nil:
		a.blame(&grant.Error{Rule: string(jsontext.Pointer("/tools").AppendToken(entry.Key) + "/confirm"), Keyword: "confirm"})
		a.because("The entry %s leaves every call of %s to you.", entry.Key, a.call.Tool)
		return a.addEntry(entry)
	case entry.Key != a.call.Tool: // changing a pattern's entry would widen other tools
		a.blame(denial)
		a.set(own, toJSON(a.find(keyPath{"tools", entry.Key})))
		return nil
	case entry.Cases != nil:
		if denial = a.nearestUnasked(entry); denial == nil {
			return errByHand
		}
	}
	a.blame(denial)
	return a.mend(denial)
}

func (a *allower) blame(denial *grant.Error) {
	if a.Denial == nil && denial != nil {
		a.Denial, a.Value = denial, a.call.Value(denial.Argument)
	}
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// nearestUnasked returns the denial by the nearest of the cases that do not ask.
func (a *allower) nearestUnasked(entry grant.ToolEntry) *grant.Error {
	var numbers []int
	var cases []jsontext.Value
	for i, written := range a.operands(keyPath{"tools", entry.Key, "cases"}) {
		if !entry.Cases[i].Confirm {
			numbers, cases = append(numbers, i), append(cases, written)
		}
	}
	unasked, err := grantOf(entry.Key, map[string]any{"cases": cases})
	if err == nil {
		err = unasked.Allows(grant.Call{Tool: a.call.Tool, Args: a.call.Args, Unread: a.call.Unread})
	}
	denial, ok := errors.AsType[*grant.Error](err)
	if !ok || len(ruleOf(denial)) < 5 {
		return nil
	}
	i, _ := strconv.Atoi(ruleOf(denial)[3]) // as the grant wrote it
	denial, _ = errors.AsType[*grant.Error](a.caseDenial(numbers[i], a.call.GrantCall()))
	return denial
}

// mend changes the rule that refuses one value.
func (a *allower) mend(denial *grant.Error) error {
	path, value := ruleOf(denial), a.call.Value(denial.Argument)
	_, name := argumentOf(path)
	isText := value.Kind() == '"'
	switch keyword := denial.Keyword; {
	case keyword == "command" && isText:
		return a.addKinds(path, unquote(value))
	case keyword == "one_of" && name == "unusual" && isText:
		return a.addUnusual(path, value)
	case useOf(path) == forReading && isText, useOf(path) == forWriting && isText:
		return a.addPlace(path, value)
	case keyword == "optional" && filledIn().MatchString(name):
		a.because("The hook cannot tell with certainty what this line reads and writes.")
		return errNotPlain
	case keyword == "path_not_match", keyword == "none_of", keyword == "absent":
		a.describe(denial)
		return a.refuse("lifting that limit would open all that it protects")
	}
	a.describe(denial)
	if !a.exact && denial.Keyword != "url_under" && (denial.Keyword != "one_of" || !isText) { // a host's other limits are its switches
		return errByHand
	}
	known := len(a.changes)
	a.mendRule(path)
	for _, c := range a.changes[known:] {
		if c.item != nil {
			a.adds("call %s with %s %s", a.call.Tool, denial.Argument, c.item)
		} else {
			a.adds("call %s with this %s (%s)", a.call.Tool, denial.Argument, c.what)
		}
	}
	return nil
}

// filledIn are the arguments that a hook adds to a line that it can read.
var filledIn = oneOf(`reads writes unusual`)

// describe says in plain words what a rule has against a value.
func (a *allower) describe(denial *grant.Error) {
	path, value := ruleOf(denial), a.call.Value(denial.Argument)
	_, name := argumentOf(path)
	if denial.Keyword == "path_not_match" {
		if i := a.exclusionOf(path, value); i >= 0 {
			verb := map[string]string{"reads": "would read", "writes": "could change", "command": "is"}[name]
			a.because("The call %s %s, which has a name that %s protects.", cmp.Or(verb, "names"), show(unquote(value)), a.operands(path)[i])
			return
		}
	}
	switch {
	case name == "tampers":
		a.because("It touches a part of the guard itself: %s.", terminal.Shorten(string(value), 2*maxSegmentBytes))
	case value.Kind() == '"' && (denial.Keyword == "one_of" || denial.Keyword == "url_under"):
		a.because("The %s %s is not among those that the grant lists.", denial.Argument, show(unquote(value)))
	default:
		a.because("%s.", join("; ", sentence(denial.Message), denial.Hint))
	}
}
