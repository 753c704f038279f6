// Package jsondoc edits a JSON object in place, so that all else in its file
// stays as its owner wrote it.
package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/textfile"
)

// A Document is a file's text.
type Document struct {
	text string
	// plain is text with spaces for all that is not JSON, so offsets hold in both.
	plain   string
	toPlain func(string) string
	newline string
	indent  string // one level
}

// A Node is a value in a document. It is stale after an edit.
type Node struct {
	Name       string // if it is an object's member
	from       int    // where its name starts, or else its value
	start, end int
}

// Parse reads plain JSON. An empty file is an empty object.
func Parse(data []byte) (*Document, error) {
	return parse(data, func(text string) string { return text }, "JSON, which has no comments, trailing commas or repeated keys")
}

// ParseWithComments also takes comments and trailing commas.
func ParseWithComments(data []byte) (*Document, error) { return parse(data, Plain, "JSON") }

// extras find a comment, and then a trailing comma. Each also finds a string, so as to pass over it.
var extras = sync.OnceValue(func() []*regexp.Regexp {
	const quoted = `"(?:\\.|[^"\\\n])*"|`
	return []*regexp.Regexp{regexp.MustCompile(quoted + `//[^\r\n]*|/\*(?s:.*?)(?:\*/|$)`), regexp.MustCompile(quoted + `,\s*[}\]]`)}
})

// Plain returns a text with spaces in place of its comments and trailing commas.
func Plain(text string) string {
	plain := []byte(text)
	for _, extra := range extras() {
		for _, at := range extra.FindAllIndex(plain, -1) {
			switch found := plain[at[0]:at[1]]; {
			case found[0] == ',':
				found[0] = ' '
			case found[0] == '/' && (found[1] == '/' || bytes.HasSuffix(found[2:], []byte("*/"))):
				copy(found, bytes.Repeat([]byte(" "), len(found)))
			}
		}
	}
	return string(plain)
}

// newDecoder takes half a surrogate pair, which JavaScript writes for a text that it has cut short.
func newDecoder(text string) *jsontext.Decoder {
	return jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowInvalidUTF8(true))
}

func parse(data []byte, toPlain func(string) string, language string) (*Document, error) {
	clean, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 { // UTF-16, which hosts do not read
		data = clean
	}
	d := &Document{text: string(data), toPlain: toPlain, newline: "\n", indent: "  "}
	if bytes.Contains(data, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	if len(bytes.TrimSpace(clean)) == 0 {
		d.splice(0, len(d.text), "{}"+d.newline)
		return d, nil
	}
	decoder := newDecoder(toPlain(string(clean)))
	value, err := decoder.ReadValue()
	isObject := value.Kind() == '{'
	if err == nil {
		if _, err = decoder.ReadValue(); err == nil {
			return nil, errors.New("it holds more than one JSON value")
		} else if errors.Is(err, io.EOF) {
			err = nil
		}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(clean[:min(int(syntax.ByteOffset), len(clean))], []byte("\n"))
		return nil, fmt.Errorf("line %d is not valid %s: %w", line, language, syntax.Err)
	}
	if err != nil || !isObject {
		return nil, errors.New("it is not a JSON object")
	}
	d.plain = toPlain(d.text)
	if members := d.Children(d.Root()); len(members) > 0 && d.margin(members[0]) != "" {
		d.indent = d.margin(members[0])
	}
	return d, nil
}

// String returns the whole text.
func (d *Document) String() string { return d.text }

// Root returns the outermost object.
func (d *Document) Root() Node {
	start := strings.IndexByte(d.plain, '{')
	return Node{from: start, start: start, end: strings.LastIndexByte(d.plain, '}') + 1}
}

// Value returns a node as plain JSON.
func (d *Document) Value(n Node) jsontext.Value { return jsontext.Value(d.plain[n.start:n.end]) }

// Text returns a node as it is written.
func (d *Document) Text(n Node) string { return d.text[n.start:n.end] }

// Children returns the members of an object, or the items of an array.
func (d *Document) Children(parent Node) (children []Node) {
	decoder := newDecoder(d.plain[parent.start:parent.end])
	next := func() (start, end int) {
		value, _ := decoder.ReadValue() // the document is valid
		end = parent.start + int(decoder.InputOffset())
		return end - len(value), end
	}
	open, _ := decoder.ReadToken()
	kind := open.Kind()
	for (kind == '{' || kind == '[') && !slices.Contains([]jsontext.Kind{'}', ']', 0}, decoder.PeekKind()) {
		var child Node
		child.start, child.end = next()
		if child.from = child.start; kind == '{' {
			name, _ := jsontext.AppendUnquote(nil, d.Value(child))
			child.Name = string(name)
			child.start, child.end = next()
		}
		children = append(children, child)
	}
	return children
}

// Find follows members' names from a node.
func (d *Document) Find(n Node, names ...string) (Node, bool) {
	for _, name := range names {
		members := d.Children(n)
		i := slices.IndexFunc(members, func(member Node) bool { return member.Name == name })
		if i < 0 {
			return Node{}, false
		}
		n = members[i]
	}
	return n, true
}

// margin returns the white space that starts a node's line.
func (d *Document) margin(n Node) string {
	line := d.text[strings.LastIndexAny(d.text[:n.from], "\r\n")+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}
