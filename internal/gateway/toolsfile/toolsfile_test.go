package toolsfile

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/verify"
)

const sample = `version: 1
tools:
  file:
    route: GET /files/{path...}
  get_user:
    route: GET /users/{id}
  get_admin:
    route: GET /users/admin
    tier: critical
    scope: [users:admin]
    labels: [sensitive_data]
`

func TestSpellingsAgree(t *testing.T) {
	want := Tool{Route: "GET /users/admin", Tier: grant.Critical, Scope: []string{"users:admin"}, Labels: []verify.Label{"sensitive_data"}}
	for _, text := range []string{
		sample,
		"\ufeff" + strings.ReplaceAll(sample, "\n", "  \r\n"),
		"---\n" + sample + "---\n",
		"\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
		`{"tools": {"get_admin": {"route": "GET  /users/admin", "tier": "critical", "scope": "users:admin", "labels": ["sensitive_data"]}}}`,
	} {
		if file, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(file.Tools["get_admin"], want) {
			t.Errorf("%q: got %+v, %v", text, file.Tools["get_admin"], err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const head = "version: 1\ntools:\n  a:\n    "
	for text, want := range map[string]string{
		"":                                  "empty",
		"- a":                               "expected a mapping",
		"version: 2\nnew: 1":                "reads version 1",
		"version: 1":                        `no "tools"`,
		"version: 1\ntools:":                "line 2: expected a mapping",
		"version: 1\ntools: {a*: {}}":       "one exact name",
		"tools: {'a ': {}}":                 "one exact name",
		"reads: {escaped_slash: kept}":      "line 1: escaped_slash must be text or separator",
		"reads: {slash: text}":              `unknown key "slash"`,
		sample + "---\n" + sample:           "second YAML document",
		head + "teir: read":                 `line 4: unknown key "teir"`,
		"version: 1\ntools: {“a”: {}}":      "line 2: use plain quotes",
		"---\n":                             "expected a mapping",
		head + "tier:":                      "line 4: the tier",
		head + "tier: read\n    tier: read": "line 5: the key \"tier\" is repeated",
		head + "scope: a b":                 "not a scope",
		head + "scope: a,b":                 "[a, b]",
		head + "labels: [secret]":           "not a label",
		head + "definition: abc":            "sha256:",
		head + "route: get /a":              "capitals",
		head + "route: GET /a/:id":          "{name}",
		head + "route: GET /{body}":         "taken",
		head + "route: GET /{p...}/x":       "must end",
		head + "public: true":               "needs a route",
		head + "public: no":                 "true or false",
		head + "public: true\n    route: GET /a/{x...}":            "exact path",
		head + "public: true\n    route: GET /a\n    scope: admin": "line 3: a is public, so nothing would check",
		head + "route: GET /a/{x}\n  b:\n    route: GET /A/{y}":    "line 6: b has the same route as a",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestReadsAndNamesWithSpaces(t *testing.T) {
	file, err := Parse([]byte("reads: {escaped_slash: text, body: json}\ntools: {Create Issue: {tier: write}}"))
	if err != nil || file.Reads != (Reads{EscapedSlash: "text", Body: "json"}) || file.Tools["Create Issue"].Tier != grant.Write {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestMatch(t *testing.T) {
	file, err := Parse([]byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"/users/7":      "get_user [{id 7}] false",
		"/users/admin":  "get_admin [] false",
		"/users/ADMIN":  " [] true",
		"/users/admın":  " [] true",
		"/users/admin/": " [] true",
		"/users/":       " [] false",
		"/users/7/x":    " [] false",
		"/files/a/b":    "file [{path /a/b}] false",
		"/files/":       "file [{path /}] false",
		"/files":        " [] true",
	} {
		tool, parameters, err := file.Match("GET", path)
		if got := fmt.Sprintf("%s %v %t", tool, parameters, err != nil); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample, "/users/7")
	f.Add("version: 1\ntools: &t {a: *t}", "/")
	f.Fuzz(func(t *testing.T, text, path string) {
		file, _ := Parse([]byte(text))
		if tool, _, _ := file.Match("GET", path); tool != "" && !strings.HasPrefix(file.Tools[tool].Route, "GET /") {
			t.Fatalf("%q matched %+v", path, file.Tools[tool])
		}
	})
}
