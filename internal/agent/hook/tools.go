package hook

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/agent/reach"
	"github.com/mandat/mandat/internal/agent/session"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// The files of a profile.
const (
	CredentialFile = "lead.json"
	SubagentsDir   = "subagents"
	DefaultType    = "default"
	ToolsFile      = "tools.yaml"
)

// A nature is how risky a tool is, and what the Rule of Two counts for it.
type nature struct {
	Tier   grant.Tier `yaml:"tier"`
	Labels []string   `yaml:"labels"`
}

var (
	harmless = nature{Tier: grant.Read}
	reading  = nature{grant.Read, []string{"sensitive_data"}}
	writing  = nature{Tier: grant.Write}
	running  = nature{grant.Critical, []string{"sensitive_data", "external_effect"}}
	// A URL or a query carries data out.
	browsing = nature{grant.Write, []string{"untrusted_input", "external_effect"}}
)

// Bookkeeping are the hosts' own tools that plan, report or pass messages, and touch nothing else.
var Bookkeeping = []string{
	"AskUserQuestion", "BashOutput", "EnterPlanMode", "ExitPlanMode", "KillShell", "ListAgents", "ReadLints", "ReportFindings", "SendMessage",
	"StructuredOutput", "SubagentHandback", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite",
	"ToolSearch", "WaitForMcpServers",
}

// acting describes the hosts' other tools. One that is in neither is critical.
var acting = map[string]nature{
	"Read": reading, "Grep": reading, "LSP": reading, "Glob": harmless, "LS": harmless, "Agent": harmless, "Task": harmless,
	"Write": writing, "Edit": writing, "MultiEdit": writing, "NotebookEdit": writing, "Delete": {Tier: grant.Critical},
	"Bash": running, "Shell": running, "PowerShell": running, "Monitor": running, "WebFetch": browsing, "WebSearch": browsing,
	"Skill": writing, "EnterWorktree": writing, "ExitWorktree": writing, "TaskStop": writing, "KillShell": writing,
}

// changing are the tools that change the file that they are given.
var changing = []string{"Write", "Edit", "MultiEdit", "NotebookEdit", "Delete"}

func builtIn(tool string) (_ nature, found bool) {
	if n, found := acting[tool]; found || !slices.Contains(Bookkeeping, tool) {
		return n, found
	}
	return harmless, true
}

// dialectOf returns the shell in which a tool runs its lines, if it does.
func dialectOf(tool string) reach.Dialect {
	switch {
	case tool == "Bash" || tool == "Monitor":
		return reach.Bash
	case tool == "PowerShell" || tool == "Shell" && runtime.GOOS == "windows":
		return reach.PowerShell
	case tool == "Shell":
		return reach.Either
	}
	return 0
}

// ClaudeDir returns the folder of the user's own settings for Claude Code, or nothing without a home.
func ClaudeDir() string {
	dir := os.Getenv("CLAUDE_CONFIG_DIR")
	if home, err := os.UserHomeDir(); dir == "" && err == nil {
		return filepath.Join(home, ".claude")
	}
	return dir
}

// guardOf returns where Mandat is, as far as a hook can tell.
func guardOf(profile, cwd string) (g reach.Guard) {
	g.Program, _ = os.Executable() // without it, only its name is known
	if sessions, err := session.Root(); err == nil {
		g.Private = append(g.Private, filepath.Dir(sessions))
	}
	if home, err := os.UserHomeDir(); err == nil {
		g.Settings = append(g.Settings, filepath.Join(ClaudeDir(), "settings.json"), filepath.Join(home, ".cursor", "hooks.json"))
	}
	for _, file := range []string{".claude/settings.json", ".claude/settings.local.json", ".cursor/hooks.json"} {
		g.Settings = append(g.Settings, filepath.Join(cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), cwd), file))
	}
	if profile != "" {
		profile, _ = filepath.Abs(profile)
		g.Private = append(g.Private, privateAround(profile, cwd)...)
	}
	return g
}

// privateAround knows that a profile which init made is in the data folder, with the operator's key.
func privateAround(profile, cwd string) []string {
	projects := filepath.Dir(profile)
	data := filepath.Dir(projects)
	switch {
	case filepath.Base(projects) != "projects":
		return []string{profile}
	case !strings.HasPrefix(cwd, data+string(filepath.Separator)):
		return []string{data}
	}
	// The project is in the data folder too, perhaps even among the profiles.
	private := []string{profile}
	entries, _ := os.ReadDir(data) // what the hook cannot list, the agent cannot
	for _, entry := range entries {
		if name := entry.Name(); slices.Contains([]string{"mcp", "operator.json", "secret"}, name) || strings.HasPrefix(name, "serve.") || strings.HasPrefix(name, "mandat.") {
			private = append(private, filepath.Join(data, name))
		}
	}
	return private
}

// natureOf also reports whether the profile states it.
func natureOf(profile, tool string) (_ nature, isStated bool, _ error) {
	var file struct {
		Version int               `yaml:"version"`
		Tools   map[string]nature `yaml:"tools"`
	}
	if profile != "" {
		err := yamlfile.Read(filepath.Join(profile, ToolsFile), &file)
		if err = cmp.Or(err, yamlfile.CheckVersion(file.Version)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nature{}, false, err
		}
	}
	if stated, found := bestMatch(file.Tools, tool); found {
		return stated, true, nil
	}
	n, _ := builtIn(tool)
	return n, false, nil
}

// bestMatch looks a name up as a grant does: exactly, or else by the longest
// pattern.
func bestMatch[V any](entries map[string]V, name string) (V, bool) {
	entry, found := entries[name]
	for n := len(name); n >= 0 && !found; n-- {
		entry, found = entries[name[:n]+"*"]
	}
	return entry, found
}

// subagentGrant returns what a type of sub-agent asks for. Without a profile,
// that is all that its session can give.
func subagentGrant(profile, agentType string) (grant.Request, error) {
	if profile == "" {
		return grant.Request{}, nil
	}
	dir := filepath.Join(profile, SubagentsDir)
	files, err := os.ReadDir(dir)
	if err != nil {
		return grant.Request{}, err
	}
	// The type is compared with what is there, and never becomes a path.
	name := DefaultType + ".yaml"
	for _, file := range files {
		if file.Name() == strings.ReplaceAll(agentType, ":", "_")+".yaml" {
			name = file.Name()
		}
	}
	return yamlfile.ReadGrant(filepath.Join(dir, name))
}
