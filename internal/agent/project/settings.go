package project

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/agent/hook"
	"github.com/mandat/mandat/internal/text/jsondoc"
	"github.com/mandat/mandat/internal/text/lazy"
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
	// With any of these, Claude Code skips the hook for some calls or does not wait for it.
	If          string `json:"if,omitzero"`
	Async       bool   `json:"async,omitzero"`
	AsyncRewake bool   `json:"asyncRewake,omitzero"`
}

// orDeny is for releases of Claude Code without onFailure, and for Cursor when it
// runs Claude Code's hooks. Both run the tool after any other exit code.
const orDeny = " || exit 2"

// hidesExitCode matches what an owner may have added that is more than flags, such as "|| true".
var hidesExitCode = lazy.Regexp(`[;|\n]|\s[&#]`)

// failsClosed reports whether a call is denied unless the handler allows it. Each
// host ignores the other's setting.
func (h handler) failsClosed(event string) bool {
	if slices.Contains(Cursor.gates, event) {
		return h.FailClosed
	}
	return h.OnFailure == "block" && strings.HasSuffix(h.Command, orDeny) && h.If == "" && !h.Async && !h.AsyncRewake
}

type group struct {
	Matcher string    `json:"matcher,omitzero"`
	Hooks   []handler `json:"hooks"`
}

func claudeCodeEntry(command string, gate bool) any {
	if !gate {
		return group{Hooks: []handler{{Type: "command", Command: command, Timeout: hostTimeout}}}
	}
	return group{"*", []handler{{Type: "command", Command: command + orDeny, Timeout: hostTimeout, OnFailure: "block"}}}
}

func cursorEntry(command string, gate bool) any {
	return handler{Command: command, Timeout: hostTimeout, FailClosed: gate}
}

// mark is in every command that init writes, wherever the program was.
func (h Host) mark() string { return " hook " + h.Name + " --profile " }

// install adds the hooks. One that is there and sound stays, with any flags that
// its owner added.
func (h Host) install(d *jsondoc.Document, command string) error {
	if _, stated := d.Find(d.Root(), "version"); !stated && h.Name == Cursor.Name {
		if err := d.Add(d.Root(), "version", jsontext.Value("1")); err != nil {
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
			err = d.Add(list, "", entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isInstalled(d *jsondoc.Document, event, command string, gate bool) bool {
	list, found := d.Find(d.Root(), "hooks", event)
	return found && slices.ContainsFunc(d.Children(list), func(n jsondoc.Node) bool {
		var entry struct {
			group
			handler
		}
		if json.Unmarshal(d.Value(n), &entry) != nil || (entry.Matcher != "" && entry.Matcher != "*") {
			return false
		}
		return slices.ContainsFunc(append(entry.Hooks, entry.handler), func(h handler) bool {
			added, isOwn := strings.CutPrefix(h.Command, command)
			return isOwn && (!gate || h.failsClosed(event) && !hidesExitCode().MatchString(strings.TrimSuffix(added, orDeny)))
		})
	})
}

// ensure returns the node at a path, adding empty values where it has gaps.
func ensure(d *jsondoc.Document, path, empty []string) (n jsondoc.Node, err error) {
	for i, name := range path {
		if _, found := d.Find(d.Root(), path[:i+1]...); !found {
			parent, _ := d.Find(d.Root(), path[:i]...)
			if err := d.Add(parent, name, jsontext.Value(empty[i])); err != nil {
				return n, err
			}
		}
		if n, _ = d.Find(d.Root(), path[:i+1]...); d.Text(n)[0] != empty[i][0] {
			return n, fmt.Errorf("its %q must be written in %s", name, empty[i])
		}
	}
	return n, nil
}

// uninstall removes the hooks, and whatever held nothing else.
func (h Host) uninstall(d *jsondoc.Document) {
	prune := func(path ...string) {
		parent, _ := d.Find(d.Root(), path[:len(path)-1]...)
		if n, found := d.Find(d.Root(), path...); found && len(d.Children(n)) == 0 {
			d.Remove(parent, n)
		}
	}
	for _, event := range slices.Concat(h.gates, h.notices) {
		if h.uninstallFrom(d, event) {
			prune("hooks", event)
			prune("hooks")
		}
	}
}

func (h Host) uninstallFrom(d *jsondoc.Document, event string) (removed bool) {
	for ; ; removed = true {
		parent, n, found := h.findOwn(d, event)
		if !found {
			return removed
		}
		d.Remove(parent, n)
	}
}

// findOwn returns a handler that init wrote, or the group that holds only that.
func (h Host) findOwn(d *jsondoc.Document, event string) (parent, n jsondoc.Node, found bool) {
	isOwn := func(n jsondoc.Node) bool {
		command, found := d.Find(n, "command")
		return found && strings.Contains(string(d.Value(command)), h.mark())
	}
	list, found := d.Find(d.Root(), "hooks", event)
	if !found {
		return parent, n, false
	}
	for _, entry := range d.Children(list) {
		inner, grouped := d.Find(entry, "hooks")
		handlers := []jsondoc.Node{entry}
		if grouped {
			handlers = d.Children(inner)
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
func isBare(d *jsondoc.Document) bool {
	return !slices.ContainsFunc(d.Children(d.Root()), func(n jsondoc.Node) bool { return n.Name != "version" })
}

// maxFileBytes bounds the files that are edited, which a cloned project may bring.
const maxFileBytes = 4 << 20

func readSettings(path string) (*jsondoc.Document, error) {
	data, err := textfile.ReadRaw(path, maxFileBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	d, err := jsondoc.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s was left as it is: %w", path, err)
	}
	return d, nil
}
