package hook

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/issuer"
)

const anything = `tools: [host/*]`

func TestBadInputDenies(t *testing.T) {
	r := newRig(t, anything)
	const good = `{"hook_event_name":"PreToolUse","tool_name":"Read","tool_input":{"file_path":"/a"}}`
	r.passes(good)
	r.passes("\uFEFF" + good + "\r\n")
	for _, input := range []string{
		"", "null", "[]", "{}", good[:40], good + good,
		strings.Replace(good, "PreToolUse", "Unheard", 1),
		strings.Replace(good, `"Read"`, `""`, 1),
		strings.Replace(good, `"Read"`, `7`, 1),
		strings.Replace(good, `{"file_path":"/a"}`, `null`, 1),
		strings.Replace(good, `"file_path":"/a"`, `"file_path":"/a","file_path":"/b"`, 1),
		strings.Replace(good, `"file_path":"/a"`, `"file_path":"/a","FILE_PATH":"/b"`, 1),
		strings.Replace(good, "/a", strings.Repeat("a", maxInputBytes), 1),
	} {
		r.denies(input, "Mandat denied")
	}
}

func TestFailuresDeny(t *testing.T) {
	r := newRig(t, anything)
	call := r.use("", "Read", object{})
	r.config.Open = func() (*session.Store, error) { return nil, os.ErrNotExist }
	r.denies(call, "does not exist")
	r.config.Open = func() (*session.Store, error) { panic("a bug") }
	r.denies(call, "a bug")
	r.config.Invalid = io.ErrUnexpectedEOF
	r.denies(call, "unexpected EOF")
	if got := r.send(r.event("SubagentStop", "a1")); got.code != exitWarn {
		t.Errorf("a failed SubagentStop must not keep the sub-agent going: %+v", got)
	}
}

func TestSilentInputDenies(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if code := Run(ctx, Config{Host: ClaudeCode}, silent, io.Discard, io.Discard); code != exitDeny {
		t.Errorf("exit code %d", code)
	}
}

func TestHangingAuthorityDenies(t *testing.T) {
	r := newRig(t, anything)
	link := testenv.Proxy(t, strings.TrimPrefix(r.URL, "http://"))
	link.Silence()
	r.own.Issuer = "http://" + link.Addr
	r.denies(r.use("", "Read", object{}), "(unavailable)")
}

func TestOnlyAYesAllows(t *testing.T) {
	r := newRig(t, anything)
	call := r.use("", "Read", object{})
	r.passes(call)
	for _, body := range []string{``, `{}`, `null`, `{"decision":"true"}`, `<html>`} {
		r.options.Transport = roundTripper(func(*http.Request) (*http.Response, error) {
			w := httptest.NewRecorder()
			w.Body.WriteString(body)
			return w.Result(), nil
		})
		r.denies(call, "Mandat denied")
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestApproval(t *testing.T) {
	r := newRig(t, `tools: {host/Bash: {approvals: 1}}`)
	answer := func(id string, approve bool) {
		_, err := client.Call(t.Context(), r.operator, api.Answer, api.ApprovalAnswer{ID: id, Approve: approve})
		must(t, err)
	}
	call := r.use("", "Bash", object{"command": "make deploy"})
	id := regexp.MustCompile(`mandat approvals approve (\w+)`).FindStringSubmatch(r.send(call).stderr)
	if id == nil {
		t.Fatal("the denial does not say how to approve")
	}
	answer(id[1], true)
	r.passes(call)

	r.config.Wait = 50 * time.Millisecond
	r.denies(call, "/console/approvals/apr_")

	r.config.Wait = time.Minute
	for command, want := range map[string]int{"yes": exitProceed, "no": exitDeny} {
		code := make(chan int)
		go func() { code <- r.send(r.use("", "Bash", object{"command": command})).code }()
		testenv.Eventually(t, "a request for approval", func() bool {
			list, err := client.Call(t.Context(), r.operator, api.Approvals, api.ApprovalQuery{})
			must(t, err)
			for _, request := range list.Approvals {
				if strings.Contains(string(request.Args), `"`+command+`"`) {
					answer(request.ID, want == exitProceed)
					return true
				}
			}
			return false
		})
		if got := <-code; got != want {
			t.Errorf("after the answer %q, the exit code is %d", command, got)
		}
	}
}

func TestModifiedArguments(t *testing.T) {
	policy := writeFile(t, t.TempDir()+"/policy.yaml", `rules: [{name: brief, when: "true", verdict: modify, set: {timeout: "5"}}]`)
	r := newRig(t, `tools: {host/Bash: {args: {reads: {}}, other_args: allow}}`, func(c *issuer.Config) { c.PolicyFile = policy })
	const changed = `{"command":"ls","timeout":5}`
	got := r.send(r.use("", "Bash", object{"command": "ls"}))
	if got.code != 0 || !strings.Contains(got.stdout, `"updatedInput":`+changed) || strings.Contains(got.stdout, "allow") {
		t.Errorf("Claude Code: %+v", got)
	}
	r.config.Host = Cursor
	got = r.send(object{"hook_event_name": "preToolUse", "cwd": r.dir, "tool_name": "Shell", "tool_input": object{"command": "ls"}})
	if got != (answer{stdout: `{"permission":"allow","updated_input":` + changed + `}`}) {
		t.Errorf("Cursor: %+v", got)
	}
	r.denies(object{"hook_event_name": "beforeShellExecution", "cwd": r.dir, "command": "pwd"}, "cannot change them")
}

func TestCursor(t *testing.T) {
	r := newRig(t, `
tools:
  host/Read: {args: {file_path: {path_under: ['DIR']}}}
  host/Bash: {args: {command: {command: [ls]}}}
  "host/MCP:query": {args: {table: {equals: a}}}`)
	r.config.Host = Cursor
	for _, c := range []struct {
		input   object
		allowed bool
	}{
		{object{"hook_event_name": "beforeReadFile", "file_path": "a", "content": "x"}, true},
		{object{"hook_event_name": "beforeReadFile", "file_path": "../a"}, false},
		{object{"hook_event_name": "beforeShellExecution", "command": "ls -l", "cwd": ""}, true},
		{object{"hook_event_name": "beforeShellExecution", "command": "ls; rm x"}, false},
		{object{"hook_event_name": "preToolUse", "tool_name": "Shell", "tool_input": object{"command": "ls"}}, true},
		{object{"hook_event_name": "preToolUse", "tool_name": "Write", "tool_input": object{}}, false},
		{object{"hook_event_name": "beforeMCPExecution", "tool_name": "query", "tool_input": `{"table":"a"}`}, true},
		{object{"hook_event_name": "beforeMCPExecution", "tool_name": "query", "tool_input": `{"table":"b"}`}, false},
		{object{"hook_event_name": "beforeMCPExecution", "tool_name": "query", "tool_input": `{"table":`}, false},
		{object{"hook_event_name": "beforeMCPExecution", "tool_name": "Bash", "tool_input": `{"command":"ls"}`}, false},
	} {
		c.input["conversation_id"], c.input["workspace_roots"] = "c", []string{r.dir}
		got := r.send(c.input)
		allowed := got == answer{stdout: `{"permission":"allow"}`}
		denied := got.code == exitDeny && strings.HasPrefix(got.stdout, `{"permission":"deny","user_message":"Mandat denied`)
		if allowed != c.allowed || denied == c.allowed {
			t.Errorf("%v: %+v", c.input, got)
		}
	}
}

func TestTiers(t *testing.T) {
	r := newRig(t, "tier: read\n"+anything)
	r.passes(r.use("", "Read", object{}))
	for _, tool := range []string{"Write", "Bash", "Unheard", "mcp__files__read"} {
		r.denies(r.use("", tool, object{}), "(tier)")
	}
	r.config.Profile = t.TempDir()
	writeFile(t, r.config.Profile+"/tools.yaml", "tools: {mcp__files__*: {tier: read}, mcp__files__write: {tier: write}}")
	r.passes(r.use("", "mcp__files__read", object{}))
	r.denies(r.use("", "mcp__files__write", object{}), "(tier)")
}
