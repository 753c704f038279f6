package grant

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/textfile"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("../docs/grant.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(document)
	}

	manual := readText(t, "../docs/grants.md")
	var grants []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		grants = append(grants, block[1])
	}
	examples, err := filepath.Glob("../examples/grants/*.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, path := range examples {
		if _, recipe, _ := strings.Cut(readText(t, path), "\n"); !slices.Contains(grants, recipe) {
			t.Errorf("%s differs from its recipe in the manual", path)
		}
	}
	for _, v := range slices.Concat(valueCases, textCases) {
		grants = append(grants, withRule(v.rule))
	}
	for _, text := range append(grants, frozenYAML) {
		for _, spelling := range []string{text, marshal(t, ceiling(t, text))} {
			if err := validate(spelling); err != nil {
				t.Errorf("%s\n%v", spelling, err)
			}
		}
	}

	for _, text := range []string{
		`scopes: [a]`, `tier: admin`, `depth: 17`, `ttl: soon`, `tools: [read]`, `tools: {v/t: null}`, `budget: {usd: -1}`,
		withRule(`maximum: 1`), withRule(`max: "1"`), withRule(`each: {optional: true}`),
	} {
		if _, err := Parse([]byte(text)); err == nil || validate(text) == nil {
			t.Errorf("%s should be refused by both the parser and the schema", text)
		}
	}
	for name := range keywords {
		if !strings.Contains(manual, "| `"+name+"`") {
			t.Errorf("the manual has no row for %s", name)
		}
	}
}
