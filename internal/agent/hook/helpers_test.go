package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/issuer"
	"github.com/mandat/mandat/sdk/mandattest"
)

type object = map[string]any

// A rig is a hook with an authority, and a project in dir.
type rig struct {
	*mandattest.Authority
	t        *testing.T
	dir      string
	config   Config
	own      credential.Credential
	options  client.Options
	operator *client.Client
}

// newRig enrols a lead with a grant in which DIR stands for the project.
func newRig(t *testing.T, ceiling string, configure ...func(*issuer.Config)) *rig {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	r := &rig{Authority: mandattest.New(t, configure...), t: t}
	var err error
	r.dir, err = filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	r.own, err = credential.Load(r.AddLead("lead", strings.ReplaceAll(ceiling, "DIR", r.dir)))
	must(t, err)
	admin, err := credential.Load(r.Operator)
	must(t, err)
	r.operator, err = client.New(r.URL, admin.Key, client.Options{})
	must(t, err)
	r.config = Config{Host: ClaudeCode, Open: func() (*session.Store, error) {
		c, err := client.New(r.own.Issuer, r.own.Key, r.options)
		if err != nil {
			return nil, err
		}
		return session.Open(r.own, c)
	}}
	return r
}

type answer struct {
	code           int
	stdout, stderr string
}

// send takes the input as text, or else encodes it.
func (r *rig) send(input any) answer {
	text, isText := input.(string)
	if !isText {
		data, _ := json.Marshal(input)
		text = string(data)
	}
	var stdout, stderr strings.Builder
	code := Run(r.t.Context(), r.config, strings.NewReader(text), &stdout, &stderr)
	return answer{code, stdout.String(), stderr.String()}
}

// event is Claude Code's input in session "s", inside a sub-agent if one is named.
func (r *rig) event(name, agent string) object {
	e := object{"hook_event_name": name, "session_id": "s", "cwd": r.dir}
	if agent != "" {
		e["agent_id"], e["agent_type"] = agent, strings.TrimRight(agent, "0123456789")
	}
	return e
}

func (r *rig) use(agent, tool string, args object) object {
	e := r.event("PreToolUse", agent)
	e["tool_name"], e["tool_input"] = tool, args
	return e
}

func (r *rig) passes(input any) {
	r.t.Helper()
	if got := r.send(input); got != (answer{}) {
		r.t.Errorf("%.200v: got %+v, want silence", input, got)
	}
}

func (r *rig) denies(input any, why string) {
	r.t.Helper()
	if got := r.send(input); got.code != exitDeny || !strings.Contains(got.stderr, why) {
		r.t.Errorf("%.200v: got %+v, want a denial with %q", input, got, why)
	}
}

func (r *rig) delegations() []api.Delegation {
	page, err := client.Call(r.t.Context(), r.operator, api.Delegations, api.DelegationQuery{Ended: true})
	must(r.t, err)
	return page.Delegations
}

func writeFile(t *testing.T, path, text string) string {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
