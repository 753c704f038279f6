//go:build unix

package cli_test

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

func TestInitClaudeCode(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("git")
	testenv.Need(t, "git", err)
	d := newDesk(t)
	d.exec("", "git", "init")
	d.init("claude-code")
	d.hook("Read", `{"file_path":"main.go"}`, 0, "")
	d.hook("Read", `{"file_path":".env"}`, 2, "(argument)")
	if _, status := d.exec("", "git", "status", "--porcelain"); status != "" {
		t.Errorf("git sees: %s", status)
	}
	if d.init("claude-code"); d.set.PID != 0 || d.set.Applied {
		t.Errorf("a second run did something: %+v", d.set)
	}

	// An open session follows the grant both ways.
	d.hook("Bash", `{"command":"make"}`, 2, "(approval_required)")
	d.replace(d.set.Grant, "[cd, pwd,", "[cd, make,")
	d.init("claude-code")
	d.hook("Bash", `{"command":"make"}`, 0, "")
	d.hook("Bash", `{"command":"pwd"}`, 2, "(approval_required)")

	d.mandat("revoke", d.set.Lead)
	if code, output := d.exec("", testenv.Binary(t), "init", "claude-code"); code != 1 || !strings.Contains(output, "mandat resume") {
		t.Errorf("init after a stop: exit code %d: %s", code, output)
	}
	d.hook("Read", `{"file_path":"main.go"}`, 2, "(revoked)")

	for range 2 {
		d.mandat("init", "claude-code", "--undo")
	}
	if left, _ := os.ReadDir(d.dir); len(left) != 1 {
		t.Errorf("besides .git, undo left %v", left)
	}
	d.init("claude-code")
	d.hook("Bash", `{"command":"make"}`, 0, "")
}

func TestInitCursor(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.init("cursor")
	for command, want := range map[string]int{"ls src": 0, "cat .env": 2} {
		input := `{"hook_event_name":"beforeShellExecution","command":"` + command + `","cwd":"` + d.dir + `"}`
		if code, output := d.exec(input, testenv.Binary(t), "hook", "cursor", "--profile", filepath.Dir(d.set.Grant)); code != want {
			t.Errorf("%s: exit code %d: %s", command, code, output)
		}
	}
}

func TestHookCommandLine(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	lead := e2etest.Serve(t).AddLead("lead", "tools: [host/Read]")
	for line, want := range map[string]int{
		"claude-code --as LEAD": 0, "cursor --as LEAD": 2, "claude-code": 2, "claude-code --as missing.json": 2, "": 2, "other --as LEAD": 2,
		"claude-code --as LEAD --wat": 2, "claude-code --as LEAD --wait soon": 2, "claude-code --as LEAD extra": 2, "claude-code --as=": 2,
	} {
		args := strings.Fields("hook " + strings.ReplaceAll(line, "LEAD", lead))
		if code, output := d.exec(d.input("Read", "{}"), testenv.Binary(t), args...); code != want {
			t.Errorf("hook %s: exit code %d: %s", line, code, output)
		}
	}
}

// files returns all that is in the project and in the profiles.
func (d *desk) files() map[string]string {
	found := map[string]string{}
	for _, dir := range []string{d.dir, filepath.Join(d.home, "data", "projects")} {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if text, _ := os.ReadFile(path); err == nil {
				found[path] = string(text)
			}
			return nil
		})
	}
	return found
}

func (d *desk) initChangesNoFile(why string) {
	d.t.Helper()
	before := d.files()
	code, output := d.exec("", testenv.Binary(d.t), "init", "claude-code")
	if code == 0 || !strings.Contains(output, why) || !strings.Contains(output, "nothing was applied") {
		d.t.Errorf("want %q: exit code %d: %s", why, code, output)
	}
	if after := d.files(); !maps.Equal(before, after) {
		d.t.Errorf("%s: there were %d files and folders, and there are %d, or some differ", why, len(before), len(after))
	}
}

func TestAFailedInitAppliesNothing(t *testing.T) {
	d := newProjectDesk(t)
	d.exec("", "git", "init")
	state := filepath.Join(d.home, "state")
	d.env = append(d.env, "XDG_STATE_HOME="+state)

	// No check foresees that the hook cannot keep its sessions, so init takes its steps back.
	d.write(state, "a file")
	d.initChangesNoFile("every call will fail")
	if leads := d.mandat("agent", "list"); strings.Contains(leads, "claude-code") {
		t.Errorf("a lead is left: %s", leads)
	}
	d.ok(os.Remove(state))

	d.init("claude-code")
	d.as("Explore", "SubagentStart", "", "{}")
	good, live, profile := d.read(d.set.Grant), d.mandat("agent", "list", "--json"), filepath.Dir(d.set.Grant)
	d.ok(os.Remove(d.set.Settings))
	changed := strings.Replace(good, "ttl: 24h", "ttl: 12h", 1)
	for why, files := range map[string]map[string]string{
		"read its own key": {"grant.yaml": "tools: [host/*]"},
		"not enrolled":     {"grant.yaml": strings.Replace(good, "tools:\n", "tools:\n  nobody/x: {}\n", 1)},
		"tools.yaml":       {"tools.yaml": "tool: 1"},
		"mine.yaml":        {"subagents/mine.yaml": "tools: [nobody/x]"},
	} {
		d.write(d.set.Grant, changed)
		for name, text := range files {
			d.write(filepath.Join(profile, name), text)
			d.initChangesNoFile(why)
			d.ok(os.Remove(filepath.Join(profile, name)))
		}
		d.answers("Explore", "Read", `{"file_path":"main.go"}`, "passes") // a new grant would have ended it
	}

	d.write(d.set.Grant, changed)
	d.env = append(d.env, "XDG_STATE_HOME="+filepath.Join(d.home, "data", "operator.json"))
	d.initChangesNoFile("every call will fail")
	if now := d.mandat("agent", "list", "--json"); now != live {
		t.Errorf("the live grant has changed: %s", now)
	}
}

func TestTheStarterIsTakenUpAgain(t *testing.T) {
	d := newProjectDesk(t)
	d.write(".claude/agents/tester.md", "---\nname: tester\ntools: Read, Bash\n---\n")
	said := d.mandat("init", "claude-code")
	for _, part := range []string{"go.mod", "go test", "mandat why", "mandat allow", "mandat doctor"} {
		if !strings.Contains(said, part) || strings.Contains(said, "warning") || strings.Contains(said, "--starter") {
			t.Fatalf("want %q, and neither a warning nor an offer: %s", part, said)
		}
	}
	d.init("claude-code")
	const edit, test, web = `{"file_path":"main.go"}`, `{"command":"go test ./..."}`, `{"url":"https://example.com"}`
	for agent, want := range map[string][3]string{
		"Explore": {"refused", "refused", "refused"}, "general-purpose": {"passes", "passes", "asks"},
		"tester": {"refused", "passes", "asks"}, "claude-code-guide": {"refused", "refused", "asks"},
	} {
		d.as(agent, "SubagentStart", "", "{}")
		d.answers(agent, "Edit", edit, want[0])
		d.answers(agent, "Bash", test, want[1])
		d.answers(agent, "WebFetch", web, want[2])
	}

	profile := filepath.Dir(d.set.Grant)
	d.replace(d.set.Grant, "git status,", "git status, terraform plan, # mine\n             ")
	d.write(filepath.Join(profile, "subagents", "general-purpose.yaml"), "tier: read\n")
	d.write("Makefile", "lint:\n\ttrue\n")
	d.write(".claude/agents/fixer.md", "---\nname: fixer\n---\n")
	d.ok(os.Remove(filepath.Join(d.dir, ".claude", "agents", "tester.md")))
	before := d.files()
	if said := d.mandat("init", "claude-code") + d.mandat("init", "claude-code", "--starter", "--dry-run"); !strings.Contains(said, "mandat init claude-code --starter") ||
		!strings.Contains(said, "make lint") || !maps.Equal(before, d.files()) {
		t.Fatalf("want an offer, and no change: %s", said)
	}
	d.says(1, "--yes", "init", "claude-code", "--starter")
	d.mandat("init", "claude-code", "--starter", "--yes")
	d.answers("", "Bash", `{"command":"make lint && terraform plan"}`, "passes")
	for agent, want := range map[string]string{"fixer": "passes", "general-purpose": "refused"} {
		d.as(agent, "SubagentStart", "", "{}")
		d.answers(agent, "Edit", edit, want)
	}
	if d.read(d.set.Grant+".old-1") != before[d.set.Grant] || !strings.Contains(d.read(d.set.Grant), "# mine") {
		t.Errorf("the old grant or a comment is lost:\n%s", d.read(d.set.Grant))
	}
	d.read(filepath.Join(profile, "subagents", "tester.yaml.old-1"))
	if said := d.mandat("init", "claude-code"); strings.Contains(said, "--starter") {
		t.Errorf("the offer is repeated: %s", said)
	}
}
