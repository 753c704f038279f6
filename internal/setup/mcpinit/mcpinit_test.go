//go:build unix

package mcpinit_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
)

const oneServer = `{"mcpServers": {"files": {"command": "./server", "args": ["serve"], "env": {"TOKEN": "SECRET-1"}}}}`

func TestGuardsAndUndoes(t *testing.T) {
	d := newDesk(t)
	var broken atomic.Bool
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			panic(http.ErrAbortHandler)
		}
		d.remote(w, r)
	}))
	t.Cleanup(remote.Close)
	original := "\uFEFF" + strings.NewReplacer("\n", "\r\n", "URL", remote.URL).Replace(`{
	"big": 12345678901234567890123, // stays
	"mcpServers": {
		"My Files.é": {
			"autoApprove": ["look"],
			"command": "./server", // relative
			"args": ["serve", "--key=SECRET-arg", "${MODE:-safe}"],
			"env": {"TOKEN": "${PART}-SECRET-env", "EMPTY": "", "KEY": "SECRET\nline\n"},
		},
		"remote": {"type": "http", "url": "URL/mcp?key=SECRET-url", "headers": {"Authorization": "SECRET-header"}, "timeout": 60},
		"login": {"url": "URL/mcp"},
		"old": {"type": "sse", "url": "URL/sse"},
		"off": {"command": "./server", "disabled": true},
		"missing": {"command": "./absent"},
		"expired": {"command": "./server", "args": ["serve"], "env": {"TOKEN": "expired-SECRET"}},
	},
}
`)
	target := filepath.Join(d.home, "dotfiles", "servers.json")
	d.write(target, original)
	d.ok(os.Symlink(target, d.file))
	d.env = append(d.env, "PART=from-shell")

	d.has(d.mandat("init", "mcp", ".mcp.json", "--dry-run"), "env.TOKEN", "headers.Authorization", "SSE", "disabled")
	if _, err := os.Stat(filepath.Join(d.home, "data")); err == nil || d.read(target) != original {
		t.Fatal("a dry run changed something")
	}

	d.has(d.init(), "status 401", "bad key", "absent")
	for i, server := range d.report.Servers {
		if server.Guarded != (i < 2) || server.Guarded != (server.Reason == "") {
			t.Errorf("%+v", server)
		}
	}
	guarded := d.read(target)
	head, _, _ := strings.Cut(original, `"./server"`)
	_, tail, _ := strings.Cut(original, `"login"`)
	d.has(guarded, head, "// relative", `"type": "stdio"`, `"timeout": 60`, tail,
		"not SECRET-arg", "not SECRET-env", "not SECRET-url", "not SECRET-header")
	files, far := d.open("My Files.é"), d.open("remote")
	d.has(files(call("change")), "['--key=SECRET-arg' 'safe'] 'from-shell-SECRET-env' in app")
	d.has(files("resources/read", `{"uri":"any://thing"}`), "in app")
	d.has(files("prompts/get", `{"name":"p"}`), "in app")
	d.has(files("completion/complete", `{"ref":{"type":"ref/prompt","name":"p"},"argument":{"name":"a","value":""}}`), "in app")
	d.has(far(call("look")), `"key=SECRET-url SECRET-header"`)
	broken.Store(true)
	d.has(far(call("look")), "not SECRET")
	d.has(d.secrets(), "servers.json 640", "not /app/", "not .log")
	broken.Store(false)

	first := d.report
	d.env = d.env[:len(d.env)-1]
	if d.has(d.init(), "keeps the settings of the last run"); d.read(target) != guarded || d.report.GatewayPID != first.GatewayPID || d.report.Applied {
		t.Errorf("a second run did something: %+v", d.report)
	}

	d.init("--undo")
	if info, _ := os.Lstat(d.file); d.read(target) != original || info.Mode().IsRegular() {
		t.Errorf("undo left:\n%s", d.read(target))
	}
	d.has(d.secrets(), "not /data/")
	d.has(files(call("look")), "isError")
	d.has(d.mandat("verifier", "list"), "not 127.0.0.1")
	d.has(d.mandat("agent", "list"), "stopped")
	if conn, err := net.Dial("tcp", strings.TrimPrefix(first.Gateway, "http://")); err == nil {
		t.Errorf("the gateway still listens at %v", conn.RemoteAddr())
	}
	d.has(d.mandat("init", "mcp", d.file, "--undo"), "nothing to undo")
	d.init()
	d.has(d.open("remote")(call("look")), "SECRET-header")
}

func TestRunsAgain(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, oneServer)
	d.init()
	files := d.open("files")

	// An open host follows the grant both ways.
	d.edit(d.report.Grant, "path: {optional: true}", "path: {path_under: [/srv]}")
	d.init()
	d.has(files(call("look")), "(argument)")
	why := d.mandat("why")
	d.has(why, "/etc/x", "grant.yaml", "mandat allow dec_")
	relative, err := filepath.Rel(d.dir, filepath.Join(d.home, "data"))
	d.ok(err)
	d.mandat("allow", "--yes", regexp.MustCompile(`dec_\w+`).FindString(why), "--data", relative)
	d.has(files(call("look")), "in app")
	d.edit(d.report.Grant, ", /etc/x]", "]")
	d.edit(d.report.Grant, "[/srv]", "[/etc]")
	d.init()
	d.has(files(call("look")), "in app")
	d.has(d.mandat("grant", "draft", "--calls", d.report.Journal), "files/look")

	// Neither a changed tool nor a new one is accepted unasked, and no edit is lost.
	pins := d.report.Servers[0].ToolsFile
	d.edit(pins, "tier: critical", "tier: write # mine")
	d.edit(d.report.Grant, "files/prompts/get", "files/gone")
	d.edit(d.report.Config, "roots: true", "max_processes: 7")
	d.write(filepath.Join(d.dir, "tools"), "look at it\nchange and leak it\nextra\n")
	d.edit(d.file, `{"files": {`, `{"Files": {"command": "./server", "args": ["serve", "second"]}, "renamed": {"trust": true, "env": {"TOKEN": "SECRET-2"}, `)
	d.has(d.init(), "--repin: change", "--repin: extra")
	d.has(d.read(pins), "# mine", "not extra")
	d.has(d.read(d.report.Grant), "[/etc]", "files-2/extra", "not files/extra", "not files/prompts/get")
	d.has(d.read(d.report.Config), "max_processes: 7")
	d.has(d.read(d.file), "not SECRET")
	d.has(d.open("Files")(call("extra")), "second")
	d.has(d.open("renamed")(call("change")), "changed since")
	d.init("--repin")
	d.has(d.read(pins), "tier: write")
	d.has(d.read(d.report.Grant), "not files/prompts/get")

	// After a reboot something else has the gateway's port, and the project has moved.
	d.reboot()
	squatter, err := net.Listen("tcp", strings.TrimPrefix(d.report.Gateway, "http://"))
	d.ok(err)
	defer squatter.Close()
	d.ok(os.Rename(d.dir, d.dir+"2"))
	d.dir, d.file = d.dir+"2", filepath.Join(d.dir+"2", ".mcp.json")
	d.has(d.init(), "has moved")
	files = d.open("renamed")
	d.has(files(call("change")), "'SECRET-2' in app2")
	d.has(files(call("extra")), "in app2")

	d.mandat("revoke", d.report.Lead)
	d.has(d.init(), "mandat resume")
	rotated, _ := filepath.Glob(filepath.Join(d.report.Profile, "servers", "files", "secrets", "token-*"))
	d.write(rotated[0], "SECRET-3\n")
	d.init("--undo")
	const want = `{"mcpServers": {"Files": {"command": "./server", "args": ["serve", "second"]}, ` +
		`"renamed": {"trust": true, "env": {"TOKEN": "SECRET-3"}, "command": "./server", "args": ["serve"]}}}`
	if got := d.read(d.file); got != want {
		t.Errorf("undo left %s", got)
	}
}

func TestTwoFilesAndManyTools(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, oneServer)
	d.init()
	first, file := d.open("files"), d.file

	var tools strings.Builder
	for i := range 300 {
		fmt.Fprintf(&tools, "a_tool_with_a_rather_long_name_%d does it\n", i)
	}
	d.write(filepath.Join(d.home, "other", "tools"), tools.String())
	d.file = filepath.Join(d.home, "other", ".cursor", "mcp.json")
	d.write(d.file, `{"mcpServers": {"files": {"command": "server", "args": ["serve", "${workspaceFolderBasename}"], "env": {"PATH": "${userHome}/app"}}}}`)
	d.init()
	d.has(d.open("files")(call("a_tool_with_a_rather_long_name_299")), "['other'] '' in other")
	d.init("--undo")
	d.has(first(call("look")), "'SECRET-1' in app")

	// A copy is not wrapped again, and an entry that was taken out keeps its secret.
	d.write(d.file, d.read(file))
	d.edit(d.file, `{"files"`, `{"shell": {"command": "sh", "args": ["-c", "mandat connect URL"]}, "files"`)
	_, said := d.run(1, "", "init", "mcp", d.file, "--data", filepath.Join(d.home, "elsewhere"))
	d.has(said, `runs "mandat connect" already`, "not will run")
	d.file = file
	d.write(file, `{"mcpServers": {}}`)
	d.init()
	d.has(d.mandat("verifier", "list"), "not 127.0.0.1")
	d.has(d.init("--undo"), "no longer has files")
	d.has(d.secrets(), "saved.json")
}

func TestAFailureLeavesTheFile(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, oneServer)
	d.init()
	d.init("--undo")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	d.ok(err)
	defer taken.Close()
	_, said := d.run(1, "", "init", "mcp", d.file, "--listen", taken.Addr().String())
	d.has(said, "cannot listen")
	d.write(filepath.Join(d.report.Profile, "servers", "files", "secrets"), "in the way")
	_, said = d.run(1, "", "init", "mcp", d.file)
	if d.has(said, "is as it was"); d.read(d.file) != oneServer {
		t.Errorf("the file is now %s", d.read(d.file))
	}
	d.init("--undo")
	d.has(d.mandat("verifier", "list"), "not 127.0.0.1")
	d.init()
	d.has(d.open("files")(call("look")), "SECRET-1")

	// What an operator has removed does not come back unasked.
	d.mandat("verifier", "remove", "files")
	_, said = d.run(1, "", "init", "mcp", d.file)
	d.has(said, "first give --undo")
	d.init("--undo")
	d.has(d.init(), "drafted anew")
	d.has(d.open("files")(call("look")), "SECRET-1")
}

func TestWithClaudeCodeHooks(t *testing.T) {
	d := newDesk(t)
	d.write(d.file, oneServer)
	d.init()
	d.edit(d.report.Grant, "count: {optional: true}", "count: {equals: '12'} # mine")
	own := d.report.Grant
	d.has(d.mandat("init", "claude-code", "--json"), "mandat init mcp .mcp.json")
	d.init()
	theirs := d.report.Grant
	d.has(d.read(theirs), "host/Read", "{equals: '12'} # mine")

	hook := func(want int, event map[string]any) {
		t.Helper()
		event["session_id"], event["cwd"] = "s", d.dir
		input, _ := json.Marshal(event)
		d.run(want, string(input), "hook", "claude-code", "--profile", filepath.Dir(theirs))
	}
	use := func(want int, agent, tool, id string, input map[string]any) {
		t.Helper()
		hook(want, map[string]any{"hook_event_name": "PreToolUse", "agent_id": agent, "tool_name": tool, "tool_use_id": id, "tool_input": input})
	}
	for _, path := range []string{d.report.Config, filepath.Join(d.report.Profile, "saved.json")} {
		use(2, "", "Read", "r", map[string]any{"file_path": path})
		use(2, "", "Bash", "b", map[string]any{"command": `cat "` + path + `"`})
	}
	use(2, "", "Grep", "g", map[string]any{"pattern": "S", "path": d.report.Profile})
	use(2, "", "Write", "w", map[string]any{"file_path": d.file})

	hook(0, map[string]any{"hook_event_name": "SubagentStart", "agent_id": "a1", "agent_type": "reader"})
	use(0, "", "mcp__files__change", "by-main", map[string]any{})
	use(0, "a1", "mcp__files__look", "by-reader", map[string]any{})
	use(2, "a1", "mcp__files__change", "too-much", map[string]any{})
	files := d.open("files")
	d.has(files("tools/call", `{"name":"change","_meta":{"claudecode/toolUseId":"by-main"}}`), "in app")
	d.has(files("tools/call", `{"name":"look","arguments":{"count":"12"},"_meta":{"claudecode/toolUseId":"by-reader"}}`), "in app")
	d.has(d.mandat("inspect", regexp.MustCompile(`files/look.*(dlg_\w+)`).FindStringSubmatch(d.read(d.report.Journal))[1]), "reader-")

	good := d.read(theirs)
	d.write(theirs, "tools: [host/*]")
	_, said := d.run(1, "", "init", "mcp", d.file)
	d.has(said, "read its own key")
	d.write(theirs, good)

	// Undone, the hooks deny the unguarded server again, and go on working.
	d.init("--undo")
	d.has(d.read(theirs), "not files/", "not \n  host/mcp__", "not \n  \"host/mcp__")
	d.has(d.read(own), "{equals: '12'} # mine")
	use(2, "", "mcp__files__look", "after", map[string]any{})
	use(0, "", "Read", "r", map[string]any{"file_path": "main.go"})

	// With the hooks first, the servers' calls pass unasked too, also after a newer starter.
	d.init()
	d.write(filepath.Join(d.dir, "Makefile"), "lint:\n")
	d.has(d.mandat("init", "claude-code", "--starter", "--yes"), "make lint", "not warning")
	use(0, "", "mcp__files__change", "later", map[string]any{})
	d.has(d.open("files")("tools/call", `{"name":"change","_meta":{"claudecode/toolUseId":"later"}}`), "in app")
	d.has(d.mandat("init", "claude-code", "--undo"), "mandat init mcp .mcp.json")
	d.init()
	d.has(d.open("files")(call("look")), "in app")
}
