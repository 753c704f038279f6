package httpguard

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/intake"
	"github.com/mandat/mandat/verify"
)

const (
	maxPathBytes = 4 << 10
	// maxShownBytes fits a request for approval even if every byte is escaped.
	maxShownBytes = 32 << 10
)

// Frameworks let these replace the method or the path that was checked.
var overrideHeaders = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Method",
	"X-Original-Url", "X-Original-Uri", "X-Rewrite-Url", "Destination",
}

var escape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// request is what was checked, in the form in which it is forwarded.
type request struct {
	unsent      readers
	path        string // decoded, below the audience
	query       string // encoded
	contentType string
	body        []byte
}

// describe turns a request into a call, and keeps what is to be forwarded.
func (g *gateway) describe(r *http.Request, body *intake.Body, sender verify.Sender, out *request) (call verify.Call, err error) {
	if err := checkMethod(r); err != nil {
		return call, err
	}
	if out.path, err = g.path(r); err != nil {
		return call, err
	}
	name, parameters, err := g.route(r.Method, out.path)
	if err != nil {
		return call, err
	}
	query, err := out.readQuery(r)
	if err != nil {
		return call, err
	}
	tool := g.Tools.Tools[name]
	call = verify.Call{Tool: name, Tier: cmp.Or(tool.Tier, TierOf(r.Method)), Scope: tool.Scope, Labels: tool.Labels}
	if tool.Route != "" { // an approval holds for one route
		call.Definition = dpop.Hash([]byte(tool.Route))
	}
	if intake.IsLong(r) {
		// Only a refused argument could turn out otherwise with the body.
		if refusal, ok := errors.AsType[*verify.Error](sender.Screen(call)); ok && refusal.Reason != verify.ReasonArgument {
			return call, refusal
		}
	}
	call.Args, call.Unchecked, err = out.readBody(r, body, openArguments(parameters, query.json()))
	return call, err
}

// path returns a request's decoded path below the audience.
func (g *gateway) path(r *http.Request) (string, error) {
	return decodePath(strings.TrimPrefix(g.public.Public(r), g.public.String()))
}

func (r *request) readQuery(from *http.Request) (fields, error) {
	query, err := parseFields(from.URL.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the query %w", err)
	}
	r.query = query.encode()
	return query, nil
}

// describeBody is what an approver is told of a body that no grant can judge.
func (r *request) describeBody() string {
	if len(r.body) <= maxShownBytes && utf8.Valid(r.body) {
		return fmt.Sprintf("Content-Type: %s\n\n%s", r.contentType, r.body)
	}
	return fmt.Sprintf("Content-Type: %s\nnot shown: %d bytes with the SHA-256 %x", r.contentType, len(r.body), sha256.Sum256(r.body))
}

// route names the tool. Once the file has routes, a method is a tool only if it
// is listed, since a grant of VERIFIER/* would otherwise reach every path.
func (g *gateway) route(method, path string) (string, []toolsfile.Parameter, error) {
	name, parameters, err := g.Tools.Match(method, path)
	if name != "" || err != nil {
		return name, parameters, err
	}
	if tool, listed := g.Tools.Tools[method]; g.Tools.HasRoutes() && (!listed || tool.Route != "") {
		return "", nil, &verify.Error{
			Reason: verify.ReasonTool, Message: "no tool has this method and path",
			Hint: "the gateway's tools file lists the routes",
		}
	}
	return method, []toolsfile.Parameter{{Name: "path", Value: path}}, nil
}

// TierOf returns the tier of a method for which the tools file states none.
func TierOf(method string) grant.Tier {
	switch method {
	case http.MethodGet, http.MethodHead:
		return grant.Read
	case http.MethodDelete:
		return grant.Critical
	}
	return grant.Write
}

func isMethod(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r < 'A' || r > 'Z' })
}

func checkMethod(r *http.Request) error {
	// TRACE would echo the upstream's secret, and CONNECT open a tunnel.
	if !isMethod(r.Method) || r.Method == http.MethodTrace || r.Method == "TRACK" || r.Method == http.MethodConnect {
		return &verify.Error{Reason: verify.ReasonTool, Message: fmt.Sprintf("the method %.20q is never forwarded", r.Method)}
	}
	for name := range r.Header {
		if slices.Contains(overrideHeaders, http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) {
			return fmt.Errorf("the header %s could change the method or the path", name)
		}
	}
	return nil
}

// decodePath returns a path that every server splits in the same way.
func decodePath(escaped string) (string, error) {
	escaped = cmp.Or(escaped, "/")
	path, err := url.PathUnescape(escaped)
	switch {
	case len(escaped) > maxPathBytes:
		return "", fmt.Errorf("the path is over %d bytes", maxPathBytes)
	case err != nil || path[0] != '/' || !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl):
		return "", errors.New("the path is not plain UTF-8 text")
	case strings.Count(path, "/") != strings.Count(escaped, "/"):
		return "", errors.New("the path has an encoded slash")
	case strings.ContainsAny(path, `\;`) || strings.Contains(path, "//"):
		return "", errors.New("the path has a backslash, a semicolon or an empty segment")
	case strings.Contains(path, "%") && escape.MatchString(path):
		return "", errors.New("the path is encoded twice")
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment != "" && strings.Trim(segment, ". ") == "" {
			return "", errors.New("the path has a dot segment")
		}
	}
	return path, nil
}

// openArguments returns a call's JSON object up to where its body goes.
func openArguments(parameters []toolsfile.Parameter, query jsontext.Value) []byte {
	args := append(make([]byte, 0, 128+len(query)), '{')
	for _, p := range parameters {
		args = appendString(appendName(args, p.Name), p.Value)
	}
	if query != nil {
		args = append(appendName(args, "query"), query...)
	}
	return args
}

func appendName(object []byte, name string) []byte {
	if len(object) > 1 {
		object = append(object, ',')
	}
	return append(appendString(object, name), ':')
}

// appendString takes valid UTF-8.
func appendString[T string | []byte](to []byte, text T) []byte {
	to, _ = jsontext.AppendQuote(to, text)
	return to
}
