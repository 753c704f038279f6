package reach

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/terminal"
)

// The arguments that are added to a call if the grant names them.
const (
	// The places that a shell line may read, and those that it may write.
	readsArg  = "reads"
	writesArg = "writes"
	// The words of a shell line that their programs' descriptions do not call ordinary.
	unusualArg = "unusual"
	// The places that any call seems to open, and the parts of the guard that it seems to touch.
	mentionsArg = "mentions"
	tampersArg  = "tampers"
)

// inspectShell holds a line to the grant.
func (c *inspection) inspectShell(ctx context.Context, args arguments) (arguments, error) {
	l, listsCommands := c.line, c.limits("command", "command")
	looks := c.names(readsArg) || c.names(writesArg) || c.names(unusualArg) || listsCommands && c.limits("command", "path_not_match")
	if looks || listsCommands {
		c.ask(cmp.Or(l.doubt, c.riskyWord()))
	}
	if !looks {
		return args, nil
	}
	if l.unreadable != nil {
		return args, l.unreadable
	}
	filled := map[string][]string{readsArg: l.reads, writesArg: l.writes, unusualArg: c.unusualWords(args)}
	if args = c.fill(args, filled); c.check(args) != nil {
		return args, c.nameOperand(args, filled)
	}
	// The names that a grant excludes beside `command` hold for where the words lead, too.
	place, err := firstExcluded(c.rulesOf("command"), l.reads)
	if place != "" {
		return args.with("command", quote(append(slices.Clip(l.first), place))), refuse("the command reaches %q, which has an excluded name", place)
	} else if err != nil {
		return args, err
	}
	// A word that is too unsure to refuse the line by is still no reason to pass it.
	if place, err := firstExcluded(c.rulesOf(mentionsArg), l.guessed); place != "" || err != nil {
		return args, cmp.Or[error](err, refuse("the command may open %q, which the grant excludes", place))
	}
	file, err := c.inspectUnnamed(ctx, args)
	if file != "" {
		args = c.fill(args, map[string][]string{readsArg: append(slices.Clip(l.reads), file)})
	}
	return args, err
}

func (c *inspection) unusualWords(args arguments) (unusual []string) {
	for _, oddity := range c.line.unusual {
		unusual = append(unusual, oddity.Words)
	}
	// What "timeout 9" or "git -C src" stands before must be listed too.
	if c.names(unusualArg) && c.limits("command", "command") {
		bare := c.bare(args)
		for _, words := range c.line.wrapped {
			if c.check(bare.with("command", quote(words))) != nil {
				unusual = append(unusual, strings.Join(words, " "))
			}
		}
	}
	return asSet(unusual)
}

// riskyWord has the person asked about a word such as --force, unless the grant
// judges unusual words itself, or lists a command with that word.
func (c *inspection) riskyWord() error {
	for _, oddity := range c.line.unusual {
		if oddity.Risky && !c.names(unusualArg) && !c.spellsOut(oddity.Words) {
			return refuse("%s can do more than the listed command", quoted(oddity.Words))
		}
	}
	return nil
}

func (c *inspection) spellsOut(oddity string) bool {
	for _, rules := range c.rules {
		var listed []jsontext.Value
		_ = json.Unmarshal([]byte(rules.Args["command"]["command"]), &listed) // a rule may have none
		for _, operand := range listed {
			var command struct {
				Run string `json:"run"`
			}
			if json.Unmarshal(operand, &command.Run) != nil {
				_ = json.Unmarshal(operand, &command) // the grant's other form
			}
			words := strings.Fields(command.Run)
			if !slices.ContainsFunc(strings.Fields(oddity), func(word string) bool { return !slices.Contains(words, word) }) {
				return true
			}
		}
	}
	return false
}

// inspectUnnamed returns a file that the line would reach without naming it, if the grant denies that.
func (c *inspection) inspectUnnamed(ctx context.Context, args arguments) (string, error) {
	for _, t := range c.line.trees {
		if file, err := c.searchTree(ctx, t, c.rulesOf(readsArg, mentionsArg, "command")); err != nil {
			return file, err
		}
	}
	for _, s := range c.line.stagings {
		switch file, err := c.firstUnreadable(ctx, s, args); {
		case ctx.Err() != nil:
			c.ask(errTooSlow)
		case file != "":
			return file, refuse("the command would stage %q, which the grant does not let it read", file).WithHint("name the files to add")
		case err != nil:
			return "", err
		}
	}
	return "", nil
}

func (c *inspection) firstUnreadable(ctx context.Context, s staging, args arguments) (string, error) {
	files, err := s.newFiles(ctx)
	if err != nil {
		return "", err
	}
	bare := c.bare(args)
	if file, found := firstDenied(files, func(some []string) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return c.check(c.fill(bare, map[string][]string{readsArg: some}))
	}); found {
		return file, nil
	}
	return firstExcluded(c.rulesOf(mentionsArg, "command"), files)
}

// fill sets those of the arguments that the grant names.
func (c *inspection) fill(args arguments, filled map[string][]string) arguments {
	for name, items := range filled {
		if c.names(name) {
			args = args.with(name, items)
		}
	}
	return args
}

// bare returns a line's arguments as if it reached nothing.
func (c *inspection) bare(args arguments) arguments {
	return c.fill(args, map[string][]string{readsArg: nil, writesArg: nil, unusualArg: nil, mentionsArg: nil})
}

// nameOperand rewords a denial of the added arguments, which the model never saw.
func (c *inspection) nameOperand(args arguments, filled map[string][]string) error {
	bare := c.bare(args)
	if err := c.check(bare); err != nil {
		return err
	}
	for _, one := range []struct{ arg, message string }{
		{unusualArg, "%q is not known to be harmless"},
		{readsArg, "the command reaches %q, which the grant does not let it read"},
		{writesArg, "the command could change %q, which the grant does not let it write"},
	} {
		check := func(some []string) error { return c.check(c.fill(bare, map[string][]string{one.arg: some})) }
		if item, found := firstDenied(filled[one.arg], check); found {
			return refuse(one.message, item)
		}
	}
	return c.check(args)
}

func quote(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = terminal.Quote(word)
	}
	return strings.Join(quoted, " ")
}
