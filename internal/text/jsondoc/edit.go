package jsondoc

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Quote returns text as a JSON string.
func Quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // what is not Unicode is replaced
	return string(quoted)
}

// Add appends an item to an array, or with a name a member to an object.
func (d *Document) Add(parent Node, name string, value jsontext.Value) error {
	margin := d.margin(parent)
	value = value.Clone()
	if err := value.Indent(jsontext.WithIndentPrefix(margin+d.indent), jsontext.WithIndent(d.indent)); err != nil {
		return err
	}
	if name != "" {
		name = Quote(name) + ": "
	}
	text := d.newline + margin + d.indent + name + strings.ReplaceAll(string(value), "\n", d.newline)
	if siblings := d.Children(parent); len(siblings) > 0 {
		last := siblings[len(siblings)-1]
		d.splice(last.end, last.end, ","+text)
	} else {
		d.splice(parent.start+1, parent.end-1, text+d.newline+margin)
	}
	return nil
}

// Remove takes out exactly what Add put in.
func (d *Document) Remove(parent, child Node) {
	siblings := d.Children(parent)
	switch i := slices.Index(siblings, child); {
	case i > 0:
		d.splice(siblings[i-1].end, child.end, "")
	case len(siblings) > 1:
		d.splice(child.from, siblings[1].from, "")
	default:
		d.splice(parent.start+1, parent.end-1, "")
	}
}

// Replace gives other texts to nodes, none of which holds another.
func (d *Document) Replace(texts map[Node]string) {
	var text strings.Builder
	at := 0
	for _, n := range slices.SortedFunc(maps.Keys(texts), func(a, b Node) int { return a.start - b.start }) {
		text.WriteString(d.text[at:n.start] + texts[n])
		at = n.end
	}
	d.splice(0, at, text.String())
}

// A Member is a name, and its value as it is written.
type Member struct{ Name, Text string }

// Set gives an object members, and takes away the others of those named in drop.
// One that is there keeps its place, and new ones follow the last that changed.
// Comments between members stay.
func (d *Document) Set(object Node, members []Member, drop ...string) {
	old, texts := d.Children(object), map[string]string{}
	for _, m := range members {
		texts[m.Name] = m.Text
	}
	last := len(old) - 1
	for i, n := range old {
		if texts[n.Name] != "" || slices.Contains(drop, n.Name) {
			last = i
		}
	}
	var written []string
	var comments string // those before a member that is gone
	write := func(before, member string) {
		written, comments = append(written, join(comments, before)+member), ""
	}
	addNew := func(before string) {
		for _, m := range members {
			if !slices.ContainsFunc(old, func(n Node) bool { return n.Name == m.Name }) {
				write(before, Quote(m.Name)+": "+m.Text)
			}
		}
	}
	at := object.start + 1
	for i, n := range old {
		before := d.text[at:n.from]
		if comma := strings.IndexByte(d.plain[at:n.from], ','); comma >= 0 {
			before = before[:comma] + before[comma+1:]
		}
		switch at = n.end; {
		case texts[n.Name] != "":
			write(before, d.text[n.from:n.start]+texts[n.Name])
		case slices.Contains(drop, n.Name):
			comments = join(comments, before)
		default:
			write(before, d.text[n.from:n.end])
		}
		if i == last && strings.ContainsAny(before, "\r\n") {
			addNew(d.newline + d.margin(n))
		} else if i == last {
			addNew(" ")
		}
	}
	if len(old) == 0 {
		addNew("")
	}
	tail := d.text[at : object.end-1]
	if rest, hasComma := strings.CutPrefix(tail, ","); hasComma {
		tail = "," + join(comments, rest)
	} else {
		tail = join(comments, tail)
	}
	d.splice(object.start+1, object.end-1, strings.Join(written, ",")+tail)
}

// join puts two gaps between members together, without the empty line of the first.
func join(first, second string) string {
	trimmed := strings.TrimRight(first, " \t\r\n")
	if trimmed == "" || strings.IndexAny(second, "\r\n") == 0 {
		return trimmed + second
	}
	return first + second
}

func (d *Document) splice(from, to int, text string) {
	d.text = d.text[:from] + text + d.text[to:]
	d.plain = d.toPlain(d.text)
}
