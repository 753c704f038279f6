package draft

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/shell"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	maxCommands = 300
	maxWords    = 6
)

func oneOf(words string) func() *regexp.Regexp {
	return lazy.Regexp(`^(` + strings.Join(strings.Fields(words), "|") + `)$`)
}

var (
	// These take operands, and have no subcommands.
	utility = oneOf(`awk basename cat cd chmod chown cmp cp curl cut date df diff dirname du echo egrep fd file find grep head jq kill less
		ln ls man mkdir mv mypy printf ps pwd pytest readlink realpath rg rm rmdir sed sleep sort stat tail tee test touch tr tree type uniq wc wget which`)
	// These do whatever their subcommand says, and options may come before it.
	suite = oneOf(`apt apt-get aws az brew bun bundle cargo deno docker dotnet gcloud gh git go gradle helm just kubectl make mise mix mvn npm
		pip3? pnpm podman poetry systemctl terraform uv yarn`)
	interpreter = oneOf(`(ba|z|da|k|fi)?sh lua node osascript perl php powershell pwsh py pypy3? python[\d.]* Rscript ruby ts-node tsx`)
	// These run the command that follows.
	wrapper = oneOf(`builtin bunx busybox command doas env exec nice nohup npx parallel pnpx setsid stdbuf strace su sudo time timeout uvx watch xargs`)
	// After one of these subcommands, the next word says what is done.
	group      = oneOf(`compose dlx exec mod run run-script tool x`)
	grouping   = oneOf(`aws az gcloud gh`)
	subcommand = lazy.Regexp(`^[a-z][a-z0-9:_-]*$`)
	// With further arguments, these starts run any code, or reach any file or host.
	unbounded = oneOf(`awk curl eval find rm scp sed source ssh wget .*\s(-c|-e|--eval|exec|run|x)`)
)

// startOf returns the words that say what a command does: its program and subcommand.
func startOf(words []string) []string {
	program, rest := path.Base(words[0]), words[1:]
	n := 1
	switch next := slices.IndexFunc(rest, subcommand().MatchString); {
	case len(rest) == 0 || utility().MatchString(program):
	case interpreter().MatchString(program):
		if n = 2; rest[0] != "-c" && rest[0] != "-e" && rest[0] != "--eval" {
			n += max(slices.IndexFunc(rest, func(word string) bool { return !strings.HasPrefix(word, "-") }), 0)
		}
	case next >= 0 && wrapper().MatchString(program), next == 0 && suite().MatchString(rest[0]) && !suite().MatchString(program):
		n += next + len(startOf(rest[next:min(len(rest), next+maxWords)]))
	case next == 0, next > 0 && suite().MatchString(program):
		if n += next + 1; n < len(words) && (group().MatchString(rest[next]) || grouping().MatchString(program)) && !strings.HasPrefix(words[n], "-") {
			n++
		}
	case suite().MatchString(program) || wrapper().MatchString(program):
		n = 2
	}
	return words[:min(n, maxWords)]
}

// A start is what a command starts with, and whether it may have a here-document.
type start shell.Command

func (s start) covers(c shell.Command) bool {
	return len(c.Words) >= len(s.Words) && slices.Equal(c.Words[:len(s.Words)], s.Words) && (s.Stdin || !c.Stdin)
}

func (s start) String() string {
	words := make([]string, len(s.Words))
	for i, word := range s.Words {
		words[i] = terminal.Word(word)
	}
	return strings.Join(words, " ")
}

func (s start) operand() jsontext.Value {
	if s.Stdin {
		return encode(map[string]any{"run": s.String(), "stdin": true})
	}
	return encode(s.String())
}

// isUnbounded reports whether what may follow s decides all that it does.
func (s start) isUnbounded() bool {
	last := path.Base(s.Words[len(s.Words)-1])
	programs := s.Words[:1]
	if wrapper().MatchString(path.Base(s.Words[0])) { // any later word may be the one that it runs
		programs = s.Words
	}
	return unbounded().MatchString(s.String()) ||
		slices.ContainsFunc(programs, func(word string) bool { return unbounded().MatchString(path.Base(word)) }) ||
		suite().MatchString(last) || interpreter().MatchString(last) || wrapper().MatchString(last)
}

func (s start) isAmong(known []start) bool {
	return slices.ContainsFunc(known, func(k start) bool { return k.covers(shell.Command(s)) })
}

// startsFor returns starts that admit a line, if any can. It prefers those known.
func startsFor(known []start, line string) (used []start, ok bool) {
	parsed, refusal := shell.Parse(line)
	for _, c := range parsed {
		if start(c).isAmong(used) {
			continue
		}
		if i := slices.IndexFunc(known, func(s start) bool { return s.covers(c) }); i >= 0 {
			used = append(used, known[i])
			continue
		}
		s := start{Words: startOf(c.Words), Stdin: c.Stdin}
		if s, ok = s.written(); !ok {
			return nil, false
		}
		used = append(used, s)
	}
	return used, refusal == nil
}

// written returns s as a grant would read it back, and whether a grant may hold it.
func (s start) written() (start, bool) {
	words, _ := shell.Words(s.String())
	return start{Words: words, Stdin: s.Stdin},
		slices.Equal(words, s.Words) && len(s.String()) <= 2*maxSegmentBytes && !looksSecret(s.String()) && !slices.ContainsFunc(s.Words[1:], namesSecretOption)
}

// namesSecretOption holds for --password and TOKEN=x, whose value would follow.
func namesSecretOption(word string) bool {
	name, _, assigns := strings.Cut(word, "=")
	return (assigns || strings.HasPrefix(word, "-")) && namesSecret(name)
}

// commands generalises shell lines.
type commands struct {
	starts  []start
	n       int
	tooMany bool
	secrets unseenSecrets
}

func (*commands) resembles(string) bool { return true }

func (c *commands) add(l *learner, line string, value jsontext.Value) bool {
	if c.tooMany {
		return true
	}
	used, ok := startsFor(c.starts, line)
	if !ok {
		return false
	}
	for _, s := range used {
		if s.isAmong(c.starts) {
			continue
		}
		c.starts = append(slices.DeleteFunc(c.starts, func(old start) bool { return s.covers(shell.Command(old)) }), s)
		c.tooMany = c.tooMany || len(c.starts) > maxCommands || !l.take(4*maxSegmentBytes)
	}
	c.n++
	// Only beside command does path_not_match look at each word.
	var operands []jsontext.Value
	for _, s := range used {
		operands = append(operands, s.operand())
	}
	c.secrets.seeWith(func(globs []string) bool {
		return l.passesAll(fmt.Sprintf(`"command":%s,"path_not_match":%s`, encode(operands), encode(globs)), value)
	})
	return true
}

func (c *commands) rule() Rule {
	if c.tooMany {
		return Rule{Why: "the lines run too many commands to list"}
	}
	slices.SortFunc(c.starts, func(a, b start) int { return slices.Compare(a.Words, b.Words) })
	var operands []jsontext.Value
	var wide []string
	for _, s := range c.starts {
		if operands = append(operands, s.operand()); s.isUnbounded() {
			wide = append(wide, s.String())
		}
	}
	rule := Rule{Limits: []Limit{limit("command", operands, "what %s ran; any arguments may follow", wording.Count(c.n, "line"))}}
	if len(wide) > 0 {
		rule.Open, rule.Why = Code, "arguments can make these do nearly anything: "+strings.Join(wide, ", ")
	}
	rule.Limits = append(rule.Limits, c.secrets.limits()...)
	return rule
}
