package draft

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/mandat/mandat/grant"
)

func draftOfTools(t *testing.T, highest grant.Tier, tools ...Listing) (string, grant.Grant) {
	t.Helper()
	d, err := FromSchemas("v", Catalog{Source: "a test", Tools: tools}, highest)
	if err != nil {
		t.Fatal(err)
	}
	text, err := d.YAML()
	if err != nil {
		t.Fatal(err)
	}
	g, _ := Ceiling(text)
	if warnings := g.Warnings(); len(warnings) > 0 {
		t.Errorf("%v in\n%s", warnings, text)
	}
	return string(text), g
}

func toolTaking(name, schemaOfX string) Listing {
	return Listing{Name: name, Tier: grant.Read, Schema: []byte(`{"type":"object","required":["x"],"properties":{"x":` + schemaOfX + `},
		"$defs":{"a/b c":{"type":"integer","maximum":5},
		"tree":{"type":"object","properties":{"n":{"$ref":"#/$defs/a~1b%20c"},"kids":{"type":"array","items":{"$ref":"#/$defs/tree"}}}}}}`)}
}

func TestSchemasGiveLimits(t *testing.T) {
	for _, c := range []struct{ schema, allowed, refused string }{
		{`{"type":"integer","minimum":1,"maximum":200}`, `1 200`, `0 201 null "5"`},
		{`{"type":["number","null"],"exclusiveMaximum":1e2}`, `null 99.9`, `101`},
		{`{"anyOf":[{"type":"integer","maximum":5},{"type":"null"}]}`, `null 5`, `6`},
		{`{"type":"string","enum":["a",1.0],"nullable":true}`, `null "a" "1.0"`, `"b" 1`},
		{`{"enum":["a",2,true,null]}`, `"a" 2.0 true null`, `false "2"`},
		{`{"oneOf":[{"const":"a"},{"const":"b"},{"type":"boolean"}]}`, `"a" "b" false`, `"c" null`},
		{`{"anyOf":[{"const":"a"},{"type":"string","maxLength":3}]}`, `"a" "b"`, ``},
		{`{"maximum":5}`, `"text" null [9]`, ``},
		{`{"type":"number","maximum":1.7976931348623157e308,"minimum":-1e999999999}`, `1e50`, ``},
		{`{"type":["string","array"],"maxLength":1}`, `"a" [1,2]`, ``},
		{`{"type":"array","maxItems":2,"items":{"type":"string","maxLength":1}}`, `[] ["a","é"]`, `["ab"] ["a","b","c"]`},
		{`{"type":"array","prefixItems":[{"type":"string"}],"items":{"const":1}}`, `["a",1]`, ``},
		{`{"$ref":"#/$defs/tree"}`, `{} {"n":5,"kids":[{"kids":[{"n":1}]}]}`, `{"n":6} {"other":1}`},
		{`{"$ref":"#"}`, `{"x":{"x":1}}`, ``},
		{`{"$ref":"other.json"}`, `1 {"a":1}`, ``},
		{`{"allOf":[{"$ref":"#/$defs/tree"},{"properties":{"m":{},"n":{"minimum":2}},"required":["m"]}]}`, `{"m":1,"n":2}`, `{"n":2} {"m":1,"n":1} {"m":1,"o":1}`},
		{`{"oneOf":[{"type":"object","properties":{"k":{"const":1},"a":{"const":1}},"required":["k","a"]},
			{"type":"object","properties":{"k":{"const":2},"b":{}},"required":["k"]}]}`, `{"k":1,"a":1} {"k":2,"b":1}`, `{"a":1} {"k":3} {"k":1,"a":2} {"k":1,"c":1}`},
		{`{"type":"object","properties":{"a":{},"b":{}},"anyOf":[{"properties":{"a":{"const":1}}},{"required":["b"]}]}`, `{"a":1} {"a":2,"b":1}`, `{"c":1}`},
		{`{"type":"object","properties":{"a":{}},"if":{"required":["a"]},"then":{"properties":{"b":{"const":1}},"required":["b"]}}`, `{"b":2}`, `{"c":1}`},
		{`{"type":"object","properties":{"a":{"const":1}},"additionalProperties":{"type":"string"}}`, `{"b":"c"}`, `{"a":2}`},
		{`{"type":"object","properties":{"id":{"readOnly":true},"no":false},"required":["id"]}`, `{}`, `{"no":1}`},
		{`{"type":"object","properties":{"id":{},"ID":{}}}`, `{"id":1} {"ID":1}`, ``},
		{`{"type":"object"}`, `{"any":1}`, ``},
		{`{"type":"object","additionalProperties":false}`, `{}`, `{"any":1}`},
		{`{"type":7,"enum":{},"properties":[1],"required":true,"anyOf":"x","$ref":3,"maxLength":-1}`, `1 "a"`, ``},
	} {
		text, g := draftOfTools(t, 0, toolTaking("t", c.schema))
		for values, want := range map[string]bool{c.allowed: true, c.refused + ` 1,"unnamed":1`: false} {
			for value := range strings.FieldsSeq(values) {
				if err := g.Allows(grant.Call{Tool: "v/t", Tier: grant.Read, Args: []byte(`{"x":` + value + `}`)}); (err == nil) != want {
					t.Errorf("%s: %s gives %v, under\n%s", c.schema, value, err, text)
				}
			}
		}
	}
}

func TestSchemasFlagWhatNeedsALimit(t *testing.T) {
	const text = `{"type":"string"}`
	for _, c := range []struct{ tool, name, schema, want string }{
		{"read", "path", `{"type":["string","null"]}`, "path: {optional: true, nullable: true}  # OPEN path: add path_under"},
		{"read", "paths", `{"type":"array","items":` + text + `}`, "each: {}  # OPEN path"},
		{"move_file", "source", text, "OPEN path"},
		{"list", "root", `{"type":"string","description":"The directory to list"}`, "OPEN path"},
		{"get", "data", `{"type":"string","format":"uri"}`, "OPEN URL: add url_under"},
		{"send_email", "to", `{"anyOf":[` + text + `,{"type":"array"}]}`, "OPEN mail address"},
		{"run", "command", `{"type":"string","maxLength":99}`, "OPEN shell line: add command"},
		{"run_sql", "query", text, "OPEN SQL"},
		{"pay", "amount", `{"type":"integer","minimum":0,"maximum":9007199254740991}`, "OPEN amount: add min and max"},
		{"pay", "amount", text, "OPEN amount as text"},
		{"get", "owner", text, "OPEN target: add one_of"},
		{"pay", "amount", `{"type":"integer","minimum":0,"maximum":9}`, ""},
		{"get", "owner", `{"const":"acme"}`, ""},
		{"get", "email", `{"type":"boolean"}`, ""},
		{"search", "query", text, ""},
	} {
		got, _ := draftOfTools(t, 0, Listing{Name: c.tool, Tier: grant.Read, Schema: fmt.Appendf(nil, `{"properties":{%q:%s}}`, c.name, c.schema)})
		if !strings.Contains(got, c.want) || c.want == "" && strings.Contains(got, "# "+flag) {
			t.Errorf("want %q in\n%s", c.want, got)
		}
	}
}

func TestAServersTextStaysText(t *testing.T) {
	for _, text := range awkward {
		quoted := encode(text)
		tool := toolTaking("t", fmt.Sprintf(`{"type":"object","properties":{%[1]s:{"enum":[%[1]s],"description":%[1]s}}}`, []byte(quoted)))
		tool.Description = text
		yaml, g := draftOfTools(t, 0, tool, toolTaking(text+"*", "{}"))
		if strings.ContainsFunc(yaml, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || len(g.Tools()) != 1 {
			t.Errorf("%q got out:\n%q", text, yaml)
		}
		if err := g.Allows(grant.Call{Tool: "v/t", Tier: grant.Read, Args: fmt.Appendf(nil, `{"x":{%[1]s:%[1]s}}`, []byte(quoted))}); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestSchemasUpToATier(t *testing.T) {
	tools := []Listing{{Name: "put", Tier: grant.Write, Scope: []string{"w"}}, {Name: "drop", Tier: grant.Critical, Scope: []string{"d"}}}
	if text, g := draftOfTools(t, grant.Write, tools...); fmt.Sprint(g.Tools(), g.Scope(), g.Tier()) != "[v/put] [w] write" {
		t.Errorf("got\n%s", text)
	}
	if _, err := FromSchemas("v", Catalog{Tools: tools}, grant.Read); err == nil {
		t.Error("a draft has no tool")
	}
}

// Each level refers to the next ten times, so the schema stands for 10^30 fields.
func TestVastSchemasAreCutOrRefused(t *testing.T) {
	var levels []string
	for i := range 30 {
		var fields []string
		for name := range 10 {
			fields = append(fields, fmt.Sprintf(`"f%d":{"$ref":"#/$defs/%d"}`, name, i+1), fmt.Sprintf(`"g%d":{"$ref":"#/$defs/%d"}`, name, i+2))
		}
		levels = append(levels, `{"type":"object","properties":{`+strings.Join(fields, ",")+`}}`)
	}
	vast := func(top string) Listing {
		return Listing{Name: "t", Tier: grant.Read, Schema: []byte(`{` + top + `,"$defs":[` + strings.Join(levels, ",") + `]}`)}
	}
	text, g := draftOfTools(t, 0, vast(`"$ref":"#/$defs/0"`))
	if err := g.Allows(grant.Call{Tool: "v/t", Tier: grant.Read, Args: []byte(`{"f1":{"f2":{"f3":{"f4":{}}}}}`)}); err != nil || !strings.Contains(text, "no room for every field") {
		t.Errorf("%v under\n%.500s", err, text)
	}
	if _, err := FromSchemas("v", Catalog{Tools: []Listing{vast(`"allOf":[{"$ref":"#/$defs/0"},{"$ref":"#/$defs/1"}]`)}}, 0); !errors.Is(err, errIntricate) {
		t.Errorf("got %v", err)
	}
	var many []Listing
	for i := range 2001 {
		many = append(many, Listing{Name: fmt.Sprint("t", i), Tier: grant.Read})
	}
	if _, err := FromSchemas("v", Catalog{Tools: many}, 0); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
