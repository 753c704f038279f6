//go:build unix

package project

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk/mandattest"
)

// A desk is a repository under the starter grant, with its hook and a real authority. No call is run.
type desk struct {
	*Project
	t      *testing.T
	config hook.Config
	// names writes this machine's folders for those in a call.
	names *strings.Replacer
}

func newDesk(t *testing.T, furnish func(*testing.T)) *desk {
	_, err := exec.LookPath("git")
	testenv.Need(t, "git", err)
	home, err := realpath.Of(t.TempDir())
	must(t, err)
	for name, value := range map[string]string{"HOME": home, "XDG_STATE_HOME": "", "CLAUDE_CONFIG_DIR": "", "CLAUDE_CODE_TMPDIR": home + "/tmp"} {
		t.Setenv(name, value)
	}
	d := &desk{Project: in(home+"/work/app", ClaudeCode, home+"/data"), t: t}
	encoded := notAlphanumeric().ReplaceAllString(d.Dir, "-")
	d.names = strings.NewReplacer("/PROJECT", d.Dir, "-PROJECT", encoded, "/HOME", home, "/PROFILE", d.Profile,
		"/private/tmp/", home+"/tmp/", "/tmp/claude-1000/", fmt.Sprintf("%s/tmp/claude-%d/", home, os.Getuid()))
	must(t, os.MkdirAll(d.Dir, 0o700))
	t.Chdir(d.Dir)
	must(t, exec.Command("git", "init").Run())
	furnish(t)
	starter, _, warnings, err := d.starterGrant()
	if must(t, err); warnings != nil {
		t.Error(warnings)
	}
	write(t, d.Profile+"/subagents/default.yaml", "tier: read")
	d.enrol(starter)
	return d
}

func (d *desk) enrol(ceiling string) {
	own, err := credential.Load(mandattest.New(d.t).AddLead("lead-"+strings.ToLower(rand.Text()), ceiling))
	must(d.t, err)
	c, err := client.New(own.Issuer, own.Key, client.Options{})
	must(d.t, err)
	d.config = hook.Config{Host: hook.ClaudeCode, Profile: d.Profile, Open: func() (*session.Store, error) { return session.Open(own, c) }}
}

// ask takes a tool's name, and its main argument or all of them as JSON.
func (d *desk) ask(agent, call string) (answer, why string) {
	tool, text, _ := strings.Cut(call, " ")
	var args map[string]any
	if json.Unmarshal([]byte(text), &args) != nil {
		main := map[string]string{"Bash": "command", "Monitor": "command", "PowerShell": "command", "Glob": "pattern"}
		args = map[string]any{cmp.Or(main[tool], "file_path"): text}
	}
	return d.send(map[string]any{"hook_event_name": "PreToolUse", "agent_id": agent, "cwd": "/PROJECT", "tool_name": tool, "tool_input": args})
}

// send returns "passes", "asks" or "refused". A denial for another cause than the grant is none of these.
func (d *desk) send(event map[string]any) (answer, why string) {
	event["permission_mode"], event["session_id"] = "default", "s"
	input, err := json.Marshal(event)
	must(d.t, err)
	var stdout, stderr bytes.Buffer
	code := hook.Run(d.t.Context(), d.config, strings.NewReader(d.names.Replace(string(input))), &stdout, &stderr)
	switch why = stdout.String() + stderr.String(); {
	case code == 0 && why == "":
		return "passes", why
	case code == 0 && strings.Contains(why, `"permissionDecision":"ask"`):
		return "asks", why
	case code == 2 && (strings.Contains(why, "(argument)") || strings.Contains(why, "(tool)") || strings.Contains(why, "(tier)")):
		return "refused", why
	}
	return "failed", why
}
