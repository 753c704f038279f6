package draft

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A route is one way from the root to a node, which aliases give several.
type route struct {
	path  keyPath
	alias *yaml.Node // the last on the way, if any
}

// routesTo returns the routes to the node at path, in the file's order.
func (d document) routesTo(path keyPath) (routes []route) {
	target := resolve(d.find(path))
	var visit func(n *yaml.Node, at route)
	visit = func(n *yaml.Node, at route) {
		if n.Kind == yaml.AliasNode {
			n, at.alias = n.Alias, n
		}
		if n == target {
			routes = append(routes, at)
			return
		}
		for i, inner := range n.Content {
			if n.Kind == yaml.SequenceNode {
				visit(inner, route{at.path.to(strconv.Itoa(i)), at.alias})
			} else if i%2 == 1 {
				visit(inner, route{at.path.to(resolve(n.Content[i-1]).Value), at.alias})
			}
		}
	}
	visit(d.root, route{})
	return routes
}

// share is [editor.own] for a list, but leaves it to the places that are alike.
// The others get a copy. Each round replaces one alias, so it ends.
func (e *editor) share(path keyPath) *yaml.Node {
	for e.alike != nil && e.err == nil {
		n := resolve(e.find(path))
		if n == nil || n.Kind != yaml.SequenceNode {
			break
		}
		routes := e.routesTo(path)
		i := slices.IndexFunc(routes, func(r route) bool { return !slices.Equal(r.path, path) && !e.alike(r.path, path) })
		if i < 0 {
			return n
		}
		if routes[i].alias == nil { // the anchor is the other's
			i = slices.IndexFunc(routes, func(r route) bool { return slices.Equal(r.path, path) })
		}
		e.apply(e.over(routes[i].alias, flow(toJSON(routes[i].alias))))
	}
	return e.own(path)
}

const (
	maxColumns = 120
	addedMark  = "# Added by mandat allow."
)

// gapBefore returns what joins an item to a list in brackets that grows for months: it starts
// a line when one is full, and keeps the item from under a comment that is about others.
func (d document) gapBefore(item string, from, end int) string {
	line, items := d.text[d.startOfLine(end):end], d.text[from:end]
	newLine := "\n" + strings.TrimSuffix(line, strings.TrimLeft(line, " ")) + when(!strings.Contains(items, "\n"), "    ")
	switch {
	case !d.isJSON && strings.Contains(items, " # ") && !strings.Contains(items, addedMark):
		return "," + newLine + addedMark + newLine
	case len(line)+len(item) > maxColumns:
		return "," + newLine
	}
	return ", "
}
