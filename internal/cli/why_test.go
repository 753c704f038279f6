//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/agent/project"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

func TestWhyFindsAProjectsJournalAndGrant(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.init("claude-code")
	calls := project.HookJournal(filepath.Dir(d.set.Grant))
	if _, err := os.Stat(calls); err == nil {
		t.Error("init's own probe is in the journal")
	}
	d.hook("Read", `{"file_path":"`+calls+`"}`, 2, "(argument)")
	d.hook("Write", `{"file_path":"`+calls+`","content":""}`, 2, "(argument)")

	d.hook("Bash", `{"command":"git status && make test"}`, 2, "mandat why")
	d.hook("Read", `{"file_path":"main.go"}`, 0, "")
	d.dir = filepath.Join(d.dir, "src")
	d.ok(os.Mkdir(d.dir, 0o700))
	said := d.mandat("why")
	for _, want := range []string{`command = "git status && make test"`, d.set.Grant + ":", "mandat allow dec_"} {
		if !strings.Contains(said, want) {
			t.Errorf("%q is not in:\n%s", want, said)
		}
	}
}

func TestAHooksJournalCanBeMovedOrSwitchedOff(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	lead, moved := e2etest.Serve(t).AddLead("lead", "tools: [host/Read]"), filepath.Join(t.TempDir(), "moved.jsonl")
	run := func(input string, args ...string) string {
		_, output := d.exec(input, testenv.Binary(t), args...)
		return output
	}
	run(d.input("First", "{}"), "hook", "claude-code", "--as", lead)
	run(d.input("Second", "{}"), "hook", "claude-code", "--as", lead, "--journal", moved)
	run(d.input("Third", "{}"), "hook", "claude-code", "--as", lead, "--no-journal")
	if usual, other := run("", "why"), run("", "why", "--calls", moved); !strings.Contains(usual, "host/First") || !strings.Contains(other, "host/Second") {
		t.Errorf("the usual journal:\n%s\nthe moved one:\n%s", usual, other)
	}
}
