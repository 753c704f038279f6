package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/gateway/httpguard"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
)

// Read returns the tools of a gateway with this tools file, in front of the API
// that a description describes. basePath, if set, replaces the servers' own.
func Read(description []byte, basePath string, file toolsfile.File) (draft.Catalog, error) {
	api, err := load(description, basePath)
	if err != nil {
		return draft.Catalog{}, err
	}
	routes := newRouter(file)
	c := draft.Catalog{Source: api.source, Notes: append(api.notes, routes.routeAll(api.operations)...), Document: api.whole}
	for _, name := range routes.order {
		stated := file.Tools[name]
		if stated.Public {
			c.Notes = append(c.Notes, fmt.Sprintf("Left out %s: its route is public, so it needs no grant.", name))
			continue
		}
		method, _, _ := strings.Cut(cmp.Or(stated.Route, name), " ")
		c.Tools = append(c.Tools, draft.Listing{
			Name: name, Description: stated.Route, Tier: cmp.Or(stated.Tier, httpguard.TierOf(method)), Scope: stated.Scope, Operations: routes.reached[name],
		})
	}
	return c, nil
}

// A router finds the tool for each operation with the gateway's own matching,
// to which a template's "{id}" is a segment like any other.
type router struct {
	file    toolsfile.File
	reached map[string][]draft.Operation // by tool
	order   []string
	routed  map[string]string // the tool of each operation
}

func newRouter(file toolsfile.File) *router {
	return &router{file: file, reached: map[string][]draft.Operation{}, routed: map[string]string{}}
}

func (r *router) routeAll(operations []operation) (notes []string) {
	for _, op := range operations {
		r.route(op, op.template)
	}
	// A route may fix what a template leaves open, as /repos/acme/{repo} does.
	for _, name := range slices.Sorted(maps.Keys(r.file.Tools)) {
		method, path, isRoute := strings.Cut(r.file.Tools[name].Route, " ")
		if !isRoute || r.reached[name] != nil || r.file.Tools[name].Public {
			continue
		}
		for _, op := range operations {
			if op.method != method {
				continue
			}
			narrowed := fillIn(op.template, path)
			if tool, _, _ := r.file.Match(method, narrowed); tool == name {
				r.route(op, narrowed)
			}
		}
		if r.reached[name] == nil {
			notes = append(notes, fmt.Sprintf("Left out %s: no operation fits its route, %s %s.", name, method, path))
		}
	}
	if unrouted := slices.DeleteFunc(slices.Clone(operations), func(op operation) bool { return r.routed[op.Name] != "" }); len(unrouted) > 0 {
		notes = append(notes, fmt.Sprintf("Left out %d of %d operations, such as %s: the tools file has no route for them.", len(unrouted), len(operations), unrouted[0].Name))
	}
	if i := slices.IndexFunc(operations, func(op operation) bool { return op.losesTypes && r.routed[op.Name] != "" }); i >= 0 {
		notes = append(notes, fmt.Sprintf("Where an operation takes JSON, a form or text, as %s does, its other types of body, such as XML, are refused.", operations[i].Name))
	}
	return notes
}

func (r *router) route(op operation, template string) {
	name, arguments, err := r.file.Match(op.method, template)
	if stated, listed := r.file.Tools[op.method]; name == "" && err == nil && (!r.file.HasRoutes() || listed && stated.Route == "") {
		name, arguments = op.method, []toolsfile.Parameter{{Name: "path", Value: template}}
	}
	if name == "" {
		return
	}
	for _, argument := range arguments {
		op.Path = append(op.Path, draft.PathArgument{Name: argument.Name, Template: argument.Value, Whole: op.inPath[argument.Value]})
	}
	if r.reached[name] == nil {
		r.order = append(r.order, name)
	}
	r.reached[name], r.routed[op.Name] = append(r.reached[name], op.Operation), cmp.Or(r.routed[op.Name], name)
}

// fillIn gives a template's parameters the text that a route has in their place.
func fillIn(template, route string) string {
	segments, fixed := strings.Split(template, "/"), strings.Split(route, "/")
	for i := range min(len(segments), len(fixed)) {
		if strings.Contains(segments[i], "{") && !strings.Contains(fixed[i], "{") {
			segments[i] = fixed[i]
		}
	}
	return strings.Join(segments, "/")
}
