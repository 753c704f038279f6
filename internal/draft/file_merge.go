package draft

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Merge makes in the grant onto the changes that led from base to changed, and
// keeps the rest of its text. Where both have changed one thing, onto stays as
// it is, and left names that place.
func Merge(base, changed, onto []byte) (text []byte, left []string, err error) {
	var all [3]*widener
	for i, text := range [][]byte{base, changed, onto} {
		if all[i], err = newWidener(text, 0); err != nil {
			return nil, nil, err
		}
		all[i].spellOutTools()
	}
	m := merger{widener: all[2], base: all[0].document, changed: all[1].document, carried: map[[2]*yaml.Node]bool{}, merged: map[*yaml.Node]*yaml.Node{}}
	m.alike = func(_, _ keyPath) bool { return true } // become looks after the aliases
	m.carry(nil)
	want := m.merge(nil, m.base.root, m.changed.root, m.root)
	if m.become(nil, want); m.err == nil && !isSame(m.root, want, nil) {
		m.err = errors.New("the changes could not be written into the grant's text")
	}
	text, err = m.edited()
	return text, m.left, err
}

type merger struct {
	*widener
	base, changed document
	left          []string
	// carried has the lists of base and changed whose difference is in the text already.
	carried map[[2]*yaml.Node]bool
	// merged has what became of each tool's entry, which its aliases follow.
	merged map[*yaml.Node]*yaml.Node
}

// A part is an entry of a mapping or an item of a list, by what it is known by in another version.
type part struct {
	id         string
	key, value *yaml.Node
}

func partsOf(n *yaml.Node) (parts []part) {
	if n = resolve(n); n.Kind == yaml.MappingNode {
		for entry := range slices.Chunk(n.Content, 2) {
			parts = append(parts, part{resolve(entry[0]).Value, entry[0], entry[1]})
		}
		return parts
	}
	seen := map[string]int{}
	for _, item := range n.Content {
		id := string(toJSON(item))
		if _, args := child(item, "args"); args != nil && resolve(args).Kind == yaml.MappingNode { // a case goes by the arguments that it limits
			id = ""
			for _, arg := range partsOf(args) {
				id += arg.id + " "
			}
		}
		seen[id]++
		parts = append(parts, part{id: fmt.Sprint(id, "#", seen[id]), value: item})
	}
	return parts
}

func byID(n *yaml.Node) map[string]*yaml.Node {
	values := map[string]*yaml.Node{}
	for _, p := range partsOf(n) {
		values[p.id] = p.value
	}
	return values
}

func areCollections(a, b *yaml.Node) bool {
	return a != nil && b != nil && resolve(a).Kind == resolve(b).Kind && resolve(a).Kind != yaml.ScalarNode
}

// isSame ignores order, which means nothing in a grant, and the differences that are settled.
func isSame(a, b *yaml.Node, settled map[[2]*yaml.Node]bool) bool {
	if !areCollections(a, b) {
		return a == b || a != nil && b != nil && string(toJSON(a)) == string(toJSON(b))
	}
	parts, others := partsOf(a), byID(b)
	return settled[[2]*yaml.Node{resolve(a), resolve(b)}] ||
		len(parts) == len(others) && !slices.ContainsFunc(parts, func(p part) bool { return !isSame(p.value, others[p.id], settled) })
}

// merge returns the value that both changes make. Nil stands for none.
func (m *merger) merge(path keyPath, base, changed, onto *yaml.Node) *yaml.Node {
	switch {
	case base == nil && changed == nil && m.merged[onto.Alias] != nil: // a new tool that is like one with a limit of the owner's
		return m.merged[onto.Alias]
	case isSame(base, changed, nil), isSame(changed, onto, nil), onto == nil && isSame(base, changed, m.carried):
		return onto
	case isSame(base, onto, nil):
		return changed
	case !areCollections(base, changed) || !areCollections(base, onto):
		m.left = append(m.left, strings.Join(path, "."))
		return onto
	}
	merged := &yaml.Node{Kind: resolve(base).Kind}
	bases, changes, ontos, done := byID(base), byID(changed), byID(onto), map[string]bool{}
	for i, p := range slices.Concat(partsOf(onto), partsOf(changed)) {
		if done[p.id] {
			continue
		}
		name := p.id
		if done[p.id] = true; p.key == nil {
			name = strconv.Itoa(i)
		}
		value := m.merge(path.to(name), bases[p.id], changes[p.id], ontos[p.id])
		if len(path) == 1 && ontos[p.id] != nil {
			m.merged[ontos[p.id]] = value
		}
		if value != nil && p.key != nil {
			merged.Content = append(merged.Content, p.key, value)
		} else if value != nil {
			merged.Content = append(merged.Content, value)
		}
	}
	return merged
}

// carry makes a list's changes in place, and so for all that share it, also in places that
// the changed grant does not have. It does so for a list that has moved from a tool's own
// limits to its first case, and for new exclusions, which can only narrow.
func (m *merger) carry(path keyPath) {
	n, was := m.find(path), path
	switch {
	case n.Kind == yaml.MappingNode:
		for _, p := range partsOf(n) {
			m.carry(path.to(p.id))
		}
		return
	case n.Kind != yaml.SequenceNode || len(n.Content) == 0:
		return
	case len(path) == 3 && path[2] == "cases" && m.base.find(path) == nil:
		m.carry(path.to("0"))
		return
	case len(path) > 4 && path[2] == "cases":
		was = slices.Concat(path[:2], path[4:])
	case n.Anchor == "" || path.last() != "path_not_match":
		return
	}
	base, changed := m.base.find(was), m.changed.find(was)
	if !areCollections(n, base) || !areCollections(n, changed) {
		return
	}
	had, has, isWhole := byID(base), byID(n), true
	for _, p := range partsOf(changed) {
		if had[p.id] == nil && has[p.id] == nil {
			m.add(path, toJSON(p.value))
		}
		delete(had, p.id)
	}
	for id := range had {
		if i := slices.IndexFunc(partsOf(m.find(path)), func(p part) bool { return p.id == id }); i >= 0 && path.last() != "path_not_match" {
			m.remove(m.inPlace(path), i)
		} else {
			isWhole = false
		}
	}
	m.carried[[2]*yaml.Node{resolve(base), resolve(changed)}] = isWhole
}

// become edits the node at path until it has the wanted value. It goes in the
// text's order, so an alias is written out only if its anchor has become something else.
func (m *merger) become(path keyPath, want *yaml.Node) {
	have := m.find(path)
	if m.err != nil || isSame(have, want, nil) {
		return
	}
	parts, wanted := partsOf(have), byID(want)
	isKept := func(p part) bool { return wanted[p.id] != nil }
	if have.Kind == yaml.AliasNode || !areCollections(have, want) || len(path) > 0 && !slices.ContainsFunc(parts, isKept) {
		m.unshare(have)
		m.apply(m.over(m.find(path), m.spell(toJSON(want))))
		return
	}
	at := 0
	for _, p := range parts {
		name := p.id
		if p.key == nil {
			name = strconv.Itoa(at)
		}
		if isKept(p) {
			m.become(path.to(name), wanted[p.id])
			delete(wanted, p.id)
			at++
		} else {
			m.drop(path, name, at)
		}
	}
	for _, p := range partsOf(want) {
		switch {
		case wanted[p.id] == nil:
		case p.key == nil:
			m.add(path, toJSON(p.value))
		case len(path) == 1 && path[0] == "tools" && p.value == m.changed.find(path.to(p.id)):
			m.put(m.inPlace(path), m.changed.linesOf([]*yaml.Node{p.key, p.value}))
		default:
			m.put(m.inPlace(path), scalar(p.id)+": "+flow(toJSON(p.value))+"\n")
		}
	}
}

// drop takes out the part with that name and index.
func (m *merger) drop(path keyPath, name string, index int) {
	if m.unshare(m.find(path.to(name))); m.err != nil {
		return
	}
	n := m.find(path)
	if n.Kind == yaml.SequenceNode {
		m.remove(m.inPlace(path), index)
		return
	}
	key, value := child(n, name)
	from, to := m.start(key), m.skip(m.end(value), between())
	if line := m.startOfLine(from); isBlock(n) && strings.TrimSpace(m.text[line:from]) == "" {
		from, to = max(0, line-1), m.endOfLine(m.end(value))
	}
	m.apply(splice{from, to, ""})
}

// unshare writes out the aliases of all that is within n, which is about to go.
func (m *merger) unshare(n *yaml.Node) {
	var copies []splice
	for rest := []*yaml.Node{n}; len(rest) > 0; rest = append(rest[1:], rest[0].Content...) {
		if rest[0].Anchor != "" {
			copies = append(copies, m.copiesOf(rest[0], m.root)...)
		}
	}
	m.apply(copies...)
}

// inPlace hides the anchors on a path from the next edit, which then reaches their aliases too.
func (m *merger) inPlace(path keyPath) keyPath {
	for i := range path {
		if n := m.find(path[:i+1]); n != nil {
			n.Anchor = ""
		}
	}
	return path
}
