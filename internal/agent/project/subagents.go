package project

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/text/lazy"
)

// The starter's grants for sub-agents, by what they are meant to do.
const (
	subagentStarter = `# What a sub-agent may do, within its session's grant. A type of sub-agent can
# have a file of its own here, such as general-purpose.yaml.
tier: read
`
	forReading  = "# This type only reads.\ntier: read\n"
	forEditing  = "# This type changes things, so it has its session's grant.\n{}\n"
	forRunning  = "# This type runs commands, such as the project's tests, and has no editing tool.\n" + noEditing
	forBrowsing = "# This type reads, and may ask for the web and for skills.\ntier: write\n" + noEditing
	noEditing   = `tools:
  host/*: {}
  host/Write: {cases: []}
  host/Edit: {cases: []}
  host/MultiEdit: {cases: []}
  host/NotebookEdit: {cases: []}
`
)

func isStarters(text string) bool { return text == forRunning || text == forBrowsing }

// builtInTypes are those of Claude Code that do more than read.
var builtInTypes = map[string]string{
	"general-purpose": forEditing, "claude": forEditing, "fork": forEditing, "workflow-subagent": forEditing, "statusline-setup": forEditing,
	"Bash": forRunning, "claude-code-guide": forBrowsing, "web-fetch": forBrowsing,
}

// plainName is a type's name that can be a file's on any system.
var plainName = lazy.Regexp(`^[\pL\pN][\pL\pN_. -]{0,59}$`)

// SubagentFile returns the path among [Grants] that a type's own would have, if it can have one.
func SubagentFile(agentType string) (name string, ok bool) {
	name = strings.ReplaceAll(agentType, ":", "_")
	return hook.SubagentsDir + "/" + name + ".yaml", plainName().MatchString(name) && filepath.IsLocal(name) && !strings.EqualFold(name, hook.DefaultType)
}

// addSubagents gives each type a grant. Of two with one name, the host takes the nearer.
func (p *Project) addSubagents(grants Grants) (warnings []string) {
	grants[DefaultFile] = subagentStarter
	taken := map[string]string{} // some file systems ignore letter case
	add := func(name, text string) bool {
		file, ok := SubagentFile(name)
		if ok && taken[strings.ToLower(file)] == "" {
			taken[strings.ToLower(file)], grants[file] = name, text
		}
		return taken[strings.ToLower(file)] == name
	}
	var found definitions
	for _, dir := range p.agentDirs() {
		found.search(dir, 0)
	}
	for _, d := range found.all {
		if strings.Contains(d.name, ":") || !add(d.name, d.grant()) { // only a plugin's has a colon
			warnings = append(warnings, fmt.Sprintf("%s: the name %.70q cannot have a file of its own, so that sub-agent gets the default grant", d.file, d.name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(builtInTypes)) {
		add(name, builtInTypes[name])
	}
	return append(found.warnings, warnings...)
}

// agentDirs are the project's, those above it in its repository, and the user's.
func (p *Project) agentDirs() (dirs []string) {
	for dir := p.Dir; ; dir = filepath.Dir(dir) {
		if dirs = append(dirs, filepath.Join(dir, ".claude", "agents")); !isMissing(filepath.Join(dir, ".git")) {
			break
		} else if dir == filepath.Dir(dir) {
			dirs = dirs[:1]
			break
		}
	}
	if own := hook.ClaudeDir(); own != "" {
		dirs = append(dirs, filepath.Join(own, "agents"))
	}
	return dirs
}

func (d definition) grant() string {
	// What an MCP tool does is not known, and the host keeps all other tools from such a type.
	isMCP := func(tool string) bool { return strings.HasPrefix(tool, "mcp__") && d.has(tool) }
	switch {
	case d.has("write", "edit"), slices.ContainsFunc(d.tools, isMCP), !d.inherits && d.has("multiedit", "notebookedit"):
		return forEditing
	case d.has("bash", "powershell"):
		return forRunning
	case d.has("webfetch", "websearch", "skill"):
		return forBrowsing
	}
	return forReading
}
