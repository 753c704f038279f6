package hostfile_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/agent/hostfile"
)

func read(t *testing.T, path, text string) (*hostfile.File, error) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return hostfile.Read(path)
}

func TestLaunch(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("SET", "shell")
	_, _ = read(t, filepath.Join(home, "app", ".env"), "\uFEFF# keys\r\nexport A = \"a #1\"\r\nB=b=c # why\r\nC=\r\n")
	_, _ = read(t, filepath.Join(home, "app", "long.env"), "A=\"SECRET\nmore\"\n")
	for _, c := range [][3]string{
		{"app/.mcp.json", `{"command": "x", "args": ["${SET}", "${UNSET:-d}", "$SET", 8080, "${CLAUDE_PROJECT_DIR}"]}`, `{[x shell d $SET 8080 ~/app] ~/app map[]`},
		{"app/.mcp.json", `{"command": "x", "env": {"UNSET": "${UNSET}"}}`, `UNSET, which is not set`},
		{"app/.mcp.json", `{"url": "https://h/${SET}", "headers": {"A": "Bearer ${SET}", "accept": "x"}}`, `https://h/shell map[A:Bearer shell]}`},
		{"app/.mcp.json", `{"command": "x", "env": {"PATH": "./bin"}}`, `map[PATH:~/app/bin]`},
		{"app/.mcp.json", `{"url": "https://u:p@h/"}`, `https://h/ map[Authorization:Basic dTpw]`},
		{"app/.mcp.json", `{"url": "https://h", "oauth": {}}`, `signs in`},
		{"app/.mcp.json", `{"url": "https://h", "headersHelper": "x"}`, `runs a program`},
		{"app/.mcp.json", `{"url": "https://h", "bearerToken": "SECRET"}`, `its "bearerToken"`},
		{"app/.mcp.json", `{"url": "https://h", "maxTokens": 5, "autoApprove": []}`, `https://h map[]`},
		{"app/.mcp.json", `{"url": "https://h", "transport": "sse"}`, `SSE transport`},
		{"app/.mcp.json", `{"url": "wss://h"}`, `WebSockets`},
		{"app/.mcp.json", `{"url": "SECRET"}`, `does not start with http`},
		{"app/.mcp.json", `{"command": "x", "args": "SECRET"}`, `not a list`},
		{"app/.mcp.json", `"SECRET"`, `no command and no URL`},
		{"Claude/claude_desktop_config.json", `{"command": "x", "args": ["${SET}"], "env": {"N": 1, "GONE": null}}`, `{[x ${SET}] ~ map[N:1]`},
		{"Claude/claude_desktop_config.json", `{"command": "x", "args": ["--dir=./a"]}`, `relative path`},
		{"app/.cursor/mcp.json", `{"command": "${userHome}${/}x", "args": ["${env:SET}", "${workspaceFolder}"]}`, `{[~/x shell ~/app] ~/app`},
		{"app/.cursor/mcp.json", `{"command": "x", "args": ["Key:${SET}"], "env": {"SET": "own"}}`, `[x Key:${SET}]`},
		{"app/.cursor/mcp.json", `{"command": "x", "envFile": ".env", "env": {"C": "own"}}`, `map[A:a #1 B:b=c C:own]`},
		{"app/.cursor/mcp.json", `{"command": "x", "envFile": "long.env"}`, `line 1 of`},
		{".cursor/mcp.json", `{"command": "x", "args": ["${workspaceFolder}"]}`, `only the host knows`},
		{"app/.vscode/mcp.json", `{"command": "x", "env": {"K": "${input:key}"}}`, `only the host knows the value of ${input:key}`},
		{"app/.vscode/mcp.json", `{"command": "x", "sandboxEnabled": true}`, `sandbox`},
		{".codeium/windsurf/mcp_config.json", `{"serverUrl": "https://h/mcp"}`, `https://h/mcp`},
		{"app/.gemini/settings.json", `{"command": "x", "cwd": "./sub", "env": {"K": "$SET"}}`, `~/app/sub map[K:shell]`},
		{"app/.gemini/settings.json", `{"httpUrl": "https://h/mcp", "url": "https://h/sse"}`, `https://h/mcp`},
		{"cline_mcp_settings.json", `{"transportType": "SSE", "url": "https://h"}`, `SSE transport`},
		{"cline_mcp_settings.json", `{"command": "x", "disabled": true}`, `disabled`},
	} {
		f, err := read(t, filepath.Join(home, c[0]), `{"mcpServers": {"s": `+c[1]+`}}`)
		if err != nil {
			t.Fatal(err)
		}
		launch, err := f.Entries[0].Launch()
		got := fmt.Sprint(launch)
		if err != nil {
			got = err.Error()
		}
		if got = filepath.ToSlash(strings.ReplaceAll(got, home, "~")); !strings.Contains(got, c[2]) || strings.Contains(got, "SECRET") {
			t.Errorf("%s in %s: got %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestFindsEachList(t *testing.T) {
	f, err := read(t, filepath.Join(t.TempDir(), ".claude.json"), `{"servers": {"a": {}}, "mcp": {"servers": {"b": {}}},
		"projects": {"/srv/app": {"mcpServers": {"a": {"command": "x"}}}, "/other": 1}, "history": "cut \ud83d"}`)
	if err != nil || len(f.Entries) != 3 || f.Entries[0].ID == f.Entries[2].ID {
		t.Fatal(f, err)
	}
	if launch, err := f.Entries[2].Launch(); err != nil || filepath.ToSlash(launch.Dir) != "/srv/app" {
		t.Error(launch, err)
	}
}

func TestRefusesABadFile(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"a\": SECRET}":             "line 2",
		"{\"a\": 1,\n\n\"a\": 2}":       "line 3",
		`{"a": 1} /* SECRET`:            "line 1",
		`[]`:                            "not a JSON object",
		"{\x00}\x00":                    "UTF-16",
		strings.Repeat(`{"a":`, 20_000): "depth",
	} {
		if _, err := read(t, filepath.Join(t.TempDir(), "f.json"), text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}

// However an entry is laid out, it stays valid, and keeps its comments and the host's keys.
func TestEditsAnyLayout(t *testing.T) {
	random, path := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "f.json")
	gaps := []string{"", " ", "\n  ", "\r\n\t", ` /* ", } */ `, " // it's \", ]\n"}
	gap := func() string { return gaps[random.IntN(len(gaps))] }
	comments := func(text string) int { return strings.Count(text, " // it") + strings.Count(text, "/* ") }
	for range 300 {
		members := []string{`"command": "x//y"`, `"args": ["SECRET,]",]`, `"env": {"K": "SECRET"}`, `"timeout": 1e999`, `"cwd": "a"`, `"type": "stdio"`}
		random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		for i := range members {
			members[i] = gap() + members[i] + gap()
		}
		text := "{" + strings.Join(members, ",") + []string{"", ","}[random.IntN(2)] + gap() + "}"
		f, err := read(t, path, `{"mcpServers": {"s": `+text+`}}`)
		if err != nil {
			t.Fatal(text, err)
		}
		want, _ := f.Entries[0].Launch()
		guarded := f.Entries[0].Running([]string{"mandat", "connect", "u"})
		got, err := guarded.Restored(text).Launch()
		if len(guarded.Connect()) != 3 || strings.Contains(guarded.Text, "SECRET") || !strings.Contains(guarded.Text, `"timeout": 1e999`) ||
			comments(guarded.Text) != comments(text) || err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%s\nbecame %s\nand then %v, %v", text, guarded.Text, got, err)
		}
	}
}

func TestWriteKeepsWhatTheHostSavedMeanwhile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f.json")
	f, _ := read(t, path, `{"mcpServers": {"s": {"command": "x"}}}`)
	changed := []hostfile.Entry{f.Entries[0].Running([]string{"y", "z"})}
	_, _ = read(t, path, `{"mcpServers": {"s": {"command": "mine"}}}`)
	if f.Write(changed) == nil {
		t.Error("an edited entry was overwritten")
	}
	_, _ = read(t, path, `{"starts": 2, "mcpServers": {"s": {"command": "x"}}}`)
	err := f.Write(changed)
	if got, _ := os.ReadFile(path); err != nil || string(got) != `{"starts": 2, "mcpServers": {"s": {"command": "y", "args": ["z"]}}}` {
		t.Errorf("%s, %v", got, err)
	}
}
