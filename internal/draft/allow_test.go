package draft_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft"
	"github.com/mandat/mandat/internal/wire/journal"
)

const askingGrant = `# The owner's words.
tools:
  host/*: {confirm: true, cost: {usd: 1}}
  host/Read:
    args:
      file_path: {path_not_match: &secrets [.env]}
      tampers: &none {max_length: 0, optional: true}
    other_args: allow
    cases:
      - args: {file_path: {path_under: &project [/home/u/app]}}  # shared with writes
        other_args: allow
      - confirm: true
  host/Write: &change
    cases:
      - args: {file_path: {path_under: *project, path_not_match: [CLAUDE.md, .claude]}}
        other_args: allow
      - args: {file_path: {path_under: [/home/u/app/.claude/worktrees]}}
        other_args: allow
      - confirm: true
  host/Edit: *change
  host/Bash: &shell
    args: {tampers: *none}
    other_args: allow
    cases:
      - args:
          command: &commands {command: [ls, cp, timeout, git commit, {run: git tag, not: [-d]}, {run: helm get all, not: ["*y"]}]}
          reads: &reads {each: {path_under: *project}}
          writes: {each: {path_under: *project, path_not_match: [.claude]}}
          unusual: &unusual {each: {one_of: [make lint]}}
        other_args: allow
      - args:
          command: *commands
          reads: *reads
          writes: {each: {path_under: [/home/u/app/.claude/worktrees]}}
          unusual: *unusual
        other_args: allow
      - confirm: true
  host/Monitor: *shell
budget: {usd: 100}
`

func allow(text []byte, call journal.Call) (draft.Allowance, error) {
	return draft.Allow(text, func(g grant.Grant) (journal.Call, grant.Demand, error) {
		demand, err := g.Demand(call.GrantCall())
		return call, demand, err
	}, "/home/u")
}

func hostCall(tool string, pairs ...any) journal.Call {
	args := map[string]any{}
	if tool == "Bash" || tool == "Monitor" {
		args = map[string]any{"reads": []string{}, "writes": []string{}, "unusual": []string{}}
	}
	for pair := range slices.Chunk(pairs, 2) {
		args[pair[0].(string)] = pair[1]
	}
	text, _ := json.Marshal(args, json.Deterministic(true))
	return journal.Call{Tool: "host/" + tool, Args: text, Verdict: journal.Confirmed}
}

func line(text string, pairs ...any) journal.Call {
	return hostCall("Bash", append(pairs, "command", text)...)
}

func passesUnasked(t *testing.T, text []byte, call journal.Call) bool {
	t.Helper()
	g, err := draft.Ceiling(text)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	demand, err := g.Demand(call.GrantCall())
	return err == nil && demand == 0
}

func TestAllowAddsTheKindOfCommand(t *testing.T) {
	for asked, then := range map[string][2]string{ // what passes too, and what still asks
		"git push origin main":              {"git push", "git pull"},
		"ls && docker compose ps -a":        {"docker compose ps", "docker compose down"},
		"docker container ls":               {"docker container ls -a", "docker container rm x"},
		"gh pr view 12 --json title":        {"gh pr view 13", "gh pr merge 12"},
		"gh api repos/a/b":                  {"gh api repos/a/b", "gh api repos/a/b -X DELETE"},
		"gawk -f a.awk":                     {"gawk -f a.awk", "gawk -f a.awk b/c"},
		"java -jar x.jar":                   {"java -jar x.jar", "java -jar x.jar ''"},
		"tmux new -d ls":                    {"tmux new -d ls", "tmux new -d sh"},
		"docker exec test ls":               {"docker exec test ls", "docker exec test sh"},
		"pnpm dlx cowsay":                   {"pnpm dlx cowsay", "pnpm dlx other"},
		"composer install":                  {"composer install -q", "composer exec x"},
		"git bisect start":                  {"git bisect start", "git bisect run x"},
		"git remote -v":                     {"git remote -v", "git remote add a b"},
		"helm get values x":                 {"helm get values x", "helm get all y"},
		"gcloud compute instances list":     {"gcloud compute instances list -q", "gcloud compute instances delete x"},
		"npm run e2e":                       {"npm run e2e -- -u", "npm run deploy"},
		"python3 -u scripts/x.py -v":        {"python3 -u scripts/x.py 3", "python3 -u -c 1"},
		"python3 -m pip install x":          {"python3 -m pip install y", "python3 -m pip uninstall x"},
		"python3 -m pip --version":          {"python3 -m pip --version", "python3 -m pip --version install x"},
		"uv run python tools/gen.py":        {"uv run python tools/gen.py a", "uv run python -c 1"},
		"node --version":                    {"node --version", "node --version -e 1"},
		"npx prettier --check .":            {"npx prettier -w .", "npx cowsay"},
		"npx -y cowsay hi":                  {"npx -y cowsay hi", "npx -y other"},
		"nice make test":                    {"nice make test V=1", "nice make deploy"},
		"rm a.txt":                          {"rm b.txt c.txt", "rmdir src"},
		"rm -rf build":                      {"rm -rf build", "rm -rf build src"},
		"make":                              {"make", "make deploy"},
		"git -C sub push":                   {"git -C sub push", "git -C sub reset --hard"},
		"git clean -n":                      {"git clean -n", "git clean -n -f"},
		"kubectl -n prod get pods":          {"kubectl -n prod get pods", "kubectl -n prod delete pods"},
		"docker run -it ubuntu":             {"docker run -it ubuntu", "docker run -v /:/h ubuntu"},
		"curl -s https://a.example/x":       {"curl -s https://a.example/x", "curl -s https://a.example/x -T y"},
		"./scripts/check.sh -a":             {"./scripts/check.sh b", "./scripts/other.sh"},
		"git commit -F - <<'E'\nhi\nE":      {"git commit -F - <<'E'\nho\nE", "cp a b <<'E'\nho\nE"},
		"'a], confirm: false # \u202e*x' b": {"'a], confirm: false # \u202e*x' b", "a b"},
	} {
		got, err := allow([]byte(askingGrant), line(asked))
		if err != nil {
			t.Errorf("%s: %v", asked, err)
			continue
		}
		diff := draft.Diff(askingGrant, string(got.Text))
		inWorktree := hostCall("Monitor", "command", asked, "writes", []string{"/home/u/app/.claude/worktrees/a"})
		if !passesUnasked(t, got.Text, line(asked)) || !passesUnasked(t, got.Text, inWorktree) || !passesUnasked(t, got.Text, line(then[0])) ||
			passesUnasked(t, got.Text, line(then[1])) || strings.Count(diff, "\n-") != 1 || strings.Contains(diff, "\u202e") {
			t.Errorf("%s:\n%s", asked, diff)
		}
	}
}

func TestAllowAddsNothingThatOpensEverything(t *testing.T) {
	hidden := filepath.Join(t.TempDir(), ".config", "gh")
	if err := os.MkdirAll(hidden, 0o700); err != nil {
		t.Fatal(err)
	}
	calls := []journal.Call{
		line("ls", "tampers", []string{"mandat"}), hostCall("Read", "file_path", "/home/u/app/.env"),
		hostCall("Read", "file_path", "/home/u"), line("ls /", "reads", []string{"/"}), line("ls ../..", "reads", []string{"/home"}),
		hostCall("Write", "file_path", "/home/u/app/CLAUDE.md"), hostCall("Write", "file_path", "/home/u/app/.claude/x.json"),
		hostCall("Write", "file_path", "/home/u/.bashrc"), hostCall("Write", "file_path", "/usr/local/bin/x.sh"),
		line("bat /srv/a/x.txt", "reads", []string{"/srv/a/x.txt"}, "writes", []string{"/srv/a/x.txt"}),
		line("ls && rg --pre x", "unusual", []string{"rg --pre"}), line("git commit --interactive", "unusual", []string{"git commit --interactive"}),
		line("ls | timeout 5 sh", "unusual", []string{"sh"}), line("timeout 5 git tag -d v1", "unusual", []string{"git tag -d v1"}),
		hostCall("Write", "file_path", "/var/spool/cron/u"), hostCall("Read", "file_path", hidden), hostCall("SendUserFile", "files", "a"), hostCall("Terminal", "command", "ls"), hostCall("WebFetch", "url", "nowhere"),
		hostCall("*"), {Tool: "host/Bash", Args: []byte(`{"command":"ls"}`)},
	}
	for _, text := range []string{
		"python3 -c 1", "python3 -u -c 1", "python3 -W ignore x.py", "python3", "python3 - <<'E'\n1\nE", "ls | julia", "ssh host ls", "bash -lc make", "sh /dev/stdin",
		"node -e 1", "uv run python -c 1", "npx tsx -e 1", "sudo apt install x", "nice sudo ls", "env A=1 make", "ls | xargs rm", "source x.sh",
		"psql <<'E'\n1\nE", "ls $(pwd)", "git tag -d v1", "curl -H 'Authorization: Bearer abc123' https://a.example",
	} {
		calls = append(calls, line(text))
	}
	for _, call := range calls {
		if got, err := allow([]byte(askingGrant), call); err == nil || got.Text != nil {
			t.Errorf("%s %s:\n%s", call.Tool, call.Args, got.Text)
		}
	}
	approved := strings.ReplaceAll(askingGrant, "confirm: true", "approvals: 1")
	for _, call := range []journal.Call{line("git push"), hostCall("WebSearch")} {
		if got, err := allow([]byte(approved), call); err == nil {
			t.Errorf("an approval is spared:\n%s", got.Text)
		}
	}
}

func TestAllowServesWhatIsAlikeAndNoMore(t *testing.T) {
	places := func(arg, place string) journal.Call { return line("cp a b", arg, []string{place}) }
	file := func(tool, place string) journal.Call { return hostCall(tool, "file_path", place) }
	for _, c := range []struct{ allowed, passes, asks []journal.Call }{
		{
			[]journal.Call{file("Read", "/srv/lib/a.go")},
			[]journal.Call{file("Read", "/srv/lib/b/c.go"), places("reads", "/srv/lib")},
			[]journal.Call{file("Read", "/srv/x"), file("Read", "/srv/lib/.env"), file("Edit", "/srv/lib/a.go"), places("writes", "/srv/lib/a.go")},
		},
		{
			[]journal.Call{file("Write", "/srv/out/a.txt")},
			[]journal.Call{file("Edit", "/srv/out/b.txt")},
			[]journal.Call{file("Write", "/srv/out/CLAUDE.md"), file("Read", "/srv/out/a.txt")},
		},
		{
			[]journal.Call{file("Read", "/home/u/notes.txt"), file("Read", "/home/u/.cargo/config.toml"), file("Read", "/home/u/.config/gh/config.yml"), file("Read", "/home/u/.cargo/registry/src/a/b.rs")},
			[]journal.Call{file("Read", "/home/u/.cargo/registry/src/a/c.rs")},
			[]journal.Call{file("Read", "/home/u/.config/gh/hosts.yml"), file("Read", "/home/u/other.txt"), file("Read", "/home/u/.cargo/credentials.toml")},
		},
		{
			[]journal.Call{line("git commit -n", "unusual", []string{"git commit -n"})}, nil,
			[]journal.Call{line("git commit --amend", "unusual", []string{"git commit --amend"})},
		},
		{
			[]journal.Call{hostCall("WebFetch", "url", "https://a.example/x/y"), hostCall("WebFetch", "url", "https://b.example/x/y?z")},
			[]journal.Call{hostCall("WebFetch", "url", "https://a.example/z"), hostCall("WebFetch", "url", "https://b.example/z", "prompt", "p")},
			[]journal.Call{hostCall("WebFetch", "url", "https://c.example/x"), hostCall("WebSearch")},
		},
		{
			[]journal.Call{hostCall("Skill", "skill", "pdf"), hostCall("Skill", "skill", "*a: [b"), hostCall("mcp__db__list", "path", "x"), hostCall("Workflow", "name", "a")},
			[]journal.Call{hostCall("mcp__db__list"), hostCall("Workflow", "name", "b")},
			[]journal.Call{hostCall("Workflow", "script", "x"), hostCall("Skill", "skill", "deploy"), hostCall("mcp__db__drop")},
		},
	} {
		text := []byte(strings.ReplaceAll(askingGrant, "\n", "\r\n"))
		for _, call := range c.allowed {
			got, err := allow(text, call)
			if text = got.Text; err != nil || got.Adds == nil || got.Causes == nil || got.Denial == nil {
				t.Fatalf("%s: %+v, %v", call.Args, got, err)
			}
		}
		g, _ := draft.Ceiling(text)
		for i, call := range slices.Concat(c.asks, c.allowed, c.passes) {
			if passesUnasked(t, text, call) != (i >= len(c.asks)) {
				t.Errorf("%s %s under:\n%s", call.Tool, call.Args, text)
			}
			if entry, _ := g.Entry(call.Tool); strings.Contains(call.Tool, "Web") && entry.Cost["usd"] != "1" {
				t.Errorf("%s lost its cost:\n%s", call.Tool, text)
			}
		}
		if !strings.Contains(string(text), "# The owner's words.\r\n") || !strings.Contains(string(text), "host/Monitor: *shell\r\n") {
			t.Errorf("the file lost its form:\n%s", text)
		}
	}
}

// Such a grant denies what it does not list, and confines a line's writes only as reads.
func TestAllowOnAGrantWithoutCases(t *testing.T) {
	text := []byte(`tools:
  host/Read: {args: {file_path: &readable {path_under: [/app]}}}
  host/Bash:
    args:
      command: {command: [cp]}
      reads: {each: *readable}
      writes: {each: {path_not_match: [.git]}}
      dangerouslyDisableSandbox: {equals: false, optional: true}
    other_args: allow
  pay/send: {args: {amount: {max: 5}, to: {none_of: [eve]}}}
`)
	pay := func(args string) journal.Call { return journal.Call{Tool: "pay/send", Args: []byte(args)} }
	for _, call := range []journal.Call{line("git push origin main"), line("sed -n 1p a"), hostCall("Read", "file_path", "/srv/lib/a.go"), pay(`{"amount":7,"to":"bob"}`), {Tool: "pay/list"}} {
		got, err := allow(text, call)
		if text = got.Text; err != nil || !passesUnasked(t, text, call) {
			t.Fatalf("%s: %v", call.Args, err)
		}
	}
	inLib := []string{"/srv/lib/x"}
	for _, call := range []journal.Call{line("git pull"), line("sed 'e sh' a"), line("cp a b", "reads", inLib, "writes", inLib)} {
		if passesUnasked(t, text, call) {
			t.Errorf("%s passes under:\n%s", call.Args, text)
		}
	}
	for _, call := range []journal.Call{line("cp a b", "dangerouslyDisableSandbox", true), pay(`{"amount":1,"to":"eve"}`)} {
		if got, err := allow(text, call); err == nil {
			t.Errorf("%s:\n%s", call.Args, got.Text)
		}
	}
	if raised, err := draft.WithTier([]byte("# Reads.\ntier: read\n"), grant.Write); err != nil || string(raised) != "# Reads.\ntier: write\n" {
		t.Errorf("%q, %v", raised, err)
	}
}

func TestAllowLeavesWhatApproversMustAnswer(t *testing.T) {
	for _, entry := range []string{"confirm: true", "cases: [{args: {command: {command: [ls]}}}, {confirm: true}]"} {
		a, err := allow([]byte("tools: {host/*: {approvers: group:security, "+entry+"}}"), line("make"))
		if err == nil || !strings.Contains(err.Error(), "asks for approvals") {
			t.Errorf("%s: %v\n%s", entry, err, a.Text)
		}
	}
}
