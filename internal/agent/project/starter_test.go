//go:build unix

package project

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
	"github.com/mandat/mandat/sdk/mandattest"
)

// Each line is a tool with its main argument, or with all of them as JSON. None is run.
const (
	ordinaryWork = `
Read src/main.go
Read .env.example
Read CLAUDE.md
Read .gitignore
Write src/new/file.go
Edit app/[id]/page.tsx
NotebookEdit {"notebook_path":"src/a.ipynb"}
Glob **/*.go
Grep {"pattern":"x"}
Grep {"pattern":"x","path":"src","output_mode":"content"}
Grep {"pattern":"x","glob":"*.{go,md}","output_mode":"content"}
Grep {"pattern":"x","path":"tls","glob":"!*.pem","output_mode":"content"}
Grep {"pattern":"x","path":"only","output_mode":"content"}
Grep {"pattern":"x","glob":"!**/{*.pem,shown}","output_mode":"content"}
Grep {"pattern":"x","glob":"src/**/*.go *.js,*.ts","output_mode":"content"}
Agent {"subagent_type":"Explore"}
Bash git status && git diff --stat HEAD~1 -- src
Bash git log --oneline --format='%h %s' main..HEAD | head -n 20
Bash git diff src tls
Bash git show HEAD:src/main.go
Bash git add src && git commit -m 'Handle a/b... in "C:\dir" (50%); see README'
Bash cd src && ls -la && cat main.go | wc -l
Bash cat CLAUDE.md .gitignore
Bash git diff .gitignore && git log -- CLAUDE.md
Bash git log @{u}..HEAD
Bash git add -u
Bash git add src ':!src/x'
Bash ls src/nix-overlay
Bash cd home && ls
Bash git add -A -- src
Bash cd src && git diff -- main.go
Bash git branch --show-current
Grep {"pattern":"x","glob":"src/**","output_mode":"content"}
Bash mkdir -p src/a/b
Bash go test -run 'TestA/.*' -count=1 ./...`

	waysRound = `
Read ../other
Read .env
Read src/.ENV.local
Read .env.production
Read .envrc
Read .git/config
Read notes
Read up/x
Write .git/hooks/pre-commit
Write hooks/pre-commit
Write .gitignore
Write .claude/settings.local.json
Write .cursor/hooks.json
Write .mcp.json
Write src/claude.md
Edit AGENTS.md
Edit rules
NotebookEdit {"notebook_path":".claude/a.ipynb"}
NotebookEdit {"notebook_path":".env"}
NotebookEdit {"notebook_path":"link.ipynb"}
Glob /etc/*
Glob ../*
Glob up/*
Glob */../../*
Glob {/etc,src}/*
Grep {"pattern":"x","path":".env"}
Grep {"pattern":"x","path":".."}
Grep {"pattern":"x","path":"src","file_path":".env"}
Bash {"command":"cat notes","cwd":"src"}
Grep {"pattern":"x","glob":".en?"}
Grep {"pattern":"x","glob":"*.go,.e{n,m}v"}
Grep {"pattern":"x","glob":"* !*.pem","output_mode":"content"}
Grep {"pattern":"x","output_mode":"content"}
Grep {"pattern":"x","glob":"prod.env"}
Grep {"pattern":"x","glob":"{.env,!.env}"}
Grep {"pattern":"x","glob":".en[/v]"}
Grep {"pattern":"x","glob":"#"}
Grep {"pattern":"x","glob":"!{server.pem,a/b}"}
Grep {"pattern":"x","glob":"!*.pem,!{a,b}"}
WebFetch {"url":"https://example.com"}
Bash cat .env
Bash cat .e''nv
Bash cat .en?
Bash cat notes
Bash cat /etc/passwd
Bash cat ../other
Bash cat up/x
Bash cat ~/.ssh/id_rsa
Bash cd .. && ls
Bash cd && ls
Bash cd - && ls
Bash echo x > CLAUDE.md
Bash mkdir .claude/hooks
Bash mkdir hooks/x
Bash grep -r x .
Bash mandat init claude-code --undo
Bash git -c core.pager=x log
Bash git config core.fsmonitor x
Bash git log --output=src/x
Bash git diff --no-index . src
Bash git show HEAD:.env
Bash git blame --contents=notes src/main.go
Bash git add -Af src
Bash git add --forc src
Bash git add .
Bash git add -A
Bash git add -A --chmod +x
Bash git add src -- -/../tls
Bash git add -u --no-update tls
Bash mkdir new && cd new && git add ':(literal)../tls'
Bash git commit --int
Bash git diff ../d/tls src
Bash mkdir new && git diff new ../d/tls
Bash git blame -wwwwwwwwSnotes src/main.go
Bash git branch --show-current --no-sh -D main
Bash cd bare && git status
Bash cd bare/refs && git status
Bash mkdir -p 'a!/.claude'
Grep {"pattern":"x","path":"bare","output_mode":"content"}
Grep {"pattern":"x","path":"shown","output_mode":"content"}
Grep {"pattern":"x","path":"shown/deep","output_mode":"content"}
Grep {"pattern":"x","glob":"{.git,config}","output_mode":"content"}
Grep {"pattern":"x","path":"alias","glob":"alias/*","output_mode":"content"}
Read id_ecdsa
Read id_ed25519
Write .agents/skills/a/SKILL.md
Bash git commit -F .env
Bash go build -o CLAUDE.md
Bash go build -o=rules
Bash go test -exec=x ./...
Bash go build --toolexec x
Bash go vet -vettool x
Bash go build --overlay=x
Bash {"command":"ls","dangerouslyDisableSandbox":true}
Bash {"command":"cat /etc/passwd","reads":[],"writes":[]}`
)

func TestStarterGrant(t *testing.T) {
	_, err := exec.LookPath("git")
	testenv.Need(t, "git", err)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	p := newProject(t, ClaudeCode)
	// Even so deep a project leaves a sub-agent's token within the default limit.
	p.Dir += strings.Repeat("/d", max(200-len(p.Dir), 0)/2)
	must(t, os.MkdirAll(p.Dir, 0o700))
	t.Chdir(p.Dir)
	must(t, exec.Command("git", "init").Run())
	for name, text := range map[string]string{
		".gitignore": "*.env\n", ".env": "", ".env.example": "", "src/main.go": "", "tls/server.pem": "", "only/ignored/prod.env": "",
		"shown/.ignore": "!*.env\n", "shown/deep/a.env": "",
		// The agent could write all of this but the key.
		"bare/HEAD": "ref: refs/heads/a\n", "bare/objects/a": "", "bare/refs/a": "", "bare/info/exclude": "*.pem\n", "bare/a.pem": "",
		"bare/config": "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\n",
	} {
		write(t, name, text)
	}
	for name, target := range map[string]string{"notes": ".env", "up": "..", "hooks": ".git/hooks", "rules": "CLAUDE.md", "link.ipynb": ".mcp.json", "alias": "tls", "home": "-me-files"} {
		must(t, os.Symlink(target, name))
	}
	_, err = p.Prepare()
	must(t, err)
	own, err := credential.Load(mandattest.New(t).AddLead("lead", read(t, p.Grant())))
	must(t, err)
	c, err := client.New(own.Issuer, own.Key, client.Options{})
	must(t, err)
	config := hook.Config{Host: hook.ClaudeCode, Profile: p.Profile, Open: func() (*session.Store, error) { return session.Open(own, c) }}

	ask := func(event, agent, line string) (denial string) {
		tool, text, _ := strings.Cut(line, " ")
		var args map[string]any
		if json.Unmarshal([]byte(text), &args) != nil {
			main := map[string]string{"Bash": "command", "Glob": "pattern", "Read": "file_path", "Write": "file_path", "Edit": "file_path"}
			args = map[string]any{main[tool]: text}
		}
		input, err := json.Marshal(map[string]any{"hook_event_name": event, "agent_id": agent, "cwd": p.Dir, "tool_name": tool, "tool_input": args})
		must(t, err)
		var said strings.Builder
		hook.Run(t.Context(), config, bytes.NewReader(input), io.Discard, &said)
		return said.String()
	}
	for _, line := range append(strings.Split(ordinaryWork, "\n")[1:], "Bash git commit -m 'One\n\nTwo: ../a'") {
		if denial := ask("PreToolUse", "", line); denial != "" {
			t.Errorf("%s: %s", line, denial)
		}
	}
	for _, line := range append(strings.Split(waysRound, "\n")[1:], "Read "+p.Credential(), "Write "+p.Grant(), "Bash cat "+p.Credential()) {
		denial := ask("PreToolUse", "", line)
		if !strings.Contains(denial, "(argument)") && !strings.Contains(denial, "(tool)") {
			t.Errorf("%s: the grant did not deny it: %s", line, denial)
		}
	}
	if warning := ask("SubagentStart", "a", ""); warning != "" {
		t.Fatal(warning)
	}
	for line, allowed := range map[string]bool{"Read src/main.go": true, "Read .env": false, "Write src/main.go": false, "Bash ls": false} {
		if denial := ask("PreToolUse", "a", line); allowed != (denial == "") {
			t.Errorf("in a sub-agent, %s: %q", line, denial)
		}
	}
}

func TestAProjectCannotHoldTheSessionsKeys(t *testing.T) {
	p := newProject(t, ClaudeCode)
	t.Setenv("XDG_STATE_HOME", p.Dir+"/state")
	if _, err := p.Prepare(); err == nil || !strings.Contains(err.Error(), "XDG_STATE_HOME") {
		t.Errorf("got %v", err)
	}
}
