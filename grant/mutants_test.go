package grant

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

// A mutant breaks one narrowing rule, and leaves matching as it is. Its code goes
// before a line of the source, and runs only when the environment names it, so
// that one build serves all.
var mutants = []struct{ name, file, before, code string }{
	{"the cases may be dropped", "cases.go", "if !parent.hasCases {", "if !t.hasCases { return nil }"},
	{"only the first case is compared", "cases.go", "own.demand = max(own.demand, t.demand)", "if i > 0 { break }"},
	{"a case may have wider arguments", "cases.go", "if err := c.args.within(parent.args", "c.args = parent.args"},
	{"a case may demand less", "cases.go", "return c.demand.within(parent.demand)", "return nil"},
	{"an excluded tool may come back", "tools.go", `return wider().hint("the parent excludes it")`, "return nil"},
	{"confirm may be dropped", "demand.go", `return wider().hint("the parent needs confirm`, "return nil"},
	{"confirm may replace an approval", "demand.go", `return wider().hint("the parent needs %d"`, "if d.Approvals() >= parent.Approvals() { return nil }"},
	{"approvers may be added", "approvers.go", "return (a != nil || parent == nil) &&", "if a != nil && parent != nil { return true }"},
	{"approvers may be dropped", "approvers.go", "if t.isExcluded() || t.approvers.within(", "if t.approvers == nil { return nil }"},
	{"a case's operators may be replaced", "approvers.go", "t.cases = slices.DeleteFunc(", "return t"},
	{"a tool's operators may be replaced", "approvers.go", "return tool{hasCases: true}", "return t"},
	{"nullable may be added", "rule.go", `return wider().hint("the parent takes no null")`, "if r.nullable == on { return nil }"},
	{"nullable: false may be dropped", "rule.go", `return wider().hint("the parent takes no null")`, "if r.nullable == unset { return nil }"},
	{"any listed value will do", "rule.go", "return slices.ContainsFunc(r.limits, func(l limit) bool { return l.listsValues() &&", "return slices.ContainsFunc(r.limits, limit.listsValues)"},
	{"not may be dropped", "command.go", "return c.whole || ", "return true"},
	{"run may grow by an excluded word", "command.go", "if _, glob := start.excludes(c.words)", "if !c.whole { c.words = start.words }"},
	{"stdin may be added", "command.go", "if !hasPrefix(c.words, start.words) || c.stdin", "c.stdin = c.stdin && c.whole"},
	{"onward may list more", "onward.go", "if !parent.covers(id) {", "continue"},
	{"onward_ttl may grow", "onward.go", "switch {\n\tcase o.ttl != 0", "return nil"},
	{
		"a relative folder is like an absolute one", "relative.go", "checkAbsolute := k.check",
		"k.covers = func(a, b any) bool { return hasPrefix(b.(filePath).segments[1:], a.(filePath).segments[1:]) }",
	},
}

func TestTheSearchFindsEachMutant(t *testing.T) {
	program := buildMutants(t)
	for _, m := range mutants {
		search := exec.CommandContext(t.Context(), program, "-test.failfast", "-test.run", "^(TestAChildAllowsNothingThatItsParentDenies|TestWithinIsNeverWrong)$")
		search.Env = append(os.Environ(), "MUTANT="+m.name)
		if output, _ := search.CombinedOutput(); !strings.Contains(string(output), widened) {
			t.Errorf("%s: no widening was found:\n%s", m.name, output)
		}
	}
}

func buildMutants(t *testing.T) (program string) {
	sources := map[string]string{"mutant.go": "package grant\nimport \"os\"\nvar mutant = os.Getenv(\"MUTANT\")"}
	for _, m := range mutants {
		if sources[m.file] == "" {
			sources[m.file] = readText(t, m.file)
		}
		if strings.Count(sources[m.file], m.before) != 1 {
			t.Fatalf("%s should hold %q once", m.file, m.before)
		}
		sources[m.file] = strings.Replace(sources[m.file], m.before, fmt.Sprintf("if mutant == %q { %s }\n%s", m.name, m.code, m.before), 1)
	}
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for name, text := range sources {
		replace[name] = write(name, []byte(text))
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace})
	program = filepath.Join(dir, "mutants.exe")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", write("overlay.json", overlay), "-o", program, ".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}
