package wording

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
)

func ceiling(t *testing.T, text string) grant.Grant {
	t.Helper()
	request, err := grant.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	g, err := request.Ceiling()
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestAnArgumentInWords(t *testing.T) {
	for keywords, want := range map[string]string{
		``:             `any value`,
		`absent: true`: `must not be sent`,
		`min: 1, max: 9007199254740993, nullable: true, optional: true`: `at least 1; at most 9007199254740993; may be null; may be left out`,
		`nullable: false`:                 `any value; never null`,
		`one_of: [a, "b or c", 5]`:        `only "a", "b or c" or 5`,
		`equals: [1, 2]`:                  `exactly [1,2]`,
		`path_under: [/srv, 'D:\x', src]`: `a path under "/srv", a path under "D:\\x" or a relative path under "src"`,
		`path_under: .`:                   `any relative path`,
		`command: [ls, {run: git push, not: [-f, "+*"]}, {run: psql, stdin: true}]`: `commands that start with "ls", ` +
			`"git push" (never with "-f" or "+*") or "psql" (may be given a here-document)`,
		`each: {fields: {"a: b": {max: 1}}, other_fields: allow}`: `a list (each item: an object with ("a: b": at most 1), any other fields)`,
	} {
		held, _ := Tools(ceiling(t, "tools: {v/t: {args: {x: {"+keywords+"}}}}"))
		if got := held[0].Always; !slices.Equal(got, []string{"x: " + want, "no other arguments"}) {
			t.Errorf("%s: %s", keywords, got)
		}
	}
}

func TestEveryKeywordOfTheSchemaHasWords(t *testing.T) {
	var schema struct {
		Defs map[string]struct {
			Properties map[string]any `json:"properties"`
		} `json:"definitions"`
	}
	text, err := os.ReadFile("../../../docs/grant.schema.json")
	if err != nil || json.Unmarshal(text, &schema) != nil {
		t.Fatal("cannot read the schema", err)
	}
	checked := 0
	for _, def := range schema.Defs {
		if def.Properties["path_under"] == nil {
			continue
		}
		for keyword := range maps.Keys(def.Properties) {
			if checked++; strings.Contains(rule(map[string]string{keyword: "7"}), keyword+" 7") {
				t.Errorf("%s has no words", keyword)
			}
		}
	}
	if checked < len(plain) {
		t.Errorf("found only %d keywords", checked)
	}
}

func TestToolsAreGroupedAndExcludedOnesSetApart(t *testing.T) {
	held, excluded := Tools(ceiling(t, `tools:
  v/*: {}
  v/a: {}
  v/drop: {cases: []}
  v/pay*: {cases: []}
  v/pay: {cost: {usd: n}, cases: [{args: {n: {max: 1}}}, {approvals: 2}, {confirm: true}]}`))
	const want = `[{["v/*" "v/a"] {[] []}} {["v/pay"] {["a charge of n to the budget usd"] [["n: at most 1" "no other arguments"] ["any arguments" "2 approvals"] ` +
		`["any arguments" "confirmation by the person at the host, or else 1 approval"]]}}] ["v/drop" "v/pay* (but for those listed)"]`
	if got := fmt.Sprintf("%q %q", held, excluded); got != want {
		t.Errorf("got %s", got)
	}
}

func TestApproversInWords(t *testing.T) {
	held, _ := Tools(ceiling(t, "tools: {v/t: {confirm: true, approvers: [subject, group:ops], cases: [{approvals: 2}]}}"))
	const who = ` by the group "ops" or the agent's user`
	if got := held[0]; !slices.Equal(got.Always, []string{"1 approval" + who}) || !slices.Contains(got.Cases[0], "2 approvals"+who) {
		t.Errorf("%q", got)
	}
}
