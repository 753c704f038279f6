package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/strictjson"
)

// maxNameBytes leaves room for a number in a tools file's 128.
const maxNameBytes = 120

var (
	braces       = lazy.Regexp(`\{[^{}]*\}`)
	plainSegment = lazy.Regexp(`^([^:{}*%;\\ ][^{}*%;\\ ]*)?$`)
	notInWord    = lazy.Regexp(`[^A-Za-z0-9_-]+`)
	notInName    = lazy.Regexp(`[^\pL\pN_./-]+`)
	// greedy has the ways to write that a parameter holds slashes, and the name that says so.
	greedy = lazy.Regexp(`(?i)[+*]|path\}$`)
)

// A route is the nearest that a tools file comes to some operations' method and path.
type route struct {
	method     string
	segments   []string
	operations []operation
	// checks say where the route and the operations differ.
	checks []check
}

// A check is one route's case of a kind of difference.
type check struct{ kind, text string }

// The kinds of check, which complete "Routes that …".
const (
	takesMore = "take a whole segment where the description has a pattern"
	takesRest = "take every path below them"
	takesLess = "take a slash in a parameter only as %2F"
	isShared  = "stand for several operations"
	isForeign = "are described for another server"
)

func (r *route) String() string { return r.method + " " + strings.Join(r.segments, "/") }

func (r *route) check(kind, format string, args ...any) {
	r.checks = append(r.checks, check{kind, fmt.Sprintf(format, args...)})
}

// shapeOf is the same for two routes if the gateway cannot tell them apart.
func shapeOf(route string) string {
	return strings.TrimSuffix(strictjson.Fold(braces().ReplaceAllString(route, "{}")), "/")
}

// routeOf makes a parameter of each segment that is not plain text.
func routeOf(op operation) (*route, error) {
	r := &route{method: op.method, segments: strings.Split(op.template, "/"), operations: []operation{op}}
	taken := map[string]bool{"query": true, "body": true}
	for i, segment := range r.segments {
		if strings.Count(segment, "(") != strings.Count(segment, ")") {
			return nil, errors.New("its path has an optional part, so write a route for each form")
		}
		if plainSegment().MatchString(segment) {
			continue
		}
		inside := strings.Join(braces().FindAllString(segment, -1), "")
		name := strings.Trim(notInWord().ReplaceAllString(cmp.Or(inside, segment), "_"), "_")
		if name == "" || name[0] <= '9' {
			name = strings.TrimSuffix("part_"+name, "_")
		}
		name = unique(name, taken)
		r.segments[i] = "{" + name + "}"
		if braces().FindString(segment) != segment {
			r.check(takesMore, "%s is the whole segment %s, and the route takes any text there", name, segment)
		}
	}
	if op.server != "" {
		r.check(isForeign, "the description has it on %s, and a gateway has one API", op.server)
	}
	return r, nil
}

// admitSlashes lets a last parameter take the rest of the path if it holds
// slashes, unless that would also take the requests of an operation below it.
func (r *route) admitSlashes(hasBelow bool) {
	op := r.operations[0]
	for i, segment := range strings.Split(op.template, "/") {
		last, name := i == len(r.segments)-1, strings.Trim(r.segments[i], "{}")
		switch {
		case !slices.ContainsFunc(braces().FindAllString(segment, -1), func(p string) bool { return op.withSlashes[p] || greedy().MatchString(p) }):
		case last && !hasBelow:
			r.segments[i] = "{" + name + "...}"
			r.check(takesRest, "%s may hold slashes, so it is the rest of the path, and starts with one", name)
		default:
			r.check(takesLess, "%s may hold slashes, but other segments can follow it, so they must be sent as %%2F", name)
		}
	}
}

// ownName returns the operationId, as far as a grant can name it.
func (r *route) ownName() string {
	id := clean(r.operations[0].id)
	if len(r.operations) > 1 || isMethod(id) {
		return ""
	}
	return id
}

// pathName is for a route that has no name of its own.
func (r *route) pathName() string {
	path := strings.TrimPrefix(strings.Join(r.segments, "/"), r.operations[0].base)
	return clean(strings.ToLower(r.method) + " " + strings.NewReplacer("/", " ", ".", " ").Replace(path))
}

func clean(name string) string {
	name = strings.Trim(notInName().ReplaceAllString(name, "_"), "_./-")
	return strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "")
}

// unique numbers a name that is taken in any letter case, and takes the result.
func unique(name string, taken map[string]bool) string {
	free := name
	for n := 2; taken[strictjson.Fold(free)]; n++ {
		free = fmt.Sprintf("%s_%d", name, n)
	}
	taken[strictjson.Fold(free)] = true
	return free
}

// isMethod reports whether the gateway has a tool of this name without a route.
func isMethod(name string) bool {
	return slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"}, name)
}
