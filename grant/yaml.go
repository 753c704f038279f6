package grant

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/lazy"
)

var (
	decimalNumber = lazy.Regexp(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	yamlComplaint = lazy.Regexp(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	slashComment  = lazy.Regexp(`(^|\s)(/[/*] |//.*")`)
)

const slashCommentHint = "remove // and /* comments, or start them with #"

func parseYAML(text []byte) (node, *Error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var found *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return node{}, yamlSyntaxError(err, text)
		}
		if len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null" && document.Content[0].Value == "" {
			continue // a stray ---
		}
		if found != nil {
			return node{}, problem("a second YAML document starts here").hint("keep one grant in a file").at(document.Line)
		}
		found = document.Content[0]
	}
	if found == nil {
		// A file that was cut short must not ask for everything.
		return node{}, problem("the grant is empty").hint("write {} to inherit everything")
	}
	r := yamlReader{room: maxGrantBytes}
	return r.value(found, 1)
}

func yamlSyntaxError(err error, text []byte) *Error {
	parts := yamlComplaint().FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // the parser leaves out line 1
	hint := "check the indentation and brackets near it, and quote values that start with * or hold a colon"
	switch {
	case bytes.Contains(text, []byte("```")):
		hint = "remove the Markdown fence (```)"
	case slashComment().Match(text):
		hint = slashCommentHint
	case bytes.Contains(text, []byte("\n\t")):
		hint = "indent with spaces, not tabs"
	case bytes.Contains(text, []byte("\u00a0")):
		hint = "replace the no-break spaces with plain ones"
	case strings.Contains(parts[2], "escape") || strings.Contains(parts[2], "hexdecimal"):
		hint = "put text with backslashes in single quotes"
	}
	return problem("invalid YAML: %s", printable(parts[2])).hint("%s", hint).at(max(line, 1))
}

// yamlReader builds nodes from YAML, expanding aliases while there is room.
type yamlReader struct{ room int }

func (r *yamlReader) value(y *yaml.Node, depth int) (node, *Error) {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if r.room -= len(y.Value) + 1; r.room < 0 {
		return node{}, tooLarge().at(y.Line)
	}
	if y.Style&yaml.TaggedStyle != 0 || y.ShortTag() == "!!merge" {
		return node{}, problem("YAML tags and merge keys are not supported").
			hint("write the value out, in quotes if it starts with !").at(y.Line)
	}
	if y.Kind == yaml.ScalarNode {
		n, err := yamlScalar(y)
		return n, err.at(y.Line)
	}
	if depth > maxNesting {
		return node{}, tooDeep().at(y.Line)
	}
	n := node{kind: listKind, line: y.Line}
	if y.Kind == yaml.MappingNode {
		n.kind = mappingKind
	}
	for rest := y.Content; len(rest) > 0; rest = rest[1:] {
		var child node
		var err *Error
		if n.kind == mappingKind {
			child, err = r.entry(rest[0], rest[1], depth+1)
			rest = rest[1:]
		} else {
			child, err = r.value(rest[0], depth+1)
		}
		if err != nil {
			return node{}, err
		}
		n.children = append(n.children, child)
	}
	return n, n.finish()
}

func (r *yamlReader) entry(key, value *yaml.Node, depth int) (node, *Error) {
	name, err := r.value(key, depth)
	if err != nil {
		return node{}, err
	}
	if name.kind == nullKind || name.kind >= listKind {
		return node{}, name.expect(stringKind).hint("a key is a name; put it in quotes")
	}
	child, err := r.value(value, depth)
	child.key, child.line = name.text, key.Line
	return child, err.in(name.text)
}

func yamlScalar(y *yaml.Node) (node, *Error) {
	n := node{kind: stringKind, line: y.Line, text: y.Value}
	if y.Style != 0 {
		return n, nil // quoted, or a block of text
	}
	first, _ := utf8.DecodeRuneInString(y.Value)
	switch tag := y.ShortTag(); {
	case tag == "!!null":
		n.kind = nullKind
	case tag == "!!bool":
		n.kind, n.text = boolKind, strings.ToLower(y.Value)
	case decimalNumber().MatchString(y.Value):
		n.kind = numberKind
	case tag == "!!int" || tag == "!!float":
		return n, problem("YAML parsers disagree on the number %s", quote(y.Value)).
			hint("write a plain decimal, or put it in quotes if it is text")
	// Pasted text would otherwise make an exclusion that never matches.
	case strings.ContainsRune("“”„‘’«", first):
		return n, problem("%s has typographic quotes", quote(y.Value)).hint(`use plain " quotes`)
	case first == '/' && slashComment().MatchString(y.Value):
		return n, problem("%s looks like a comment", quote(y.Value)).hint(slashCommentHint)
	case !isVisible(strings.ReplaceAll(y.Value, "\t", " ")):
		return n, problem("%s has a no-break space or an invisible character", quote(y.Value)).
			hint("retype it, or put it in quotes if that is meant")
	}
	return n, nil
}
