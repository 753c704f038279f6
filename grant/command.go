package grant

import (
	"strings"
	"sync"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// A command is the words of one simple command, with their quotes removed.
type command []string

func (start command) covers(c command) bool { return hasPrefix(c, start) }

func readCommand(n node) (command, *Error) {
	if err := n.expect(stringKind); err != nil {
		return nil, err
	}
	commands, err := parseShell(n.text)
	if err == nil && len(commands) > 1 {
		err = problem("is more than one command")
	}
	if err != nil {
		return nil, problem("%s %s", quote(n.text), err.Message).
			hint("write the words that a command starts with, such as git status; any more may follow them")
	}
	return commands[0], nil
}

func (v value) commands() ([]command, *Error) {
	line, err := v.text()
	if err != nil {
		return nil, err
	}
	return parseShell(line)
}

var shellParsers = sync.Pool{New: func() any { return syntax.NewParser(syntax.KeepComments(true)) }}

// parseShell returns the one or more simple commands of a line. It knows what
// it accepts, plain words joined by ; && || | and newlines, and refuses the rest.
func parseShell(line string) ([]command, *Error) {
	switch {
	case len(line) > maxCommandBytes:
		return nil, problem("is longer than %d bytes", maxCommandBytes)
	case strings.Contains(line, "\\\n"):
		return nil, problem("continues a line with a backslash").hint("write it on one line")
	case strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }):
		return nil, problem("has a control character")
	}
	parser := shellParsers.Get().(*syntax.Parser)
	defer shellParsers.Put(parser)
	file, err := parser.Parse(strings.NewReader(line), "")
	switch {
	case err != nil:
		return nil, problem("is not a valid shell line")
	case len(file.Stmts) == 0:
		return nil, problem("has no command")
	case len(file.Last) > 0:
		return nil, problem("has a comment")
	}
	return appendCommands(nil, file.Stmts...)
}

func appendCommands(commands []command, statements ...*syntax.Stmt) (_ []command, err *Error) {
	for _, s := range statements {
		switch {
		case len(s.Redirs) > 0:
			return nil, problem("has a redirect")
		case len(s.Comments) > 0: // only some shells, in some modes, honour them
			return nil, problem("has a comment")
		case s.Background || s.Coprocess || s.Disown || s.Negated:
			return nil, problem("has a background or negated command")
		}
		switch cmd := s.Cmd.(type) {
		case *syntax.CallExpr:
			var words command
			words, err = plainWords(cmd)
			commands = append(commands, words)
		case *syntax.BinaryCmd:
			if cmd.Op == syntax.PipeAll {
				return nil, problem("has a redirect")
			}
			commands, err = appendCommands(commands, cmd.X, cmd.Y)
		default:
			err = problem("has more than simple commands").hint("join plain commands with ;, &&, || or |")
		}
		if err != nil {
			return nil, err
		}
	}
	return commands, nil
}

func plainWords(call *syntax.CallExpr) (command, *Error) {
	if len(call.Assigns) > 0 {
		return nil, problem("has an assignment")
	}
	words := make(command, len(call.Args))
	for i, arg := range call.Args {
		var w word
		if !w.addParts(arg.Parts, false) || w.expandsBraces() {
			return nil, problem("has an expansion").hint("put $, *, ?, [, { and ~ in single quotes")
		}
		words[i] = string(w.text)
	}
	return words, nil
}

// A word collects a shell word's text. Its add methods return false if a shell
// would make anything else of it.
type word struct {
	text     []byte
	hasBrace bool // outside quotes
}

func (w *word) addParts(parts []syntax.WordPart, quoted bool) bool {
	for _, part := range parts {
		plain := false
		switch part := part.(type) {
		case *syntax.Lit:
			plain = w.addLiteral(part.Value, quoted)
		case *syntax.SglQuoted:
			w.text, plain = append(w.text, part.Value...), !part.Dollar
		case *syntax.DblQuoted:
			plain = !part.Dollar && w.addParts(part.Parts, true)
		}
		if !plain {
			return false
		}
	}
	return true
}

func (w *word) addLiteral(literal string, quoted bool) bool {
	for i := 0; i < len(literal); i++ {
		switch c := literal[i]; {
		case c == '\\' && i+1 == len(literal), c == '$', c == '`':
			return false
		case c == '\\' && (!quoted || strings.IndexByte("$`\"\\", literal[i+1]) >= 0):
			i++
		case quoted:
		case c == '*', c == '?', c == '[':
			return false
		case c == '~' && (len(w.text) == 0 || strings.IndexByte("=:", w.text[len(w.text)-1]) >= 0):
			return false
		case c == '=' && len(w.text) == 0 && len(literal) > 1: // zsh: =name is a program's path
			return false
		case c == '{':
			w.hasBrace = true
		}
		w.text = append(w.text, literal[i])
	}
	return true
}

// expandsBraces lets stash@{0} and {} through, and not {a,b} or {1..3}.
func (w *word) expandsBraces() bool {
	return w.hasBrace && (strings.Contains(string(w.text), ",") || strings.Contains(string(w.text), ".."))
}
