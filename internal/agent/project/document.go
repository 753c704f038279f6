package project

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/textfile"
)

// A document is JSON that is edited in place, so that all else in it stays as
// its owner wrote it.
type document struct {
	text    string
	newline string
	indent  string // one level
}

// A node is a value in a document. It is stale after an edit.
type node struct {
	name       string // if it is an object's member
	from       int    // where its name starts, or else its value
	start, end int
}

func parseDocument(data []byte) (*document, error) {
	clean, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 { // UTF-16, which hosts do not read
		data = clean
	}
	d := &document{text: string(data), newline: "\n", indent: "  "}
	if bytes.Contains(data, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	if len(bytes.TrimSpace(clean)) == 0 {
		d.text = "{}" + d.newline
		return d, nil
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(clean))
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
		return nil, fmt.Errorf("line %d is not valid JSON, which has no comments, trailing commas or repeated keys: %w", line, syntax.Err)
	}
	if err != nil || !isObject {
		return nil, errors.New("it is not a JSON object")
	}
	if members := d.children(d.root()); len(members) > 0 && d.margin(members[0]) != "" {
		d.indent = d.margin(members[0])
	}
	return d, nil
}

func (d *document) root() node {
	start := strings.IndexByte(d.text, '{')
	return node{from: start, start: start, end: strings.LastIndexByte(d.text, '}') + 1}
}

func (d *document) value(n node) jsontext.Value { return jsontext.Value(d.text[n.start:n.end]) }

// children returns the members of an object, or the items of an array.
func (d *document) children(parent node) (children []node) {
	decoder := jsontext.NewDecoder(strings.NewReader(d.text[parent.start:parent.end]))
	next := func() (start, end int) {
		value, _ := decoder.ReadValue() // the document is valid
		end = parent.start + int(decoder.InputOffset())
		return end - len(value), end
	}
	open, _ := decoder.ReadToken()
	kind := open.Kind()
	for (kind == '{' || kind == '[') && !slices.Contains([]jsontext.Kind{'}', ']', 0}, decoder.PeekKind()) {
		var child node
		child.start, child.end = next()
		if child.from = child.start; kind == '{' {
			name, _ := jsontext.AppendUnquote(nil, d.value(child))
			child.name = string(name)
			child.start, child.end = next()
		}
		children = append(children, child)
	}
	return children
}

// find follows members' names from a node.
func (d *document) find(n node, names ...string) (node, bool) {
	for _, name := range names {
		members := d.children(n)
		i := slices.IndexFunc(members, func(member node) bool { return member.name == name })
		if i < 0 {
			return node{}, false
		}
		n = members[i]
	}
	return n, true
}

// margin returns the white space that starts a node's line.
func (d *document) margin(n node) string {
	line := d.text[strings.LastIndexAny(d.text[:n.from], "\r\n")+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// add appends an item to an array, or with a name a member to an object.
func (d *document) add(parent node, name string, value jsontext.Value) error {
	margin := d.margin(parent)
	value = value.Clone()
	if err := value.Indent(jsontext.WithIndentPrefix(margin+d.indent), jsontext.WithIndent(d.indent)); err != nil {
		return err
	}
	if name != "" {
		name = `"` + name + `": `
	}
	text := d.newline + margin + d.indent + name + strings.ReplaceAll(string(value), "\n", d.newline)
	if siblings := d.children(parent); len(siblings) > 0 {
		last := siblings[len(siblings)-1]
		d.splice(last.end, last.end, ","+text)
	} else {
		d.splice(parent.start+1, parent.end-1, text+d.newline+margin)
	}
	return nil
}

// remove takes out exactly what add put in.
func (d *document) remove(parent, child node) {
	siblings := d.children(parent)
	switch i := slices.Index(siblings, child); {
	case i > 0:
		d.splice(siblings[i-1].end, child.end, "")
	case len(siblings) > 1:
		d.splice(child.from, siblings[1].from, "")
	default:
		d.splice(parent.start+1, parent.end-1, "")
	}
}

func (d *document) splice(from, to int, text string) { d.text = d.text[:from] + text + d.text[to:] }
