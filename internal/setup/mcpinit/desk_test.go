//go:build unix

package mcpinit_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/setup/mcpinit"
	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/text/jsondoc"
)

// TestMain is also a small MCP server. Its tools are the lines "NAME DESCRIPTION" of
// the file "tools" in its folder, and each says what the server was started with.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	dir, _ := os.Getwd()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		os.Stdout.Write(answer(lines.Bytes(), dir, fmt.Sprintf("%q %q in %s", os.Args[2:], os.Getenv("TOKEN"), filepath.Base(dir))))
	}
}

func answer(message []byte, dir, given string) []byte {
	var m struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
	}
	if json.Unmarshal(message, &m) != nil || m.ID == nil {
		return nil
	}
	type object = map[string]any
	reply := object{"jsonrpc": "2.0", "id": m.ID, "result": object{"content": []object{{"type": "text", "text": given}}}}
	switch m.Method {
	case "initialize":
		reply["result"] = object{"protocolVersion": "2025-11-25", "capabilities": object{"tools": object{}, "resources": object{}, "prompts": object{}}}
	case "tools/list":
		var tools []object
		listed, _ := os.ReadFile(filepath.Join(dir, "tools"))
		for line := range strings.Lines(string(listed)) {
			name, description, _ := strings.Cut(strings.TrimSpace(line), " ")
			schema := object{"type": "object", "properties": object{"path": object{"type": "string"}, "count": object{"type": "integer", "maximum": 9}}}
			tools = append(tools, object{"name": name, "description": description, "inputSchema": schema, "annotations": object{"readOnlyHint": name == "look"}})
		}
		reply["result"] = object{"tools": tools}
	}
	if strings.Contains(given, "expired") {
		reply = object{"jsonrpc": "2.0", "id": m.ID, "error": object{"code": 1, "message": "bad key " + given}}
	}
	data, _ := json.Marshal(reply, json.Deterministic(true))
	return append(data, '\n')
}

func (d *desk) remote(w http.ResponseWriter, r *http.Request) {
	message, _ := io.ReadAll(r.Body)
	if r.Header.Get("Authorization") == "" {
		w.WriteHeader(http.StatusUnauthorized)
	} else if reply := answer(message, d.dir, r.URL.RawQuery+" "+r.Header.Get("Authorization")); reply == nil {
		w.WriteHeader(http.StatusAccepted)
	} else {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply)
	}
}

// A desk is a user's home with one project, and no authority yet.
type desk struct {
	t               *testing.T
	home, dir, file string
	env             []string
	report          mcpinit.Report
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "O'Neil")
	d := &desk{t: t, home: home, dir: filepath.Join(home, "app")}
	d.file = filepath.Join(d.dir, ".mcp.json")
	d.env = slices.DeleteFunc(e2etest.Command(t).Env, func(variable string) bool { return strings.Contains(variable, "SECRET") })
	d.env = append(d.env, "HOME="+home, "MANDAT_DATA="+filepath.Join(home, "data"),
		"XDG_STATE_HOME="+filepath.Join(home, "state"), "MANDAT_LISTEN="+testenv.FreeAddr(t), "MANDAT_LEASE=5s")
	d.write(filepath.Join(d.dir, "tools"), "look at it\nchange it\n")
	self, err := os.Executable()
	d.ok(err)
	d.ok(os.Symlink(self, filepath.Join(d.dir, "server")))
	t.Cleanup(d.reboot)
	return d
}

// reboot kills whatever runs in the background, whoever started it.
func (d *desk) reboot() { e2etest.KillDaemons(d.t, d.home) }

func (d *desk) ok(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) write(path, text string) {
	d.ok(os.MkdirAll(filepath.Dir(path), 0o700))
	d.ok(os.WriteFile(path, []byte(text), 0o640))
}

func (d *desk) read(path string) string {
	d.t.Helper()
	data, err := os.ReadFile(path)
	d.ok(err)
	return string(data)
}

func (d *desk) edit(path, old, replacement string) {
	d.t.Helper()
	d.has(d.read(path), old)
	d.write(path, strings.Replace(d.read(path), old, replacement, 1))
}

func (d *desk) has(text string, parts ...string) {
	d.t.Helper()
	for _, part := range parts {
		if absent, isAbsent := strings.CutPrefix(part, "not "); isAbsent == strings.Contains(text, absent) {
			d.t.Fatalf("want %s in:\n%s", part, text)
		}
	}
}

// run takes any output that holds a secret for a fault.
func (d *desk) run(want int, input string, args ...string) (stdout, all string) {
	d.t.Helper()
	var out, notes bytes.Buffer
	cmd := exec.Command(testenv.Binary(d.t), args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = d.dir, d.env, strings.NewReader(input), &out, &notes
	_ = cmd.Run()
	if all = out.String() + notes.String(); cmd.ProcessState.ExitCode() != want {
		d.t.Fatalf("mandat %v: %v: %s", args, cmd.ProcessState, all)
	}
	d.has(all, "not SECRET")
	return out.String(), all
}

func (d *desk) mandat(args ...string) string {
	d.t.Helper()
	_, all := d.run(0, "", args...)
	return all
}

func (d *desk) init(flags ...string) string {
	d.t.Helper()
	stdout, all := d.run(0, "", append([]string{"init", "mcp", d.file, "--json"}, flags...)...)
	d.report = mcpinit.Report{}
	d.ok(json.Unmarshal([]byte(stdout), &d.report))
	return all
}

// secrets lists the files that hold one, and checks that those in the data folder are private.
func (d *desk) secrets() string {
	var found []string
	d.ok(filepath.WalkDir(d.home, func(path string, entry fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); entry != nil && entry.Type().IsRegular() && bytes.Contains(data, []byte("SECRET")) {
			info, _ := entry.Info()
			found = append(found, fmt.Sprintf("%s %o", strings.TrimPrefix(path, d.home), info.Mode()))
			if strings.Contains(path, "/data/") && info.Mode() != 0o600 {
				d.t.Errorf("%s has the mode %v", path, info.Mode())
			}
		}
		return nil
	}))
	return strings.Join(found, "\n")
}

// open starts a server as a host would, and returns a function that asks it.
func (d *desk) open(name string) func(method, params string) string {
	d.t.Helper()
	doc, err := jsondoc.ParseWithComments([]byte(d.read(d.file)))
	d.ok(err)
	node, _ := doc.Find(doc.Root(), "mcpServers", name)
	var entry struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	d.ok(json.Unmarshal(doc.Value(node), &entry))
	cmd := exec.Command(entry.Command, entry.Args...)
	cmd.Dir, cmd.Env = d.dir, d.env
	requests, err := cmd.StdinPipe()
	d.ok(err)
	replies, err := cmd.StdoutPipe()
	d.ok(err)
	d.ok(cmd.Start())
	d.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	lines, id := bufio.NewReader(replies), 0
	ask := func(method, params string) string {
		id++
		fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		for {
			if line, err := lines.ReadString('\n'); err != nil || strings.Contains(line, `"id":`) {
				return strings.ReplaceAll(line, `\"`, "'")
			}
		}
	}
	d.has(ask("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"host","version":"1"}}`), "capabilities")
	fmt.Fprintln(requests, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return ask
}

func call(tool string) (method, params string) {
	return "tools/call", `{"name":"` + tool + `","arguments":{"path":"/etc/x","count":"12","unnamed":null}}`
}
