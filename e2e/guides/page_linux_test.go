package guides

import (
	"regexp"
	"strings"
)

var (
	block   = regexp.MustCompile("(?ms)^([^\n]*)\n+```(\\w*)\n(.*?)^```$")
	saveAs  = regexp.MustCompile("Save this as `([^`]+)`:$")
	command = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*\n)((?:[^$\n].*\n|\n)*)`)
)

// A step is what a reader types, and what the page says that it prints.
type step struct{ typed, shown string }

func stepsOf(page string) (steps []step) {
	// Doubled line ends give a block that follows another a line of its own to match.
	for _, found := range block.FindAllStringSubmatch(strings.ReplaceAll(page, "\n```\n", "\n```\n\n"), -1) {
		before, language, text := found[1], found[2], found[3]
		switch file := saveAs.FindStringSubmatch(before); {
		case strings.HasPrefix(before, "<!-- not run:"):
		case file != nil:
			steps = append(steps, step{typed: "cat >" + file[1] + " <<'END OF FILE'\n" + text + "END OF FILE\n"})
		case language == "sh":
			steps = append(steps, step{typed: text})
		case language == "console":
			for _, c := range command.FindAllStringSubmatch(text, -1) {
				steps = append(steps, step{c[1], strings.TrimSpace(c[2])})
			}
		}
	}
	return steps
}

// missingFrom returns the first shown text that the output lacks. A reader's own answer is no output.
func (s step) missingFrom(output string) string {
	shown := strings.ReplaceAll(s.shown, yes, prompt)
	for text := range strings.FieldsFuncSeq(shown, func(r rune) bool { return r == '\n' || r == '…' }) {
		var found bool
		if _, output, found = strings.Cut(output, text); !found {
			return text
		}
	}
	return ""
}
