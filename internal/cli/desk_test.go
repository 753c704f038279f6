//go:build unix

package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

// A desk is a user's project, with a home folder and no authority yet.
type desk struct {
	t    testing.TB
	dir  string
	home string
	env  []string
	set  struct {
		PID      int    `json:"pid"`
		Lead     string `json:"lead"`
		Grant    string `json:"grant"`
		Settings string `json:"settings"`
		Applied  bool   `json:"applied"`
	}
}

func newDesk(t testing.TB) *desk {
	home := filepath.Join(t.TempDir(), "O'Neil $HOME")
	d := &desk{t: t, home: home, dir: filepath.Join(home, "My {app}")}
	d.env = e2etest.Command(t).Env
	d.env = append(d.env, "HOME="+home, "MANDAT_LISTEN="+testenv.FreeAddr(t))
	d.ok(os.MkdirAll(d.dir, 0o700))
	t.Cleanup(d.reboot)
	return d
}

func (d *desk) ok(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) exec(input, program string, args ...string) (code int, output string) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin = d.dir, d.env, strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(out)
}

func (d *desk) mandat(args ...string) string {
	d.t.Helper()
	code, output := d.exec("", testenv.Binary(d.t), args...)
	if code != 0 {
		d.t.Fatalf("mandat %v: exit code %d: %s", args, code, output)
	}
	return output
}

func (d *desk) says(want int, text string, args ...string) string {
	d.t.Helper()
	code, output := d.exec("y\n", testenv.Binary(d.t), args...)
	if code != want || !strings.Contains(output, text) {
		d.t.Errorf("mandat %v: exit code %d, and not %d with %q:\n%s", args, code, want, text, output)
	}
	return output
}

func (d *desk) init(host string) {
	d.t.Helper()
	d.set.PID = 0
	d.ok(json.Unmarshal([]byte(d.mandat("init", host, "--json")), &d.set))
}

// reboot kills whatever runs in the background, whoever started it.
func (d *desk) reboot() { e2etest.KillDaemons(d.t, d.home) }

func (d *desk) write(path, text string) {
	d.t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(d.dir, path)
	}
	d.ok(os.MkdirAll(filepath.Dir(path), 0o700))
	d.ok(os.WriteFile(path, []byte(text), 0o700))
}

func (d *desk) read(path string) string {
	d.t.Helper()
	text, err := os.ReadFile(path)
	d.ok(err)
	return string(text)
}

func (d *desk) replace(path, old, replacement string) {
	d.write(path, strings.ReplaceAll(d.read(path), old, replacement))
}

// hook runs the installed command as Claude Code would.
func (d *desk) hook(tool, args string, want int, why string) {
	d.t.Helper()
	var settings struct {
		Hooks map[string][]struct {
			Hooks []struct {
				Command string `json:"command"`
			} `json:"hooks"`
		} `json:"hooks"`
	}
	d.ok(json.Unmarshal([]byte(d.read(d.set.Settings)), &settings))
	code, output := d.exec(d.input(tool, args), "sh", "-c", settings.Hooks["PreToolUse"][0].Hooks[0].Command)
	if code != want || !strings.Contains(output, why) || (code == 0) != (output == "") {
		d.t.Errorf("%s %s: exit code %d: %s", tool, args, code, output)
	}
}

func (d *desk) input(tool, args string) string {
	return `{"hook_event_name":"PreToolUse","session_id":"s","cwd":"` + d.dir + `","tool_name":"` + tool + `","tool_input":` + args + `}`
}

// as returns the exit code for an event of a sub-agent, whose id is its type, and whether the host is to ask.
func (d *desk) as(agent, event, tool, args string) (code int, asks bool) {
	input := strings.Replace(d.input(tool, args), `"PreToolUse"`, `"`+event+`","permission_mode":"default","agent_id":"`+agent+`","agent_type":"`+agent+`"`, 1)
	code, output := d.exec(input, testenv.Binary(d.t), "hook", "claude-code", "--profile", filepath.Dir(d.set.Grant))
	return code, strings.Contains(output, `"ask"`)
}

func (d *desk) answers(agent, tool, args, want string) {
	d.t.Helper()
	got := "passes"
	if code, asks := d.as(agent, "PreToolUse", tool, args); code != 0 {
		got = "refused"
	} else if asks {
		got = "asks"
	}
	if got != want {
		d.t.Errorf("for %q, %s %s %s; want: %s", agent, tool, args, got, want)
	}
}

func newProjectDesk(t *testing.T) *desk {
	t.Parallel()
	d := newDesk(t)
	d.env = append(d.env, "MANDAT_DATA="+filepath.Join(d.home, "data"), "CLAUDE_CONFIG_DIR=")
	d.write("go.mod", "module example.com/app\n")
	return d
}
