package draft

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/agent/program"
	"github.com/mandat/mandat/internal/text/shell"
)

// noWords is the `not` of a command that is listed word for word.
var noWords = encode([]string{"*"})

var errNotPlain = errors.New("no entry can stand for such a line. Have the agent send plain commands, or put the line in a script and allow that")

// addKinds lists the kind of the first command of a line that does not pass.
func (a *allower) addKinds(at keyPath, line string) error {
	commands, refusal := shell.Parse(line)
	if refusal != nil {
		a.because("The line %s, so it cannot be read with certainty.", refusal.Message)
		if refusal.Hint != "" {
			a.because("In a line that is to pass unasked, %s.", refusal.Hint)
		}
		return errNotPlain
	}
	for _, c := range commands {
		if passes, err := a.isListed(at, c); !passes {
			return a.addKind(at, c, err)
		}
	}
	return nil
}

// isListed fails if a `not` of the owner's own keeps c out.
func (a *allower) isListed(at keyPath, c shell.Command) (passes bool, err error) {
	for _, operand := range a.operands(at) {
		listed, words := readCommand(operand)
		if !(start{Words: words, Stdin: true}).covers(c) {
			continue
		}
		if listed.Not == nil || a.fresh.passes("command", operand, encode(start(c).String())) {
			passes = passes || listed.Stdin || !c.Stdin
		} else if isOwnersNot(listed.Not) {
			err = errors.New("the grant rules that out, with " + flow(operand) + ". If you mean to, edit the grant yourself")
		}
	}
	return passes, err
}

func (a *allower) addKind(at keyPath, c shell.Command, excluded error) error {
	kind := program.KindOf(c.Words, c.Stdin || c.After == "|")
	entry := start{Words: c.Words, Stdin: c.Stdin}
	args, _ := argumentOf(at)
	// A description bounds a program's further words only where the grant judges the unusual ones.
	isUnwatched := a.find(args.to("unusual")) == nil && !program.Explain(c.Words, false).GuessesChange
	if isUnwatched || a.wouldLiftNot(at, c.Words[:kind.Words]) {
		kind.Words = 0
	} else if kind.Words > 0 {
		entry.Words = c.Words[:kind.Words]
	}
	a.because("%s%s is not among the commands that pass unasked.", show(entry.String()), when(c.Stdin, " with a here-document"))
	switch _, ok := entry.written(); {
	case excluded != nil:
		return excluded
	case kind.RunsAnything:
		return errors.New("that could let any program run. Have the agent put it in a script, and allow the script")
	case !ok || strings.Contains(entry.String(), "\n"):
		return errors.New("its words are too long for a grant, or may hold a secret. Put the command in a script, and allow that")
	case kind.Words == 0:
		a.addItem(at, encode(writtenCommand{entry.String(), noWords, entry.Stdin}))
		a.adds("run %s, with no further word", show(entry.String()))
		return nil
	}
	a.addItem(at, entry.operand())
	a.adds("run %s, with further arguments too%s", show(entry.String()), when(c.Stdin, ", and with a here-document"))
	for _, listed := range a.operands(args.to("unusual", "each", "one_of")) {
		if strings.HasPrefix(unquote(listed), entry.String()+" ") {
			a.adds("use %s with those, since the grant lists it", listed)
		}
	}
	return nil
}

// wouldLiftNot reports whether an entry of these words would cover one that the owner has limited.
func (a *allower) wouldLiftNot(at keyPath, kind []string) bool {
	return slices.ContainsFunc(a.operands(at), func(operand jsontext.Value) bool {
		listed, words := readCommand(operand)
		return isOwnersNot(listed.Not) && start{Words: kind}.covers(shell.Command{Words: words})
	})
}

func isOwnersNot(not jsontext.Value) bool { return not != nil && flow(not) != flow(noWords) }

// addUnusual lists one word that a program's description does not call ordinary.
func (a *allower) addUnusual(at keyPath, value jsontext.Value) error {
	entry := unquote(value)
	commands, _ := shell.Parse(unquote(a.call.Value("command")))
	startsAnother := false
	for _, c := range commands {
		use := program.Explain(c.Words, c.After == "|")
		// What stands after "timeout 9" or "git -C src" belongs among the commands.
		if i := slices.IndexFunc(use.Wrapped, func(words []string) bool { return strings.Join(words, " ") == entry }); i >= 0 {
			args, _ := argumentOf(at)
			at, c.Words = args.to("command", "command"), use.Wrapped[i]
			_, excluded := a.isListed(at, c)
			return a.addKind(at, c, excluded)
		}
		startsAnother = startsAnother || slices.ContainsFunc(use.Unusual, func(o program.Oddity) bool { return o.Words == entry && o.MayStartAnother() })
	}
	a.because("In %s, the last word is not an ordinary one for that command.", show(entry))
	if startsAnother {
		return a.refuse("it can start another program, or get round the grant's limits")
	}
	a.listValue(at, site{}, value)
	a.adds("use %s in any such command that passes, whatever that word does%s", strconv.Quote(entry), when(strings.Contains(entry, " -"), " and with any value"))
	return nil
}
