package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/mandat/mandat/internal/text/lazy"
)

// What to do about each expansion. Quotes would make another word of most.
const (
	variableAdvice     = "has a variable: write out its value"
	substitutionAdvice = "runs a command inside a word: run that one first, and write out what it prints"
	arithmeticAdvice   = "has arithmetic: write out the result"
	globAdvice         = "is a pattern that the shell fills in with file names: list the folder, and write out the names"
	homeAdvice         = "has a ~ for a home folder: write out the full path"
	bracesAdvice       = "has braces that may stand for several words: write out each one, in quotes if it has braces itself"
	escapesAdvice      = "has $ before a quote: write out the characters that it stands for"
	dollarAdvice       = `has a $ that stands for itself: write \$`
	textAdvice         = "is text that some shells would expand: put it in single quotes"
	backslashAdvice    = "ends in a backslash that escapes nothing"
)

// A word collects a shell word's text. Its add methods return advice if a shell
// would make anything else of it.
type word struct {
	text  []byte
	brace int // where the text goes on after its first { outside quotes, or zero
}

func (r *reader) readWord(arg *syntax.Word) (string, *Refusal) {
	var w word
	for i, part := range arg.Parts {
		source := r.text(part)
		_, isVerbatim := part.(*syntax.SglQuoted)
		switch {
		case i == len(arg.Parts)-1 && strings.HasPrefix(source, `"$(`) && catStart().MatchString(source):
			text, refusal := r.readCat(part)
			if refusal != nil {
				return "", refusal
			}
			w.text, r.extra = append(w.text, text...), hasDocument
		case !isVerbatim && strings.Contains(source, continuation):
			return "", refuse(isContinued, r.culprit(arg, part), continuedAdvice)
		default:
			if culprit, advice := w.add(part, false); advice != "" {
				return "", r.refuseExpansion(arg, culprit, advice)
			}
		}
		r.strike(r.span(part))
	}
	if w.brace > 0 && expandsBraces(string(w.text[w.brace:])) {
		return "", r.refuseExpansion(arg, arg, bracesAdvice)
	}
	return string(w.text), nil
}

var (
	// assigning matches a word such as TOKEN=x or --password=x.
	assigning = lazy.Regexp(`^["']?[\w.-]+=`)
	// namesNoFile matches options and URLs, whose * or ? is meant for the program.
	namesNoFile = lazy.Regexp(`^(--[\w-]+=|\w+://)`)
)

func (r *reader) refuseExpansion(arg *syntax.Word, part syntax.Node, advice string) *Refusal {
	if advice == globAdvice && namesNoFile().MatchString(r.text(arg)) {
		advice = textAdvice
	}
	return refuse("has an expansion", r.culprit(arg, part), advice)
}

// culprit is the part of a word to name, or the whole if the part says too
// little or belongs to an assigned value.
func (r *reader) culprit(arg *syntax.Word, part syntax.Node) string {
	if _, isLiteral := part.(*syntax.Lit); isLiteral || assigning().MatchString(r.text(arg)) {
		return r.text(arg)
	}
	return r.text(part)
}

func (w *word) add(part syntax.WordPart, quoted bool) (culprit syntax.Node, advice string) {
	switch p := part.(type) {
	case *syntax.Lit:
		return part, w.addLiteral(p.Value, quoted)
	case *syntax.SglQuoted:
		if w.text = append(w.text, p.Value...); p.Dollar {
			advice = escapesAdvice
		}
		return part, advice
	case *syntax.DblQuoted:
		if p.Dollar {
			return part, escapesAdvice
		}
		for i, inner := range p.Parts {
			// No shell expands the $ of "^$".
			if literal, is := inner.(*syntax.Lit); is && literal.Value == "$" && i == len(p.Parts)-1 {
				w.text = append(w.text, '$')
			} else if culprit, advice = w.add(inner, true); advice != "" {
				break
			}
		}
		return culprit, advice
	case *syntax.ParamExp:
		return part, variableAdvice
	case *syntax.ArithmExp:
		return part, arithmeticAdvice
	case *syntax.ExtGlob:
		return part, globAdvice
	}
	return part, substitutionAdvice
}

func (w *word) addLiteral(literal string, quoted bool) (advice string) {
	for i := 0; i < len(literal); i++ {
		switch c := literal[i]; {
		case c == '\\' && i+1 == len(literal):
			return backslashAdvice
		case c == '$':
			return dollarAdvice
		case c == '`':
			return substitutionAdvice
		case c == '\\' && (!quoted || strings.IndexByte("$`\"\\", literal[i+1]) >= 0):
			i++
		case quoted:
		case c == '*', c == '?', c == '[':
			return globAdvice
		case c == '~' && (len(w.text) == 0 || strings.IndexByte("=:", w.text[len(w.text)-1]) >= 0):
			return homeAdvice
		case c == '=' && len(w.text) == 0 && len(literal) > 1: // zsh: =name is a program's path
			return textAdvice
		case c == '{' && w.brace == 0:
			w.brace = len(w.text) + 1
		}
		w.text = append(w.text, literal[i])
	}
	return ""
}

// expandsBraces judges the text after a {. It lets {} and @{u}..HEAD through,
// and not {a,b} or {1..3}.
func expandsBraces(text string) bool {
	inside := text[:max(0, strings.LastIndexByte(text, '}'))]
	return strings.Contains(inside, ",") || strings.Contains(inside, "..")
}
