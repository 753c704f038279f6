package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestApply(t *testing.T) {
	p := mustParse(t, `
rules:
  - {name: trim, when: 'tool == "t/trim"', verdict: modify, set: {to: 'args.to.trim()', tags: '[1, 2.5, {"a": null}]'}, remove: [force]}
  - {name: chain, when: 'tool == "t/trim"', verdict: modify, set: {seen: 'args.to'}}
  - {name: blocked, when: 'has(args.to) && args.to == "x"', verdict: deny}
  - {name: large, when: 'has(args.n) && args.n > 100', verdict: ask, approvals: 2}
  - {name: huge, when: 'has(args.n) && args.n > 1000', verdict: defer}
  - {name: slow, when: 'has(args.l) && args.l.all(a, args.l.all(b, args.l.all(c, c > 0)))', verdict: ask}
  - {name: flag, when: 'tool == "t/flag" && args.flag', verdict: ask}
  - {name: optional, when: 'tool == "t/optional" && args.?body.?n.orValue(0) > 100', verdict: ask}
  - {name: has, when: 'tool == "t/has" && has(args.body.n)', verdict: ask}
`)
	for _, c := range []struct {
		tool, args string
		want       Verdict
		modified   string
	}{
		{"t/x", ``, Allow, ""},
		{"t/x", `{"n":100.0}`, Allow, ""},
		{"t/x", `{"n":100.5}`, Ask, ""},
		{"t/x", `{"n":2000}`, Defer, ""},
		{"t/x", `{"n":2000,"to":"x"}`, Deny, ""},
		{"t/x", `{"n":"101"}`, Deny, ""},
		{"t/x", `{"n":100.00000000000000001}`, Deny, ""}, // a double would read 100
		{"t/x", `{"other":1e999}`, Allow, ""},
		{"t/x", `{"l":[` + strings.Repeat("1,", 500) + `1]}`, Deny, ""}, // over the cost limit
		{"t/optional", `{}`, Allow, ""},
		{"t/optional", `{"body":{}}`, Allow, ""},
		{"t/optional", `{"body":{"n":101}}`, Ask, ""},
		{"t/optional", `{"body":"{\"n\":101}"}`, Deny, ""},
		{"t/optional", `{"body":null}`, Deny, ""},
		{"t/has", `{"body":null}`, Deny, ""},
		{"t/flag", `{"flag":"yes"}`, Deny, ""},
		{"t/trim", `{"to":" y ","Force":true,"k":1.10}`, Modify, `{"k":1.10,"seen":"y","tags":[1,2.5,{"a":null}],"to":"y"}`},
		{"t/trim", `{"to":" x "}`, Deny, `{"seen":"x","tags":[1,2.5,{"a":null}],"to":"x"}`},
	} {
		got := p.Apply(Call{Tool: c.tool, Args: []byte(c.args)})
		if got.Verdict != c.want || string(got.Args) != c.modified {
			t.Errorf("%s %.40s: got %s %s (%s), want %s %s", c.tool, c.args, got.Verdict, got.Args, got.Message, c.want, c.modified)
		}
	}
}

func TestObserveOnlyRecords(t *testing.T) {
	got := mustParse(t, `
rules:
  - {name: a, when: 'true', verdict: deny, observe: true}
  - {name: b, when: 'true', verdict: modify, set: {x: '1'}, observe: true}
  - {name: c, when: 'args.missing == 1', verdict: ask, observe: true}
`).Apply(Call{})
	if got.Verdict != Allow || got.Args != nil || !slices.Equal(got.Observed, []string{"a:deny", "b:modify", "c:deny"}) {
		t.Errorf("%+v", got)
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		``:                             "empty",
		`version: 1`:                   "rules is missing",
		`{version: 2, rules: []}`:      "version 2",
		`{leads: [“lead”], rules: []}`: "plain quotes",
		`{leads: [Lead], rules: []}`:   "no lead can be named",
		`rule: []`:                     `unknown key "rule"`,
		`{leads: lead, rules: []}`:     "expected a list",
		`rules: [{name: a, when: 'true', verdict: allow}]`:             "never grants",
		`rules: [{name: a, when: 'tol == "x"', verdict: deny}]`:        "undeclared reference to 'tol'",
		`rules: [{name: a, when: 'tool', verdict: deny}]`:              "true or false",
		`rules: [{name: a, when: 'tool.matches("(")', verdict: deny}]`: "matches",
		`rules: [{name: a, when: 'true', verdict: modify}]`:            "set and remove",
		`rules: [{name: a, verdict: deny}]`:                            "when is missing",
		`rules: [{when: 'true', verdict: deny}]`:                       "needs a name",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheExampleFilePassesItsTests(t *testing.T) {
	w, err := Load("../../../examples/policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	p := w.Current()
	for _, e := range p.Examples {
		if _, err := p.Try(e); err != nil {
			t.Errorf("%s: %v", e.Title, err)
		}
	}
	wrong := p.Examples[0]
	if wrong.Expect = Defer; func() error { _, err := p.Try(wrong); return err }() == nil {
		t.Error("a wrong expectation passes")
	}
}

// A call that needs only scopes has arguments that no grant has checked.
func TestArgumentsThatAreNoObjectFailOnlyTheRulesThatUseThem(t *testing.T) {
	for rule, want := range map[string]Verdict{
		`when: 'has(args.x)', verdict: ask`:                 Deny,
		`when: 'true', verdict: modify, set: {x: '1'}`:      Deny,
		`when: 'true', verdict: modify, remove: [x]`:        Deny,
		`when: 'true', verdict: ask`:                        Ask,
		`when: 'has(args.x)', verdict: deny, observe: true`: Allow,
	} {
		p := mustParse(t, "rules: [{name: a, "+rule+"}]")
		for _, args := range []string{`null`, `[1]`, `{"x":1,"x":2}`} {
			if got := p.Apply(Call{Args: []byte(args)}); got.Verdict != want {
				t.Errorf("%s on %s: %+v", rule, args, got)
			}
		}
	}
}

func TestEachRuleThatAsksHasItsOwnApprovers(t *testing.T) {
	p := mustParse(t, `
rules:
  - {name: trim, when: 'true', verdict: modify, remove: [x]}
  - {name: any, when: 'true', verdict: ask}
  - {name: money, when: 'true', verdict: ask, approvals: 2, approvers: [subject, group:finance], message: large}
  - {name: trial, when: 'true', verdict: ask, approvers: group:legal, observe: true}
tests:
  - {expect: ask, approvers: [subject, operators, group:finance]}
  - {expect: ask, approvers: subject}
`)
	out, err := p.Try(p.Examples[0])
	want := `[{1 operators policy rule "any": no reason given} {2 group:finance, subject policy rule "money": large}]`
	if got := fmt.Sprint(out.Asks); err != nil || got != want {
		t.Errorf("%s, %v", got, err)
	}
	if _, err := p.Try(p.Examples[1]); err == nil {
		t.Error("a test with other approvers passed")
	}
	for rule, want := range map[string]string{
		`verdict: deny, approvers: subject`:     "goes with the verdict ask",
		`verdict: ask, approvers: []`:           "names nobody",
		`verdict: ask, approvers: `:             "names nobody",
		`verdict: ask, approvers: [Subject]`:    "did you mean subject?",
		`verdict: ask, approvers: [group: ops]`: "no space after the colon",
	} {
		if _, err := Parse([]byte("rules: [{name: a, when: 'true', " + rule + "}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", rule, err)
		}
	}
}

func TestRulesSeeAttributes(t *testing.T) {
	p := mustParse(t, `
rules:
  - {name: plain, when: 'tool == "t/plain" && attributes.score < 9.5', verdict: ask}
  - {name: optional, when: 'tool == "t/optional" && attributes.?score.orValue(0) < 9.5', verdict: ask}
tests:
  - {tool: t/plain, attributes: {score: 10}, expect: allow}
  - {tool: t/plain, attributes: {score: 9.25}, expect: ask}
  - {tool: t/plain, attributes: {score: "10"}, expect: deny}
  - {tool: t/plain, args: {score: 10}, expect: deny}
  - {tool: t/optional, expect: ask}
`)
	for i, example := range p.Examples {
		if _, err := p.Try(example); err != nil {
			t.Errorf("test %d: %v", i+1, err)
		}
	}
}
