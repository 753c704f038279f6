package draft

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/diff"
	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/terminal"
)

// A document is a grant's text, with the place of each of its nodes. The YAML
// library says where a node starts, but cannot write a file back as it was.
type document struct {
	text   string
	root   *yaml.Node
	lines  []int // where each starts
	isJSON bool
}

// A keyPath leads from a document's root to a node, by keys and indexes.
type keyPath []string

func (p keyPath) to(keys ...string) keyPath { return slices.Concat(p, keys) }
func (p keyPath) parent() keyPath           { return p[:len(p)-1] }
func (p keyPath) last() string              { return p[len(p)-1] }

var lineEnd = lazy.Regexp("[\n\u0085\u2028\u2029]") // as YAML counts them

func parseDocument(text string) (document, error) {
	var top yaml.Node
	if err := yaml.Unmarshal([]byte(text), &top); err != nil {
		return document{}, err
	}
	if len(top.Content) == 0 || top.Content[0].Kind != yaml.MappingNode {
		return document{}, errors.New("the file's first YAML document is not the grant")
	}
	d := document{text: text, root: top.Content[0], lines: []int{0}, isJSON: jsontext.Value(text).IsValid()}
	for _, end := range lineEnd().FindAllStringIndex(text, -1) {
		d.lines = append(d.lines, end[1])
	}
	return d, nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// child returns a mapping's key and value, or a list's item twice, or nil.
func child(n *yaml.Node, name string) (key, value *yaml.Node) {
	switch n = resolve(n); {
	case n == nil:
	case n.Kind == yaml.MappingNode:
		for entry := range slices.Chunk(n.Content, 2) {
			if resolve(entry[0]).Value == name {
				return entry[0], entry[1]
			}
		}
	default:
		if i, err := strconv.Atoi(name); err == nil && 0 <= i && i < len(n.Content) {
			return n.Content[i], n.Content[i]
		}
	}
	return nil, nil
}

// find returns the node at a path, or nil. It may be an alias.
func (d document) find(path keyPath) *yaml.Node {
	n := d.root
	for _, name := range path {
		_, n = child(n, name)
	}
	return n
}

// operands returns the items of a list, of which one may stand without brackets.
func (d document) operands(path keyPath) (all []jsontext.Value) {
	switch n := resolve(d.find(path)); {
	case n == nil:
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			all = append(all, toJSON(item))
		}
	default:
		all = append(all, toJSON(n))
	}
	return all
}

// toJSON is for a part of a valid grant, so its aliases are bounded and its numbers plain.
func toJSON(n *yaml.Node) jsontext.Value {
	var parts []string
	switch n = resolve(n); {
	case n.Kind == yaml.MappingNode:
		for entry := range slices.Chunk(n.Content, 2) {
			parts = append(parts, string(encode(resolve(entry[0]).Value))+": "+string(toJSON(entry[1])))
		}
		return jsontext.Value("{" + strings.Join(parts, ", ") + "}")
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			parts = append(parts, string(toJSON(item)))
		}
		return jsontext.Value("[" + strings.Join(parts, ", ") + "]")
	case slices.Contains([]string{"!!int", "!!float", "!!bool"}, n.ShortTag()):
		return jsontext.Value(strings.ToLower(n.Value))
	}
	return encode(n.Value)
}

func isBlock(n *yaml.Node) bool {
	return (n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode) && n.Style&yaml.FlowStyle == 0
}

var (
	// Each matches at the start of any text.
	anchor  = lazy.Regexp(`^(&[\w-]+(\s|#.*)*)?`)
	between = lazy.Regexp(`^([\s,]|#.*)*`)
	quoted  = lazy.Regexp(`^("(\\[\s\S]|[^"\\])*"|'(''|[^'])*')?`)
)

func (d document) skip(at int, pattern *regexp.Regexp) int {
	return at + len(pattern.FindString(d.text[at:]))
}

// start returns where a node's text starts, after its anchor.
func (d document) start(n *yaml.Node) int {
	at := d.lines[n.Line-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(d.text[at:])
		at += size
	}
	return d.skip(at, anchor())
}

func (d document) end(n *yaml.Node) int {
	at := d.start(n)
	switch {
	case n.Kind == yaml.AliasNode:
		return at + 1 + len(n.Value)
	case isBlock(n), n.Kind == yaml.MappingNode && d.text[at] != '{': // [key: value] has no braces
		return d.end(n.Content[len(n.Content)-1])
	case n.Kind != yaml.ScalarNode:
		if at++; len(n.Content) > 0 {
			at = d.end(n.Content[len(n.Content)-1])
		}
		return d.skip(at, between()) + 1
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return d.skip(at, quoted())
	case n.Style != 0:
		at = d.endOfLine(at) // of | or >
	}
	for _, r := range n.Value { // folding changes only the spaces
		if !unicode.IsSpace(r) {
			at += strings.IndexRune(d.text[at:], r) + utf8.RuneLen(r)
		}
	}
	return at
}

func (d document) startOfLine(at int) int { return strings.LastIndexByte(d.text[:at], '\n') + 1 }

func (d document) endOfLine(at int) int {
	line, _, _ := strings.Cut(d.text[at:], "\n")
	return at + len(line)
}

// indentOf returns spaces as wide as what stands before a node on its line.
func (d document) indentOf(n *yaml.Node) string {
	at := d.start(n)
	return strings.Repeat(" ", utf8.RuneCountInString(d.text[d.startOfLine(at):at]))
}

// spell writes a value on one line, so that a JSON file stays one.
func (d document) spell(value jsontext.Value) string {
	if d.isJSON {
		return string(escapeJSON(value))
	}
	return flow(value)
}

// Diff returns a unified diff of two grants that is safe to print, or nothing if they are the same.
func Diff(before, after string) string {
	_, lines, _ := strings.Cut(terminal.Text(string(diff.Diff("grant", []byte(before), "widened", []byte(after)))), "\n")
	return lines
}
