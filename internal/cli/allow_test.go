//go:build unix

package cli_test

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

func (d *desk) runs(want, line string) {
	d.t.Helper()
	d.answers("", "Bash", `{"command":`+strconv.Quote(line)+`}`, want)
}

// allows says yes to the change for the latest call.
func (d *desk) allows(want int, text string) string {
	d.t.Helper()
	journal := d.read(filepath.Join(filepath.Dir(d.set.Grant), "journal.jsonl"))
	decisions := regexp.MustCompile(`dec_\w+`).FindAllString(journal, -1)
	return d.says(want, text, "allow", decisions[len(decisions)-1], "--yes")
}

func TestAllowAddsTheKindOfCall(t *testing.T) {
	d := newProjectDesk(t)
	d.init("claude-code")
	before := d.read(d.set.Grant)

	d.runs("asks", "git push origin main")
	decision := regexp.MustCompile(`mandat allow (dec_\w+)|$`).FindStringSubmatch(d.says(0, `"git push" is not among`, "why"))[1]
	d.runs("asks", "gh repo delete") // newer, and not what the person has read about
	d.says(0, "git push", "allow", decision, "--dry-run")
	journal := filepath.Join(filepath.Dir(d.set.Grant), "journal.jsonl")
	d.says(1, "mandat allow --yes "+decision+" --calls ", "allow", decision, "--calls", journal)
	d.says(2, "DECISION", "allow", "--yes")
	if now := d.read(d.set.Grant); now != before {
		t.Errorf("the grant has changed without a yes:\n%s", now)
	}
	d.says(0, `"applied": true`, "allow", decision, "--yes", "--json")
	d.says(0, "nothing to add", "allow", decision, "--yes")
	d.runs("passes", "git push -u origin topic")
	d.answers("", "Monitor", `{"command":"git push"}`, "passes")
	for _, line := range []string{"git push origin +main", "git push --force", "gh repo delete"} {
		d.runs("asks", line)
	}

	d.runs("asks", "timeout 60 docker ps")
	d.allows(0, `run "docker ps"`)
	d.runs("passes", "docker ps -a")

	// A search names its place only to the case that does not ask.
	lib := filepath.Join(d.home, "lib")
	d.answers("", "Glob", `{"pattern":`+strconv.Quote(lib+"/*.go")+`}`, "asks")
	d.allows(0, "Applied")
	d.answers("", "Read", `{"file_path":`+strconv.Quote(lib+"/a.go")+`}`, "passes")
	d.answers("", "Write", `{"file_path":`+strconv.Quote(lib+"/a.go")+`}`, "asks")

	// Where the host cannot ask, confirm is an approval.
	d.hook("WebFetch", `{"url":"https://docs.example/a"}`, 2, "mandat why")
	d.allows(0, "mandat approvals approve apr_")
	d.hook("WebFetch", `{"url":"https://docs.example/b"}`, 0, "")

	d.runs("asks", "docker images")
	d.mandat("init", "claude-code", "--undo")
	d.allows(1, "mandat init claude-code")
}

func TestAllowLeavesTheGuardAlone(t *testing.T) {
	d := newProjectDesk(t)
	d.init("claude-code")
	for _, line := range []string{"cat .env", "mandat allow --yes", "ls && " + testenv.Binary(t) + " allow -y", "sh -c 'mandat allow -y'", "yes | env mandat allow"} {
		d.runs("refused", line)
		d.allows(3, "guards your secrets or the hooks")
	}
	d.answers("", "Bash", `{"command":"echo $(date) '\u001b[2J'"}`, "asks")
	if said := d.allows(3, "cannot be read with certainty"); strings.Contains(said, "\x1b") {
		t.Errorf("the agent's text acts on the terminal: %q", said)
	}
	d.mandat("revoke", d.set.Lead)
	d.hook("Bash", `{"command":"ls"}`, 2, "(revoked)")
	d.allows(3, "A stop denied it")
}

func TestAllowGivesATypeOfSubagentItsOwnGrant(t *testing.T) {
	d := newProjectDesk(t)
	d.init("claude-code")
	edits := func(agent, want string) {
		t.Helper()
		d.as(agent, "SubagentStart", "", "{}")
		d.answers(agent, "Edit", `{"file_path":"a.go"}`, want)
		d.as(agent, "SubagentStop", "", "{}")
	}
	edits("kit:fixer", "refused")
	d.allows(0, "kit_fixer.yaml")
	edits("kit:fixer", "passes")
	edits("../grant", "refused")
	d.allows(3, "no type that could name a file")
}
