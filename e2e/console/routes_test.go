package console

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
	"github.com/mandat/mandat/issuer"
)

// args has a request's parameters. A name in braces is part of a page's path. In JSON a name
// is a path, in which [] is a list of one, and a final # marks a value that is not a string.
type args map[string]string

// route is one way into the authority.
type route struct {
	name   string
	params []string
	// modes are the arguments that choose what the route does. Each is walked. "own THING" is the walker's.
	modes   []args
	changes bool
	send    func(caller, args) string
}

// caller is a person's browser and command line, and what is theirs.
type caller struct {
	browser *visitor
	key     *client.Client
	things  args
}

// operation gives the parameters of a route of the API. changes is set unless it only reads.
func operation[In, Out any](r api.Route[In, Out], changes bool, modes ...args) route {
	return route{"POST " + r.Path, members(reflect.TypeFor[In](), ""), modes, changes, func(by caller, a args) string {
		var body any = map[string]any{}
		for name, value := range a {
			if path, raw := strings.CutSuffix(name, "#"); !raw {
				body = put(body, strings.Split(path, "."), value)
			} else if jsontext.Value(value).IsValid() {
				body = put(body, strings.Split(path, "."), jsontext.Value(value))
			}
		}
		return by.call(r.Path, "application/json", must(json.Marshal(body, json.Deterministic(true))))
	}}
}

// oauthForm is a route that takes a form, and knows only agents, verifiers and providers.
func oauthForm(path string, modes ...args) route {
	names := []string{"token", "refresh_token", "subject_token", "actor_token", "logout_token", "code", "resource"}
	return route{"POST " + path, names, modes, true, func(by caller, a args) string {
		return by.call(path, "application/x-www-form-urlencoded", []byte(a.form().Encode()))
	}}
}

// operations must have each of the router's POSTs.
func operations() []route {
	const reads, changes = false, true
	return []route{
		operation(api.Delegations, reads, args{"ended#": "true"}), operation(api.Inspect, reads), operation(api.Budgets, reads),
		operation(api.WhoCan, reads, args{"tool": "pay/move"}),
		operation(api.Halted, reads), operation(api.Parties, reads, args{"kind": "lead"}, args{"kind": "person"}), operation(api.Keys, reads),
		operation(event.List, reads), operation(event.Explain, reads), operation(event.Export, reads),
		operation(event.Receipt, reads), operation(event.Checkpoint, reads), operation(event.Health, reads),
		operation(api.Approvals, reads, args{}, args{"ended#": "true"}), operation(api.SignIn, reads),
		operation(api.Revoke, reads, args{"dry_run#": "true"}, args{"dry_run#": "true", "all#": "true"}),
		operation(api.Revoke, changes, args{}, args{"all#": "true"}), operation(api.Resume, changes, args{}, args{"all#": "true"}),
		operation(api.Answer, changes, args{}, args{"approve#": "true", "always.seconds#": "60"}, args{"id": "own plan", "calls.[].id": "none"}),
		operation(api.Withdraw, changes), operation(api.Passkeys, reads), operation(api.RemovePasskey, changes),
		operation(api.Enrol, changes), operation(api.Apply, changes, args{"dry_run#": "true"}), operation(api.Rekey, changes),
		operation(api.Remove, changes, args{"kind": "lead"}), operation(api.Rotate, changes), operation(api.OperatorLogin, changes),
		operation(api.Durable, changes), operation(api.Supervise, changes), operation(api.Onward, changes), operation(api.HandOut, changes),
		operation(api.LiveAccounts, changes), operation(api.RequestPlan, changes), operation(api.FetchGrant, reads), operation(api.Usable, reads),
		operation(api.Watch, reads), operation(api.AwaitApproval, reads), operation(api.Sync, changes), operation(event.Ship, changes),
		operation(api.Leave, changes), operation(api.OperatorLogout, changes),
		operation(api.Route[api.Evaluation, api.None]{Path: api.EvaluationPath}, changes),
		operation(api.Route[api.Evaluation, api.None]{Path: api.QuestionPath}, changes),
		oauthForm(api.TokenPath, args{"grant_type": "refresh_token"}), oauthForm(api.IntrospectPath), oauthForm(api.RevocationPath),
		oauthForm(api.RegisterPath), oauthForm("/v1/signals"),
	}
}

// pageModes has the modes of those pages that have any.
func pageModes() map[string][]args {
	stops := []args{{}, {"kind": "subject"}, {"kind": "all"}}
	return map[string][]args{
		"GET /console":                  {{"show": "all"}},
		"GET /console/who-can":          {{"tool": "pay/move"}},
		"GET /console/delegations/{id}": {{"{id}": "own root"}},
		"GET /console/stop":             stops,
		"POST /console/stop":            stops,
		"POST /console/resume":          stops,
		"POST /console/approvals/{id}":  {{"answer": "approve"}, {"answer": "deny"}, {"answer": "always", "seconds": "3600"}},
	}
}

var wildcard = regexp.MustCompile(`\{\w+}`)

// allRoutes asks the two routers, so that a new route is either walked or fails the test.
func allRoutes(t *testing.T, c *company) (routes []route) {
	config := c.config
	config.DataDir, config.Postgres = t.TempDir(), ""
	server := must(issuer.Open(t.Context(), config))
	defer server.Close()
	inner := reflect.ValueOf(server).Elem()
	patterns, known, modes := patternsIn(inner.FieldByName("console").Elem().FieldByName("mux").Elem().FieldByName("tree")), operations(), pageModes()
	for _, r := range (*echo.Echo)(inner.FieldByName("handler").Elem().UnsafePointer()).Routes() {
		name := r.Method + " " + r.Path
		switch at := len(routes); {
		case strings.HasPrefix(r.Path, api.ConsolePath), strings.HasPrefix(r.Path, "/sign-in"), slices.Contains(patterns, name): // the console's own
		case r.Path == "/metrics": // the company's totals, which are for anybody or nobody
		case r.Method == http.MethodGet:
			patterns = append(patterns, name)
		default:
			routes = append(routes, slices.DeleteFunc(slices.Clone(known), func(k route) bool { return k.name != name })...)
			if len(routes) == at {
				t.Errorf("%s is not walked: add it to operations", name)
			}
		}
	}
	fields := pageFields()
	for _, pattern := range patterns {
		if pattern == "/" {
			pattern = "GET /console/{other}"
		}
		method, path, _ := strings.Cut(strings.TrimSuffix(pattern, "{$}"), " ")
		params := append(wildcard.FindAllString(path, -1), fields...)
		routes = append(routes, route{pattern, params, modes[pattern], method != http.MethodGet, func(by caller, a args) string {
			return by.visit(method, path, a)
		}})
		delete(modes, pattern)
	}
	if len(modes) > 0 {
		t.Fatalf("the console's router lacks %v", slices.Collect(maps.Keys(modes)))
	}
	return routes
}

// patternsIn reads a ServeMux's tree, which has no method that lists them.
func patternsIn(v reflect.Value) (patterns []string) {
	switch v.Kind() {
	case reflect.Pointer:
		return patternsIn(v.Elem())
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			patterns = append(patterns, patternsIn(item)...)
		}
	case reflect.Struct:
		if v.Type().Name() == "pattern" {
			return []string{v.FieldByName("str").String()}
		}
		for i := range v.NumField() {
			patterns = append(patterns, patternsIn(v.Field(i))...)
		}
	}
	return patterns
}

// pageFields returns every name that the console's source reads from a request, or puts in a form.
func pageFields() (names []string) {
	source, named := os.DirFS("../../internal/server/console"), regexp.MustCompile(`(?:field\(|Form\[|Form\.\w+\(|<(?:input|select|textarea|button)\b[^>]* name=)"([\w-]+)"`)
	for _, file := range slices.Concat(must(fs.Glob(source, "*.go")), must(fs.Glob(source, "pages/*.html")), must(fs.Glob(source, "pages/*/*.html"))) {
		for _, match := range named.FindAllSubmatch(must(fs.ReadFile(source, file)), -1) {
			names = append(names, string(match[1]))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "token" })
}

// members returns the names of the texts and numbers in a type's JSON.
func members(t reflect.Type, path string) (names []string) {
	switch name := strings.TrimPrefix(path, "."); {
	case t.Kind() == reflect.Pointer:
		return members(t.Elem(), path)
	case t.Kind() == reflect.Bool, t.Kind() == reflect.Map, t.Name() == "Time":
	case t.Kind() == reflect.String, t.Name() == "DID", t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return []string{name}
	case t.Kind() == reflect.Slice:
		return members(t.Elem(), path+".[]")
	case t.Kind() == reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag != "" && tag != "-" {
				names = append(names, members(field.Type, path+"."+tag)...)
			}
		}
	default:
		return []string{name + "#"}
	}
	return names
}

func put(into any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if list, _ := into.([]any); path[0] == "[]" {
		return []any{put(append(list, nil)[0], path[1:], value)}
	}
	object, _ := into.(map[string]any)
	if object == nil {
		object = map[string]any{}
	}
	object[path[0]] = put(object[path[0]], path[1:], value)
	return object
}

func (a args) form() url.Values {
	form := url.Values{}
	for name, value := range a {
		if name[0] != '{' {
			form.Set(name, value)
		}
	}
	return form
}

func (by caller) call(path, contentType string, body []byte) string {
	var reply api.Verbatim
	err := by.key.Do(by.browser.t.Context(), client.Request{Path: path, ContentType: contentType, Body: body}, &reply)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return fmt.Sprintf("%d %s", refusal.Status, must(json.Marshal(refusal)))
	}
	return fmt.Sprintf("200 %s", must(reply, err))
}

// visit follows the console's own redirects. It has a jar of its own, for the line that says what happened.
func (by caller) visit(method, path string, a args) string {
	path = wildcard.ReplaceAllStringFunc(path, func(name string) string {
		if value, given := a[name]; given {
			return url.PathEscape(value)
		}
		return "none"
	})
	v, base := *by.browser, must(url.Parse(by.browser.base))
	v.Client = &http.Client{Jar: must(cookiejar.New(nil)), Transport: client.Transport, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if !strings.HasPrefix(r.URL.String(), v.base) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	v.Jar.SetCookies(base, by.browser.Jar.Cookies(base))
	var got reply
	if method == http.MethodGet {
		got = v.open(strings.TrimSuffix(v.base, api.ConsolePath) + path + "?" + a.form().Encode())
	} else {
		var fields []string
		for name, values := range a.form() {
			fields = append(fields, name, values[0])
		}
		got = v.post(strings.TrimPrefix(path, api.ConsolePath), fields...)
	}
	return fmt.Sprintf("%d %s %s", got.StatusCode, got.Header.Get("Location"), got.html)
}
