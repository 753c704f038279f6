package grant

import (
	"errors"
	"strings"
	"testing"
)

func denial(t *testing.T, g Grant, c Call) *Error {
	t.Helper()
	e, denied := errors.AsType[*Error](g.Allows(c))
	if !denied {
		t.Fatalf("%s is allowed", c.Args)
	}
	return e
}

func TestADenialNamesTheValueAndTheRule(t *testing.T) {
	const commands = `command: [git status, git log, head, {run: git push, not: [--force, "+*"]}]`
	for _, c := range []struct{ rule, value, argument, pointer, hint string }{
		{`max: 5`, `7`, "x", "max", `it is 7; the grant says max: 5`},
		{`max: 5`, `null`, "x", "nullable", `send a value`},
		{`one_of: [a, b]`, `"c"`, "x", "one_of", `it is "c"; the grant says one_of: ["a","b"]`},
		{`max_length: 2`, `"abc"`, "x", "max_length", `its length is 3; the grant says max_length: 2`},
		{`path_under: docs`, `"/docs"`, "x", "path_under", `it is "/docs"; send a relative one`},
		{`path_not_match: [a, ".env*"]`, `"/w/.env.local"`, "x", "path_not_match", `it is "/w/.env.local"; a name in it matches ".env*"`},
		{`url_under: "https://a.example"`, `"https://u:p@b.example/x?key=1#y"`, "x", "url_under", `it is "https://b.example/x"; the grant`},
		{`prefix: a`, `"postgres://u:p%w@db/x"`, "x", "prefix", `the grant says prefix`},
		{`prefix: a`, `"postgres://u:p@/x"`, "x", "prefix", `the grant says prefix`},
		{`each: {fields: {a/b: {min: 1}}}`, `[{"a/b":1},{"a/b":0}]`, "x.1.a/b", "each/fields/a~1b/min", `it is 0`},
		{`fields: {a: {}}`, `{}`, "x.a", "fields/a/optional", `the grant requires it`},
		{`fields: {}`, `{"b":1}`, "x.b", "other_fields", `the grant names none`},
		{`fields: {api_key: {equals: a}}`, `{"api_key":"b"}`, "x.api_key", "fields/api_key/equals", `the grant says equals`},
		{commands, `"git status && make test | head"`, "x", "command", `"make" is not listed; the grant says command: ["git log","git status","head",{`},
		{commands, `"git stash pop"`, "x", "command", `"git stash" is not listed; the grant says command: ["git log","git status",{`},
		{commands, `"git push origin +main"`, "x", "command", `the word "+main" is excluded after "git push"`},
		{`command: cat, path_not_match: .env`, `"cat a .env"`, "x", "path_not_match", `it has the word ".env"`},
	} {
		e := denial(t, ceiling(t, withRule(c.rule)), callWith(c.value))
		keyword := c.pointer[strings.LastIndex(c.pointer, "/")+1:]
		if e.Argument != c.argument || e.Keyword != keyword || e.Rule != "/tools/v~1t/args/x/"+c.pointer || !strings.HasPrefix(e.Hint, c.hint) {
			t.Errorf("{%s} on %s: got %#v", c.rule, c.value, e)
		}
	}
}

func TestADenialSpeaksOfTheNearestCases(t *testing.T) {
	g := ceiling(t, withCases)
	e := denial(t, g, Call{Tool: "pay/transfer", Args: []byte(`{"to":"acct-2","amount":9000}`)})
	if e.Rule != "/tools/pay~1transfer/cases/0/args/amount/max" || e.Hint != "it is 9000; the grant says max: 5000, or max: 100" {
		t.Errorf("got %#v", e)
	}
	if e := denial(t, g, Call{Tool: "github/delete_repo"}); e.Field != "tool" || e.Rule != "/tools/github~1delete_*/cases" {
		t.Errorf("got %#v", e)
	}
}

func TestALongListIsCutBetweenItems(t *testing.T) {
	e := denial(t, ceiling(t, withRule("one_of: ["+numbered(1000, "item-%03d")+"]")), callWith(`"a"`))
	if !strings.HasSuffix(e.Hint, `"item-072"] and 927 more`) {
		t.Errorf("got %s", e.Hint)
	}
}

func TestAHintListsTheCalledVerifiersToolsFirst(t *testing.T) {
	g := ceiling(t, "tools: [a/1, a/2, a/3, a/4, a/5, a/6, a/7, a/8, a/9, memory/read, z/1]")
	if hint := denial(t, g, Call{Tool: "memory/write"}).Hint; !strings.HasPrefix(hint, "the grant holds memory/read, ") {
		t.Errorf("hint = %q", hint)
	}
}
