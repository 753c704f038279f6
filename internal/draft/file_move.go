package draft

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// CopyTools gives the grant to the entries of from whose ids start with a prefix,
// unless it has entries of those ids. left names the keys of from, such as
// budget, that limit the entries there and do not go with them.
func CopyTools(from, to []byte, prefixes []string) (text []byte, left []string, err error) {
	source, err := newWidener(from, 0)
	if err != nil {
		return nil, nil, err
	}
	w, err := newWidener(to, 0)
	if err != nil {
		return nil, nil, err
	}
	for entry := range slices.Chunk(source.root.Content, 2) {
		if key := entry[0].Value; key != "tools" && key != "ttl" && key != "depth" {
			left = append(left, key)
		}
	}
	source.spellOutTools()
	w.spellOutTools()
	var entries strings.Builder
	for _, entry := range source.entriesFor(prefixes) {
		if id := entry[0].Value; w.find(keyPath{"tools", id}) == nil {
			entries.WriteString(source.linesOf(entry))
			w.reach(id)
		}
	}
	if entries.Len() > 0 {
		w.put(keyPath{"tools"}, entries.String())
	}
	text, err = w.edited()
	return text, left, errors.Join(source.err, err)
}

// DropTools takes the entries whose ids start with a prefix out of a grant.
func DropTools(grantText []byte, prefixes []string) ([]byte, error) {
	w, err := newWidener(grantText, 0)
	if err != nil {
		return nil, err
	}
	w.spellOutTools()
	tools, dropped := w.find(keyPath{"tools"}), w.entriesFor(prefixes)
	var cuts []splice
	for _, entry := range dropped {
		from, to := w.start(entry[0]), w.skip(w.end(entry[1]), between())
		if isBlock(tools) {
			from, to = w.startOfLine(from)-1, w.endOfLine(w.end(entry[1]))
		}
		cuts = append(cuts, splice{from, to, ""})
	}
	if len(cuts) > 0 && isBlock(tools) && 2*len(cuts) == len(tools.Content) {
		// With braces in their place, later entries would lose their comments.
		if key, _ := child(w.root, "tools"); len(w.root.Content) > 2 {
			cuts[0].from = max(0, w.startOfLine(w.start(key))-1)
		} else {
			cuts[0].text = "\n" + w.indentOf(tools) + "{}"
		}
	}
	w.apply(cuts...)
	return w.edited()
}

// entriesFor returns the key and value of each such tool.
func (d document) entriesFor(prefixes []string) (entries [][]*yaml.Node) {
	if tools := resolve(d.find(keyPath{"tools"})); tools != nil {
		for entry := range slices.Chunk(tools.Content, 2) {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry[0].Value, prefix) }) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// linesOf returns an entry with its comments, unless its text means nothing in another file.
func (d document) linesOf(entry []*yaml.Node) string {
	if !isBlock(d.find(keyPath{"tools"})) || hasAlias(entry[1]) {
		return scalar(entry[0].Value) + ": " + flow(toJSON(entry[1])) + "\n"
	}
	return strings.ReplaceAll(d.text[d.start(entry[0]):d.endOfLine(d.end(entry[1]))], "\n"+d.indentOf(entry[0]), "\n") + "\n"
}

func hasAlias(n *yaml.Node) bool {
	return n.Alias != nil || n.Anchor != "" || slices.ContainsFunc(n.Content, hasAlias)
}

// AppendTools gives a grant the entries that it lacks. Unlike [AddTools], it
// marks no line and never raises the grant's tier.
func AppendTools(grantText []byte, tools []Tool) ([]byte, error) {
	w, err := newWidener(grantText, 0)
	if err != nil || len(tools) == 0 {
		return grantText, err
	}
	w.adopt(Draft{Tools: tools})
	return w.edited()
}
