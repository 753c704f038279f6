package draft

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/lazy"
)

var (
	// The hook knows nothing of these tools' arguments.
	opaqueTool = lazy.Regexp(`^host/(mcp__|MCP:|WebSearch$)`)
	// With no limit on one of these, a host's own tool could run or touch anything.
	reachingArgument = lazy.Regexp(`(?i)cmd|code|command|cwd|dir|file|input|patch|path|script($|[^i])`)
)

// addEntry gives a tool an entry that does not ask, in place of one that does or of none.
// The entry keeps every other limit, and asks as before about other hosts and skills.
func (a *allower) addEntry(entry grant.ToolEntry) error {
	if entry.Cases != nil {
		return errByHand
	}
	lines, err := a.kindOfArguments()
	if err != nil {
		return err
	}
	if lines != "" && entry.Confirm {
		lines = "cases:\n  - " + indented("    ", lines)[4:] + "  - confirm: true\n"
	}
	a.spellOutTools()
	if own := (keyPath{"tools", a.call.Tool}); entry.Key == a.call.Tool {
		if a.set(own.to("confirm"), encode(false)); lines != "" {
			a.put(own, lines)
		}
		return nil
	}
	if entry.Key != "" {
		for key, value := range children(toJSON(a.find(keyPath{"tools", entry.Key}))) {
			if key != "confirm" {
				lines += scalar(key) + ": " + flow(value) + "\n"
			}
		}
	}
	if lines == "" {
		a.put(keyPath{"tools"}, scalar(a.call.Tool)+": {}\n")
	} else {
		a.put(keyPath{"tools"}, scalar(a.call.Tool)+":\n"+indented("  ", lines))
	}
	return nil
}

// kindOfArguments returns the lines that say which of a tool's calls are of this kind, or nothing for all.
func (a *allower) kindOfArguments() (string, error) {
	tool, limited := a.call.Tool, func(name, keyword string, operand jsontext.Value) (string, error) {
		a.adds("call %s with %s %s", a.call.Tool, name, operand)
		return fmt.Sprintf("args: {%s: {%s: [%s]}}\nother_args: allow\n", name, keyword, flow(operand)), nil
	}
	switch url, skill := a.call.Value("url"), a.call.Value("skill"); {
	case a.exact || opaqueTool().MatchString(tool):
		a.adds("call %s, with any arguments", tool)
		return "", nil
	case tool == "host/WebFetch" || url != nil:
		if page, _, ok := splitURL(a.fresh.judge, unquote(url), url); ok {
			return limited("url", "url_under", encode(page.volume))
		}
		return "", errors.New("its URL has no plain host that a grant could name")
	case tool == "host/Skill":
		if name := unquote(skill); skill.Kind() == '"' && len(name) <= maxListedBytes && !looksSecret(name) {
			return limited("skill", "one_of", skill)
		}
		return "", errors.New("it has no skill's name that a grant could hold")
	}
	// The agent chose this call's arguments, and may have left out the one that does harm.
	names := map[string]map[string]bool{}
	for name := range children(a.call.Args) {
		if names[name] = map[string]bool{"optional": true}; reachingArgument().MatchString(name) {
			return "", fmt.Errorf("an entry without limits would let it take any %s. Write one yourself, like that of host/Bash or host/Write", show(name))
		}
	}
	a.adds("call %s, with no other arguments than %q", tool, slices.Sorted(maps.Keys(names)))
	return "args: " + flow(encode(names)) + "\n", nil
}

// The uses of a list in the grant of a coding agent, beside its commands and its unusual words.
const (
	forReading = "read"
	forWriting = "write"
)

var (
	readingTool = oneOf(`host/(Read|Grep|Glob|LS|LSP)`)
	writingTool = oneOf(`host/(Write|Edit|MultiEdit|NotebookEdit|Delete)`)
)

// argumentOf splits the path of a tool's rule after the argument that it judges.
func argumentOf(path keyPath) (args keyPath, name string) {
	if i := slices.Index(path, "args"); i > 1 && i+1 < len(path) {
		return path[:i+1], path[i+1]
	}
	return nil, ""
}

// useOf says what a host's tools do with the list at path, or nothing if that is not known.
func useOf(path keyPath) string {
	switch _, name := argumentOf(path); {
	case name == "" || !strings.HasPrefix(path[1], "host/"):
	case name == "command" || name == "unusual":
		return name + " " + path.last()
	case path.last() != "path_under":
	case name == "writes" || writingTool().MatchString(path[1]):
		return forWriting
	case name == "reads" || readingTool().MatchString(path[1]):
		return forReading
	}
	return ""
}

// sameUse lets one change serve all of a host's shells, and never lets a folder to read become one to write.
func sameUse(one, other keyPath) bool { return useOf(one) != "" && useOf(one) == useOf(other) }
