package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/mandat/mandat/internal/text/lazy"
)

const hasDocument = "has a here-document"

// A document is a here-document's redirect. Its body is read from the line
// itself, so that the parser and this reader must agree on where it ends.
type document struct {
	source    string // <<'EOF'
	delimiter string // 'EOF'
	end       int    // where source ends in the line
}

const quotedDelimiter = `'[\w.-]+'|"[\w.-]+"|\\\w+`

var (
	plainDelimiter = lazy.Regexp(`^(\w+|` + quotedDelimiter + `)$`)
	catStart       = lazy.Regexp(`^"\$\([ \t\n]*cat[ \t]+<<[ \t]*(` + quotedDelimiter + `)[ \t]*\n`)
)

func unquote(delimiter string) string { return strings.Trim(delimiter, `'"\`) }

// readDocuments reads the bodies of the here-documents that commands are given.
func (r *reader) readDocuments() *Refusal {
	read := 0
	for _, d := range r.documents {
		name := unquote(d.delimiter)
		newline := d.end + strings.IndexByte(r.line[d.end:], '\n')
		switch {
		case !plainDelimiter().MatchString(d.delimiter):
			return refuse(hasDocument, d.source, "has an unusual delimiter: use letters, digits and _")
		case d.end < read || r.layout[newline] != '\n' || r.layout[newline-1] == '\\':
			return refuse(hasDocument, d.source, "must have its text on the next line: start one here-document a line, and end the command there")
		}
		body, _, closed := strings.Cut(r.line[newline:], "\n"+name+"\n")
		if !closed {
			body, closed = strings.CutSuffix(body, "\n"+name)
		}
		read = newline + len(body) + 1 + len(name)
		switch {
		case name == d.delimiter && strings.ContainsAny(body, "$`\\"):
			return refuse("has an expansion", d.source, "expands $, ` and \\ in its text: write out the text as the command should get it, after <<'EOF'")
		case !closed || string(r.layout[newline:read]) != r.line[newline:read]:
			return refuse(hasDocument, d.source, "must end at a line that holds only its delimiter")
		}
		r.strike(newline+1, read)
		r.extra = hasDocument
	}
	return nil
}

// readCat returns the text that "$(cat <<'EOF' … EOF)" stands for.
func (r *reader) readCat(part syntax.WordPart) (string, *Refusal) {
	start, end := r.span(part)
	source := r.line[start:end]
	match := catStart().FindStringSubmatch(source)
	name := unquote(match[1])
	// Bash may end the body at a line that only starts with the delimiter.
	body, rest, _ := strings.Cut(source[len(match[0])-1:], "\n"+name)
	switch {
	case !strings.HasPrefix(rest, "\n"):
		return "", refuse(hasDocument, name, "starts a line of the text, where Bash may end it: choose another delimiter")
	case strings.TrimLeft(rest, " \t\n") != `)"`:
		return "", refuse(hasDocument, name, `must be followed by )" on the next line, and by nothing else`)
	}
	if culprit := misreadByOldBash(source, r.line[end:]); culprit != "" {
		return "", refuse(hasDocument, culprit,
			`is where the Bash of macOS would misread this text: pass the text in single quotes instead, with '\'' for each apostrophe`)
	}
	return strings.TrimRight(strings.TrimPrefix(body, "\n"), "\n"), nil
}
