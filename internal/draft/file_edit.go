package draft

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// An editor changes parts of a document, and leaves every other byte as it was.
// After an error it changes nothing more.
type editor struct {
	document
	err error
	// alike, if set, says which places may go on sharing a list that gets an item.
	alike func(one, other keyPath) bool
}

// A splice puts text in place of what lies between two offsets.
type splice struct {
	from, to int
	text     string
}

func (e *editor) apply(splices ...splice) {
	if e.err != nil {
		return
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var text strings.Builder
	at := 0
	for _, s := range splices {
		text.WriteString(e.text[at:s.from] + s.text)
		at = s.to
	}
	var edited document
	if edited, e.err = parseDocument(text.String() + e.text[at:]); e.err == nil {
		e.document = edited
	}
}

func (e *editor) over(n *yaml.Node, text string) splice {
	if isBlock(n) {
		text = "  " + text // a list may stand as far left as its key
	}
	return splice{e.start(n), e.end(n), text}
}

func insertion(at int, text string) splice { return splice{at, at, text} }

// own returns the node at path, once no alias shares it or what holds it: a
// change for one tool must not widen another.
func (e *editor) own(path keyPath) *yaml.Node {
	for i := range path {
		if n := e.find(path[:i+1]); n != nil && n.Kind == yaml.AliasNode {
			e.apply(e.over(n, flow(toJSON(n))))
		} else if n != nil && n.Anchor != "" {
			e.apply(e.copiesOf(n, e.root)...)
		}
	}
	return e.find(path)
}

func (e *editor) copiesOf(anchored, within *yaml.Node) (splices []splice) {
	if within.Alias == anchored {
		return []splice{e.over(within, flow(toJSON(anchored)))}
	}
	for _, n := range within.Content {
		splices = append(splices, e.copiesOf(anchored, n)...)
	}
	return splices
}

// set replaces the value at path, or adds it.
func (e *editor) set(path keyPath, value jsontext.Value) {
	if n := e.own(path); n != nil {
		e.apply(e.over(n, e.spell(value)))
		return
	}
	e.put(path.parent(), scalar(path.last())+": "+flow(value)+"\n")
}

func (e *editor) rename(path keyPath, name string) {
	if key, _ := child(e.own(path.parent()), path.last()); key != nil {
		e.apply(e.over(key, e.spell(encode(name))))
	}
}

// put adds entries, given as lines of YAML, to the mapping at path, which it makes if need be.
func (e *editor) put(path keyPath, entries string) {
	switch n := e.own(path); {
	case n == nil:
		e.put(path.parent(), scalar(path.last())+":\n"+indented("  ", entries))
	case isBlock(n):
		lines := strings.TrimSuffix(indented(e.indentOf(n), entries), "\n")
		e.apply(insertion(e.endOfLine(e.end(n)), "\n"+lines))
	default:
		parsed, err := parseDocument(entries)
		if e.err = cmp.Or(e.err, err); e.err == nil {
			braced := e.spell(toJSON(parsed.root))
			e.extend(n, braced[1:len(braced)-1])
		}
	}
}

func indented(indent, lines string) string {
	return indent + strings.ReplaceAll(strings.TrimSuffix(lines, "\n"), "\n", "\n"+indent) + "\n"
}

// extend adds text to what stands in brackets or braces, on a line of its own if the rest do.
func (e *editor) extend(n *yaml.Node, text string) {
	if len(n.Content) == 0 {
		e.apply(insertion(e.start(n)+1, text))
		return
	}
	separator, first, end := ", ", n.Content[0], e.end(n.Content[len(n.Content)-1])
	if first.Line > n.Line {
		separator = ",\n" + e.indentOf(first)
	} else if e.alike != nil {
		separator = e.gapBefore(text, e.start(n), end)
	}
	e.apply(insertion(end, separator+text))
}

// add appends an item to the list at path.
func (e *editor) add(path keyPath, item jsontext.Value) {
	switch n := e.share(path); {
	case n == nil || n.Kind != yaml.SequenceNode:
		e.set(path, list(append(e.operands(path), item)))
	case isBlock(n):
		e.apply(insertion(e.endOfLine(e.end(n)), "\n"+e.indentOf(n)+"- "+flow(item)))
	default:
		e.extend(n, e.spell(item))
	}
}

// remove takes an item out of the list at path.
func (e *editor) remove(path keyPath, i int) {
	n := e.own(path)
	if n.Kind != yaml.SequenceNode || len(n.Content) == 1 {
		e.set(path, list(nil))
		return
	}
	from, to := e.start(n.Content[i]), e.end(n.Content[i])
	switch rest := strings.TrimLeft(e.text[to:], " "); {
	case isBlock(n):
		from, to = e.startOfLine(strings.LastIndexByte(e.text[:from], '-'))-1, e.endOfLine(to)
	case strings.HasPrefix(rest, ","):
		to = len(e.text) - len(strings.TrimLeft(rest[1:], " "))
	case i > 0:
		from = e.end(n.Content[i-1])
	}
	e.apply(splice{from, to, ""})
}

// spellOutTools turns a list of tools into a mapping, in which one can have limits.
func (e *editor) spellOutTools() {
	path := keyPath{"tools"}
	n := e.own(path)
	if n == nil || n.Kind == yaml.MappingNode {
		return
	}
	var splices []splice
	switch from, to := e.start(n), e.end(n); {
	case isBlock(n):
		for _, item := range n.Content {
			dash := strings.LastIndexByte(e.text[:e.start(item)], '-')
			splices = append(splices, splice{dash, e.start(item), "  "}, insertion(e.end(item), ": {}"))
		}
	case n.Kind == yaml.ScalarNode:
		splices = append(splices, e.over(n, "{"+e.spell(toJSON(n))+": {}}"))
	case len(n.Content) > 0 && isBlock(e.root) && e.endOfLine(from) >= to:
		lines := ""
		for _, item := range n.Content {
			lines += "\n" + e.indentOf(e.root) + "  " + e.spell(toJSON(item)) + ": {}"
		}
		splices = append(splices, splice{len(strings.TrimRight(e.text[:from], " ")), to, ""}, insertion(e.endOfLine(to), lines))
	default:
		splices = append(splices, splice{from, from + 1, "{"}, splice{to - 1, to, "}"})
		for _, item := range n.Content {
			splices = append(splices, insertion(e.end(item), ": {}"))
		}
		slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.to, b.to) })
	}
	e.apply(splices...)
}
