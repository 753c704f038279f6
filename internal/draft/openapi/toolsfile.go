package openapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

const advice = `A new entry's tier is its method's. Raise it where a POST pays, sends or deletes, and add scope and labels.
CHECK marks a route that is not quite what the description says.
Give this file to "mandat grant draft --openapi" as --tools, so that the grant has these names.
If the API takes %2F as part of a name, as GitLab does, say so below: "reads: {escaped_slash: text}".`

// DraftTools gives each operation a named route and a tier. It keeps all that an
// earlier file, if there is one, says. basePath is as for [Read].
func DraftTools(description []byte, basePath string, earlier toolsfile.File) (toolsfile.Draft, error) {
	api, err := load(description, basePath)
	if err != nil {
		return toolsfile.Draft{}, err
	}
	d := drafter{earlier: earlier, Draft: toolsfile.Draft{
		Version: 1, Reads: earlier.Reads, Notes: api.notes, Tools: map[string]toolsfile.Tool{}, Comments: map[string][]string{},
	}}
	// A route that is gone keeps its entry, or its requests could pass as a laxer tool.
	maps.Copy(d.Tools, earlier.Tools)
	routes := d.routesOf(api.operations)
	if len(routes) == 0 {
		return toolsfile.Draft{}, errors.New(strings.Join(append([]string{"no operation can have a route."}, d.Notes...), " "))
	}
	d.Head = slices.Concat([]string{"Drafted by mandat from " + api.source + "."}, strings.Split(advice, "\n"), d.Notes)
	d.merge(routes, api.operations)
	d.sumUp(routes)
	var text bytes.Buffer
	if err := d.WriteYAML(&text); err != nil {
		return toolsfile.Draft{}, err
	}
	if text.Len() > yamlfile.MaxBytes {
		return toolsfile.Draft{}, fmt.Errorf("%d routes do not fit a tools file's %d MiB: cut the description down to the paths that you need", len(routes), yamlfile.MaxBytes>>20)
	}
	if _, err := toolsfile.Parse(text.Bytes()); err != nil {
		return toolsfile.Draft{}, fmt.Errorf("the draft would not load: %w", err)
	}
	return d.Draft, nil
}

type drafter struct {
	toolsfile.Draft
	earlier toolsfile.File
}

func (d *drafter) notef(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}

// routesOf gives operations that the gateway cannot tell apart one route.
func (d *drafter) routesOf(operations []operation) (routes []*route) {
	byShape, hasBelow := map[string]*route{}, map[string]bool{}
	for _, op := range operations {
		r, err := routeOf(op)
		if err == nil {
			err = checkRoute(r.String())
		}
		if err != nil {
			d.notef("Left out %s: %v.", terminal.Shorten(op.Name, 200), err)
			continue
		}
		shape := shapeOf(r.String())
		switch first := byShape[shape]; {
		case first == nil:
			byShape[shape], routes = r, append(routes, r)
		case spelling(first.String()) == spelling(r.String()):
			first.operations = append(first.operations, op)
		default:
			d.notef("Left out %s: it differs from %s only in letter case or a final slash, so the gateway refuses it.", op.Name, first)
		}
		for i, c := range shape {
			if c == '/' {
				hasBelow[shape[:i]] = true
			}
		}
	}
	for _, r := range routes {
		if r.admitSlashes(hasBelow[shapeOf(r.String())]); len(r.operations) > 1 {
			r.check(isShared, "one route cannot tell these %d operations apart", len(r.operations))
		}
	}
	return routes
}

// spelling is a route without the names of its parameters.
func spelling(route string) string { return braces().ReplaceAllString(route, "{}") }

func checkRoute(route string) error {
	text, err := json.Marshal(toolsfile.Draft{Version: 1, Tools: map[string]toolsfile.Tool{"tool": {Route: route}}})
	if err == nil {
		_, err = toolsfile.Parse(text)
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "line 1: "))
	}
	return nil
}

// merge adds the routes on which the earlier file is silent.
func (d *drafter) merge(routes []*route, operations []operation) {
	before := newRouter(d.earlier)
	before.routeAll(operations)
	described, owners, taken, uses := map[string]bool{}, map[string]string{}, map[string]bool{}, map[string]int{}
	for _, r := range routes {
		described[shapeOf(r.String())] = true
		uses[strictjson.Fold(r.ownName())]++
	}
	names := slices.Sorted(maps.Keys(d.earlier.Tools))
	for _, name := range names {
		owners[shapeOf(d.Tools[name].Route)], taken[strictjson.Fold(name)] = name, true
	}
	for _, r := range routes {
		name, held := r.ownName(), cmp.Or(owners[shapeOf(r.String())], before.routed[r.operations[0].Name])
		if name == "" || uses[strictjson.Fold(name)] > 1 {
			name = r.pathName()
		}
		holder := d.earlier.Tools[held]
		switch namesake, known := d.earlier.Tools[name]; {
		// The operator may have made a route wider or narrower than any operation.
		case holder.Route != "" && (owners[shapeOf(r.String())] == held || !described[shapeOf(holder.Route)]):
			if name = held; before.reached[held] == nil && spelling(holder.Route) != spelling(r.String()) {
				d.notef("differs: %s has %s, so the gateway refuses the description's %s", name, holder.Route, r)
			}
		case known && before.reached[name] == nil && !namesake.Public && !described[shapeOf(namesake.Route)] && d.Comments[name] == nil:
			d.notef("changed: %s was %s, and is now %s", name, cmp.Or(namesake.Route, "without a route"), r)
			d.Tools[name] = entry(r, namesake, holder)
		default:
			if name = unique(name, taken); d.earlier.Tools != nil {
				d.notef("new: %s, %s%s", name, r, takenFrom(held))
			}
			d.Tools[name] = entry(r, toolsfile.Tool{}, holder)
		}
		d.Comments[name] = append(d.Comments[name], r.comments(d.Tools[name].Route == r.String())...)
	}
	for _, name := range names {
		if route := d.Tools[name].Route; route != "" && d.Comments[name] == nil && before.reached[name] == nil {
			d.notef("gone: %s, %s. Its entry is kept", name, route)
			d.Comments[name] = []string{"CHECK: the description has no such operation"}
		}
	}
}

// entry asks no less of a route's requests than the tool that had them before.
func entry(r *route, own, holder toolsfile.Tool) toolsfile.Tool {
	own.Route, own.Tier = r.String(), max(cmp.Or(own.Tier, httpguard.TierOf(r.method)), holder.Tier)
	own.Scope, own.Labels = union(own.Scope, holder.Scope), union(own.Labels, holder.Labels)
	return own
}

func union[T cmp.Ordered](a, b []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func takenFrom(tool string) string {
	if tool == "" {
		return ""
	}
	return ". Its requests were those of " + tool + ", whose settings it has"
}

// comments has a line for each operation, and the checks if the route is still as drafted.
func (r *route) comments(asDrafted bool) (lines []string) {
	for _, op := range r.operations {
		line := cmp.Or(draft.Summary(op.Summary), op.Name)
		if len(r.operations) > 1 && line != op.Name {
			line = op.Name + ", " + line
		}
		lines = append(lines, line)
	}
	if !asDrafted {
		r.checks = nil
	}
	for _, c := range r.checks {
		lines = append(lines, "CHECK: "+c.text)
	}
	return lines
}

// sumUp has a note for each kind of check, since JSON has no comments.
func (d *drafter) sumUp(routes []*route) {
	for _, kind := range []string{takesMore, takesRest, takesLess, isShared, isForeign} {
		marked := slices.DeleteFunc(slices.Clone(routes), func(r *route) bool {
			return !slices.ContainsFunc(r.checks, func(c check) bool { return c.kind == kind })
		})
		if len(marked) > 0 {
			d.notef("Routes that %s: %d, such as %s. Look for CHECK in the YAML.", kind, len(marked), marked[0])
		}
	}
}
