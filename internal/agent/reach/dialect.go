package reach

import (
	"strings"

	"github.com/mandat/mandat/internal/agent/program"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/shell"
)

// A Dialect is the shell that runs a tool's lines. They are always read as Bash.
type Dialect int

// The dialects. The zero Dialect is that of a tool which runs no line.
const (
	Bash Dialect = iota + 1
	// Either is the user's own shell, which may be PowerShell.
	Either
	PowerShell
)

// plainForPowerShell is a place in which it finds no wildcard, home folder or drive such as env:.
var plainForPowerShell = lazy.Regexp(`^([A-Za-z]:/)?[\w ./@+-]*$`)

// doubt returns why the shell may do other than Bash would with a plain line.
func (d Dialect) doubt(text string, commands []shell.Command) error {
	if d == Bash {
		return nil
	}
	word := shell.UnlikePowerShell(text)
	for i := 0; d == PowerShell && word == "" && i < len(commands); i++ {
		word = expandedByPowerShell(commands[i].Words)
	}
	if word == "" {
		return nil
	}
	return refuse("PowerShell would not read %s as Bash does", quoted(word))
}

func expandedByPowerShell(words []string) string {
	use := program.Explain(words, false)
	for _, word := range words {
		// On the way to a program it may drop an empty word, or split one at a " or after a last \.
		if word == "" || strings.Contains(word, `"`) || strings.HasSuffix(word, `\`) {
			return "'" + word + "'"
		}
		// It splits -a.b in two, and hands the words for a program such as npm to cmd.exe.
		splits := strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.ContainsAny(word, ".:")
		if splits || !use.OnlyReads && words[0] != "git" && strings.ContainsAny(word, "&|<>^%") {
			return word
		}
	}
	for _, p := range use.Places {
		if words[0] != "git" && !plainForPowerShell().MatchString(p.Word) {
			return p.Word
		}
	}
	return ""
}
