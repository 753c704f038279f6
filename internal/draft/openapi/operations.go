package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	v3 "github.com/pb33f/libopenapi/datamodel/high/v3"

	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/terminal"
)

// An operation is not yet routed, so it lacks its Path.
type operation struct {
	draft.Operation
	method, template string
	// id is the operationId, and base the start of the template that is the server's.
	id, base string
	// server is set if the operation is not on the description's first one.
	server      string
	withSlashes map[string]bool             // by "{name}"
	inPath      map[string]*draft.Parameter // by "{name}"
	// losesTypes says that Bodies leaves out some of the body's media types.
	losesTypes bool
}

// A description is what both drafts read of one.
type description struct {
	source     string
	operations []operation
	notes      []string
	whole      jsontext.Value
}

func load(data []byte, basePath string) (d description, err error) {
	r := reader{basePath: basePath, bases: map[string]bool{}}
	if r.api, d.whole, err = parse(data); err != nil {
		return d, err
	}
	if d.operations = r.operations(); len(d.operations) == 0 {
		return d, errors.New("the description has no operation under paths")
	}
	d.source, d.notes = "an OpenAPI description", r.notes()
	if info := r.api.Info; info != nil && info.Title != "" {
		d.source = fmt.Sprintf("the OpenAPI description %q", terminal.Shorten(info.Title, 80))
	}
	return d, nil
}

// A reader reads operations, and keeps the base paths that it gave them.
type reader struct {
	api *v3.Document
	// basePath, if set, replaces the servers'.
	basePath       string
	bases          map[string]bool
	neverForwarded []string
}

func (r *reader) operations() (all []operation) {
	if r.api.Paths == nil {
		return nil
	}
	for path, item := range r.api.Paths.PathItems.FromOldest() {
		for method, op := range item.GetOperations().FromOldest() {
			if method = strings.ToUpper(method); method == http.MethodTrace || method == http.MethodConnect {
				r.neverForwarded = append(r.neverForwarded, method+" "+path)
				continue
			}
			all = append(all, r.operation(method, path, item, op))
		}
	}
	return all
}

var origin = lazy.Regexp(`^([^/]*:)?//[^/]*`)

// base returns the path of the first server in the first list that has one.
func (r *reader) base(lists ...[]*v3.Server) string {
	path := r.basePath
	if servers := slices.Concat(lists...); path == "" && len(servers) > 0 {
		path = strings.TrimSpace(servers[0].URL)
		for name, variable := range servers[0].Variables.FromOldest() {
			path = strings.ReplaceAll(path, "{"+name+"}", variable.Default)
		}
		first, rest, _ := strings.Cut(origin().ReplaceAllString(path, ""), "/")
		if path = first + "/" + rest; strings.ContainsAny(first, ".:{") { // a host without a scheme, or "./v1"
			path = rest
		}
	}
	path = strings.TrimRight(plainPath(path), "/")
	r.bases[path] = true
	return path
}

// plainPath returns a path as the gateway has it. Some descriptions tell
// operations apart by a query or a fragment.
func plainPath(path string) string {
	path = path[:strings.IndexAny(path+"?", "?#")]
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	return "/" + strings.TrimLeft(path, "/")
}

// pattern is a parameter as gRPC's gateways write it: {name=shelves/*/books/**}.
var pattern = lazy.Regexp(`\{([\w.]+)=([^{}]*)\}`)

// templateOf writes a path's parameters as OpenAPI does, also those that a framework's :id or *rest has left.
func templateOf(path string, parameters []*v3.Parameter) string {
	path = pattern().ReplaceAllStringFunc(plainPath(path), func(found string) string {
		parts := pattern().FindStringSubmatch(found)
		return strings.NewReplacer("**", "{"+parts[1]+"+}", "*", "{"+parts[1]+"}").Replace(parts[2])
	}) + "/"
	for _, p := range parameters {
		if p.In == "path" {
			path = strings.NewReplacer("/:"+p.Name+"/", "/{"+p.Name+"}/", "/*"+p.Name+"/", "/{"+p.Name+"+}/").Replace(path)
		}
	}
	return strings.TrimSuffix(path, "/")
}

// holdsSlashes knows GitHub's and Azure's marks, and that of OpenAPI 3.2.
func holdsSlashes(p *v3.Parameter) bool {
	for name, value := range p.Extensions.FromOldest() {
		if (name == "x-multi-segment" || name == "x-ms-skip-url-encoding") && value.Value == "true" {
			return true
		}
	}
	return p.AllowReserved
}

// otherServer returns the host of an operation that has one of its own.
func (r *reader) otherServer(own []*v3.Server) string {
	if len(own) == 0 || len(r.api.Servers) == 0 || hostOf(own[0]) == hostOf(r.api.Servers[0]) {
		return ""
	}
	return hostOf(own[0])
}

func hostOf(server *v3.Server) string {
	found := origin().FindString(server.URL)
	return found[strings.LastIndexAny(found, "/@")+1:]
}

func (r *reader) operation(method, path string, item *v3.PathItem, op *v3.Operation) operation {
	parameters := slices.Concat(item.Parameters, op.Parameters) // the later replaces the earlier
	o := operation{method: method, id: op.OperationId, inPath: map[string]*draft.Parameter{}, withSlashes: map[string]bool{}}
	o.base, o.server = r.base(op.Servers, item.Servers, r.api.Servers), r.otherServer(slices.Concat(op.Servers, item.Servers))
	o.template = o.base + templateOf(path, parameters)
	o.Name, o.Summary = method+" "+o.template, cmp.Or(op.Summary, op.OperationId)
	for _, p := range parameters {
		if p.In == "path" {
			o.withSlashes["{"+p.Name+"}"] = holdsSlashes(p)
		}
		read := draft.Parameter{
			Name: p.Name, Schema: schemaOf(p.Schema), Required: isSet(p.Required), AllowEmpty: p.AllowEmptyValue, Style: styleOf(p.Style, p.Explode),
		}
		switch {
		case p.In == "path" && p.Style != "" && p.Style != "simple": // its text is more than its value
			o.inPath["{"+p.Name+"}"] = &draft.Parameter{Name: p.Name}
		case p.In == "path":
			o.inPath["{"+p.Name+"}"] = &read
		case p.In == "query":
			o.Query = append(slices.DeleteFunc(o.Query, func(q draft.Parameter) bool { return q.Name == p.Name }), read)
		case p.In == "querystring": // OpenAPI 3.2: the whole query
			o.Query = append(o.Query, draft.Parameter{Name: p.Name, Schema: []byte(`{"type":"object"}`)})
		}
	}
	o.Query = append(o.Query, r.keysInQuery(op)...)
	if body := op.RequestBody; body != nil {
		o.Bodies, o.losesTypes = bodies(body)
		o.BodyRequired = isSet(body.Required)
	}
	return o
}

func isSet(flag *bool) bool { return flag != nil && *flag }

func styleOf(style string, explode *bool) draft.Style {
	switch {
	case style == "deepObject":
		return draft.Deep
	case isSet(explode), explode == nil && cmp.Or(style, "form") == "form":
		return draft.Exploded
	}
	return draft.Joined
}

// keysInQuery returns the API keys that an agent must send itself, since the gateway adds only a header.
func (r *reader) keysInQuery(op *v3.Operation) (keys []draft.Parameter) {
	if r.api.Components == nil || r.api.Components.SecuritySchemes == nil {
		return nil
	}
	requirements := op.Security
	if requirements == nil {
		requirements = r.api.Security
	}
	for _, requirement := range requirements {
		for name := range requirement.Requirements.KeysFromOldest() {
			if scheme := r.api.Components.SecuritySchemes.GetOrZero(name); scheme != nil && scheme.In == "query" {
				keys = append(keys, draft.Parameter{Name: scheme.Name})
			}
		}
	}
	return keys
}

// bodies leaves out a type that the gateway cannot read if there is another,
// since only a body without any limit would admit it.
func bodies(body *v3.RequestBody) (readable []draft.Body, leftOut bool) {
	for mediaType, content := range body.Content.FromOldest() {
		b := draft.Body{Encoding: encodingOf(mediaType, content), Schema: schemaOf(content.Schema), Styles: map[string]draft.Style{}}
		for name, field := range content.Encoding.FromOldest() {
			b.Styles[name] = styleOf(field.Style, field.Explode)
		}
		if b.Encoding == draft.Opaque {
			leftOut = true
		} else {
			readable = append(readable, b)
		}
	}
	if readable == nil {
		return []draft.Body{{Encoding: draft.Opaque}}, false
	}
	return readable, leftOut
}

func encodingOf(mediaType string, content *v3.MediaType) draft.Encoding {
	mediaType, _, _ = strings.Cut(strings.ToLower(mediaType), ";")
	switch mediaType = strings.TrimSpace(mediaType); {
	case mediaType == "application/json", strings.HasSuffix(mediaType, "+json"):
		return draft.JSON
	case mediaType == "*/*" && content.Schema != nil && content.Schema.IsReference(): // as generators write for JSON
		return draft.JSON
	case mediaType == "application/x-www-form-urlencoded":
		return draft.Form
	case mediaType == "text/plain":
		return draft.PlainText
	}
	return draft.Opaque
}

func (r *reader) notes() (notes []string) {
	if delete(r.bases, ""); r.basePath == "" && len(r.bases) > 0 {
		notes = append(notes, fmt.Sprintf("Paths start with the server's %s. If the gateway's --http URL has that already, draft with --base-path /.",
			strings.Join(slices.Sorted(maps.Keys(r.bases)), " or ")))
	}
	if len(r.neverForwarded) > 0 {
		notes = append(notes, "Left out, since the gateway never forwards the method: "+strings.Join(r.neverForwarded, ", ")+".")
	}
	if more := r.api.Extensions; more != nil && more.GetOrZero("x-ms-paths") != nil {
		notes = append(notes, "Left out the operations under x-ms-paths: only those under paths are read.")
	}
	return notes
}
