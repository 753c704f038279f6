package hook

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mandat/mandat/grant"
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

// builtIn describes the hosts' own tools. Any other is critical.
var builtIn = map[string]nature{
	"Read": reading, "Grep": reading, "Glob": harmless, "LS": harmless,
	"Write": writing, "Edit": writing, "MultiEdit": writing, "NotebookEdit": writing, "Delete": {Tier: grant.Critical},
	"Bash": running, "Shell": running, "WebFetch": browsing, "WebSearch": browsing,
	"Agent": harmless, "Task": harmless, "Skill": writing, "ToolSearch": harmless, "AskUserQuestion": harmless,
	"EnterPlanMode": harmless, "ExitPlanMode": harmless, "TodoWrite": harmless,
	"TaskCreate": harmless, "TaskGet": harmless, "TaskList": harmless, "TaskUpdate": harmless,
	"TaskOutput": harmless, "TaskStop": writing,
}

func natureOf(profile, tool string) (nature, error) {
	var file struct {
		Version int               `yaml:"version"`
		Tools   map[string]nature `yaml:"tools"`
	}
	if profile != "" {
		err := yamlfile.Read(filepath.Join(profile, ToolsFile), &file)
		if err = cmp.Or(err, yamlfile.CheckVersion(file.Version)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nature{}, err
		}
	}
	if stated, found := bestMatch(file.Tools, tool); found {
		return stated, nil
	}
	return builtIn[tool], nil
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
