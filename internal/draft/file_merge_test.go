package draft_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
)

const mergeBase = `# A heading.
ttl: 24h
tools:
  host/*: {confirm: true}
  host/Read:
    args:
      file_path: {path_not_match: &secrets [.env, "*.pem"]}
  host/Write: &change
    args:
      file_path:
        path_under:
          - /app
          - /tmp
        path_not_match: *secrets
  host/Edit: *change
  host/Bash: &shell
    cases:
      - args:
          command:
            command: [ls, cat,
              # From go.mod
              go test, go vet,
              ]
      - confirm: true
  host/Monitor: *shell
  host/Agent: {}
`

// No two of these edits touch the same value, so any two sets of them can be merged.
var mergeEdits = [][2]string{
	{"ttl: 24h\n", "ttl: 1h\n"},
	{"# A heading.\n", "# A heading.\nbudget: {calls: 5}\n"},
	{"[ls, ", "[make, "},
	{" cat,", ""},
	{" go vet,", " go build, {run: git push, not: [-f]},"},
	{`"*.pem"]`, `"*.pem", vault]`},
	{"[.env, ", "["},
	{"          - /tmp\n", ""},
	{"          - /app\n", "          - /app\n          - /srv\n"},
	{"  host/Agent: {}\n", ""},
	{"  host/Edit: *change\n", "  host/Edit: {cases: []}\n"},
	{"  host/*: {confirm: true}\n", "  host/*: {confirm: true}\n  files/look: {}  # OPEN\n"},
	{"      - confirm: true\n", "      - args: {command: {equals: pwd}, description: {}}\n      - confirm: true\n"},
	{"    cases:\n      - args:\n", "    cases:\n      - other_args: allow\n        args:\n"},
}

func TestMergeMakesBothSidesChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 17))
	for range 60 {
		texts := [3]string{mergeBase, mergeBase, mergeBase} // changed, onto and both
		for _, edit := range mergeEdits {
			sides := random.IntN(6)
			for i, applies := range []bool{sides == 0 || sides == 2, sides == 1 || sides == 2, sides <= 2} {
				if applies {
					texts[i] = strings.Replace(texts[i], edit[0], edit[1], 1)
				}
			}
		}
		if random.IntN(4) == 0 {
			texts[1] = "\uFEFF" + strings.ReplaceAll(texts[1], "\n", "\r\n")
		}
		merged, left, err := draft.Merge([]byte(mergeBase), []byte(texts[0]), []byte(texts[1]))
		if left = slices.DeleteFunc(left, func(path string) bool { return strings.HasPrefix(path, "tools.host/Edit") }); err != nil || len(left) > 0 {
			t.Fatalf("%v, left %v:\n%s\n%s", err, left, texts[0], texts[1])
		}
		got, want := mergeCeiling(t, string(merged)), mergeCeiling(t, texts[2])
		for _, tool := range slices.Concat(got.Tools(), want.Tools()) {
			if tool == "host/Edit" { // an alias on one side, and perhaps replaced on the other
				continue
			}
			if one, other := only(t, got, tool), only(t, want, tool); one.Within(other) != nil || other.Within(one) != nil {
				t.Fatalf("%s differs:\n%s\nwant:\n%s", tool, merged, texts[2])
			}
		}
		for _, part := range []string{"# From go.mod", "# OPEN", "host/Monitor: *shell"} {
			if strings.Contains(string(merged), part) != strings.Contains(texts[2], part) {
				t.Fatalf("%q differs:\n%s", part, merged)
			}
		}
	}
}

func mergeCeiling(t *testing.T, text string) grant.Grant {
	t.Helper()
	g, err := draft.Ceiling([]byte(text))
	if err != nil {
		t.Fatalf("%v:\n%s", err, text)
	}
	return g
}

func only(t *testing.T, g grant.Grant, tool string) grant.Grant {
	t.Helper()
	if tool == "host/*" {
		tool = "host/Other"
	}
	narrowed, err := g.Root(grant.Request{}.WithTools(tool))
	if err != nil {
		t.Fatal(err)
	}
	return narrowed
}

func TestMergeLeavesWhatBothHaveChanged(t *testing.T) {
	with := func(old, replacement string) []byte { return []byte(strings.Replace(mergeBase, old, replacement, 1)) }
	for _, c := range []struct{ old, changed, onto, left string }{
		{"24h", "1h", "2h", "[ttl]"},
		{"  host/Agent: {}\n", "", "  host/Agent: {confirm: true}\n", "[tools.host/Agent]"},
		{"  host/Agent: {}\n", "  host/Agent: {confirm: true}\n", "", "[tools.host/Agent]"},
		{"  host/Agent: {}\n", "  a/b: {confirm: true}\n", "  a/b: {approvals: 2}\n", "[tools.a/b]"},
	} {
		merged, left, err := draft.Merge([]byte(mergeBase), with(c.old, c.changed), with(c.old, c.onto))
		if err != nil || fmt.Sprint(left) != c.left || string(merged) != string(with(c.old, c.onto)) {
			t.Errorf("%v: %v, left %v:\n%s", c, err, left, merged)
		}
	}
}

func TestMergeWidensNoToolThroughAnAlias(t *testing.T) {
	changed := strings.NewReplacer("host/Monitor: *shell", "host/Monitor: {cases: [{args: {command: {command: [ls, cat, go test, go vet]}}}, {confirm: true}]}",
		"[ls, cat,\n", "[ls, cat, rm,\n").Replace(mergeBase)
	merged, _, err := draft.Merge([]byte(mergeBase), []byte(changed), []byte(strings.Replace(mergeBase, "24h", "1h", 1)))
	if err != nil {
		t.Fatal(err)
	}
	for tool, want := range map[string]grant.Demand{"host/Bash": 0, "host/Monitor": grant.Confirm} {
		if got, err := mergeCeiling(t, string(merged)).Demand(grant.Call{Tool: tool, Args: []byte(`{"command":"rm a"}`)}); err != nil || got != want {
			t.Errorf("%s: %v, %v:\n%s", tool, got, err, merged)
		}
	}
}

func TestMergeFollowsListsIntoACaseAndToolsIntoAliases(t *testing.T) {
	const base = `tools:
  host/Write: {args: {file_path: {path_under: [/app], path_not_match: [.git]}}}
  host/Bash: {args: {command: {command: [ls, git commit]}}}
`
	const onto = `tools:
  host/Write:
    cases: [{args: {file_path: &writable {path_under: [/app], path_not_match: [.git]}}}, {confirm: true}]
  host/Bash: &shell
    cases: [{args: {command: {command: [ls, cp, git commit]}, writes: {each: *writable}}}, {confirm: true}]
  host/Monitor: *shell
`
	edit := strings.NewReplacer("[/app]", "[/app/src]", "[.git]", "[.git, db]", "git commit]", "make]", "Bash: {", "Bash: {approvals: 1, ", "&shell\n", "&shell\n    approvals: 1\n")
	merged, left, err := draft.Merge([]byte(base), []byte(edit.Replace(base)), []byte(onto))
	if err != nil || left != nil {
		t.Fatalf("%v, left %v", err, left)
	}
	if got, want := mergeCeiling(t, string(merged)), mergeCeiling(t, edit.Replace(onto)); got.Within(want) != nil || want.Within(got) != nil {
		t.Errorf("got:\n%s", merged)
	}
}
