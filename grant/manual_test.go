package grant

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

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

func TestManualHasEveryKeywordAndExample(t *testing.T) {
	manual := readText(t, "../docs/grants.md")
	for name := range keywords {
		if !strings.Contains(manual, "| `"+name+"`") {
			t.Errorf("the manual has no row for %s", name)
		}
	}
	examples, err := filepath.Glob("../examples/grants/*.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, path := range examples {
		if _, recipe, _ := strings.Cut(readText(t, path), "\n"); !strings.Contains(manual, "```yaml\n"+recipe+"```") {
			t.Errorf("%s differs from its recipe in the manual", path)
		}
	}
}

// The schema's test is in another module, and reads the cases from this file.
func TestTheSchemaIsGivenEveryCase(t *testing.T) {
	given := readText(t, "testdata/accepted.yaml")
	grants := []string{frozenYAML}
	for _, v := range slices.Concat(valueCases, textCases) {
		grants = append(grants, withRule(v.rule))
	}
	for _, text := range grants {
		if !strings.Contains(given, text) {
			t.Errorf("add to testdata/accepted.yaml:\n---\n%s", text)
		}
	}
}
