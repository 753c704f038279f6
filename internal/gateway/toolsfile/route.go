package toolsfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/strictjson"
)

const maxRouteBytes = 1024

var (
	method    = lazy.Regexp(`^[A-Z]+$`)
	parameter = lazy.Regexp(`^\{([A-Za-z_][A-Za-z0-9_-]*)(\.\.\.)?\}$`)
)

// The kinds of segment, from the most specific.
const (
	literal = iota
	one     // {name}
	rest    // {name...}
)

type segment struct {
	kind int
	text string // a literal, or a parameter's name
}

type namedRoute struct {
	tool, method string
	segments     []segment
	// folded is segments in one letter case, so that a file of many routes costs a request little.
	folded []segment
	line   int
}

// Parameter is the part of a path that a route's {Name} matched.
type Parameter struct{ Name, Value string }

func (f *File) addRoute(tool string, n *yaml.Node) (string, error) {
	words := strings.Fields(text(n))
	if len(n.Value) > maxRouteBytes || len(words) != 2 || !method().MatchString(words[0]) || words[1][0] != '/' {
		return "", at(n, "a route is a method in capitals and a path, such as GET /tickets/{id}")
	}
	route := namedRoute{tool: tool, method: words[0], line: n.Line}
	parts := strings.Split(words[1][1:], "/")
	taken := map[string]bool{"query": true, "body": true}
	for i, part := range parts {
		last := i == len(parts)-1
		switch found := parameter().FindStringSubmatch(part); {
		case found == nil && (strings.ContainsAny(part, `{}*?#%;\`) || strings.HasPrefix(part, ":") || (part != "" && !isWord(part))),
			part == "." || part == ".." || (part == "" && !last):
			return "", at(n, "the segment %.40q must be plain text, {name} or, at the end, {name...}", part)
		case found == nil:
			route.segments = append(route.segments, segment{literal, part})
		case taken[strings.ToLower(found[1])]:
			return "", at(n, "the argument name %q is taken", found[1])
		case found[2] != "" && !last:
			return "", at(n, "%s must end the path", part)
		default:
			taken[strings.ToLower(found[1])] = true
			kind := one
			if found[2] != "" {
				kind = rest
			}
			route.segments = append(route.segments, segment{kind, found[1]})
		}
	}
	for _, s := range route.segments {
		route.folded = append(route.folded, segment{s.kind, strictjson.Fold(s.text)})
	}
	f.routes = append(f.routes, route)
	return strings.Join(words, " "), nil
}

func compareRoutes(a, b namedRoute) int {
	return cmp.Or(cmp.Compare(a.method, b.method), slices.CompareFunc(a.folded, b.folded, func(a, b segment) int {
		if a.kind != literal || b.kind != literal {
			return cmp.Compare(a.kind, b.kind)
		}
		return cmp.Compare(a.text, b.text)
	}))
}

func (f *File) sortRoutes() error {
	slices.SortStableFunc(f.routes, compareRoutes)
	for i := 1; i < len(f.routes); i++ {
		if a, b := f.routes[i-1], f.routes[i]; compareRoutes(a, b) == 0 {
			return fmt.Errorf("line %d: %s has the same route as %s", b.line, b.tool, a.tool)
		}
	}
	return nil
}

// HasRoutes reports whether any tool has a route.
func (f File) HasRoutes() bool { return len(f.routes) > 0 }

// Match returns the tool whose route fits a decoded path best, or "". From the
// left, text beats {name}, which beats {name...}. The value of {name...} starts
// with a slash.
//
// Many servers ignore letter case and a final slash. A path that fits a route
// only in that way is an error, so that it cannot pass as a laxer tool.
func (f File) Match(method, path string) (tool string, parameters []Parameter, err error) {
	return f.MatchSegments(method, strings.Split(strings.TrimPrefix(path, "/"), "/"))
}

// MatchSegments is [File.Match] for decoded segments, which may hold slashes.
func (f File) MatchSegments(method string, parts []string) (tool string, parameters []Parameter, err error) {
	if len(f.routes) == 0 {
		return "", nil, nil
	}
	folded := make([]string, len(parts))
	for i, part := range parts {
		folded[i] = strictjson.Fold(part)
	}
	for _, route := range f.routes {
		if route.method != method || !fits(route.folded, folded, true) {
			continue
		}
		if !fits(route.segments, parts, false) {
			return "", nil, fmt.Errorf("the path differs from the route of %s only in letter case or a final slash", route.tool)
		}
		for i, s := range route.segments {
			switch s.kind {
			case one:
				parameters = append(parameters, Parameter{s.text, parts[i]})
			case rest:
				parameters = append(parameters, Parameter{s.text, Path(parts[i:])})
			}
		}
		return route.tool, parameters, nil
	}
	return "", nil, nil
}

var slashAsText = strings.NewReplacer("/", "%2F", "%2F", "%252F", "%25", "%2525")

// Path joins decoded segments. A slash within one stays %2F, so that no limit
// takes it for a separator.
func Path(segments []string) string {
	var path strings.Builder
	for _, segment := range segments {
		if strings.ContainsAny(segment, "/%") {
			segment = slashAsText.Replace(segment)
		}
		path.WriteString("/" + segment)
	}
	return path.String()
}

func fits(segments []segment, parts []string, anySlash bool) bool {
	for i, s := range segments {
		switch {
		case s.kind == rest:
			return i < len(parts) || anySlash
		case i == len(parts):
			return anySlash && s == segment{literal, ""}
		case s.kind == one && parts[i] == "", s.kind == literal && s.text != parts[i]:
			return false
		}
	}
	extra := parts[len(segments):]
	return len(extra) == 0 || (anySlash && len(extra) == 1 && extra[0] == "")
}
