package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/sys/realpath"
	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/textfile"
)

// hostTimeout is in seconds, and well above the hook's own patience.
const hostTimeout = 30

// A Host is a coding agent, and where and how it is told to run a hook.
type Host struct {
	hook.Host
	file string // in the project
	// gates are the events whose hooks must deny when they fail.
	gates, notices []string
	entry          func(command string, gate bool) any
	// probe returns the host's input for reading a file, and for ending the session.
	probe func(session, file string) (read, end map[string]any)
}

// The hosts. Claude Code's file is the personal one: the hook's command names
// paths on this machine, and would stop every tool on another.
var (
	ClaudeCode = Host{
		Host: hook.ClaudeCode, file: ".claude/settings.local.json", entry: claudeCodeEntry,
		gates: []string{"PreToolUse"}, notices: []string{"SubagentStart", "SubagentStop", "SessionEnd"},
		probe: func(session, file string) (read, end map[string]any) {
			args := map[string]string{"file_path": file}
			return map[string]any{"hook_event_name": "PreToolUse", "session_id": session, "tool_name": "Read", "tool_input": args},
				map[string]any{"hook_event_name": "SessionEnd", "session_id": session}
		},
	}
	Cursor = Host{
		Host: hook.Cursor, file: ".cursor/hooks.json", entry: cursorEntry,
		gates: []string{"preToolUse", "beforeShellExecution", "beforeMCPExecution", "beforeReadFile"}, notices: []string{"sessionEnd"},
		probe: func(session, file string) (read, end map[string]any) {
			return map[string]any{"hook_event_name": "beforeReadFile", "conversation_id": session, "file_path": file},
				map[string]any{"hook_event_name": "sessionEnd", "conversation_id": session}
		},
	}
)

type handler struct {
	Type       string `json:"type,omitzero"`
	Command    string `json:"command"`
	Timeout    int    `json:"timeout"`
	OnFailure  string `json:"onFailure,omitzero"`
	FailClosed bool   `json:"failClosed,omitzero"`
}

type group struct {
	Matcher string    `json:"matcher,omitzero"`
	Hooks   []handler `json:"hooks"`
}

func claudeCodeEntry(command string, gate bool) any {
	if !gate {
		return group{Hooks: []handler{{Type: "command", Command: command, Timeout: hostTimeout}}}
	}
	// Releases without onFailure run the tool after any other exit code.
	return group{"*", []handler{{Type: "command", Command: command + " || exit 2", Timeout: hostTimeout, OnFailure: "block"}}}
}

func cursorEntry(command string, gate bool) any {
	return handler{Command: command, Timeout: hostTimeout, FailClosed: gate}
}

// mark is in every command that init writes, wherever the program was.
func (h Host) mark() string { return " hook " + h.Name + " --profile " }

// install adds the hooks. One that is there and sound stays, with any flags that
// its owner added.
func (h Host) install(d *document, command string) error {
	if _, stated := d.find(d.root(), "version"); !stated && h.Name == Cursor.Name {
		if err := d.add(d.root(), "version", jsontext.Value("1")); err != nil {
			return err
		}
	}
	for _, event := range slices.Concat(h.gates, h.notices) {
		gate := slices.Contains(h.gates, event)
		if isInstalled(d, event, command, gate) {
			continue
		}
		h.uninstallFrom(d, event)
		list, err := ensure(d, []string{"hooks", event}, []string{"{}", "[]"})
		if err != nil {
			return err
		}
		entry, err := json.Marshal(h.entry(command, gate))
		if err == nil {
			err = d.add(list, "", entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isInstalled(d *document, event, command string, gate bool) bool {
	list, found := d.find(d.root(), "hooks", event)
	return found && slices.ContainsFunc(d.children(list), func(n node) bool {
		var entry struct {
			group
			handler
		}
		if json.Unmarshal(d.value(n), &entry) != nil || (entry.Matcher != "" && entry.Matcher != "*") {
			return false
		}
		return slices.ContainsFunc(append(entry.Hooks, entry.handler), func(h handler) bool {
			return strings.HasPrefix(h.Command, command) && (!gate || h.FailClosed || h.OnFailure == "block")
		})
	})
}

// ensure returns the node at a path, adding empty values where it has gaps.
func ensure(d *document, path, empty []string) (n node, err error) {
	for i, name := range path {
		if _, found := d.find(d.root(), path[:i+1]...); !found {
			parent, _ := d.find(d.root(), path[:i]...)
			if err := d.add(parent, name, jsontext.Value(empty[i])); err != nil {
				return n, err
			}
		}
		if n, _ = d.find(d.root(), path[:i+1]...); d.text[n.start] != empty[i][0] {
			return n, fmt.Errorf("its %q must be written in %s", name, empty[i])
		}
	}
	return n, nil
}

// uninstall removes the hooks, and whatever held nothing else.
func (h Host) uninstall(d *document) {
	prune := func(path ...string) {
		parent, _ := d.find(d.root(), path[:len(path)-1]...)
		if n, found := d.find(d.root(), path...); found && len(d.children(n)) == 0 {
			d.remove(parent, n)
		}
	}
	for _, event := range slices.Concat(h.gates, h.notices) {
		if h.uninstallFrom(d, event) {
			prune("hooks", event)
			prune("hooks")
		}
	}
}

func (h Host) uninstallFrom(d *document, event string) (removed bool) {
	for ; ; removed = true {
		parent, n, found := h.findOwn(d, event)
		if !found {
			return removed
		}
		d.remove(parent, n)
	}
}

// findOwn returns a handler that init wrote, or the group that holds only that.
func (h Host) findOwn(d *document, event string) (parent, n node, found bool) {
	isOwn := func(n node) bool {
		command, found := d.find(n, "command")
		return found && strings.Contains(string(d.value(command)), h.mark())
	}
	list, found := d.find(d.root(), "hooks", event)
	if !found {
		return parent, n, false
	}
	for _, entry := range d.children(list) {
		inner, grouped := d.find(entry, "hooks")
		handlers := []node{entry}
		if grouped {
			handlers = d.children(inner)
		}
		switch i := slices.IndexFunc(handlers, isOwn); {
		case i >= 0 && len(handlers) == 1:
			return list, entry, true
		case i >= 0:
			return inner, handlers[i], true
		}
	}
	return parent, n, false
}

// isBare reports whether settings say nothing.
func isBare(d *document) bool {
	return !slices.ContainsFunc(d.children(d.root()), func(n node) bool { return n.name != "version" })
}

// maxFileBytes bounds the files that are edited, which a cloned project may bring.
const maxFileBytes = 4 << 20

func readSettings(path string) (*document, error) {
	data, err := textfile.ReadRaw(path, maxFileBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	d, err := parseDocument(data)
	if err != nil {
		return nil, fmt.Errorf("%s was left as it is: %w", path, err)
	}
	return d, nil
}

// rewrite replaces a file whole, through any link and with its mode.
func rewrite(path, text string) error {
	path, err := realpath.Resolve(path)
	if old, _ := textfile.ReadRaw(path, maxFileBytes); err != nil || string(old) == text {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return wholefile.Build(path, func(file *os.File) error {
		_, err := file.WriteString(text)
		if old, missing := os.Stat(path); missing == nil && err == nil {
			err = file.Chmod(old.Mode().Perm())
		}
		return err
	})
}
