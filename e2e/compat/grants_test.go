package compat

import (
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

// A released gateway cannot hold a call to what it does not know, so it must
// refuse the whole token, even for a tool that has no new key.
func TestAReleasedVerifierRefusesNewKeysAndNothingElse(t *testing.T) {
	t.Parallel()
	a := e2etest.Serve(t)
	a.Commands = e2etest.Released(t)
	s := newSite(t, a)
	a.Commands = e2etest.Today(t)
	s.admitted("lead", "/docs/a")
	for name, tools := range map[string]string{
		"cases":           `"api/PUT":{"cases":[{"args":{"path":{"equals":"/a"}}},{"args":{"path":{"equals":"/b"}}}]}`,
		"no-cases":        `"api/PUT":{"cases":[]}`,
		"confirm":         `"api/PUT":{"confirm":true}`,
		"approvers":       `"api/PUT":{"approvals":1,"approvers":["subject"]}`,
		"nullable":        `"api/PUT":{"args":{"body":{"max":5,"nullable":true}}}`,
		"run-not":         `"host/Bash":{"args":{"command":{"command":[{"run":"git push","not":["--force"]}]}}}`,
		"run-stdin":       `"host/Bash":{"args":{"command":{"command":[{"run":"cat","stdin":true}]}}}`,
		"relative-folder": `"api/PUT":{"args":{"body":{"path_under":["docs"]}}}`,
		"any-relative":    `"api/PUT":{"args":{"body":{"path_under":["."]}}}`,
		"onward":          `"api/PUT":{"onward":["api/GET"]}`,
		"onward-ttl":      `"api/PUT":{"onward_ttl":60}`,
		"grant-sha256":    testenv.LimitedTools("api", 100),
	} {
		s.Run("agent", "add", name, "--grant", file(t, `{"tools":{"api/GET":{},`+tools+`}}`), "--out", s.credential(name))
		s.delegate(name, name+"-heir", "{}")
		s.delegate(name+"-heir", name+"-plain", "tools: [api/GET]")
		if got := s.stubborn(name + "-heir")("/docs/a"); got != "invalid_token" {
			t.Errorf("a token with %s: %s", name, got)
		}
		s.admitted(name+"-plain", "/docs/a")
	}
}

// Released commands can use a token by hash, but for those that read its grant.
func TestReleasedCommandsWithALargeGrant(t *testing.T) {
	t.Parallel()
	a := e2etest.Serve(t)
	s := newSite(t, a)
	a.Commands = e2etest.Released(t)
	s.Run("agent", "add", "large", "--grant", file(t, `{"tools":{"api/GET":{},"host/Read":{},`+testenv.LimitedTools("api", 998)+`}}`), "--out", s.credential("large"))
	s.admitted("large", "/docs/a")
	wantText(t, s.exits(1, "", "delegate", "--as", s.credential("large"), "--name", "heir", "--out", s.credential("heir")), "is written, but")
	s.admitted("heir", "/docs/a")
	s.delegate("heir", "reader", "tools: [api/GET]")
	s.admitted("reader", "/docs/a")
	event := `{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/srv","tool_name":"Read","tool_input":{"file_path":"/srv/a"}}`
	wantText(t, s.exits(2, event, "hook", "claude-code", "--as", s.credential("large")), "grant_sha256")
	testenv.Eventually(t, "the gateway's decisions", func() bool { return s.decisions("api") >= 3 })
	s.verifiedExport()
}
