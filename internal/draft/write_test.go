package draft

import (
	"strings"
	"testing"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
)

var awkward = []string{
	"plain", "two words", "true", "No", "null", "~", "010", "1e3", "_1", "2026-01-01", "<<", "*", "a: b", "a #b", "a, b", "]}", "- x", "",
	"x\ntools: ['*/*']", "x\r\n#", "\x1b[2J", "a\u2028b", "a\u0085b", "\u202eevil", "\ufeff", `D:\proj`, `"'`, "“x”", "/* x", "// \"", "é😀\U000e0001",
}

func TestAnyTextStaysText(t *testing.T) {
	for _, text := range awkward {
		rule := Rule{Why: text, Limits: []Limit{limit("one_of", []string{text, strings.Repeat("x", len(text)%2*listWidth)}, "%s", text)}}
		d := Draft{Source: text, Notes: []string{text}, Tier: grant.Read, TierWhy: text,
			Tools: []Tool{{ID: "v/t", Why: text, Args: Object{Members: []Member{{Name: text, Rule: rule}}}}}}
		yaml, err := d.YAML()
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if strings.ContainsFunc(string(yaml), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q reaches the terminal:\n%q", text, yaml)
		}
		g, _ := Ceiling(yaml)
		for value, want := range map[string]bool{text: true, text + "!": false} {
			args, _ := json.Marshal(map[string]string{text: value})
			if err := g.Allows(grant.Call{Tool: "v/t", Tier: grant.Read, Args: args}); (err == nil) != want || len(g.Tools()) != 1 {
				t.Errorf("%q: %v, under\n%s", value, err, yaml)
			}
		}
	}
}

func TestNamesTellKinds(t *testing.T) {
	for kind, names := range map[Kind]string{
		Path: "path file_path filePaths outputDir id_file file_name", URL: "url callbackURL image_urls URLs", Mail: "email cc emailAddress",
		Shell: "command command_line", Amount: "amount amount_cents unitPrice amount_minor", SQL: "sql sql_query", Code: "code source_code",
		Target: "to to_account account_id repo currency_code", ID: "file_id item_ids zip_code issue_number", Secret: "api_key accessToken",
		Text: "body first_name", Position: "offset start_line", Unknown: "max_tokens max_rows profile 7",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := kindOfName(name); got != kind {
				t.Errorf("%s is %q, want %q", name, got, kind)
			}
		}
	}
}
