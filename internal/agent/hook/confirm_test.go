package hook

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/journal"
)

const askingGrant = `tools:
  host/Bash:
    cases:
      - confirm: true
      - args:
          command: {command: [cat, {run: git push, not: [--force]}], path_not_match: [.env]}
          reads: {each: {path_under: [DIR]}}
  host/Grep:
    cases:
      - {args: {path: {path_under: [DIR/docs]}}, other_args: allow}
      - {args: {path: {path_under: [DIR], path_not_match: [.env]}}, other_args: allow}
  host/Read:
    cases:
      - args: {file_path: {path_under: [DIR]}}
      - {args: {file_path: {}}, approvals: 1}`

func (r *rig) inMode(mode, tool string, args object) object {
	e := r.use("", tool, args)
	e["permission_mode"] = mode
	return e
}

func (r *rig) asks(input any, why string) {
	r.t.Helper()
	if got := r.send(input); got.code != exitProceed || !strings.Contains(got.stdout, `"permissionDecision":"ask"`) || !strings.Contains(got.stdout, why) {
		r.t.Errorf("%.200v: got %+v, want a prompt with %q", input, got, why)
	}
}

func TestConfirmIsTheHostsOwnPrompt(t *testing.T) {
	r := newRig(t, askingGrant)
	must(t, os.Symlink(writeFile(t, filepath.Join(r.dir, ".env"), "x"), filepath.Join(r.dir, "notes")))
	bash := func(mode, line string) object { return r.inMode(mode, "Bash", object{"command": line}) }

	r.passes(bash("default", "cat a 2>&1"))
	r.asks(bash("default", "cat a && make"), `\"make\" is not listed`)
	r.asks(bash("acceptEdits", "git push --force"), `\"--force\" is excluded`)
	r.asks(bash("default", "cat $(ls)"), "leaves this call to you")
	// By its text alone, the authority would let this one pass unasked.
	r.asks(bash("default", "cat notes"), "excluded name")

	for _, mode := range []string{"auto", "bypassPermissions", "dontAsk", ""} {
		r.denies(bash(mode, "cat notes"), "mandat approvals approve")
	}
	r.config.Host = Cursor
	r.denies(object{"hook_event_name": "beforeShellExecution", "conversation_id": "c", "cwd": r.dir, "command": "make"}, "mandat approvals approve")
}

func TestADoubtNeedsAPerson(t *testing.T) {
	r := newRig(t, `tools: {host/Bash: {args: {command: {command: [git commit]}}}}`)
	line := object{"command": "git commit --no-verify"}
	r.asks(r.inMode("default", "Bash", line), "can do more than the listed command")
	unprompted := r.inMode("bypassPermissions", "Bash", line)
	id := regexp.MustCompile(`approvals approve (\w+)`).FindStringSubmatch(r.send(unprompted).stderr)
	_, err := client.Call(t.Context(), r.operator, api.Answer, api.ApprovalAnswer{ID: id[1], Approve: true})
	must(t, err)
	r.passes(unprompted)
	r.denies(unprompted, "mandat approvals approve")
}

func TestTheHostsUserDoesNotStandInForApprovers(t *testing.T) {
	r := newRig(t, `tools: {host/Bash: {approvers: operators, cases: [{args: {command: {command: [git commit]}}}, {confirm: true}]}}`)
	r.passes(r.inMode("default", "Bash", object{"command": "git commit"}))
	for _, line := range []string{"make", "git commit --no-verify"} {
		call := r.inMode("default", "Bash", object{"command": line})
		r.denies(call, "mandat approvals approve")
		id := regexp.MustCompile(`/console/approvals/(\w+)`).FindStringSubmatch(r.send(call).stderr)
		_, err := client.Call(t.Context(), r.operator, api.Answer, api.ApprovalAnswer{ID: id[1], Approve: true})
		must(t, err)
		r.passes(call)
	}
}

func TestEachCaseIsInspectedAsDeepAsItNeeds(t *testing.T) {
	r := newRig(t, askingGrant)
	writeFile(t, filepath.Join(r.dir, ".env"), "x")
	writeFile(t, filepath.Join(r.dir, "docs", ".env"), "x")
	must(t, os.Symlink(t.TempDir(), filepath.Join(r.dir, "out")))
	grep := func(path string) object {
		return r.use("", "Grep", object{"pattern": "x", "output_mode": "content", "path": path})
	}
	r.passes(grep("docs"))
	r.denies(grep("."), "the search would read")
	r.denies(grep("/"), `or path_under: ["`+r.dir+`"]`)

	r.passes(r.inMode("default", "Read", object{"file_path": "a"}))
	r.denies(r.inMode("default", "Read", object{"file_path": "out/a"}), "mandat approvals approve")
}

func TestTheHookKeepsAJournal(t *testing.T) {
	r := newRig(t, askingGrant)
	r.config.Journal = filepath.Join(t.TempDir(), "calls.jsonl")
	r.send(r.inMode("default", "Bash", object{"command": "cat a"}))
	r.send(r.inMode("default", "Bash", object{"command": "make"}))
	r.send(r.use("", "Write", object{"file_path": "a", "content": "b"}))

	file, err := os.Open(r.config.Journal)
	must(t, err)
	defer file.Close()
	var got []string
	for call, err := range journal.Read(file, func(line int, cause string) { t.Errorf("line %d: %s", line, cause) }) {
		must(t, err)
		if got = append(got, call.Tool+" "+call.Verdict+" "+call.Reason); call.Decision == "" || len(call.Args) == 0 {
			t.Errorf("%+v lacks its decision or arguments", call)
		}
	}
	if want := "host/Bash allowed |host/Bash confirmed |host/Write denied tool"; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %s", got, want)
	}

	r.config.Journal = t.TempDir()
	if got := r.send(r.use("", "Bash", object{"command": "cat a"})); got.code != exitProceed || !strings.Contains(got.stderr, "cannot write the journal") {
		t.Errorf("with a journal that fails: %+v", got)
	}
}

func TestAChildsCaseCannotHideWhatTheHookFillsIn(t *testing.T) {
	r := newRig(t, `tools:
  host/Bash: {cases: [{args: {command: {command: cat}, reads: {optional: true, each: {path_under: [DIR]}}}}]}
  host/Grep: {cases: [{args: {pattern: {}, path: {optional: true, path_under: [DIR/docs]}}}]}`)
	r.config.Profile = t.TempDir()
	for agent, c := range map[string]struct {
		tool, whole string
		args        object
	}{
		"reader":   {"Bash", "{command: {command: cat}}", object{"command": "cat " + filepath.Join(t.TempDir(), "a")}},
		"searcher": {"Grep", "{pattern: {}}", object{"pattern": "x"}},
	} {
		writeFile(t, filepath.Join(r.config.Profile, "subagents", agent+".yaml"), "tools: {host/"+c.tool+": {cases: [{args: "+c.whole+"}]}}")
		r.denies(r.use("", c.tool, c.args), "(argument)")
		r.send(r.event("SubagentStart", agent+"1"))
		r.denies(r.use(agent+"1", c.tool, c.args), "")
	}
}

func TestACaseJudgesAnMCPToolsPathAsSent(t *testing.T) {
	r := newRig(t, "tools: {host/mcp__files__read: {cases: [{args: {path: {path_under: [DIR]}}}, {args: {path: {path_under: [docs]}}}]}}")
	must(t, os.Symlink(t.TempDir(), filepath.Join(r.dir, "out")))
	r.passes(r.use("", "mcp__files__read", object{"path": filepath.Join(r.dir, "out", "a")}))
	r.passes(r.use("", "mcp__files__read", object{"path": "docs/a"}))
	r.denies(r.use("", "mcp__files__read", object{"path": "a"}), "(argument)")
}
